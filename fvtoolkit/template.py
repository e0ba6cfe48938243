"""Templates: what a method keeps of a finger."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fvtoolkit.container import pack, unpack
from fvtoolkit.errors import StorageError
from fvtoolkit.files import write_bytes


@dataclass(frozen=True, eq=False)
class Template:
    """A finger as one method sees it. Only templates made the same way can be compared."""

    method: str
    revision: int
    settings: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray] = field(repr=False)
    turned: bool = False  # see `Shaft.turned`

    def to_bytes(self) -> bytes:
        fields = dict(vars(self))
        return pack("template", fields, fields.pop("arrays"))

    @classmethod
    def from_bytes(cls, content: bytes) -> "Template":
        fields, arrays = unpack("template", content)
        return cls(arrays=arrays, **fields)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read."""
        write_bytes(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Template":
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except OSError as error:
            raise StorageError(f"Cannot read {path}: {error.strerror}.") from None
