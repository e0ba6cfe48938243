"""Exact cross-correlation of binary maps, computed for 512 shifts at a time.

The correlation at a shift is the number of pixels that are set in both the reference and the
shifted probe. As the shift varies, one pixel of the reference passes over a rectangular *window* of
the probe, which has one pixel for each shift. The correlation at all shifts is therefore the sum of
the windows of the reference's set pixels. Its cost depends on the number of vein pixels, not on the
area of the map.

`lay_out_probe` stores each window as a contiguous string of bits, and `locate_pixels` lists the
strings that a reference needs. `correlate` adds them with bit-sliced counters: one 512-bit vector
holds the lowest binary digit of 512 counts, another holds the next digit, and so on. Carry-save
adders then add a vector to all 512 counts with a few logic operations.
"""

from typing import NamedTuple

import numpy as np

from fvtoolkit.kernels.jit import (
    BYTES,
    FLOATS,
    aligned_zeros,
    at_least,
    highest_lane,
    inline,
    kernel,
    larger,
    load,
    lowest_bit,
    round_up,
    splat,
    store,
    where,
)

_GROUP = 16  # vectors that are added together, giving one carry out of four binary digits
_BATCH = _GROUP * _GROUP
_DIGITS = 32  # the most binary digits that a count can have


class Correlator(NamedTuple):
    """The geometry of a search, and the working memory of one thread."""

    shift_rows: int
    shift_columns: int
    row_bytes: int  # the size of one row of a window
    windows: np.ndarray  # the bit strings of the current probe
    phases: np.ndarray  # at (p, y, i), the eight pixels of the probe's row y from column 8i + p on
    digits: np.ndarray  # the bit-sliced counters
    lanes: np.ndarray  # the same memory, as 16-bit numbers
    carries: np.ndarray
    carry_offsets: np.ndarray
    counts: np.ndarray  # the result of `correlate`


