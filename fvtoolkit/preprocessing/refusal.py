"""Refusing what is no finger. Two captures of an empty device would otherwise match."""

import cv2
import numpy as np

from fvtoolkit.errors import CaptureError, Failure
from fvtoolkit.preprocessing.orientation import taper
from fvtoolkit.preprocessing.quality import Texture, median_size, quantiles
from fvtoolkit.preprocessing.refine import Outline

MIN_SIDE = 32
_MAX_ASPECT = 16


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
    if len(widths) < 8 or widths.min() <= 0 or not 1.1 < outline.length / widths.mean() < 7:
        raise CaptureError(Failure.NO_FINGER, "nothing here has a finger's proportions")
    if outline.confidence.mean() < 0.6 or outline.clutter > 0.35:
        raise CaptureError(Failure.NO_FINGER, "no pair of edges stands out")
    if widths.mean() < MIN_SIDE / 2:
        raise CaptureError(Failure.TOO_SMALL, f"the finger is {widths.mean():.0f} pixels wide")


def check_texture(texture: Texture) -> None:
    """Refuse a band without anything like veins."""
    if texture.saturation > 0.6 and texture.level > 240:
        raise CaptureError(Failure.SATURATED, "the finger is nearly all white; lower the exposure")
    if texture.across < 0.0005 or texture.coherence < 0.12:
        raise CaptureError(Failure.NO_FINGER, "nothing here looks like veins")


def check_likeness(outline: Outline, texture: Texture, image: np.ndarray) -> None:
    """Refuse a band that is unlike a finger in several ways, any one of which may happen."""
    widths, length = outline.widths, outline.length
    grain = texture.across / (texture.along + 1e-9) * length / (2 * widths.mean())
    seen = max(1 - np.isnan(outline.evidence).mean(), 0.5)  # the picture's side never tapers
    flare = median_size(np.diff(widths)) * len(widths) / length / seen
    levels = image[::4, ::4].astype(np.float32)  # floats sort ten times as fast as bytes
    light = texture.level / (quantiles(levels, [0.995])[0] + 1)
    # A cue's value, the values at which it is worst and fine, and its weight when worst. The
    # weights are a logistic regression's, rounded, on fingers against empty simulated devices.
    cues = {
        "its edges are faint": (outline.confidence.mean(), 0.65, 0.9, 0.4),
        "its grain does not run lengthwise": (grain, 1.0, 1.7, 0.65),
        "its edges are parallel": (flare, 0.01, 0.06, 0.35),
        "it is smooth": (texture.across, 0.0008, 0.002, 0.4),
        "it does not taper": (abs(taper(outline)) / seen, 0.0, 0.06, 0.35),
        "it is clipped": (texture.saturation, 0.6, 0.1, 0.2),
        "it looks like its surroundings": (outline.contrast, 0.0, 0.25, 0.2),
        "it is far darker than the rest": (light, 0.1, 0.35, 0.7),
        "it holds glare": (texture.spikiness, 40, 15, 0.55),
        "it has no dark lines": (texture.skew, -0.05, 0.12, 0.5),
        "it is noisy": (texture.coherence, 0.1, 0.45, 0.15),
        "it is a speck in the picture": (length * widths.mean() / image.size, 0.03, 0.12, 0.2),
    }
    doubts = {
        reason: weight * min(max((fine - value) / (fine - worst), 0), 1)
        for reason, (value, worst, fine, weight) in cues.items()
    }
    if sum(doubts.values()) > 1:
        reasons = " and ".join(sorted(doubts, key=lambda reason: -doubts[reason])[:2])
        raise CaptureError(Failure.NO_FINGER, f"the likeliest band is no finger: {reasons}")
