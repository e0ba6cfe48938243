"""Every method through the commands: its first run, and few, large and many images.

python benchmarks/methods.py [--fingers 560] [METHOD]...      (needs 4 GB of temporary disk)

Times are wall seconds on all cores, from start-up to exit. A first run has to compile its kernels.
Networks learn for one epoch from random weights, which is enough to time them.
"""

import argparse
import os
import tempfile
from pathlib import Path
from unittest import mock

from inputs import IMAGES_PER_FINGER, LARGE, SMALL, make_database
from timing import print_table, run_command

from fvtoolkit.registry import method_class, method_names

FEW = 6  # fingers


def measure(name: str, scratch: Path) -> list[str]:
    def wall(*arguments: object) -> str:
        return f"{run_command(*arguments)[1]:.1f}"

    kind, method, training = method_class(name), ["--method", name], ""
    if kind.trained:
        method = ["--model", scratch / "model"]
        train = ["train", scratch / "other", "--model", name, "-o", method[1], "--protocol", "all"]
        train += ["--epochs", 1, "--set", "pretrained=false"] if kind.family == "deep" else []
        training = wall(*train)
    match = ["--method", name, *([] if kind.multi_view else ["--view", 0])]

    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch / "kernels" / name)):
        first = run_command("templates", scratch / "first", *method)[1]
        first += run_command("match", scratch / "first", *match)[1]
        few, large, many = (scratch / each for each in ("few", "large", "many"))
        templates = [wall("templates", each, *method) for each in (few, large, many)]
        matches = [wall("match", each, *match) for each in (few, many)]
    return [f"`{name}`", training, f"{first:.1f}", *templates, *matches]


def main(scratch: Path, names: list[str], fingers: int) -> None:
    for name, *database in [
        ("other", FEW, SMALL, 8),
        ("first", FEW),
        ("few", FEW),
        ("large", FEW, LARGE),
        ("many", fingers),
    ]:
        run_command("preprocess", make_database(scratch / "raw" / name, *database), scratch / name)
    os.sync()
    few, many = (f"{count * IMAGES_PER_FINGER:,}" for count in (FEW, fingers))
    header = ["Method", f"`train`, {few}", "First run", f"`templates`, {few}", f"{few} large", many]
    print_table([*header, f"`match`, {few}", many], (measure(name, scratch) for name in names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=method_names(), metavar="METHOD")
    parser.add_argument("--fingers", type=int, default=560, help="of the largest database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), options.names, options.fingers)
