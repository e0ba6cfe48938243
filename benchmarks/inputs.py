"""Simulated three-view databases of any size and resolution, which nothing was tuned on."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from fvtoolkit.data.simulator import DEVICES, Device
from fvtoolkit.pipeline.simulation import simulate_database

IMAGES_PER_FINGER = 18
SMALL, LARGE = (320, 240), (1920, 1080)


def device_of(width: int, height: int) -> Device:
    scale = min(width / 42, height / 26)
    return replace(DEVICES["slot"], width=width, height=height, pixels_per_mm=scale)


def make_database(folder: Path, fingers: int, size: tuple[int, int] = SMALL, seed: int = 7) -> Path:
    """In another process: a command's peak memory starts at this one's, which must stay small."""
    with ProcessPoolExecutor(1) as other:
        other.submit(_simulate, folder, fingers, size, seed).result()
    return folder


def _simulate(folder: Path, fingers: int, size: tuple[int, int], seed: int) -> None:
    DEVICES["sized"] = device_of(*size)
    simulate_database(folder, fingers, seed=seed, device="sized")
