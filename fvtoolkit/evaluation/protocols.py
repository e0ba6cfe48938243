"""Protocols: which samples are compared with which."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fvtoolkit.errors import InputError, unknown
from fvtoolkit.records import Sample, natural_key

PROTOCOLS = ("all", "fvc", "sessions")
MAX_PAIRS = 100_000_000
_BLOCK = 256


class Block(NamedTuple):
    """Some probes against all references. Scores of the `wanted` pairs fill `span`, by rows."""

    probes: np.ndarray
    wanted: np.ndarray
    mated: np.ndarray
    span: slice


@dataclass(frozen=True, eq=False)
class Pairing:
    """The pairs of a protocol. All its score arrays are flat and in the order of `blocks()`."""

    protocol: str
    samples: Sequence[Sample]
    probes: np.ndarray  # indices into `samples`
    references: np.ndarray

    @functools.cached_property
    def fingers(self) -> np.ndarray:
        """A number for each sample's finger."""
        return np.unique([sample.identity for sample in self.samples], return_inverse=True)[1]

    @property
    def key(self) -> list[object]:
        """Plain values that tell this pairing from any other."""
        return [self.protocol, *(a.tolist() for a in (self.fingers, self.probes, self.references))]

    @property
    def symmetric(self) -> bool:
        """Whether probes are references too. Each pair then stands once, the later as probe."""
        return self.protocol != "sessions"

    @property
    def size(self) -> int:
        if self.protocol == "fvc":
            counts = np.bincount(self.fingers)
            return int((counts * (counts - 1)).sum() + len(counts) * (len(counts) - 1)) // 2
        if self.symmetric:
            return len(self.probes) * (len(self.probes) - 1) // 2
        return len(self.probes) * len(self.references)

    def blocks(self) -> Iterator[Block]:
        first = np.zeros(len(self.samples), np.bool_)
        first[np.unique(self.fingers, return_index=True)[1]] = True
        start = 0
        for row in range(0, len(self.probes), _BLOCK):
            probes = self.probes[row : row + _BLOCK]
            mated = np.equal.outer(self.fingers[probes], self.fingers[self.references])
            wanted = np.ones_like(mated)
            if self.symmetric:
                wanted = np.greater.outer(probes, self.references)
            if self.protocol == "fvc":
                wanted &= mated | np.logical_and.outer(first[probes], first[self.references])
            stop = start + int(np.count_nonzero(wanted))
            yield Block(probes, wanted, mated, slice(start, stop))
            start = stop

    @functools.cached_property
    def mated(self) -> np.ndarray:
        """For each pair, whether both samples are of one finger."""
        return np.concatenate([block.mated[block.wanted] for block in self.blocks()])


def pair_samples(samples: Sequence[Sample], protocol: str | None = None) -> Pairing:
    """The pairs of a protocol: by default `sessions` if fingers came back, else `all`."""
    sessions = sorted({sample.session for sample in samples}, key=natural_key)
    enrolled = np.array([sample.session == sessions[0] for sample in samples])
    first = {sample.identity for sample in samples if sample.session == sessions[0]}
    later = {sample.identity for sample in samples if sample.session != sessions[0]}
    came_back = bool(first & later)
    protocol = protocol or ("sessions" if came_back else "all")
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)

    if protocol != "sessions":
        everyone = np.arange(len(samples))
        pairing = Pairing(protocol, samples, everyone, everyone)
    elif came_back:
        pairing = Pairing(protocol, samples, np.flatnonzero(~enrolled), np.flatnonzero(enrolled))
    else:
        raise InputError(
            "The protocol 'sessions' needs fingers from the first capture session in a later one. "
            "Label the sessions, or use 'all' or 'fvc'."
        )

    if pairing.size > MAX_PAIRS:
        raise InputError(
            f"The protocol {protocol!r} gives {pairing.size:,} pairs; the limit is {MAX_PAIRS:,}. "
            "Use 'fvc' or fewer fingers."
        )
    if pairing.mated.all() or not pairing.mated.any():
        raise InputError(
            f"Matching needs two fingers and two captures of one of them, but the labels give "
            f"{len(samples)} samples of {len(first | later)} fingers. Preprocess again with "
            "--manifest or --pattern, or with one folder per finger."
        )
    return pairing
