"""Matchers for binary vein maps: Miura's overlap score, and the Hamming distance.

Both take boolean stacks of shape (maps, 1, rows, columns), which the caller has checked.
"""

import numpy as np

from fvtoolkit.kernels.jit import inline, kernel, zeros
from fvtoolkit.matching.correlation import (
    Correlator,
    correlate,
    highest_count,
    lay_out_probe,
    locate_pixels,
    make_correlator,
)


def match_miura(
    probes: np.ndarray, references: np.ndarray, wanted: np.ndarray, max_shift: tuple[int, int]
) -> np.ndarray:
    """Return Miura's score for the `wanted` pairs, and 0 for the others, as (probes, references).

    The reference is cropped by `max_shift` on each side and moved over the probe. The score is the
    greatest number of shared vein pixels, divided by the sum of the vein pixels in the cropped
    reference and in the part of the probe that it then covers.
    """
    rows, columns = max_shift
    height, width = references.shape[2:]
    centres = references[..., rows : height - rows, columns : width - columns]
    correlator = make_correlator(probes.shape[1:], (2 * rows + 1, 2 * columns + 1))
    return _miura(correlator, probes, *locate_pixels(correlator, centres.copy()), wanted)


def match_hamming(
    probes: np.ndarray, references: np.ndarray, wanted: np.ndarray, max_shift: tuple[int, int]
) -> np.ndarray:
    """Return one minus the least Hamming distance over all shifts, for the `wanted` pairs.

    The distance is the share of the overlapping pixels that differ. Other pairs score 0, as do
    those in which either map has no veins.
    """
    rows, columns = max_shift
    padded = np.pad(probes, ((0, 0), (0, 0), (rows, rows), (columns, columns)))
    correlator = make_correlator(padded.shape[1:], (2 * rows + 1, 2 * columns + 1))
    area = _overlap_counts(correlator, np.ones_like(references[:1]), 1)[0]
    return _hamming(
        correlator,
        padded,
        *locate_pixels(correlator, references),
        # A map without veins must not match on background alone.
        wanted & np.reshape(probes.any(axis=(1, 2, 3)), (-1, 1)),
        _overlap_counts(correlator, probes, 1),
        _overlap_counts(correlator, references, -1),
        area,
    )


@inline
def _integrate(veins: np.ndarray, sums: np.ndarray) -> None:
    """Write the integral image, from which `_box` gets the sum over any rectangle."""
    for y in range(len(veins)):
        row = 0
        for x in range(veins.shape[1]):
            row += veins[y, x]
            sums[y + 1, x + 1] = sums[y, x + 1] + row


@inline
def _box(sums: np.ndarray, top: int, left: int, bottom: int, right: int) -> int:
    return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]


@kernel
def _miura(
    correlator: Correlator,
    probes: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    height = probes.shape[2] - correlator.shift_rows + 1
    width = probes.shape[3] - correlator.shift_columns + 1
    scores = zeros(wanted.shape, np.float64)
    sums = zeros((probes.shape[2] + 1, probes.shape[3] + 1), np.int32)
    for probe in range(len(probes)):
        lay_out_probe(correlator, probes[probe])
        _integrate(probes[probe, 0], sums)
        for reference in range(len(sizes)):
            if wanted[probe, reference] and sizes[reference]:
                correlate(correlator, offsets, starts[reference], sizes[reference])
                count, y, x = highest_count(correlator)
                probe_size = _box(sums, y, x, y + height, x + width)
                scores[probe, reference] = count / (sizes[reference] + probe_size)
    return scores


@kernel
def _overlap_counts(correlator: Correlator, maps: np.ndarray, side: int) -> np.ndarray:
    """Count each map's set pixels within the overlap at every shift, in the correlator's layout.

    `side` is 1 for probes and -1 for references, which move in opposite directions.
    """
    count, _, height, width = maps.shape
    totals = zeros((count, len(correlator.counts)), np.float32)
    sums = zeros((height + 1, width + 1), np.int32)
    for index in range(count):
        _integrate(maps[index, 0], sums)
        for y in range(correlator.shift_rows):
            dy = side * (y - correlator.shift_rows // 2)
            for x in range(correlator.shift_columns):
                dx = side * (x - correlator.shift_columns // 2)
                box = _box(sums, max(dy, 0), max(dx, 0), height + min(dy, 0), width + min(dx, 0))
                totals[index, y * 8 * correlator.row_bytes + x] = box
    return totals


@kernel
def _hamming(
    correlator: Correlator,
    probes: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    wanted: np.ndarray,
    probe_counts: np.ndarray,
    reference_counts: np.ndarray,
    area: np.ndarray,
) -> np.ndarray:
    scores, counts = zeros(wanted.shape, np.float64), correlator.counts
    for probe in range(len(probes)):
        lay_out_probe(correlator, probes[probe])
        for reference in range(len(sizes)):
            if wanted[probe, reference] and sizes[reference]:
                correlate(correlator, offsets, starts[reference], sizes[reference])
                for at in range(len(area)):
                    total = probe_counts[probe, at] + reference_counts[reference, at]
                    counts[at] = np.float32(1) - (total - counts[at] - counts[at]) / area[at]
                scores[probe, reference] = highest_count(correlator)[0]
    return scores
