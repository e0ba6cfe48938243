"""Every command from start-up to exit: in its first run, and on small and large images.

python benchmarks/commands.py [--bob PATH/TO/BOB/bin/python] [--earlier CHECKOUT]

A warm time is the least of several runs. scale.py has the main commands on many images.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inputs import LARGE, make_database
from timing import print_table, run_command

RUNS = 2
SMALL_IMAGE, LARGE_IMAGE = (f"{raw}/001/1/s1_c1_v0.png" for raw in ("few", "large"))
LATER, LARGE_LATER = (each.replace("s1", "s2") for each in (SMALL_IMAGE, LARGE_IMAGE))
TRAINING = "--protocol all --epochs 1 --set pretrained=false"
# A {} is filled with the number of the run.
COMMANDS = {
    "`--help`": "--help",
    "`methods`": "methods",
    "`simulate`, 108 images": "simulate raw{} --fingers 6",
    "`preprocess`, 108 images": "preprocess few few{}",
    "`preprocess`, 108 of 1920 x 1080": "preprocess large large{}",
    "`templates`, 108 images": "templates few{}",
    "`templates`, 108 of 1920 x 1080": "templates large{}",
    "`match`, 108 images": "match few{} --fusion sum --scores scores.csv",
    "`evaluate`, 324 scores": "evaluate scores.csv",
    "`audit`, 108 images": "audit few{}",
    "`paper`, 108 images": "paper few{} --output paper{}",
    "`benchmark`, `lmc` on 108 images": "benchmark few{} -e vpcformer-table-2 -m lmc -o b{}",
    "`train`, one epoch of `resnet18`": f"train few{{}} --method resnet18 -o model{{}} {TRAINING}",
    "`export`": "export model{}",
    "`enroll`": f"enroll {{}}.db ana {SMALL_IMAGE}",
    "`verify`": f"verify 0.db ana {LATER}",
    "`verify`, 1920 x 1080": f"verify 0.db ana {LARGE_LATER}",
    "`identify`": f"identify 0.db {LATER}",
    "`gallery list`": "gallery list 0.db",
    "`gallery calibrate`, 240 images": "gallery calibrate {}.db demo/out",
    "`gallery remove`": "gallery remove {}.db ana",
    "`show`": f"show {SMALL_IMAGE}",
    "`show`, 1920 x 1080": f"show {LARGE_IMAGE}",
    "`demo`": "demo demo{}",
}


def wall(*command: object, runs: int = RUNS, **environment: str) -> float:
    times = []
    for run in range(runs):
        start = time.perf_counter()
        words = [str(word).replace("{}", str(run)) for word in command]
        subprocess.run(words, check=True, capture_output=True, env=os.environ | environment)
        times.append(time.perf_counter() - start)
    return min(times)


def fvtool(words: str, runs: int = RUNS, **environment: str) -> float:
    return wall(sys.executable, "-m", "fvtoolkit", *words.split(), runs=runs, **environment)


def first_runs(name: str, **environment: str) -> list[list]:
    """Each of the two jobs gets an empty cache of kernels."""
    caches = ({"NUMBA_CACHE_DIR": str(Path(f"{name}-{n}").absolute())} for n in (1, 2))
    gallery, demo = (environment | cache for cache in caches)
    both = fvtool(f"enroll {name}.db ana {SMALL_IMAGE}", 1, **gallery)
    both += fvtool(f"verify {name}.db ana {LATER}", 1, **gallery)
    return [
        [f"First `enroll` and `verify`, {name}", both],
        [f"First `demo`, {name}", fvtool(f"demo {name}", 1, **demo)],
    ]


def main(bob: Path | None, earlier: Path | None) -> None:
    make_database(Path("few"), 6)
    make_database(Path("large"), 6, LARGE)
    run_command("demo", "demo")  # compiles the kernels
    rows = first_runs("now")
    if earlier:
        rows += first_runs("earlier", PYTHONPATH=str(earlier))
    if bob:
        rows.append(["bob's `--help`", wall(bob.with_name("bob"), "bio", "pipeline", "--help")])
    rows += [[title, fvtool(words)] for title, words in COMMANDS.items()]
    print_table(["Command", "Wall s"], [[title, f"{seconds:.2f}"] for title, seconds in rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bob", type=Path, help="a Python that has bob.bio.vein")
    parser.add_argument("--earlier", type=Path, help="a checkout of another version, to compare")
    options = parser.parse_args()
    peers = [each and each.absolute() for each in (options.bob, options.earlier)]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(*peers)
