"""Compiling the kernels of some methods on a second core, before they are needed.

Numba compiles on one thread. So another process runs the methods once, which fills the disk cache.
"""

import contextlib
import subprocess
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from fvtoolkit.core.records import Quality
from fvtoolkit.preprocessing.alignment import align_cropped
from fvtoolkit.preprocessing.finger import restore_finger
from fvtoolkit.registry import create_method


@contextlib.contextmanager
def rehearsing(names: Sequence[str]) -> Iterator[None]:
    """Compile for the length of a `with` block. A failure only loses the head start."""
    command = [sys.executable, "-P", "-m", __name__, *names]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def rehearse(names: Sequence[str]) -> None:
    """Extract and compare a template of noise with each method."""
    noise = np.random.default_rng(0).integers(0, 256, (100, 200), np.uint8)
    finger = restore_finger(*align_cropped(noise, None), Quality(1, 1, 0, 1), "")
    made = {name: create_method(name).extract(finger) for name in names}
    # `match` takes the methods in alphabetical order, so the two processes meet in the middle.
    for name, template in sorted(made.items(), reverse=True):
        create_method(name).score([template], [template])


if __name__ == "__main__":
    rehearse(sys.argv[1:])
