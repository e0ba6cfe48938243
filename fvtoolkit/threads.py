"""Running work on threads. The kernels release the GIL, so threads use several cores."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def map_in_order(
    pool: Executor, function: Callable[..., Result], tasks: Iterable[Sequence[Any]], ahead: int
) -> Iterator[Result]:
    """Yield `function(*task)` for each task. At most `ahead` tasks are taken up at a time."""
    futures = (pool.submit(function, *task) for task in tasks)
    waiting = deque(itertools.islice(futures, ahead))
    while waiting:
        yield waiting.popleft().result()
        waiting.extend(itertools.islice(futures, 1))


def on_threads(
    work: Callable[[slice], Result], count: int, chunks: int, jobs: int | None
) -> list[Result]:
    """Divide `count` items into equal chunks, and work on those with up to `jobs` threads.

    This serves single decisions of a gallery, which cannot afford the time to import joblib.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    slices = [slice(n * count // chunks, (n + 1) * count // chunks) for n in range(chunks)]
    if (threads := min(jobs or cores or 1, chunks)) <= 1:
        return list(map(work, slices))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, slices))