def make_correlator(probe_shape: tuple[int, int, int], shifts: tuple[int, int]) -> Correlator:
    """Allocate a correlator for probes of shape (planes, rows, columns).

    `shifts` is the number of vertical and of horizontal shifts. On each axis, a probe must be
    larger than a reference by that number less one.
    """
    planes, height, width = probe_shape
    row_bytes = round_up(shifts[1], 8) // 8
    string = round_up(shifts[0] * row_bytes, BYTES)
    table = planes * (width - shifts[1] + 1) * height * row_bytes
    digits = aligned_zeros((string // BYTES, _DIGITS, BYTES), np.uint8)
    return Correlator(
        *shifts,
        row_bytes,
        # The first string stays zero, so that lists of offsets can be padded with offset 0.
        windows=aligned_zeros((string + table + string + BYTES,), np.uint8),
        phases=np.zeros(8 * height * (width // 8 + 1) + row_bytes + BYTES, np.uint8),
        digits=digits,
        lanes=digits.view(np.uint16),
        carries=aligned_zeros((_GROUP + 1, BYTES), np.uint8),
        carry_offsets=np.arange(_GROUP, dtype=np.uint32) * np.uint32(BYTES),
        counts=aligned_zeros((8 * string + FLOATS,), np.float32),
    )


def locate_pixels(
    correlator: Correlator, references: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the window of each set pixel in references of shape (maps, planes, rows, columns).

    Return one array of byte offsets into `correlator.windows`, the index at which each reference
    starts in that array, and the number of set pixels in each reference.
    """
    sizes = np.array([np.count_nonzero(each) for each in references], np.int64)
    starts = np.r_[0, np.cumsum(-(-sizes // _GROUP) * _GROUP)]
    offsets = np.zeros(starts[-1] + 1, np.uint32)
    _write_offsets(correlator, references, starts, offsets)
    return offsets, starts, sizes


@kernel
def _write_offsets(
    correlator: Correlator, references: np.ndarray, starts: np.ndarray, offsets: np.ndarray
) -> None:
    count, planes, height, width = references.shape
    probe_height = height + correlator.shift_rows - 1
    first = len(correlator.digits) * BYTES
    for index in range(count):
        at = np.uint64(starts[index])
        for plane in range(planes):
            for x in range(width):
                column = first + (plane * width + x) * probe_height * correlator.row_bytes
                for y in range(height):
                    offsets[at] = column + y * correlator.row_bytes
                    at += np.uint64(references[index, plane, y, x])
        offsets[at] = 0


@inline
def lay_out_probe(correlator: Correlator, probe: np.ndarray) -> None:
    """Store the windows of a probe of shape (planes, rows, columns) in the correlator."""
    planes, height, width = probe.shape
    row_bytes, windows = correlator.row_bytes, correlator.windows
    columns = width - correlator.shift_columns + 1
    first = len(correlator.digits) * BYTES
    phases, pitch = correlator.phases, width // 8 + 1
    for plane in range(planes):
        for y in range(height):
            pixels = 0
            for x in range(width - 1, -1, -1):
                pixels = pixels << 1 | probe[plane, y, np.uint64(x)]
                phases[np.uint64(((x & 7) * height + y) * pitch + (x >> 3))] = pixels & 0xFF
        for x in range(columns):
            source = (x & 7) * height * pitch + (x >> 3)
            target = first + (plane * columns + x) * height * row_bytes
            for y in range(height):
                for part in range(0, row_bytes, BYTES):  # the next row overwrites the excess
                    row = load(phases, source + y * pitch + part)
                    store(windows, target + y * row_bytes + part, row)


@inline
def full_adder(total: int, first: int, second: int) -> tuple[int, int]:
    """Add three vectors bit by bit, as a full adder does, and return the sum and the carry."""
    odd = total ^ first
    return odd ^ second, total ^ (odd & (total ^ second))


@inline
def add_four(ones: int, twos: int, a: int, b: int, c: int, d: int) -> tuple[int, int, int]:
    """Add four vectors to the two lowest digits of the counters, and return those and the carry."""
    ones, first = full_adder(ones, a, b)
    ones, second = full_adder(ones, c, d)
    twos, carry = full_adder(twos, first, second)
    return ones, twos, carry


@inline
def _add_windows(
    source: np.ndarray, base: int, offsets: np.ndarray, at: int, ones: int, twos: int
) -> tuple[int, int, int]:
    a = load(source, base + offsets[np.uint64(at)])
    b = load(source, base + offsets[np.uint64(at + 1)])
    c = load(source, base + offsets[np.uint64(at + 2)])
    d = load(source, base + offsets[np.uint64(at + 3)])
    return add_four(ones, twos, a, b, c, d)


@inline
def _add_groups(
    source: np.ndarray,
    base: int,
    offsets: np.ndarray,
    start: int,
    groups: int,
    digits: np.ndarray,
    lowest: int,
    carries: np.ndarray,
    first_carry: int,
) -> None:
    """Add groups of sixteen vectors to four digits of the counters, and store their carries."""
    ones, twos = load(digits, lowest), load(digits, lowest + BYTES)
    fours, eights = load(digits, lowest + 2 * BYTES), load(digits, lowest + 3 * BYTES)
    for group in range(groups):
        at = start + group * _GROUP
        ones, twos, a = _add_windows(source, base, offsets, at, ones, twos)
        ones, twos, b = _add_windows(source, base, offsets, at + 4, ones, twos)
        fours, first = full_adder(fours, a, b)
        ones, twos, a = _add_windows(source, base, offsets, at + 8, ones, twos)
        ones, twos, b = _add_windows(source, base, offsets, at + 12, ones, twos)
        fours, second = full_adder(fours, a, b)
        eights, carry = full_adder(eights, first, second)
        store(carries, (first_carry + group) * BYTES, carry)
    store(digits, lowest, ones)
    store(digits, lowest + BYTES, twos)
    store(digits, lowest + 2 * BYTES, fours)
    store(digits, lowest + 3 * BYTES, eights)


@inline
def correlate(correlator: Correlator, offsets: np.ndarray, start: int, size: int) -> None:
    """Count, at every shift, the set pixels that a reference shares with the laid-out probe.

    `offsets`, `start` and `size` come from `locate_pixels`. The count for the reference placed at
    row `y` and column `x` of the probe is written to `correlator.counts[y * 8 * row_bytes + x]`.
    """
    _, _, _, windows, _, digits, lanes, carries, carry_offsets, counts = correlator
    zero = splat(np.uint8(0))
    used = 8
    while size >> used:
        used += 1
    for part in range(len(digits)):
        for digit in range(used):
            store(digits, (part * _DIGITS + digit) * BYTES, zero)

    for done in range(0, size, _BATCH):  # a batch's windows stay in the cache for all parts
        groups = (min(size - done, _BATCH) + _GROUP - 1) // _GROUP
        for group in range(groups, _GROUP):
            store(carries, group * BYTES, zero)
        for part in range(len(digits)):
            lowest = part * _DIGITS * BYTES
            _add_groups(
                windows, part * BYTES, offsets, start + done, groups, digits, lowest, carries, 0
            )
            _add_groups(
                carries, 0, carry_offsets, 0, 1, digits, lowest + 4 * BYTES, carries, _GROUP
            )
            carry = load(carries, _GROUP * BYTES)
            for at in range(lowest + 8 * BYTES, lowest + used * BYTES, BYTES):
                bits = load(digits, at)
                store(digits, at, bits ^ carry)
                carry = bits & carry

    # Convert the bit-sliced counters to ordinary numbers.
    for part in range(len(digits)):
        for lane in range(0, BYTES // 2, 4):
            a = b = c = d = splat(np.float32(0))
            weight = splat(np.float32(1))
            for digit in range(used):
                a = where(lanes[part, digit, lane], a + weight, a)
                b = where(lanes[part, digit, lane + 1], b + weight, b)
                c = where(lanes[part, digit, lane + 2], c + weight, c)
                d = where(lanes[part, digit, lane + 3], d + weight, d)
                weight = weight + weight
            for index, total in enumerate((a, b, c, d)):
                store(counts, (part * BYTES // 2 + lane + index) * FLOATS, total)


@inline
def highest_count(correlator: Correlator) -> tuple[float, int, int]:
    """Return the highest count, with its row and column.

    Ties go to the first in column-major order, as in MATLAB.
    """
    counts, pitch = correlator.counts, 8 * correlator.row_bytes
    highest, row, column = -np.inf, 0, 0
    for left in range(0, correlator.shift_columns, FLOATS):
        best = load(counts, left)
        for y in range(1, correlator.shift_rows):
            best = larger(best, load(counts, y * pitch + left))
        searched = (1 << min(FLOATS, correlator.shift_columns - left)) - 1
        best = where(searched, best, splat(np.float32(-np.inf)))
        peak = highest_lane(best)
        if peak > highest:
            highest, column = peak, left + lowest_bit(at_least(best, splat(peak)))
    while counts[row * pitch + column] != highest:
        row += 1
    return highest, row, column
