"""Every benchmark of speed and memory, one after the other: the tables of docs/speed.md.

python benchmarks/speed.py RAW --bob PATH/TO/BOB/bin/python

RAW is a folder of real captures, for the run beside bob. Keep the machine idle meanwhile.
"""

import argparse
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw")
    parser.add_argument("--bob", required=True, help="a Python that has bob.bio.vein")
    options = parser.parse_args()
    bob = ["--bob", options.bob]
    for script, *arguments in [
        ["end_to_end.py", options.raw, *bob],
        ["commands.py", *bob],
        ["methods.py"],
        ["functions.py"],
        ["kernels.py", *bob],
        ["networks.py"],
        ["gallery.py"],
        ["sparse.py"],
        ["scale.py", *bob],
        ["scale.py", "--memory", "165", "660", "1320"],
    ]:
        print(f"## {script}\n", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)
