"""Every command from start-up to exit: on few and many images, small and large, and run again.

python benchmarks/commands.py [--bob PATH/TO/BOB/bin/python]      (needs 6 GB of temporary disk)

`train` is in methods.py. Each time is the least of several runs, which take turns.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from inputs import LARGE, make_database
from timing import print_table, run_command

RUNS, ROUNDS = 5, 3  # of a single command, and of a whole job
HEADER = ["`preprocess`", "`templates`", "`match`"]
Steps = list[tuple[float, float]]  # the wall seconds and peak megabytes of each command


def wall(*command: object) -> float:
    """The least wall time. A {} in the command is filled with the number of the run."""
    times = []
    for run in range(RUNS):
        start = time.perf_counter()
        words = [str(word).replace("{}", str(run)) for word in command]
        subprocess.run(words, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def single_commands(bob: str | None) -> None:
    small, large = (f"{raw}/001/1/s1_c1_v0.png" for raw in ("few", "large"))
    later, large_later = small.replace("s1", "s2"), large.replace("s1", "s2")
    run_command("match", "out", "-m", "curvcode", "--fusion", "sum", "--scores", "scores.csv")
    for run in range(RUNS):  # a second calibration in one workspace would find its scores
        shutil.copytree("out", f"out{run}", ignore=shutil.ignore_patterns("roi[23]", "results"))
    commands = {
        "`--help`": "--help",
        "`methods`": "methods",
        "`enroll`": f"enroll {{}}.db ana {small}",
        "`verify`": f"verify 0.db ana {later}",
        "`verify`, 1920 x 1080": f"verify 0.db ana {large_later}",
        "`identify`": f"identify 0.db {later}",
        "`gallery list`": "gallery list 0.db",
        "`gallery calibrate`, 1,008 images": "gallery calibrate {}.db out{}",
        "`gallery remove`": "gallery remove {}.db ana",
        "`show`": f"show {small}",
        "`show`, 1920 x 1080": f"show {large}",
        "`evaluate`, 28,224 scores": "evaluate scores.csv",
        "`simulate`, 108 images": "simulate raw{} --fingers 6",
        "`benchmark`, `lmc` on 1,008 images": "benchmark out -e vpcformer-table-2 -m lmc -o b{}",
        "`demo`": "demo demo{}",
    }
    rows = [["`import fvtoolkit`", wall(sys.executable, "-c", "import fvtoolkit")]]
    for title, words in commands.items():
        rows.append([title, wall(sys.executable, "-m", "fvtoolkit", *words.split())])
    if bob:
        rows.append(["bob's import", wall(bob, "-c", "import bob.bio.vein.extractor")])
        rows.append(["bob's help", wall(Path(bob).with_name("bob"), "bio", "pipeline", "--help")])
    print_table(["Command", "Wall s"], [[name, f"{seconds:.2f}"] for name, seconds in rows])


def job(raw: str, *options: object, outs: tuple[str, ...] = ("out",), anew: bool = True) -> Steps:
    """The three commands. With several `outs`, each runs for all of them at once."""
    for out in outs if anew else ():
        shutil.rmtree(out, ignore_errors=True)
    matching = ["match", "{}", "--method", "curvcode", "--fusion", "sum"]
    steps = []
    for words in [["preprocess", raw, "{}"], ["templates", "{}"], matching][: 3 - (raw == "one")]:
        os.sync()  # writing the last step to disk would take a core from this one
        commands = [[word.format(out) for word in words] for out in outs]
        with ThreadPoolExecutor() as pool:
            steps.append(
                max(r[1:] for r in pool.map(lambda c: run_command(*c, *options), commands))
            )
    return steps


def whole_jobs() -> None:
    runs: dict[str, list[Steps]] = {}
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(Path("kernels").absolute())):
        runs["108, compiling the kernels"] = [job("few")]
    for _ in range(ROUNDS):
        for title, raw, options, how in [
            ("1", "one", [], {}),
            ("108", "few", [], {}),
            ("108 of 1920 x 1080", "large", [], {}),
            ("1,008", "thousand", [], {}),
            ("10,080", "many", [], {}),
            ("10,080 again", "many", [], {"anew": False}),
            ("10,080 on one core", "many", ["--jobs", 1], {}),
            ("Two such runs at once", "many", ["--jobs", 1], {"outs": ("out", "beside")}),
        ]:
            runs.setdefault(title, []).append(job(raw, *options, **how))
    best = {title: [min(step) for step in zip(*own, strict=True)] for title, own in runs.items()}
    cells = {title: [f"{s:.1f} s, {peak:.0f} MB" for s, peak in best[title]] for title in best}
    print_table(["Images", *HEADER], [[title, *cells[title]] for title in cells])

    def ratios(above: str, below: str, factor: float = 1) -> list[str]:
        return [
            f"{factor * a[0] / b[0]:.2f}" for a, b in zip(best[above], best[below], strict=True)
        ]

    rows = [
        ["Gain from all cores", *ratios("10,080 on one core", "10,080")],
        ["Gain of two separate runs", *ratios("10,080 on one core", "Two such runs at once", 2)],
        ["A rerun's share", *ratios("10,080 again", "10,080")],
        ["Cost of ten times the images", *ratios("10,080", "1,008")],
    ]
    print_table(["Ratio", *HEADER], rows)


def main(bob: str | None) -> None:
    for name, *database in ("few", 6), ("large", 6, LARGE), ("thousand", 56), ("many", 560):
        make_database(Path(name), *database)
    Path("one").mkdir()
    shutil.copy("few/001/1/s1_c1_v0.png", "one")
    job("thousand")  # compiles the kernels
    single_commands(bob)
    whole_jobs()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bob", help="a Python that has bob.bio.vein; without it, bob is left out")
    peer = parser.parse_args().bob
    peer = peer and str(Path(peer).absolute())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(peer)
