"""Step 2, refinement: from the network's map to two smooth edges, and the ends of the shaft.

Every length here is a fraction of the finger, so none belongs to a device.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpbsv

from fvtoolkit.errors import CaptureError, Failure
from fvtoolkit.jit import inline, kernel
from fvtoolkit.preprocessing.coarse import Detection
from fvtoolkit.preprocessing.frames import Frame, across_axis, make_frame

ROI_COVERAGE = 0.97  # an image that the shaft covers so far is a ROI

_SECTIONS = 96  # cross-sections at which the edges are measured
_ROWS = 64  # samples of the map in each
_STIFFNESS = (900, 100)  # of successive fits: the stiff one finds the outliers
_SNAP_STEP = 1 / 128  # of the finger's width, between samples of the image across an edge
_SNAP_REACH, _SNAP_SPREAD = 8, 3.0  # in those steps
_FAINTEST_EDGE = 3.0  # grey levels
_UNSEEN_TRUST = 0.05
_MOST_HIDDEN = 0.45  # of the finger's width
_NEARLY_A_ROI = 0.1  # of coverage
_CORNER_ALLOWANCE = 0.1  # widths by which a corner of the shaft may stick out of the picture


@dataclass(frozen=True, eq=False)
class Outline:
    """The edges of the shaft as rows of image (x, y), in facing pairs from the base to the tip."""

    top: np.ndarray
    bottom: np.ndarray
    # How sure the network is of each point, as [2, points] from 0 to 1; 0 outside the picture.
    sharpness: np.ndarray


def refine(image: np.ndarray, detection: Detection) -> Outline:
    """The outline of a detected finger. An edge outside the picture is put where it should be."""
    frame = _frame_along(detection)
    shaft, hidden = (
        _sample(each, detection, frame) for each in (detection.shaft, detection.hidden)
    )
    across = across_axis(detection.angle)
    borders = frame.rows_at(across, detection.corner[across], detection.size[across])
    # A ROI is taken as it is, so the hidden share fades out as an image comes near to being one.
    belief = min(max((ROI_COVERAGE - detection.coverage) / _NEARLY_A_ROI, 0.0), 1.0)
    edges, sharpness, widths = _trace(shaft, belief * hidden, borders)
    first, last = _shaft_ends(widths)
    if last - first < _SECTIONS // 8:
        raise CaptureError(Failure.NO_FINGER, "too little of a finger is in view")

    width = widths[first:last].sum() / (last - first)
    _snap(edges, sharpness, image, frame.to_image, width * _SNAP_STEP)
    sharpness = sharpness[:, first:last]
    x = np.arange(first, last, dtype=np.float64)
    x[0], x[-1] = x[0] - 0.5, x[-1] + 0.5
    top, bottom = (
        frame.points(x, _smooth(edges[side, first:last], sharpness[side], width / 64))
        for side in range(2)
    )
    allowance = _CORNER_ALLOWANCE * width * math.hypot(*frame.to_image[:, 1])
    kept = _within_ends(top, bottom, detection, allowance)
    return Outline(top[kept], bottom[kept], sharpness[:, kept])


def _frame_along(detection: Detection) -> Frame:
    """The view along the finger's axis, from one end of the window to the other."""
    points, cos, sin = (
        detection.shaft_points(),
        math.cos(detection.angle),
        math.sin(detection.angle),
    )
    along, across = np.array([[cos, sin], [-sin, cos]])
    centre = np.ones(len(points)) @ points / len(points)
    start, end = -math.inf, math.inf
    places, sizes = (centre - detection.corner).tolist(), detection.size.tolist()
    for place, heading, size in zip(places, (cos, sin), sizes, strict=True):
        if abs(heading) > 1e-9:
            near, far = sorted([(-0.5 - place) / heading, (size - 0.5 - place) / heading])
            start, end = max(start, near), min(end, far)
    offsets = points @ across - centre @ across
    least, most = offsets.min(), offsets.max()
    cell = (abs(sin) * sizes[0] + abs(cos) * sizes[1]) / len(detection.shaft)
    centre += along * ((start + end) / 2) + across * ((least + most) / 2)
    step = (end - start) / _SECTIONS, (most - least + 4 * cell) / _ROWS
    return make_frame(centre, detection.angle, step, (_SECTIONS, _ROWS))


def _sample(cells: np.ndarray, detection: Detection, frame: Frame) -> np.ndarray:
    """One of the network's maps in the frame, as [sections, rows]."""
    scale = len(cells) / detection.size
    to_cells = frame.to_image.take([1, 0, 2], axis=1) * scale[:, None]
    to_cells[:, 2] += (0.5 - detection.corner) * scale - 0.5
    return Frame(to_cells, _ROWS, _SECTIONS).sample(cells)


def _within_ends(
    top: np.ndarray, bottom: np.ndarray, detection: Detection, allowance: float
) -> slice:
    """The points short of the ends that the picture cuts at a slant."""
    along = 1 - across_axis(detection.angle)
    half = detection.size[along] / 2
    middle = detection.corner[along] + half - 0.5
    reach = np.maximum(abs(top[:, along] - middle), abs(bottom[:, along] - middle))
    inside = np.flatnonzero(reach <= half + allowance)
    return slice(inside[0], inside[-1] + 1) if 2 * len(inside) > len(top) else slice(None)


