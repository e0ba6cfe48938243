"""Whether the best of many scores is a match."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fvtoolkit.gallery.calibration import Calibration


@dataclass(frozen=True)
class Decision:
    """The answer of `verify` or `identify`. It is true exactly if there is a match."""

    match: bool
    name: str | None  # of the match
    score: float | None  # the best one; None if nothing could be compared
    threshold: float  # what a match must exceed
    fmr: float  # the chance that a stranger is accepted, by any of the comparisons
    comparisons: int
    extrapolated: bool  # whether `fmr / comparisons` is below what the calibration measured

    def __bool__(self) -> bool:
        return self.match


def decide(
    scores: np.ndarray,
    trials: np.ndarray,
    names: Sequence[str],
    calibration: Calibration,
    fmr: float,
) -> Decision:
    """From what `search` returns, and the name of each reference.

    Every comparison gets an equal share of `fmr`. Their sum bounds the rate of the whole
    decision, however the comparisons depend on each other.
    """
    comparisons = int(trials.sum())
    share = fmr / max(comparisons, 1)
    threshold = calibration.threshold(share)
    best = float(scores.max(initial=-np.inf))
    match = best > threshold
    return Decision(
        match,
        names[int(scores.argmax()) % len(names)] if match else None,
        best if best > -np.inf else None,
        threshold,
        fmr,
        comparisons,
        share < calibration.supported_fmr,
    )
