"""How likely a capture is to match."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fvtoolkit.preprocessing.edges import shrink
from fvtoolkit.preprocessing.enhancement import log_intensity
from fvtoolkit.preprocessing.refine import Outline
from fvtoolkit.records import Quality

_LAG = 3  # cells over which a vein carries on, and noise does not
_HALF_DEPTH = 0.002  # veins this shallow count half


class Texture(NamedTuple):
    """What ROI3 shows at the scale of veins. Curvatures are medians, of log intensity."""

    across: float  # the curvature across the finger, which is the depth of lengthwise valleys
    along: float
    coherence: float  # how far those valleys carry on, from 0 for noise to 1
    saturation: float
    skew: float  # positive if valleys are sharper than ridges, as veins are
    spikiness: float  # the extreme curvature over the usual one
    level: float  # the mean grey level


def measure_texture(roi3: np.ndarray) -> Texture:
    cells = cv2.GaussianBlur(log_intensity(shrink(roi3.astype(np.float32), 2)[0]), (7, 7), 1)
    across, along = (cv2.Sobel(cells, -1, dx, 2 - dx, ksize=1)[4:-4] for dx in (0, 2))
    across -= across.mean(axis=1, keepdims=True)  # the shading of the rim
    tamed = np.tanh(across / (cv2.norm(across, cv2.NORM_L1) / across.size + 1e-9)).ravel()
    coherence = tamed[_LAG:] @ tamed[:-_LAG] / (tamed @ tamed + 1e-9)
    saturation = 1 - int(np.count_nonzero(unclipped(roi3))) / roi3.size
    depth = median_size(across)
    least, low, middle, high, most = quantiles(across, (0.003, 0.05, 0.5, 0.95, 0.997))
    skew = (high + low - 2 * middle) / (high - low + 1e-9)
    spikiness = max(most, -least) / (depth + 1e-9)
    level = cv2.mean(roi3)[0]
    return Texture(depth, median_size(along), float(coherence), saturation, skew, spikiness, level)


def rate(texture: Texture, outline: Outline | None) -> Quality:
    """The quality of a finger. A cropped ROI has no outline."""
    contrast = max(texture.coherence, 0) * texture.across / (texture.across + _HALF_DEPTH)
    boundary = 1.0 if outline is None else float(outline.confidence.min())
    score = contrast * (1 - texture.saturation) * boundary
    return Quality(score, contrast, texture.saturation, boundary)


def unclipped(roi: np.ndarray) -> np.ndarray:
    """The pixels that hold a signal. Cameras clip at any level, so the ROI's extremes decide."""
    darkest, brightest = cv2.minMaxLoc(roi)[:2]
    return (roi > min(int(darkest), 8) + 1) & (roi < round(brightest) - 2)


def quantiles(values: np.ndarray, shares: Sequence[float]) -> list[float]:
    """Several times as fast as `np.quantile` on small arrays, and without interpolation."""
    ordered = np.sort(values, axis=None)
    return [float(ordered[int(share * len(ordered))]) for share in shares]


def median_size(values: np.ndarray) -> float:
    return quantiles(np.abs(values), [0.5])[0]
