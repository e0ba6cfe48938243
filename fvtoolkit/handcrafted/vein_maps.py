"""What the methods that draw a binary vein map have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import cv2
import numpy as np

from fvtoolkit.core.method import Arrays, Method
from fvtoolkit.core.records import Finger
from fvtoolkit.core.settings import NameOrFunction, Role, within
from fvtoolkit.handcrafted.map_scores import miura_scores
from fvtoolkit.preprocessing.enhancement import enhanced_surface
from fvtoolkit.preprocessing.quality import unclipped
from fvtoolkit.preprocessing.roi import unroll

_LEAST_SATURATION = 0.02
_FLAT_AREA = np.ones((7, 7), np.uint8)

# Rows and columns, either way. A shift must be under half of the 100 x 200 image.
MaxShift = Annotated[
    tuple[Annotated[int, within(0, 49)], Annotated[int, within(0, 99)]], Role.MATCHER
]


@dataclass(frozen=True)
class VeinMapMethod(Method):
    """The base of the methods whose template is a binary vein map.

    The map covers the finger unrolled to 100 x 200 pixels. A subclass implements `draw`, usually
    from the image that `enhanced` returns. Unless it overrides `similarity`, maps are compared by
    Miura's score, from 0 to 0.5, which `miura_match` describes. Any such method except `majority`
    itself can vote in `majority`.

    Attributes
    ----------
    surface : {"cylinder", "ellipse", "flat"}
        The cross-section that is assumed when the finger is unrolled.
    max_shift : tuple of int
        The greatest shift that the matcher tries in either direction, in pixels, as (rows,
        columns). It may be up to (49, 99).
    enhancement : {"clahe", "none", "circular-gabor", "high-frequency-emphasis"} or callable
        What is done to the unrolled finger first. A function maps one 8-bit image to another.
    thin : bool
        Whether the map holds centre lines rather than veins at their full width. It is a property
        of the class, not a setting. `majority` widens such maps before the vote.
    clears_clipped_areas : bool
        Whether veins are removed where the camera has clipped. It is a property of the class too.
    """

    family = "handcrafted"
    thin: ClassVar[bool] = False
    clears_clipped_areas: ClassVar[bool] = True

    surface: str = "cylinder"
    max_shift: MaxShift = (31, 23)
    enhancement: NameOrFunction = "clahe"

    @abstractmethod
    def draw(self, finger: Finger) -> np.ndarray:
        """Compute the vein map of a finger, as a boolean array of shape (100, 200)."""

    def enhanced(self, finger: Finger) -> np.ndarray:
        """Give the finger unrolled and enhanced, as an 8-bit image of shape (100, 200)."""
        return enhanced_surface(finger, self.surface, self.enhancement)

    def veins(self, finger: Finger) -> np.ndarray:
        """Give the result of `draw` without its clipped areas. It is computed once per finger."""
        if self not in finger.derived:
            veins = self.draw(finger)
            if self.clears_clipped_areas and finger.quality.saturation > _LEAST_SATURATION:
                veins = veins & ~_clipped_areas(finger, self.surface, veins.shape)
            finger.derived[self] = veins
        return finger.derived[self].copy()

    def describe(self, finger: Finger) -> Arrays:
        return {"veins": self.veins(finger)}

    def similarity(
        self, probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
    ) -> np.ndarray:
        probe_maps, reference_maps = (
            [each["veins"] for each in side] for side in (probes, references)
        )
        return miura_scores(probe_maps, reference_maps, self.max_shift, wanted)

    def half_turn(self, arrays: Arrays) -> Arrays:
        return {"veins": arrays["veins"][::-1, ::-1]}


def _clipped_areas(finger: Finger, surface: str, shape: tuple[int, int]) -> np.ndarray:
    """Mark the areas without a signal, in which the seams of equalisation would pass for veins."""
    clipped = ~unclipped(unroll(finger.roi1, finger.shaft, surface, shape))
    return cv2.morphologyEx(clipped.view(np.uint8), cv2.MORPH_OPEN, _FLAT_AREA) > 0
