"""Reading TOML files, and writing files atomically so that only their owner can read them."""

import contextlib
import functools
import glob
import io
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from fvtoolkit.errors import InputError, StorageError

MAX_TOML_BYTES = 100_000
MAX_TOML_NESTING = 20
MAX_TOML_DOTS = 200  # on one line
MAX_PATH_DEPTH = 200  # folders in the path of an output


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file in UTF-8, within the limits on its size and nesting."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_TOML_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TOML_BYTES // 1000} kB.")
    # The parser's time and memory grow with the square of the number of dots in a key.
    if any(line.count(b".") > MAX_TOML_DOTS for line in content.splitlines()):
        raise InputError(f"{path} has a line with more than the limit of {MAX_TOML_DOTS} dots.")
    try:
        table = tomllib.loads(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())
    except RecursionError:
        raise _nested_too_deeply(path) from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    _check_toml_value(table, path, depth=0)
    return table


def _check_toml_value(value: object, path: Path, depth: int) -> None:
    if depth > MAX_TOML_NESTING:
        raise _nested_too_deeply(path)
    if isinstance(value, int) and value.bit_length() > 64:
        raise InputError(f"{path} has a whole number of more than the limit of 64 bits.")
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _check_toml_value(each, path, depth + 1)


def _nested_too_deeply(path: Path) -> InputError:
    return InputError(f"{path} nests values deeper than the limit of {MAX_TOML_NESTING} levels.")


def make_private_folder(folder: Path) -> None:
    """Create a folder and its missing parents, which only their owner can open."""
    if len(folder.parts) > MAX_PATH_DEPTH:
        raise StorageError(f"{folder} is deeper than the limit of {MAX_PATH_DEPTH} folders.")
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


@contextlib.contextmanager
def replacing(path: Path | str, text: bool = False) -> Iterator[IO[Any]]:
    """Open a temporary file that replaces `path` only if the block ends without an error."""
    # A workspace has four files for each capture, and making a Path takes as long as writing one.
    folder, name = os.path.split(path)
    if name in ("", "."):
        raise StorageError(f"Cannot write {path}: it is a folder. Give a file's name.")
    # The random part keeps concurrent writers apart.
    partial = os.path.join(folder, f"{_stem(name)}.{os.urandom(8).hex()}.partial")
    options: dict[str, Any] = {"mode": "xb", "buffering": io.DEFAULT_BUFFER_SIZE}
    if text:
        options = {"mode": "x", "encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        if not os.path.isdir(folder):
            make_private_folder(Path(folder))
        with open(partial, opener=functools.partial(os.open, mode=0o600), **options) as file:
            yield file
        os.replace(partial, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError):
            raise StorageError(f"Cannot write {path}: {error.strerror}.") from error
        raise


def write_bytes(path: Path | str, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def remove_partials(*paths: Path) -> None:
    """Delete the temporary files that killed writers left for these files or in these folders."""
    ending = f".{'?' * 16}.partial"
    for path in paths:
        beside = path.parent.glob(glob.escape(_stem(path.name)) + ending)
        for partial in [*beside, *path.rglob(f".*{ending}")]:
            partial.unlink(missing_ok=True)


def _stem(name: str) -> str:
    # A long name is shortened so that the ending still fits in a file name.
    return f".{name[:50]}"
