"""Step 3, angle alignment: rotate the capture so that the finger is level and points right."""

import math

import cv2
import numpy as np

from fvtoolkit.core.records import Finger, FingerBoundary
from fvtoolkit.kernels.jit import kernel, zeros
from fvtoolkit.preprocessing.frames import across_axis, make_frame
from fvtoolkit.preprocessing.orientation import points_back
from fvtoolkit.preprocessing.refine import Outline


def align(
    image: np.ndarray, outline: Outline, tip_odds: float, tip: float | None
) -> tuple[np.ndarray, FingerBoundary]:
    """Return ROI1, the capture with the finger's centre line as its middle row, and the boundary.

    `tip_odds` is the log odds that the outline ends at the fingertip. `tip` is the fingertip's
    approximate direction in radians, if it is known, and overrides the outline's direction.
    """
    edges = outline.edges
    (x, y), angle = _centre_line(edges)
    if tip is not None and math.cos(angle - tip) < 0:
        edges, angle, tip_odds = edges[::-1, ::-1], angle + math.pi, -tip_odds

    # ROI1 keeps the capture's size and lengthwise position. It grows only if the finger needs it.
    cos, sin, across = math.cos(angle), math.sin(angle), across_axis(angle)
    slide = ((image.shape[1] - 1) / 2 - x) * cos + ((image.shape[0] - 1) / 2 - y) * sin
    centre = x + slide * cos, y + slide * sin
    rows, columns = image.shape[1 - across], image.shape[across]
    edges = (edges - centre) @ np.array([[cos, -sin], [sin, cos]])
    start, end = (float(edges[0, at, 0] + edges[1, at, 0]) / 2 for at in (0, -1))
    if max(-start, end) > 0.52 * columns:
        columns = 2 * math.ceil(max(-start, end))
    rows = max(rows, 2 * math.ceil(abs(edges[..., 1]).max()))

    frame = make_frame(centre, angle, (1, 1), (columns, rows))
    edges += (columns - 1) / 2, (rows - 1) / 2
    left, right = (min(max(math.ceil(at + (columns - 1) / 2), 0), columns) for at in (start, end))
    borders = frame.rows_at(across, 0, image.shape[1 - across])
    (top, bottom), hidden = _by_column(edges, borders, left, right)
    shaft = FingerBoundary(left, top, bottom, frame.to_image, points_back(angle), tip_odds, hidden)
    return frame.sample(image), shaft


def _centre_line(edges: np.ndarray) -> tuple[list[float], float]:
    """Fit a line midway between the edges. Return its centre and its angle towards the tip."""
    count = edges.shape[1]
    weights = np.array([np.ones(count), np.arange(count) - (count - 1) / 2])
    centre, (dx, dy) = (weights @ (edges[0] + edges[1]) / (2 * count)).tolist()
    return centre, math.atan2(dy, dx)


@kernel
def _by_column(
    edges: np.ndarray, borders: np.ndarray, left: int, right: int
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate both edges at ROI1's columns from `left` to `right`.

    Return their rows, and how many rows each lies outside the capture's `borders`.
    """
    rows, hidden = zeros((2, right - left), np.float32), zeros((2, right - left), np.float32)
    for side in range(2):
        points, at = edges[side], 0
        for column in range(left, right):
            while at < len(points) - 2 and points[at + 1, 0] < column:
                at += 1
            share = (column - points[at, 0]) / max(points[at + 1, 0] - points[at, 0], 1e-9)
            row = points[at, 1] + min(max(share, 0), 1) * (points[at + 1, 1] - points[at, 1])
            rows[side, column - left] = row
            hidden[side, column - left] = max((2 * side - 1) * (row - borders[side, column]), 0)
    return rows, hidden


def align_cropped(image: np.ndarray, tip: float | None) -> tuple[np.ndarray, FingerBoundary]:
    """Return ROI1 and the boundary for an image that is already a ROI.

    Without `tip`, the fingertip is taken to point right, or down if the image is upright.
    """
    height, width = image.shape
    angle = (math.pi / 2 if height > width else 0.0) if tip is None else tip
    rows, columns = (height, width) if round(math.cos(angle)) else (width, height)
    frame = make_frame(((width - 1) / 2, (height - 1) / 2), angle, (1, 1), (columns, rows))
    top, bottom = (np.full(columns, edge, np.float32) for edge in (-0.5, rows - 0.5))
    return frame.sample(image), FingerBoundary(
        0, top, bottom, frame.to_image, points_back(angle), 0.0
    )


def raw_mask(mask: np.ndarray, shaft: FingerBoundary, shape: tuple[int, ...]) -> np.ndarray:
    """Map a mask from ROI1 back to the raw image.

    Parameters
    ----------
    mask : ndarray of bool, shape (rows, columns)
        A mask in the coordinates of ROI1, such as `finger.mask`.
    shaft : FingerBoundary
        The boundary of the same finger, `finger.shaft`, which records its alignment.
    shape : tuple of int
        The shape of the raw image. Only its rows and columns are used.

    Returns
    -------
    ndarray of bool, shape `shape[:2]`
        The mask, resampled by nearest neighbour. Pixels that ROI1 does not cover are false.
    """
    size = shape[1], shape[0]
    return cv2.warpAffine(mask.view(np.uint8), shaft.to_raw, size, flags=cv2.INTER_NEAREST) > 0


def aligned_like(finger: Finger, image: np.ndarray) -> np.ndarray:
    """Align an image of the raw capture's size, such as a vein mask, in the same way as ROI1."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, finger.shaft.to_raw, finger.roi1.shape[::-1], flags=flags)
