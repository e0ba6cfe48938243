"""CPU timing on one thread, and a handle on bob.bio.vein in its own environment."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"
)


def seconds_each(
    function: Callable[[Any], object], inputs: Sequence[Any], rounds: int = 5
) -> float:
    """CPU seconds per input in the fastest of several rounds, after one call to warm up."""
    function(inputs[0])
    times = []
    for _ in range(rounds):
        start = time.process_time()
        for each in inputs:
            function(each)
        times.append(time.process_time() - start)
    return min(times) / len(inputs)


def ask_bob(python: str, task: str, **arrays: Any) -> dict[str, float]:
    """Run a task of `bob_side.py` with the interpreter that has bob installed."""
    import numpy as np

    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "inputs.npz"), **arrays)
        command = [
            python,
            "-Wignore",
            Path(__file__).with_name("bob_side.py"),
            task,
            Path(folder, "inputs.npz"),
        ]
        return json.loads(subprocess.check_output(command, env=os.environ | ONE_THREAD))


def run_command(*arguments: object) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes of one command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "fvtoolkit", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        said = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{said}Failed with {os.waitstatus_to_exitcode(status)}: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print(flush=True)
