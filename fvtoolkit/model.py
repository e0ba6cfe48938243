"""Models: what a method has learnt, and from which captures."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fvtoolkit.container import Stored


@dataclass(frozen=True, eq=False)
class Model(Stored):
    """The weights of a trained method, with the settings that they belong to."""

    method: str
    revision: int
    settings: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray] = field(repr=False)
    # The digests of the training images, so that a test on any of them can be refused.
    trained_on: Sequence[str] = field(default=(), repr=False)

    @functools.cached_property
    def digest(self) -> str:
        """Tells this model from any other. Its templates carry it."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:16]
