import errno
import json
import os
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import fvtoolkit as fv
from fvtoolkit.handcrafted.lmc import MaximumCurvature
from fvtoolkit.pipeline import preparation, scoring, summaries
from fvtoolkit.storage.images import read_image

FIRST, OTHER = "001/1/s1_c1_v0.png", "001/2/s1_c1_v0.png"


@pytest.fixture
def run(raw, fvtool):
    """Runs the three commands. Gives the new captures and templates, and the rates and scores."""

    def run(preprocess="", templates="", out="out"):
        captures = json.loads(fvtool(f"preprocess raw {out} --json {preprocess}").stdout)
        made = json.loads(fvtool(f"templates {out} -m lmc --json {templates}").stdout)
        rates = fvtool(f"match {out} --fusion sum --scores s.csv --json").stdout
        return captures["processed"], made["lmc"]["new"], rates + Path("s.csv").read_text()

    return run


def test_a_rerun_does_nothing_again(run, monkeypatch):
    *counts, scores = run()
    assert counts == [32, 32]
    monkeypatch.setattr(scoring, "_score_block", None)
    monkeypatch.setattr(summaries, "summarise", None)
    assert run() == (0, 0, scores)


def test_a_replaced_image_is_noticed_even_with_its_old_size_and_date(raw, run, fvtool):
    def save_as_bmp(image):
        (raw / FIRST).write_bytes(cv2.imencode(".bmp", image)[1])
        os.utime(raw / FIRST, (0, 0))

    save_as_bmp(read_image(raw / FIRST))
    old = run()[2]
    save_as_bmp(read_image(raw / OTHER))
    fvtool("preprocess raw out")
    assert "out of date" in fvtool("match", status=2).stderr
    assert run() == (0, 1, run(out="fresh")[2]) != (0, 1, old)


def test_the_same_pixels_are_not_preprocessed_again(raw, run, fvtool):
    scores = run()[2]
    for file in raw.rglob("*.png"):
        file.chmod(0o400)
    (raw / FIRST).unlink()
    cv2.imwrite(str(raw / FIRST), read_image(raw / OTHER))
    assert run()[:2] == (1, 1)
    shutil.copytree(raw, "copy")
    assert "32 already current" in fvtool("preprocess copy out").stdout
    assert run()[:2] == (0, 0)
    assert run()[2] != scores


def test_a_rerun_keeps_the_source_of_labels(raw, run):
    (raw / "manifest.csv").rename("labels.csv")
    scores = run(preprocess="--manifest labels.csv")[2]
    assert run() == (0, 0, scores)


def test_another_database_or_an_absent_disk_costs_no_work(raw, run, fvtool):
    (raw / "001/1").rename("disk")
    (raw / "001/1").symlink_to(Path("disk").absolute())
    scores = run()[2]
    fvtool("simulate other --fingers 2 --seed 5 --captures 1")
    assert "shares no image with other" in fvtool("preprocess other out", status=2).stderr
    Path("disk").rename("away")
    assert "link to nothing" in fvtool("preprocess raw out", status=2).stderr
    Path("away").rename("disk")
    assert run() == (0, 0, scores)


def test_changed_settings_are_never_answered_from_old_results(run):
    first = run()[2]
    assert run(templates="--set lmc.sigma=3")[:2] == (0, 32)
    assert run(preprocess="--tip left")[:2] == (32, 32)
    assert run()[:2] == (0, 0)  # a rerun keeps the option
    assert run(preprocess="--tip auto") == (32, 32, first)


def test_another_matcher_gives_new_scores_of_the_same_templates(run, monkeypatch):
    first, narrow = run()[2], "--set lmc.max_shift=2,2"
    *counts, scores = run(templates=narrow)
    assert counts == [0, 0] and first != scores == run(templates=narrow, out="fresh")[2]
    assert fv.Workspace("out").templates("lmc")[FIRST].settings["max_shift"] == [2, 2]
    assert run() == (0, 0, first)
    monkeypatch.setattr(MaximumCurvature, "similarity", lambda _, p, r, wanted: wanted * 0.25)
    monkeypatch.setattr(MaximumCurvature, "matcher_revision", 2)
    *counts, scores = run()
    assert counts == [0, 0] and '"eer": 0.5' in scores


def test_cached_scores_do_not_outlive_the_templates_they_came_from(run, monkeypatch):
    first = run()[2]
    monkeypatch.setattr(MaximumCurvature, "draw", lambda _, finger: finger.roi3 < 100)
    Path("out/templates/lmc.db").unlink()
    assert run()[2] == run(out="fresh")[2] != first


def test_the_manifests_first_session_enrols(raw, run, fvtool):
    expected = json.JSONDecoder().raw_decode(run(out="numbered")[2])[0]["results"]
    rows = (raw / "manifest.csv").read_text().splitlines()
    named = [re.sub(r",([12]),(\d,\d+)$", r",session \1,\2", row) for row in rows]
    text = "\n".join(named).replace("session 1", "reference").replace("session 2", "probe")
    (raw / "manifest.csv").write_text(text)
    assert json.JSONDecoder().raw_decode(run()[2])[0]["results"] == expected
    assert "Session 'reference' enrols" in fvtool("match").stderr

    header, *rows = text.splitlines()
    (raw / "manifest.csv").write_text("\n".join([header, *reversed(rows)]))
    run()
    assert "Session 'probe' enrols" in fvtool("match").stderr


