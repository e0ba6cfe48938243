"""Step 4, ROI generation: resample the finger's shaft as ROI3 or as an unrolled surface."""

import functools
import math

import cv2
import numpy as np

from fvtoolkit.core.records import FingerBoundary
from fvtoolkit.errors import unknown
from fvtoolkit.kernels.jit import empty, kernel
from fvtoolkit.preprocessing.frames import shrink

ROI3_SHAPE = (100, 200)
# The ratio of a cross-section's depth to its width. A depth of zero gives ROI3's linear stretch.
SURFACES = {"flat": 0.0, "ellipse": 0.8, "cylinder": 1.0}
UNROLLED_DEGREES = 140  # beyond this angle, the surface covers almost no pixels


def unroll(
    roi1: np.ndarray,
    shaft: FingerBoundary,
    surface: str = "cylinder",
    shape: tuple[int, int] = ROI3_SHAPE,
    dtype: type[np.generic] = np.uint8,
) -> np.ndarray:
    """Resample the finger's shaft to a rectangle, in equal steps around its surface.

    If the assumed cross-section fits the finger, a rotation about the finger's long axis becomes
    a vertical shift of the result.

    Parameters
    ----------
    roi1 : ndarray, shape (rows, columns)
        The aligned capture, `finger.roi1`, or another image in the same coordinates.
    shaft : FingerBoundary
        The finger's edges in `roi1`, `finger.shaft`.
    surface : {"cylinder", "ellipse", "flat"}
        The assumed cross-section. A cylinder, and an ellipse whose depth is 0.8 of its width, are
        unrolled to 70 degrees on either side of the centre line. "flat" stretches each column
        linearly from edge to edge, which gives ROI3.
    shape : tuple of int
        The rows (across the finger) and columns (along it) of the result.
    dtype : type
        The type of the result, such as `np.float32` to keep interpolated values unrounded. Grey
        levels are not rescaled.

    Returns
    -------
    ndarray of `dtype`, shape `shape`
        The unrolled shaft, with the fingertip to the right.

    Raises
    ------
    InputError
        If `surface` is unknown.
    """
    columns = (np.arange(shape[1]) + 0.5) * len(shaft.top) / shape[1] - 0.5
    return unroll_columns(roi1, shaft, surface, shape[0], columns, dtype)


def columns_to_scale(shaft: FingerBoundary, per_width: float, step: int, most: int) -> np.ndarray:
    """Choose columns of the shaft at equal steps of length, measured in local finger widths.

    That measure depends neither on the camera's distance nor on which stretch it shows. The number
    of columns is a multiple of `step`. If the finger has more than `most`, its middle is taken.
    """
    widths = np.maximum(shaft.bottom - shaft.top, 1, dtype=np.float64)
    lengths = np.r_[0, np.cumsum(per_width / widths)]
    count = min(max(round(lengths[-1] / step), 1) * step, most)
    wanted = np.arange(count) + (lengths[-1] - count + 1) / 2
    return np.interp(wanted, lengths, np.arange(len(lengths)) - 0.5)


def unroll_columns(
    roi1: np.ndarray,
    shaft: FingerBoundary,
    surface: str,
    rows: int,
    columns: np.ndarray,
    dtype: type[np.generic] = np.uint8,
) -> np.ndarray:
    """Do what `unroll` does, at the given columns, which count from the start of the shaft."""
    if surface not in SURFACES:
        raise unknown("surface", surface, SURFACES)
    step = min(len(shaft.top) / len(columns), shaft.mean_width / rows)
    small, reduction = shrink(roi1, 1.3 * step)
    heights = _heights(SURFACES[surface], rows)
    x, y = _sample_points(shaft.left, shaft.top, shaft.bottom, heights, columns, reduction)
    source = small.astype(dtype, copy=False)
    return cv2.remap(source, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def visible_rows(shaft: FingerBoundary, surface: str, rows: int, columns: np.ndarray) -> np.ndarray:
    """Mark the pixels of `unroll_columns` that lie inside the raw image."""
    at = np.rint(columns).astype(int).clip(0, len(shaft.top) - 1)
    above, below = (2 * shaft.hidden / np.maximum(shaft.bottom - shaft.top, 1))[:, at]
    heights = _heights(SURFACES[surface], rows)[:, None]
    return (above - 1 < heights) & (heights < 1 - below)


@functools.cache
def _heights(depth: float, rows: int) -> np.ndarray:
    """Return the image position of each output row, from -1 (top edge) to 1 (bottom edge)."""
    share = (np.arange(rows) + 0.5) / rows
    if depth == 0:
        return 2 * share - 1
    angle = np.linspace(-0.5, 0.5, 513) * math.radians(UNROLLED_DEGREES)
    arc = np.cumsum(np.r_[0, np.hypot(np.diff(np.sin(angle)), depth * np.diff(np.cos(angle)))])
    return np.interp(share * arc[-1], arc, np.sin(angle))


@kernel
def _sample_points(
    left: int,
    top: np.ndarray,
    bottom: np.ndarray,
    heights: np.ndarray,
    places: np.ndarray,
    reduction: int,
) -> tuple[np.ndarray, np.ndarray]:
    columns = len(places)
    along, centre, radius = empty((3, columns), np.float32)
    for column in range(columns):
        at = min(max(places[column], 0), len(top) - 1)
        before, after, share = int(at), min(int(at) + 1, len(top) - 1), at % 1
        upper = top[before] + share * (top[after] - top[before])
        lower = bottom[before] + share * (bottom[after] - bottom[before])
        along[column] = (left + at + 0.5) / reduction - 0.5
        centre[column] = ((upper + lower) / 2 + 0.5) / reduction - 0.5
        radius[column] = (lower - upper) / 2 / reduction
    x = empty((len(heights), columns), np.float32)
    y = empty((len(heights), columns), np.float32)
    for row in range(len(heights)):
        for column in range(columns):
            x[row, column] = along[column]
            y[row, column] = centre[column] + radius[column] * np.float32(heights[row])
    return x, y
