"""Reading settings, and writing files that only their owner can read, whole or not at all."""

import contextlib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from fvtoolkit.errors import InputError, StorageError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


@contextlib.contextmanager
def replacing(path: Path, text: bool = False) -> Iterator[IO[Any]]:
    """A new file that takes the place of `path` once the block has run to its end."""
    partial = path.with_name(f".{path.name}.partial")
    options: dict[str, Any] = {"mode": "wb"}
    if text:
        options = {"mode": "w", "encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        make_private_folder(path.parent)
        with open(
            partial, opener=lambda name, flags: os.open(name, flags, 0o600), **options
        ) as file:
            yield file
        partial.replace(path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            raise StorageError(f"Cannot write {path}: {error.strerror}.") from error
        raise


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
