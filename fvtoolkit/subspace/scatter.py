"""How the vectors of pixels vary within and between fingers, found in one pass over the images."""

from typing import NamedTuple

import numpy as np


class Scatter(NamedTuple):
    """`within` and `between` are means of d d', for differences d at one pixel of two images."""

    mean: np.ndarray
    covariance: np.ndarray
    within: np.ndarray  # zero if no finger has two images
    between: np.ndarray


class ScatterSums:
    """Running sums for a `Scatter`. Add each finger's images one after another."""

    def __init__(self) -> None:
        self._all, self._finger = _Group(), _Group()
        self._label: int | None = None
        self._within: np.ndarray | float = 0.0
        self._mated_pairs = 0

    def add(self, vectors: np.ndarray, label: int) -> None:
        """Take in one image's vectors, as [entries, rows, columns]."""
        if label != self._label:
            self._close_finger()
        self._label = label
        flat = vectors.reshape(len(vectors), -1).astype(np.float64)
        products = flat @ flat.T / flat.shape[1]
        self._all.add(flat, products)
        self._finger.add(flat, products)

    def scatter(self) -> Scatter:
        self._close_finger()
        everything = self._all
        mean = everything.total.mean(axis=1) / everything.count
        covariance = everything.products / everything.count - np.outer(mean, mean)
        between = everything.pair_sum() - self._within
        return Scatter(
            mean,
            covariance,
            np.zeros_like(covariance) + self._within / max(self._mated_pairs, 1),
            between / max(everything.pairs - self._mated_pairs, 1),
        )

    def _close_finger(self) -> None:
        if self._finger.pairs:
            self._within += self._finger.pair_sum()
            self._mated_pairs += self._finger.pairs
        self._finger = _Group()


class _Group:
    """Sums over some images, from which the sum over their pairs follows without listing them."""

    def __init__(self) -> None:
        self.count = 0
        self.total: np.ndarray = np.zeros(())
        self.products: np.ndarray = np.zeros(())

    def add(self, vectors: np.ndarray, products: np.ndarray) -> None:
        self.count += 1
        self.total = self.total + vectors
        self.products = self.products + products

    @property
    def pairs(self) -> int:
        return self.count * (self.count - 1) // 2

    def pair_sum(self) -> np.ndarray:
        return self.count * self.products - self.total @ self.total.T / self.total.shape[1]
