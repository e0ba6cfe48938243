"""Sorting more scores than memory should hold."""

import bisect
import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fvtoolkit.errors import StorageError

_RUN = 1 << 20  # scores in memory at a time


class SortedFile:
    """Ascending scores in a file, with the few operations of an array that error rates need."""

    def __init__(self, file: IO[bytes], dtype: np.dtype, span: range) -> None:
        self._file, self.dtype, self._span = file, dtype, span

    def __len__(self) -> int:
        return len(self._span)

    def __getitem__(self, index: Any) -> Any:
        """A score, or an array for a slice without a step."""
        if not isinstance(index, slice):
            return self._read(self._span[index], 1)[0]
        return self._read(self._span[index].start, len(self._span[index]))

    def searchsorted(self, values: np.ndarray) -> np.ndarray:
        return np.reshape([bisect.bisect_left(self, each) for each in values.flat], values.shape)

    def _read(self, start: int, count: int) -> np.ndarray:
        self._file.seek(start * self.dtype.itemsize)
        return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype)


Ascending = np.ndarray | SortedFile


@contextlib.contextmanager
def ascending(parts: Iterable[np.ndarray], scratch: Path | None) -> Iterator[Ascending]:
    """All the scores but NaN, in order. Given a `scratch` folder, many are kept there meanwhile."""
    runs = _runs(parts, _RUN if scratch else np.inf)
    first, second = next(runs), next(runs, None)
    if second is None:
        yield first
        return
    try:
        # These files have no name, so not even a kill leaves them behind.
        with tempfile.TemporaryFile(dir=scratch) as merged:
            with tempfile.TemporaryFile(dir=scratch) as file:
                ends = [0]
                for run in itertools.chain([first, second], runs):
                    file.write(run.data)
                    ends.append(ends[-1] + len(run))
                spans = itertools.starmap(range, itertools.pairwise(ends))
                for part in _merge([SortedFile(file, first.dtype, span) for span in spans]):
                    merged.write(part.data)
            yield SortedFile(merged, first.dtype, range(ends[-1]))
    except OSError as error:
        raise StorageError(f"Cannot sort the scores in {scratch}: {error.strerror}.") from error


def _runs(parts: Iterable[np.ndarray], size: float) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    for part in parts:
        if sum(map(len, waiting)) >= size:
            yield _sorted(waiting)
            waiting = []
        waiting.append(part[~np.isnan(part)])
    yield _sorted(waiting)


def _merge(runs: list[SortedFile]) -> Iterator[np.ndarray]:
    step, done = max(_RUN // len(runs), 1), dict.fromkeys(runs, 0)
    while heads := {run: run[at : at + step] for run, at in done.items() if at < len(run)}:
        # No score that is still unread lies below the lowest of the heads' ends.
        limit = min(head[-1] for head in heads.values())
        ready = {run: head[: head.searchsorted(limit, "right")] for run, head in heads.items()}
        yield _sorted(list(ready.values()))
        done = {run: done[run] + len(part) for run, part in ready.items()}


def _sorted(parts: list[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(parts)
    joined.sort()
    return joined
