"""Local maximum curvature (Miura, Nagasaka and Miyatake, 2007)."""

from dataclasses import dataclass

import numpy as np

from fvtoolkit.core.records import Finger
from fvtoolkit.errors import require_within
from fvtoolkit.handcrafted.inputs import image_and_mask
from fvtoolkit.handcrafted.vein_maps import VeinMapMethod
from fvtoolkit.kernels.filters import Bank, Rows, filter_row, gaussian_derivatives, prepare_rows
from fvtoolkit.kernels.jit import (
    FLOATS,
    above,
    at_least,
    empty,
    inline,
    kernel,
    larger,
    load,
    lowest_bit,
    smaller,
    splat,
    sqrt,
    store,
    where,
    zeros,
)

_ROUNDING_NOISE = 1e-8


@dataclass(frozen=True)
class MaximumCurvature(VeinMapMethod):
    """The method `lmc`: vein centre lines by local maximum curvature, and Miura's score.

    It implements Miura et al. (2007) and is checked against Bram Ton's MATLAB code. See
    `maximum_curvature` for the algorithm and the reference, and `VeinMapMethod` for the settings
    `surface` and `max_shift`.

    Attributes
    ----------
    sigma : float
        The scale of the curvature, in pixels of the 100 x 200 unrolled finger, from 0.5 to 64.
    """

    name = "lmc"
    summary = "Local maximum curvature (Miura 2007)"
    non_mated = (0.115, 0.011)
    thin = True

    sigma: float = 2.0

    def draw(self, finger: Finger) -> np.ndarray:
        return maximum_curvature(self.enhanced(finger), sigma=self.sigma)


def maximum_curvature(
    image: np.ndarray, mask: np.ndarray | None = None, sigma: float = 3
) -> np.ndarray:
    """Extract the centre lines of veins by local maximum curvature.

    In grey-level profiles along four directions, the point of greatest curvature in each valley is
    scored by that curvature times the valley's width. Neighbouring points are connected, and the
    result is thresholded at the median of its positive values. The output is checked against Bram
    Ton's MATLAB implementation, from which the default `sigma` is taken.

    Parameters
    ----------
    image : ndarray, shape (rows, columns)
        A grey image with dark veins, on the scale 0 to 255 or as floats from 0 to 1.
    mask : ndarray of bool, shape (rows, columns), optional
        The finger's region. The default is the whole image.
    sigma : float
        The standard deviation of the Gaussian derivative filters, in pixels, from 0.5 to 64.

    Returns
    -------
    ndarray of bool, shape (rows, columns)
        True on the centre lines.

    Raises
    ------
    InputError
        If the image is not two-dimensional, the mask has another shape, or a parameter is out of
        range.

    References
    ----------
    N. Miura, A. Nagasaka and T. Miyatake, "Extraction of finger-vein patterns using maximum
    curvature points in image profiles", IEICE Transactions on Information and Systems, vol. E90-D,
    no. 8, pp. 1185-1194, 2007.
    """
    return above_median(centre_line_strength(*image_and_mask(image, mask), sigma))


