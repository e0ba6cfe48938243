"""Step 3, angle alignment: the finger's centre line becomes the middle row, tip to the right."""

import math

import cv2
import numpy as np

from fvtoolkit.preprocessing.frames import across_axis, fit_line, make_frame
from fvtoolkit.preprocessing.orientation import points_back
from fvtoolkit.preprocessing.refine import Outline
from fvtoolkit.records import Finger, Shaft


def align(
    image: np.ndarray, outline: Outline, tip_odds: float, tip: float | None
) -> tuple[np.ndarray, Shaft]:
    """ROI1, and the finger's edges in it.

    `tip_odds` are those of the outline's own tip. `tip` is its rough direction, if that is known.
    """
    top, bottom = outline.top, outline.bottom
    centre, angle = fit_line((top + bottom) / 2)
    if tip is not None and math.cos(angle - tip) < 0:
        top, bottom, angle, tip_odds = bottom[::-1], top[::-1], angle + math.pi, -tip_odds

    # ROI1 keeps the capture's size and its place along the finger, and grows only to fit it.
    direction = np.array([math.cos(angle), math.sin(angle)])
    centre += direction * ((np.array(image.shape[::-1]) - 1) / 2 - centre).dot(direction)
    across = across_axis(angle)
    rows, columns = image.shape[1 - across], image.shape[across]
    to_finger = np.array([direction, (-direction[1], direction[0])]).T
    top, bottom = (top - centre) @ to_finger, (bottom - centre) @ to_finger
    start, end = (top[[0, -1], 0] + bottom[[0, -1], 0]) / 2
    if max(-start, end) > 0.52 * columns:
        columns = 2 * math.ceil(max(-start, end))
    rows = max(rows, 2 * math.ceil(max(-top[:, 1].min(), bottom[:, 1].max())))

    frame = make_frame(centre, angle, (1, 1), (columns, rows))
    x = np.arange(columns) - (columns - 1) / 2
    left, right = np.searchsorted(x, [start, end])
    upper, lower = (np.interp(x[left:right], *edge.T) + (rows - 1) / 2 for edge in (top, bottom))
    borders = frame.rows_at(across, 0, image.shape[1 - across])[:, left:right]
    hidden = np.array([borders[0] - upper, lower - borders[1]], np.float32).clip(0)
    upper, lower = upper.astype(np.float32), lower.astype(np.float32)
    shaft = Shaft(int(left), upper, lower, frame.to_image, points_back(angle), tip_odds, hidden)
    return frame.sample(image), shaft


def align_cropped(image: np.ndarray, tip: float | None) -> tuple[np.ndarray, Shaft]:
    """The same for an image that is all finger. Its tip is taken to point right, or down."""
    height, width = image.shape
    angle = (math.pi / 2 if height > width else 0.0) if tip is None else tip
    rows, columns = (height, width) if round(math.cos(angle)) else (width, height)
    frame = make_frame(np.array([width - 1, height - 1]) / 2, angle, (1, 1), (columns, rows))
    top, bottom = (np.full(columns, edge, np.float32) for edge in (-0.5, rows - 0.5))
    return frame.sample(image), Shaft(0, top, bottom, frame.to_image, points_back(angle), 0.0)


def raw_mask(mask: np.ndarray, shaft: Shaft, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of ROI1 in the coordinates of the raw image, which has the given shape."""
    size = shape[1], shape[0]
    return cv2.warpAffine(mask.view(np.uint8), shaft.to_raw, size, flags=cv2.INTER_NEAREST) > 0


def shaft_overlap(finger: Finger, truth: np.ndarray) -> float:
    """The mask's IoU with a true mask of the raw image, over the stretch that was kept as shaft."""
    stretch = np.broadcast_to(finger.mask.any(axis=0), finger.mask.shape).copy()
    found, stretch = (raw_mask(mask, finger.shaft, truth.shape) for mask in (finger.mask, stretch))
    return float(np.sum(found & truth) / np.sum(found | (truth & stretch)))


def aligned_like(finger: Finger, image: np.ndarray) -> np.ndarray:
    """An image of the raw capture's size, such as a mask of its veins, laid as ROI1 is."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, finger.shaft.to_raw, finger.roi1.shape[::-1], flags=flags)
