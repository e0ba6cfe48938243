"""The matcher for sign codes: a wide search on a few anchor bits, then a close look at all bits.

The wide search finds the finger's roll and slide. Around that place each third of the code may
move a little further on its own, which absorbs twist, bending and a change of scale.
"""

import functools
from collections.abc import Sequence

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.handcrafted.overlap import (
    Correlator,
    correlate,
    highest_count,
    lay_out_probe,
    locate_pixels,
    make_correlator,
)
from fvtoolkit.jit import BYTES, count_ones, inline, kernel, load, splat, sum_lanes
from fvtoolkit.method import Arrays

CODE_SHAPE = (48, 96)
SEARCH = (23, 15)  # cells either way: 67 degrees of roll, and a sixth of the shaft's length
PLAY = (3, 2)  # cells by which a part may leave the place that the search found
_PART = 32  # columns, so that a row of a part is one word
_WORDS = BYTES // 4
_ROWS, _PARTS = CODE_SHAPE[0], CODE_SHAPE[1] // _PART
_PLAY_COST = 0.001  # of a part's bits, per squared cell
# Large rolls leave little overlap. These make up for part of that in the search and the score.
_SEARCH_EXPONENT = 0.6
_OVERLAP_EXPONENT = 0.2


def match_codes(
    probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
) -> np.ndarray:
    """For [probes, references]: the score, and the probe's shift in rows and columns.

    A code has `signs` (planes, 48, 96), `valid` (48, 96) and `anchors` (48, 96), the last a few
    cells where the plane numbered by `anchor_planes` is surely positive.
    """
    slid, fixed = _with_validity(probes), _with_validity(references)
    if not slid.shape[1:] == fixed.shape[1:] == (slid.shape[1], *CODE_SHAPE):
        raise InputError(f"Codes must have equal numbers of planes of shape {CODE_SHAPE}.")
    planes = slid.shape[1] - 1
    margin = np.add(SEARCH, PLAY)
    padded = _pad(slid, *margin)
    # Where the probe has nothing, a chequerboard agrees with exactly half of any anchors.
    chequers = np.indices(padded.shape[2:]).sum(axis=0) // planes % 2 == 1
    padded[:, :-1] = np.where(padded[:, -1:], padded[:, :-1], chequers)

    shifts = 2 * SEARCH[0] + 1, 2 * SEARCH[1] + 1
    correlator = make_correlator(padded.shape[1:], shifts)
    anchors = np.array([code["anchors"] for code in references])[:, None] & anchor_planes(planes)
    words = np.packbits(fixed, axis=-1, bitorder="little").view("<u4").transpose(0, 3, 1, 2)
    overlap = np.outer(
        1 - np.abs(np.arange(shifts[0]) - SEARCH[0]) / CODE_SHAPE[0],
        1 - np.abs(np.arange(_PART) - SEARCH[1]) / CODE_SHAPE[1],
    ).ravel()
    return _match(
        correlator,
        padded,
        *locate_pixels(correlator, _pad(anchors, *PLAY)),
        words.copy(),
        (overlap**-_SEARCH_EXPONENT).astype(np.float32),
        overlap**-_OVERLAP_EXPONENT,
        np.array(wanted, np.bool_, order="C"),
    )


@functools.cache
def anchor_planes(planes: int) -> np.ndarray:
    """The one plane in which each cell can be an anchor. Neighbours take different ones."""
    rows, columns = np.indices(CODE_SHAPE)
    return (columns - rows) % planes == np.arange(planes)[:, None, None]


def _with_validity(codes: Sequence[Arrays]) -> np.ndarray:
    return np.array([np.concatenate([code["signs"], code["valid"][None]]) for code in codes])


def _pad(stack: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return np.pad(stack, ((0, 0), (0, 0), (rows, rows), (columns, columns)))


@inline
def _compare_part(
    table: np.ndarray, at: int, plane_size: int, words: np.ndarray, first: int, planes: int
) -> tuple[int, int]:
    """Agreeing less differing bits where both codes are valid, and the number of such bits."""
    differing = shared = splat(np.uint32(0))
    for row in range(0, _ROWS, _WORDS):
        valid = load(table, at + planes * plane_size + row) & load(
            words, first + planes * _ROWS + row
        )
        shared = shared + count_ones(valid)
        for plane in range(planes):
            unlike = load(table, at + plane * plane_size + row) ^ load(
                words, first + plane * _ROWS + row
            )
            differing = differing + count_ones(unlike & valid)
    both = int(sum_lanes(shared * splat(np.uint32(1 << 16)) + differing))
    bits = planes * (both >> 16)
    return bits - 2 * (both & 0xFFFF), bits


@kernel
def _match(
    correlator: Correlator,
    probes: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    words: np.ndarray,
    search_weights: np.ndarray,
    score_weights: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    planes, height = probes.shape[1] - 1, probes.shape[2]
    plane_size = (probes.shape[3] - correlator.shift_columns + 1) * height
    # The correlator's windows are 32 columns wide too, so the close look reads the same table.
    table, counts = (
        correlator.windows[len(correlator.digits) * BYTES :].view(np.uint32),
        correlator.counts,
    )
    part_bits = planes * _ROWS * _PART
    results = np.zeros((3, len(probes), len(sizes)), np.float32)
    for probe in range(len(probes)):
        lay_out_probe(correlator, probes[probe])
        for reference in range(len(sizes)):
            if not wanted[probe, reference]:
                continue
            correlate(correlator, offsets, starts[reference], sizes[reference])
            chance = np.float32(sizes[reference] / 2)
            for at in range(len(search_weights)):
                counts[at] = (counts[at] - chance) * search_weights[at]
            _, y, x = highest_count(correlator)

            agreement, compared = 0.0, 1
            for part in range(_PARTS):
                first = (reference * _PARTS + part) * (planes + 1) * _ROWS
                best, best_bits = -np.inf, 0
                for dx in range(2 * PLAY[1] + 1):
                    for dy in range(2 * PLAY[0] + 1):
                        at = (part * _PART + x + dx) * height + y + dy
                        surplus, bits = _compare_part(table, at, plane_size, words, first, planes)
                        strain = (dy - PLAY[0]) ** 2 + (dx - PLAY[1]) ** 2
                        value = surplus - _PLAY_COST * part_bits * strain
                        if value > best:
                            best, best_bits = value, bits
                agreement += best
                compared += best_bits
            score = agreement / np.sqrt(compared * _PARTS * part_bits)
            results[0, probe, reference] = score * score_weights[y * _PART + x]
            results[1, probe, reference] = y - SEARCH[0]
            results[2, probe, reference] = x - SEARCH[1]
    return results
