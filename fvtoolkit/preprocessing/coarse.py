"""Step 1, the coarse boundary: where the finger lies, which way it runs and how wide it is.

Nothing is assumed about the device. A finger is a wide band with a long, sharp edge on each side
and only soft texture inside, whether it is brighter or darker than its surroundings.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from fvtoolkit.jit import kernel
from fvtoolkit.preprocessing.edges import (
    STEEPEST,
    UNSEEN,
    Frame,
    accumulate,
    find_steps,
    fit_line,
    make_frame,
    shrink,
    trace,
    visible_rows,
)

_THUMBNAIL_PIXELS = 128 * 96
_STRIDE = 2  # a column is this many rows long
_DIRECTIONS = 36
_CANDIDATES = 7
_SLOPE_COST = 0.12
_NARROWEST = 7
_EDGE_FLOOR = 0.12  # of the image's spread: a step this high is half an edge
_DARK_FINGER_ODDS = 0.85


class Axis(NamedTuple):
    """A finger's centre line and width, in image pixels and radians."""

    centre: np.ndarray
    angle: float
    width: float
    polarity: int  # 1 if the finger is brighter than its surroundings, else -1


class _Band(NamedTuple):
    merit: float
    top: np.ndarray
    bottom: np.ndarray
    support: np.ndarray  # per column, the evidence for both edges
    polarity: int
    frame: Frame


def find_axis(image: np.ndarray, spread: float) -> Axis:
    """The most finger-like band of an image whose grey levels have the given deviation."""
    factor = math.sqrt(image.size / _THUMBNAIL_PIXELS)
    small, reduction = shrink(image, factor)
    size = round(image.shape[1] / factor), round(image.shape[0] / factor)
    thumbnail = cv2.resize(small.astype(np.float32), size, interpolation=cv2.INTER_LINEAR)
    scale = reduction * np.array(small.shape[::-1]) / size

    floor = _EDGE_FLOOR * spread
    bands = [_best_band(thumbnail, angle, floor) for angle in _likely_angles(thumbnail, floor)]
    band = max(bands, key=lambda band: band.merit)

    widths = (band.bottom - band.top).astype(np.float64)
    weights = band.support * widths**2 + 1e-9
    middle = band.frame.points(np.arange(len(widths)), (band.top + band.bottom) / 2)
    centre, angle = fit_line((middle + 0.5) * scale - 0.5, weights)
    width = float(weights @ widths / weights.sum() * scale.mean())
    return Axis(centre, angle, width, band.polarity)


def _likely_angles(thumbnail: np.ndarray, floor: float) -> list[float]:
    """The directions of the commonest edges, in radians. Near-level ones are made level."""
    dx, dy = (
        cv2.Scharr(thumbnail, -1, 1, 0, scale=1 / 32),
        cv2.Scharr(thumbnail, -1, 0, 1, scale=1 / 32),
    )
    votes = _direction_votes(dx, dy, cv2.phase(dx, dy), floor).tolist()
    peaks = [
        index
        for index, count in enumerate(votes)
        if count >= max(votes[index - 1], votes[(index + 1) % _DIRECTIONS], max(votes) / 3)
    ]
    angles = []
    for peak in sorted(peaks, key=lambda index: -votes[index])[:3]:
        degrees = peak * 180 / _DIRECTIONS - 90
        level = 90 * round(degrees / 90)
        angles.append(math.radians((level if abs(degrees - level) <= 10 else degrees) % 180))
    return list(dict.fromkeys(angles))


@kernel
def _direction_votes(dx: np.ndarray, dy: np.ndarray, angle: np.ndarray, floor: float) -> np.ndarray:
    counts = np.zeros(_DIRECTIONS)
    for y in range(1, len(dx) - 1):
        for x in range(1 + y % 2, dx.shape[1] - 1, 2):
            energy = dx[y, x] ** 2 + dy[y, x] ** 2
            direction = int(angle[y, x] * (_DIRECTIONS / math.pi) + 0.5) % _DIRECTIONS
            counts[direction] += energy / (energy + floor * floor)
    votes = np.zeros(_DIRECTIONS)
    for direction in range(_DIRECTIONS):
        for offset in range(-2, 3):
            votes[direction] += (3 - abs(offset)) * counts[(direction + offset) % _DIRECTIONS]
    return votes


def _best_band(thumbnail: np.ndarray, angle: float, floor: float) -> _Band:
    height, width = thumbnail.shape
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    columns = max(round((width * cos + height * sin) / _STRIDE), 2)
    rows = round(width * sin + height * cos) + 2  # a row beyond each side, for an unseen edge
    frame = make_frame(np.array([width - 1, height - 1]) / 2, angle, (_STRIDE, 1), (columns, rows))
    view = cv2.transpose(frame.sample(thumbnail))
    steps, evidence = find_steps(view, floor, 0.5)
    spans = visible_rows(frame, height, width)
    rising, falling = _candidate_edges(evidence, spans), _candidate_edges(-evidence, spans)
    clutter, flatness = _interior_sums(view, steps, 1.2 * floor)
    # Only direct light makes a finger look dark, so its surroundings are then near the brightest.
    backlit = np.minimum(view * np.float32(1.6 / max(view.max(), 1)), 1)
    dark = _best_pair(falling, rising, -evidence * backlit, steps, spans, clutter, flatness)
    bright = _best_pair(rising, falling, evidence, steps, spans, clutter, flatness)
    if _DARK_FINGER_ODDS * dark[0] > bright[0]:
        return _Band(_DARK_FINGER_ODDS * dark[0], *dark[1:], -1, frame)
    return _Band(*bright, 1, frame)


