"""Step 1, the coarse boundary: a small network finds the finger in a thumbnail of the capture.

The network has learnt from simulated devices alone, and nothing here is particular to any device.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from fvtoolkit.onnx_runtime import run_network
from fvtoolkit.preprocessing.frames import thumbnail

NETWORK = Path(__file__).with_name("weights") / "boundary.onnx"

_OUTSIDE = -6.0  # the log odds given to parts that are not joined to the finger
_MARGIN = 0.45  # finger widths of its surroundings that a closer look includes
_WORTH_A_CLOSER_LOOK = 0.5  # of the image's area


@dataclass(frozen=True, eq=False)
class Detection:
    """What the network saw in a window of the image. Its maps cover that window."""

    corner: np.ndarray  # the window's first pixel, as (x, y)
    size: np.ndarray  # its width and height
    presence: float  # the log odds that there is a finger
    shaft: np.ndarray  # the log odds that a place belongs to the finger's shaft
    hidden: np.ndarray  # the share of the finger's width that is out of sight at that place
    angle: float  # of the axis in the image, in radians, towards the more likely tip
    tip_odds: float  # the log odds that the tip is there and not at the other end
    coverage: float  # the share of the whole image that the shaft covers

    def shaft_points(self) -> np.ndarray:
        """The image's (x, y) at each cell of the map that belongs to the shaft."""
        cells = cv2.findNonZero((self.shaft > 0).view(np.uint8)).reshape(-1, 2)
        return (cells + 0.5) * (self.size / len(self.shaft)) + (self.corner - 0.5)


def detect(image: np.ndarray) -> Detection:
    """Find the finger. If it is small in the image, look again at the part around it."""
    size = np.array(image.shape[::-1])
    found = _look(image, np.zeros(2, np.int64), size)
    if not 0 < found.coverage < _WORTH_A_CLOSER_LOOK / 1.5:
        return found
    points = found.shaft_points()
    first, last = points.min(axis=0), points.max(axis=0)
    margin = _MARGIN * found.coverage * image.size / (math.dist(first, last) + 1) + size / 48
    first, last = (
        np.maximum(first - margin, 0).astype(int),
        np.minimum(last + margin, size).astype(int),
    )
    if np.prod(last - first) > _WORTH_A_CLOSER_LOOK * image.size:
        return found
    closer = _look(image, first, last - first)
    return replace(closer, presence=(found.presence + closer.presence) / 2)


def _look(image: np.ndarray, corner: np.ndarray, size: np.ndarray) -> Detection:
    (left, top), (width, height) = corner.tolist(), size.tolist()
    window = image[top : top + height, left : left + width]
    shaft, hidden, summary = run_network(NETWORK, thumbnail(window)[None, None])
    presence, cos_twice, sin_twice, tip_x, tip_y = summary[0].tolist()

    half = math.atan2(sin_twice, cos_twice) / 2
    x, y = math.cos(half), math.sin(half)
    tip_odds = x * tip_x + y * tip_y
    sign = math.copysign(1, tip_odds)
    angle = math.atan2(sign * y * height, sign * x * width)  # the thumbnail is squeezed
    shaft, share = _largest_part(shaft[0, 0])
    coverage = share * window.size / image.size
    return Detection(corner, size, presence, shaft, hidden[0, 0], angle, abs(tip_odds), coverage)


def _largest_part(shaft: np.ndarray) -> tuple[np.ndarray, float]:
    """The map without stray parts, such as a neighbouring finger, and the share that is left."""
    inside = shaft > 0
    count, labels = cv2.connectedComponents(inside.view(np.uint8), connectivity=4)
    if count > 2:
        largest = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
        shaft[inside & ~largest], inside = _OUTSIDE, largest
    return shaft, np.count_nonzero(inside) / inside.size
