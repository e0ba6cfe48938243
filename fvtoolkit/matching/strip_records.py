"""How the code of a strip is laid out in memory for its matcher.

A code has the boolean arrays `signs` (8, rows, columns) and `valid` (rows, columns). One capture
has 48 rows, and a merged template up to 96. Each column is held as the bits of 64-bit words.

For the coarse search the code is pooled to half its resolution. A reference then keeps only its
*anchors*: the pooled cells in which two planes differ most, each as a pair of the highest and the
lowest plane. Both of a pair lie inside the overlap or both outside, so whatever the probe does not
cover adds exactly nothing to the search.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fvtoolkit.core.template import PackedTemplates
from fvtoolkit.errors import InputError
from fvtoolkit.kernels.jit import empty, inline, kernel, round_up, zeros

PLANES = 8
ROWS, MOST_ROWS, MOST_COLUMNS = 48, 96, 128
PART = 8  # columns that share one local shift
ANCHORS = 768  # entries, two for each pair
# A record starts with its rows, columns and anchors as 16-bit numbers, padded to this length.
HEADER = 32

_STRONGEST = 128  # the greatest difference between two pooled planes


def pack_strip(code: Mapping[str, np.ndarray]) -> bytes:
    """Pack a reference. Galleries store this format, so it must not change.

    The header is followed by the anchors, strongest first, each as the 16-bit number
    `plane << 12 | row << 6 | column`. Then come the words of rows 0 to 63 and, if there are more
    rows, those of the rest. Words are ordered by plane and column, with `valid` as the ninth
    plane, and columns are padded to whole parts. All numbers are little-endian.
    """
    signs, valid = checked_arrays(code)
    head = np.zeros(HEADER + ANCHORS, "<u2")
    head[:3] = *valid.shape, _choose_anchors(pooled(signs, valid), head[HEADER:])
    return head.tobytes() + column_words(signs, valid).tobytes()


def pack_strips(codes: Sequence[Mapping[str, np.ndarray]]) -> PackedTemplates:
    return PackedTemplates.of([pack_strip(code) for code in codes], [False] * len(codes))


@inline
def record_size(numbers: np.ndarray, start: int, stop: int) -> tuple[Any, Any]:
    """Give the rows and columns of the record between two bytes of an array of 16-bit numbers.

    Kernels check no bounds, so this refuses a record whose length does not fit its header.
    """
    if 0 <= start < stop <= 2 * len(numbers) and start % 8 == 0 and stop - start > 2 * HEADER:
        rows, columns = np.int64(numbers[start // 2]), np.int64(numbers[start // 2 + 1])
        words = (rows + 63) // 64 * (PLANES + 1) * ((columns + PART - 1) // PART * PART)
        if _fits(rows, columns) and stop - start == 2 * (HEADER + ANCHORS) + 8 * words:
            return rows, columns
    raise InputError("The references are not packed codes of veinmap.")


def checked_arrays(code: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Refuse a code that would make a kernel read out of bounds."""
    signs, valid = (np.ascontiguousarray(code[name], np.bool_) for name in ("signs", "valid"))
    if signs.shape != (PLANES, *valid.shape) or valid.ndim != 2 or not _fits(*valid.shape):
        raise InputError(
            f"A code has {PLANES} planes of {ROWS} to {MOST_ROWS} rows and 2 to {MOST_COLUMNS} "
            f"columns, both even, not the shape {signs.shape}."
        )
    return signs, valid


@inline
def _fits(rows: Any, columns: Any) -> bool:
    return ROWS <= rows <= MOST_ROWS and 2 <= columns <= MOST_COLUMNS and (rows | columns) % 2 == 0


def column_words(signs: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give the bits of each column, as (bands of 64 rows, planes + 1, padded columns)."""
    rows, columns = valid.shape
    bits = np.zeros((PLANES + 1, round_up(columns, PART), round_up(rows, 64)), np.bool_)
    bits[:PLANES, :columns, :rows], bits[PLANES, :columns, :rows] = signs.swapaxes(1, 2), valid.T
    return as_words(bits).transpose(2, 0, 1)


def as_words(bits: np.ndarray) -> np.ndarray:
    """Pack the last axis into 64-bit words, from the lowest bit up."""
    return np.packbits(bits, bitorder="little").view("<u8").reshape(*bits.shape[:-1], -1)


def pooled(signs: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Halve the resolution, with the weights 1, 3, 3, 1 on both axes. Invalid cells count as 0."""
    values = 2 * (signs & valid).view(np.int8) - valid
    down, along = map(_pooling, valid.shape)
    return (down @ values.astype(np.float32) @ along.T).astype(np.int16)


@functools.cache
def _pooling(length: int) -> np.ndarray:
    """Give the matrix that pools an axis of this length."""
    distances = abs(np.arange(length) - 2 * np.arange(length // 2)[:, None] - 0.5)
    return np.maximum(4 - 2 * distances, 0).astype(np.float32)


@kernel
def _choose_anchors(planes: np.ndarray, anchors: np.ndarray) -> int:
    """Write the anchors, and return their number, which is a multiple of 16."""
    _, rows, columns = planes.shape
    pairs = empty((rows * columns, 2), np.uint16)
    strengths = empty(rows * columns, np.int64)
    starts = zeros(2 * _STRONGEST + 2, np.int64)
    for y in range(rows):
        for x in range(columns):
            highest, lowest = -(1 << 16), 1 << 16
            for plane in range(PLANES):
                # Neighbouring cells break ties differently, so that they do not repeat each other.
                value = 64 * planes[plane, y, x] + 8 * ((plane + 3 * x + 5 * y) & 7) + plane
                highest, lowest = max(highest, value), min(lowest, value)
            cell = y * columns + x
            pairs[cell, 0] = (highest & 7) << 12 | y << 6 | x
            pairs[cell, 1] = (lowest & 7) << 12 | y << 6 | x
            strengths[cell] = (highest >> 6) - (lowest >> 6)
            # One colour of a chequerboard comes first, since adjacent cells are much alike.
            strengths[cell] += strengths[cell] * ((x + y) & 1)
            starts[2 * _STRONGEST - strengths[cell] + 1] += 1
    useful = min(2 * (len(pairs) - starts[-1]), len(anchors)) // 16 * 16
    for rank in range(1, len(starts)):
        starts[rank] += starts[rank - 1]
    for cell in range(len(pairs)):
        rank = 2 * _STRONGEST - strengths[cell]
        at = 2 * starts[rank]
        starts[rank] += 1
        if at < useful:
            anchors[at], anchors[at + 1] = pairs[cell, 0], pairs[cell, 1]
    return useful
