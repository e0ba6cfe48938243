"""Enhanced maximum curvature with histograms of oriented gradients (HOG): a reconstruction."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fvtoolkit.core.method import Arrays, Method
from fvtoolkit.core.records import Finger
from fvtoolkit.core.settings import NameOrFunction
from fvtoolkit.handcrafted.emc import enhanced_strength
from fvtoolkit.handcrafted.hog import gradient_histograms
from fvtoolkit.handcrafted.inputs import image_and_mask
from fvtoolkit.preprocessing.enhancement import enhanced_surface, row_shading

_SEARCH = (3, 2)  # the greatest shift in rows and columns, in cells of eight pixels


@dataclass(frozen=True)
class EmcHog(Method):
    """The method `emc-hog`: HOG features of enhanced maximum curvature, and cosine similarity.

    As in Syarif et al. (2016), the template holds histograms of oriented gradients instead of a
    binary vein map. They are taken from the centre-line strength before it is thresholded. The
    matcher tries shifts of up to 24 rows and 16 columns, in steps of eight pixels. This is a
    reconstruction; `enhanced_maximum_curvature` has the paper's reference.

    Attributes
    ----------
    surface : {"cylinder", "ellipse", "flat"}
        The cross-section that is assumed when the finger is unrolled.
    sigma : float
        The scale of the curvature, in pixels of the 100 x 200 unrolled finger, from 0.5 to 64.
    enhancement : {"clahe", "none", "circular-gabor", "high-frequency-emphasis"} or callable
        What is done to the unrolled finger first. A function maps one 8-bit image to another.

    References
    ----------
    N. Dalal and B. Triggs, "Histograms of oriented gradients for human detection", in IEEE
    Conference on Computer Vision and Pattern Recognition (CVPR), vol. 1, pp. 886-893, 2005.
    DOI: 10.1109/CVPR.2005.177.
    """

    name = "emc-hog"
    family = "handcrafted"
    summary = "Enhanced maximum curvature (Syarif 2016) with HOG and the cosine"
    non_mated = (0.092, 0.022)

    surface: str = "cylinder"
    sigma: float = 2.0
    enhancement: NameOrFunction = "clahe"

    def describe(self, finger: Finger) -> Arrays:
        image = enhanced_surface(finger, self.surface, self.enhancement)
        strength = enhanced_strength(*image_and_mask(image, None), self.sigma)
        return {"hog": gradient_histograms(strength).astype(np.float16)}

    def similarity(
        self, probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
    ) -> np.ndarray:
        """Return the highest cosine of the overlapping blocks, over all shifts by whole cells."""
        probe_blocks, reference_blocks = (
            np.array([arrays["hog"] for arrays in side], np.float32)
            for side in (probes, references)
        )
        best = np.full(wanted.shape, -1, np.float32)
        for dy, dx in itertools.product(*(range(-reach, reach + 1) for reach in _SEARCH)):
            np.maximum(
                best,
                _overlap(probe_blocks, dy, dx) @ _overlap(reference_blocks, -dy, -dx).T,
                out=best,
            )
        return best


def _overlap(blocks: np.ndarray, dy: int, dx: int) -> np.ndarray:
    """Flatten the blocks that overlap at a shift into one unit vector for each template.

    Each row's mean is removed first, because it is much the same for all fingers.
    """
    _, rows, columns, _ = blocks.shape
    kept = blocks[:, max(dy, 0) : rows + min(dy, 0), max(dx, 0) : columns + min(dx, 0)]
    vectors = (kept - row_shading(kept, axis=2)).reshape(len(blocks), -1)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
