"""How likely a capture is to match, and the refusal of what is no finger at all."""

import cv2
import numpy as np

from fvtoolkit.errors import CaptureError, Failure
from fvtoolkit.preprocessing.edges import UNSEEN, shrink
from fvtoolkit.preprocessing.refine import Outline
from fvtoolkit.records import Quality

MIN_SIDE = 32
_MAX_ASPECT = 16
_FAINTEST = 0.0008  # half the depth of the faintest real veins that were measured
_LAG = 3  # cells over which a vein carries on, and noise does not


def check_image(image: np.ndarray) -> float:
    """Refuse an image that can hold no finger. Returns the deviation of its grey levels."""
    height, width = image.shape
    if min(height, width) < max(MIN_SIDE, max(height, width) / _MAX_ASPECT):
        raise CaptureError(Failure.TOO_SMALL, f"{width}x{height} pixels cannot show veins")
    mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(image))
    if mean > 248:
        raise CaptureError(Failure.SATURATED, "the image is white; lower the exposure")
    if spread < 1.5:
        raise CaptureError(Failure.BLANK, "the image is one shade; check the light and the camera")
    roughness = cv2.norm(image[:, 1:], image[:, :-1]) / np.sqrt(2 * image.size)
    if roughness > 0.8 * spread:
        raise CaptureError(Failure.NOISE, "neighbouring pixels are unrelated")
    return spread


def check_outline(outline: Outline) -> None:
    """Refuse a band that is not shaped like a finger."""
    widths = outline.widths
    length = np.hypot(*(outline.middle[-1] - outline.middle[0]))
    if len(widths) < 8 or widths.min() <= 0 or not 1.1 < length / widths.mean() < 7:
        raise CaptureError(Failure.NO_FINGER, "nothing here has a finger's proportions")
    if widths.mean() < MIN_SIDE / 2:
        raise CaptureError(Failure.TOO_SMALL, f"the finger is {widths.mean():.0f} pixels wide")
    if _edge_evidence(outline).mean() < 0.6 or outline.clutter > 0.2:
        raise CaptureError(Failure.NO_FINGER, "no pair of edges stands out")


def assess(roi3: np.ndarray, outline: Outline | None) -> Quality:
    """The quality of a finger. Refuses one without any veins. A cropped ROI has no outline."""
    saturation = 1 - np.count_nonzero(unclipped(roi3)) / roi3.size
    if saturation > 0.9 and roi3.mean() > 240:
        raise CaptureError(Failure.SATURATED, "the finger is all white; lower the exposure")

    depth, coherence = _vein_signal(roi3)
    # Fingers taper and bulge. Something ruled is the device, unless it plainly has veins.
    ruled = outline is not None and _is_ruled(outline)
    if depth < _FAINTEST or coherence < (0.6 if ruled else 0.3):
        raise CaptureError(Failure.NO_FINGER, "nothing here looks like veins")

    contrast = coherence * depth / (depth + 0.002)
    boundary = 1.0 if outline is None else float(_edge_evidence(outline).mean(axis=1).min())
    return Quality(contrast * (1 - saturation) * boundary, contrast, saturation, boundary)


def unclipped(roi: np.ndarray) -> np.ndarray:
    """The pixels that hold a signal. Cameras clip at any level, so the ROI's own extremes decide."""
    darkest, brightest = cv2.minMaxLoc(roi)[:2]
    return (roi > min(int(darkest), 8) + 1) & (roi < round(brightest) - 2)


def _edge_evidence(outline: Outline) -> np.ndarray:
    return np.where(np.isnan(outline.evidence), UNSEEN, outline.evidence)


def _is_ruled(outline: Outline) -> bool:
    """Whether every edge in view is a straight line for most of its length."""
    tolerance = 0.006 * outline.widths.mean()
    for edge, evidence in zip((outline.top, outline.bottom), outline.evidence, strict=True):
        seen = edge[evidence > 0.3]
        if len(seen) > len(edge) / 3:
            start, end = seen[len(seen) // 4], seen[-len(seen) // 4]
            dx, dy = (end - start) / np.hypot(*(end - start))
            if np.mean(np.abs((seen - start) @ (dy, -dx)) < tolerance) < 0.75:
                return False
    return True


def _vein_signal(roi3: np.ndarray) -> tuple[float, float]:
    """The typical depth of lengthwise valleys in log intensity, and how far they carry on."""
    cells = cv2.log(shrink(roi3.astype(np.float32), 2)[0] + 8)
    valleys = cv2.Sobel(cv2.GaussianBlur(cells, (7, 7), 1), -1, 0, 2, ksize=1)[4:-4]
    valleys -= valleys.mean(axis=1, keepdims=True)
    size = np.abs(valleys).ravel()
    size.partition(len(size) // 2)
    tamed = np.tanh(valleys / (size.mean() + 1e-9))
    coherence = np.mean(tamed[:, _LAG:] * tamed[:, :-_LAG]) / (np.mean(tamed**2) + 1e-9)
    return float(size[len(size) // 2]), min(float(coherence), 1)
