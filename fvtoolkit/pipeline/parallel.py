"""Running batches on all cores, with a progress bar."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.dummy import DummyProcess
from typing import Any, TypeVar

import joblib
from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads queue for the interpreter between kernels, but a process takes a second to start.
_WORTH_PROCESSES = 100
_TASKS_PER_PROCESS = 8
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Runner:
    """How work is run: on how many cores (by default all), and whether a terminal shows it."""

    jobs: int | None = None
    progress: bool = False

    def run(
        self,
        title: str,
        function: Callable[..., Result],
        tasks: Iterable[Sequence[Any]],
        count: int,
        mostly_python: bool = False,
    ) -> Iterator[Result]:
        """`function(*task)` for each of `count` tasks, in order. Tasks are drawn as needed.

        Work that is `mostly_python`, with only short kernels, gains nothing from threads.
        """
        useful = count // _TASKS_PER_PROCESS if mostly_python else count
        jobs = min(self.jobs or joblib.cpu_count(), max(useful, 1))
        prefer = "processes" if mostly_python or count >= _WORTH_PROCESSES else "threads"
        parallel = joblib.Parallel(jobs, prefer=prefer, return_as="generator", batch_size=1)
        others = set(threading.enumerate())
        results = shown = parallel(joblib.delayed(function)(*task) for task in tasks)
        workers = [t for t in set(threading.enumerate()) - others if isinstance(t, DummyProcess)]
        if self.progress and count and sys.stderr.isatty():
            shown = track(results, title, count, console=Console(stderr=True), transient=True)
        try:
            yield from shown
        finally:
            results.close()
            # joblib abandons its threads, and one still inside OpenCV at exit aborts the process.
            for worker in workers:
                worker.join(_GRACE_SECONDS)


def batches(items: Sequence[Item], size: int = 64) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
