"""Reading large tables by columns, if they are as plain as programs write them.

Arrow splits the lines, so Python sees each distinct cell only once. The results equal those of
`tables.read_table`, which reads any other table, and says what is wrong with a faulty one.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from fvtoolkit.storage import tables
from fvtoolkit.threads import map_in_order

_BLOCK_BYTES = 1 << 23
_THREADS = 3


class NotPlainError(Exception):
    """The file must be read line by line."""


class Column(NamedTuple):
    """The cells of a column: its distinct values, and for each row an index into them."""

    texts: list[Any]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: Any) -> "Column":
        """Take a tuple, an Arrow array, or a NumPy array of int64."""
        import pyarrow as pa  # slow to import, and `fvtool match` does not need it

        # `pa.array` would convert both, but imports pandas to do so.
        if isinstance(cells, tuple):
            codes: dict[str, int] = {}
            rows = np.array([codes.setdefault(cell, len(codes)) for cell in cells], np.int32)
            return cls(list(codes), rows)
        if isinstance(cells, np.ndarray):
            cells = pa.Array.from_buffers(pa.int64(), len(cells), [None, pa.py_buffer(cells)])
        coded = cells.dictionary_encode()
        return cls(coded.dictionary.to_pylist(), np.from_dlpack(coded.indices))

    @classmethod
    def blank(cls, rows: int) -> "Column":
        return cls([""], np.zeros(rows, np.int32))

    def texts_at(self, rows: np.ndarray) -> np.ndarray:
        return np.array(self.texts, object)[self.codes[rows]]


def read_plain_table(
    path: Path,
    columns: Sequence[str],
    required: Sequence[str],
    further: Sequence[str],
    undecoded: str,
) -> Iterator[list[Any]]:
    """Yield what `read_table` does, but as batches of columns, like `plain_batches`."""
    line, delimiter, header = tables.find_header(
        tables.read_lines(path), path, required[0], columns
    )
    tables.check_header(path, header, columns, required)
    if line > 1:
        raise NotPlainError
    for batch in plain_batches(path, delimiter, len(header), header.index(undecoded), header=True):
        blank = Column.blank(len(batch[header.index(undecoded)]))
        batch = [_unwrapped(each) if isinstance(each, Column) else each for each in batch]
        yield [batch[header.index(n)] if n in header else blank for n in (*columns, *further)]


def plain_batches(
    path: Path, delimiter: str, width: int, undecoded: int, header: bool = False
) -> Iterator[list[Any]]:
    """Yield lists of `Column`. The column `undecoded` stays an Arrow array, for `as_numbers`."""
    split = functools.partial(_split, delimiter=delimiter, width=width, undecoded=undecoded)
    with path.open("rb") as file, ThreadPoolExecutor(_THREADS) as pool:
        if header:
            _rest_of_line(file)
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + _rest_of_line(file), b"")
        yield from map_in_order(pool, split, zip(blocks), _THREADS)


def _rest_of_line(file: IO[bytes]) -> bytes:
    rest = file.readline(tables.MAX_LINE)
    if len(rest) == tables.MAX_LINE or b"\r" in rest.rstrip():  # a classic Mac's line ends
        raise NotPlainError
    return rest


def _split(lines: bytes, delimiter: str, width: int, undecoded: int) -> list[Any]:
    import pyarrow as pa
    from pyarrow import csv

    names = list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.py_buffer(lines),
            csv.ReadOptions(use_threads=False, block_size=len(lines) + 1, column_names=names),
            csv.ParseOptions(delimiter=delimiter, quote_char=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        raise NotPlainError from None
    if not len(table):
        raise NotPlainError
    columns = [each.chunk(0) for each in table.columns]
    if sum(map(_longest, columns)) > tables.MAX_LINE // 2:
        raise NotPlainError
    batch = [cells if n == undecoded else Column.of(cells) for n, cells in enumerate(columns)]
    if any("\ufeff" in "".join(each.texts) for each in batch if isinstance(each, Column)):
        raise NotPlainError
    return batch


def as_numbers(cells: Any) -> np.ndarray:
    """Convert the undecoded column of a batch to float64."""
    import pyarrow as pa

    try:
        return np.from_dlpack(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        raise NotPlainError from None


def _longest(cells: Any) -> int:
    """Give the bytes in the longest of an Arrow array's texts, from the buffer of their ends."""
    return int(np.diff(np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)).max())


def _unwrapped(column: Column) -> Column:
    """Take the quotes and blanks from around each cell. Other quotes may hide a delimiter."""
    if not re.search(r"""["'\s]""", "".join(column.texts)):
        return column
    texts = [
        text[1:-1] if len(text) > 1 and text[0] == '"' == text[-1] else text
        for text in column.texts
    ]
    if any('"' in text for text in texts):
        raise NotPlainError
    return Column([tables.from_text(text.strip()) for text in texts], column.codes)
