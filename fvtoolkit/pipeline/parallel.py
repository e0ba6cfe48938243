"""Running batches on all cores or on a cluster, with a progress bar."""

import contextlib
import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from fvtoolkit.execution.processes import ProcessPool, may_start_processes, usable_cores
from fvtoolkit.threads import map_in_order

Item = TypeVar("Item")
Result = TypeVar("Result")

LARGEST_BATCH = 64
_SMALLEST_BATCH = 8  # each batch costs a write to the disk
_ENOUGH_BATCHES = 16
_TASKS_PER_CLUSTER_THREAD = 2  # one running and one being sent
_DRAWN_PER_THREAD = 4  # so that one slow task does not hold up the rest


@dataclass(frozen=True)
class Runner:
    """Where the functions of `fvtoolkit.pipeline` do their work.

    Attributes
    ----------
    jobs : int, optional
        How many cores of this machine to use. The default is all.
    progress : bool, optional
        Whether to show progress bars, if standard error is a terminal.
    scheduler : str, optional
        The address of a Dask scheduler. All its workers then do the work, instead of this machine.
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
        processes: bool = False,
    ) -> Iterator[Result]:
        """Yield `function(*task)` for each of `count` tasks, in order.

        Threads must take turns to run Python code between the kernels, whereas `processes` take
        most of a second to start. Ask for those if the tasks spend longer than that in Python.
        """
        if not count:
            return
        threads = min(self.jobs or usable_cores(), count)
        # The threads are joined last: some wait for a worker until its pool or cluster is closed.
        with contextlib.ExitStack() as last, contextlib.ExitStack() as first:
            # The tasks fill the cores, and BLAS rounds differently on more threads.
            last.enter_context(threadpool_limits(1, "blas"))
            if self.scheduler:
                from fvtoolkit.execution.cluster import connect

                cluster = first.enter_context(connect(self.scheduler))
                function = functools.partial(cluster.call, function)
                threads = _TASKS_PER_CLUSTER_THREAD * cluster.threads
            elif processes and threads > 1 and may_start_processes():
                process_pool = first.enter_context(contextlib.closing(ProcessPool(threads)))
                function, threads = (
                    functools.partial(process_pool.call, function),
                    process_pool.places,
                )
            results: Iterable[Result] = itertools.starmap(function, tasks)
            if threads > 1:
                pool = last.enter_context(ThreadPoolExecutor(threads))
                first.callback(pool.shutdown, wait=False, cancel_futures=True)
                results = map_in_order(pool, function, tasks, _DRAWN_PER_THREAD * threads)
            if self.progress and sys.stderr.isatty():
                results = _with_bar(results, title, count)
            yield from results

    def here(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply a function to each item on threads of this process, so that nothing is pickled."""
        return list(Runner(self.jobs).run("", function, zip(items), len(items)))


def _with_bar(results: Iterable[Result], title: str, count: int) -> Iterable[Result]:
    from rich.console import Console
    from rich.progress import track

    return track(results, title, count, console=Console(stderr=True), transient=True)


def batches(items: Sequence[Item], size: int | None = None) -> list[Sequence[Item]]:
    """Cut items into batches. By default a short list gets small ones, to occupy all cores."""
    size = size or min(max(math.ceil(len(items) / _ENOUGH_BATCHES), _SMALLEST_BATCH), LARGEST_BATCH)
    return [items[start : start + size] for start in range(0, len(items), size)]
