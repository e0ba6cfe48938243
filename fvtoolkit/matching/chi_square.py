"""The matcher for maps of 6-bit codes, which compares block histograms by chi-square distance.

The reference is divided into blocks that do not overlap, each with a histogram of its codes. The
probe has a histogram for a block-sized window at every `STEP` pixels, so that shifting it only
selects other windows. The result is the least mean distance of the blocks over all shifts.
"""

from collections.abc import Sequence

import numpy as np

from fvtoolkit.kernels.jit import (
    FLOATS,
    aligned_zeros,
    empty,
    kernel,
    load,
    smaller,
    splat,
    store,
    zeros,
)

BITS = 6
STEP = 4  # pixels between the shifts that are tried
_BINS = 1 << BITS
_EMPTY = 1e9  # the reciprocal used for an empty bin, so large that the bin adds almost nothing


def match_histograms(
    probes: Sequence[np.ndarray],
    references: Sequence[np.ndarray],
    wanted: np.ndarray,
    block: int,
    max_shift: tuple[int, int],
    weights: np.ndarray,
) -> np.ndarray:
    """Return the distances of the `wanted` pairs, and NaN for the others, as (probes, references).

    A code map has shape (types, rows, columns), and `weights` has a value for each type of code.
    The caller must have checked the arguments.
    """
    distances = np.full(wanted.shape, np.nan, np.float32)
    of_references = _histograms(references, block, block)
    steps = max_shift[0] // STEP, max_shift[1] // STEP
    for row in np.flatnonzero(wanted.any(axis=1)).tolist():
        of_probe = _histograms([probes[row]], block, STEP)[0]
        _match(of_probe, of_references, block // STEP, steps, weights, wanted[row], distances[row])
    return distances


def _histograms(maps: Sequence[np.ndarray], block: int, stride: int) -> np.ndarray:
    """Return the reciprocals of normalised histograms, as (maps, rows, columns, types, bins)."""
    types, *sides = maps[0].shape
    rows, columns = ((side - block) // stride + 1 for side in sides)
    histograms = aligned_zeros((len(maps), rows, columns, types, _BINS), np.float32)
    for codes, each in zip(maps, histograms, strict=True):
        _count(np.ascontiguousarray(codes, np.uint8), block // stride, stride, each)
    return histograms


@kernel
def _count(codes: np.ndarray, span: int, stride: int, histograms: np.ndarray) -> None:
    """Fill `histograms` by counting in cells `stride` wide, and adding `span` x `span` of them."""
    rows, columns, types, _ = histograms.shape
    cells = zeros((rows + span - 1, columns + span - 1, types, _BINS), np.float32)
    for kind in range(types):
        for y in range(len(cells) * stride):
            line, counts = codes[kind, y], cells[y // stride]
            for column in range(len(counts)):
                for x in range(column * stride, (column + 1) * stride):
                    counts[column, kind, line[x] % _BINS] += 1

    depth = types * _BINS
    area, empty = splat(np.float32((span * stride) ** 2)), splat(np.float32(_EMPTY))
    for row in range(rows):
        for at in range(0, columns * depth, FLOATS):
            total = splat(np.float32(0))
            for down in range(row, row + span):
                for along in range(span):
                    total = total + load(cells, (down * cells.shape[1] + along) * depth + at)
            store(histograms, row * columns * depth + at, smaller(area / total, empty))


@kernel
def _match(
    probe: np.ndarray,
    references: np.ndarray,
    span: int,
    steps: tuple[int, int],
    weights: np.ndarray,
    wanted: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Write the distances from one probe to the `wanted` references into `distances`.

    For normalised histograms a and b, sum((a - b)^2 / (a + b)) / 2 = 1 - sum(2 / (1/a + 1/b)),
    which is why the histograms hold reciprocals. Division is the slow step, so two terms 1/x + 1/y
    are computed together as (x + y) / (x * y).
    """
    _, rows, columns, types, _ = references.shape
    depth, lanes = types * _BINS, empty(FLOATS, np.float32)
    for index in np.flatnonzero(wanted):
        reference, best = references[index], 0.0
        for dy in range(-steps[0], steps[0] + 1):
            top, bottom = _covered(dy, span, rows, probe.shape[0])
            for dx in range(-steps[1], steps[1] + 1):
                left, right = _covered(dx, span, columns, probe.shape[1])
                similarity = splat(np.float32(0))
                for kind in range(types):
                    weight = splat(weights[kind])
                    for row in range(top, bottom):
                        for column in range(left, right):
                            here = (row * columns + column) * depth + kind * _BINS
                            window = (row * span + dy) * probe.shape[1] + column * span + dx
                            there = window * depth + kind * _BINS
                            for at in range(0, _BINS, 2 * FLOATS):
                                a = load(reference, here + at) + load(probe, there + at)
                                b = load(reference, here + at + FLOATS) + load(
                                    probe, there + at + FLOATS
                                )
                                similarity = similarity + weight * (a + b) / (a * b)
                store(lanes, 0, similarity)
                best = max(best, lanes.sum() / ((bottom - top) * (right - left)))
        distances[index] = 1 - 2 * best


@kernel
def _covered(shift: int, span: int, blocks: int, windows: int) -> tuple[int, int]:
    """Return the start and stop, on one axis, of the blocks that the shifted probe covers."""
    return max(-(shift // span), 0), min((windows - 1 - shift) // span + 1, blocks)
