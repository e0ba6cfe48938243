"""LMC, WLD and the Miura score against the outputs of Bram Ton's MATLAB code.

python benchmarks/parity.py PATH/TO/bob.bio.vein/tests      (needs h5py)

The reference files show real fingers, so they are not part of this project.
"""

import sys
from pathlib import Path

import h5py
import numpy as np
from scipy.io import loadmat

from fvtoolkit.handcrafted import maximum_curvature, miura_match, wide_line

MIURA_SCORES = {"0001_2_2": 0.382689335394127, "0003_2_1": 0.172906739278421}


def main(folder: Path) -> None:
    def read(pattern: str) -> np.ndarray:
        path = next(folder.glob(pattern))
        if path.suffix == ".mat":
            return next(value for name, value in loadmat(path).items() if name[0] != "_")
        with h5py.File(path) as file:
            return next(iter(file.values()))[()].T

    lmc = maximum_curvature(read("extractors/image.hdf5"), read("extractors/mask.hdf5"), sigma=3)
    wld = wide_line(
        read("extractors/huangwl_input_img.mat"), read("extractors/huangwl_input_fvr.mat")
    )
    errors = {
        "LMC, pixels": np.sum(lmc != read("extractors/mc_bin_matlab.hdf5")),
        "WLD, pixels": np.sum(wld != read("extractors/huangwl_output.mat")),
    }
    for probe, expected in MIURA_SCORES.items():
        score = miura_match(read("algorithms/0001_2_1*.mat"), read(f"algorithms/{probe}*.mat"))
        errors[f"Miura score, {probe}"] = abs(score - expected)
    for name, error in errors.items():
        print(f"{name}: differs by {error:g}")
    sys.exit(bool(max(errors.values()) > 1e-12))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
