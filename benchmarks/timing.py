"""CPU timing on one thread, and a handle on bob.bio.vein in its own environment."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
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


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
