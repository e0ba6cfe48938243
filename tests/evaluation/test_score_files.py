import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fvtoolkit as fv
from fvtoolkit.core.records import Capture
from fvtoolkit.evaluation import evaluate_files, make_folds, read_scores, score_reading
from fvtoolkit.evaluation.results import summarise
from fvtoolkit.evaluation.score_files import write_scores
from fvtoolkit.storage import plain_tables

HEADER = "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score\n"
ROWS = [
    ("a2", "a", "a1", "a", 0.9),
    ("a2", "a", "b1", "b", 0.5),
    ("b2", "b", "a1", "a", -0.25),
    ("b2", "b", "b1", "b", 0.125),
]
CSV = HEADER + "".join(",".join(map(str, row)) + "\n" for row in ROWS)


def result_of(folder, text, name="s.csv", **options):
    (folder / name).write_bytes(text.encode())
    return evaluate_files([folder / name], **options).results[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", CSV),
        ("s.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("s.csv", CSV.replace(",", ";").replace(".", ",")),
        ("s.tsv", CSV.replace(",", "\t")),
        ("s.csv", CSV.replace("\n", "\r")),
        ("s.csv", "Scores of run 7\n\n" + CSV.replace("score", "Score").replace("0.9", "9.00E-01")),
        ("s.csv", CSV.replace("\n", ",x\n") + ",,,,,\n"),
        ("s.csv", "sep=;\n" + CSV.replace(",", ";").replace(".", ",")),
        ("s.csv", CSV.replace("-", "\N{MINUS SIGN}")),
        ("s.csv", CSV.replace("0.5", "50%").replace("0.125", "12.5 %")),
        ("s.csv", CSV.replace("\nb2,b,a1", f"\n\ufeff{HEADER}b2,b,a1")),
        ("s.csv", CSV.replace("bio_ref_template_id", "bio_ref_key")),
        (
            "scores-dev",
            "".join(f"{token} {real} {probe} {s}\n" for probe, real, _, token, s in ROWS),
        ),
        ("s.txt", "# five\n" + "".join(f"{c} {m} {r} {p} {s}\n" for p, r, m, c, s in ROWS)),
    ],
)
def test_every_form_gives_the_same_figures(tmp_path, name, text):
    result = result_of(tmp_path, text, name)
    assert (result.eer, result.eer_threshold, result.rank1, result.mated_pairs) == (0.5, 0.5, 1, 2)


_IDS = st.sampled_from(
    ["a", "b", "c", " a", '"b"', "'=x", "", "#N/A", '"a,b"', 'a"', "\ufeffa", "a b"]
)
_SCORES = st.sampled_from(
    ["0.5", "-1e-3", "nan", "7", "1.234", " 0.25", "+.5", "5%", "", "x", "inf"]
)
_USUAL_ROW = st.tuples(*[st.sampled_from("abc")] * 4, st.floats(-9, 9).map(repr))


@given(
    st.lists(_USUAL_ROW, max_size=30),
    st.lists(st.tuples(_IDS, _IDS, _IDS, _IDS, _SCORES), max_size=1),
    st.sampled_from([("s.csv", ",", HEADER), ("s.txt", " ", "")]),
)
@settings(max_examples=300)
def test_reading_by_columns_gives_what_reading_line_by_line_does(tmp_path_factory, rows, odd, form):
    name, delimiter, header = form
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(header + "".join(f"{delimiter.join(row)}\n" for row in rows + odd), "utf-8")

    def outcome():
        try:
            pairs, scores, equal_ids = read_scores(path)
        except fv.InputError as error:
            return str(error)
        sides = [[pairs.samples[n] for n in side] for side in (pairs.probes, pairs.references)]
        return sides, scores.astype(str).tolist(), equal_ids, pairs.symmetric

    with mock.patch.object(plain_tables, "_BLOCK_BYTES", 200):
        quick = outcome()
    with mock.patch.object(score_reading, "_plain_batches", side_effect=plain_tables.NotPlainError):
        assert quick == outcome()


@pytest.mark.parametrize(
    "text", [CSV, CSV.replace("a,", '"a",'), CSV.replace(",", ";").replace(".", ",")]
)
def test_a_file_as_a_program_writes_it_is_not_read_line_by_line(tmp_path, monkeypatch, text):
    monkeypatch.delattr(score_reading, "_careful_batches")
    assert result_of(tmp_path, text).eer == 0.5


def test_distances_and_failures(tmp_path):
    assert result_of(tmp_path, CSV, distances=True).rank1 == 0
    result = result_of(tmp_path, CSV.replace("0.125", "nan").replace("0.5", "0"))
    assert (result.eer, result.failed_pairs, result.rank1) == (0.5, 1, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADER, "needs pairs"),
        (CSV.replace("a2,a,", "a2,007,").replace("a1,a,", "a1,7,"), "both '007' and '7'"),
        (CSV.replace("0.9", "#N/A"), "line 2: '#N/A' is not a score"),
        (CSV.replace("0.9", ""), "line 2: '' is not a score"),
        (CSV.replace("0.9", '"1,234"'), "ambiguous"),
        (CSV.replace("0.9", '"1,234.5"'), "line 2: '1,234.5' has thousands separators"),
        (CSV.replace(",", ";").replace(".", ",").replace("0,9", "2.500"), "'2.500' is ambiguous"),
        (HEADER + "a2,a,a1,a,2.500\na2,a,b1,b,950\n", "'2.500' is ambiguous"),
        (CSV.replace(",a,", ",1.23457E+11,"), "turned into a rounded number"),
        (CSV.replace(",a,", ",13-Jan,"), "turned into a date"),
        (CSV.replace(",a,", ",#REF!,"), "spreadsheet error"),
        (CSV.replace("a1,a,", "a1,a\u200b,"), "both 'a' and"),
        (CSV.replace("0.9", "0,9"), "line 2: more cells"),
        (CSV.replace("b2,b,a1", "b2,,a1"), "line 4: a subject id is empty"),
        (CSV.replace("bio_ref_subject_id", "whom"), "lacks the column 'bio_ref_subject_id'"),
        (CSV.removeprefix(HEADER), "no header"),
        ("0.5\n0.7\n", "plain list"),
    ],
)
def test_faulty_files_name_the_cause(tmp_path, text, message):
    with pytest.raises(fv.InputError, match=message):
        result_of(tmp_path, text)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [("1,125 0,5", [1.125, 0.5]), ("1.125 2.500", [1.125, 2.5]), ("1.125 0", [1.125, 0])],
)
def test_other_scores_show_that_three_digits_are_decimals(tmp_path, scores, expected):
    mated, non_mated = scores.split()
    (tmp_path / "s.txt").write_text(f"a a a2 {mated}\nb a a2 {non_mated}\n")
    assert read_scores(str(tmp_path / "s.txt"))[1].tolist() == expected


