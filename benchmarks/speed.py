"""Every benchmark of speed and memory, one after the other: the tables of docs/speed.md.

python benchmarks/speed.py RAW --bob PATH/TO/BOB/bin/python [--earlier CHECKOUT] [--avx2]

RAW is a folder of real captures, for the run beside bob. Keep the machine idle meanwhile.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt"}


def run(script: str, *arguments: str, **environment: str) -> None:
    print(f"## {' '.join([script, *arguments, *environment.values()])}\n", flush=True)
    command = [sys.executable, Path(__file__).with_name(script), *arguments]
    start = time.perf_counter()
    subprocess.run(command, check=True, env=os.environ | environment)
    print(f"That took {time.perf_counter() - start:.0f} s.\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw")
    parser.add_argument("--bob", required=True, help="a Python that has bob.bio.vein")
    parser.add_argument("--earlier", help="a checkout of another version, to compare")
    parser.add_argument("--avx2", action="store_true", help="keep Numba from using AVX-512")
    options = parser.parse_args()
    os.environ.update(AVX2 if options.avx2 else {})
    bob, earlier = ["--bob", options.bob], options.earlier
    run("end_to_end.py", options.raw, *bob)
    run("commands.py", *bob, *(["--earlier", earlier] if earlier else []))
    run("verification.py")
    if earlier:
        run("verification.py", PYTHONPATH=earlier)
    run("methods.py")
    run("functions.py")
    run("kernels.py", *bob)
    run("sparse.py")
    run("scale.py", *bob)
    run("gallery.py")
    run("networks.py")
