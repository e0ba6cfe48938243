"""The wide line detector (Huang, Dai, Li, Tang and Li, 2010)."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from fvtoolkit.core.records import Finger
from fvtoolkit.errors import require_within
from fvtoolkit.handcrafted.inputs import image_and_mask
from fvtoolkit.handcrafted.vein_maps import VeinMapMethod
from fvtoolkit.kernels.jit import BYTES, above, at_least, kernel, load, splat, store, where, zeros
from fvtoolkit.preprocessing.enhancement import level_rows
from fvtoolkit.storage.images import to_grey


@dataclass(frozen=True)
class WideLine(VeinMapMethod):
    """The method `wld`: veins by the wide line detector, and Miura's score.

    It implements Huang et al. (2010), and the detector is checked against Bram Ton's MATLAB code.
    Each row's mean is removed first. See `wide_line` for the algorithm and the reference, and
    `VeinMapMethod` for the settings `surface` and `max_shift`.

    Attributes
    ----------
    radius : int
        The radius of the disc, in pixels of the 100 x 200 unrolled finger, from 1 to 64.
    threshold : float
        A pixel counts as similar if it is at most this many grey levels brighter than the disc's
        centre, from 0 to 255.
    max_count : int
        The most similar pixels that a vein pixel's disc may hold. It should be about half of the
        disc, which has 149 pixels at the default radius.
    """

    name = "wld"
    summary = "Wide line detector (Huang 2010)"
    non_mated = (0.226, 0.012)

    radius: int = 7
    threshold: float = 0.0
    max_count: int = 72

    def draw(self, finger: Finger) -> np.ndarray:
        require_within("radius", self.radius, 1, 64)
        edge = self.radius  # the detector leaves this border blank, so pad and then crop
        image = np.pad(level_rows(self.enhanced(finger)), edge, "symmetric")
        veins = wide_line(image, None, self.radius, self.threshold, self.max_count)
        return veins[edge:-edge, edge:-edge]


def wide_line(
    image: np.ndarray,
    mask: np.ndarray | None = None,
    radius: int = 5,
    threshold: float = 1,
    max_count: int = 41,
) -> np.ndarray:
    """Extract veins at their full width with the wide line detector.

    A pixel is a vein if few pixels in the disc around it are similarly dark. The output is checked
    against Bram Ton's MATLAB implementation, from which the defaults are taken.

    Parameters
    ----------
    image : ndarray, shape (rows, columns)
        A grey image with dark veins, on the scale 0 to 255 or as floats from 0 to 1.
    mask : ndarray of bool, shape (rows, columns), optional
        The finger's region. The default is the whole image.
    radius : int
        The radius of the disc in pixels, from 1 to 64.
    threshold : float
        A pixel counts as similar if it is at most this many grey levels brighter than the disc's
        centre, from 0 to 255. The image is first rounded to 8 bits.
    max_count : int
        The most similar pixels that a vein pixel's disc may hold. It should be about half of the
        disc, which has 81 pixels at the default radius.

    Returns
    -------
    ndarray of bool, shape (rows, columns)
        True on the veins. A border of `radius` pixels is always false.

    Raises
    ------
    InputError
        If the mask and the image differ in shape, or `radius` or `threshold` is out of range.

    References
    ----------
    B. Huang, Y. Dai, R. Li, D. Tang and W. Li, "Finger-vein authentication based on wide line
    detector and pattern normalization", in International Conference on Pattern Recognition (ICPR),
    pp. 1269-1272, 2010. DOI: 10.1109/ICPR.2010.316.
    """
    image, mask = image_and_mask(to_grey(np.asarray(image)), mask)
    require_within("radius", radius, 1, 64)
    require_within("threshold", threshold, 0, 255)
    height, width = image.shape
    if min(height, width) <= 2 * radius:
        return np.zeros(image.shape, np.bool_)
    offsets = _disc_offsets(radius, width)
    padded = np.empty(image.size + BYTES, np.uint8)
    padded[: image.size] = image.ravel()
    veins = _detect(padded, mask, offsets, radius, math.floor(threshold), len(offsets) - max_count)
    return veins.view(np.bool_)


@functools.lru_cache(maxsize=64)
def _disc_offsets(radius: int, width: int) -> np.ndarray:
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    return (dy * width + dx)[dy**2 + dx**2 <= radius**2]


@kernel
def _detect(
    image: np.ndarray,
    mask: np.ndarray,
    offsets: np.ndarray,
    radius: int,
    threshold: int,
    min_brighter: int,
) -> np.ndarray:
    """Mark the pixels with at least `min_brighter` neighbours brighter by over `threshold`."""
    height, width = mask.shape
    flat = zeros(height * width + BYTES, np.uint8)
    zero, one, white = splat(np.uint8(0)), splat(np.uint8(1)), splat(np.uint8(255))
    margin = splat(np.uint8(threshold))
    need_high, need_low = divmod(max(min_brighter, 0), 256)
    high, low = splat(np.uint8(min(need_high, 255))), splat(np.uint8(need_low))
    corner = radius * width + radius

    for at in range(corner, height * width - corner, BYTES):
        centre = load(image, at)
        limit = where(above(centre, white - margin), white, centre + margin)
        count = overflows = zero
        for first in range(0, len(offsets), 128):  # so that a byte can hold each part's count
            part = zero
            for index in range(first, min(first + 128, len(offsets))):
                brighter = above(load(image, at + offsets[np.uint64(index)]), limit)
                part = where(brighter, part + one, part)
            count = count + part
            overflows = where(above(part, count), overflows + one, overflows)
        enough = above(overflows, high) | at_least(overflows, high) & at_least(count, low)
        store(flat, at, where(enough, one, zero))

    veins = flat[: height * width].reshape(height, width)
    for y in range(height):
        for x in range(width):
            veins[y, x] &= mask[y, x]
        for x in range(radius):
            veins[y, x] = veins[y, width - 1 - x] = 0
    veins[height - radius :] = 0
    return veins
