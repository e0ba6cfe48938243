"""What DDBPD and LCMFC share: a learnt 6-bit code for each pixel, compared by block histograms.

The papers compare blocks in place. Here the probe is also moved, since fingers roll.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fvtoolkit.errors import require_within
from fvtoolkit.method import Arrays
from fvtoolkit.records import Finger
from fvtoolkit.subspace.chi_square import check_blocks, chi_square_distances
from fvtoolkit.subspace.pixels import PLAIN_PIXELS, SHAPE, SubspaceMethod


@dataclass(frozen=True)
class CodeMethod(SubspaceMethod):
    """A template holds `codes` as [types, rows, columns] and, for several types, their `shares`."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PLAIN_PIXELS}

    wavelength: float = 11.0
    block: int = 16
    max_shift: tuple[int, int] = (20, 8)  # rows and columns, either way

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("wavelength", self.wavelength, 3, 32)
        check_blocks(SHAPE, self.block, self.max_shift)

    def similarity(
        self, probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
    ) -> np.ndarray:
        slid, fixed = ([arrays["codes"] for arrays in side] for side in (probes, references))
        shares = probes[0].get("shares")
        return -chi_square_distances(slid, fixed, self.block, self.max_shift, shares, wanted)

    def by_finger(
        self, fingers: Sequence[Finger], labels: np.ndarray
    ) -> Iterator[tuple[np.ndarray, int]]:
        """Each capture's pixels and label, with the captures of a finger one after another."""
        for index in np.argsort(labels, kind="stable").tolist():
            yield self.pixels(fingers[index]), labels[index]


def binary_codes(vectors: np.ndarray, axes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Each pixel's code, whose bit k tells whether its vector lies beyond the mean along axis k."""
    projections = axes.astype(vectors.dtype) @ vectors.reshape(len(vectors), -1)
    bits = projections > (axes @ mean).astype(vectors.dtype)[:, None]
    values = 1 << np.arange(len(axes), dtype=np.uint8)
    return (bits * values[:, None]).sum(axis=0, dtype=np.uint8).reshape(vectors.shape[1:])
