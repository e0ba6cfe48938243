"""The three commands at THUMVFV-3V's size, and the EER of as many scores beside bob.measure.

python benchmarks/scale.py --bob PATH/TO/BOB/bin/python      (needs 6 GB of temporary disk)
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import ask_bob, print_table, run_command, seconds_each

import fvtoolkit as fv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bob", help="a Python that has bob.measure; without it, bob is left out")
    bob = parser.parse_args().bob
    with tempfile.TemporaryDirectory() as folder:
        raw, out = Path(folder, "raw"), Path(folder, "out")
        run_command("simulate", raw, "--fingers", 660, "--captures", 6)
        steps = {
            "preprocess, 23,760 images": run_command("preprocess", raw, out),
            "templates, curvcode": run_command("templates", out, "--method", "curvcode"),
            "match, 3 x 15.7 million pairs": run_command("match", out, "--fusion", "sum"),
            "match again: metrics and report alone": run_command("match", out, "--fusion", "sum"),
        }
    rows = [[name, *(f"{each:,.1f}" for each in step)] for name, step in steps.items()]
    print_table(["Command", "CPU s", "Wall s", "Peak MB of a process"], rows)

    if bob:
        rng = np.random.default_rng(0)
        mated, non_mated = rng.normal(4, 1, 23_760), rng.normal(0, 1, 15_657_840)
        theirs = ask_bob(bob, "eer", mated=mated, non_mated=non_mated)
        ours = seconds_each(lambda _: fv.evaluate(mated, non_mated).eer, [None], 3)
        print(f"Ours: EER {fv.evaluate(mated, non_mated).eer:.6f} in {ours:.2f} s")
        print(f"bob.measure: EER {theirs['eer']:.6f} in {theirs['seconds']:.2f} s")


if __name__ == "__main__":
    main()
