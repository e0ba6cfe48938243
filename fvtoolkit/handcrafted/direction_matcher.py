"""What the methods that give every cell one of eight directions have in common: their matcher.

A search finds the shift at which heavy cells of equal code lie thickest. The score is the
weighted mean agreement of all cells at that shift.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from fvtoolkit.errors import require_within
from fvtoolkit.handcrafted.matchers import Shift, check_search
from fvtoolkit.handcrafted.overlap import (
    Correlator,
    correlate,
    highest_count,
    lay_out_probe,
    locate_pixels,
    make_correlator,
)
from fvtoolkit.jit import inline, kernel
from fvtoolkit.method import Arrays, Method
from fvtoolkit.preprocessing.enhancement import enhanced_surface, level_rows
from fvtoolkit.records import Finger

DIRECTIONS = 8
FULL_WEIGHT = 255
HEAVY = 128  # the weight from which a cell takes part in the search
LEAST_EVIDENCE = 0.05  # of an overlap at full weight; less than this cannot score 1
_CELL = 2  # pixels a side


@dataclass(frozen=True)
class DirectionMethod(Method):
    """Codes the unrolled finger in 50 x 100 cells. `max_shift` is in pixels, two to a cell."""

    family = "handcrafted"
    tolerance: ClassVar[int]  # see `direction_scores`

    surface: str = "cylinder"
    max_shift: tuple[int, int] = (31, 23)

    @abstractmethod
    def encode(self, cells: np.ndarray) -> Arrays:
        """The `codes` and `weights` of a grey image."""

    def describe(self, finger: Finger) -> Arrays:
        image = level_rows(enhanced_surface(finger, self.surface))
        cells = cv2.resize(image, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)
        return self.encode(cells)

    def similarity(
        self, probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
    ) -> np.ndarray:
        rows, columns = (shift // _CELL for shift in self.max_shift)
        return direction_scores(probes, references, (rows, columns), self.tolerance, wanted)


def direction_scores(
    probes: Sequence[Arrays],
    references: Sequence[Arrays],
    max_shift: Shift,
    tolerance: int = 1,
    wanted: np.ndarray | None = None,
) -> np.ndarray:
    """Scores from 0 to 1 as [probes, references], over shifts of up to `max_shift` cells.

    Each side has maps of `codes` from 0 to 7 and `weights` from 0 to 255. The agreement of two
    codes falls evenly from 1 to 0 as they get `tolerance` steps apart, round the circle.
    """
    planes = [plane for code in (*probes, *references) for plane in _planes(code)]
    wanted = check_search(planes, (len(probes), len(references)), max_shift, wanted)
    require_within("tolerance", tolerance, 1, DIRECTIONS // 2)
    slid, fixed = (np.array(list(map(_planes, side)), np.uint8) for side in (probes, references))

    (rows, columns), shape = max_shift, slid.shape[2:]
    margin = (0, 0), (0, 0), (rows, rows), (columns, columns)
    padded = _heavy_cells(np.pad(slid, margin))
    correlator = make_correlator(padded.shape[1:], (2 * rows + 1, 2 * columns + 1))
    overlap = np.outer(
        shape[0] - np.abs(np.arange(correlator.shift_rows) - rows),
        shape[1] - np.abs(np.arange(8 * correlator.row_bytes) - columns).clip(max=columns),
    )
    return _match(
        correlator,
        padded,
        *locate_pixels(correlator, _heavy_cells(fixed)),
        overlap.astype(np.float32).ravel(),
        slid,
        fixed,
        tolerance,
        wanted,
    )


def _planes(code: Arrays) -> tuple[np.ndarray, np.ndarray]:
    return code["codes"], code["weights"]


def _heavy_cells(stack: np.ndarray) -> np.ndarray:
    """One binary plane per direction, as (maps, directions, rows, columns)."""
    directions = np.arange(DIRECTIONS, dtype=np.uint8)[:, None, None]
    return (stack[:, :1] == directions) & (stack[:, 1:] >= HEAVY)


@inline
def _row_from(planes: np.ndarray, y: int, x: int) -> tuple[np.ndarray, np.ndarray]:
    return planes[0, y, x:], planes[1, y, x:]


@kernel
def _agreement(probe: np.ndarray, reference: np.ndarray, dy: int, dx: int, tolerance: int) -> float:
    rows, columns = probe.shape[1] - abs(dy), probe.shape[2] - abs(dx)
    agreed = evidence = 0
    for y in range(rows):
        codes, weights = _row_from(probe, y + max(dy, 0), max(dx, 0))
        other_codes, other_weights = _row_from(reference, y + max(-dy, 0), max(-dx, 0))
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
    scores, counts = np.zeros(wanted.shape), correlator.counts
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
