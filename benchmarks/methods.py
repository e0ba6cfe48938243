"""Every method through the library, on one thread: extraction, comparison and size.

python benchmarks/methods.py [METHOD]...

Networks learn from a few fingers for one epoch, from random weights, which is enough to time them.
"""

import dataclasses
import os
import sys

import cv2
from inputs import LARGE, SMALL, device_of
from threadpoolctl import threadpool_limits
from timing import ONE_THREAD, print_table, seconds_each

import fvtoolkit as fv
from fvtoolkit.data.simulator import DEFAULT_VIEWS, simulate_finger
from fvtoolkit.registry import create_method, method_class, method_names

Samples = list[tuple[fv.Finger, ...]]
COPIES = 10  # of each template in the matrix of scores


def simulated(size: tuple[int, int], fingers: int) -> Samples:
    """Three views of two captures of each finger."""
    device = device_of(*size)
    images = (
        s for n in range(fingers) for s in simulate_finger(n, seed=9, captures=1, device=device)
    )
    views = [(fv.preprocess(each.image) for each in images)] * len(DEFAULT_VIEWS)
    return list(zip(*views, strict=True))


def ready(name: str, samples: Samples) -> fv.Method:
    kind, settings = method_class(name), {}
    if not kind.trained:
        return create_method(name)
    if kind.family == "deep":
        settings, samples = {"pretrained": False, "epochs": 1, "batch": (2, 2)}, samples[:4]
    method = create_method(name, **settings | ({"views": DEFAULT_VIEWS} if kind.multi_view else {}))
    labels = [number // 2 for number in range(len(samples))]
    return method.train([each[: method.view_count] for each in samples], labels)


def measure(name: str, small: Samples, large: Samples) -> list[str]:
    method = ready(name, small)

    def extract(samples: Samples) -> list[fv.Template]:
        # A copy of a finger lacks the images that an earlier extraction has cached.
        views = ([*map(dataclasses.replace, each[: method.view_count])] for each in samples)
        return method.extract_many(list(views))

    times = [seconds_each(extract, [each], 2) / len(each) for each in (small[:8], large)]
    templates = extract(small)
    many = templates * COPIES
    pair = seconds_each(lambda each: method.score(each, many), [templates, templates], 2)
    single = seconds_each(lambda each: method.score([each], [each]), templates[:8], 3)
    return [
        f"`{name}`",
        *(f"{1e3 * each:.1f}" for each in times),
        f"{1e6 * pair / len(templates) / len(many):.1f}",
        f"{1e6 * single:,.0f}",
        f"{len(templates[0].to_bytes()):,}",
    ]


if __name__ == "__main__":
    cv2.setNumThreads(1)
    os.environ.update(ONE_THREAD)  # for torch, which is not imported yet
    inputs = simulated(SMALL, 25), simulated(LARGE, 2)
    header = ["Method", "Extraction, ms", "From 1920 x 1080, ms", "Pair of 50 x 500, µs"]
    with threadpool_limits(1):
        rows = (measure(name, *inputs) for name in sys.argv[1:] or method_names())
        print_table([*header, "One pair alone, µs", "Template, bytes"], rows)
