"""From the captures that a gallery is given to fingers and templates of its own kind."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from fvtoolkit.core.method import Method, Views
from fvtoolkit.core.records import Finger
from fvtoolkit.core.template import Template
from fvtoolkit.errors import InputError
from fvtoolkit.gallery.specification import Specification
from fvtoolkit.preprocessing.finger import preprocess
from fvtoolkit.preprocessing.liveness import AttackDetector, liveness_features
from fvtoolkit.storage.images import ImageSource, is_single_source

Source = ImageSource | Finger | Template
Captures = Source | Iterable[Source]

_BLOCK = 9  # pixels
_SURVIVING = 0.35  # the share of a difference that averaging over a block leaves, if it is noise


class Extracted(NamedTuple):
    """A template and the fingers that it was extracted from, which a given template lacks."""

    template: Template
    fingers: Views = ()


def listed(captures: Any) -> list[Any]:
    if not (sources := [captures] if is_single_source(captures) else list(captures)):
        raise InputError("Give at least one capture.")
    return sources


def read_samples(
    captures: Captures, method: Method, specification: Specification
) -> list[Extracted]:
    """Extract templates in the order given. Where views are joined, they are fewer than images."""
    sources, options = listed(captures), specification.preprocessing.options
    fingers = [
        each if isinstance(each, Finger) else preprocess(each, **options)
        for each in sources
        if not isinstance(each, Template)
    ]
    count = method.view_count
    groups = [tuple(fingers[start : start + count]) for start in range(0, len(fingers), count)]
    templates = method.extract_many([tuple(map(specification.adapt, each)) for each in groups])
    made = map(Extracted, templates, groups)
    ordered = (
        Extracted(each) if isinstance(each, Template) else next(made, None) for each in sources
    )
    samples = [sample for sample in ordered if sample]
    for sample in samples:
        specification.require_provenance(method, sample.template.provenance)
    return samples


def screened(
    samples: Sequence[Extracted], detector: AttackDetector | None
) -> tuple[list[Template], bool | None]:
    """Leave out suspected attacks. Give the rest, and the value of `Decision.suspected_attack`.

    If all samples are suspected they are all kept, so that the decision can report a score.
    """
    if detector is None:
        return [each.template for each in samples], None
    trusted = [
        template
        for template, fingers in samples
        if not any(detector.suspects(liveness_features(each)[None])[0] for each in fingers)
    ]
    if not trusted:
        return [each.template for each in samples], True
    return trusted, False if all(each.fingers for each in samples) else None


def separate_placements(groups: Sequence[Views]) -> list[bool]:
    """Mark the groups of views that differ by more than noise from all earlier ones.

    An empty group counts as separate.
    """
    return [
        not any(views and other and all(map(_same_placement, views, other)) for other in groups[:n])
        for n, views in enumerate(groups)
    ]


def _same_placement(one: Finger, other: Finger) -> bool:
    """Say whether the two images differ, around the finger, only by what averaging removes."""
    shaft = one.shaft.visible()
    top = max(int(shaft.top.min()) - _BLOCK, 0)
    own = one.roi1[top : int(shaft.bottom.max()) + _BLOCK, shaft.left :][:, : len(shaft.top)]
    to_raw, other_to_raw = (np.vstack([each.shaft.to_raw, [0, 0, 1]]) for each in (one, other))
    to_other = np.linalg.solve(other_to_raw, to_raw) @ [[1, 0, shaft.left], [0, 1, top], [0, 0, 1]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    same = cv2.warpAffine(
        other.roi1, to_other[:2], own.shape[::-1], None, flags, cv2.BORDER_REPLICATE
    )
    change = own.astype(np.float32) - same
    if not change.any():
        return True
    averaged = cv2.blur(change, (_BLOCK, _BLOCK))
    return bool(np.abs(averaged).mean() < _SURVIVING * np.abs(change).mean())
