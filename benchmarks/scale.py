"""The three commands on many images, and the EER of many scores beside bob.measure.

python benchmarks/scale.py [--fingers 280] [--bob PATH/TO/BOB/bin/python]
python benchmarks/scale.py --memory 165 660 1320            (only the memory of match)

Each finger has 36 images and needs 9 MB of temporary disk. THUMVFV-3V has 660 such fingers.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from timing import ask_bob, print_table, run_command, seconds_each

import fvtoolkit as fv
from fvtoolkit import pipeline, registry
from fvtoolkit.core.provenance import Preprocessing
from fvtoolkit.core.records import Capture
from fvtoolkit.data.simulator import simulate_finger
from fvtoolkit.pipeline.workspace import OK, Outcome


@dataclass(frozen=True)
class Vectors(fv.Method):
    """Random templates that cost nothing to compare, so that many pairs are quick to try."""

    name = family = summary = "vectors"
    non_mated = (0.0, 1.0)

    def describe(self, finger):
        raise fv.InputError("These templates are drawn at random.")

    def similarity(self, probes, references, wanted):
        return np.array([p["v"] for p in probes]) @ np.array([r["v"] for r in references]).T


def make_up_workspace(folder: Path, fingers: int) -> None:
    """Two sessions of six captures in three views, without pictures."""
    captures = [
        Capture(f"{f}/{s}_{c}_{v}.png", *map(str, (f // 4, f % 4, s, c, v)))
        for f, s, c, v in np.ndindex(fingers, 2, 6, 3)
    ]
    paths = {capture.path: "key" for capture in captures}
    workspace = fv.Workspace.create(folder, folder, captures, paths, Preprocessing(), {}, {})
    finger = fv.preprocess(next(iter(simulate_finger(0, captures=1, views=[0]))).image)
    outcome = Outcome(OK, "", finger.shaft, finger.quality).to_bytes()
    workspace.index.put((path, key, outcome) for path, key in paths.items())

    rng, blank = np.random.default_rng(0), fv.Template(Vectors().provenance(), {})
    vectors = rng.normal(size=(fingers, 1, 32)) + rng.normal(size=(fingers, 36, 32))
    keys = workspace.template_keys(Vectors()).items()
    workspace.template_store("vectors").put(
        (path, key, replace(blank, arrays={"v": np.float32(vector)}).to_bytes())
        for (path, key), vector in zip(keys, vectors.reshape(-1, 32), strict=True)
    )


def peak_of_match(folder: Path, fusion: str) -> float:
    registry._BUILT_IN["vectors"] = f"{__name__}:Vectors"
    pipeline.match(fv.Workspace(folder), fusion=fusion, runner=pipeline.Runner(1))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_memory(sizes: list[int]) -> None:
    rows, fusions = [], ("sum", "logistic")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as new:
        for fingers in sizes:
            with tempfile.TemporaryDirectory() as name:
                new.submit(make_up_workspace, Path(name), fingers).result()
                peaks = [new.submit(peak_of_match, Path(name), each).result() for each in fusions]
            rows.append([f"{each:,.0f}" for each in (36 * fingers, (6 * fingers) ** 2, *peaks)])
    print_table(["Images", "Pairs per view", *(f"Peak MB, {each}" for each in fusions)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bob", help="a Python that has bob.measure; without it, bob is left out")
    parser.add_argument("--memory", type=int, nargs="+", metavar="FINGERS")
    parser.add_argument("--fingers", type=int, default=280)
    options = parser.parse_args()
    if options.memory:
        return measure_memory(options.memory)
    bob = options.bob
    with tempfile.TemporaryDirectory() as folder:
        raw, rows = Path(folder, "raw"), []
        run_command("simulate", raw, "--fingers", options.fingers, "--captures", 6)
        for command in (
            ["preprocess", raw],
            ["templates", "-m", "curvcode"],
            ["match", "--fusion", "sum"],
        ):
            os.sync()  # writing the last step to disk would take a core from this one
            _, one_core, _ = run_command(*command, Path(folder, "one"), "--jobs", 1)
            os.sync()
            _, wall, peak = run_command(*command, Path(folder, "all"))
            _, again, _ = run_command(*command, Path(folder, "all"))
            figures = f"{one_core:.1f}", f"{wall:.1f}", f"{one_core / wall:.2f}", f"{again:.1f}"
            rows.append([f"`{command[0]}`", *figures, f"{peak:.0f}"])
    print_table(["Command", "One core, s", "All cores, s", "Gain", "Again, s", "Peak MB"], rows)

    if bob:
        rng = np.random.default_rng(0)
        mated, non_mated = rng.normal(4, 1, 23_760), rng.normal(0, 1, 15_657_840)
        theirs = ask_bob(bob, "eer", mated=mated, non_mated=non_mated)
        ours = seconds_each(lambda _: fv.evaluate(mated, non_mated).eer, [None], 3)
        print(f"Ours: EER {fv.evaluate(mated, non_mated).eer:.6f} in {ours:.2f} s")
        print(f"bob.measure: EER {theirs['eer']:.6f} in {theirs['seconds']:.2f} s")


if __name__ == "__main__":
    main()