def test_a_finger_that_leaves_raw_leaves_every_file(raw, run, fvtool):
    (raw / "manifest.csv").unlink()
    (raw / "001/2").rename(raw / "001/zebedee")
    Path("own.toml").write_text('rows = [{method = "lmc"}, {method = "wsrc"}]\nfolds = 4')
    fvtool("preprocess raw out")
    fvtool("templates -m lmc --png")
    fvtool("match")
    fvtool("benchmark -e own.toml")
    shutil.copytree("out/templates", "out/benchmark/.templates/templates")  # as after a kill
    outcomes = fv.Workspace("out").outcomes()
    digests = [each.digest.encode() for path, each in outcomes.items() if "zebedee" in path]

    def traces():
        return {
            path.parts[1]
            for path in Path("out").rglob("*")
            for content in [bytes(path) + (path.read_bytes() if path.is_file() else b"")]
            if any(trace in content for trace in (b"zebedee", *digests))
        }

    assert {"benchmark", "results", "roi1", "templates"} <= traces()
    shutil.rmtree(raw / "001/zebedee")
    assert "cached results in out/benchmark" in fvtool("preprocess raw out").stderr
    assert traces() == set()


def test_changed_labels_reuse_templates_but_not_scores(raw, run):
    run()
    manifest = raw / "manifest.csv"
    manifest.write_text(manifest.read_text().replace(",001,1,", ",009,1,"))
    assert run() == (0, 0, run(out="fresh")[2])


def test_a_bad_setting_does_not_cost_the_good_templates(run, fvtool):
    run()
    fvtool("templates -m lmc --set lmc.max_shift=60,10", status=2)
    assert run()[:2] == (0, 0)


def test_a_deleted_picture_is_made_again_and_a_withdrawn_capture_is_erased(raw, run, fvtool):
    run(templates="--png")
    template = fv.Workspace("out").templates("lmc")[OTHER].to_bytes()
    Path("out/roi3", FIRST).unlink()
    manifest = raw / "manifest.csv"
    manifest.write_text("".join(line for line in manifest.open() if OTHER not in line))
    said = fvtool("preprocess raw out").stderr
    assert "1 capture gone and 0 to be preprocessed afresh" in said
    assert "1 template, and the report" in said
    assert not [path for path in Path("out/results").rglob("*") if path.is_file()]
    assert Path("out/roi3", FIRST).exists()
    assert not list(Path("out").rglob(OTHER))
    assert run()[:2] == (0, 0)
    assert template[1000:1200] not in Path("out/templates/lmc.db").read_bytes()


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_run_keeps_its_finished_work(run, fvtool, monkeypatch, fault):
    expected = run(out="fresh")[2]
    replace = os.replace

    def fail_on_the_third_finger(source, target):
        if "roi2/001/3" in Path(target).as_posix():
            raise fault
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(preparation, "batches", lambda items: [items[:16], items[16:]])
        patch.setattr(os, "replace", fail_on_the_third_finger)
        fvtool("preprocess raw out -j 1", status=2 if isinstance(fault, OSError) else 1)
    assert not list(Path("out").rglob("*.partial"))
    assert "unfinished" in fvtool("templates", status=2).stderr
    assert run() == (16, 32, expected)


def test_names_that_differ_only_in_suffix_get_their_own_pictures(tmp_path, images, fvtool):
    (tmp_path / "raw").mkdir()
    names = "a.bmp", "a.png", "a.bmp.png", "b.tif"
    for name, pair in zip(names, images, strict=False):
        cv2.imwrite(str(tmp_path / "raw" / name), pair[0])
    fvtool("preprocess", tmp_path / "raw", tmp_path / "out")
    pictures = sorted(path.name for path in (tmp_path / "out/roi3").iterdir())
    assert pictures == ["a.bmp.png", "a.bmp.png.png", "a.png.png", "b.png"]


def test_a_folder_with_other_peoples_masks_is_not_taken_over(raw, fvtool):
    Path("out/masks").mkdir(parents=True)
    assert "has its own masks" in fvtool("preprocess raw out", status=2).stderr


def test_a_moved_workspace_works_from_inside_without_its_raw_images(raw, run, fvtool, monkeypatch):
    run()
    shutil.rmtree(raw)
    monkeypatch.chdir(Path("out").rename("elsewhere"))
    fvtool("templates -m curvcode")
    assert "curvcode" in fvtool("match").stdout


@pytest.mark.parametrize("name", ["workspace.json", "captures.db", "templates/lmc.db"])
def test_damaged_files_are_named_and_can_be_made_again(run, fvtool, name):
    scores = run()[2]
    Path("out", name).write_bytes(b"junk" * 300)
    assert f"{name} is damaged" in fvtool("match", status=2).stderr
    Path("out", name).unlink()
    assert run()[2] == scores


def test_a_finger_that_tapers_the_wrong_way_lies_like_the_others(raw, run):
    image = read_image(raw / FIRST)
    y, x = np.indices(image.shape, np.float32)
    for flare in np.arange(0, 0.6, 0.02):
        flared = cv2.remap(image, x, 120 + (y - 120) / np.float32(1 + flare * (x / 320 - 0.5)), 1)
        if fv.preprocess(flared).shaft.turned:
            break
    else:
        pytest.fail("The finger could not be made to mislead.")
    cv2.imwrite(str(raw / FIRST), flared)
    scores = run()[2]
    assert not fv.Workspace("out").finger(FIRST).shaft.turned
    assert run() == (0, 0, scores)
