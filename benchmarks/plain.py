"""The peers: the same steps written plainly with NumPy, OpenCV and scikit-image."""

import math

import cv2
import numpy as np
from skimage.morphology import remove_small_objects

from fvtoolkit.handcrafted import emc, kumar
from fvtoolkit.handcrafted.fragments import MIN_AREA


def miura_scores(
    probes: list[np.ndarray], references: list[np.ndarray], shift: tuple[int, int]
) -> np.ndarray:
    rows, columns = shift
    centres = [each[rows:-rows, columns:-columns].astype(np.float32) for each in references]
    sizes, (height, width) = [centre.sum() for centre in centres], centres[0].shape
    scores = np.empty((len(probes), len(references)))
    for i, probe in enumerate(probes):
        floats, sums = probe.astype(np.float32), cv2.integral(probe.view(np.uint8))
        for j, centre in enumerate(centres):
            counts = np.rint(cv2.matchTemplate(floats, centre, cv2.TM_CCORR)).T
            x, y = divmod(counts.argmax(), counts.shape[1])
            under = (
                sums[y + height, x + width] - sums[y, x + width] - sums[y + height, x] + sums[y, x]
            )
            scores[i, j] = counts[x, y] / (sizes[j] + under)
    return scores


def gabor_veins(image: np.ndarray, wavelength: int = 10) -> np.ndarray:
    size, sigma = (2 * wavelength + 1,) * 2, kumar.SIGMA_PER_WAVELENGTH * wavelength
    envelope = cv2.getGaborKernel(size, sigma, 0, 1e9, 1, 0, cv2.CV_32F)
    inverted, response = -image.astype(np.float32), np.zeros(image.shape, np.float32)
    for angle in np.arange(kumar.ORIENTATIONS) * math.pi / kumar.ORIENTATIONS:
        gabor = cv2.getGaborKernel(size, sigma, angle, wavelength, 1, 0, cv2.CV_32F)
        gabor -= envelope * gabor.sum() / envelope.sum()
        filtered = cv2.filter2D(inverted, -1, gabor, borderType=cv2.BORDER_REPLICATE)
        np.maximum(response, filtered, out=response)
    levels = cv2.convertScaleAbs(response, alpha=255 / float(response.max()))
    ridges = cv2.morphologyEx(levels, cv2.MORPH_TOPHAT, kumar.top_hat_disc(wavelength))
    veins = ridges > np.quantile(ridges, 0.6)
    return remove_small_objects(veins, max_size=MIN_AREA - 1, connectivity=2)


def enhanced_maximum_curvature(image: np.ndarray) -> np.ndarray:
    """OpenCV's separable filters stand in for scikit-image's `frangi`, which is slower."""
    image = image.astype(np.float32) / 255
    best = np.zeros_like(image)
    for sigma in emc.SCALES:
        fxx, fyy, fxy = _derivatives(image - image.mean(), sigma, [(2, 0), (0, 2), (1, 1)])
        mean, root = (fxx + fyy) / 2, cv2.magnitude((fxx - fyy) / 2, fxy)
        small, large = mean - root, np.maximum(mean + root, 1e-12)
        energy = small**2 + large**2
        measure = np.exp(-2 * (small / large) ** 2) * (1 - np.exp(-2 * energy / energy.max()))
        np.maximum(best, measure * (mean > 0), out=best)
    return _maximum_curvature(image - emc.DEEPENING * best / best.max(), 2)


def _derivatives(
    image: np.ndarray, sigma: float, orders: list[tuple[int, int]]
) -> list[np.ndarray]:
    x = np.arange(-math.ceil(4 * sigma), math.ceil(4 * sigma) + 1) / sigma
    taps = np.array([x**0, x / sigma, (x**2 - 1) / sigma**2]) * np.exp(-(x**2) / 2)
    taps /= math.sqrt(2 * math.pi) * sigma
    border = cv2.BORDER_REPLICATE
    return [cv2.sepFilter2D(image, -1, taps[a], taps[b], borderType=border) for a, b in orders]


def _maximum_curvature(image: np.ndarray, sigma: float) -> np.ndarray:
    fx, fy, fxx, fyy, fxy = _derivatives(image, sigma, [(1, 0), (0, 1), (2, 0), (0, 2), (1, 1)])
    height, width = image.shape
    steps, pitch = ((0, 1), (1, 0), (1, 1), (1, -1)), width + 1
    votes = np.zeros((height + 2) * (pitch + 1) + pitch, np.float32)
    for dy, dx in steps:
        norm = dy * dy + dx * dx
        stretch = 1 + (dx * fx + dy * fy) ** 2 / norm
        bend = (dx * dx * fxx + 2 * dx * dy * fxy + dy * dy * fyy) / norm
        # With a blank column added, a scan line is every `step`-th value of the flat image.
        flat = np.pad(bend / (stretch * np.sqrt(stretch)), ((0, 0), (0, 1))).ravel()
        step = dy * pitch + dx
        rows = len(flat) // step + 2
        line = np.pad(flat, (0, rows * step - len(flat))).reshape(rows, step).T.ravel()
        starts, ends = np.flatnonzero(np.diff(line > 1e-8, prepend=False)).reshape(-1, 2).T
        peaks = np.maximum.reduceat(line, starts)
        hits = starts[0] + np.flatnonzero(
            line[starts[0] :] == peaks.repeat(np.diff(starts, append=len(line)))
        )
        at = hits[np.searchsorted(hits, starts)]
        votes[at % rows * step + at // rows] += peaks * (ends - starts)

    votes = votes[: height * pitch].reshape(height, pitch)
    strength = np.zeros_like(image)
    inner = strength[2:-3, 2:-3]
    for dy, dx in steps:
        a, b, c, d = (
            votes[2 + k * dy : height - 3 + k * dy, 2 + k * dx : width - 3 + k * dx]
            for k in (1, 2, -1, -2)
        )
        np.maximum(inner, np.minimum(np.maximum(a, b), np.maximum(c, d)), out=inner)
    return strength > np.median(strength[strength > 0])
