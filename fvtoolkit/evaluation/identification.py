"""Identification: searching all enrolled fingers for a probe."""

from dataclasses import dataclass

import numpy as np

from fvtoolkit.evaluation.metrics import OperatingPoint, evaluate
from fvtoolkit.evaluation.pairs import Pairing, Pairs, PairScores, Part, directions


@dataclass(frozen=True, eq=False)
class Searches:
    """A search for each probe whose finger is enrolled. A finger scores as its best reference."""

    ranks: np.ndarray  # of the probe's own finger; a tie counts against it, and a failure is inf
    own: np.ndarray  # the score of its own finger
    strangers: np.ndarray  # for every probe, the best score of any other finger

    def rate(self, rank: int) -> float:
        """The share of searches that have the right finger among the first `rank`."""
        return float(np.mean(self.ranks <= rank))

    def at_fpir(self, fpir: float) -> OperatingPoint:
        """Open-set search, with FPIR as `fmr` and FNIR at rank 1 as `fnmr`.

        Each probe also plays a stranger, by searching the gallery without its own finger.
        """
        return evaluate(np.where(self.ranks == 1, self.own, np.nan), self.strangers).at_fmr(fpir)


def search(
    pairs: Pairs | Pairing, scores: PairScores, mated: Part | None = None
) -> Searches | None:
    """None unless every probe was compared with every other enrolled finger.

    Giving the `mated` part saves a pass over the scores.
    """
    if (sides := pairs.search_sides()) is None:
        return None
    searching, gallery = sides
    mated = mated or pairs.mated_part(scores)

    # NaN marks a finger that was never compared, and -inf one whose comparisons all failed.
    own, strangers = np.full((2, len(pairs.samples)), np.nan, np.result_type(mated.scores, "f4"))
    for probes, _ in directions(pairs, mated.probes, mated.references):
        np.fmax.at(own, probes, np.fmax(mated.scores, -np.inf))

    # A bit for each probe and finger: whether that finger scores as well as the probe's own.
    rivals = np.zeros((len(searching), len(gallery) // 8 + 1), np.uint8)
    row = np.searchsorted(searching, np.arange(len(pairs.samples)))
    byte, bit = np.divmod(np.searchsorted(gallery, pairs.fingers), 8)
    flag = (1 << bit).astype(np.uint8)
    to_beat = np.where(own > -np.inf, own, np.nan)
    for part in pairs.scored(scores):
        values = np.where(part.mated, np.nan, part.scores)
        for probes, references in directions(pairs, part.probes, part.references):
            np.fmax.at(strangers, probes, values)
            beaten = np.flatnonzero(values >= to_beat[probes])
            others = references[beaten]
            np.bitwise_or.at(rivals, (row[probes[beaten]], byte[others]), flag[others])

    own, strangers = own[searching], strangers[searching]
    ranks = np.where(own > -np.inf, 1 + np.bitwise_count(rivals, out=rivals).sum(axis=1), np.inf)
    strangers[strangers == -np.inf] = np.nan
    enrolled = ~np.isnan(own)
    return Searches(ranks[enrolled], own[enrolled], strangers)
