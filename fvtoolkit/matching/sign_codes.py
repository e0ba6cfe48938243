"""The matcher for sign codes: a coarse search on a few anchor bits, then a comparison of all bits.

A sign code holds the signs of several feature planes on a grid of cells over the unrolled finger.
Its *anchors* are the cells in which one given plane is most strongly positive, so that the sign is
likely to be the same in another capture. The coarse search finds the shift at which the most
anchors of the reference, beyond chance, fall on positive bits of the probe. This shift corrects the
finger's roll and its position along its axis.

The fine comparison then counts agreeing and differing bits in all planes. It splits the code into
three *parts* along the finger, and lets each take a small *local shift* of its own, at a penalty.
Local shifts absorb twist, bending and a change of scale.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fvtoolkit.core.method import Arrays
from fvtoolkit.errors import InputError, require_within
from fvtoolkit.kernels.jit import (
    BYTES,
    aligned_zeros,
    count_ones,
    inline,
    kernel,
    load,
    round_up,
    splat,
    sum_lanes,
    zeros,
)
from fvtoolkit.matching.correlation import (
    Correlator,
    correlate,
    highest_count,
    lay_out_probe,
    locate_pixels,
    make_correlator,
)

CODE_SHAPE = (48, 96)
# The greatest shifts in either direction, in rows and columns.
SEARCH = (23, 15)  # of the coarse search: 67 degrees of roll, and a sixth of the shaft's length
LOCAL_SHIFT = (3, 2)  # of a part, from the shift that the coarse search found
_PART = 32  # the columns in a part, so that each of its rows is one 32-bit word
_WORDS = BYTES // 4
_ROWS, _PARTS = CODE_SHAPE[0], CODE_SHAPE[1] // _PART
_CELLS = CODE_SHAPE[0] * CODE_SHAPE[1]
_SHIFTS = 2 * SEARCH[0] + 1, 2 * SEARCH[1] + 1
_MARGIN = SEARCH[0] + LOCAL_SHIFT[0], SEARCH[1] + LOCAL_SHIFT[1]
_LOCAL_SHIFT_PENALTY = 0.001  # a share of a part's bits, times the squared local shift in cells
# Large shifts leave little overlap. To compensate in part, the counts of the coarse search and the
# final score are divided by these powers of the overlap.
_SEARCH_EXPONENT = 0.6
_OVERLAP_EXPONENT = 0.2


def match_codes(
    probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
) -> np.ndarray:
    """Compare the `wanted` pairs of sign codes.

    A code has the boolean arrays `signs` (planes, 48, 96), `valid` (48, 96) and `anchors` (48, 96).
    Each anchor refers to the plane that `anchor_planes` gives its cell. The result has shape (3,
    probes, references) and holds the score, then the probe's shift in rows and in columns. Pairs
    that are not wanted get zeros.
    """
    if len({len(code["signs"]) for code in (*probes, *references)}) != 1:
        raise InputError("Codes must have equal numbers of planes.")
    records = [pack_code(code) for code in references]
    bounds = np.cumsum([0, *map(len, records)])
    data = aligned_zeros((bounds[-1],), np.uint8)
    data[:] = np.frombuffer(b"".join(records), np.uint8)
    return match_packed(probes, data, np.column_stack([bounds[:-1], bounds[1:]]), wanted)


def pack_code(code: Arrays) -> bytes:
    """Pack a reference for `match_packed`. Galleries store this format, so it must not change.

    The anchors come first, as 16-bit cell numbers padded with 0xFFFF to a multiple of 64 bytes. The
    signs and the validity mask follow as 32-bit words, ordered by part, plane and row. All numbers
    are little-endian.
    """
    _check_shape(code)
    order = _search_tables(len(code["signs"])).cell_order
    cells = order.compress(code["anchors"].take(order)).tobytes()
    bits = np.packbits(np.append(code["signs"], code["valid"]), bitorder="little")
    words = bits.view("<u4").reshape(-1, _PARTS).T.tobytes()
    return cells.ljust(round_up(len(cells), BYTES), b"\xff") + words


def match_packed(
    probes: Sequence[Arrays], data: np.ndarray, spans: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Compare probes with references from `pack_code`, and return what `match_codes` does.

    Each row of `spans` gives the start and stop of one reference in the bytes of `data`.
    """
    planes = len(probes[0]["signs"])
    require_within("The number of planes", planes, 1, 32)  # more would overflow the counts
    search = _search_tables(planes)
    anchor_bytes = spans[:, 1] - spans[:, 0] - (planes + 1) * _CELLS // 8
    within = len(spans) == 0 or 0 <= spans.min() <= spans.max() <= len(data)
    if not within or ((anchor_bytes < 0) | (anchor_bytes > 2 * _CELLS)).any():
        raise InputError(f"The references are not packed codes of {planes} planes.")

    padded = np.repeat(search.background[None], len(probes), axis=0)
    top, left = _MARGIN
    for inner, code in zip(padded[..., top:-top, left:-left], probes, strict=True):
        _check_shape(code)
        inner[-1] = code["valid"]
        inner[:-1] = code["signs"] & inner[-1] | inner[:-1] & ~inner[-1]
    correlator = make_correlator(padded.shape[1:], _SHIFTS)
    return _match(
        correlator,
        # The correlator's windows are 32 columns wide too, so the fine comparison can reuse them.
        correlator.windows[len(correlator.digits) * BYTES :].view(np.uint32),
        padded,
        data.view(np.uint16),
        data.view(np.uint32),
        np.ascontiguousarray(spans, np.int64),
        search.cell_offsets,
        search.search_weights,
        search.score_weights,
        np.array(wanted, np.bool_, order="C"),
    )


