"""Remove small fragments from binary vein maps."""

import cv2
import numpy as np

from fvtoolkit.kernels.jit import empty, kernel, zeros

MIN_AREA = 30


def drop_fragments(veins: np.ndarray) -> np.ndarray:
    """Return the map without its 8-connected components of fewer than `MIN_AREA` pixels."""
    count, labels = cv2.connectedComponents(veins.view(np.uint8))
    return _in_large_pieces(labels.ravel(), count).reshape(veins.shape)


@kernel
def _in_large_pieces(labels: np.ndarray, count: int) -> np.ndarray:
    areas = zeros(count, np.int32)
    for label in labels:
        if label:
            areas[label] += 1
    kept = empty(len(labels), np.bool_)
    for index in range(len(labels)):
        kept[index] = areas[np.uint64(labels[index])] >= MIN_AREA
    return kept
