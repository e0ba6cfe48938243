"""A warm `Gallery.verify` from an array, with `veinmap`, in galleries of several sizes.

python benchmarks/verification.py

It uses only names that every version has, so PYTHONPATH may point to an earlier checkout.
"""

import os
import tempfile
import timeit
from functools import partial
from pathlib import Path

import cv2
from timing import ONE_THREAD, print_table

import fvtoolkit as fv
from fvtoolkit.data.simulator import simulate_finger

SIZES = 1, 10, 100
CALLS = 10

if __name__ == "__main__":
    cv2.setNumThreads(1)
    os.environ.update(ONE_THREAD)
    enrolled, probe = (each.image for each in simulate_finger(602, captures=1, views=[0]))
    times = []
    with tempfile.TemporaryDirectory() as folder:
        gallery = fv.Gallery(Path(folder, "people.db"), "veinmap")
        gallery.enroll("owner", [enrolled])
        for size in SIZES:
            for number in range(len(gallery.names()), size):
                image = next(simulate_finger(number, views=[0])).image
                gallery.enroll(str(number), [image], allow_duplicate=True)
            verify = partial(gallery.verify, "owner", probe)
            times.append(min(timeit.repeat(verify, number=CALLS, repeat=15)) / CALLS)
    print_table([f"{size} names, ms" for size in SIZES], [[f"{1e3 * s:.1f}" for s in times]])
