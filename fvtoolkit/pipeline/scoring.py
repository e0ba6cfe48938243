"""The scores of a workspace's templates for the pairs of a protocol, kept between runs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fvtoolkit.evaluation.pairs import Block, Pairing
from fvtoolkit.fusion.scores import fuse_scores
from fvtoolkit.method import GalleryMethod, Method
from fvtoolkit.pipeline.parallel import Runner
from fvtoolkit.records import Sample, views_of
from fvtoolkit.store import Store, key_of
from fvtoolkit.template import Template
from fvtoolkit.workspace import Workspace


class Scorer:
    """Scores by method and view. A pair with a side that has no good capture gets NaN."""

    def __init__(self, workspace: Workspace, runner: Runner) -> None:
        self.workspace, self.runner = workspace, runner
        self.outcomes = workspace.outcomes()
        self.views = views_of(workspace.captures)
        good = (capture for capture in workspace.captures if self.outcomes[capture.path].shaft)
        self._paths = {(capture.sample, capture.view): capture.path for capture in good}

    def paths(self, samples: Sequence[Sample], view: str) -> list[str]:
        """Each sample's good capture in a view; empty text where it has none."""
        return [self._paths.get((sample, view), "") for sample in samples]

    def quality(self, samples: Sequence[Sample], views: Sequence[str]) -> np.ndarray:
        """Each sample's mean quality over the views; NaN where none is good."""
        known = {path: each.quality.score for path, each in self.outcomes.items() if each.quality}
        return fuse_scores(
            [np.array([known.get(p, np.nan) for p in self.paths(samples, v)]) for v in views]
        )

    def scores(
        self, method: Method, pairing: Pairing, view: str, enrolled: Sequence[str], slot: str
    ) -> np.ndarray:
        """Probes in one view against the best of the enrolled views, by default the same one.

        `slot` names the pairing in the cache, where its successor will replace it.
        """
        each = [self._scores(method, pairing, view, other, slot) for other in enrolled or [view]]
        return fuse_scores(each, "max")

    def _scores(
        self, method: Method, pairing: Pairing, view: str, enrolled: str, slot: str
    ) -> np.ndarray:
        keys = self.workspace.template_keys(method)
        sides = [
            [path if path in keys else "" for path in self.paths(pairing.samples, each)]
            for each in (view, enrolled)
        ]
        key = key_of([[keys.get(path) for path in side] for side in sides], pairing.key)
        spans = {str(index): block.span for index, block in enumerate(pairing.blocks())}
        name = key_of(method.name, view, enrolled, slot)
        cache = Store(self.workspace.folder / "results" / "cache" / f"{name}.db")

        if missing := cache.keep_current(dict.fromkeys(spans, key)):
            blocks = (b for index, b in enumerate(pairing.blocks()) if str(index) in missing)
            tasks = self._tasks(method, pairing, blocks, *sides)
            results = self.runner.run(f"Matching {method.name}", _score_block, tasks, len(missing))
            for index, block_scores in zip(missing, results, strict=True):
                cache.put([(index, key, block_scores)])
        scores = np.empty(pairing.size, np.float32)
        for index, span in spans.items():
            scores[span] = np.frombuffer(cache.values([index])[0], "<f4")
        return scores

    def _tasks(
        self,
        method: Method,
        pairing: Pairing,
        blocks: Iterator[Block],
        probes: Sequence[str],
        references: Sequence[str],
    ) -> Iterator[tuple[Any, ...]]:
        paths = [path for path in dict.fromkeys([*probes, *references]) if path]
        stored = dict(
            zip(paths, self.workspace.template_store(method.name).values(paths), strict=True)
        )
        for block in blocks:
            used = block.wanted.any(axis=0) | isinstance(method, GalleryMethod)
            enrolled = pairing.references[used]
            yield (
                method,
                [stored.get(probes[index]) for index in block.probes],
                [stored.get(references[index]) for index in enrolled],
                block.wanted[:, used],
                pairing.fingers[enrolled],
                np.equal.outer(block.probes, enrolled),
            )


def _score_block(
    method: Method,
    probes: Sequence[bytes | None],
    references: Sequence[bytes | None],
    wanted: np.ndarray,
    fingers: np.ndarray,
    same_sample: np.ndarray,
) -> bytes:
    rows, columns = (np.flatnonzero([bool(each) for each in side]) for side in (probes, references))
    good = np.ix_(rows, columns)
    some, gallery = ([Template.from_bytes(c) for c in side if c] for side in (probes, references))
    scores = np.full(wanted.shape, np.nan, "<f4")
    if isinstance(method, GalleryMethod):
        labels = fingers[columns].tolist()
        scores[good] = method.score(some, gallery, wanted[good], labels, same_sample[good])
    else:
        scores[good] = method.score(some, gallery, wanted[good])
    return scores[wanted].tobytes()
