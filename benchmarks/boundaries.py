"""Masks against ground truth, and refusals, on simulated devices that nothing was tuned on.

python benchmarks/boundaries.py [PATH/TO/FingerVeinSyn5M]
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import skimage.data
from timing import print_table

import fvtoolkit as fv
from fvtoolkit.data.labels import SUFFIXES
from fvtoolkit.data.simulator import empty_frame, random_device, simulate_finger
from fvtoolkit.images import read_image
from fvtoolkit.preprocessing import shaft_overlap

SEEDS = range(10_000, 10_500)


def finger_in(image: np.ndarray | Path) -> fv.Finger | None:
    try:
        return fv.preprocess(image)
    except fv.CaptureError:
        return None


def row(name: str, cases: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[object]:
    """A refused capture counts as an overlap of zero."""
    found = [(finger_in(image), truth) for image, truth in cases]
    overlaps = np.array([shaft_overlap(f, truth) if f else 0 for f, truth in found])
    kept = np.mean([f.mask.sum() / truth.sum() for f, truth in found if f])
    figures = overlaps.mean(), np.median(overlaps), np.mean(overlaps >= 0.9), kept
    return [name, len(found), *(f"{each:.3f}" for each in figures), sum(not f for f, _ in found)]


def main() -> None:
    captures = (next(simulate_finger(s, views=[0], device=random_device(s))) for s in SEEDS)
    rows = [row("Random simulated devices", ((c.image, c.finger_mask) for c in captures))]
    for folder in map(Path, sys.argv[1:]):
        images, masks = (
            sorted((folder / kind).rglob("*.png")) for kind in ("raw_images", "finger_shape_masks")
        )
        cases = ((read_image(i), read_image(m) > 127) for i, m in zip(images, masks, strict=True))
        rows.append(row("FingerVeinSyn", cases))
    print_table(
        [
            "Synthetic set",
            "Images",
            "Mean IoU",
            "Median",
            "Share over 0.9",
            "Finger kept",
            "Refused",
        ],
        rows,
    )
    pictures = [path for path in Path(skimage.data.data_dir).iterdir() if path.suffix in SUFFIXES]
    for name, images in {
        "These devices, empty": (empty_frame(random_device(seed)) for seed in SEEDS),
        "Further empty devices": (empty_frame(random_device(seed)) for seed in range(2500)),
        "scikit-image's sample pictures": pictures,
    }.items():
        taken = [bool(finger_in(image)) for image in images]
        print(f"{name}: {sum(taken)} of {len(taken)} taken for a finger")


if __name__ == "__main__":
    main()
