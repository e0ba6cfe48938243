"""Histograms of oriented gradients (Dalal and Triggs 2005), with no interpolation between bins."""

import numpy as np

from fvtoolkit.kernels.jit import kernel, zeros

_CELL = 8  # pixels
_BINS = 9
_CLIP = 0.2
_BORDERS = np.arange(1, _BINS) * np.pi / _BINS


def gradient_histograms(image: np.ndarray) -> np.ndarray:
    """Return the 36 bins of each block of 2 x 2 cells, normalised by L2-Hys."""
    cells = _cell_histograms(image, np.cos(_BORDERS), np.sin(_BORDERS))
    blocks = np.dstack([cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]])
    return _unit(np.minimum(_unit(blocks), _CLIP))


def _unit(blocks: np.ndarray) -> np.ndarray:
    return blocks / np.sqrt(np.vecdot(blocks, blocks)[..., None] + 1e-10)


@kernel
def _cell_histograms(image: np.ndarray, cosines: np.ndarray, sines: np.ndarray) -> np.ndarray:
    rows, columns = image.shape
    cells = zeros((rows // _CELL, columns // _CELL, _BINS), np.float64)
    for y in range(cells.shape[0] * _CELL):
        for x in range(cells.shape[1] * _CELL):
            dy = float(image[y + 1, x] - image[y - 1, x]) if 0 < y < rows - 1 else 0.0
            dx = float(image[y, x + 1] - image[y, x - 1]) if 0 < x < columns - 1 else 0.0
            # Orientations are unsigned. Counting the bin borders below one avoids an arctangent.
            across, down = dx * np.sign(dy) if dy else abs(dx), abs(dy)
            passed = 0
            for border in range(_BINS - 1):
                passed += down * cosines[border] >= across * sines[border]
            cells[y // _CELL, x // _CELL, passed] += np.sqrt(dx * dx + dy * dy) / _CELL**2
    return cells
