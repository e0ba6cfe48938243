"""Reading and writing CSV files in the forms that spreadsheets save and open."""

import contextlib
import csv
import difflib
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.storage.files import replacing

MAX_LINE = 65_536  # characters; twice what a cell of Excel can hold
MAX_COLUMNS = 256  # that have a name
MAX_LABEL = 500  # characters
HEADER_LINES = 30  # a table's header must be among this many first lines

# What a failed formula leaves in its cell, such as #N/A, #REF! or the German #WERT!.
ERROR_VALUE = re.compile(r"#(N/[ABD]|NV|[^\sa-z]+[!?])")
# What a spreadsheet would run as a formula. Signed numbers, such as a view of -45, are safe.
_FORMULA = re.compile(r"'*(?![-+]?[0-9.]*\Z)[=+\-@\t\r]")
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]+(\.0*)?")
# A spreadsheet saves 123456789012 as 1.23457E+11, 1E5 as 1.00E+05, and 1-2 or 001/2 as 2-Jan.
_ROUNDED_NUMBER = re.compile(r"-?[0-9]([.,][0-9]+)?E\+[0-9]{2,3}")
_DAY_AND_MONTH = re.compile(r"[0-3]?[0-9](-|\. )(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)")
_BLOCK = 1 << 20  # characters


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run. `read_table` removes it."""
    return "'" + cell if _FORMULA.match(cell) else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path, text=True) as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)


def check_text_file(path: Path, max_lines: int, max_bytes: int) -> None:
    """Refuse a file that is too large or is not text, before any memory is spent on its rows."""
    with _open_text(path) as file:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes // 10**6:,} MB.")
        lines = 0
        while block := file.read(_BLOCK):
            if "\0" in block:
                raise _not_utf8(path)
            if "\n" not in block:
                return  # This is the file's end, or a line that `read_lines` refuses.
            # This counts five times as fast as `str.count`.
            lines += int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord("\n")))
            if lines > max_lines:
                raise InputError(f"{path} has more than the limit of {max_lines:,} lines.")


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, refusing any that is longer than `MAX_LINE`."""
    with _open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise InputError(
                    f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters."
                )
            # Files that were joined end to end have a byte-order mark at each joint.
            yield line.removeprefix("\ufeff")


def read_header(path: Path, columns: Sequence[str], landmark: str) -> list[str]:
    """Return the column names, in lower case and with underscores for spaces.

    The header is the first line that names the column `landmark`.
    """
    return find_header(read_lines(path), path, landmark, columns)[2]


def read_table(
    path: Path, columns: Sequence[str], required: Sequence[str], further: Sequence[str] = ()
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and its cells, in the order of `columns` and then `further`.

    The header is the first line that names the first required column, so titles may precede it.
    An absent column gives empty cells. A name that resembles an absent one of `columns` is
    refused as a misspelling.
    """
    lines = read_lines(path)
    header_line, delimiter, header = find_header(lines, path, required[0], columns)
    check_header(path, header, columns, required)
    width = len(header)
    pick = itemgetter(*(header.index(n) if n in header else width for n in (*columns, *further)))
    landmark, blanks = header.index(required[0]), [""] * (width + 1)
    line, row_length = header_line, 0

    def lines_of_rows() -> Iterator[str]:
        # Quoted cells may hold line breaks, so the limit on a line does not limit a row.
        nonlocal row_length
        for each in lines:
            row_length += len(each)
            if row_length > MAX_LINE:
                raise csv.Error(f"the row is longer than the limit of {MAX_LINE:,} characters")
            yield each

    reader = csv.reader(lines_of_rows(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            line, row_length = header_line + reader.line_num, 0
            if len(cells) > width and any(cells[width:]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has columns. "
                    f"Put quotes around any cell that holds {delimiter!r}."
                )
            text = "".join(cells)
            cells += blanks
            if text and cells[landmark].lower() != required[0]:  # the header may repeat
                yield line, list(map(from_text, pick(cells)) if "'" in text else pick(cells))
    except csv.Error as error:
        raise InputError(f"{path}, line {line + 1}: {error}. Check the row's quotes.") from None


def require_intact(labels: Iterable[str], where: str, may_be_dates: bool = False) -> None:
    """Refuse labels that are too long, or that a spreadsheet has rewritten and perhaps merged."""
    for label in dict.fromkeys(labels):
        if len(label) > MAX_LABEL:
            raise InputError(
                f"{where} {label[:20]!r}... is longer than the limit of {MAX_LABEL} characters."
            )
        if ERROR_VALUE.fullmatch(label):
            raise InputError(f"{where} has the spreadsheet error {label!r}. Mend its formula.")
        is_date = not may_be_dates and _DAY_AND_MONTH.fullmatch(label)
        if is_date or _ROUNDED_NUMBER.fullmatch(label):
            raise InputError(
                f"{where} has {label!r}, which looks like a label that a spreadsheet turned into a "
                f"{'date' if is_date else 'rounded number'}. Different labels may have become one. "
                "Import the original with this column as text, or rename the label if it is right."
            )


def require_one_spelling(labels: Iterable[str], where: str) -> None:
    """Refuse `007` beside `7`, or `Ana` beside `ana`: they may or may not be one label."""
    spellings: dict[object, str] = {}
    for label in dict.fromkeys(labels):
        plain = unicodedata.normalize("NFKC", label).casefold().replace("\N{MINUS SIGN}", "-")
        plain = "".join(filter(str.isprintable, " ".join(plain.split())))
        meaning = Decimal(plain) if _WHOLE_NUMBER.fullmatch(plain) else plain
        if spellings.setdefault(meaning, label) != label:
            raise InputError(
                f"{where} has both {spellings[meaning]!r} and {label!r}. "
                "Spell them alike if they mean the same, and rename one if they do not."
            )


@contextlib.contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    try:
        # A table is read more than once, and a pipe would lose its first rows.
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is not a regular file. Give a file, not a folder or a pipe.")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise _not_utf8(path) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _not_utf8(path: Path) -> InputError:
    return InputError(
        f"{path} is not UTF-8 text. Save it as UTF-8: in Excel, choose 'CSV UTF-8', not 'CSV' or "
        "'Unicode Text'."
    )


def from_text(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _column_names(cells: Iterable[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]


def find_header(
    lines: Iterator[str], path: Path, required: str, columns: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in zip(range(1, HEADER_LINES + 1), lines, strict=False):
        for delimiter in ",;\t|":
            cells = _column_names(cell.strip().strip('"') for cell in line.split(delimiter))
            if required in cells and len(cells) > 1:
                row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if sum(map(bool, row)) > MAX_COLUMNS:
                    raise InputError(f"{path} has more than the limit of {MAX_COLUMNS} columns.")
                return number, delimiter, _column_names(row)
    raise InputError(f"{path} has no header row. Expected the columns {', '.join(columns)}.")


def check_header(
    path: Path, header: list[str], columns: Sequence[str], required: Sequence[str]
) -> None:
    absent = [name for name in columns if name not in header]
    for name in header:
        if name in columns and header.count(name) > 1:
            raise InputError(f"{path} has two columns named {name!r}. Keep one.")
        if name not in columns and (meant := difflib.get_close_matches(name, absent, 1, 0.72)):
            raise InputError(f"{path} has a column {name!r}. Rename it {meant[0]!r} or remove it.")
    if lacking := [name for name in required if name in absent]:
        raise InputError(f"{path} lacks the column {lacking[0]!r}.")
