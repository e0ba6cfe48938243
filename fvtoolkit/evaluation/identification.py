"""Closed-set identification: is the best match of a probe its own finger?"""

import numpy as np

from fvtoolkit.evaluation.protocols import Pairing


def rank_one(pairing: Pairing, scores: np.ndarray) -> float | None:
    """The share of probes with an enrolled finger whose best score is a mated one.

    A tie or a failed capture is a miss. Under `all`, each sample is searched among the others.
    `fvc` scores too few pairs for a search, and gives None.
    """
    if pairing.protocol == "fvc":
        return None
    count = len(pairing.samples)
    best = np.full((2, count), -np.inf)  # mated, non-mated
    enrolled = np.zeros(count, np.bool_)
    for block in pairing.blocks():
        matrix = np.full(block.wanted.shape, -np.inf, scores.dtype)
        matrix[block.wanted] = scores[block.span]
        kinds = np.where(block.mated, matrix, -np.inf), np.where(block.mated, -np.inf, matrix)
        searches = [(1, block.probes), (0, pairing.references)][: 1 + pairing.symmetric]
        for axis, searched in searches:
            enrolled[searched] |= (block.mated & block.wanted).any(axis)
            for so_far, kind in zip(best, kinds, strict=True):
                so_far[searched] = np.fmax(so_far[searched], np.fmax.reduce(kind, axis))
    return float(np.mean(best[0, enrolled] > best[1, enrolled]))
