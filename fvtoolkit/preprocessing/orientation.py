"""Which way the fingertip points."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fvtoolkit.errors import unknown

if TYPE_CHECKING:
    from fvtoolkit.preprocessing.refine import Outline

TIP_ANGLES = {"right": 0.0, "down": math.pi / 2, "left": math.pi, "up": -math.pi / 2}
_SEEN_TIP = 0.15  # a fingertip in view is worth as much as a clear taper


def tip_angle(tip: str) -> float:
    if tip not in TIP_ANGLES:
        raise unknown("tip direction", tip, TIP_ANGLES)
    return TIP_ANGLES[tip]


def points_back(angle: float) -> bool:
    """Whether a direction in the image is nearer to left or up than to right or down."""
    return math.cos(angle - math.pi / 4) < 0


def taper(outline: "Outline") -> float:
    """The evidence that the tip lies towards the outline's last points: fingers narrow to it.

    About 0.1 for a usual finger, and as much below zero for one that lies the other way round.
    """
    margin = len(outline.top) // 12  # edges are least sure at the ends
    widths = outline.widths[margin : len(outline.top) - margin]
    half = len(widths) // 2
    narrowing = (np.sum(widths[:half]) - np.sum(widths[-half:])) / (half * widths.mean())
    return float(narrowing) + _SEEN_TIP * outline.tip


def nearest_tip(angle: float) -> str:
    return max(TIP_ANGLES, key=lambda tip: math.cos(angle - TIP_ANGLES[tip]))
