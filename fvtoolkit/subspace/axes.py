"""Principal axes and eigenvectors, as unit rows with repeatable signs."""

import numpy as np

_NOISE = 1e-6  # an axis with less than this share of the greatest variance is float32's rounding


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """As rows, at most `count` leading right singular vectors. Subtract any mean beforehand."""
    if len(rows) >= rows.shape[1]:
        variances, axes = _leading(rows.T @ rows, count)
    else:
        variances, mixtures = _leading(rows @ rows.T, count)
        axes = mixtures.astype(rows.dtype) @ rows
    return with_fixed_signs(unit_rows(axes[variances > _NOISE * variances[0]]))


def leading_axes(matrix: np.ndarray, count: int) -> np.ndarray:
    """As rows, the eigenvectors of a symmetric matrix that have the highest eigenvalues."""
    return with_fixed_signs(_leading(matrix, count)[1])


def with_fixed_signs(axes: np.ndarray) -> np.ndarray:
    """Each row with its largest entry positive, since an eigensolver may return either sign."""
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays so."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


def _leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors.T[::-1][:count]
