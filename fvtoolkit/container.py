"""The byte format of stored records: a checksum, a JSON header and plain arrays."""

import dataclasses
import json
import math
import os
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from fvtoolkit.errors import StorageError
from fvtoolkit.files import write_bytes

FORMAT_VERSION = 1
_MAGIC = b"FVTOOLK\n"
_PREFIX = struct.Struct("<8sIII")  # magic, format version, CRC-32 of the rest, header length


@dataclasses.dataclass(frozen=True, eq=False)
class Stored:
    """A dataclass of plain values and one mapping `arrays`, which can be saved and loaded."""

    def to_bytes(self) -> bytes:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return pack(type(self).__name__.lower(), fields, fields.pop("arrays"))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        fields, arrays = unpack(cls.__name__.lower(), content)
        return cls(**fields | {"arrays": arrays})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read."""
        write_bytes(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            content = Path(path).read_bytes()
            return cls.from_bytes(content)
        except OSError as error:
            raise StorageError(f"Cannot read {path}: {error.strerror}.") from None
        except StorageError as error:
            wanted, found = cls.__name__.lower(), _kind_of(content)
            reason = f"This is a {found}, not a {wanted}." if found not in ("", wanted) else error
            raise StorageError(f"{path}: {reason}") from error


def _kind_of(content: bytes) -> str:
    """Which of the files that users save this is, if any."""
    if content.startswith(_MAGIC):
        return "template"
    return "model" if content.startswith(b'{"__metadata__":{"fvtoolkit"', 8) else ""


def pack(kind: str, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    """Arrays follow the header in order, booleans at one bit each."""
    layout = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = {"kind": kind, "fields": fields, "arrays": layout}
    text = json.dumps(header, separators=(",", ":")).encode()
    packed = (np.packbits(a) if a.dtype == np.bool_ else a for a in arrays.values())
    body = text + b"".join(array.tobytes() for array in packed)
    return _PREFIX.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body), len(text)) + body


def unpack(kind: str, content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if len(content) < _PREFIX.size or not content.startswith(_MAGIC):
        raise StorageError(f"This is not a {kind} of fvtoolkit.")
    _, version, checksum, length = _PREFIX.unpack_from(content)
    if version != FORMAT_VERSION:
        raise StorageError(f"The {kind} has format {version}. Upgrade fvtoolkit to open it.")
    body = content[_PREFIX.size :]
    try:
        if zlib.crc32(body) != checksum:
            raise ValueError("wrong checksum")
        header = json.loads(body[:length])
        if header["kind"] != kind:
            raise StorageError(f"This is a {header['kind']}, not a {kind}.")
        return header["fields"], _read_arrays(header["arrays"], body, length)
    except (ValueError, TypeError, KeyError) as error:
        raise StorageError(f"The {kind} is truncated or damaged. Make it again.") from error


def _read_arrays(layout: list[Any], body: bytes, offset: int) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for name, dtype, shape in layout:
        size = math.prod(shape)
        if np.dtype(dtype) == np.bool_:
            stored = np.frombuffer(body, np.uint8, (size + 7) // 8, offset)
            arrays[name] = np.unpackbits(stored, count=size).view(np.bool_).reshape(shape)
        else:
            stored = np.frombuffer(body, dtype, size, offset)
            arrays[name] = stored.reshape(shape).copy()
        offset += stored.nbytes
    return arrays
