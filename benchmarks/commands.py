"""Every command from start-up to exit: on few and many images, small and large, and run again.

python benchmarks/commands.py [--bob PATH/TO/BOB/bin/python]      (needs 5 GB of temporary disk)
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from timing import print_table, run_command

from fvtoolkit.data.simulator import DEVICES, simulate_finger
from fvtoolkit.files import write_bytes
from fvtoolkit.images import encode_png

IMAGES_PER_FINGER = 18


def wall(*command: object) -> float:
    """The least wall time of five runs."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def start_up(scratch: Path, bob: str | None) -> None:
    fvtool, gallery = [sys.executable, "-m", "fvtoolkit"], scratch / "people.db"
    first, second = sorted((scratch / "small").rglob("*.png"))[:2]
    run_command("enroll", gallery, "ana", first)
    rows = [
        ["`import fvtoolkit`", wall(sys.executable, "-c", "import fvtoolkit")],
        ["`fvtool --help`", wall(*fvtool, "--help")],
        ["`fvtool methods`", wall(*fvtool, "methods")],
        ["`fvtool verify`", wall(*fvtool, "verify", gallery, "ana", second)],
        ["`fvtool show`", wall(*fvtool, "show", first, "-o", scratch / "stages.png")],
    ]
    if bob:
        rows.append(["bob's import", wall(bob, "-c", "import bob.bio.vein.extractor")])
        rows.append(["bob's help", wall(Path(bob).with_name("bob"), "bio", "pipeline", "--help")])
    print_table(["Start-up", "Wall s"], [[name, f"{seconds:.2f}"] for name, seconds in rows])


def write_images(folder: Path, width: int, height: int) -> None:
    scale = min(width / 42, height / 26)
    device = replace(DEVICES["slot"], width=width, height=height, pixels_per_mm=scale)
    for finger in range(17):
        for number, each in enumerate(simulate_finger(finger, seed=7, views=[0], device=device)):
            write_bytes(folder / str(finger) / f"{number}.png", encode_png(each.image))


def job(raw: Path, out: Path, *options: object) -> list[tuple[float, float, float]]:
    os.sync()  # writing the last run to disk would take a core from this one
    return [
        run_command("preprocess", raw, out, *options),
        run_command("templates", out, *options),
        run_command("match", out, "--method", "curvcode", "--fusion", "sum", *options),
    ]


def main(scratch: Path, bob: str | None) -> None:
    # A command's peak memory starts at this process's, so that must stay small.
    with ProcessPoolExecutor(1) as other:
        list(
            other.map(
                write_images, [scratch / "small", scratch / "large"], (320, 1920), (240, 1080)
            )
        )
    for name, fingers in ("thousand", 56), ("many", 560):
        run_command("simulate", scratch / name, "--fingers", fingers, "--seed", 7)
    out, rows = scratch / "out", []
    job(scratch / "small", out)  # compiles the kernels
    start_up(scratch, bob)

    for title, raw, options in [
        ("102 of 320 x 240", "small", []),
        ("102 of 1920 x 1080", "large", []),
        (f"{56 * IMAGES_PER_FINGER:,}", "thousand", []),
        (f"{560 * IMAGES_PER_FINGER:,}, one core", "many", ["--jobs", 1]),
        (f"{560 * IMAGES_PER_FINGER:,}", "many", []),
        ("The same again", "many", []),
    ]:
        if "again" not in title:
            shutil.rmtree(out)
        steps = job(scratch / raw, out, *options)
        rows.append([title, *(f"{seconds:.1f} s, {peak:.0f} MB" for _, seconds, peak in steps)])
    print_table(["Images", "`preprocess`", "`templates`", "`match`"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bob", help="a Python that has bob.bio.vein; without it, bob is left out")
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), parser.parse_args().bob)
