"""Raw images to LMC scores under the `fvc` protocol: the three commands beside bob's baseline.

python benchmarks/end_to_end.py RAW --bob PATH/TO/BOB/bin/python

Our time is all that the three processes use, from start-up to the report, with kernels compiled.
bob's is its computation alone, measured on a sample of the images and scaled up.
"""

import argparse
import json
import tempfile
from pathlib import Path

from timing import ask_bob, print_table, run_command

import fvtoolkit as fv
from fvtoolkit.images import read_image

SAMPLE = 24


def job(raw: Path, out: Path) -> dict[str, tuple[float, float, float]]:
    return {
        "preprocess": run_command("preprocess", raw, out),
        "templates": run_command("templates", out, "--method", "lmc"),
        "match": run_command("match", out, "--protocol", "fvc"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path)
    parser.add_argument("--bob", required=True, help="a Python that has bob.bio.vein")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        job(options.raw, Path(folder, "warm-up"))
        out = Path(folder, "out")
        steps = job(options.raw, out)
        paths = [capture.path for capture in fv.Workspace(out).captures]
        result = json.loads((out / "results/results.json").read_text())["results"][0]

    pairs = result["mated_pairs"] + result["non_mated_pairs"]
    sample = [read_image(options.raw / path) for path in paths[:: max(len(paths) // SAMPLE, 1)]]
    each = ask_bob(options.bob, "baseline", images=sample)
    theirs = each["image"] * len(paths) + each["pair"] * pairs
    ours = sum(cpu for cpu, _, _ in steps.values())
    rows = [
        [name, f"{cpu:.1f}", f"{wall:.1f}", f"{peak:.0f}"]
        for name, (cpu, wall, peak) in steps.items()
    ]
    print_table(["Command", "CPU s", "Wall s", "Peak MB"], rows)
    print(f"{len(paths):,} images, {pairs:,} pairs.")
    print(f"Ours {ours:.1f} CPU s, bob {theirs:,.0f} s: {theirs / ours:.0f} times as fast.")


if __name__ == "__main__":
    main()
