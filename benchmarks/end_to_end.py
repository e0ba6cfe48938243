"""Raw images to scores under the `fvc` protocol: the three commands beside bob's baseline.

python benchmarks/end_to_end.py RAW --bob PATH/TO/BOB/bin/python

Our time is all that the three processes use, from start-up to the report, with kernels compiled.
bob's is its computation alone, measured on a sample of the images and scaled up. The two take
turns, so that a change in the machine's load affects both.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from timing import ask_bob, print_table, run_command

import fvtoolkit as fv
from fvtoolkit.registry import DEFAULT_METHOD
from fvtoolkit.storage.images import read_image

SAMPLE = 12
ROUNDS = 2
METHODS = "lmc", DEFAULT_METHOD


def jobs(raw: Path, out: Path, *options: object) -> np.ndarray:
    """Give the CPU and wall seconds of the three commands together, for each method."""
    shutil.rmtree(out, ignore_errors=True)
    preprocessing = run_command("preprocess", raw, out, *options)
    steps = [
        [
            preprocessing,
            run_command("templates", out, "--method", name, *options),
            run_command("match", out, "--method", name, "--protocol", "fvc", *options),
        ]
        for name in METHODS
    ]
    return np.sum(steps, axis=1)[:, :2]


def bob_seconds(python: str, raw: Path, out: Path) -> float:
    paths = [capture.path for capture in fv.Workspace(out).captures]
    result = json.loads((out / "results/results.json").read_text())["results"][0]
    sample = [read_image(raw / path) for path in paths[:: max(len(paths) // SAMPLE, 1)]]
    each = ask_bob(python, "baseline", images=sample)
    pairs = result["mated_pairs"] + result["non_mated_pairs"]
    return each["image"] * len(paths) + each["pair"] * pairs


def main(raw: Path, bob: str, out: Path) -> None:
    run_command("demo", out / "warm-up")
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(jobs(raw, out / "job", "--jobs", 1))
        theirs.append(bob_seconds(bob, raw, out / "job"))
    one_core, all_cores = np.mean(ours, axis=0)[:, 0], jobs(raw, out / "job")[:, 1]
    rows = [
        [f"`{name}`", f"{cpu:.1f}", f"{np.mean(theirs) / cpu:.0f}", f"{wall:.1f}"]
        for name, cpu, wall in zip(METHODS, one_core, all_cores, strict=True)
    ]
    header = ["Method", "CPU s, one core", "Times less than bob", "Wall s, all cores"]
    print_table(header, [*rows, ["bob", f"{np.mean(theirs):,.0f}", "", ""]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path)
    parser.add_argument("--bob", required=True, help="a Python that has bob.bio.vein")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.raw, arguments.bob, Path(folder))
