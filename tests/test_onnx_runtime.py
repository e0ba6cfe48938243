"""The networks that come with the toolkit: without torch, under threads and fork, and silent."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import fvtoolkit as fv
from fvtoolkit.deep import shipped
from fvtoolkit.deep.boundary_examples import make_shard
from fvtoolkit.deep.engine.batches import as_floats
from fvtoolkit.deep.engine.boundary_training import _batch, train_boundary
from fvtoolkit.deep.engine.export import export_boundary
from fvtoolkit.deep.engine.inference import restore_network
from fvtoolkit.onnx_runtime import run_network
from fvtoolkit.registry import create_method

BASE_INSTALL = """
import os, sys
sys.modules.update(torch=None, timm=None, onnx=None)
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print("telemetry off:", os.environ.get("ORT_DISABLE_TELEMETRY"))
            if os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
                os._exit(3)
sys.meta_path.insert(0, Watch())
import fvtoolkit as fv
print(fv.extract("a.png").method, fv.extract("a.png", "eifnet").method)
"""


def test_the_base_install_runs_them_with_telemetry_off_from_the_start(image, tmp_path):
    Image.fromarray(image).save(tmp_path / "a.png")
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    said = subprocess.check_output(
        [sys.executable, "-c", BASE_INSTALL], cwd=tmp_path, env=environment, text=True
    )
    assert said == "telemetry off: 1\nveinmap eifnet\n"


@pytest.mark.parametrize("name", ["veinmap", "eifnet"])
def test_the_onnx_file_holds_the_weights_that_training_starts_from(name, fingers):
    method = create_method(name)
    assert not method.needs_torch
    with torch.no_grad():
        images = as_floats(method.inputs(fingers[0]), torch.device("cpu"))
        expected = restore_network(method, method.weights)(images).numpy()
    np.testing.assert_allclose(method.outputs(fingers[0]), expected, atol=2e-3)


def template_bytes(image):
    return fv.extract(image).to_bytes()


def test_threads_get_the_same_templates(images):
    captures = [each for pair in images for each in pair] * 3
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(template_bytes, captures)) == list(map(template_bytes, captures))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_works_while_another_thread_runs_a_network(image):
    expected, done = template_bytes(image), threading.Event()

    def keep_busy():
        while not done.is_set():
            fv.preprocess(image)

    with ThreadPoolExecutor(1) as busy:
        busy.submit(keep_busy)
        try:
            for _ in range(5):
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    assert pool.apply_async(template_bytes, [image]).get(60) == expected
        finally:
            done.set()


@pytest.fixture(scope="module")
def examples():
    return make_shard(0, devices=40)


def test_flipped_examples_keep_their_truth(examples):
    """The image stands in for the shaft, and grows brighter towards the tip."""
    y, x = np.indices((96, 96)) - 47.5
    ramps = np.array([128 + dx * x + dy * y for dx, dy in examples.directions])
    fakes = examples._replace(fingers=ramps.astype(np.float16), shafts=ramps.astype(np.uint8))
    images, shafts, _, directions = _batch(fakes, np.arange(4), np.random.default_rng(0))
    for planes in images[: len(shafts), 0].numpy(), shafts[:, 0].numpy():
        slopes = np.column_stack([(planes * axis).sum(axis=(1, 2)) for axis in (x, y)])
        units = slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
        assert units == pytest.approx(directions.numpy(), abs=0.03)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_the_boundary_network_learns_and_is_exported_unchanged(examples, tmp_path):
    network = train_boundary(examples, 40, lambda line: None)
    export_boundary(network, tmp_path / "boundary.onnx")
    images = examples.fingers[:, None].astype(np.float32)
    with torch.no_grad():
        outputs = network(torch.from_numpy(images))
    truth = examples.shafts[:, ::2, ::2] > 127
    assert np.mean((outputs[0][:, 0].numpy() > 0) == truth) > max(truth.mean(), 0.5) + 0.1
    for found, expected in zip(
        run_network(tmp_path / "boundary.onnx", images[:1]), outputs, strict=True
    ):
        np.testing.assert_allclose(found, expected[:1].numpy(), atol=5e-3, rtol=1e-3)


def test_a_rebuilt_method_is_shipped_in_both_forms(fingers, tmp_path):
    method = create_method("veinmap", epochs=1, batch=(4, 2), validation=0, pretrained=False)
    method = method.train([each for pair in fingers for each in pair], sorted([*range(8)] * 2))
    shipped.ship(method, tmp_path)
    loaded = fv.load_model(tmp_path / "veinmap.safetensors")
    (found,) = run_network(tmp_path / "veinmap.onnx", method.inputs(fingers[0][:1]))
    assert np.corrcoef(found.ravel(), loaded.outputs(fingers[0][:1]).ravel())[0, 1] > 0.99
