"""Writing and evaluating score files in the formats of bob and pyeer."""

import csv
import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.evaluation.attacks import AttackResult, matcher_under_attack
from fvtoolkit.evaluation.file_fusion import fuse_files
from fvtoolkit.evaluation.metrics import evaluate
from fvtoolkit.evaluation.pairs import Comparisons, PairScores
from fvtoolkit.evaluation.results import FUSED, Evaluation, Result, summarise, summarise_scores
from fvtoolkit.evaluation.score_parsing import ScoreParser
from fvtoolkit.evaluation.score_reading import (
    BONA_FIDE,
    COLUMNS,
    check_file,
    read_comparisons,
    read_lists,
    read_scores,
    text_width,
)
from fvtoolkit.storage import tables
from fvtoolkit.storage.files import replacing
from fvtoolkit.storage.outputs import SCORE_LIST, SCORE_TABLE, check_output

MAX_FILES = 100


def check_score_output(path: Path) -> list[Path]:
    """List the files that `write_scores` would write, refusing any that holds something else."""
    if path.suffix.lower() not in (".csv", ".txt"):
        raise InputError(
            f"Scores are written as NAME.csv for bob or NAME.txt for pyeer, not {path}."
        )
    files, kind = [path], SCORE_TABLE
    if path.suffix.lower() == ".txt":
        files, kind = [path.with_stem(f"{path.stem}-{n}mated") for n in ("", "non-")], SCORE_LIST
    for file in files:
        check_output(file, kind)
    return files


def write_scores(path: Path, pairs: Comparisons, scores: PairScores) -> None:
    """Write bob's CSV, or for `NAME.txt` pyeer's `NAME-mated.txt` and `NAME-non-mated.txt`."""
    files = check_score_output(path)
    if len(files) == 2:
        # pyeer has no value for a failed comparison, so it gets a score below all others.
        failed = min(np.fmin.reduce(part.scores, initial=0) for part in pairs.scored(scores)) - 1
        for output, mated in zip(files, (True, False), strict=True):
            with replacing(output, text=True) as file:
                for part in pairs.scored(scores):
                    chosen = part.scores[part.mated == mated]
                    np.savetxt(file, np.nan_to_num(chosen, nan=failed), "%.9g")
        return
    names = [(tables.as_text(each.name), tables.as_text(each.identity)) for each in pairs.samples]
    with replacing(path, text=True) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for part in pairs.scored(scores):
            columns = part.probes.data, part.references.data, part.scores.data
            # Nine digits tell any two single-precision scores apart.
            writer.writerows(
                (*names[p], *names[r], f"{s:.9g}") for p, r, s in zip(*columns, strict=True)
            )


def evaluate_files(
    paths: Sequence[str | Path],
    distances: bool = False,
    *,
    fusion: str | None = None,
    development: Sequence[str | Path] = (),
) -> Evaluation:
    """Compute error rates from score files, whichever tool wrote them.

    Parameters
    ----------
    paths : sequence of str or Path
        Up to 100 files in the formats of `read_scores`, which give one result each. Or exactly two
        plain lists with one score on each line, as pyeer reads them, which give one result
        together: first the mated scores, then the non-mated ones. A CSV file with the columns
        `attack_type` and `score` holds the scores of an attack detector, as bob.pad writes them.
    distances : bool, default False
        Whether lower scores mean more alike. If so, the scores are negated, and so are the
        thresholds in the results.
    fusion : {"sum", "min", "max", "median"}, optional
        Add the fusion of the files, which must hold the same pairs with template ids. Each file's
        scores are first scaled by their median and quartiles, which uses no label.
    development : sequence of str or Path, optional
        For each file, one of development scores. Their EER threshold gives the result an `hter`.

    Returns
    -------
    Evaluation
        The results in order of rising equal error rate, with notes on what each file held. A result
        has identification figures, such as the rank-1 rate, only if its file names the probes and
        compares each of them with every other enrolled finger.

    Raises
    ------
    InputError
        If a file cannot be read, is malformed or ambiguous, lacks mated or non-mated scores, or
        exceeds a limit of `read_scores`.
    """
    if not 1 <= len(paths) <= MAX_FILES:
        raise InputError(f"Give from 1 to {MAX_FILES} score files, not {len(paths):,}.")
    files, sign = [Path(path) for path in paths], -1 if distances else 1
    for path in files:
        check_file(path)
    lists = [path for path in files if text_width(path) == 1]
    if lists and (len(lists), len(files)) != (2, 2):
        raise InputError(
            f"{lists[0]} is a plain list of scores. Give exactly two such lists: first the mated "
            "scores, then the non-mated ones."
        )
    if (lists and (fusion or development)) or len(development) not in (0, len(files)):
        raise InputError(
            "Fusion and HTER need files with ids, and HTER a development file for each."
        )
    attacks: list[AttackResult] = []
    if lists:
        mated, non_mated = read_lists(*lists)
        results = [summarise_scores(lists[0].stem, "", evaluate(sign * mated, sign * non_mated))]
        notes = [f"Mated scores from {lists[0]}, non-mated from {lists[1]}."]
    else:
        distinct = len({path.stem for path in files}) == len(files)
        names = [path.stem if distinct else str(path) for path in files]
        thresholds = [_eer_threshold(path, sign) for path in development] or [None] * len(files)
        evaluated = list(map(_evaluate_file, files, names, [sign] * len(files), thresholds))
        results, notes = [each[0] for each in evaluated], [each[1] for each in evaluated]
        attacks = [each[2] for each in evaluated if each[2]]
    if fusion:
        pairs, scores = fuse_files(list(map(read_scores, files)), names, fusion, sign)
        results.append(dataclasses.replace(summarise(FUSED, "", pairs, scores), parts=names))
    if any(result.eer > 0.5 for result in results):
        notes.append("An EER over 50% means that lower scores are more alike: see --distances.")
    settings: dict[str, object] = {
        "files": [str(path) for path in files],
        "distances, negated": distances,
    }
    settings |= {"fusion": fusion} if fusion else {}
    return Evaluation(
        sorted(results, key=lambda result: result.eer), settings, notes, attacks=attacks
    )