def lists_result(folder, mated, non_mated="0.5\n-0.25\n"):
    for name, text in ("mated.csv", mated), ("non.csv", non_mated):
        (folder / name).write_text(text)
    return evaluate_files([folder / "mated.csv", folder / "non.csv"]).results[0]


@pytest.mark.parametrize(
    "text",
    [
        "0.9\n0.125\n",
        "0,9\n0,125\n",
        '"0,9"\n"0,125"\n',
        "Score\n90%\n12.5%",
        "# mated\n.9\n\n.125",
    ],
)
def test_plain_lists_as_spreadsheets_save_them(tmp_path, text):
    result = lists_result(tmp_path, text)
    assert (result.eer, result.eer_threshold, result.mated_pairs) == (0.5, 0.5, 2)


@pytest.mark.parametrize("text", ["0.9\n#N/A\n", "#DIV/0!\n0.9\n"])
def test_a_spreadsheet_error_in_a_list_is_no_comment(tmp_path, text):
    with pytest.raises(fv.InputError, match=r"'#.*' is not a score"):
        lists_result(tmp_path, text)


def test_both_lists_decide_what_a_point_means(tmp_path):
    with pytest.raises(fv.InputError, match="ambiguous"):
        lists_result(tmp_path, "1.200\n2.500\n", "950\n")


# Probes and references are both numbered from 1. The probe of b is nearer to a than to b.
SEPARATE = [
    (1, "a", 1, "a", 0.9),
    (1, "a", 1, "b", 0.1),
    (1, "b", 1, "a", 0.8),
    (1, "b", 1, "b", 0.7),
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", HEADER + "".join(",".join(map(str, row)) + "\n" for row in SEPARATE)),
        ("s.txt", "".join(f"{c} {m} {r} {p} {s}\n" for p, r, m, c, s in SEPARATE)),
    ],
)
def test_rows_whose_ids_coincide_are_kept(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    evaluation = evaluate_files([tmp_path / name])
    (result,) = evaluation.results
    assert (result.mated_pairs, result.non_mated_pairs, result.rank1) == (2, 2, 0.5)
    assert "same ids in 2 of the mated pairs" in evaluation.notes[0]


def test_separately_numbered_sides_are_not_searched_in_reverse(tmp_path):
    # The probe of b was never compared with a, so there is no search to report.
    rows = "1,a,1,a,0.9\n1,a,1,b,0.1\n1,b,1,b,0.7\n"
    assert result_of(tmp_path, HEADER + rows).rank1 is None


def test_without_template_ids_there_are_error_rates_but_no_search(tmp_path):
    rows = "".join(f"{claimed},{finger},{score}\n" for _, finger, _, claimed, score in ROWS)
    result = result_of(tmp_path, "bio_ref_subject_id,probe_subject_id,score\n" + rows)
    assert (result.eer, result.mated_pairs, result.rank1) == (0.5, 2, None)


@pytest.mark.parametrize("protocol", ["all", "fvc", "sessions"])
def test_an_export_of_poor_scores_gives_the_same_search(tmp_path, protocol):
    samples = [Capture("", f"f{n}", "", s, c) for n in range(50) for s in "12" for c in "12"]
    pairing = make_folds(samples, protocol)[0].test
    noise = np.random.default_rng(0).normal(size=pairing.size)
    scores = (noise + 2.5 * pairing.pairs.mated).astype(np.float32)
    write_scores(tmp_path / "s.csv", pairing, scores)
    direct = summarise("s", "", pairing, scores).figures()
    exported = evaluate_files([tmp_path / "s.csv"]).results[0].figures()
    assert direct["rank1"] is None if protocol == "fvc" else 0.3 < direct["rank1"] < 0.9
    for name in "eer", "rank1", "cmc", "fnir":
        assert exported[name] == direct[name]


@pytest.mark.parametrize("protocol", ["all", "fvc", "sessions"])
def test_exports_read_back_to_the_same_figures(raw, fvtool, protocol):
    (raw / "001/1/s2_c1_v0.png").unlink()
    fvtool("preprocess raw out")
    fvtool("templates -m lmc")

    def figures(command, *names):
        result = json.loads(fvtool(command, "--json").stdout)["results"][0]
        return [result[name] for name in ("eer", "mated_pairs", "non_mated_pairs", *names)]

    match = f"match --protocol {protocol} --view 0 --scores"
    search = "rank1", "cmc", "fnir"
    assert figures(f"{match} s.csv", *search) == figures("evaluate s.csv", *search)
    assert figures(f"{match} s.txt") == figures("evaluate s-mated.txt s-non-mated.txt")
    assert "data:image/svg+xml" in Path("report/report.html").read_text()
