"""Even Gabor filters and morphology (Kumar and Zhou, 2012): a reconstruction."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fvtoolkit.core.method import Arrays
from fvtoolkit.core.records import Finger
from fvtoolkit.errors import require_within
from fvtoolkit.handcrafted.fragments import drop_fragments
from fvtoolkit.handcrafted.inputs import image_and_mask
from fvtoolkit.handcrafted.map_scores import hamming_scores
from fvtoolkit.handcrafted.vein_maps import VeinMapMethod
from fvtoolkit.kernels.filters import Bank, Rows, filter_row, make_bank, prepare_rows
from fvtoolkit.kernels.jit import FLOATS, empty, kernel, larger, load, splat, store

ORIENTATIONS = 8
SIGMA_PER_WAVELENGTH = 0.39  # a bandwidth of 1.5 octaves
_PAIRS = ORIENTATIONS // 2 + 1  # the angles from 0 to 90 degrees; the rest are mirror images


@dataclass(frozen=True)
class Kumar(VeinMapMethod):
    """The method `kumar`: veins from Gabor filters and morphology, and the Hamming distance.

    Maps are compared by `hamming_scores` on every second row and column. This is a reconstruction
    of Kumar and Zhou (2012). See `gabor_veins` for the algorithm and the reference, and
    `VeinMapMethod` for the settings `surface` and `max_shift`.

    Attributes
    ----------
    wavelength : float
        The filters' wavelength, in pixels of the 100 x 200 unrolled finger, from 3 to 128.
    vein_share : float
        The greatest share of the finger that is marked as vein, from 0 to 1.
    """

    name = "kumar"
    summary = "Even Gabor filters and morphology (Kumar and Zhou 2012)"
    non_mated = (0.582, 0.011)
    # The Hamming distance counts shared background, so two cleared areas would seem to match.
    clears_clipped_areas = False

    wavelength: float = 10.0
    vein_share: float = 0.4

    def draw(self, finger: Finger) -> np.ndarray:
        return gabor_veins(self.enhanced(finger), None, self.wavelength, self.vein_share)

    def similarity(
        self, probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
    ) -> np.ndarray:
        # The veins are wide, so halving the resolution loses little and needs 1/16 of the work.
        probe_maps, reference_maps = (
            [arrays["veins"][::2, ::2] for arrays in side] for side in (probes, references)
        )
        rows, columns = self.max_shift
        return hamming_scores(probe_maps, reference_maps, (rows // 2, columns // 2), wanted)


def gabor_veins(
    image: np.ndarray,
    mask: np.ndarray | None = None,
    wavelength: float = 10,
    vein_share: float = 0.4,
) -> np.ndarray:
    """Extract veins at their full width with even Gabor filters and a top-hat transform.

    The strongest response over eight orientations goes through a top-hat. The highest values are
    marked as vein, and fragments of fewer than 30 pixels are removed. This is a reconstruction: the
    filters have a round envelope, and a fixed share of the finger is kept instead of applying
    Otsu's threshold.

    Parameters
    ----------
    image : ndarray, shape (rows, columns)
        A grey image with dark veins, on the scale 0 to 255 or as floats from 0 to 1.
    mask : ndarray of bool, shape (rows, columns), optional
        The finger's region. The default is the whole image.
    wavelength : float
        The filters' wavelength in pixels, from 3 to 128. It should be about twice a vein's width.
    vein_share : float
        The greatest share of the mask that is marked as vein, from 0 to 1.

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
    A. Kumar and Y. Zhou, "Human identification using finger images", IEEE Transactions on Image
    Processing, vol. 21, no. 4, pp. 2228-2244, 2012. DOI: 10.1109/TIP.2011.2171697.
    """
    image, mask = image_and_mask(image, mask)
    require_within("wavelength", wavelength, 3, 128)
    require_within("vein_share", vein_share, 0, 1)
    bank, means = _gabor_bank(wavelength)
    response = _strongest_valley(prepare_rows(image, bank), bank, means)[:, : image.shape[1]]
    peak = cv2.minMaxLoc(response, mask.view(np.uint8))[1]
    if peak < 0.01:  # rounding noise on a flat image
        return np.zeros(image.shape, np.bool_)
    levels = cv2.convertScaleAbs(response, alpha=255 / peak)
    ridges = cv2.morphologyEx(levels, cv2.MORPH_TOPHAT, top_hat_disc(wavelength))
    # Otsu's threshold can give sparse maps, whose background would match that of any finger.
    cumulative = cv2.calcHist([ridges], [0], mask.view(np.uint8), [256], [0, 256]).cumsum()
    threshold = int(np.searchsorted(cumulative, (1 - vein_share) * cumulative[-1]))
    return drop_fragments((ridges > threshold) & mask)


def top_hat_disc(wavelength: float) -> np.ndarray:
    """Return the top-hat's structuring element, a disc about one wavelength wide."""
    side = 2 * round(0.45 * wavelength) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


@functools.cache
def _gabor_bank(wavelength: float) -> tuple[Bank, np.ndarray]:
    """Return the separable parts of the Gabor filters, and each filter's response to a constant.

    With a round envelope, cos(ux + vy) = cos ux cos vy - sin ux sin vy gives two separable parts,
    and the mirrored orientation differs only in the sign between them. The last part is the
    envelope alone. It gives the local mean, with which the response to a constant is removed.
    """
    offset = np.arange(-round(wavelength), round(wavelength) + 1)
    envelope = np.exp(-0.5 * (offset / (SIGMA_PER_WAVELENGTH * wavelength)) ** 2)
    envelope /= envelope.sum()
    angles = np.arange(_PAIRS) * math.pi / ORIENTATIONS
    phase = 2 * math.pi / wavelength * offset
    down, along = np.outer(np.sin(angles), phase), np.outer(np.cos(angles), phase)
    down, along = (
        np.vstack([np.cos(part), np.sin(part[1:-1]), np.ones_like(phase)]) * envelope
        for part in (down, along)
    )
    means = down[:_PAIRS].sum(axis=1) * along[:_PAIRS].sum(axis=1)
    return make_bank(list(down), range(len(down)), list(along)), means.astype(np.float32)


@kernel
def _strongest_valley(rows: Rows, bank: Bank, means: np.ndarray) -> np.ndarray:
    """Return each pixel's strongest response to a dark line over all orientations, at least 0."""
    responses = rows.responses
    stride = responses.shape[1]
    strongest = empty((len(rows.padded), stride), np.float32)
    zero = splat(np.float32(0))
    for y in range(len(strongest)):
        filter_row(rows, bank, y)
        for x in range(0, rows.width, FLOATS):
            local_mean, best = load(responses, (len(responses) - 1) * stride + x), zero
            for pair in range(_PAIRS):
                valley = splat(means[pair]) * local_mean - load(responses, pair * stride + x)
                if 0 < pair < _PAIRS - 1:
                    odd = load(responses, (_PAIRS + pair - 1) * stride + x)
                    valley = valley + larger(odd, zero - odd)
                best = larger(best, valley)
            store(strongest, y * stride + x, best)
    return strongest