def _eer_threshold(path: str | Path, sign: int) -> float | None:
    pairs, scores, _ = read_scores(path)
    return evaluate(sign * scores[pairs.mated], sign * scores[~pairs.mated]).eer_threshold


def _evaluate_file(
    path: Path, name: str, sign: int, threshold: float | None
) -> tuple[Result, str, AttackResult | None]:
    """Return a file's result, a note on what the file held, and the result of any attacks."""
    if text_width(path) is None and "attack_type" in tables.read_header(path, COLUMNS, "score"):
        return _evaluate_detector(path, name, sign)
    pairs, scores, equal_ids, attacks = read_comparisons(path)
    # Probes without ids would merge into one for each finger, and inflate the rank-1 rate.
    unnamed = np.array([not sample.capture for sample in pairs.samples])
    searchable = not unnamed[pairs.probes].any()
    result = summarise(name, "", pairs, sign * scores, searchable=searchable, threshold=threshold)
    note = (
        f"{path}: {result.mated_pairs:,} mated and {result.non_mated_pairs:,} non-mated pairs, "
        f"{result.failed_pairs:,} failed."
    )
    if equal_ids:
        note += (
            f" Probe and reference have the same ids in {equal_ids:,} of the mated pairs. "
            "Remove those rows if they compare a sample with itself."
        )
    if not searchable:
        note += " Identification figures need a probe_template_id on every row."
    if not len(attacks):
        return result, note, None
    return result, note, matcher_under_attack(name, sign * attacks, result.strict_threshold)


def _evaluate_detector(path: Path, name: str, sign: int) -> tuple[Result, str, AttackResult]:
    """Evaluate the scores of an attack detector, which are higher for bona fide presentations."""
    parser, kinds = ScoreParser(), defaultdict(list)
    columns = "score", "attack_type"
    for line, (score, kind) in tables.read_table(path, columns, columns):
        kinds["" if kind.lower() in BONA_FIDE else kind].append(parser.parse(score, path, line))
    parser.require_unambiguous()
    live, attacks = sign * np.array(kinds.pop("", [])), [sign * np.array(k) for k in kinds.values()]
    if not len(live) or not attacks:
        raise InputError(f"{path} needs rows with an attack_type, and rows without one.")
    performance = evaluate(live, np.concatenate(attacks))
    threshold, _, bpcer = performance.at_threshold(performance.eer_threshold)
    apcer = max(float(np.mean(each >= threshold)) for each in attacks)
    count = performance.non_mated_count
    note = (
        f"{path}: {len(live):,} bona fide presentations and {count:,} attacks. In its row, FNMR is "
        "BPCER and FMR is the APCER of all attacks together. The threshold is where they are equal."
    )
    rates = AttackResult(name, count, threshold, apcer=apcer, bpcer=bpcer)
    return summarise_scores(name, "", performance), note, rates