@kernel
def _trace(
    shaft: np.ndarray, hidden: np.ndarray, borders: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each section: the rows of both edges, their sharpness, and the width that is seen.

    The finger is the run of rows with the highest sum of log odds. Where it reaches one of the
    picture's `borders`, that edge has no sharpness, and lies outside by the `hidden` share.
    """
    count, rows = shaft.shape
    edges, sharpness, widths = np.zeros((2, count)), np.zeros((2, count)), np.zeros(count)
    for x in range(count):
        odds, best, total, start, first, last = shaft[x], 0.0, 0.0, 0, 0, 0
        for y in range(rows):
            if total <= 0:
                total, start = 0.0, y
            total += odds[y] if borders[0, x] - 1 < y < borders[1, x] + 1 else -100.0
            if total > best:
                best, first, last = total, start, y
        if best == 0:
            continue
        for side in range(2):
            inner, outward = (last, 1) if side else (first, -1)
            outer = odds[min(max(inner + outward, 0), rows - 1)]
            edges[side, x] = inner + outward
            if outer <= 0:
                edges[side, x] = inner + outward * odds[inner] / (odds[inner] - outer)
                step = (odds[inner] - outer) * (last - first + 1) / 64
                sharpness[side, x] = step * step / (step * step + 1)
            if outward * (edges[side, x] - borders[side, x]) >= 0:
                edges[side, x], sharpness[side, x] = borders[side, x], 0
        widths[x] = edges[1, x] - edges[0, x]
        lost = min(max(hidden[x, (first + last) // 2], 0), _MOST_HIDDEN)
        for side in range(2):
            if sharpness[side, x] == 0 < sharpness[1 - side, x]:
                edges[side, x] += (2 * side - 1) * widths[x] * lost / (1 - lost)
    return edges, sharpness, widths


@kernel
def _shaft_ends(widths: np.ndarray) -> tuple[int, int]:
    """The first section of the shaft and the one past it, without ends that close in quickly."""
    widest = 0
    for x in range(len(widths)):
        if widths[x] > widths[widest]:
            widest = x
    first = last = widest
    while first > 0 and widths[first - 1] > 0.35 * widths[widest]:
        first -= 1
    while last < len(widths) - 1 and widths[last + 1] > 0.35 * widths[widest]:
        last += 1
    while last - first > 3 and widths[first] < 0.88 * widths[first + 3]:
        first += 1
    while last - first > 3 and widths[last] < 0.88 * widths[last - 3]:
        last -= 1
    return first, last + 1


@kernel
def _snap(
    edges: np.ndarray, sharpness: np.ndarray, image: np.ndarray, to_image: np.ndarray, step: float
) -> None:
    """Move each edge that was seen to the steepest change of grey nearby, at full resolution."""
    greys, nearness = np.zeros((2, 2 * _SNAP_REACH + 1))
    for index in range(len(greys)):
        nearness[index] = math.exp(-0.5 * ((index - _SNAP_REACH) / _SNAP_SPREAD) ** 2)
    for side in range(2):
        for x in range(edges.shape[1]):
            if sharpness[side, x] == 0:
                continue
            for index in range(len(greys)):
                y = edges[side, x] + step * (index - _SNAP_REACH)
                column = to_image[0, 0] * x + to_image[0, 1] * y + to_image[0, 2]
                row = to_image[1, 0] * x + to_image[1, 1] * y + to_image[1, 2]
                greys[index] = _grey_at(image, column, row)
            total, moment = _FAINTEST_EDGE**4, 0.0
            for index in range(1, len(greys) - 1):
                weight = nearness[index] * (greys[index + 1] - greys[index - 1]) ** 4
                total, moment = total + weight, moment + weight * (index - _SNAP_REACH)
            edges[side, x] += step * moment / total


@inline
def _grey_at(image: np.ndarray, x: float, y: float) -> float:
    x, y = min(max(x, 0.0), image.shape[1] - 1.001), min(max(y, 0.0), image.shape[0] - 1.001)
    left, top = int(x), int(y)
    upper = image[top, left] * (left + 1 - x) + image[top, left + 1] * (x - left)
    lower = image[top + 1, left] * (left + 1 - x) + image[top + 1, left + 1] * (x - left)
    return upper + (lower - upper) * (y - top)


def _smooth(offsets: np.ndarray, sharpness: np.ndarray, tolerance: float) -> np.ndarray:
    """A stiff curve through the well-seen points, which bridges gaps and ignores spurs."""
    curve, trust = offsets, sharpness + _UNSEEN_TRUST
    for stiffness in _STIFFNESS:
        weights = trust / (1 + ((curve - offsets) / tolerance) ** 2)
        system = stiffness * _roughness(len(offsets))
        system[-1] += weights
        curve = dpbsv(system, weights * offsets)[1]
    return curve


@functools.lru_cache(maxsize=_SECTIONS)
def _roughness(count: int) -> np.ndarray:
    """The penalty on second differences, as the upper bands of a symmetric matrix."""
    ones = np.ones(count - 2)
    return np.array([np.convolve(ones, taps) for taps in ([0, 0, 1], [0, -2, -2], [1, 4, 1])])
