"""Refuse captures that show no usable finger. Two images of an empty device would match."""

import cv2
import numpy as np

from fvtoolkit.core.records import FingerBoundary, Quality
from fvtoolkit.errors import CaptureError, Failure
from fvtoolkit.preprocessing.coarse import Detection
from fvtoolkit.preprocessing.refine import Outline

MIN_SIDE = 32
# Thresholds on the log odds of a finger. About one in 5,000 empty simulated devices passes the
# first. The second is lower because a ROI shows no outline.
_LEAST_PRESENCE, _LEAST_PRESENCE_IF_CROPPED = 4.0, 0.0
_MAX_ASPECT = 16
_ROWS_CHECKED = 100  # a taller image is checked on a sample of at least this many rows
# A ROI may show a fingertip, or a sliver of background along an edge.
_LEAST_COVERAGE, _LEAST_COVERAGE_WITH_EDGES = 0.75, 0.93
_SOME_EDGE = 0.25  # edges count as visible if this share of their length is in the image


def check_image(image: np.ndarray) -> None:
    """Refuse an image that is too small, white, blank or only noise."""
    height, width = image.shape
    if min(height, width) < max(MIN_SIDE, max(height, width) / _MAX_ASPECT):
        raise CaptureError(Failure.TOO_SMALL, f"{width}x{height} pixels cannot show veins")
    image = image[:: max(height // _ROWS_CHECKED, 1)]
    mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(image))
    if mean > 248:
        raise CaptureError(Failure.SATURATED, "the image is white; lower the exposure")
    if spread < 1.5:
        raise CaptureError(Failure.BLANK, "the image is one shade; check the light and the camera")
    roughness = cv2.norm(image[:, 1:], image[:, :-1]) / np.sqrt(2 * image.size)
    if roughness > 0.8 * spread:
        raise CaptureError(Failure.NOISE, "neighbouring pixels are unrelated")


def check_presence(detection: Detection, cropped: bool) -> None:
    """Refuse an image in which the boundary network sees no finger."""
    least = _LEAST_PRESENCE_IF_CROPPED if cropped else _LEAST_PRESENCE
    if detection.presence < least or not detection.coverage:
        raise CaptureError(Failure.NO_FINGER, "nothing here looks like a finger")


def check_cropped(detection: Detection, outline: Outline) -> None:
    """Refuse a whole frame given as a ROI, since the device in it would cause false matches."""
    edges_in_view = np.mean(outline.sharpness > 0) > _SOME_EDGE
    if detection.coverage < (_LEAST_COVERAGE_WITH_EDGES if edges_in_view else _LEAST_COVERAGE):
        raise CaptureError(
            Failure.NOT_CROPPED, "this is a whole frame, not a ROI; leave out --cropped"
        )


def check_finger(shaft: FingerBoundary, quality: Quality) -> None:
    """Refuse a finger that is too narrow or too saturated to show veins."""
    width = shaft.mean_width
    if width < MIN_SIDE / 2:
        raise CaptureError(Failure.TOO_SMALL, f"the finger is {width:.0f} pixels wide")
    if quality.saturation > 0.9:
        raise CaptureError(
            Failure.SATURATED, "the finger is nearly all clipped; adjust the exposure"
        )