@kernel
def _candidate_edges(evidence: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The two sides of the picture, then the strongest distinct paths along rising steps."""
    count, rows = evidence.shape
    gain = np.zeros((count, rows), np.float32)
    mirrored = np.zeros((count, rows), np.float32)
    paths = np.zeros((_CANDIDATES + 2, count), np.int64)
    for x in range(count):
        for y in range(rows):
            seen = spans[x, 0] <= y < spans[x, 1]
            gain[x, y] = mirrored[count - 1 - x, y] = max(evidence[x, y], 0) * seen
        paths[0, x], paths[1, x] = max(spans[x, 0] - 1, 0), min(spans[x, 1], rows - 1)
    ahead, behind = accumulate(gain, _SLOPE_COST), accumulate(mirrored, _SLOPE_COST)

    # Each path grows from an edge cell that no better path has passed.
    through = np.zeros((count, rows), np.float32)
    seeds = range(count // 4, count - count // 4, max(count // 8, 1))
    for x in seeds:
        for y in range(rows):
            if gain[x, y] > 0.15:
                through[x, y] = ahead[x, y + STEEPEST] + behind[count - 1 - x, y + STEEPEST]
    for found in range(2, len(paths)):
        best, column, row = 0.0, 0, 0
        for x in seeds:
            for y in range(rows):
                if through[x, y] > best:
                    best, column, row = through[x, y], x, y
        if best == 0:
            return paths[:found]
        left = trace(ahead, column, row, _SLOPE_COST)
        right = trace(behind, count - 1 - column, row, _SLOPE_COST)
        for x in range(count):
            paths[found, x] = y = left[x] if x <= column else right[count - 1 - x]
            for near in range(max(y - 2, 0), min(y + 3, rows)):
                through[x, near] = 0
    return paths


@kernel
def _interior_sums(
    view: np.ndarray, steps: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Running sums down each column: the energy of sharp detail, and pixels without texture."""
    count, rows = view.shape
    clutter = np.zeros((count, rows + 1), np.float32)
    flatness = np.zeros((count, rows + 1), np.float32)
    half, two = np.float32(floor * floor), np.float32(2)
    for x in range(count):
        before, here, after = view[max(x - 1, 0)], view[x], view[min(x + 1, count - 1)]
        sharp = flat = np.float32(0)
        for y in range(2, rows - 2):
            crossing = before[y] + after[y] - two * here[y]
            ripple = here[y - 2] + here[y + 2] - two * here[y]
            ripple += before[y - 2] + before[y + 2] - two * before[y]
            sharp += steps[x, y] * steps[x, y] + crossing * crossing
            flat += half / (half + ripple * ripple)
            clutter[x, y + 1], flatness[x, y + 1] = sharp, flat
    return clutter, flatness


@kernel
def _best_pair(
    tops: np.ndarray,
    bottoms: np.ndarray,
    evidence: np.ndarray,
    steps: np.ndarray,
    spans: np.ndarray,
    clutter: np.ndarray,
    flatness: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The merit, the edges and the support of the best band. Evidence is positive on a top."""
    count, rows = evidence.shape
    # Wider is better, but a band that fills the picture is more often the device's window.
    size = np.zeros(rows)
    for width in range(_NARROWEST, rows):
        size[width] = width**0.8 * (1 - 0.7 * (width / rows) ** 4)
    best, support = (-1.0, tops[0], bottoms[1], np.zeros(count)), np.zeros(count)
    for top in tops:
        for bottom in bottoms:
            merit, inside, outline = 0.0, 0.0, 1e-9
            for x in range(count):
                first, last = top[x], bottom[x]
                support[x] = 0
                if last - first < _NARROWEST:
                    continue
                upper = max(evidence[x, first], 0) if first >= spans[x, 0] else UNSEEN
                lower = max(-evidence[x, last], 0) if last < spans[x, 1] else UNSEEN
                support[x] = (upper + lower) / 2 - abs(upper - lower) / 4
                inside += support[x] * (clutter[x, last - 2] - clutter[x, first + 3])
                outline += support[x] * (steps[x, first] ** 2 + steps[x, last] ** 2)
                flat = (flatness[x, last - 2] - flatness[x, first + 3]) / (last - first - 5)
                merit += support[x] * (1 - 0.9 * flat) * size[last - first]
            merit /= 1 + 2 * inside / outline
            if merit > best[0]:
                best = (merit, top, bottom, support.copy())
    return best
