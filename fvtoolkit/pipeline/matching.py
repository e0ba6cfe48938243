"""`fvtool match`: score a protocol's pairs for each method and view, and fuse them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fvtoolkit.errors import InputError, unknown
from fvtoolkit.evaluation.protocols import Pairing, pair_samples
from fvtoolkit.evaluation.results import Evaluation, summarise
from fvtoolkit.evaluation.score_files import write_scores
from fvtoolkit.fusion.scores import RULES, fuse_scores
from fvtoolkit.method import Method
from fvtoolkit.pipeline.parallel import Runner
from fvtoolkit.pipeline.scoring import Paths, score_pairs
from fvtoolkit.records import natural_key, samples_of
from fvtoolkit.workspace import OK, Outcome, Workspace

FUSED = "fused"


def match(
    workspace: Workspace,
    methods: Sequence[str] = (),
    *,
    protocol: str | None = None,
    fusion: str | None = None,
    views: Sequence[str] = (),
    enrol_views: Sequence[str] = (),
    scores_file: Path | None = None,
    runner: Runner = Runner(),
) -> Evaluation:
    """Error rates for each method (by default all that have templates) and view, best first.

    `fusion` adds a row over the views of each method, and one over all methods. A probe's view is
    compared with the same view of the reference, or with all its `enrol_views`, keeping the best.
    """
    if fusion is not None and fusion not in RULES:
        raise unknown("fusion rule", fusion, RULES)
    outcomes = workspace.outcomes()
    names = list(dict.fromkeys(name.lower() for name in methods)) or workspace.method_names()
    if not names:
        raise InputError(f"{workspace.folder} has no templates yet. Run 'fvtool templates' first.")
    recognisers = [workspace.current_method(name, outcomes) for name in names]
    pairing = pair_samples(samples_of(workspace.captures), protocol)
    paths = _paths_by_view(workspace, outcomes, pairing)
    for view in (*views, *enrol_views):
        if view not in paths:
            raise unknown("view", view, paths)
    views = list(dict.fromkeys(views)) or list(paths)
    if scores_file and (len(names) > 1 or (len(views) > 1 and not fusion)):
        raise InputError(
            "A score file holds one row of the table: name one --method and, "
            "where there are several views, one --view or a --fusion."
        )

    scorer = _Scorer(workspace, outcomes, pairing, paths, enrol_views, runner)
    results = []
    for method, view, scores in scorer.rows(recognisers, views, fusion):
        good = [paths[each] for each in (views if view == FUSED else [view])]
        failed = float(np.mean([not any(sample) for sample in zip(*good, strict=True)]))
        results.append(summarise(method, view, pairing, scores, failed))
    if scores_file:
        write_scores(scores_file, pairing, scores)

    settings = {"protocol": pairing.protocol, "fusion": fusion, "enrolled views": enrol_views}
    return Evaluation(
        results=sorted(results, key=lambda result: (result.eer, result.view != FUSED)),
        settings={name: value for name, value in settings.items() if value},
        methods={method.name: method.settings for method in recognisers},
        fingers=int(pairing.fingers.max()) + 1,
        samples=len(pairing.samples),
        failures={path: each.status for path, each in outcomes.items() if each.status != OK},
    )


def _paths_by_view(
    workspace: Workspace, outcomes: Mapping[str, Outcome], pairing: Pairing
) -> dict[str, Paths]:
    good = {(c.sample, c.view): c.path for c in workspace.captures if outcomes[c.path].status == OK}
    views = sorted({capture.view for capture in workspace.captures}, key=natural_key)
    return {view: [good.get((sample, view)) for sample in pairing.samples] for view in views}


@dataclass(frozen=True)
class _Scorer:
    workspace: Workspace
    outcomes: Mapping[str, Outcome]
    pairing: Pairing
    paths: Mapping[str, Paths]
    enrol_views: Sequence[str]
    runner: Runner

    def rows(
        self, methods: Sequence[Method], views: Sequence[str], fusion: str | None
    ) -> Iterator[tuple[str, str, np.ndarray]]:
        """The method, the view and the scores of each row. Fused rows follow their parts."""
        overall = FUSED if len(views) > 1 else views[0]
        standardised = []
        for method in methods:
            by_view = [self._view_scores(method, view) for view in views]
            yield from ((method.name, *row) for row in zip(views, by_view, strict=True))
            if fusion:
                fused = fuse_scores(by_view, fusion)
                if len(views) > 1:
                    yield method.name, FUSED, fused
                mean, deviation = method.non_mated
                standardised.append((fused - mean) / deviation)
        if fusion and len(methods) > 1:
            yield FUSED, overall, fuse_scores(standardised, fusion)

    def _view_scores(self, method: Method, view: str) -> np.ndarray:
        keys = self.workspace.template_keys(method, self.outcomes)
        scores = []
        for enrolled in self.enrol_views or [view]:
            title = " ".join(dict.fromkeys([method.name, view, enrolled])).strip()
            sides = self.paths[view], self.paths[enrolled]
            scores.append(
                score_pairs(self.workspace, method, keys, self.pairing, *sides, title, self.runner)
            )
        return fuse_scores(scores, "max")
