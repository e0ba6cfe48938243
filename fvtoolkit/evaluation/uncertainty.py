"""A confidence interval for the EER. Pairs share people, so people are what is resampled."""

import numpy as np

from fvtoolkit.evaluation.metrics import Performance
from fvtoolkit.evaluation.pairs import Pairs

_REPLICATES = 200
_MOST_PAIRS = 10_000  # of each kind near the threshold; beyond that, a random sample stands in
_FEWEST_SUBJECTS = 5


def eer_interval(
    pairs: Pairs, scores: np.ndarray, performance: Performance
) -> tuple[float, float] | None:
    """The central 95% of the EERs of subjects drawn with replacement. None for a handful.

    A pair of two subjects counts as often as the product of their draws.
    """
    count = int(pairs.subjects.max()) + 1
    if count < _FEWEST_SUBJECTS:
        return None
    rng = np.random.default_rng(0)
    draws = rng.multinomial(count, np.full(count, 1 / count), _REPLICATES).astype(np.float32)

    # Only the highest non-mated and the lowest mated scores can be on the wrong side of an EER.
    reach = min(5 * performance.eer + 0.01, 1)
    floor = performance.at_fmr(reach).threshold
    ceiling = performance.mated[: int(reach * len(performance.mated)) + 1].max(initial=floor)
    impostors = np.flatnonzero((scores >= floor) & ~pairs.mated)
    genuine = np.flatnonzero(pairs.mated)
    genuine = genuine[~(scores[genuine] > ceiling)]
    marks = np.unique(np.r_[floor, performance.mated[performance.mated <= ceiling], np.inf])
    marks = marks[marks >= floor]

    rates = []
    for positions, total in zip((genuine, impostors), pairs.subject_counts, strict=True):
        kept = rng.choice(positions, min(len(positions), _MOST_PAIRS), replace=False)
        values = np.fmax(scores[kept], -np.inf)
        kept = kept[np.argsort(values)]
        one, other = pairs.subjects[pairs.probes[kept]], pairs.subjects[pairs.references[kept]]
        weights = draws[:, one] * np.where(one == other, 1, draws[:, other])
        below = np.pad(weights.cumsum(axis=1), ((0, 0), (1, 0)))
        same = total.diagonal()
        drawn = ((draws @ total) * draws).sum(axis=1) + (draws - draws**2) @ same
        shares = below * len(positions) / max(len(kept), 1) / np.maximum(drawn, 1)[:, None]
        rates.append((shares[:, np.searchsorted(np.sort(values), marks)], shares[:, -1:]))
    (fnmr, _), (rejected, all_impostors) = rates
    eers = np.maximum(fnmr, all_impostors - rejected).min(axis=1)
    low, high = np.quantile(eers, [0.025, 0.975])
    return min(float(low), performance.eer), max(float(high), performance.eer)