@functools.cache
def anchor_planes(planes: int) -> np.ndarray:
    """Mark the one plane in which each cell can be an anchor, as (planes, rows, columns).

    Neighbouring cells get different planes.
    """
    rows, columns = np.indices(CODE_SHAPE)
    return (columns - _slant(planes) * rows) % planes == np.arange(planes)[:, None, None]


def _slant(planes: int) -> int:
    """Return the columns by which the pattern of `anchor_planes` moves from one row to the next.

    The step spreads each plane's anchors evenly, since adjacent ones would be redundant.
    """
    return max((planes + 1) // 3, 1)


class _SearchTables(NamedTuple):
    """The tables that all comparisons of codes with the same number of planes share."""

    background: np.ndarray  # a padded probe in which nothing is valid
    cell_order: np.ndarray  # the cells in the order of their windows in memory
    cell_offsets: np.ndarray  # each cell's window offset, and 0 for all other 16-bit numbers
    search_weights: np.ndarray
    score_weights: np.ndarray


@functools.cache
def _search_tables(planes: int) -> _SearchTables:
    shape = _ROWS + 2 * _MARGIN[0], CODE_SHAPE[1] + 2 * _MARGIN[1]
    background = np.zeros((planes + 1, *shape), np.bool_)
    # Invalid cells of the probe get a chequerboard, which agrees with anchors at the chance rate.
    rows, columns = np.indices(shape)
    background[:-1] = (columns + _slant(planes) * rows) // planes % 2 == 1

    _, column, row = np.nonzero(anchor_planes(planes).transpose(0, 2, 1))
    order = (row * CODE_SHAPE[1] + column).astype("<u2")
    every_cell = np.pad(
        anchor_planes(planes), ((0, 0), (LOCAL_SHIFT[0],) * 2, (LOCAL_SHIFT[1],) * 2)
    )
    correlator = make_correlator((planes + 1, *shape), _SHIFTS)
    offsets = np.zeros(1 << 16, np.uint32)
    offsets[order] = locate_pixels(correlator, every_cell[None])[0][:_CELLS]

    overlap = np.outer(
        1 - np.abs(np.arange(_SHIFTS[0]) - SEARCH[0]) / CODE_SHAPE[0],
        1 - np.abs(np.arange(_PART) - SEARCH[1]) / CODE_SHAPE[1],
    ).ravel()
    weights = (overlap**-_SEARCH_EXPONENT).astype(np.float32), overlap**-_OVERLAP_EXPONENT
    return _SearchTables(background, order, offsets, *weights)


def _check_shape(code: Arrays) -> None:
    if not code["signs"].shape[1:] == code["valid"].shape == CODE_SHAPE:
        raise InputError(f"Codes must have planes of shape {CODE_SHAPE}.")


@inline
def _compare_part(
    table: np.ndarray, at: int, plane_size: int, words: np.ndarray, first: int, planes: int
) -> tuple[int, int]:
    """Compare one part at one shift, in the cells that are valid in both codes.

    Return the number of agreeing bits minus that of differing bits, and the number compared.
    """
    differing = shared = splat(np.uint32(0))
    for row in range(0, _ROWS, _WORDS):
        valid = load(table, at + planes * plane_size + row) & load(
            words, first + planes * _ROWS + row
        )
        shared = shared + count_ones(valid)
        for plane in range(planes):
            mismatches = load(table, at + plane * plane_size + row) ^ load(
                words, first + plane * _ROWS + row
            )
            differing = differing + count_ones(mismatches & valid)
    # Both counts fit in 16 bits, so one sum over the lanes gives the two of them.
    both = int(sum_lanes(shared * splat(np.uint32(1 << 16)) + differing))
    bits = planes * (both >> 16)
    return bits - 2 * (both & 0xFFFF), bits


@kernel
def _match(
    correlator: Correlator,
    table: np.ndarray,
    probes: np.ndarray,
    cells: np.ndarray,
    words: np.ndarray,
    spans: np.ndarray,
    cell_offsets: np.ndarray,
    search_weights: np.ndarray,
    score_weights: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    planes, height = probes.shape[1] - 1, probes.shape[2]
    plane_size = (probes.shape[3] - correlator.shift_columns + 1) * height
    counts, part_bits = correlator.counts, planes * _ROWS * _PART
    offsets = zeros(_CELLS, np.uint32)
    results = zeros((3, len(probes), len(spans)), np.float32)
    for probe in range(len(probes)):
        lay_out_probe(correlator, probes[probe])
        for reference in range(len(spans)):
            if not wanted[probe, reference]:
                continue
            # The coarse search.
            first_cell = spans[reference, 0] // 2
            first_word = spans[reference, 1] // 4 - (planes + 1) * _PARTS * _ROWS
            anchors = 2 * first_word - first_cell
            for at in range(anchors):
                offsets[np.uint64(at)] = cell_offsets[cells[np.uint64(first_cell + at)]]
            while anchors and not offsets[anchors - 1]:
                anchors -= 1
            correlate(correlator, offsets, 0, anchors)
            chance = np.float32(anchors / 2)
            for at in range(len(search_weights)):
                counts[at] = (counts[at] - chance) * search_weights[at]
            _, y, x = highest_count(correlator)

            # The fine comparison, in which each part takes its best local shift.
            agreement, compared = 0.0, 1
            for part in range(_PARTS):
                first = first_word + part * (planes + 1) * _ROWS
                best, best_bits = -np.inf, 0
                for dx in range(2 * LOCAL_SHIFT[1] + 1):
                    for dy in range(2 * LOCAL_SHIFT[0] + 1):
                        at = (part * _PART + x + dx) * height + y + dy
                        surplus, bits = _compare_part(table, at, plane_size, words, first, planes)
                        distance_squared = (dy - LOCAL_SHIFT[0]) ** 2 + (dx - LOCAL_SHIFT[1]) ** 2
                        value = surplus - _LOCAL_SHIFT_PENALTY * part_bits * distance_squared
                        if value > best:
                            best, best_bits = value, bits
                agreement += best
                compared += best_bits
            score = agreement / math.sqrt(compared * _PARTS * part_bits)
            results[0, probe, reference] = score * score_weights[y * _PART + x]
            results[1, probe, reference] = y - SEARCH[0]
            results[2, probe, reference] = x - SEARCH[1]
    return results
