"""The rows of one fold: each method in each view, and the fusions of both."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fvtoolkit.evaluation.fitted_fusion import Fusion
from fvtoolkit.evaluation.pairs import Pairing
from fvtoolkit.fusion.scores import fuse_scores
from fvtoolkit.method import Method
from fvtoolkit.pipeline.scoring import Scorer

FUSED = "fused"


class Row(NamedTuple):
    methods: Sequence[Method]
    views: Sequence[str]
    scores: np.ndarray
    development: np.ndarray | None


@dataclass(frozen=True)
class RowMaker:
    scorer: Scorer
    test: Pairing
    development: Pairing | None  # for a fusion that is fitted
    slot: str
    fusion: Fusion | None
    enrol_views: Sequence[str]

    def rows(self, methods: Sequence[Method], views: Sequence[str], subsets: bool) -> Iterator[Row]:
        """Fused rows follow their parts, so the last row is the most complete."""
        sizes = range(2 if subsets else max(len(views), 2), len(views) + 1) if self.fusion else ()
        complete = []
        for method in methods:
            if method.joint_views:  # its templates stand under the first of them
                first = self._single(method, method.joint_views[0])
                complete.append(first._replace(views=method.joint_views))
                yield complete[-1]
                continue
            singles = [self._single(method, view) for view in views]
            yield from singles
            row = singles[0]
            for parts in (p for size in sizes for p in itertools.combinations(singles, size)):
                row = self._fuse(parts, [method], [part.views[0] for part in parts])
                yield row
            complete.append(row)
        if self.fusion and len(methods) > 1:
            yield self._fuse([self._on_one_scale(row) for row in complete], methods, views)

    def _single(self, method: Method, view: str) -> Row:
        def scores(pairing: Pairing, role: str) -> np.ndarray:
            return self.scorer.scores(method, pairing, view, self.enrol_views, self.slot + role)

        development = scores(self.development, "development") if self.development else None
        return Row([method], [view], scores(self.test, "test"), development)

    def _on_one_scale(self, row: Row) -> Row:
        """Without development pairs, a method's own figures for non-mated scores serve."""
        mean, deviation = row.methods[0].score_scale
        return row if self.development else row._replace(scores=(row.scores - mean) / deviation)

    def _fuse(self, parts: Sequence[Row], methods: Sequence[Method], views: Sequence[str]) -> Row:
        assert self.fusion is not None
        scores = [part.scores for part in parts]
        if self.development is None:
            return Row(methods, views, fuse_scores(scores, self.fusion.rule), None)
        known = [part.development for part in parts if part.development is not None]
        fused = (
            self.fusion.fuse(side, known, self.development.pairs.mated) for side in (scores, known)
        )
        return Row(methods, views, *fused)
