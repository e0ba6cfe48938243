"""Files that earlier versions wrote, from simulated fingers. Never remake them: add a folder."""

import shutil
from pathlib import Path

import pytest

import fvtoolkit as fv
from fvtoolkit import pipeline

FIRST = Path(__file__).parent / "formats" / "1"


def test_a_template_of_format_1_opens():
    template = fv.Template.load(FIRST / "template.fvt")
    assert (template.method, template.revision, template.turned) == ("curvcode", 1, False)
    assert template.settings == {"surface": "cylinder", "sigma": 2.2}
    assert {name: (array.shape, array.sum()) for name, array in template.arrays.items()} == {
        "signs": ((3, 48, 96), 6673),
        "valid": ((48, 96), 4570),
        "anchors": ((48, 96), 500),
    }


def test_a_model_of_format_1_opens(image):
    method = fv.load_model(FIRST / "model.safetensors")
    assert (method.name, method.settings["dimensions"]) == ("wsrc", 2)
    assert method.model.trained_on[0] == "0e9f7e7370b6bf1f"
    assert abs(method.weights["mean"]).sum() == pytest.approx(4610.3, abs=0.1)
    assert fv.extract(image, method).model == "f1b385f606920a6d"


def test_a_workspace_of_format_1_opens(tmp_path):
    workspace = fv.Workspace(shutil.copytree(FIRST / "workspace", tmp_path / "out"))
    assert [each.status for each in workspace.outcomes().values()] == ["ok"] * 4 + ["blank"]
    finger = workspace.finger("1_1.png")
    assert (finger.mask.sum(), finger.quality.score) == (10678, pytest.approx(0.37119365))

    templates = list(workspace.templates("curvcode").values())
    scores = fv.score_matrix([fv.extract(finger)], templates)[0]
    assert scores == pytest.approx([0.996, 0.356, 0.109, 0.133], abs=0.01)
    (result,) = pipeline.match(workspace).results
    assert (result.mated_pairs, result.non_mated_pairs, result.failed_pairs) == (3, 3, 2)
