"""Putting scores of different sources on one scale (Jain, Nandakumar and Ross, 2005)."""

from collections.abc import Callable

import numpy as np

from fvtoolkit.errors import InputError, unknown

NORMALISATIONS = ("min-max", "z-score", "mad", "tanh")
_MAD_TO_DEVIATION = 1.4826


def fit_normalisation(
    name: str, scores: np.ndarray, mated: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """The map that development scores give. Only `tanh` looks at which of them are mated."""
    if name not in NORMALISATIONS:
        raise unknown("normalisation", name, NORMALISATIONS)
    known = scores[~np.isnan(scores) & (mated | (name != "tanh"))]
    if not len(known):
        raise InputError("Every development pair of one view or method has failed.")
    if name == "min-max":
        centre, spread = known.min(), np.ptp(known)
    elif name == "z-score":
        centre, spread = known.mean(), known.std()
    else:
        centre = np.median(known)
        spread = np.median(np.abs(known - centre))
    spread = spread or known.std() or 1
    if name == "tanh":
        return lambda each: (np.tanh(0.01 * (each - centre) / (_MAD_TO_DEVIATION * spread)) + 1) / 2
    return lambda each: (each - centre) / spread
