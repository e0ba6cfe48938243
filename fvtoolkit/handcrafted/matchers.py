"""Matchers for binary vein maps: Miura's overlap, and the Hamming distance."""

from collections.abc import Sequence

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.handcrafted.overlap import (
    Correlator,
    correlate,
    highest_count,
    lay_out_probe,
    locate_pixels,
    make_correlator,
)
from fvtoolkit.jit import inline, kernel

Maps = Sequence[np.ndarray] | np.ndarray
Shift = tuple[int, int]


def miura_match(reference: np.ndarray, probe: np.ndarray, max_shift: Shift = (18, 28)) -> float:
    """Miura's score, from 0 to 0.5, over shifts of up to `max_shift` (rows, columns).

    The reference loses a margin of `max_shift` and slides over the probe. At the place where most
    vein pixels coincide, their number is divided by the vein pixels of both sides.
    """
    return float(miura_scores([probe], [reference], max_shift)[0, 0])


def miura_scores(
    probes: Maps, references: Maps, max_shift: Shift, wanted: np.ndarray | None = None
) -> np.ndarray:
    """`miura_match` for every pair, or the `wanted` ones, as [probes, references]."""
    slid, centres, wanted = _stack(probes, references, max_shift, wanted)
    rows, columns = max_shift
    centres = centres[..., rows : centres.shape[2] - rows, columns : centres.shape[3] - columns]
    correlator = make_correlator(slid.shape[1:], (2 * rows + 1, 2 * columns + 1))
    return _miura(correlator, slid, *locate_pixels(correlator, centres.copy()), wanted)


def hamming_scores(
    probes: Maps, references: Maps, max_shift: Shift, wanted: np.ndarray | None = None
) -> np.ndarray:
    """One minus the least Hamming distance over shifts, each taken where the maps overlap."""
    slid, fixed, wanted = _stack(probes, references, max_shift, wanted)
    rows, columns = max_shift
    padded = np.pad(slid, ((0, 0), (0, 0), (rows, rows), (columns, columns)))
    correlator = make_correlator(padded.shape[1:], (2 * rows + 1, 2 * columns + 1))
    area = _overlap_counts(correlator, np.ones_like(fixed[:1]), 1)[0]
    return _hamming(
        correlator,
        padded,
        *locate_pixels(correlator, fixed),
        wanted,
        _overlap_counts(correlator, slid, 1),
        _overlap_counts(correlator, fixed, -1),
        area,
    )


def check_search(
    maps: Sequence[np.ndarray], pairs: tuple[int, int], max_shift: Shift, wanted: np.ndarray | None
) -> np.ndarray:
    """Refuse what a kernel would read out of bounds on. Returns `wanted` as kernels take it."""
    shapes = {np.shape(each) for each in maps}
    shape = shapes.pop() if len(shapes) == 1 and all(pairs) else ()
    if len(shape) != 2:
        raise InputError("Matching needs maps of one shape (rows, columns) on both sides.")
    if np.shape(max_shift) != (2,):
        raise InputError(f"max_shift is a pair (rows, columns), not {max_shift}.")
    if not all(0 <= 2 * shift < size for shift, size in zip(max_shift, shape, strict=True)):
        raise InputError(f"A shift of {max_shift} must be under half of the maps' shape {shape}.")
    return np.array(np.broadcast_to(True if wanted is None else wanted, pairs), np.bool_, order="C")


def _stack(
    probes: Maps, references: Maps, max_shift: Shift, wanted: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    wanted = check_search([*probes, *references], (len(probes), len(references)), max_shift, wanted)
    if not all(map(_is_binary, (*probes, *references))):
        raise InputError("Matching needs binary vein maps, not grey images. Extract veins first.")
    slid, fixed = (np.array(maps, np.bool_, order="C")[:, None] for maps in (probes, references))
    return slid, fixed, wanted


def _is_binary(veins: np.ndarray) -> bool:
    veins = np.asarray(veins)
    return veins.dtype == np.bool_ or bool(((veins == 0) | (veins == veins.max())).all())


@kernel
def _integral(veins: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(veins) + 1, veins.shape[1] + 1), np.int32)
    for y in range(len(veins)):
        row = 0
        for x in range(veins.shape[1]):
            row += veins[y, x]
            sums[y + 1, x + 1] = sums[y, x + 1] + row
    return sums


@inline
def _box(sums: np.ndarray, top: int, left: int, bottom: int, right: int) -> int:
    return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]


@kernel
def _miura(
    correlator: Correlator,
    probes: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    height = probes.shape[2] - correlator.shift_rows + 1
    width = probes.shape[3] - correlator.shift_columns + 1
    scores = np.zeros(wanted.shape)
    for probe in range(len(probes)):
        lay_out_probe(correlator, probes[probe])
        sums = _integral(probes[probe, 0])
        for reference in range(len(sizes)):
            if wanted[probe, reference] and sizes[reference]:
                correlate(correlator, offsets, starts[reference], sizes[reference])
                count, y, x = highest_count(correlator)
                under = _box(sums, y, x, y + height, x + width)
                scores[probe, reference] = count / (sizes[reference] + under)
    return scores


@kernel
def _overlap_counts(correlator: Correlator, maps: np.ndarray, side: int) -> np.ndarray:
    """Each map's set pixels within the overlap, laid out like the correlator's counts."""
    count, _, height, width = maps.shape
    totals = np.zeros((count, len(correlator.counts)), np.float32)
    for index in range(count):
        sums = _integral(maps[index, 0])
        for y in range(correlator.shift_rows):
            dy = side * (y - correlator.shift_rows // 2)
            for x in range(correlator.shift_columns):
                dx = side * (x - correlator.shift_columns // 2)
                box = _box(sums, max(dy, 0), max(dx, 0), height + min(dy, 0), width + min(dx, 0))
                totals[index, y * 8 * correlator.row_bytes + x] = box
    return totals


@kernel
def _hamming(
    correlator: Correlator,
    probes: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    wanted: np.ndarray,
    probe_counts: np.ndarray,
    reference_counts: np.ndarray,
    area: np.ndarray,
) -> np.ndarray:
    scores, counts = np.zeros(wanted.shape), correlator.counts
    for probe in range(len(probes)):
        lay_out_probe(correlator, probes[probe])
        if probe_counts[probe].max() == 0:  # agreeing on nothing but background is no match
            continue
        for reference in range(len(sizes)):
            if wanted[probe, reference] and sizes[reference]:
                correlate(correlator, offsets, starts[reference], sizes[reference])
                for at in range(len(area)):
                    either = probe_counts[probe, at] + reference_counts[reference, at]
                    counts[at] = np.float32(1) - (either - counts[at] - counts[at]) / area[at]
                scores[probe, reference] = highest_count(correlator)[0]
    return scores
