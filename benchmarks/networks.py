"""VPAM beside the paper's equations, extraction beside plain torch, and the cost of batches.

python benchmarks/networks.py [WORKSPACE MODEL...]

With a workspace and trained models, it compares the EER of both ways of extracting instead.
Memory is read from Linux's /proc.
"""

import itertools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from timing import print_table, seconds_each

import fvtoolkit as fv
from fvtoolkit.data.simulator import simulate_finger
from fvtoolkit.deep.engine.batches import as_floats
from fvtoolkit.deep.engine.inference import Inference, restore_network
from fvtoolkit.deep.method import Run
from fvtoolkit.deep.networks.vpam import Vpam, select_keys
from fvtoolkit.registry import create_method, method_class, read_config

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import slow_attention

CPU = torch.device("cpu")
VIEWS = (-45, 0, 45)
WIDTH, HEADS, HEAD_WIDTH, SIDE = 384, 12, 32, 224  # the paper's
BATCH = 32


def simulated(fingers: int) -> tuple[list[tuple[fv.Finger, ...]], list[int]]:
    """Three views of two captures of each finger, and a label for each capture."""
    images = [s.image for n in range(fingers) for s in simulate_finger(n, seed=9, captures=1)]
    views = [map(fv.preprocess, images)] * len(VIEWS)
    return list(zip(*views, strict=True)), [n // 2 for n in range(2 * fingers)]


def vein_tokens(samples: int, patch: int) -> torch.Tensor:
    method = create_method("vpcformer", size=(SIDE, SIDE), surface="flat", views=VIEWS)
    veins = as_floats(method.inputs(simulated(4)[0][:samples]), CPU)[:, :, 1]
    return torch.nn.functional.avg_pool2d(veins, patch).flatten(2) >= method.vein_share


def attention_step(mask: torch.Tensor, literal: bool, learning: bool):
    module, tokens = Vpam(WIDTH, HEADS, HEAD_WIDTH), torch.randn(*mask.shape, WIDTH)

    def step(_: object = None) -> None:
        with torch.set_grad_enabled(learning):
            if literal:
                mixed = slow_attention.vpam(module, tokens, mask)
            else:
                mixed = module(tokens, select_keys(mask))
            if learning:
                mixed.sum().backward()

    return step


def attention_megabytes(mask: np.ndarray, literal: bool) -> float:
    torch.set_num_threads(1)
    attention_step(torch.ones(1, 3, 8, dtype=torch.bool), literal, True)()
    step = attention_step(torch.from_numpy(mask), literal, True)
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    before = _peak()
    step()
    return _peak() - before


def _peak() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def attention() -> None:
    mask, rows = vein_tokens(8, 16), []
    for title, learning in ("Forward", False), ("Forward and backward", True):
        ours, theirs = (
            seconds_each(attention_step(mask, literal, learning), [None]) / len(mask)
            for literal in (False, True)
        )
        rows.append([title, f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / ours:.1f}"])
    print(f"{mask.float().mean():.0%} of the tokens hold veins.\n")
    print_table(["VPAM, per sample", "Ours, ms", "Literal, ms", "Times as fast"], rows)

    rows = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as new:
        for patch in 16, 8:
            mask = vein_tokens(1, patch).numpy()
            peaks = [new.submit(attention_megabytes, mask, way).result() for way in (False, True)]
            rows.append([patch, f"{mask.shape[2]:,}", *(f"{peak:,.0f}" for peak in peaks)])
    print_table(["Patch", "Tokens a view", "Ours, MB", "Literal, MB"], rows)


def plain_extraction(method):
    network = restore_network(method, method.weights)

    def extract(inputs: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            batches = np.split(inputs, range(BATCH, len(inputs), BATCH))
            return torch.cat(
                [network.recognise(as_floats(batch, CPU)) for batch in batches]
            ).numpy()

    return extract


def extraction() -> None:
    fingers, labels = simulated(16)
    rows = []
    for name, preset in itertools.product(
        ("rsafvnet", "resnet18", "vpcformer"), ("quick", "paper")
    ):
        epochs, views = [], len(VIEWS) if method_class(name).multi_view else 1
        settings = read_config(name, preset) | {"pretrained": False, "validation": 0, "epochs": 2}
        settings |= {"views": VIEWS} if views > 1 else {}
        count = 32 if preset == "quick" else 4
        settings |= {} if preset == "quick" else {"batch": (2, 2)}
        method = replace(create_method(name, **settings), run=Run("cpu", report=epochs.append))
        chosen = [sample[:views] for sample in fingers[:count]]
        method = method.train(chosen, labels[:count])
        inputs = method.inputs(chosen)
        ours, theirs = (
            seconds_each(way, [inputs], 3) / count
            for way in (Inference(method, method.weights, "cpu"), plain_extraction(method))
        )
        loading = f"{epochs[-1].loading_seconds / epochs[-1].seconds:.1%}"
        times = f"{1e3 * ours:.2f}", f"{1e3 * theirs:.2f}", f"{theirs / ours:.1f}"
        rows.append([f"`{name}`", preset, *times, loading])
    header = ["Network", "Preset", "Ours, ms", "Plain float32, ms", "Times as fast"]
    print_table([*header, "Training time spent on batches"], rows)


def precision(workspace: fv.Workspace, models: list[str]) -> None:
    """All pairs of the good captures, for single-view models."""
    good = [c for c in workspace.captures if workspace.outcomes()[c.path].shaft]
    samples = [(workspace.finger(capture.path),) for capture in good]
    names = np.array([capture.identity for capture in good])
    mated, wanted = names[:, None] == names, ~np.tri(len(names), dtype=np.bool_)
    rows = []
    for method in map(fv.load_model, models):
        rates = []
        for way in Inference(method, method.weights, "cpu"), plain_extraction(method):
            arrays = [method.quantise(output) for output in way(method.inputs(samples))]
            scores = method.similarity(arrays, arrays, wanted)
            rates.append(fv.evaluate(scores[wanted & mated], scores[wanted & ~mated]).eer)
        rows.append([f"`{method.name}`", *(f"{100 * rate:.3f}" for rate in rates)])
    print_table(["Model", "EER %, ours", "EER %, plain float32"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[1:]:
        precision(fv.Workspace(sys.argv[1]), sys.argv[2:])
    else:
        attention()
        extraction()
