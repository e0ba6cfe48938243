"""A confidence interval for the EER. Pairs share people, so people are what is resampled."""

import weakref
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from fvtoolkit.evaluation.metrics import Performance
from fvtoolkit.evaluation.pairs import Comparisons, PairScores, Part

_REPLICATES = 200
_MOST_PAIRS = 10_000  # of each kind near the threshold; beyond that, a random sample stands in
_FEWEST_SUBJECTS = 5
# Every row of a table has the same pairs and the same draws.
_totals: weakref.WeakKeyDictionary[Comparisons, np.ndarray] = weakref.WeakKeyDictionary()


def eer_interval(
    pairs: Comparisons, scores: PairScores, performance: Performance, mated: Part | None = None
) -> tuple[float, float] | None:
    """The central 95% of the EERs of subjects drawn with replacement. None for a handful.

    A pair of two subjects counts as often as the product of their draws. Giving the `mated` part
    saves a pass over the scores.
    """
    count = int(pairs.subjects.max()) + 1
    if count < _FEWEST_SUBJECTS:
        return None
    rng = np.random.default_rng(0)
    draws = rng.multinomial(count, np.full(count, 1 / count), _REPLICATES).astype(np.float32)

    # Only the highest non-mated and the lowest mated scores can be on the wrong side of an EER.
    reach = min(5 * performance.eer + 0.01, 1)
    floor, fmr, _ = performance.at_fmr(reach)
    ceiling = performance.mated[: int(reach * len(performance.mated)) + 1].max(initial=floor)
    impostors = (p.take((p.scores >= floor) & ~p.mated) for p in pairs.scored(scores))
    mated = mated or pairs.mated_part(scores)
    genuine = mated.take(~(mated.scores > ceiling))
    kinds = ([genuine], len(genuine.scores)), (impostors, round(fmr * performance.non_mated_count))
    marks = np.unique(np.r_[floor, performance.mated[performance.mated <= ceiling], np.inf])
    marks = marks[marks >= floor]

    if pairs not in _totals:
        _totals[pairs] = _drawn_pairs(pairs, draws)
    rates = []
    for (parts, size), drawn in zip(kinds, _totals[pairs], strict=True):
        kept = _pick(parts, rng.choice(size, min(size, _MOST_PAIRS), replace=False))
        values = np.fmax(kept.scores, -np.inf)
        kept = kept.take(np.argsort(values))
        one, other = pairs.subjects[kept.probes], pairs.subjects[kept.references]
        weights = draws[:, one] * np.where(one == other, 1, draws[:, other])
        below = np.pad(weights.cumsum(axis=1), ((0, 0), (1, 0)))
        shares = below * size / max(len(values), 1) / np.maximum(drawn, 1)[:, None]
        rates.append((shares, np.searchsorted(np.sort(values), marks)))
    (missed, mated_below), (rejected, non_mated_below) = rates
    eers = [
        np.maximum(fnmr[mated_below], shares[-1] - shares[non_mated_below]).min()
        for fnmr, shares in zip(missed, rejected, strict=True)
    ]
    low, high = np.quantile(eers, [0.025, 0.975])
    return min(float(low), performance.eer), max(float(high), performance.eer)


def _drawn_pairs(pairs: Comparisons, draws: np.ndarray) -> np.ndarray:
    """How many mated, and how many non-mated, pairs each replicate has."""
    totals, shape = np.zeros((2, len(draws))), (draws.shape[1],) * 2
    for probes, references, mated in pairs.sides():
        for kind, chosen in enumerate((mated, ~mated)):
            places = pairs.subjects[probes[chosen]], pairs.subjects[references[chosen]]
            counts = csr_array((np.ones(len(places[0])), places), shape)
            totals[kind] += ((draws @ counts) * draws).sum(axis=1)
            totals[kind] += (draws - draws**2) @ counts.diagonal()
    return totals


def _pick(parts: Iterable[Part], positions: np.ndarray) -> Part:
    """The pairs that stand at these positions, if the parts were joined."""
    ordered, picked, start = np.sort(positions), [], 0
    for part in parts:
        stop = start + len(part.scores)
        picked.append(part.take(ordered[(start <= ordered) & (ordered < stop)] - start))
        start = stop
    return Part.join(picked).take(np.searchsorted(ordered, positions))
