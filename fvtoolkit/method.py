"""The one interface that every recogniser implements."""

import dataclasses
import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.records import Finger
from fvtoolkit.template import Template

Arrays = Mapping[str, np.ndarray]
_TILE = 1024  # templates unpacked at a time, which bounds memory


@dataclasses.dataclass(frozen=True)
class Method(ABC):
    """A recogniser. Subclass it as a frozen dataclass whose fields are its settings."""

    name: ClassVar[str]
    family: ClassVar[str]
    summary: ClassVar[str]
    # The usual mean and deviation of non-mated scores, which put methods on one scale for fusion.
    non_mated: ClassVar[tuple[float, float]]
    trained: ClassVar[bool] = False
    # Raise this when templates change meaning, so that stored ones are not mistaken for new ones.
    revision: ClassVar[int] = 1

    @abstractmethod
    def describe(self, finger: Finger) -> Arrays:
        """The arrays of the finger's template."""

    @abstractmethod
    def similarity(
        self, probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
    ) -> np.ndarray:
        """Scores as [probes, references], higher for more alike. Only `wanted` ones are read."""

    def half_turn(self, arrays: Arrays) -> Arrays | None:
        """The template of the same finger turned by 180 degrees, if it can be derived."""
        return None

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The fields as JSON holds them, so that stored and fresh templates agree."""
        return json.loads(json.dumps(dataclasses.asdict(self)))

    def extract(self, finger: Finger) -> Template:
        arrays = self.describe(finger)
        return Template(self.name, self.revision, self.settings, arrays, finger.shaft.turned)

    def score(
        self,
        probes: Sequence[Template],
        references: Sequence[Template],
        wanted: np.ndarray | None = None,
    ) -> np.ndarray:
        """Scores as [probes, references]. Pairs that are not `wanted` get NaN."""
        for template in (*probes, *references):
            self._check(template)
        if wanted is None:
            wanted = np.ones((len(probes), len(references)), np.bool_)
        others = [template.arrays for template in references]
        scores = self._score_tiles([template.arrays for template in probes], others, wanted)

        # If just one of two captures was turned round, the guess at its tip may have been wrong.
        doubtful = wanted & np.not_equal.outer(
            [template.turned for template in probes], [template.turned for template in references]
        )
        if doubtful.any() and self.half_turn(probes[0].arrays) is not None:
            turned = [self.half_turn(template.arrays) or {} for template in probes]
            scores = np.fmax(scores, self._score_tiles(turned, others, doubtful))
        return scores

    def _score_tiles(
        self, probes: Sequence[Arrays], references: Sequence[Arrays], wanted: np.ndarray
    ) -> np.ndarray:
        scores = np.full(wanted.shape, np.nan, np.float32)
        for rows in _tiles(wanted.any(axis=1)):
            for columns in _tiles(wanted[rows].any(axis=0)):
                tile = np.ix_(rows, columns)
                asked = wanted[tile]
                found = self.similarity(
                    [probes[row] for row in rows], [references[column] for column in columns], asked
                )
                scores[tile] = np.where(asked, found, np.nan)
        return scores

    def _check(self, template: Template) -> None:
        made = template.method, template.revision, template.settings
        expected = self.name, self.revision, self.settings
        if made != expected:
            one, other = (
                f"{name} (revision {revision}, {settings})"
                for name, revision, settings in (made, expected)
            )
            raise InputError(
                f"A template of {one} cannot be compared by {other}. Extract both the same way."
            )


def _tiles(used: np.ndarray | np.bool_) -> list[np.ndarray]:
    indices = np.flatnonzero(used)
    return [indices[start : start + _TILE] for start in range(0, len(indices), _TILE)]
