"""Repeated line tracking (Miura, Nagasaka and Miyatake, 2004)."""

from dataclasses import dataclass

import cv2
import numpy as np

from fvtoolkit.core.records import Finger
from fvtoolkit.errors import InputError, require_within
from fvtoolkit.handcrafted.inputs import image_and_mask
from fvtoolkit.handcrafted.lmc import above_median
from fvtoolkit.handcrafted.vein_maps import VeinMapMethod
from fvtoolkit.kernels.jit import inline, kernel, lowest_bit, zeros
from fvtoolkit.preprocessing.enhancement import level_rows

_STEPS = np.array([(dy, dx) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dy or dx])
# Sets of steps, with one bit for each row of `_STEPS`.
_LEFT, _RIGHT, _UP, _DOWN, _ANY = 0b00000111, 0b11100000, 0b00101001, 0b10010100, 0b11111111
_RANDOM_BITS = 32
_SQUARE = np.ones((2, 2), np.uint8)


@dataclass(frozen=True)
class RepeatedLineTracking(VeinMapMethod):
    """The method `rlt`: veins by repeated line tracking, and Miura's score.

    It follows Miura et al. (2004). Each row's mean is removed first. See `repeated_line_tracking`
    for the algorithm and the reference, and `VeinMapMethod` for the settings `surface` and
    `max_shift`.

    Attributes
    ----------
    iterations : int
        The number of walks, from 1 to 1,000,000.
    distance : int
        How far beyond a step its profile lies, in pixels of the 100 x 200 unrolled finger, from 1
        to 64.
    profile_width : int
        The width of the profile in pixels: an odd number from 3 to 129.
    seed : int
        The seed of the walks. Equal seeds give equal templates.
    valleys_only : bool
        Whether a walk ends when no step leads into a valley, as in the paper.
    """

    name = "rlt"
    summary = "Repeated line tracking (Miura 2004)"
    non_mated = (0.198, 0.018)

    iterations: int = 3000
    distance: int = 1
    profile_width: int = 11
    seed: int = 0
    valleys_only: bool = True

    def draw(self, finger: Finger) -> np.ndarray:
        # The walks cannot reach the border, so pad the image and crop the result.
        edge = _border(self.distance, self.profile_width)
        image = np.pad(level_rows(self.enhanced(finger)), edge, "symmetric")
        settings = self.iterations, self.distance, self.profile_width, self.seed, self.valleys_only
        return repeated_line_tracking(image, None, *settings)[edge:-edge, edge:-edge]


def repeated_line_tracking(
    image: np.ndarray,
    mask: np.ndarray | None = None,
    iterations: int = 3000,
    distance: int = 1,
    profile_width: int = 21,
    seed: int = 0,
    valleys_only: bool = False,
) -> np.ndarray:
    """Extract veins by tracking dark lines from many random starting points.

    Each walk steps to the neighbour whose cross-sectional profile has the deepest valley, so the
    pixels that many walks visit are veins. The walks follow the paper. As in bob.bio.vein, a
    profile's distance is measured from the pixel that the step would reach, and the visit counts
    are thresholded at their median and then morphologically closed.

    Parameters
    ----------
    image : ndarray, shape (rows, columns)
        A grey image with dark veins, on the scale 0 to 255 or as floats from 0 to 1.
    mask : ndarray of bool, shape (rows, columns), optional
        The finger's region. The default is the whole image.
    iterations : int
        The number of walks, from 1 to 1,000,000.
    distance : int
        How far beyond a step its profile lies, in pixels, from 1 to 64.
    profile_width : int
        The width of the profile in pixels: an odd number from 3 to 129.
    seed : int
        The seed of the walks, an unsigned 32-bit number. Equal seeds give equal results.
    valleys_only : bool
        If true, a walk ends when no step leads into a valley, as in the paper. If false, it ends
        only when it has no unvisited pixel to step to, as in bob.bio.vein.

    Returns
    -------
    ndarray of bool, shape (rows, columns)
        True on the veins. A border of `distance + profile_width // 2` pixels is always false.

    Raises
    ------
    InputError
        If the image is not two-dimensional, the mask has another shape, or a parameter is out of
        range.

    References
    ----------
    N. Miura, A. Nagasaka and T. Miyatake, "Feature extraction of finger-vein patterns based on
    repeated line tracking and its application to personal identification", Machine Vision and
    Applications, vol. 15, no. 4, pp. 194-203, 2004. DOI: 10.1007/s00138-004-0149-2.
    """
    image, mask = image_and_mask(image, mask)
    visits = count_visits(image, mask, iterations, distance, profile_width, seed, valleys_only)
    # A 2 x 2 square has no centre, so dilation and erosion use opposite corners as their anchors.
    grown = cv2.dilate(above_median(visits).view(np.uint8), _SQUARE, anchor=(0, 0))
    return cv2.erode(grown, _SQUARE, anchor=(1, 1)).view(np.bool_) & mask


