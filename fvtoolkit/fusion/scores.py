"""Fusing the scores that several views or methods give the same pairs."""

from collections.abc import Callable, Sequence

import numpy as np

from fvtoolkit.errors import unknown

Scores = Sequence[np.ndarray]


def _mean(scores: Scores) -> np.ndarray:
    total, count = np.zeros_like(scores[0]), np.zeros_like(scores[0])
    for each in scores:
        present = ~np.isnan(each)
        np.add(total, each, out=total, where=present)
        count += present
    with np.errstate(invalid="ignore"):
        return np.divide(total, count, out=total)


def _highest(scores: Scores) -> np.ndarray:
    return np.fmax.reduce(scores)


RULES: dict[str, Callable[[Scores], np.ndarray]] = {"sum": _mean, "max": _highest}


def fuse_scores(scores: Scores, rule: str = "sum") -> np.ndarray:
    """One score per pair from those that are present; NaN only where all are NaN.

    `sum` is divided by the number present, so that a missing view does not lower a score.
    """
    if rule not in RULES:
        raise unknown("fusion rule", rule, RULES)
    arrays = [np.asarray(each) for each in scores]
    return RULES[rule]([a.astype(np.result_type(a, np.float32), copy=False) for a in arrays])
