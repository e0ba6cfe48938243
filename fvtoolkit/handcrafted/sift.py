"""The method `sift`: keypoints of the vein pattern, matched with a geometric check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np

from fvtoolkit.core.method import Arrays, Method
from fvtoolkit.core.records import Finger
from fvtoolkit.core.settings import NameOrFunction, Role, within
from fvtoolkit.kernels.jit import empty, kernel
from fvtoolkit.preprocessing.enhancement import blurred, enhanced_surface, level_rows
from fvtoolkit.preprocessing.roi import ROI3_SHAPE

_BORDER = 6  # pixels; keypoints at the finger's edges are alike in all fingers
_SIZE = 4.0  # OpenCV describes a square of six times this many pixels
_REACH = 36, 48  # the greatest displacement of a keypoint, in rows and in columns
_AGREEMENT = 5.0  # pixels, within which two matches have the same displacement


@dataclass(frozen=True)
class Sift(Method):
    """The method `sift`: SIFT keypoints and descriptors, matched with a geometric check.

    Each keypoint of the probe is matched to the most similar one of the reference within reach. The
    score is the share of the probe's keypoints whose matches agree on one displacement. As the
    finger is aligned, all descriptors are upright and of one size. This is a reconstruction.

    Attributes
    ----------
    surface : {"cylinder", "ellipse", "flat"}
        The cross-section that is assumed when the finger is unrolled.
    enhancement : str or callable
        As for `VeinMapMethod`.
    keypoints : int
        The most keypoints that a template keeps.
    least_similarity : float
        The cosine of two descriptors below which they are no match.

    References
    ----------
    - D. G. Lowe, "Distinctive image features from scale-invariant keypoints", International Journal
      of Computer Vision, vol. 60, no. 2, pp. 91-110, 2004.
    - C. Kauba, J. Reissig and A. Uhl, "Pre-processing cascades and fusion in finger vein
      recognition", International Conference of the Biometrics Special Interest Group (BIOSIG),
      2014.
    """

    name = "sift"
    family = "handcrafted"
    summary = "SIFT keypoints with a geometric check"
    non_mated = (0.05, 0.017)

    surface: str = "cylinder"
    enhancement: NameOrFunction = "clahe"
    keypoints: Annotated[int, within(8, 1000)] = 96
    least_similarity: Annotated[float, within(0, 1), Role.MATCHER] = 0.7

    def describe(self, finger: Finger) -> Arrays:
        image = blurred(level_rows(enhanced_surface(finger, self.surface, self.enhancement)), 1.0)
        inside = np.pad(np.ones(np.subtract(image.shape, 2 * _BORDER), np.uint8), _BORDER)
        sift = cv2.SIFT.create(contrastThreshold=0.002, edgeThreshold=30)
        found = sorted(sift.detect(image, inside), key=lambda each: -each.response)
        places = list(dict.fromkeys((round(k.pt[1]), round(k.pt[0])) for k in found))[
            : self.keypoints
        ]
        upright = [cv2.KeyPoint(column, row, _SIZE, 0) for row, column in places]
        descriptors = sift.compute(image, upright)[1] if places else np.empty((0, 128))
        return {
            "places": np.array(places, np.uint8).reshape(-1, 2),
            "descriptors": descriptors.astype(np.uint8),
        }

    def half_turn(self, arrays: Arrays) -> Arrays:
        # A descriptor has 4 x 4 cells of 8 gradient directions.
        cells = arrays["descriptors"].reshape(-1, 16, 8)
        return {
            "places": (np.subtract(ROI3_SHAPE, 1) - arrays["places"]).astype(np.uint8),
            "descriptors": np.roll(cells[:, ::-1], 4, axis=2).reshape(-1, 128),
        }

    def similarity(
        self, probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
    ) -> np.ndarray:
        scores = np.zeros(wanted.shape, np.float32)
        others = [(each["places"].astype(np.int32), _unit_descriptors(each)) for each in references]
        for row, probe in enumerate(probes):
            places, descriptors = probe["places"].astype(np.int32), _unit_descriptors(probe)
            for column in np.flatnonzero(wanted[row]):
                other_places, other_descriptors = others[column]
                cosines = descriptors @ other_descriptors.T
                agreeing = agreeing_matches(cosines, places, other_places, self.least_similarity)
                scores[row, column] = agreeing / self.keypoints
        return scores


def _unit_descriptors(arrays: Arrays) -> np.ndarray:
    descriptors = arrays["descriptors"].astype(np.float32)
    return descriptors / (np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-6)


@kernel
def agreeing_matches(
    cosines: np.ndarray, places: np.ndarray, others: np.ndarray, least_similarity: float
) -> float:
    """Count the matches that agree best on a displacement, each by how closely it agrees."""
    shifts, count = empty((len(places), 2), np.float32), 0
    for one in range(len(places)):
        best, match = least_similarity, -1
        for other in range(len(others)):
            if (
                cosines[one, other] > best
                and abs(others[other, 0] - places[one, 0]) <= _REACH[0]
                and abs(others[other, 1] - places[one, 1]) <= _REACH[1]
            ):
                best, match = cosines[one, other], other
        if match >= 0:
            shifts[count, 0] = others[match, 0] - places[one, 0]
            shifts[count, 1] = others[match, 1] - places[one, 1]
            count += 1
    most = 0.0
    for one in range(count):
        votes = 0.0
        for other in range(count):
            rows, columns = shifts[other, 0] - shifts[one, 0], shifts[other, 1] - shifts[one, 1]
            votes += max(1 - (rows * rows + columns * columns) / (2 * _AGREEMENT**2), 0)
        most = max(most, votes)
    return most