def count_visits(
    image: np.ndarray,
    mask: np.ndarray,
    iterations: int,
    distance: int,
    profile_width: int,
    seed: int,
    valleys_only: bool,
) -> np.ndarray:
    """Return Miura's locus space: the number of walks that took a step from each pixel."""
    require_within("iterations", iterations, 1, 1_000_000)
    require_within("seed", seed, 0, 2**_RANDOM_BITS - 1)
    edge = _border(distance, profile_width)
    walkable = np.zeros(image.shape, np.bool_)
    walkable[edge:-edge, edge:-edge] = mask[edge:-edge, edge:-edge]
    starts = np.flatnonzero(walkable)
    # On a flat image all steps tie, and the order in which they are tried would draw false veins.
    if not len(starts) or np.ptp(image[walkable]) == 0:
        return np.zeros(image.shape, np.float32)

    # Offsets in the flattened image, for each step: to the profile's centre, and on to one end.
    width = image.shape[1]
    headings = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)
    centres = np.rint(headings * distance).astype(np.int64) @ (width, 1)
    flanks = np.rint(headings * (profile_width // 2)).astype(np.int64) @ (1, -width)
    levels, steps = image.astype(np.float32).ravel(), _STEPS @ (width, 1)
    floor = np.float32(0 if valleys_only else -np.inf)
    visits = _walk(levels, starts, steps, centres, flanks, iterations, seed, floor)
    return visits.reshape(image.shape)


def _border(distance: int, profile_width: int) -> int:
    """Return the width of the border in which a profile would reach outside the image."""
    require_within("distance", distance, 1, 64)
    require_within("profile_width", profile_width, 3, 129)
    if profile_width % 2 == 0:
        raise InputError(f"profile_width must be odd, not {profile_width}.")
    return distance + profile_width // 2


@inline
def _next_random(state: int) -> int:
    """Advance a linear congruential generator, whose stream does not depend on NumPy's version."""
    return (1664525 * state + 1013904223) % (1 << _RANDOM_BITS)


@inline
def _random_below(count: int, state: int) -> int:
    """Return a number below `count` from the state's high bits, since its low bits repeat soon."""
    return state * count >> _RANDOM_BITS


@kernel
def _walk(
    levels: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    centres: np.ndarray,
    flanks: np.ndarray,
    walks: int,
    state: int,
    floor: np.float32,
) -> np.ndarray:
    visits = zeros(len(levels), np.float32)
    # Only walks numbered above a pixel's entry may enter it, so nothing is reset between walks.
    last_walk = np.full(len(levels), walks, np.int32)
    for start in starts:
        last_walk[start] = -1

    for walk in range(walks):
        # The starting points are stratified, so that no part of the mask is missed by chance.
        state = _next_random(state)
        at = starts[(walk * len(starts) + _random_below(len(starts), state)) // walks]
        state = _next_random(state)
        horizontal = _RIGHT if _random_below(4, state) & 1 else _LEFT
        vertical = _DOWN if _random_below(4, state) & 2 else _UP
        moves = (horizontal, horizontal, vertical, _ANY)
        while True:
            state = _next_random(state)
            allowed, deepest, chosen = moves[_random_below(4, state)], floor, at
            while allowed:
                step = np.uint64(lowest_bit(allowed))
                allowed &= allowed - 1
                target = at + steps[step]
                if last_walk[np.uint64(target)] < walk:
                    centre, flank = target + centres[step], flanks[step]
                    ends = levels[np.uint64(centre + flank)] + levels[np.uint64(centre - flank)]
                    depth = ends - np.float32(2) * levels[np.uint64(centre)]
                    chosen = target if depth > deepest else chosen
                    deepest = max(deepest, depth)
            if chosen == at:
                break
            last_walk[np.uint64(at)] = walk
            visits[np.uint64(at)] += 1
            at = chosen
    return visits
