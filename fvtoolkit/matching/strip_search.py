"""The coarse search of the strip matcher: where do a reference's anchors fit the probe best?

It works on the pooled codes, over 32 shifts across the finger (93 degrees either way) and every
shift along it that leaves enough overlap. One 512-bit vector holds a probe's bit under one anchor
at 16 x 32 shifts, and such vectors are added with the bit-sliced counters of `correlation.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from fvtoolkit.kernels.jit import (
    BYTES,
    above,
    aligned_zeros,
    at_least,
    empty,
    highest_unsigned,
    inline,
    kernel,
    larger,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
    where,
)
from fvtoolkit.matching.correlation import add_four, full_adder
from fvtoolkit.matching.strip_records import (
    ANCHORS,
    HEADER,
    MOST_COLUMNS,
    MOST_ROWS,
    PLANES,
    ROWS,
    as_words,
    record_size,
)

ACROSS = 32  # shifts
_ALONG = 16  # shifts in a vector
_LEAST_OVERLAP = 9  # pooled columns, which is three quarters of a finger's width
_MARGIN = MOST_COLUMNS // 2 + _ALONG
_PITCH = 2 * _MARGIN + MOST_COLUMNS // 2 + _ALONG
_TABLE_ROWS = MOST_ROWS // 2
_DIGITS = 10
# A small overlap gives small counts. They are divided by this power of its share, in part.
_OVERLAP_EXPONENT = 0.35
_UNIT = 8  # the weight of a whole overlap, on each axis


class Search(NamedTuple):
    """The laid-out probe and the working memory of one thread."""

    table: np.ndarray  # for each plane, reference row and probe column, the bits at all rolls
    offsets: np.ndarray  # each anchor's place in the table
    digits: np.ndarray
    peaks: np.ndarray  # the result of `search`, as (shifts along, shifts across)
    across_weights: np.ndarray  # by the reference's pooled rows
    along_weights: np.ndarray  # by the overlap, in 64ths of the greatest possible one


def _weights(overlap: np.ndarray) -> np.ndarray:
    return np.rint(_UNIT * overlap.clip(0.2, 1) ** -_OVERLAP_EXPONENT).astype(np.uint16)


_spare = (np.arange(_TABLE_ROWS + 1)[:, None] - ROWS // 2) / 2
_ACROSS_WEIGHTS = _weights(1 - (abs(np.arange(ACROSS) - ACROSS // 2) - _spare) / (ROWS // 2))
_ALONG_WEIGHTS = _weights(np.arange(65) / 64)


# These make bit b of a reference's row in the table the probe's row `row - 12 + b - 16`.
_ROW_SHIFTS = np.arange(_TABLE_ROWS, dtype=np.uint64)[:, None] + np.uint64(
    32 - (_TABLE_ROWS - ROWS // 2) // 2 - ACROSS // 2
)


def make_search() -> Search:
    return Search(
        aligned_zeros((PLANES * _TABLE_ROWS * _PITCH,), np.uint32),
        aligned_zeros((ANCHORS,), np.uint32),
        aligned_zeros((_DIGITS, _ALONG), np.uint32),
        aligned_zeros((MOST_COLUMNS + _ALONG, ACROSS), np.uint16),
        _ACROSS_WEIGHTS,
        _ALONG_WEIGHTS,
    )


def lay_out_probe(search: Search, planes: np.ndarray) -> None:
    """Store the signs of a pooled probe, for every row that a reference can have."""
    bits = np.zeros((PLANES, MOST_COLUMNS // 2, 64), np.bool_)
    bits[:, : planes.shape[2], 32 : 32 + ROWS // 2] = planes.swapaxes(1, 2) > 0
    table = search.table.reshape(PLANES, _TABLE_ROWS, _PITCH)[..., _MARGIN:]
    table[..., : bits.shape[1]] = as_words(bits).swapaxes(1, 2) >> _ROW_SHIFTS


@inline
def _add_pairs(
    table: np.ndarray, base: int, offsets: np.ndarray, at: int, ones: int, twos: int
) -> tuple[int, int, int]:
    """Add the agreements of two pairs of anchors. The second of a pair expects a zero."""
    every = splat(np.uint32(0xFFFFFFFF))
    a = load(table, base + offsets[np.uint64(at)])
    b = load(table, base + offsets[np.uint64(at + 1)]) ^ every
    c = load(table, base + offsets[np.uint64(at + 2)])
    d = load(table, base + offsets[np.uint64(at + 3)]) ^ every
    return add_four(ones, twos, a, b, c, d)


@inline
def _count(
    table: np.ndarray, base: int, offsets: np.ndarray, count: int, digits: np.ndarray
) -> None:
    ones = twos = fours = eights = d4 = d5 = d6 = d7 = d8 = d9 = splat(np.uint32(0))
    for at in range(0, count, 16):
        ones, twos, a = _add_pairs(table, base, offsets, at, ones, twos)
        ones, twos, b = _add_pairs(table, base, offsets, at + 4, ones, twos)
        fours, first = full_adder(fours, a, b)
        ones, twos, a = _add_pairs(table, base, offsets, at + 8, ones, twos)
        ones, twos, b = _add_pairs(table, base, offsets, at + 12, ones, twos)
        fours, second = full_adder(fours, a, b)
        eights, carry = full_adder(eights, first, second)
        d4, carry = d4 ^ carry, d4 & carry
        d5, carry = d5 ^ carry, d5 & carry
        d6, carry = d6 ^ carry, d6 & carry
        d7, carry = d7 ^ carry, d7 & carry
        d8, d9 = d8 ^ carry, d9 ^ (d8 & carry)
    for digit, bits in enumerate((ones, twos, fours, eights, d4, d5, d6, d7, d8, d9)):
        store(digits, digit * _ALONG, bits)


@inline
def _shifts(probe_columns: int, columns: int, least: int) -> tuple[int, int]:
    """Give the lowest shift along that is searched, and the number of them, in pooled columns."""
    least = min(least, probe_columns, columns)
    needed = probe_columns + columns - 2 * least + 1
    count = (needed + _ALONG - 1) // _ALONG * _ALONG
    return least - columns - (count - needed) // 2, count


@inline
def _locate(numbers: np.ndarray, at: int, most: int, offsets: np.ndarray) -> int:
    """Find the strongest anchors of the record at `numbers[at]` in the table. Give their number."""
    count = min(most, numbers[at + 2], ANCHORS) // 16 * 16
    top = np.uint32(_TABLE_ROWS // 2 - numbers[at] // 4)
    for index in range(count):
        entry = np.uint32(numbers[np.uint64(at + HEADER + index)])
        row = min(np.uint32((entry >> 6 & 63) + top), np.uint32(_TABLE_ROWS - 1))
        offsets[index] = ((entry >> 12 & 7) * _TABLE_ROWS + row) * _PITCH + (entry & 63)
    return count


@kernel
def skim(
    state: Search, probe_columns: int, numbers: np.ndarray, spans: np.ndarray, most: int
) -> np.ndarray:
    """Score many records by the best count of their `most` strongest anchors, at any shift.

    The unit is the standard deviation that the count would have if the bits were independent.
    """
    table, offsets, digits = state.table, state.offsets, state.digits
    scores, zero = empty(len(spans), np.float32), splat(np.uint32(0))
    for index in range(len(spans)):
        ahead = spans[min(index + 2, len(spans) - 1), 0] // 2
        for at in range(ahead, ahead + HEADER + most, BYTES // 2):
            prefetch(numbers, at)
        _, columns = record_size(numbers, spans[index, 0], spans[index, 1])
        anchors = _locate(numbers, spans[index, 0] // 2, most, offsets)
        # Few anchors cannot tell a small overlap from chance, so it is not worth looking for.
        least = max(min(probe_columns, columns // 2) * 3 // 5, _LEAST_OVERLAP)
        lowest, count = _shifts(probe_columns, columns // 2, least)
        best = 0
        for start in range(0, count, _ALONG):
            _count(table, _MARGIN + lowest + start, offsets, anchors, digits)
            # From the highest digit down, keep the shifts that have it set, if there are any.
            leaders, highest = splat(np.uint32(0xFFFFFFFF)), 0
            for digit in range(_DIGITS - 1, -1, -1):
                both = leaders & load(digits, digit * _ALONG)
                found = above(both, zero) != 0
                leaders = where(-np.int64(found), both, leaders)
                highest = 2 * highest + found
            best = max(best, highest)
        scores[index] = (2 * best - anchors) / math.sqrt(max(anchors, 1))
    return scores


@inline
def search(state: Search, probe_columns: int, numbers: np.ndarray, at: int) -> None:
    """Fill `peaks` with how well all anchors of the record at `numbers[at]` fit at each shift."""
    table, offsets, digits, peaks, across_weights, along_weights = state
    rows, columns = numbers[at] // 2, numbers[at + 1] // 2
    anchors = _locate(numbers, at, ANCHORS, offsets)
    lowest, count = _shifts(probe_columns, columns, _LEAST_OVERLAP)
    chance, across = splat(np.uint16(anchors // 2)), load(across_weights, rows * ACROSS)
    share = 64 / min(probe_columns, columns)
    for start in range(0, count, _ALONG):
        _count(table, _MARGIN + lowest + start, offsets, anchors, digits)
        for lane in range(_ALONG):
            total, weight = splat(np.uint16(0)), splat(np.uint16(1))
            for digit in range(_DIGITS):
                total = where(digits[digit, lane], total + weight, total)
                weight = weight + weight
            shift = lowest + start + lane
            overlap = min(columns, probe_columns - shift) - max(-shift, 0)
            along = splat(along_weights[np.uint64(min(max(overlap * share, 0), 64))])
            store(peaks, (start + lane) * ACROSS, (larger(total, chance) - chance) * across * along)


@inline
def take_peak(state: Search, probe_columns: int, rows: int, columns: int) -> tuple[int, int]:
    """Give the highest peak's shift down and along, in cells, and clear it and its surroundings.

    The reference's cell (y, x) then lies on the probe's cell (y + down, x + along).
    """
    peaks, best = state.peaks, splat(np.uint16(0))
    lowest, count = _shifts(probe_columns, columns // 2, _LEAST_OVERLAP)
    for line in range(count):
        best = larger(best, load(peaks, line * ACROSS))
    height, line = splat(np.uint16(highest_unsigned(best))), 0
    while not at_least(load(peaks, line * ACROSS), height):
        line += 1
    lane = lowest_bit(at_least(load(peaks, line * ACROSS), height))
    for at in range(max(line - 3, 0) * ACROSS, min(line + 4, len(peaks)) * ACROSS, ACROSS):
        store(peaks, at, where(7 << lane >> 1, splat(np.uint16(0)), load(peaks, at)))
    return 2 * (lane - ACROSS // 2 + ROWS // 4 - rows // 4), 2 * (lowest + line)