def centre_line_strength(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Return Miura's map G, which is high on veins' centre lines. The image runs from 0 to 255."""
    require_within("sigma", sigma, 0.5, 64)
    bank = gaussian_derivatives(sigma, first_order=True)
    return _connect(_score_valleys(prepare_rows(image, bank), bank, mask), image.shape[1])


def above_median(strength: np.ndarray) -> np.ndarray:
    """Mark the pixels that exceed the median of the positive values."""
    positive = _positive_values(strength.ravel())
    if not len(positive):
        return np.zeros(strength.shape, np.bool_)
    # No value lies between the two middle ones, so the lower is the same threshold as their mean.
    middle = (len(positive) - 1) // 2
    positive.partition(middle)
    return strength > positive[middle]


@inline
def _curvature(second_derivative: float, slope: float, inside: float) -> float:
    scale = splat(np.float32(1 / 255))
    stretch = splat(np.float32(1)) + (slope * scale) * (slope * scale)
    return inside * second_derivative * scale / (stretch * sqrt(stretch))


@kernel
def _score_valleys(rows: Rows, bank: Bank, mask: np.ndarray) -> np.ndarray:
    """Score the valleys of the profiles in four directions, and add up the scores at each pixel.

    A valley is a run of positive curvature. The pixel at its peak gets the peak's curvature times
    the run's length.
    """
    height, width = mask.shape
    responses = rows.responses
    stride = responses.shape[1]
    votes = zeros((height, width + FLOATS), np.float32)
    inside = zeros(stride, np.float32)
    curvature = zeros((4, stride + FLOATS), np.float32)
    # For the current run on each vertical or diagonal line: its peak, the peak's row, its length.
    runs = zeros((3, 3, height + stride + 2 * FLOATS), np.float32)
    half, root_half = splat(np.float32(0.5)), splat(np.float32(0.5**0.5))

    for y in range(height):
        filter_row(rows, bank, y)
        for x in range(width):
            inside[x] = mask[y, x]
        for x in range(0, width, FLOATS):
            fxx, fyy = load(responses, x), load(responses, stride + x)
            fxy = load(responses, 2 * stride + x)
            fx, fy = load(responses, 3 * stride + x), load(responses, 4 * stride + x)
            mean, finger, pitch = half * (fxx + fyy), load(inside, x), stride + FLOATS
            store(curvature, x, _curvature(mean - fxy, root_half * (fx - fy), finger))
            store(curvature, pitch + x, _curvature(fyy, fy, finger))
            store(curvature, 2 * pitch + x, _curvature(mean + fxy, root_half * (fx + fy), finger))
            store(curvature, 3 * pitch + x, _curvature(fxx, fx, finger))
        _scan_along(curvature, width, y, votes)
        _scan_down(curvature, runs, width, y, votes)
    _scan_down(zeros(curvature.shape, np.float32), runs, width, height, votes)
    return votes


@inline
def _scan_along(curvature: np.ndarray, width: int, y: int, votes: np.ndarray) -> None:
    """Score the runs of positive curvature along row `y`."""
    floor, first = splat(np.float32(_ROUNDING_NOISE)), 3 * curvature.shape[1]
    start = carry = 0
    for left in range(0, width + 1, FLOATS):
        positive = above(load(curvature, first + left), floor)
        changes = (positive ^ (positive << 1 | carry)) & 0xFFFF
        carry = positive >> (FLOATS - 1)
        while changes:
            lane = lowest_bit(changes)
            changes &= changes - 1
            if positive >> lane & 1:
                start = left + lane
                continue
            peak, at = np.float32(0), start
            for x in range(start, left + lane):
                value = curvature[3, np.uint64(x)]
                at = x if value > peak else at
                peak = max(peak, value)
            votes[y, at] += peak * np.float32(left + lane - start)


@inline
def _scan_down(
    curvature: np.ndarray, runs: np.ndarray, width: int, y: int, votes: np.ndarray
) -> None:
    """Advance the vertical and diagonal scan lines by one row, and score the runs that end."""
    floor, row = splat(np.float32(_ROUNDING_NOISE)), splat(np.float32(y))
    zero, one = splat(np.float32(0)), splat(np.float32(1))
    height, lines = len(votes), runs.shape[2]
    for direction in range(3):
        step = direction - 1
        first = 1 + (height if step == 1 else 0) - step * y  # the line that crosses column 0
        if step == -1:  # the line that has just left the image on the left
            peak_row = int(runs[0, 1, first - 1])
            score = runs[0, 0, first - 1] * runs[0, 2, first - 1]
            if score > 0:
                votes[peak_row, y - 1 - peak_row] += score
        for x in range(0, width + 1, FLOATS):
            at = 3 * direction * lines + first + x
            value = load(curvature, direction * curvature.shape[1] + x)
            peak, length = load(runs, at), load(runs, at + 2 * lines)
            positive = above(value, floor)
            ended = above(length, zero) & ~positive
            while ended:
                column = x + lowest_bit(ended)
                ended &= ended - 1
                line = np.uint64(first + column)
                peak_row = int(runs[direction, 1, line])
                score = runs[direction, 0, line] * runs[direction, 2, line]
                votes[np.uint64(peak_row), np.uint64(column - step * (y - peak_row))] += score
            # The MATLAB code scans the rising diagonal upwards, so there the lower row wins a tie.
            higher = at_least(value, peak) if step == -1 else above(value, peak)
            store(runs, at, where(positive, larger(value, peak), zero))
            store(runs, at + lines, where(higher, row, load(runs, at + lines)))
            store(runs, at + 2 * lines, where(positive, length + one, zero))


@kernel
def _connect(votes: np.ndarray, width: int) -> np.ndarray:
    """Give each pixel the score that its neighbours on both sides reach, in the best direction.

    The image's borders are skipped, as in the MATLAB code.
    """
    height, pitch = votes.shape
    strength = zeros((height, width), np.float32)
    for y in range(2, height - 3):
        for x in range(2, width - 3, FLOATS):
            at, best = y * pitch + x, splat(np.float32(0))
            for step in (1, pitch, pitch + 1, pitch - 1):
                ahead = larger(load(votes, at + step), load(votes, at + 2 * step))
                behind = larger(load(votes, at - step), load(votes, at - 2 * step))
                best = larger(best, smaller(ahead, behind))
            wanted = (1 << min(width - 3 - x, FLOATS)) - 1
            store(strength, y * width + x, where(wanted, best, splat(np.float32(0))))
    return strength


@kernel
def _positive_values(strength: np.ndarray) -> np.ndarray:
    values = empty(strength.size + 1, np.float32)
    count = np.uint64(0)
    for value in strength:
        values[count] = value
        count += np.uint64(value > 0)
    return values[:count]
