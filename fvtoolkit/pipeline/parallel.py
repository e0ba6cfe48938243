"""Running batches on all cores or on a cluster, with a progress bar."""

import contextlib
import functools
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.dummy import DummyProcess
from typing import Any, TypeVar

import joblib
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from fvtoolkit.pipeline.cluster import connect

Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads queue for the interpreter between kernels, but a process takes a second to start.
_WORTH_PROCESSES = 100
_TASKS_PER_PROCESS = 8
_GRACE_SECONDS = 5
_TASKS_PER_CLUSTER_THREAD = 2  # one at work and one on its way
_FIRST_PROCESS = os.getpid()


@dataclass(frozen=True)
class Runner:
    """How work is run: on how many cores (by default all), and whether a terminal shows it.

    With the address of a Dask `scheduler`, all of its workers do the work instead.
    """

    jobs: int | None = None
    progress: bool = False
    scheduler: str | None = None

    def run(
        self,
        title: str,
        function: Callable[..., Result],
        tasks: Iterable[Sequence[Any]],
        count: int,
        mostly_python: bool = False,
    ) -> Iterator[Result]:
        """`function(*task)` for each of `count` tasks, in order. Tasks are drawn as needed.

        Work that is `mostly_python`, with only short kernels, gains little from threads.
        """
        workers: list[threading.Thread] = []
        with contextlib.ExitStack() as stack:
            # joblib abandons its threads, and one still inside OpenCV at exit aborts the process.
            stack.callback(_join, workers)
            # The tasks fill the cores, and BLAS rounds differently on more threads.
            stack.enter_context(threadpool_limits(1, "blas"))
            if self.scheduler and count:
                cluster = stack.enter_context(connect(self.scheduler))
                function = functools.partial(cluster.call, function)
                jobs, processes = min(_TASKS_PER_CLUSTER_THREAD * cluster.threads, count), False
            else:
                enough = 2 * _TASKS_PER_PROCESS if mostly_python else _WORTH_PROCESSES
                processes = count >= enough and _owns_the_processes()
                useful = count // _TASKS_PER_PROCESS if processes else count
                jobs = min(self.jobs or joblib.cpu_count(), max(useful, 1))
            with (
                joblib.parallel_config("loky", inner_max_num_threads=1)
                if processes
                else joblib.parallel_config("threading")
            ):
                parallel = joblib.Parallel(jobs, return_as="generator", batch_size=1)
            others = set(threading.enumerate())
            results = shown = parallel(joblib.delayed(function)(*task) for task in tasks)
            stack.callback(results.close)
            workers += [t for t in set(threading.enumerate()) - others if type(t) is DummyProcess]
            if self.progress and count and sys.stderr.isatty():
                shown = track(results, title, count, console=Console(stderr=True), transient=True)
            yield from shown


def _owns_the_processes() -> bool:
    """joblib has one pool. An error in one thread would stop it for all, and a fork's is dead."""
    forked = os.getpid() != _FIRST_PROCESS or multiprocessing.parent_process()
    return not forked and threading.current_thread() is threading.main_thread()


def _join(workers: Iterable[threading.Thread]) -> None:
    for worker in workers:
        worker.join(_GRACE_SECONDS)


def batches(items: Sequence[Item], size: int = 64) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
