"""Fusing vein maps, and reducing one to the patches that hold veins."""

from collections.abc import Sequence

import numpy as np

from fvtoolkit.errors import InputError


def majority_vote(maps: Sequence[np.ndarray] | np.ndarray, quorum: int | None = None) -> np.ndarray:
    """The pixels that at least `quorum` of the maps call a vein: by default, more than half."""
    shapes = {np.shape(veins) for veins in maps}
    if len(shapes) != 1 or () in shapes:
        raise InputError(f"A vote needs maps of one shape, not {sorted(shapes)}.")
    quorum = len(maps) // 2 + 1 if quorum is None else quorum
    if not 1 <= quorum <= len(maps):
        raise InputError(f"The quorum must be from 1 to the {len(maps)} voters, not {quorum}.")
    return np.asarray(maps, np.bool_).sum(axis=0, dtype=np.uint16) >= quorum


def patch_mask(veins: np.ndarray, p: int = 10, zeta: int | None = None) -> np.ndarray:
    """The p x p patches with at least `zeta` vein pixels (VPCFormer, Eq. 1 and 2).

    `zeta` is by default a quarter of a patch. Like a convolution with stride p, this drops the
    rows and columns that fill no whole patch.
    """
    veins = np.asarray(veins, np.bool_)
    if veins.ndim != 2 or not 1 <= p <= min(veins.shape):
        raise InputError(f"Patches of size {p} do not fit a map of shape {veins.shape}.")
    zeta = max(p * p // 4, 1) if zeta is None else zeta
    if not 1 <= zeta <= p * p:
        raise InputError(f"zeta must be from 1 to the {p * p} pixels of a patch, not {zeta}.")
    rows, columns = veins.shape[0] // p, veins.shape[1] // p
    patches = veins[: rows * p, : columns * p].reshape(rows, p, columns, p)
    return patches.sum(axis=1, dtype=np.uint32).sum(axis=2) >= zeta
