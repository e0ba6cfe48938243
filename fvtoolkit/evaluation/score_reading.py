"""Reading score files in the formats of bob and pyeer, as spreadsheets may have saved them."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fvtoolkit.core.records import Sample
from fvtoolkit.errors import InputError
from fvtoolkit.evaluation.pairs import MAX_PAIRS, Pairs
from fvtoolkit.evaluation.score_parsing import ScoreParser, stands_for_a_score
from fvtoolkit.storage import tables
from fvtoolkit.storage.plain_tables import (
    Column,
    NotPlainError,
    as_numbers,
    plain_batches,
    read_plain_table,
)

COLUMNS = (
    "probe_template_id",
    "probe_subject_id",
    "bio_ref_template_id",
    "bio_ref_subject_id",
    "score",
)
_REQUIRED = "probe_subject_id", "bio_ref_subject_id", "score"
_OPTIONAL = "probe_template_id", "bio_ref_template_id", "probe_attack_type"
_TABLE = _REQUIRED, _REQUIRED[::-1], _OPTIONAL  # the arguments of `read_table`
MAX_BYTES = 100_000_000_000
MAX_SAMPLES = 2_000_000  # different pairs of a template id and a subject id in one file
Row = tuple[int, Sequence[str]]  # a line's number and its cells

BONA_FIDE = ("", "none", "nan")  # how bob writes that a presentation has no type of attack
_HEADING = re.compile(r'"?scores?"?\s*', re.IGNORECASE)
_ROWS_AT_ONCE = 100_000
_FIRST_SCORES = 20  # that are looked at to find the decimal mark


class _Batch(NamedTuple):
    """Some rows of a score file. A sample has a template id and a subject id."""

    probe: tuple[Column, Column]
    reference: tuple[Column, Column]
    attack_type: Column
    scores: np.ndarray


def read_scores(path: str | Path) -> tuple[Pairs, np.ndarray, int]:
    """Read every comparison in a score file of one of bob's formats.

    A CSV file has the columns `probe_subject_id`, `bio_ref_subject_id` and `score`, and optionally
    `probe_template_id` and `bio_ref_template_id`. A text file has no header and four or five
    columns: `claimed_id [model_label] real_id probe_label score`. A comparison is mated if its two
    subject ids are equal, so a subject id names a finger.

    Only presentation attacks are left out, which are the rows with a `probe_attack_type`. bob
    numbers probes and references separately, so equal template ids on the two sides do not show
    that a sample was compared with itself.

    Parameters
    ----------
    path : str or Path
        A file in UTF-8 with up to 100 million scores of 2 million samples. Scores may have decimal
        commas or per cent signs, and `nan` marks a failed comparison.

    Returns
    -------
    pairs : Pairs
        The probe and the reference of each row. They are `symmetric`, so that a search uses each
        score in both directions, if some samples appear on both sides, none is paired with itself
        and no pair appears twice in either order. Exports under the protocols `all` and `fvc` are.
    scores : ndarray of float64, shape (rows,)
        The score of each row.
    equal_ids : int
        The number of rows whose probe and reference have the same template id and subject id.

    Raises
    ------
    InputError
        If the file cannot be read, is malformed or ambiguous, lacks mated or non-mated comparisons,
        or exceeds a limit.
    """
    path = Path(path)
    check_file(path)
    return read_comparisons(path)[:3]


def read_comparisons(path: Path) -> tuple[Pairs, np.ndarray, int, np.ndarray]:
    """Do what `read_scores` does, and add the scores of attacks on the fingers that they copy."""
    if (width := text_width(path)) == 1:
        raise InputError(f"{path} is a plain list of scores, which names no probes or references.")
    try:
        return _gather(_plain_batches(path, width), path)
    except NotPlainError:
        return _gather(_careful_batches(path, width), path)


def _gather(batches: Iterable[_Batch], path: Path) -> tuple[Pairs, np.ndarray, int, np.ndarray]:
    samples: dict[tuple[str, str], int] = {}
    parts = []
    for probe, reference, kinds, scores in batches:
        attack = np.array([kind.lower() not in BONA_FIDE for kind in kinds.texts])[kinds.codes]
        copied = probe[1].texts_at(attack) == reference[1].texts_at(attack)
        kept = ~attack if attack.any() else slice(None)
        sides = [_numbered(*side, kept, samples) for side in (probe, reference)]
        parts.append((*sides, scores[kept], scores[attack][copied]))
        if len(samples) > MAX_SAMPLES:
            raise InputError(f"{path} names more than the limit of {MAX_SAMPLES:,} samples.")
    if not samples:
        raise _one_kind_of_pair(path)
    probes, references, scores, attacks = map(np.concatenate, zip(*parts, strict=True))
    has_id = np.array([bool(name) for name, _ in samples])
    equal_ids = int(has_id[probes[probes == references]].sum())

    tables.require_intact((finger for _, finger in samples), f"{path}: the subject id")
    tables.require_intact(
        (name for name, _ in samples), f"{path}: the template id", may_be_dates=True
    )
    tables.require_one_spelling((finger for _, finger in samples), f"{path}: the subject id")
    named = [
        Sample(finger, "", name.removeprefix(f"{finger}/"), finger) for name, finger in samples
    ]
    pairs = Pairs(named, probes, references, _is_symmetric(probes, references, len(named)))
    if pairs.mated.all() or not pairs.mated.any():
        raise _one_kind_of_pair(path)
    return pairs, scores, equal_ids, attacks


def _one_kind_of_pair(path: Path) -> InputError:
    return InputError(f"{path} needs pairs with equal subject ids, and with different ones.")


def _numbered(
    names: Column, fingers: Column, rows: np.ndarray | slice, samples: dict[tuple[str, str], int]
) -> np.ndarray:
    """Give the number of the sample in each of the `rows`. New samples are added to `samples`."""
    count = len(fingers.texts)
    both = Column.of(names.codes[rows] * np.int64(count) + fingers.codes[rows])
    labels = ((names.texts[each // count], fingers.texts[each % count]) for each in both.texts)
    numbers = [samples.setdefault(each, len(samples)) for each in labels]
    return np.array(numbers, np.int32)[both.codes]


def _is_symmetric(probes: np.ndarray, references: np.ndarray, samples: int) -> bool:
    """Tell whether each row also stands for the comparison in the other direction."""
    # An id that is paired with itself shows that the two sides are numbered separately.
    if (probes == references).any():
        return False
    is_probe = np.zeros(samples, np.bool_)
    is_probe[probes] = True
    if not is_probe[references].any():
        return False
    keys = np.maximum(probes, references).astype(np.uint32 if samples < 2**16 else np.int64)
    keys *= samples
    keys += np.minimum(probes, references).view(np.uint32)
    keys.sort()
    return bool((keys[1:] != keys[:-1]).all())


def read_lists(*paths: Path) -> list[np.ndarray]:
    """Read files with one score on each line."""
    with contextlib.suppress(NotPlainError):
        parser, lists = ScoreParser(), []
        for path in paths:
            batches = plain_batches(path, " ", width=1, undecoded=0)
            lists.append(np.concatenate([_plain_scores(each, parser, path) for (each,) in batches]))
        if not parser.is_ambiguous:
            return lists
    parser, lists = ScoreParser(), []
    for path in paths:
        scores = (parser.parse(cells[0].strip('"'), path, line) for line, cells in _words(path))
        lists.append(np.fromiter(scores, np.float64))
    parser.require_unambiguous()
    return lists


def check_file(path: Path) -> None:
    if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises an error for too long a name.
        raise InputError(f"{path} is a folder, not a score file. For a workspace, use match.")
    tables.check_text_file(path, MAX_PAIRS + tables.HEADER_LINES, MAX_BYTES)


def _plain_batches(path: Path, width: int | None) -> Iterator[_Batch]:
    """Read a file as programs write it. Anything unusual raises `NotPlainError`."""
    parser = ScoreParser()
    if width is None:
        batches = read_plain_table(path, *_TABLE, undecoded="score")
    else:
        batches = map(_in_table_order, plain_batches(path, " ", width, undecoded=width - 1))
    for finger, claimed, scores, probe, reference, kinds in batches:
        labels = [*finger.texts, *claimed.texts]
        if width:  # a comment, or other white space than single blanks
            labels += probe.texts + reference.texts * (width == 5)
            if any(each.startswith("#") or each.split() != [each] for each in labels):
                raise NotPlainError
        if not all(labels):
            raise NotPlainError
        numbers = _plain_scores(scores, parser, path)
        yield _Batch((probe, finger), (reference, claimed), kinds, numbers)
    if parser.is_ambiguous:  # the careful reader names the line
        raise NotPlainError


def _plain_scores(cells: Any, parser: ScoreParser, path: Path) -> np.ndarray:
    try:
        for cell in cells[:_FIRST_SCORES].to_pylist():
            parser.parse(cell.strip(), path, 0)
        if parser.has_decimal_points:
            return as_numbers(cells)
        texts, codes = Column.of(cells)
        return np.array([parser.parse(each.strip(), path, 0) for each in texts])[codes]
    except InputError:
        raise NotPlainError from None


def _careful_batches(path: Path, width: int | None) -> Iterator[_Batch]:
    """Read a file line by line, in any form that a spreadsheet gives it, or say what is wrong."""
    parser = ScoreParser()

    def parsed(line: int, cells: Sequence[str]) -> tuple[Any, ...]:
        if not cells[0] or not cells[1]:
            raise InputError(
                f"{path}, line {line}: a subject id is empty. Fill it in, or remove the row."
            )
        return parser.parse(cells[2], path, line), *cells[:2], *cells[3:]

    if width is None:
        rows = (parsed(*row) for row in tables.read_table(path, *_TABLE))
    else:
        rows = (parsed(line, _in_table_order(cells)) for line, cells in _words(path))
    while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        scores, *labels = zip(*some, strict=True)
        finger, claimed, probe, reference, kinds = map(Column.of, labels)
        yield _Batch((probe, finger), (reference, claimed), kinds, np.array(scores))
    parser.require_unambiguous()


def _in_table_order(cells: Sequence[Any]) -> list[Any]:
    """Arrange the cells of a text file's line, or its whole columns, in the order of `_TABLE`."""
    claimed, *model, finger, probe, score = cells
    blank = "" if isinstance(score, str) else Column.blank(len(score))
    return [finger, claimed, score, probe, model[0] if model else blank, blank]


def text_width(path: Path) -> int | None:
    """Count the columns of a text file of scores: 1, 4 or 5. Return None for any other file."""
    _, cells = next(_words(path), (0, ()))
    if not cells:
        raise InputError(f"{path} is empty.")
    if not stands_for_a_score(cells[-1]):
        return None
    is_table = path.suffix.lower() in (".csv", ".tsv") and len(cells) > 1
    return len(cells) if len(cells) in (1, 4, 5) and not is_table else None


def _words(path: Path) -> Iterator[Row]:
    """Split each line at white space, skipping comments and the heading of a plain list."""
    width = 0
    for line, text in enumerate(tables.read_lines(path), 1):
        cells = text.split()
        is_comment = text.startswith("#") and not tables.ERROR_VALUE.fullmatch(cells[0])
        if cells and not is_comment and (width or not _HEADING.fullmatch(text)):
            width = width or len(cells)
            if len(cells) != width:
                raise InputError(f"{path}, line {line}: {len(cells)} columns, not {width}.")
            yield line, cells
