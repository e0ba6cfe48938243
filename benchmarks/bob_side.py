"""Runs and times bob.bio.vein through its public classes. Needs bob's own environment."""

import json
import sys

import numpy as np
from bob import measure
from bob.bio.vein import algorithm, extractor, preprocessor
from timing import seconds_each


def mask_and_align() -> preprocessor.Preprocessor:
    """The preprocessing of bob's maximum-curvature baseline."""
    return preprocessor.Preprocessor(
        crop=preprocessor.NoCrop(),
        mask=preprocessor.TomesLeeMask(),
        normalize=preprocessor.HuangNormalization(),
        filter=preprocessor.NoFilter(),
    )


def kernels(images: np.ndarray) -> dict[str, float]:
    masked = [(image, np.ones(image.shape, bool)) for image in images[:2]]
    return {
        "preprocess": seconds_each(mask_and_align(), images, 3),
        "lmc": seconds_each(extractor.MaximumCurvature(5), masked[:1], 1),
        "wld": seconds_each(extractor.WideLineDetector(rescale=False), masked[:1], 1),
        "pc": seconds_each(extractor.PrincipalCurvature(), masked, 5),
        "rlt": seconds_each(extractor.RepeatedLineTracking(rescale=False), masked[:1], 1),
    }


def baseline(images: np.ndarray) -> dict[str, float]:
    """Seconds per image and per pair of the maximum-curvature baseline, with its defaults."""
    prepare, extract, match = mask_and_align(), extractor.MaximumCurvature(), algorithm.MiuraMatch()
    maps = []
    image = seconds_each(lambda each: maps.append(extract(prepare(each))), images, 1)
    pairs = [(one, other) for one in maps for other in maps]
    return {"image": image, "pair": seconds_each(lambda pair: match.score(*pair), pairs, 1)}


def scores(
    images: np.ndarray, rois: bool, probes: np.ndarray, references: np.ndarray
) -> dict[str, list[float]]:
    """The baseline's score of each pair.

    ROIs are laid horizontal and taken whole. The default search margins would leave nothing of
    them, so they get the margins of bob's own test of its matcher.
    """
    prepare, extract = mask_and_align(), extractor.MaximumCurvature()
    match = algorithm.MiuraMatch(ch=18, cw=28) if rois else algorithm.MiuraMatch()
    maps = [
        extract((image.T, np.ones(image.T.shape, bool)) if rois else prepare(image))
        for image in images
    ]
    pairs = zip(references, probes, strict=True)
    return {"scores": [float(match.score(maps[one], maps[other])) for one, other in pairs]}


def eer(mated: np.ndarray, non_mated: np.ndarray) -> dict[str, float]:
    found = []
    seconds = seconds_each(lambda _: found.append(measure.eer(non_mated, mated)), [None], 1)
    return {"eer": found[0], "seconds": seconds}


if __name__ == "__main__":
    task = {"kernels": kernels, "baseline": baseline, "scores": scores, "eer": eer}[sys.argv[1]]
    print(json.dumps(task(**np.load(sys.argv[2]))))
