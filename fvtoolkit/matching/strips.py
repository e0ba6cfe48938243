"""The matcher for strips: sign codes that are true to scale and of any length.

The coarse search in `strip_search.py` proposes a few placements of the reference on the probe. The
fine comparison in `strip_comparison.py` scores each, and the best counts.

The score is the surplus of agreeing bits over the square root of the number compared, so that
chance gives about the same scores at any overlap, and a small overlap is weak evidence.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fvtoolkit.core.template import PackedTemplates
from fvtoolkit.kernels.jit import BYTES, kernel, load, store
from fvtoolkit.matching.strip_comparison import Work, compare, make_work, place_probe
from fvtoolkit.matching.strip_records import (
    ANCHORS,
    HEADER,
    PART,
    ROWS,
    checked_arrays,
    column_words,
    pack_strips,
    pooled,
    record_size,
)
from fvtoolkit.matching.strip_search import (
    Search,
    lay_out_probe,
    make_search,
    search,
    skim,
    take_peak,
)

Code = Mapping[str, np.ndarray]

_PLACEMENTS = 4  # from the coarse search, that get a fine comparison


class Alignment(NamedTuple):
    """The result of one comparison. The reference's cell (y, x) lies on (y + down, x + along)."""

    score: float
    down: np.ndarray  # for each part of the reference
    along: np.ndarray


def match_strips(
    probes: Sequence[Code], references: Sequence[Code], wanted: np.ndarray
) -> np.ndarray:
    """Score the `wanted` pairs of codes, as an array of shape (probes, references)."""
    return match_packed(probes, pack_strips(references), wanted)


def match_packed(
    probes: Sequence[Code], references: PackedTemplates, wanted: np.ndarray
) -> np.ndarray:
    """Do what `match_strips` does, for references from `pack_strip`."""
    scores, state, work = np.full(wanted.shape, -np.inf, np.float32), make_search(), make_work()
    for probe, row, chosen in zip(probes, scores, wanted, strict=True):
        chosen = np.flatnonzero(chosen)
        for _, signs, valid in _windows(probe) if len(chosen) else ():
            found = _match(state, work, signs, valid, references.data, references.spans[chosen])
            row[chosen] = np.maximum(row[chosen], found)
    return scores


def coarse_scores(probe: Code, references: PackedTemplates, anchors: int) -> np.ndarray:
    """Score every reference by the coarse search alone, on its strongest `anchors`."""
    state, numbers, found = make_search(), references.data.view(np.uint16), []
    for _, signs, valid in _windows(probe):
        lay_out_probe(state, pooled(signs, valid))
        found.append(skim(state, valid.shape[1] // 2, numbers, references.spans, anchors))
    return np.max(found, axis=0)


def align(probe: Code, reference: Code) -> Alignment:
    """Compare one pair, and say where each part of the reference lies on the probe."""
    state, work, packed, alignments = make_search(), make_work(), pack_strips([reference]), []
    parts = -(-reference["valid"].shape[1] // PART)
    for top, signs, valid in _windows(probe):
        (score,) = _match(state, work, signs, valid, packed.data, packed.spans)
        down, along = work.best_path[:parts].T.copy()
        alignments.append(Alignment(float(score), down + top, along))
    return max(alignments, key=lambda each: each.score)


def _windows(probe: Code) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Cut a merged probe into overlapping windows of the 48 rows that the kernels take."""
    signs, valid = checked_arrays(probe)
    spare = len(valid) - ROWS
    tops = np.linspace(0, spare, round(spare / 24) + 1) if spare > 12 else [spare / 2]
    return [
        (top, signs[:, top : top + ROWS].copy(), valid[top : top + ROWS].copy())
        for top in map(int, tops)
    ]


def _match(
    state: Search,
    work: Work,
    signs: np.ndarray,
    valid: np.ndarray,
    data: np.ndarray,
    spans: np.ndarray,
) -> np.ndarray:
    lay_out_probe(state, pooled(signs, valid))
    place_probe(work, column_words(signs, valid)[0])
    scores = np.full(len(spans), -np.inf, np.float32)
    records = data.view(np.uint16), data.view(np.uint64)
    _score_placements(state, work, valid.shape[1], *records, spans, scores)
    return scores


@kernel
def _score_placements(
    state: Search,
    work: Work,
    probe_columns: int,
    numbers: np.ndarray,
    words: np.ndarray,
    spans: np.ndarray,
    scores: np.ndarray,
) -> None:
    for index in range(len(spans)):
        start = spans[index, 0]
        rows, columns = record_size(numbers, start, spans[index, 1])
        search(state, probe_columns // 2, numbers, start // 2)
        first = (start + 2 * (HEADER + ANCHORS)) // 8
        for _ in range(_PLACEMENTS):
            down, along = take_peak(state, probe_columns // 2, rows, columns)
            score = compare(work, probe_columns, words, first, rows, columns, down, along)
            if score > scores[index]:
                scores[index] = score
                for at in range(0, work.path.size, BYTES // 8):
                    store(work.best_path, at, load(work.path, at))
