"""Which two samples each score belongs to."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fvtoolkit.errors import InputError
from fvtoolkit.records import Sample

MAX_PAIRS = 100_000_000
CHUNK = 1 << 20  # pairs worked on at a time, where the temporaries would be large
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Pairs:
    """A list of comparisons. Score arrays are flat and in its order."""

    samples: Sequence[Sample]
    probes: np.ndarray  # for each pair, an index into `samples`
    references: np.ndarray
    symmetric: bool  # whether each pair stands once for both of its directions

    @functools.cached_property
    def fingers(self) -> np.ndarray:
        """A number for each sample's finger."""
        return _numbers([sample.identity for sample in self.samples])

    @functools.cached_property
    def subjects(self) -> np.ndarray:
        return _numbers([sample.subject for sample in self.samples])

    @functools.cached_property
    def mated(self) -> np.ndarray:
        return self.fingers[self.probes] == self.fingers[self.references]

    @functools.cached_property
    def subject_counts(self) -> tuple[csr_array, csr_array]:
        """How many mated, and how many non-mated, pairs lie between every two subjects."""
        shape = (int(self.subjects.max()) + 1,) * 2
        counts = [csr_array(shape), csr_array(shape)]
        for start in range(0, len(self.mated), CHUNK):
            chunk = slice(start, start + CHUNK)
            sides = self.subjects[self.probes[chunk]], self.subjects[self.references[chunk]]
            for kind, chosen in enumerate((self.mated[chunk], ~self.mated[chunk])):
                places = sides[0][chosen], sides[1][chosen]
                counts[kind] += csr_array((np.ones(len(places[0])), places), shape)
        return counts[0], counts[1]


class Block(NamedTuple):
    """Some probes against all references. Scores of the `wanted` pairs fill `span`, by rows."""

    probes: np.ndarray
    wanted: np.ndarray
    span: slice


@dataclass(frozen=True, eq=False)
class Pairing:
    """A rule that pairs samples.

    `all` takes every pair once, the later sample as probe. `fvc` keeps the mated ones, and the
    non-mated ones between first samples. `sessions` probes the enrolled session with the others.
    """

    rule: str
    samples: Sequence[Sample]
    enrolled_session: str = ""

    def __post_init__(self) -> None:
        if self.size > MAX_PAIRS:
            raise InputError(
                f"This protocol gives {self.size:,} pairs; the limit is {MAX_PAIRS:,}. "
                "Use 'fvc' or fewer fingers."
            )

    @functools.cached_property
    def fingers(self) -> np.ndarray:
        return _numbers([sample.identity for sample in self.samples])

    @functools.cached_property
    def references(self) -> np.ndarray:
        return np.flatnonzero(self._enrolled | (self.rule != "sessions"))

    @functools.cached_property
    def probes(self) -> np.ndarray:
        return np.flatnonzero(~self._enrolled | (self.rule != "sessions"))

    @property
    def size(self) -> int:
        if self.rule == "sessions":
            return len(self.probes) * len(self.references)
        groups = [len(self.samples)]
        if self.rule == "fvc":
            counts = np.bincount(self.fingers).tolist()
            groups = [*counts, len(counts)]
        return sum(size * (size - 1) // 2 for size in groups)

    @property
    def key(self) -> list[object]:
        """Plain values that tell this pairing from any other."""
        return [self.rule, *(each.tolist() for each in (self.fingers, self.probes))]

    def blocks(self) -> Iterator[Block]:
        first = np.zeros(len(self.samples), np.bool_)
        first[np.unique(self.fingers, return_index=True)[1]] = True
        start = 0
        for row in range(0, len(self.probes), _BLOCK):
            probes = self.probes[row : row + _BLOCK]
            wanted = np.greater.outer(probes, self.references) | (self.rule == "sessions")
            if self.rule == "fvc":
                mated = np.equal.outer(self.fingers[probes], self.fingers)
                wanted &= mated | np.logical_and.outer(first[probes], first)
            stop = start + int(np.count_nonzero(wanted))
            yield Block(probes, wanted, slice(start, stop))
            start = stop

    @functools.cached_property
    def pairs(self) -> Pairs:
        probes, references = np.empty((2, self.size), np.min_scalar_type(len(self.samples)))
        for block in self.blocks():
            probes[block.span] = block.probes.repeat(block.wanted.sum(axis=1))
            references[block.span] = np.broadcast_to(self.references, block.wanted.shape)[
                block.wanted
            ]
        return Pairs(self.samples, probes, references, symmetric=self.rule != "sessions")

    @property
    def _enrolled(self) -> np.ndarray:
        return np.array([s.session == self.enrolled_session for s in self.samples], np.bool_)


def _numbers(names: Sequence[str]) -> np.ndarray:
    numbers = np.unique(names, return_inverse=True)[1]
    return numbers.astype(np.min_scalar_type(len(names)))
