"""Which way the fingertip points."""

import math

from fvtoolkit.errors import unknown

TIP_ANGLES = {"right": 0.0, "down": math.pi / 2, "left": math.pi, "up": -math.pi / 2}


def tip_angle(tip: str) -> float:
    if tip not in TIP_ANGLES:
        raise unknown("tip direction", tip, TIP_ANGLES)
    return TIP_ANGLES[tip]


def points_back(angle: float) -> bool:
    """Whether a direction in the image is nearer to left or up than to right or down."""
    return math.cos(angle - math.pi / 4) < 0


def nearest_tip(angle: float) -> str:
    return max(TIP_ANGLES, key=lambda tip: math.cos(angle - TIP_ANGLES[tip]))
