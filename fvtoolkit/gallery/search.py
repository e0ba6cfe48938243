"""Scoring probes against a gallery's templates, on all cores."""

import math
from collections.abc import Sequence

import numpy as np

from fvtoolkit.core.method import Method
from fvtoolkit.core.template import PackedTemplates, Template
from fvtoolkit.threads import on_threads

# A method may make a shortlist of each chunk, so chunks do not depend on the number of cores.
_SMALLEST_CHUNK, _LARGEST_CHUNK, _USUAL_CHUNKS = 1024, 32_768, 8


def search(
    method: Method, probes: Sequence[Template], references: PackedTemplates, jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Run `Method.search` on threads. A comparison that gave no score gives minus infinity."""
    count = len(references)
    chunks = max(min(count // _SMALLEST_CHUNK, _USUAL_CHUNKS), math.ceil(count / _LARGEST_CHUNK), 1)
    found = on_threads(lambda chunk: method.search(probes, references[chunk]), count, chunks, jobs)
    scores, comparisons = map(np.hstack, zip(*found, strict=True))
    return np.fmax(scores, -np.inf), comparisons
