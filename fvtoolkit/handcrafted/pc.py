"""Principal curvature (Choi et al., 2009)."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from fvtoolkit.core.records import Finger
from fvtoolkit.errors import require_within
from fvtoolkit.handcrafted.inputs import image_and_mask
from fvtoolkit.handcrafted.vein_maps import VeinMapMethod
from fvtoolkit.kernels.filters import (
    Bank,
    Rows,
    filter_row,
    gaussian_derivatives,
    prepare_rows,
)
from fvtoolkit.kernels.jit import (
    FLOATS,
    aligned_zeros,
    at_least,
    empty,
    highest_lane,
    kernel,
    larger,
    load,
    splat,
    sqrt,
    store,
    where,
)
from fvtoolkit.preprocessing.enhancement import level_rows

_ROUNDING_NOISE = 1e-3  # grey levels per pixel


@dataclass(frozen=True)
class PrincipalCurvature(VeinMapMethod):
    """The method `pc`: veins by principal curvature, and Miura's score.

    It follows Choi et al. (2009) as bob.bio.vein interprets the paper. Each row's mean is removed
    first. See `principal_curvature` for the algorithm and the reference, and `VeinMapMethod` for
    the settings `surface` and `max_shift`.

    Attributes
    ----------
    sigma : float
        The scale of the gradients, in pixels of the 100 x 200 unrolled finger, from 0.75 to 64.
    threshold : float
        Gradients below this percentage of the steepest are set to zero.
    vein_share : float
        The greatest share of the finger that is marked as vein, from 0 to 1.
    """

    name = "pc"
    summary = "Principal curvature (Choi 2009)"
    non_mated = (0.219, 0.016)

    sigma: float = 2.0
    threshold: float = 4.0
    vein_share: float = 0.3

    def draw(self, finger: Finger) -> np.ndarray:
        image = level_rows(self.enhanced(finger))
        return principal_curvature(image, None, self.sigma, self.threshold, self.vein_share)


def principal_curvature(
    image: np.ndarray,
    mask: np.ndarray | None = None,
    sigma: float = 3,
    threshold: float = 4,
    vein_share: float = 0.5,
) -> np.ndarray:
    """Extract veins at their full width by principal curvature.

    The gradients are normalised to unit length. The principal curvature, the larger eigenvalue of
    their derivative, is then high on veins of any contrast. This follows the paper as bob.bio.vein
    interprets it, so a fixed share of the finger is kept instead of applying Otsu's threshold.

    Parameters
    ----------
    image : ndarray, shape (rows, columns)
        A grey image with dark veins, on the scale 0 to 255 or as floats from 0 to 1.
    mask : ndarray of bool, shape (rows, columns), optional
        The finger's region. The default is the whole image.
    sigma : float
        The standard deviation of the Gaussian gradient filters, in pixels, from 0.75 to 64.
    threshold : float
        Gradients below this percentage of the steepest in the image are set to zero.
    vein_share : float
        The share of the mask that is marked as vein, from 0 to 1. Less is marked if too few pixels
        have a positive curvature.

    Returns
    -------
    ndarray of bool, shape (rows, columns)
        True on the veins.

    Raises
    ------
    InputError
        If the image is not two-dimensional, the mask has another shape, or a parameter is out of
        range.

    References
    ----------
    J. H. Choi, W. Song, T. Kim, S.-R. Lee and H. C. Kim, "Finger vein extraction using gradient
    normalization and principal curvature", in Image Processing: Machine Vision Applications II,
    Proceedings of SPIE, vol. 7251, article 725111, 2009. DOI: 10.1117/12.810458.
    """
    image, mask = image_and_mask(image, mask)
    require_within("vein_share", vein_share, 0, 1)
    curvature = larger_curvature(image, sigma, threshold)
    kept = round(vein_share * np.count_nonzero(mask))
    valleys = _valley_values(curvature, mask)
    cutoff = 0
    if kept < len(valleys):
        valleys.partition(-kept - 1)
        cutoff = valleys[-kept - 1]
    return (curvature > cutoff) & mask


def larger_curvature(image: np.ndarray, sigma: float, threshold: float) -> np.ndarray:
    """Return the larger eigenvalue of the derivative of the normalised gradient at each pixel."""
    require_within("sigma", sigma, 0.75, 64)
    require_within("threshold", threshold, 0, 100)
    coarse, fine = _gradient_bank(sigma), _gradient_bank(sigma / math.sqrt(2))
    # The mixed derivative is taken from gy alone, so gx needs just one filter.
    along_only = Bank(fine.down[:1], fine.source[:1], fine.along[:1])
    rows = prepare_rows(image, coarse)
    fields = aligned_zeros((2, *rows.padded.shape), np.float32)
    gx = rows._replace(padded=fields[0])
    gy = rows._replace(padded=fields[1], responses=rows.responses.copy())
    _unit_gradients(rows, coarse, threshold / 100, gx.padded, gy.padded)
    _larger_eigenvalue(gx, along_only, gy, fine, rows.padded)  # reusing memory is faster
    return rows.padded[:, : image.shape[1]]


@functools.cache
def _gradient_bank(sigma: float) -> Bank:
    """Return the filters fx and fy, cut at three sigma, which is enough for first derivatives."""
    down, source, along = gaussian_derivatives(sigma, first_order=True)
    cut = down.shape[1] // 2 - math.ceil(3 * sigma)
    taps = slice(cut, -cut or None)
    return Bank(down[:2, taps].copy(), source[3:], along[3:, taps].copy())


@kernel
def _unit_gradients(rows: Rows, bank: Bank, share: float, gx: np.ndarray, gy: np.ndarray) -> None:
    """Write the unit gradients to `gx` and `gy`, or zero where under `share` of the steepest."""
    height, pitch = gx.shape
    stride = rows.responses.shape[1]
    steepest = zero = splat(np.float32(0))
    for y in range(height):
        filter_row(rows, bank, y)
        for x in range(0, rows.width, FLOATS):
            fx, fy = load(rows.responses, x), load(rows.responses, stride + x)
            store(gx, y * pitch + x, fx)
            store(gy, y * pitch + x, fy)
            inside = (1 << min(rows.width - x, FLOATS)) - 1
            steepest = larger(steepest, where(inside, fx * fx + fy * fy, zero))

    floor = splat(np.float32(max(share * math.sqrt(highest_lane(steepest)), _ROUNDING_NOISE)))
    for y in range(height):
        for at in range(y * pitch, y * pitch + rows.width, FLOATS):
            fx, fy = load(gx, at), load(gy, at)
            length = sqrt(fx * fx + fy * fy)
            scale = where(at_least(length, floor), splat(np.float32(1)) / length, zero)
            store(gx, at, fx * scale)
            store(gy, at, fy * scale)


@kernel
def _larger_eigenvalue(
    gx: Rows, gx_bank: Bank, gy: Rows, gy_bank: Bank, eigenvalues: np.ndarray
) -> None:
    stride = gy.responses.shape[1]
    half = splat(np.float32(0.5))
    for y in range(len(eigenvalues)):
        filter_row(gx, gx_bank, y)
        filter_row(gy, gy_bank, y)
        for x in range(0, gy.width, FLOATS):
            hxx = load(gx.responses, x)
            hxy, hyy = load(gy.responses, x), load(gy.responses, stride + x)
            mean, gap = half * (hxx + hyy), half * (hxx - hyy)
            store(eigenvalues, y * eigenvalues.shape[1] + x, mean + sqrt(gap * gap + hxy * hxy))


@kernel
def _valley_values(curvature: np.ndarray, mask: np.ndarray) -> np.ndarray:
    values = empty(mask.size + 1, np.float32)
    count = np.uint64(0)
    for y in range(len(mask)):
        for x in range(mask.shape[1]):
            values[count] = curvature[y, x]
            count += np.uint64(mask[y, x] & (curvature[y, x] > 0))
    return values[:count]
