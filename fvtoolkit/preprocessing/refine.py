"""Step 2, refinement: turn the network's map into two smooth edges and the ends of the shaft.

Lengths are relative to the finger's size, so they do not depend on the device.
"""

import math
from dataclasses import dataclass

import numpy as np

from fvtoolkit.errors import CaptureError, Failure
from fvtoolkit.kernels.jit import kernel, zeros
from fvtoolkit.preprocessing.coarse import Detection
from fvtoolkit.preprocessing.edges import shaft_ends, smooth, snap, trace
from fvtoolkit.preprocessing.frames import Frame, across_axis, make_frame

ROI_COVERAGE = 0.97  # an image is a ROI if the shaft covers more than this share of it

_SECTIONS = 96  # cross-sections at which the edges are measured
_ROWS = 64  # samples of the map in each cross-section
_NEARLY_A_ROI = 0.1  # the range of coverage below ROI_COVERAGE in which hidden edges fade out
# These three are shares of the finger's width.
_SNAP_STEP = 1 / 128  # between samples of the image across an edge
_OUTLIER_DISTANCE = 1 / 64  # a point this far from the smooth edge has half its weight
_CORNER_ALLOWANCE = 0.1  # a corner of the shaft may lie this far outside the image


@dataclass(frozen=True, eq=False)
class Outline:
    """The edges of the shaft, in facing pairs of points from the base to the tip."""

    edges: np.ndarray  # shape (2, points, 2): the upper and the lower edge, as the image's (x, y)
    # The network's confidence in each point, from 0 to 1, shape (2, points); 0 outside the image.
    sharpness: np.ndarray


def refine(image: np.ndarray, detection: Detection) -> Outline:
    """Return the outline of a detected finger. An edge outside the image is estimated."""
    frame, across = _frame_along(detection), across_axis(detection.angle)
    shaft, hidden = (
        _sample(detection.shaft, detection, frame),
        _sample(detection.hidden, detection, frame),
    )
    borders = frame.rows_at(across, detection.corner[across], detection.size[across])
    # A ROI has no hidden edges, so the hidden share fades out as the coverage nears a ROI's.
    hidden_weight = min(max((ROI_COVERAGE - detection.coverage) / _NEARLY_A_ROI, 0.0), 1.0)
    rows, sharpness, widths = trace(shaft, hidden_weight * hidden, borders)
    first, last = shaft_ends(widths)
    if last - first < _SECTIONS // 8:
        raise CaptureError(Failure.NO_FINGER, "too little of a finger is in view")

    width = float(widths[first:last].sum()) / (last - first)
    snap(rows, sharpness, image, frame.to_image, _SNAP_STEP * width)
    for edge, confidence in zip(rows[:, first:last], sharpness[:, first:last], strict=True):
        edge[:] = smooth(edge, confidence, _OUTLIER_DISTANCE * width)

    allowance = _CORNER_ALLOWANCE * width * math.hypot(*frame.to_image[:, 1].tolist())
    start = detection.corner[1 - across] - 0.5 - allowance
    ends = start, start + detection.size[1 - across] + 2 * allowance
    edges, first, last = _points(rows, first, last, frame.to_image, 1 - across, ends)
    return Outline(edges[:, first:last], sharpness[:, first:last])


def _frame_along(detection: Detection) -> Frame:
    """Return a frame that follows the finger's axis from one end of the window to the other."""
    cos, sin = math.cos(detection.angle), math.sin(detection.angle)
    _, _, least, most = detection.extent(detection.angle)
    side = (least + most) / 2
    # The axis is the line of the points (t cos - side sin, t sin + side cos).
    start, end = -math.inf, math.inf
    axes = zip((-side * sin, side * cos), (cos, sin), detection.corner, detection.size, strict=True)
    for place, heading, corner, size in axes:
        if abs(heading) > 1e-9:
            near = (corner - 0.5 - place) / heading
            near, far = sorted([near, near + size / heading])
            start, end = max(start, near), min(end, far)
    middle = (start + end) / 2
    centre = middle * cos - side * sin, middle * sin + side * cos
    cell = (abs(sin) * detection.size[0] + abs(cos) * detection.size[1]) / len(detection.shaft)
    step = max(end - start, 1) / _SECTIONS, (most - least + 4 * cell) / _ROWS
    return make_frame(centre, detection.angle, step, (_SECTIONS, _ROWS))


def _sample(cells: np.ndarray, detection: Detection, frame: Frame) -> np.ndarray:
    """Resample one of the network's maps in the frame, with shape (sections, rows)."""
    to_cells = []
    axes = zip(frame.to_image.tolist(), detection.corner, detection.size, strict=True)
    for (along, across, origin), corner, size in axes:
        scale = len(cells) / size
        to_cells.append([across * scale, along * scale, (origin - corner + 0.5) * scale - 0.5])
    return Frame(np.array(to_cells), _ROWS, _SECTIONS).sample(cells)


@kernel
def _points(
    rows: np.ndarray,
    first: int,
    last: int,
    to_image: np.ndarray,
    along: int,
    ends: tuple[float, float],
) -> tuple[np.ndarray, int, int]:
    """Return the edges as points of the image, and the start and stop of the sections to keep.

    The image's border cuts a tilted finger at a slant. A section is therefore kept only if both
    its points lie between `ends` on the axis `along`, unless that would drop half of the sections.
    """
    points = zeros((2, rows.shape[1], 2), np.float64)
    start, stop = last, first
    for section in range(first, last):
        # The first and last points lie at the outer limits of their sections.
        x, inside = section - 0.5 * (section == first) + 0.5 * (section == last - 1), True
        for side in range(2):
            for axis in range(2):
                step = to_image[axis, 0] * x + to_image[axis, 1] * rows[side, section]
                points[side, section, axis] = step + to_image[axis, 2]
            inside &= ends[0] <= points[side, section, along] <= ends[1]
        if inside:
            start, stop = min(start, section), section + 1
    if 2 * (stop - start) > last - first:
        return points, start, stop
    return points, first, last
