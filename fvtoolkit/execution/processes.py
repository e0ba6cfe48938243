"""Call functions in parallel, in this process and in one worker process per additional core.

This process has already loaded its libraries, so it can work while the workers start.
"""

import multiprocessing
import os
import queue
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Any

from fvtoolkit.errors import FingerVeinError

_CALLS_PER_WORKER = 2  # one running and one queued
_IDLE_SECONDS = 60  # idle workers exit after this, so a killed command leaves none behind
_ONE_THREAD = {
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
_FIRST_PROCESS = os.getpid()


def usable_cores() -> int:
    """Count the cores that this process may use, within any quota of its container."""
    import joblib  # slow to import

    return int(joblib.cpu_count())


def may_start_processes() -> bool:
    """Return False in a forked child or another program's worker, whose parent uses the cores."""
    return os.getpid() == _FIRST_PROCESS and not multiprocessing.parent_process()


class ProcessPool:
    """A pool that accepts up to `places` calls at once, each made from a separate thread."""

    def __init__(self, cores: int) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self._workers = ProcessPoolExecutor(cores - 1, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
        self.places = 1 + _CALLS_PER_WORKER * (cores - 1)
        # Each free place is True if its call runs in this process, and False if in a worker.
        self._free: queue.SimpleQueue[bool] = queue.SimpleQueue()
        for place in range(self.places):
            self._free.put(place == 0)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Wait for a free place, call the function there and return its result."""
        here = self._free.get()
        try:
            if here:
                return function(*arguments)
            return self._workers.submit(function, *arguments).result()
        except BrokenExecutor as error:
            raise FingerVeinError(
                "A worker process has died, perhaps from lack of memory. To continue, run the "
                "command again with fewer --jobs."
            ) from error
        finally:
            self._free.put(here)

    def close(self) -> None:
        self._workers.shutdown(kill_workers=True)
