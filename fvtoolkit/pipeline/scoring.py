"""The scores of one method for the pairs of a protocol, kept between runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fvtoolkit.evaluation.protocols import Pairing
from fvtoolkit.method import Method
from fvtoolkit.pipeline.parallel import Runner
from fvtoolkit.store import Store, key_of
from fvtoolkit.template import Template
from fvtoolkit.workspace import Workspace

Paths = Sequence[str | None]  # for each sample, its good capture in one view


def score_pairs(
    workspace: Workspace,
    method: Method,
    keys: Mapping[str, str],
    pairing: Pairing,
    probes: Paths,
    references: Paths,
    title: str,
    runner: Runner,
) -> np.ndarray:
    """A score for each pair, NaN where a side has no good capture. `keys` are the templates'."""
    inputs = [[path and keys[path] for path in side] for side in (probes, references)]
    key = key_of(inputs, pairing.key)
    spans = [block.span for block in pairing.blocks()]
    names = [str(index) for index in range(len(spans))]
    cache = Store(workspace.folder / "results" / "cache" / f"{key_of(title, pairing.protocol)}.db")
    missing = cache.keep_current(dict.fromkeys(names, key))

    def tasks() -> Iterator[tuple[Any, ...]]:
        paths = [path for path in dict.fromkeys([*probes, *references]) if path]
        templates = dict(
            zip(paths, workspace.template_store(method.name).values(paths), strict=True)
        )
        for name, block in zip(names, pairing.blocks(), strict=True):
            if name in missing:
                used = block.wanted.any(axis=0)
                rows = [templates.get(probes[index] or "") for index in block.probes]
                columns = [templates.get(references[i] or "") for i in pairing.references[used]]
                yield method, rows, columns, block.wanted[:, used]

    if missing:
        results = runner.run(f"Matching {title}", _score_block, tasks(), len(missing))
        for name, block_scores in zip(missing, results, strict=True):
            cache.put([(name, key, block_scores)])
    scores = np.empty(pairing.size, np.float32)
    for name, span in zip(names, spans, strict=True):
        scores[span] = np.frombuffer(cache.values([name])[0], "<f4")
    return scores


def _score_block(
    method: Method,
    probes: Sequence[bytes | None],
    references: Sequence[bytes | None],
    wanted: np.ndarray,
) -> bytes:
    good = np.ix_(*([content is not None for content in side] for side in (probes, references)))
    sides = [[Template.from_bytes(c) for c in side if c] for side in (probes, references)]
    scores = np.full(wanted.shape, np.nan, "<f4")
    scores[good] = method.score(sides[0], sides[1], wanted[good])
    return scores[wanted].tobytes()
