"""Every kernel beside its fastest peer, on one thread, on simulated fingers.

python benchmarks/kernels.py --bob PATH/TO/BOB/bin/python
"""

import argparse
import os
from collections.abc import Callable

import cv2
import numpy as np
import plain
from inputs import device_of
from skimage.feature import hog
from timing import ONE_THREAD, ask_bob, print_table, seconds_each

import fvtoolkit as fv
from fvtoolkit import handcrafted
from fvtoolkit.data.simulator import simulate_finger
from fvtoolkit.handcrafted.hog import gradient_histograms
from fvtoolkit.registry import create_method

# Image size, the search at that size, and the maps on each side of the all-pairs comparison.
SIZES = [
    ((100, 200), create_method("lmc").settings["max_shift"], 100),
    ((240, 320), (30, 80), 40),
    ((380, 672), (80, 90), 16),
]


def captures(shape: tuple[int, int], count: int) -> list[np.ndarray]:
    device = device_of(*shape[::-1])
    return [next(simulate_finger(n, seed=9, views=[0], device=device)).image for n in range(count)]


def row(kernel: str, size: str, ours: float, peer: str, theirs: float) -> list[str]:
    return [
        kernel,
        size,
        f"{1e6 * ours:,.1f}",
        peer,
        f"{1e6 * theirs:,.0f}",
        f"{theirs / ours:,.1f}",
    ]


def beside_plain(ours: Callable, theirs: Callable, images: list[np.ndarray]) -> tuple[float, float]:
    agreement = np.mean([ours(image) == theirs(image) for image in images])
    assert agreement > 0.995, f"the plain version computes something else: {agreement:.3f}"
    return seconds_each(ours, images), seconds_each(theirs, images)


def measure(
    shape: tuple[int, int], shift: tuple[int, int], count: int, bob: str | None
) -> list[list[str]]:
    size, raw = "{} x {}".format(*shape), captures(shape, count)
    rois = [
        cv2.resize(fv.preprocess(image).roi3, shape[::-1]) for image in captures((240, 320), count)
    ]
    rows, few = [], raw[:8]
    if bob:
        theirs = ask_bob(bob, "kernels", images=few)
        for name, title, ours in [
            ("preprocess", "Preprocessing", fv.preprocess),
            ("lmc", "LMC, sigma 5", lambda image: handcrafted.maximum_curvature(image, sigma=5)),
            ("wld", "WLD", handcrafted.wide_line),
            ("pc", "Principal curvature", handcrafted.principal_curvature),
            ("rlt", "Repeated line tracking", handcrafted.repeated_line_tracking),
        ]:
            rows.append(row(title, size, seconds_each(ours, few, 20), "bob", theirs[name]))
    for title, name in ("EMC", "enhanced_maximum_curvature"), ("Kumar", "gabor_veins"):
        ours, theirs = beside_plain(getattr(handcrafted, name), getattr(plain, name), rois[:8])
        rows.append(row(title, size, ours, "plain OpenCV", theirs))
    floats = [roi.astype(np.float32) for roi in rois[:8]]
    theirs = seconds_each(lambda image: hog(image, 9, (8, 8), (2, 2), "L2-Hys"), floats)
    rows.append(row("HOG", size, seconds_each(gradient_histograms, floats), "scikit-image", theirs))

    # Sigma grows with the image, as it would in use.
    maps = [handcrafted.maximum_curvature(roi, sigma=max(2, shape[0] / 76)) for roi in rois]
    versions = handcrafted.miura_scores, plain.miura_scores
    np.testing.assert_allclose(*(version(maps, maps, shift) for version in versions), atol=1e-6)
    ours, theirs = (
        seconds_each(lambda f: f(maps, maps, shift), [f], 3) / count**2 for f in versions
    )
    rows.append(row(f"Miura pair, search {tuple(shift)}", size, ours, "cv2.matchTemplate", theirs))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bob", help="a Python that has bob.bio.vein; without it, bob is left out")
    bob = parser.parse_args().bob
    cv2.setNumThreads(1)
    os.environ.update(ONE_THREAD)  # for torch, which is not imported yet
    by_size = [measure(*size, bob) for size in SIZES]
    rows = [row for same_kernel in zip(*by_size, strict=True) for row in same_kernel]
    print_table(["Kernel", "Size", "Ours, µs", "Peer", "Peer, µs", "Times as fast"], rows)


if __name__ == "__main__":
    main()
