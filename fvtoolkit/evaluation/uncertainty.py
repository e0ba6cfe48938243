"""A bootstrap confidence interval for the equal error rate (EER).

Pairs that share a subject are not independent, so the bootstrap resamples subjects, not pairs.
"""

import weakref
from collections.abc import Iterable

import numpy as np

from fvtoolkit.evaluation.metrics import Performance
from fvtoolkit.evaluation.pairs import Comparisons, PairScores, Part

_REPLICATES = 200
_MAX_SAMPLED_PAIRS = 10_000  # of the mated, and of the non-mated, pairs near the threshold
_MIN_SUBJECTS = 5
_WEIGHTS_AT_ONCE = 512  # pairs of subjects
# The rows of a table share their pairs and their resamples, so the counts are computed only once.
_pair_counts: weakref.WeakKeyDictionary[Comparisons, np.ndarray] = weakref.WeakKeyDictionary()


def eer_interval(
    pairs: Comparisons, scores: PairScores, performance: Performance, mated: Part | None = None
) -> tuple[float, float] | None:
    """Return the 95% percentile interval of the EER, or None with fewer than five subjects."""
    if (eers := resampled_eers(pairs, scores, performance, mated)) is None:
        return None
    low, high = np.quantile(eers, [0.025, 0.975])
    return min(float(low), performance.eer), max(float(high), performance.eer)


def resampled_eers(
    pairs: Comparisons,
    scores: PairScores,
    performance: Performance,
    mated: Part | None = None,
    replicates: int = _REPLICATES,
) -> np.ndarray | None:
    """Give the EER of each resample. The resamples are the same for all scores of these pairs.

    Subjects are drawn with replacement. A pair is weighted by how often its subject was drawn or,
    if it has two subjects, by the product of their counts. Giving the `mated` part saves one pass
    over the scores.
    """
    count = int(pairs.subjects.max()) + 1
    if count < _MIN_SUBJECTS:
        return None
    rng = np.random.default_rng(0)
    draws = rng.multinomial(count, np.full(count, 1 / count), replicates).astype(np.float32)

    # Only the highest non-mated and the lowest mated scores can be errors near the EER threshold.
    reach = min(5 * performance.eer + 0.01, 1)
    floor, fmr, _ = performance.at_fmr(reach)
    ceiling = performance.mated[: int(reach * len(performance.mated)) + 1].max(initial=floor)
    high_non_mated = (p.take((p.scores >= floor) & ~p.mated) for p in pairs.scored(scores))
    mated = mated or pairs.mated_part(scores)
    low_mated = mated.take(~(mated.scores > ceiling))
    kinds = (
        ([low_mated], len(low_mated.scores)),
        (high_non_mated, round(fmr * performance.non_mated_count)),
    )
    thresholds = np.unique(np.r_[floor, performance.mated[performance.mated <= ceiling], np.inf])
    thresholds = thresholds[thresholds >= floor]

    if pairs not in _pair_counts or _pair_counts[pairs].shape[1] != replicates:
        _pair_counts[pairs] = _count_resampled_pairs(pairs, draws)
    rates = []
    for (parts, size), drawn in zip(kinds, _pair_counts[pairs], strict=True):
        kept = _pick(parts, rng.choice(size, min(size, _MAX_SAMPLED_PAIRS), replace=False))
        values = np.fmax(kept.scores, -np.inf)
        kept = kept.take(np.argsort(values))
        weights = _weights(draws, pairs.subjects[kept.probes], pairs.subjects[kept.references])
        below = np.pad(weights.cumsum(axis=1), ((0, 0), (1, 0)))
        shares = below * size / max(len(values), 1) / np.maximum(drawn, 1)[:, None]
        rates.append((shares, np.searchsorted(np.sort(values), thresholds)))
    (missed, mated_below), (rejected, non_mated_below) = rates
    eers = [
        np.maximum(fnmr[mated_below], shares[-1] - shares[non_mated_below]).min()
        for fnmr, shares in zip(missed, rejected, strict=True)
    ]
    return np.array(eers)


def _count_resampled_pairs(pairs: Comparisons, draws: np.ndarray) -> np.ndarray:
    """Count the mated and the non-mated pairs of each replicate, with shape (2, replicates)."""
    totals, subjects = np.zeros((2, len(draws))), draws.shape[1]
    # One number stands for a pair of subjects. It has 32 bits if they are enough, to sort quickly.
    numbers = pairs.subjects.astype(np.min_scalar_type(max(subjects**2, 2**16)))
    for probes, references, mated in pairs.sides():
        both = numbers[probes] * subjects + numbers[references]
        for total, chosen in zip(totals, (mated, ~mated), strict=True):
            distinct, counts = np.unique(both[chosen], return_counts=True)
            for start in range(0, len(counts), _WEIGHTS_AT_ONCE):
                some = slice(start, start + _WEIGHTS_AT_ONCE)
                total += _weights(draws, *np.divmod(distinct[some], subjects)) @ counts[some]
    return totals


def _weights(draws: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Say how often each replicate holds each pair, given the pairs' two subjects."""
    return draws[:, one] * np.where(one == other, 1, draws[:, other])


def _pick(parts: Iterable[Part], positions: np.ndarray) -> Part:
    """Take the pairs at `positions` in the concatenated parts, without concatenating them all."""
    ordered, picked, start = np.sort(positions), [], 0
    for part in parts:
        stop = start + len(part.scores)
        picked.append(part.take(ordered[(start <= ordered) & (ordered < stop)] - start))
        start = stop
    return Part.join(picked).take(np.searchsorted(ordered, positions))
