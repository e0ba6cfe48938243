"""Every public function of the library, on one thread, on a small and on a large input.

python benchmarks/functions.py

The functions of `pipeline` are the commands: see commands.py. A function without a row is an error.
"""

import inspect
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from inputs import LARGE, SMALL, device_of
from threadpoolctl import threadpool_limits
from timing import print_table, seconds_each

import fvtoolkit as fv
from fvtoolkit import evaluation, fusion, handcrafted, preprocessing, subspace
from fvtoolkit.core.records import Capture, Sample
from fvtoolkit.data.simulator import simulate_finger
from fvtoolkit.evaluation.pairs import Pairing
from fvtoolkit.evaluation.score_files import write_scores
from fvtoolkit.reporting.report import write_report
from fvtoolkit.storage.images import encode_png

PACKAGES = fv, preprocessing, handcrafted, subspace, fusion, evaluation
PUBLIC = {name: getattr(package, name) for package in PACKAGES for name in package.__all__}
PUBLIC["write_report"] = write_report
ELSEWHERE = {"export_model", "watch", "enroll_live", "register"}  # commands.py, reader.py; trivial
READERS = evaluation.read_scores, pd.read_csv
Calls = dict[str, tuple]  # each function's arguments, by its name


def on_an_image(size: tuple[int, int], scratch: Path) -> Calls:
    """Extractors get the whole aligned capture, although the methods give them 100 x 200 pixels."""
    capture = next(simulate_finger(3, seed=7, views=[0], device=device_of(*size)))
    (file := scratch / "capture.png").write_bytes(encode_png(capture.image))
    views = simulate_finger(3, seed=7, sessions=1, captures=1, device=device_of(*size))
    finger = fv.preprocess(file)
    image, shaft, floats = finger.roi1, finger.shaft, finger.roi1.astype(np.float32)
    maps = [handcrafted.maximum_curvature(image, finger.mask, sigma) for sigma in (3, 4, 5, 6)]
    extractors = "maximum_curvature wide_line enhanced_maximum_curvature gabor_veins "
    extractors += "principal_curvature repeated_line_tracking local_directional_code"
    return {
        "preprocess": (file,),
        "extract": (file,),
        "merge": ([fv.extract(each.image) for each in views],),
        "restore_finger": (image, shaft, finger.quality, ""),
        "unroll": (image, shaft),
        "enhance": (image,),
        "raw_mask": (finger.mask, shaft, capture.image.shape),
        **dict.fromkeys([*extractors.split(), "depth_weighted_code"], (image, finger.mask)),
        "miura_match": (maps[0], maps[1]),
        "majority_vote": (maps,),
        "patch_mask": (maps[0],),
        "direction_vectors": (floats, 11),
        "texture_vectors": (floats,),
        "binary_codes": (subspace.direction_vectors(floats, 11), np.eye(6, 12), np.zeros(12)),
    }


def on_templates(count: int, scratch: Path) -> Calls:
    """Matchers search `count` templates for one probe. Learners learn from that many."""
    images = [c.image for n in range(10) for c in simulate_finger(n, seed=7, views=[0])][::6]
    fingers = [fv.preprocess(image) for image in images]
    ddbpd = fv.train("ddbpd", fingers, [n // 2 for n in range(10)])
    ddbpd.model.save(scratch / "model")

    def sides(method: str | fv.Method, part: Callable) -> tuple[list, list]:
        some = [part(fv.extract(finger, method)) for finger in fingers]
        return some[:1], some * (count // len(some))

    templates, maps = sides("curvcode", lambda t: t), sides("lmc", lambda t: t.arrays["veins"])
    random, labels = np.random.default_rng(0), np.arange(count) // 5
    rows = random.normal(0, 300**-0.5, (count, 300))[labels]
    rows = np.float32(rows + random.normal(0, 0.02, rows.shape))
    sums = subspace.ScatterSums()
    for number, finger in enumerate(fingers):
        sums.add(subspace.direction_vectors(ddbpd.pixels(finger), 11), number // 2)
    surface = preprocessing.unroll(fingers[0].roi1, fingers[0].shaft, "cylinder", (96, 192))
    return {
        "curvature_code": (np.float32(surface),),
        "compare": (templates[0][0], templates[1][1]),
        "load_model": (scratch / "model",),
        "discriminant_axes": (sums.scatter(),),
        "score_matrix": templates,
        "miura_scores": (*maps, (31, 23)),
        "hamming_scores": (*maps, (31, 23)),
        "direction_scores": (*sides("ldc", lambda t: t.arrays), (8, 8)),
        "chi_square_distances": (*sides(ddbpd, lambda t: t.arrays["codes"]), 16, (20, 8)),
        "train": ("ddbpd", fingers * (count // len(fingers)), labels),
        "principal_axes": (rows, 100),
        "variation_atoms": (rows, labels),
        "class_residuals": (subspace.Dictionary(rows), labels, rows[:5].mean(axis=0), 0.1),
        "distance_weights": (random.random(count),),
        "compact_axes": (sums.scatter(), random.normal(size=(count, 12))),
    }


def on_scores(count: int, scratch: Path) -> Calls:
    """All pairs of `count` samples."""
    samples = [Sample(str(n // 5), "", str(n % 5), str(n // 5)) for n in range(count)]
    pairing, file = Pairing("all", samples), scratch / "scores.csv"
    mated = pairing.pairs.mated
    views = np.random.default_rng(0).normal(4 * mated, size=(3, len(mated))).astype(np.float32)
    scores, sizes = views[0], [len(sides[0]) for sides in pairing.sides()]
    write_scores(file, pairing, np.split(scores, np.cumsum(sizes)).__getitem__)
    return {
        "make_folds": ([Capture("", s.subject, capture=s.capture) for s in samples], "half-split"),
        "evaluate": (scores[mated], scores[~mated]),
        "search": (pairing, scores),
        "fuse_scores": (views,),
        "fit_normalisation": ("mad", scores, mated),
        "read_scores": (file,),
        "evaluate_files": ([file],),
        "write_report": (evaluation.evaluate_files([file]), scratch / "report"),
    }


def milliseconds(calls: Calls) -> dict[str, str]:
    def best(call: Callable) -> float:
        once = seconds_each(lambda _: call(), [None], rounds=1)
        return min(once, seconds_each(lambda _: call(), [None], rounds=9)) if once < 0.1 else once

    return {name: f"{1e3 * best(partial(PUBLIC[name], *calls[name])):,.2f}" for name in calls}


def main(scratch: Path) -> None:
    untimed = {name for name, each in PUBLIC.items() if inspect.isfunction(each)}
    for make, sizes in [
        (on_an_image, {"320 x 240": SMALL, "1920 x 1080": LARGE}),
        (on_templates, {"100 templates": 100, "10,000": 10_000}),
        (on_scores, {"4,950 pairs": 100, "1,999,000": 2000}),
    ]:
        small, large = (milliseconds(make(size, scratch)) for size in sizes.values())
        print_table(["ms", *sizes], [[f"`{name}`", small[name], large[name]] for name in small])
        untimed -= set(small)
    assert not untimed - ELSEWHERE, untimed
    file = scratch / "scores.csv"
    times = (min(timeit.repeat(partial(read, file), number=1, repeat=5)) for read in READERS)
    print_table(["Wall s of `read_scores`", "`pandas.read_csv`"], [[f"{s:.2f}" for s in times]])


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        main(Path(folder))
