"""Step 2, refinement: both edges to a fraction of a pixel, and the ends of the shaft.

The image is viewed along the coarse axis at a fixed number of rows per finger width, so every
length here is a fraction of the finger and none belongs to a device.
"""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg.lapack import dpbsv

from fvtoolkit.jit import kernel
from fvtoolkit.preprocessing.coarse import Axis
from fvtoolkit.preprocessing.edges import (
    UNSEEN,
    Frame,
    best_path,
    find_steps,
    make_frame,
    shrink,
    visible_rows,
)

_WIDTH = 64  # rows per finger width
_STRIDE = 2  # a column is this many rows long
_REACH = 60  # rows searched on each side of the axis
_CORE = slice(_REACH - _WIDTH // 4, _REACH + _WIDTH // 4)  # rows that are surely finger
_EDGE_FLOOR = 0.08  # of the image's spread: a step this high is half an edge
_SLOPE_COST = 0.2
_INNER_PREFERENCE = 0.35
_HEIGHT_BONUS = 0.04  # decides between steps whose evidence has saturated
_STIFFNESS = (900, 900, 150, 30)  # of successive fits: the stiff ones find the outliers
_UNSEEN_CONFIDENCE = 0.72  # below any edge that was seen well, but no reason to refuse
_TIP_COLUMNS = 9  # from the apex of a fingertip back to the shaft


@dataclass(frozen=True, eq=False)
class Outline:
    """The edges of the shaft as rows of image (x, y), in facing pairs along the axis."""

    top: np.ndarray
    bottom: np.ndarray
    evidence: np.ndarray  # (2, points), from 0 to 1; NaN where an edge is outside the picture
    tip: int  # 1 if a fingertip closes the last points, -1 the first, 0 neither or both
    clutter: float  # sharp detail inside the shaft, relative to the height of its edges
    contrast: float  # of the shaft against the side where it stands out more, from -1 to 1

    @functools.cached_property
    def widths(self) -> np.ndarray:
        return np.hypot(*(self.bottom - self.top).T)

    @functools.cached_property
    def middle(self) -> np.ndarray:
        return (self.top + self.bottom) / 2

    @functools.cached_property
    def length(self) -> float:
        return math.dist(self.top[0] + self.bottom[0], self.top[-1] + self.bottom[-1]) / 2

    @functools.cached_property
    def confidence(self) -> np.ndarray:
        """The mean evidence for each of the two edges."""
        return np.where(np.isnan(self.evidence), _UNSEEN_CONFIDENCE, self.evidence).mean(axis=1)


def refine(image: np.ndarray, axis: Axis, spread: float) -> Outline:
    frame, view = _view_along(image, axis)
    floor = _EDGE_FLOOR * spread
    steps, evidence = (axis.polarity * found for found in find_steps(view, floor, 0.0))
    spans = visible_rows(frame, *image.shape)
    edges = np.array([_trace_edge(steps, evidence, spans, outward) for outward in (-1, 1)])
    offsets, support, heights = edges.transpose(1, 0, 2)

    widths = offsets.sum(axis=0)
    seen = np.fmax(np.fmax(*support), 0)
    running = np.cumsum(seen * np.minimum(widths, _WIDTH))
    middle = int(np.searchsorted(running, running[-1] / 2))
    crossing = _crossing_evidence(view, floor + 0.3 * heights.mean()) * axis.polarity
    behind, tip_behind = _run(widths[middle::-1], seen[middle::-1], crossing[:, middle::-1])
    ahead, tip_ahead = _run(widths[middle:], seen[middle:], -crossing[:, middle:])

    shaft = slice(middle + 1 - behind, middle + ahead)
    above, below = (_smooth(offsets[side, shaft], support[side, shaft]) for side in range(2))
    x = np.arange(shaft.start, shaft.stop, dtype=np.float64)
    x[0], x[-1] = x[0] - 0.5, x[-1] + 0.5
    top, bottom = frame.points(x, _REACH - 0.5 - above), frame.points(x, _REACH - 0.5 + below)
    contrast = max(axis.polarity * _contrast(view[shaft], edge) for edge in (-above, below))
    clutter = np.abs(steps[shaft, _CORE]).mean() / (heights[:, shaft].mean() + 1e-6)
    return Outline(
        top, bottom, support[:, shaft], tip_ahead - tip_behind, float(clutter), float(contrast)
    )


def _view_along(image: np.ndarray, axis: Axis) -> tuple[Frame, np.ndarray]:
    """The strip of the image around the axis, transposed."""
    step = axis.width / _WIDTH
    centre, length = _chord(axis, *image.shape)
    columns = max(round(length / (step * _STRIDE)), 4)
    frame = make_frame(centre, axis.angle, (length / columns, step), (columns, 2 * _REACH))
    small, reduction = shrink(image, 1.3 * step)
    unstrided = make_frame(
        (centre + 0.5) / reduction - 0.5,
        axis.angle,
        (length / columns / _STRIDE / reduction, step / reduction),
        (columns * _STRIDE, 2 * _REACH),
    )
    view = cv2.transpose(unstrided.sample(small.astype(np.float32)))
    return frame, (view[0::2] + view[1::2]) / 2


def _chord(axis: Axis, height: int, width: int) -> tuple[np.ndarray, float]:
    """The middle and the length of the part of the axis that crosses the image."""
    direction = np.array([math.cos(axis.angle), math.sin(axis.angle)])
    start, end = -math.inf, math.inf
    for position, heading, size in zip(axis.centre, direction, (width, height), strict=True):
        if abs(heading) > 1e-9:
            near, far = sorted([(-0.5 - position) / heading, (size - 0.5 - position) / heading])
            start, end = max(start, near), min(end, far)
    return axis.centre + direction * (start + end) / 2, max(end - start, 1)


def _trace_edge(
    steps: np.ndarray, evidence: np.ndarray, spans: np.ndarray, outward: int
) -> np.ndarray:
    path, _ = best_path(_edge_gain(steps, evidence, spans, outward), _SLOPE_COST)
    return _measure_edge(path, steps, evidence, spans, outward)


@kernel
def _edge_gain(
    steps: np.ndarray, evidence: np.ndarray, spans: np.ndarray, outward: int
) -> np.ndarray:
    """What a path earns in each column at each distance from the axis."""
    gain = np.empty((len(evidence), _REACH), np.float32)
    for x in range(len(evidence)):
        first, beyond = spans[x, 0], spans[x, 1]
        passed, inner, highest = 0.0, 0.0, 1e-6
        for y in range(2 * _REACH):
            highest = max(highest, abs(steps[x, y]))
        for distance in range(_REACH):
            y = _REACH - (outward < 0) + outward * distance
            height = max(-outward * steps[x, y], 1e-6)
            if first <= y < beyond:
                here = max(-outward * evidence[x, y], 0) + _HEIGHT_BONUS * height / highest
            else:
                here = UNSEEN if y == first - 1 or y == beyond else -UNSEEN
            # Of two edges, the inner one is the finger's: the outer is the device behind it.
            # But an inner step that is much the lower is only the flank of a vein.
            if distance >= _WIDTH // 4:
                passed += max(-outward * evidence[x, y - 3 * outward], 0) ** 2
                inner = max(inner, -outward * steps[x, y - 3 * outward])
            rival = min(passed / 2, (1.15 * inner / height) ** 2, 1.0)
            gain[x, distance] = here - _INNER_PREFERENCE * rival
    return gain


@kernel
def _measure_edge(
    path: np.ndarray, steps: np.ndarray, evidence: np.ndarray, spans: np.ndarray, outward: int
) -> np.ndarray:
    """For each column: the edge's exact distance from the axis, its evidence and its height."""
    measures = np.empty((3, len(path)))
    for x in range(len(path)):
        y = _REACH - (outward < 0) + outward * path[x]
        weight, moment = 1e-6, 0.0
        for near in range(max(y - 2, 0), min(y + 3, 2 * _REACH)):
            energy = max(-outward * steps[x, near], 0) ** 2
            weight += energy
            moment += energy * (near - y)
        seen = spans[x, 0] <= y < spans[x, 1]
        measures[0, x] = path[x] + 0.5 + outward * moment / weight
        measures[1, x] = max(-outward * evidence[x, y], 0) if seen else np.nan
        measures[2, x] = abs(steps[x, y])
    return measures


def _contrast(view: np.ndarray, offsets: np.ndarray) -> float:
    """How much brighter it is a little inside an edge than a little outside."""
    rows = _REACH + offsets + np.sign(offsets) * [[-6], [6]]
    inside, outside = view[np.arange(len(view)), rows.clip(0, 2 * _REACH - 1).astype(int)] + 4
    return float(np.mean((inside - outside) / (inside + outside)))


def _crossing_evidence(view: np.ndarray, floor: float) -> np.ndarray:
    """Evidence for steps along the finger, on the rows near its axis."""
    return find_steps(cv2.transpose(view[:, _CORE]), floor, 0.0)[1]


def _run(widths: np.ndarray, seen: np.ndarray, crossing: np.ndarray) -> tuple[int, bool]:
    """How far the shaft goes on from its first column, and whether a fingertip ends it."""
    # A fingertip whose apex is dim or out of view still shows as edges that close in.
    narrowing = (widths[:-4] - widths[4:]) / (4 * _STRIDE)
    closing = (narrowing > 0.5) & (widths[4:] < 0.7 * _WIDTH) | (widths[4:] < 0.4 * _WIDTH)
    closes = max(int(closing.argmax()), 1) if closing.any() else len(widths)

    path, strength = best_path(np.maximum(crossing, 0), 0.05)
    if strength > 0.65 and path.max() - closes < 2 * _TIP_COLUMNS:
        if 2 * path[len(path) // 2] - path[0] - path[-1] > 1:  # round, unlike a device's window
            return max(int(path.max()) - _TIP_COLUMNS, 1), True
        return max(int(path.min()), 1), False
    if closing.any():
        return closes, True
    length = int(np.cumsum(seen - 0.12).argmax()) + 1
    return length if len(seen) - length >= 5 else len(seen), False


def _smooth(offsets: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """A stiff curve through the well-seen points, which bridges gaps and ignores spurs."""
    if len(offsets) < 4:
        return offsets
    trust = np.fmin(evidence, 1) + 0.02
    curve = offsets
    for stiffness in _STIFFNESS:
        weights = trust / (1 + 4 * (curve - offsets) ** 2)
        system = stiffness * _roughness(len(offsets))
        system[-1] += weights
        curve = dpbsv(system, weights * offsets)[1]
    return curve


@functools.lru_cache(maxsize=256)
def _roughness(count: int) -> np.ndarray:
    """The penalty on second differences, as the upper bands of a symmetric matrix."""
    ones = np.ones(count - 2)
    return np.array([np.convolve(ones, taps) for taps in ([0, 0, 1], [0, -2, -2], [1, 4, 1])])
