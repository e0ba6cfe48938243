"""Edge evidence, and the best paths through it.

Kernels here take a view transposed, so that `array[x]` is one contiguous column.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from fvtoolkit.jit import kernel

UNSEEN = 0.55  # the evidence granted to an edge that lies outside the picture
STEEPEST = 2  # rows that a path may move per column
_SLOPE_DISCOUNT = 0.5
_WEBER = 0.025  # on a brighter ground, a step must be higher to count


class Frame(NamedTuple):
    """A rotated and scaled view of an image: pixel (x, y) lies at `to_image @ (x, y, 1)`."""

    to_image: np.ndarray
    columns: int
    rows: int

    def sample(self, image: np.ndarray) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = self.columns, self.rows
        return cv2.warpAffine(image, self.to_image, size, None, flags, cv2.BORDER_REPLICATE)

    def points(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Image coordinates, as rows of (x, y)."""
        return np.column_stack([x, y]) @ self.to_image[:, :2].T + self.to_image[:, 2]


def make_frame(
    centre: np.ndarray, angle: float, step: tuple[float, float], size: tuple[int, int]
) -> Frame:
    """The view whose x axis points along `angle` (radians, towards +y), centred on a point.

    `step` is its pixel size in image pixels and `size` its extent, both as (along, across).
    """
    cos, sin = math.cos(angle), math.sin(angle)
    (along, across), (columns, rows) = step, size
    x = centre[0] - cos * along * (columns - 1) / 2 + sin * across * (rows - 1) / 2
    y = centre[1] - sin * along * (columns - 1) / 2 - cos * across * (rows - 1) / 2
    to_image = np.array([[cos * along, -sin * across, x], [sin * along, cos * across, y]])
    return Frame(to_image, columns, rows)


def fit_line(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre of evenly spaced (x, y) points, and the angle of their line from first to last."""
    weights = weights / weights.sum()
    centre = weights @ points
    order = np.arange(len(points))
    dx, dy = (weights * (order - weights @ order)) @ (points - centre)
    return centre, math.atan2(dy, dx)


def shrink(image: np.ndarray, factor: float) -> tuple[np.ndarray, int]:
    """Halve an image while that reduces it by at most `factor`. Also returns the reduction."""
    reduction = 1
    while 2 * reduction <= factor and min(image.shape) >= 2:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        even = image[: 2 * rows, : 2 * columns]
        image = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
        reduction *= 2
    return image, reduction


@kernel
def visible_rows(frame: Frame, height: int, width: int) -> np.ndarray:
    """For each column of the frame, its first row inside the image and the first row beyond."""
    spans = np.empty((frame.columns, 2), np.int64)
    for x in range(frame.columns):
        first, last = 0.0, frame.rows - 1.0
        for axis in range(2):
            start = frame.to_image[axis, 0] * x + frame.to_image[axis, 2] + 0.5
            step, limit = frame.to_image[axis, 1], height if axis else width
            step = step if abs(step) > 1e-9 else 1e-9
            one, other = -start / step, (limit - start) / step
            first, last = max(first, min(one, other)), min(last, max(one, other))
        spans[x, 0] = np.ceil(min(first, frame.rows))
        spans[x, 1] = max(np.floor(max(last, -1.0)) + 1, spans[x, 0])
    return spans


@kernel
def find_steps(
    view: np.ndarray, floor: float, line_discount: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sharp steps down each column: their height, and evidence from -1 to 1, positive if rising.

    An outline is sharp, while tissue blurs shading and veins, so part of the slope around a pixel
    is taken off the slope at it. `line_discount` is taken off a step that is undone at once.
    Evidence saturates, so that a faint edge that is seen all along beats a short glaring one.
    """
    count, rows = view.shape
    steps, evidence = np.zeros((count, rows), np.float32), np.zeros((count, rows), np.float32)
    zero, one = np.float32(0), np.float32(1)
    for x in range(count):
        line = view[x]
        for y in range(rows - 6):
            near, wide = line[y + 4] - line[y + 2], line[y + 6] - line[y]
            around = np.float32(_SLOPE_DISCOUNT) * (wide - near)
            step = max(near - max(around, zero), zero) + min(near - min(around, zero), zero)
            undone = min(max(one - wide * near / (near * near + np.float32(1e-6)), zero), one)
            step *= one - np.float32(line_discount) * undone
            half = np.float32(floor) + np.float32(_WEBER) * min(line[y + 4], line[y + 2])
            steps[x, y + 3] = step
            evidence[x, y + 3] = step * abs(step) / (step * step + half * half)
    return steps, evidence


@kernel
def accumulate(gain: np.ndarray, slope_cost: float) -> np.ndarray:
    """The best total of any path from the first column to each cell, at row + STEEPEST."""
    count, rows = gain.shape
    totals = np.full((count, rows + 2 * STEEPEST), -1e9, np.float32)
    one, two = np.float32(slope_cost), np.float32(3 * slope_cost)
    for y in range(rows):
        totals[0, y + STEEPEST] = gain[0, y]
    for x in range(1, count):
        before, now, here = totals[x - 1], totals[x], gain[x]
        for y in range(rows):
            near = max(before[y + 1], before[y + 3]) - one
            far = max(before[y], before[y + 4]) - two
            now[y + STEEPEST] = here[y] + max(before[y + 2], max(near, far))
    return totals


@kernel
def trace(totals: np.ndarray, column: int, row: int, slope_cost: float) -> np.ndarray:
    """The rows of the best path from the first column to the given cell."""
    path = np.empty(column + 1, np.int64)
    path[column] = row
    for x in range(column - 1, -1, -1):
        best = -np.inf
        for step in range(-STEEPEST, STEEPEST + 1):
            cost = slope_cost * abs(step) * (abs(step) + 1) / 2
            total = totals[x, path[x + 1] + step + STEEPEST] - cost
            if total > best:
                best, path[x] = total, path[x + 1] + step
    return path


def best_path(gain: np.ndarray, slope_cost: float) -> tuple[np.ndarray, float]:
    """The best path across all columns, and its mean gain."""
    totals = accumulate(gain, slope_cost)
    end = int(totals[-1].argmax())
    return trace(totals, len(gain) - 1, end - STEEPEST, slope_cost), totals[-1, end] / len(gain)
