"""One image at a time: extract templates and compare them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.images import ImageSource
from fvtoolkit.preprocessing.finger import preprocess
from fvtoolkit.records import Finger
from fvtoolkit.registry import DEFAULT_METHOD, create_method
from fvtoolkit.template import Template


def extract(
    source: Finger | ImageSource, method: str = DEFAULT_METHOD, **settings: Any
) -> Template:
    """The template of a finger, an image file or an array. Keywords change its settings."""
    recogniser = create_method(method, **settings)
    return recogniser.extract(source if isinstance(source, Finger) else preprocess(source))


def compare(probe: Template, reference: Template) -> float:
    """How alike two templates are. Higher is more alike; the scale belongs to the method."""
    return float(score_matrix([probe], [reference])[0, 0])


def score_matrix(probes: Sequence[Template], gallery: Sequence[Template]) -> np.ndarray:
    """The score of every probe against every template of the gallery, as [probes, gallery]."""
    templates = [*probes, *gallery]
    if not templates:
        return np.empty((0, 0), np.float32)
    for template in templates:
        if not isinstance(template, Template):
            raise InputError(f"Expected templates, not {type(template).__name__}. Call extract.")
    return create_method(templates[0].method, **templates[0].settings).score(probes, gallery)
