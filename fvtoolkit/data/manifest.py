"""Labels from a CSV manifest."""

import ntpath
import os
import posixpath
import unicodedata
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path

from fvtoolkit.errors import InputError
from fvtoolkit.records import LABELS, Capture
from fvtoolkit.tables import read_table, require_one_spelling, write_table

COLUMNS = ("path", *LABELS)


def read_manifest(manifest: Path, raw: Path) -> list[Capture]:
    """The manifest's rows. Its paths are relative to `raw`, or absolute and inside it."""
    table = read_table(manifest, COLUMNS, required=["path"])
    rows = [(line, dict(zip(COLUMNS, cells, strict=True))) for line, cells in table]
    if not rows:
        raise InputError(f"{manifest} lists no images.")
    used = [name for name in COLUMNS if name == "path" or any(row[name] for _, row in rows)]
    if "subject" not in used and "finger" not in used:
        raise InputError(f"{manifest} needs a filled column 'subject' or 'finger'.")
    captures = []
    for line, row in rows:
        place = f"{manifest}, line {line}"
        for name in used:
            if not row[name]:
                raise InputError(f"{place}: {name!r} is empty. Fill it in on every row.")
        path = _inside(raw, row.pop("path"), place)
        labels = {name: unicodedata.normalize("NFC", label) for name, label in row.items()}
        captures.append(Capture(path, **labels))
    for name in LABELS:
        require_one_spelling((getattr(c, name) for c in captures), f"{manifest}: {name!r}")
    return captures


def write_manifest(manifest: Path, captures: Iterable[Capture]) -> None:
    write_table(manifest, COLUMNS, map(astuple, captures))


def _inside(raw: Path, written: str, place: str) -> str:
    path = written.replace("\\", "/")
    if Path(path).is_absolute():
        path = Path(os.path.relpath(path, raw)).as_posix()
    path = posixpath.normpath(path)
    if path.split("/")[0] in ("", ".", "..") or ntpath.splitdrive(path)[0] or "\0" in path:
        raise InputError(f"{place}: {written!r} is not inside {raw}. Give paths relative to it.")
    return path
