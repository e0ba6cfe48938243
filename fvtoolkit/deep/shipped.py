"""Rebuilds the weights that come with the toolkit, from simulated fingers alone.

python -m fvtoolkit.deep.shipped veinmap|eifnet
"""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fvtoolkit.data.simulator import random_device, simulate_finger
from fvtoolkit.deep.eifnet import EifNet
from fvtoolkit.deep.method import SHIPPED, NetworkMethod, Run
from fvtoolkit.deep.veinmap import VeinMap
from fvtoolkit.errors import CaptureError
from fvtoolkit.preprocessing.finger import preprocess
from fvtoolkit.records import Finger

_SEED = 900_001  # of fingers and devices that no test or benchmark uses


def captures(fingers: int) -> Iterator[tuple[Finger, np.ndarray, int]]:
    """Two capture sessions of each finger, on a device of its own: finger, true veins, label."""
    for number in range(fingers):
        device, view = random_device(_SEED + number), (0, 0, -45, 45)[number % 4]
        for each in simulate_finger(number, seed=_SEED, captures=1, views=[view], device=device):
            with contextlib.suppress(CaptureError):
                yield preprocess(each.image), each.vein_mask, number


def train_veinmap() -> NetworkMethod:
    fingers, _, labels = zip(*captures(2000), strict=True)
    return VeinMap(epochs=10, pretrained=False, run=Run(report=print)).train(fingers, labels)


def train_eifnet() -> NetworkMethod:
    method = EifNet(run=Run(report=print))
    return method.train_on_masks(*zip(*captures(1000), strict=True))


if __name__ == "__main__":
    model = {"veinmap": train_veinmap, "eifnet": train_eifnet}[sys.argv[1]]().model
    assert model is not None
    replace(model, trained_on=()).save(SHIPPED / f"{model.method}.safetensors")
