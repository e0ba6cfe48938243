"""The fine comparison of the strip matcher, around one placement from the coarse search.

The reference is cut into parts of eight columns, and the agreeing bits of each part are counted at
9 x 16 local shifts. Dynamic programming then finds the best chain of local shifts, in which each
step from one part to the next has a penalty. Such a chain follows twist, bending and a change of
scale of up to an eighth. A vector holds one column of the probe at eight shifts along the finger.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fvtoolkit.kernels.jit import (
    aligned_zeros,
    broadcast,
    count_ones,
    inline,
    larger,
    load,
    splat,
    store,
)
from fvtoolkit.matching.correlation import add_four, full_adder
from fvtoolkit.matching.strip_records import MOST_COLUMNS, PART, PLANES, ROWS

_DOWN, _ALONG = 9, 16  # local shifts
PENALTY = 70  # for a step of one cell between neighbouring parts, in bits
CHANCE = 0.025  # the share of the bits that the best of all chains gains by chance
PRIOR_BITS = 3000  # added to the bits compared, so that a few of them cannot score high
UNIT_BITS = PLANES * ROWS * 64  # a perfect match of this many bits scores about 1

_LANES = 8
_TOP = 8  # the bit of a word that holds the probe's first row
_MARGIN = 2 * PART + _ALONG // 2
_PITCH = MOST_COLUMNS + 2 * _MARGIN
_MOST_PARTS = MOST_COLUMNS // PART
_BASE = 1 << 24  # keeps the unsigned values of chains positive
_CHAIN_PITCH = _ALONG + 2 * _LANES  # zeros on both sides keep a chain within the local shifts


class Work(NamedTuple):
    """The laid-out probe and the working memory of one thread."""

    probe: np.ndarray  # the words of each plane and column
    part: np.ndarray  # the words of one part of the reference, at each shift down
    shared: np.ndarray  # how many cells of each part are valid on both sides, at each local shift
    surplus: np.ndarray  # one part's agreeing bits less its differing bits, at each local shift
    chains: np.ndarray  # the value of the best chain before each part, at each local shift
    moved: np.ndarray  # the same after a step along
    path: np.ndarray  # each part's shift down and along in the last comparison
    best_path: np.ndarray  # for the caller to keep one in


def make_work() -> Work:
    return Work(
        aligned_zeros((PLANES + 1, _PITCH), np.uint64),
        aligned_zeros((_DOWN, PLANES + 1, PART), np.uint64),
        aligned_zeros((_MOST_PARTS, _DOWN, _ALONG), np.uint64),
        aligned_zeros((_DOWN, _ALONG), np.uint64),
        aligned_zeros((_MOST_PARTS + 1, _DOWN, _CHAIN_PITCH), np.uint64),
        aligned_zeros((_DOWN + 2, _ALONG), np.uint64),
        *np.zeros((2, _MOST_PARTS, 2), np.int64),
    )


def place_probe(work: Work, words: np.ndarray) -> None:
    """Store the column words of a probe of 48 rows, with room for shifts on every side."""
    work.probe[:] = 0
    work.probe[:, _MARGIN : _MARGIN + words.shape[1]] = words << np.uint64(_TOP)


@inline
def compare(
    work: Work,
    probe_columns: int,
    words: np.ndarray,
    first: int,
    rows: int,
    columns: int,
    down: int,
    along: int,
) -> float:
    """Score the reference whose words start at `words[first]`, and leave the chain in `path`."""
    probe, part_words, shared, surplus, chains, moved, path, _ = work
    parts = (columns + PART - 1) // PART
    pitch = parts * PART
    # Only the parts that can reach the probe are compared.
    start = min(max((-along - _ALONG // 2) // PART, 0), parts)
    stop = max(min((probe_columns - along + _ALONG // 2 + PART - 1) // PART, parts), start)
    for dy in range(_DOWN):
        for half in range(_LANES, _LANES + _ALONG, _LANES):
            store(chains, (start * _DOWN + dy) * _CHAIN_PITCH + half, splat(np.uint64(_BASE)))
    for part in range(start, stop):
        for dy in range(_DOWN):
            top = -_TOP - (down + dy - _DOWN // 2)
            for plane in range(PLANES + 1):
                at, band = first + plane * pitch + part * PART, (PLANES + 1) * pitch * (rows > 64)
                store(
                    part_words, (dy * (PLANES + 1) + plane) * PART, _rows_from(words, at, band, top)
                )
        _count_part(
            probe, _MARGIN + part * PART + along - _ALONG // 2, part_words, shared, part, surplus
        )
        _extend_chains(chains, part, moved, surplus)

    y: Any  # Starting from a plain 0 would make Numba compile `_step_back` twice.
    x: Any
    highest = y = x = np.int64(0)
    for dy in range(_DOWN):
        for dx in range(_ALONG):
            if np.int64(chains[stop, dy, _LANES + dx]) > highest:
                highest, y, x = np.int64(chains[stop, dy, _LANES + dx]), dy, dx
    bits = np.int64(0)
    for part in range(parts - 1, -1, -1):
        path[part, 0], path[part, 1] = down + y - _DOWN // 2, along + x - _ALONG // 2
        if start <= part < stop:
            bits += PLANES * np.int64(shared[part, y, x])
            y, x = _step_back(chains, part, y, x)
    return (highest - _BASE - CHANCE * bits) / math.sqrt((bits + PRIOR_BITS) * UNIT_BITS)


@inline
def _rows_from(words: np.ndarray, at: int, band: int, top: int) -> int:
    """Give 64 rows of eight columns, from `top` on. Any rows past 64 lie `band` words further."""
    low = load(words, at)
    if top <= 0:
        return low << splat(np.uint64(min(-top, 63)))
    high = load(words, at + band) if band else splat(np.uint64(0))
    if top >= 64:
        return high >> splat(np.uint64(min(top - 64, 63)))
    return low >> splat(np.uint64(top)) | high << splat(np.uint64(64 - top))


@inline
def _count_part(
    probe: np.ndarray,
    left: int,
    words: np.ndarray,
    shared: np.ndarray,
    part: int,
    surplus: np.ndarray,
) -> None:
    """Count at every local shift. Carry-save adders leave one word in eight to be counted."""
    zero = splat(np.uint64(0))
    for dy in range(_DOWN):
        for half in range(0, _ALONG, _LANES):
            cells = ones = twos = fours = eights = zero
            for x in range(PART):
                at, own = left + half + x, dy * (PLANES + 1) * PART + x
                valid = load(probe, PLANES * _PITCH + at) & broadcast(words, PLANES * PART + own)
                ones, twos, first = _add_planes(probe, at, words, own, valid, ones, twos)
                at, own = at + 4 * _PITCH, own + 4 * PART
                ones, twos, second = _add_planes(probe, at, words, own, valid, ones, twos)
                fours, carry = full_adder(fours, first, second)
                cells, eights = cells + count_ones(valid), eights + count_ones(carry)
            unlike = eights + eights + count_ones(fours)
            unlike = unlike + unlike + count_ones(twos)
            unlike = unlike + unlike + count_ones(ones)
            store(shared, (part * _DOWN + dy) * _ALONG + half, cells)
            store(surplus, dy * _ALONG + half, cells * splat(np.uint64(PLANES)) - unlike - unlike)


@inline
def _add_planes(
    probe: np.ndarray, at: int, words: np.ndarray, own: int, valid: int, ones: int, twos: int
) -> tuple[int, int, int]:
    """Add the valid bits in which four planes of one column differ. Give the carry last."""
    a = (load(probe, at) ^ broadcast(words, own)) & valid
    b = (load(probe, at + _PITCH) ^ broadcast(words, own + PART)) & valid
    c = (load(probe, at + 2 * _PITCH) ^ broadcast(words, own + 2 * PART)) & valid
    d = (load(probe, at + 3 * _PITCH) ^ broadcast(words, own + 3 * PART)) & valid
    return add_four(ones, twos, a, b, c, d)


@inline
def _extend_chains(chains: np.ndarray, part: int, moved: np.ndarray, surplus: np.ndarray) -> None:
    """Add a part to the best chain that ends at each local shift or at one of its neighbours."""
    before, step = part * _DOWN * _CHAIN_PITCH + _LANES, splat(np.uint64(PENALTY))
    for dy in range(_DOWN):
        for half in range(0, _ALONG, _LANES):
            at = before + dy * _CHAIN_PITCH + half
            beside = larger(load(chains, at - 1), load(chains, at + 1)) - step
            store(moved, (dy + 1) * _ALONG + half, larger(load(chains, at), beside))
    for dy in range(_DOWN):
        for half in range(0, _ALONG, _LANES):
            at = (dy + 1) * _ALONG + half
            beside = larger(load(moved, at - _ALONG), load(moved, at + _ALONG)) - step
            value = larger(load(moved, at), beside) + load(surplus, at - _ALONG)
            store(chains, before + (_DOWN + dy) * _CHAIN_PITCH + half, value)


@inline
def _step_back(chains: np.ndarray, part: int, y: int, x: int) -> tuple[int, int]:
    """Find the local shift from which the best chain came to (y, x) in a part."""
    best, best_y, best_x = np.int64(0), y, x
    for dy in range(max(y - 1, 0), min(y + 2, _DOWN)):
        for dx in range(x - 1, x + 2):
            value = np.int64(chains[part, dy, _LANES + dx]) - PENALTY * (abs(dy - y) + abs(dx - x))
            if value > best:
                best, best_y, best_x = value, dy, dx
    return best_y, best_x
