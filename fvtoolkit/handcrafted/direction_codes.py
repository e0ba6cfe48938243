"""The base class and the scores of the methods that give each cell one of eight directions."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from fvtoolkit.core.method import Arrays, Method
from fvtoolkit.core.records import Finger
from fvtoolkit.core.settings import NameOrFunction
from fvtoolkit.errors import require_within
from fvtoolkit.handcrafted.map_scores import Shift, check_search
from fvtoolkit.handcrafted.vein_maps import MaxShift
from fvtoolkit.matching.directions import DIRECTIONS, match_directions
from fvtoolkit.preprocessing.enhancement import enhanced_surface, level_rows

_CELL = 2  # the side of a cell, in pixels


@dataclass(frozen=True)
class DirectionMethod(Method):
    """The base of the methods that encode directions and compare them by `direction_scores`.

    The finger is unrolled to 100 x 200 pixels and enhanced. Each row's mean is then removed, and
    the image is reduced to 50 x 100 cells.

    Attributes
    ----------
    surface : {"cylinder", "ellipse", "flat"}
        The cross-section that is assumed when the finger is unrolled.
    max_shift : tuple of int
        The greatest shift that the matcher tries in either direction, in pixels, as (rows,
        columns). It may be up to (49, 99), and is rounded down to whole cells of two pixels.
    enhancement : {"clahe", "none", "circular-gabor", "high-frequency-emphasis"} or callable
        What is done to the unrolled finger first. A function maps one 8-bit image to another.
    """

    family = "handcrafted"
    tolerance: ClassVar[int]  # see `direction_scores`

    surface: str = "cylinder"
    max_shift: MaxShift = (31, 23)
    enhancement: NameOrFunction = "clahe"

    @abstractmethod
    def encode(self, cells: np.ndarray) -> Arrays:
        """Return the arrays `codes` and `weights` for a grey image with one value per cell."""

    def describe(self, finger: Finger) -> Arrays:
        image = level_rows(enhanced_surface(finger, self.surface, self.enhancement))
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
    """Compare maps of direction codes, allowing for a shift.

    The search finds the shift at which the most cells with a weight of at least 128 have equal
    codes, relative to the overlap. The score is the mean agreement of the overlapping cells at that
    shift, weighted by the product of their two weights. It is reduced if the overlap holds very
    little weight.

    Parameters
    ----------
    probes, references : sequence of dict
        Results of `local_directional_code` or `depth_weighted_code`: uint8 arrays `codes`, from 0
        to 7, and `weights`, from 0 to 255, all of one shape. Neither sequence may be empty.
    max_shift : tuple of int
        The greatest shift in either direction, in cells, as (rows, columns). Each must be less than
        half of the maps' size.
    tolerance : int
        The cyclic difference between two codes at which their agreement has fallen linearly from 1
        to 0. It may be from 1, which counts only equal codes, to 4.
    wanted : ndarray of bool, shape (probes, references), optional
        The pairs to compare. The default is all of them.

    Returns
    -------
    ndarray of float64, shape (probes, references)
        Similarity scores from 0 to 1. Pairs that are not wanted get 0.

    Raises
    ------
    InputError
        If the maps differ in shape, or `max_shift` or `tolerance` is out of range.
    """
    planes = [plane for code in (*probes, *references) for plane in _planes(code)]
    wanted = check_search(planes, (len(probes), len(references)), max_shift, wanted)
    require_within("tolerance", tolerance, 1, DIRECTIONS // 2)
    probe_maps, reference_maps = (
        np.array(list(map(_planes, side)), np.uint8) for side in (probes, references)
    )
    return match_directions(probe_maps, reference_maps, wanted, max_shift, tolerance)


def _planes(code: Arrays) -> tuple[np.ndarray, np.ndarray]:
    return code["codes"], code["weights"]
