"""The matcher for maps in which every cell has one of eight directions and a weight.

A coarse search uses only the *heavy* cells, whose weight is at least `HEAVY`. It finds the shift
with the most heavy cells of equal direction per unit of overlap. The score is the weighted mean
agreement of all overlapping cells at that shift.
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

DIRECTIONS = 8
FULL_WEIGHT = 255
HEAVY = 128  # the weight from which a cell takes part in the search
# The score's denominator is at least this share of the overlap at full weight, so that a few
# agreeing cells cannot give a high score.
LEAST_EVIDENCE = 0.05


def match_directions(
    probes: np.ndarray,
    references: np.ndarray,
    wanted: np.ndarray,
    max_shift: tuple[int, int],
    tolerance: int,
) -> np.ndarray:
    """Return the scores of the `wanted` pairs, and 0 for the others, as (probes, references).

    Each stack has shape (maps, 2, rows, columns) and holds direction codes, then weights. The
    caller must have checked the arguments.
    """
    (rows, columns), shape = max_shift, probes.shape[2:]
    margin = (0, 0), (0, 0), (rows, rows), (columns, columns)
    padded = _heavy_cells(np.pad(probes, margin))
    correlator = make_correlator(padded.shape[1:], (2 * rows + 1, 2 * columns + 1))
    overlap = np.outer(
        shape[0] - np.abs(np.arange(correlator.shift_rows) - rows),
        shape[1] - np.abs(np.arange(8 * correlator.row_bytes) - columns).clip(max=columns),
    )
    return _match(
        correlator,
        padded,
        *locate_pixels(correlator, _heavy_cells(references)),
        overlap.astype(np.float32).ravel(),
        probes,
        references,
        tolerance,
        wanted,
    )


def _heavy_cells(stack: np.ndarray) -> np.ndarray:
    """Return a mask of the heavy cells of each direction, as (maps, directions, rows, columns)."""
    directions = np.arange(DIRECTIONS, dtype=np.uint8)[:, None, None]
    return (stack[:, :1] == directions) & (stack[:, 1:] >= HEAVY)


@inline
def _agreement(probe: np.ndarray, reference: np.ndarray, dy: int, dx: int, tolerance: int) -> float:
    """Return the weighted mean agreement at one shift. Codes `tolerance` steps apart score 0."""
    rows, columns = probe.shape[1] - abs(dy), probe.shape[2] - abs(dx)
    agreed = evidence = 0
    for y in range(rows):
        row, left = y + max(dy, 0), max(dx, 0)
        codes, weights = probe[0, row, left:], probe[1, row, left:]
        row, left = y + max(-dy, 0), max(-dx, 0)
        other_codes, other_weights = reference[0, row, left:], reference[1, row, left:]
        for x in range(columns):
            turn = int(np.int64(codes[x]) - np.int64(other_codes[x])) % DIRECTIONS
            weight = int(np.int64(weights[x]) * np.int64(other_weights[x]))
            agreed += weight * max(tolerance - min(turn, DIRECTIONS - turn), 0)
            evidence += weight
    return agreed / tolerance / max(evidence, LEAST_EVIDENCE * FULL_WEIGHT**2 * rows * columns)


@kernel
def _match(
    correlator: Correlator,
    heavy_cells: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    overlap: np.ndarray,
    probes: np.ndarray,
    references: np.ndarray,
    tolerance: int,
    wanted: np.ndarray,
) -> np.ndarray:
    scores, counts = zeros(wanted.shape, np.float64), correlator.counts
    for probe in range(len(probes)):
        lay_out_probe(correlator, heavy_cells[probe])
        for reference in range(len(references)):
            if not wanted[probe, reference]:
                continue
            correlate(correlator, offsets, starts[reference], sizes[reference])
            for at in range(len(overlap)):
                counts[at] /= overlap[at]
            _, y, x = highest_count(correlator)
            dy, dx = y - correlator.shift_rows // 2, x - correlator.shift_columns // 2
            scores[probe, reference] = _agreement(
                probes[probe], references[reference], dy, dx, tolerance
            )
    return scores
