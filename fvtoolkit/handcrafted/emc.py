"""Enhanced maximum curvature (Syarif et al., 2016) as a vein map: a reconstruction."""

from dataclasses import dataclass

import cv2
import numpy as np

from fvtoolkit.core.records import Finger
from fvtoolkit.handcrafted.inputs import image_and_mask
from fvtoolkit.handcrafted.lmc import above_median, centre_line_strength
from fvtoolkit.handcrafted.vein_maps import VeinMapMethod
from fvtoolkit.kernels.filters import apply_bank, gaussian_derivatives
from fvtoolkit.kernels.jit import empty, kernel

SCALES = (1.5, 2.0, 3.0, 4.0)
DEEPENING = 0.5  # how much the strongest vein is darkened, as a share of the grey scale
_BLOB_TOLERANCE = 0.5  # Frangi's beta


@dataclass(frozen=True)
class EnhancedMaximumCurvature(VeinMapMethod):
    """The method `emc`: vein centre lines by enhanced maximum curvature, and Miura's score.

    This is a reconstruction of Syarif et al. (2016). See `enhanced_maximum_curvature` for the
    algorithm and the reference, and `VeinMapMethod` for the settings `surface` and `max_shift`.

    Attributes
    ----------
    sigma : float
        The scale of the curvature, in pixels of the 100 x 200 unrolled finger, from 0.5 to 64.
    """

    name = "emc"
    summary = "Enhanced maximum curvature (Syarif 2016) as a vein map"
    non_mated = (0.118, 0.012)
    thin = True

    sigma: float = 2.0

    def draw(self, finger: Finger) -> np.ndarray:
        return enhanced_maximum_curvature(self.enhanced(finger), sigma=self.sigma)


def enhanced_maximum_curvature(
    image: np.ndarray, mask: np.ndarray | None = None, sigma: float = 2
) -> np.ndarray:
    """Extract the centre lines of veins, including faint ones, by enhanced maximum curvature.

    A Hessian filter darkens the veins before `maximum_curvature` is applied. This is a
    reconstruction: the paper's formulas were not available, so the filter is Frangi's vesselness,
    at scales from 1.5 to 4 pixels.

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
    - M. A. Syarif, T. S. Ong, A. B. J. Teoh and C. Tee, "Enhanced maximum curvature descriptors for
      finger vein verification", Multimedia Tools and Applications, vol. 76, no. 5, pp. 6859-6887,
      2016.
    - A. F. Frangi, W. J. Niessen, K. L. Vincken and M. A. Viergever, "Multiscale vessel enhancement
      filtering", in Medical Image Computing and Computer-Assisted Intervention (MICCAI), LNCS
      vol. 1496, pp. 130-137, 1998. DOI: 10.1007/BFb0056195.
    """
    return above_median(enhanced_strength(*image_and_mask(image, mask), sigma))


def enhanced_strength(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Darken the veins of an image on the scale 0 to 255, and return `centre_line_strength`."""
    deepened = image - np.float32(255 * DEEPENING) * vesselness(image, mask)
    return centre_line_strength(deepened, mask, sigma)


def vesselness(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return Frangi's measure for dark lines: the maximum over `SCALES`, scaled to a peak of 1."""
    # Truncated filters respond a little to a constant, which a flat image would show as veins.
    centred = image - np.float32(image.mean())
    best = np.zeros(image.shape, np.float32)
    for scale in SCALES:
        hessian = apply_bank(centred, gaussian_derivatives(scale, first_order=False))
        blobness, energy = _shape_and_energy(hessian, mask)
        # Frangi's c is half the largest norm, so normalising by sigma^2 would have no effect.
        energy *= np.float32(-2 / max(energy.max(), 1e-12))
        _keep_best(best, cv2.exp(blobness, blobness), cv2.exp(energy, energy))
    return best / max(best.max(), np.float32(1e-12))


@kernel
def _shape_and_energy(hessian: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the exponent of Frangi's blob term, and the squared norm of the Hessian."""
    blobness, energy = empty(mask.shape, np.float32), empty(mask.shape, np.float32)
    half, gain = np.float32(0.5), np.float32(-0.5 / _BLOB_TOLERANCE**2)
    for y in range(len(mask)):
        fxx, fyy, fxy = hessian[0, y], hessian[1, y], hessian[2, y]
        for x in range(mask.shape[1]):
            mean, gap = half * (fxx[x] + fyy[x]), half * (fxx[x] - fyy[x])
            root = np.sqrt(gap * gap + fxy[x] * fxy[x])
            small, large = mean - root, mean + root
            ratio = small / large
            blobness[y, x] = gain * ratio * ratio if mean > 0 else np.float32(-50)
            energy[y, x] = (small * small + large * large) * mask[y, x]
    return blobness, energy


@kernel
def _keep_best(best: np.ndarray, lineness: np.ndarray, faintness: np.ndarray) -> None:
    for y in range(len(best)):
        for x in range(best.shape[1]):
            best[y, x] = max(best[y, x], lineness[y, x] * (np.float32(1) - faintness[y, x]))
