"""Compiled kernels that find a finger's two edges in its cross-sections.

An array of edges has the shape (2, sections), with the upper edge first. Its values are rows of a
`Frame` whose columns are the cross-sections.
"""

import math

import numpy as np

from fvtoolkit.kernels.jit import inline, kernel, zeros

_MOST_HIDDEN = 0.45  # the largest share of the finger's width that may be outside the image
_NARROWEST = 0.35  # the shaft ends where its width falls to this share of the greatest
_CLOSING = 0.75  # an end is cut off if it narrows to this share within three sections
_SNAP_REACH, _SNAP_SPREAD = 8, 3.0  # in samples across an edge
_FAINTEST_EDGE = 3.0  # grey levels
_STIFFNESS = (900.0, 100.0)  # for the two fits; the first, stiffer one finds the outliers
_SECOND_DIFFERENCE = (1.0, -2.0, 1.0)
_LEAST_WEIGHT = 0.05  # the weight of a point that has no sharpness


@kernel
def trace(
    shaft: np.ndarray, hidden: np.ndarray, borders: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows of both edges, their sharpness and the visible width, for each section.

    The finger is the run of rows with the highest sum of log odds. An edge that reaches one of the
    image's `borders` gets a sharpness of zero. If the other edge is visible, it is also moved
    outside the image by the `hidden` share of the finger's width.
    """
    count, rows = shaft.shape
    edges, sharpness, widths = (
        zeros((2, count), np.float64),
        zeros((2, count), np.float64),
        zeros(count, np.float64),
    )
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
def shaft_ends(widths: np.ndarray) -> tuple[int, int]:
    """Return the start and stop of the shaft's sections, without ends that narrow quickly."""
    widest = 0
    for x in range(len(widths)):
        if widths[x] > widths[widest]:
            widest = x
    first = last = widest
    while first > 0 and widths[first - 1] > _NARROWEST * widths[widest]:
        first -= 1
    while last < len(widths) - 1 and widths[last + 1] > _NARROWEST * widths[widest]:
        last += 1
    while last - first > 3 and widths[first] < _CLOSING * widths[first + 3]:
        first += 1
    while last - first > 3 and widths[last] < _CLOSING * widths[last - 3]:
        last -= 1
    return first, last + 1


@kernel
def snap(
    edges: np.ndarray, sharpness: np.ndarray, image: np.ndarray, to_image: np.ndarray, step: float
) -> None:
    """Move each visible edge, in place, to the steepest nearby gradient of the full-size image."""
    greys, nearness = zeros(2 * _SNAP_REACH + 1, np.float64), zeros(2 * _SNAP_REACH + 1, np.float64)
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


@kernel
def smooth(edge: np.ndarray, sharpness: np.ndarray, tolerance: float) -> np.ndarray:
    """Fit a smooth curve to one edge, which bridges gaps and ignores outliers.

    The curve minimises the squared distances, weighted by sharpness, plus a penalty on its second
    differences. A point that lies `tolerance` from the first fit has half weight in the second.
    """
    curve = zeros(len(edge) + 2, np.float64)
    for fit in range(len(_STIFFNESS)):
        # bands[x] holds row x of the symmetric matrix: the diagonal and the two entries after it.
        bands = zeros((len(edge) + 2, 3), np.float64)
        for x in range(len(edge)):
            miss = (curve[x] - edge[x]) / tolerance if fit else 0.0
            bands[x, 0] = (sharpness[x] + _LEAST_WEIGHT) / (1 + miss * miss)
            curve[x] = bands[x, 0] * edge[x]
        for x in range(len(edge) - 2):
            for one in range(3):
                for other in range(one, 3):
                    taps = _SECOND_DIFFERENCE[one] * _SECOND_DIFFERENCE[other]
                    bands[x + one, other - one] += _STIFFNESS[fit] * taps
        _solve_banded(bands, curve)
    return curve[:-2]


@inline
def _solve_banded(bands: np.ndarray, sums: np.ndarray) -> None:
    """Solve the system by Gaussian elimination in place. Both arrays end in two rows of zeros."""
    count = len(sums) - 2
    for x in range(count):
        for below in range(1, 3):
            factor = bands[x, below] / bands[x, 0]
            sums[x + below] -= factor * sums[x]
            for place in range(below, 3):
                bands[x + below, place - below] -= factor * bands[x, place]
    for x in range(count - 1, -1, -1):
        sums[x] = (sums[x] - bands[x, 1] * sums[x + 1] - bands[x, 2] * sums[x + 2]) / bands[x, 0]
