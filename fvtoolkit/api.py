"""One image at a time: extract templates and compare them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.images import ImageSource
from fvtoolkit.method import Method
from fvtoolkit.preprocessing.finger import preprocess
from fvtoolkit.records import Finger
from fvtoolkit.registry import DEFAULT_METHOD, create_method
from fvtoolkit.template import Template


def extract(
    source: Finger | ImageSource, method: str | Method = DEFAULT_METHOD, **settings: Any
) -> Template:
    """The template of a finger, an image file or an array. Keywords change its settings."""
    if isinstance(method, str):
        method = create_method(method, **settings)
    elif settings:
        raise InputError("A trained method keeps the settings that it was trained with.")
    return method.extract(_finger(source))


def train(
    method: str, sources: Sequence[Finger | ImageSource], labels: Sequence[Any], **settings: Any
) -> Method:
    """A method fitted to captures. Give it to `extract`; `.model.save(path)` keeps it."""
    return create_method(method, **settings).train([_finger(each) for each in sources], labels)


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


def _finger(source: Finger | ImageSource) -> Finger:
    return source if isinstance(source, Finger) else preprocess(source)
