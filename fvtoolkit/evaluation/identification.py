"""Identification: searching all enrolled fingers for a probe."""

from dataclasses import dataclass

import numpy as np

from fvtoolkit.evaluation.metrics import OperatingPoint, evaluate
from fvtoolkit.evaluation.pairs import CHUNK, Pairs


@dataclass(frozen=True, eq=False)
class Searches:
    """A search for each probe whose finger is enrolled. A finger scores as its best reference."""

    ranks: np.ndarray  # of the probe's own finger; a tie counts against it, and a failure is inf
    own: np.ndarray  # the score of its own finger
    strangers: np.ndarray  # for every probe, the best score of any other finger
    gallery_size: int

    def rate(self, rank: int) -> float:
        """The share of searches that have the right finger among the first `rank`."""
        return float(np.mean(self.ranks <= rank))

    def at_fpir(self, fpir: float) -> OperatingPoint:
        """Open-set search, with FPIR as `fmr` and FNIR at rank 1 as `fnmr`.

        Each probe also plays a stranger, by searching the gallery without its own finger.
        """
        return evaluate(np.where(self.ranks == 1, self.own, np.nan), self.strangers).at_fmr(fpir)


def search(pairs: Pairs, scores: np.ndarray) -> Searches | None:
    """None unless every probe was compared with every other enrolled finger."""
    directions = [(pairs.probes, pairs.references), (pairs.references, pairs.probes)]
    directions = directions[: 1 + pairs.symmetric]
    is_probe, is_reference = np.zeros((2, len(pairs.samples)), np.bool_)
    for probes, references in directions:
        is_probe[probes] = is_reference[references] = True
    gallery = np.unique(pairs.fingers[is_reference])
    count = int(is_probe.sum())
    if count * (len(gallery) - 1) > len(directions) * len(scores):
        return None

    # NaN marks a finger that was never compared, and -inf one whose comparisons all failed.
    best = np.full((count, len(gallery)), np.nan, scores.dtype)
    row_start = (np.cumsum(is_probe) - 1) * len(gallery)
    column = np.searchsorted(gallery, pairs.fingers)
    for start in range(0, len(scores), CHUNK):
        chunk = slice(start, start + CHUNK)
        values = np.fmax(scores[chunk], -np.inf)
        for probes, references in directions:
            np.fmax.at(best.ravel(), row_start[probes[chunk]] + column[references[chunk]], values)

    is_own = np.equal.outer(pairs.fingers[is_probe], gallery)
    if np.isnan(best[~is_own]).any():
        return None
    own = np.fmax.reduce(np.where(is_own, best, np.nan), axis=1)
    others = np.where(is_own, -np.inf, best)
    ranks = np.where(own > -np.inf, 1 + np.sum(others >= own[:, None], axis=1), np.inf)
    strangers, enrolled = others.max(axis=1), ~np.isnan(own)
    strangers[strangers == -np.inf] = np.nan
    return Searches(ranks[enrolled], own[enrolled], strangers, len(gallery))
