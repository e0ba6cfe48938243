"""The contents of a gallery's file: blocks of templates, and a header with their checksums."""

import dataclasses
import itertools
import sqlite3
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fvtoolkit.core.template import PackedTemplates
from fvtoolkit.errors import StorageError
from fvtoolkit.gallery.calibration import Calibration
from fvtoolkit.gallery.database import DamageError, read_blob
from fvtoolkit.gallery.seals import Seal
from fvtoolkit.gallery.specification import Specification
from fvtoolkit.preprocessing.liveness import AttackDetector
from fvtoolkit.storage.container import pack, unpack
from fvtoolkit.threads import on_threads

# Large enough to load at the speed of memory, and small enough to rewrite for each enrolment.
BLOCK_BYTES = 1 << 20
_KEPT_BLOCKS = 8  # in memory, for verification
_ROW = np.dtype([("length", "<u4"), ("turned", "?")])


class Entry(NamedTuple):
    """One enrolled template, as `Method.pack` gave it."""

    name: str
    turned: bool
    record: bytes


class Block(NamedTuple):
    id: int
    entries: int
    size: int
    catalogue_crc: int
    records_crc: int


@dataclasses.dataclass(frozen=True)
class Header:
    specification: Specification
    model_crc: int
    calibration: Calibration | None = None
    blocks: Sequence[Block] = ()
    writes: int = 0
    calibrated_matcher: int = 1  # the `matcher_revision` that the calibration was measured with
    detector: AttackDetector | None = None

    def sealed(self, seal: Seal) -> bytes:
        """Give the bytes that the file stores."""
        fields = dataclasses.asdict(dataclasses.replace(self, blocks=(), detector=None))
        del fields["blocks"], fields["specification"], fields["detector"]
        fields["recipe"] = self.specification.to_fields()
        arrays = {"blocks": np.array(self.blocks, "<i8")}
        arrays |= vars(self.detector) if self.detector else {}
        return seal.salt + seal.close(pack("gallery", fields, arrays), "header")[0]

    @classmethod
    def from_bytes(cls, content: bytes) -> "Header":
        try:
            fields, arrays = unpack("gallery", content)
        except StorageError as error:
            raise DamageError("its header is unreadable") from error
        fields["specification"] = Specification.from_fields(fields.pop("recipe"))
        fields["calibration"] = fields["calibration"] and Calibration(**fields["calibration"])
        blocks = [Block(*row) for row in arrays.pop("blocks").tolist()]
        return cls(**fields, blocks=blocks, detector=AttackDetector(**arrays) if arrays else None)


@dataclasses.dataclass
class _Memory:
    """What has been read of each block. It outlives a write, which changes only one block."""

    catalogues: dict[Block, tuple[bytes, list[str]]] = dataclasses.field(default_factory=dict)
    # Records are only ever appended here, because other threads may be searching the earlier ones.
    records: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.uint8))
    starts: dict[Block, int] = dataclasses.field(default_factory=dict)
    used: int = 0


class Contents:
    """A snapshot of the file, valid until the next write. Call its methods inside a transaction.

    Entries are numbered through all blocks. Those of one name are adjacent and in one block.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        stamp: bytes,
        header: Header,
        seal: Seal,
        earlier: "Contents | None" = None,
    ) -> None:
        self.stamp, self.header, self.seal = stamp, header, seal
        self._memory: _Memory = earlier._memory if earlier else _Memory()
        known = self._memory.catalogues
        catalogues = {b: known.get(b) or self._catalogue(database, b) for b in header.blocks}
        self._memory.catalogues = catalogues
        self.names = list(itertools.chain.from_iterable(names for _, names in catalogues.values()))
        self._rows = np.frombuffer(b"".join(rows for rows, _ in catalogues.values()), _ROW)
        self._firsts = np.cumsum([0, *(block.entries for block in header.blocks)])
        self._references: PackedTemplates | None = None
        self._kept: dict[int, list[Entry]] = {}

    def model(self, database: sqlite3.Connection) -> bytes:
        stored = read_blob(database, "model", "content")
        return self.seal.open(stored, "weights", self.header.model_crc)

    def span(self, name: str) -> range:
        """The numbers of a name's entries."""
        count = self.names.count(name)
        first = self.names.index(name) if count else 0
        return range(first, first + count)

    def entries(self, database: sqlite3.Connection, numbers: Sequence[int]) -> list[Entry]:
        """Read some entries, and only the blocks that hold them."""
        blocks = np.searchsorted(self._firsts, numbers, "right") - 1
        places = zip(blocks.tolist(), (numbers - self._firsts[blocks]).tolist(), strict=True)
        return [self._read_block(database, block)[place] for block, place in places]

    def references(self, database: sqlite3.Connection, jobs: int | None) -> PackedTemplates:
        """Give every entry, ready to be searched. Each block is read from the file only once."""
        if self._references is None:
            blocks, lengths = self.header.blocks, self._rows["length"].astype(np.int64)
            self._load(database, jobs)
            ends = np.cumsum([block.size for block in blocks], dtype=np.int64)
            moves = np.array([self._memory.starts[b] + b.size for b in blocks], np.int64) - ends
            stops = np.cumsum(lengths) + np.repeat(moves, np.diff(self._firsts))
            spans = np.column_stack([stops - lengths, stops])
            turned = self._rows["turned"].copy()
            self._references = PackedTemplates(self._memory.records, spans, turned)
        return self._references

    def write(self, database: sqlite3.Connection, name: str, entries: Sequence[Entry]) -> None:
        """Replace the entries of a name. With no entries, the name is removed."""
        blocks = list(self.header.blocks)
        span = self.span(name)
        roomy = (index for index, block in enumerate(blocks) if block.size < BLOCK_BYTES)
        index = self._block_of(span[0]) if span else next(roomy, len(blocks))
        if index < len(blocks):
            others = [entry for entry in self._read_block(database, index) if entry.name != name]
            entries = [*others, *entries]
            database.execute("DELETE FROM blocks WHERE id = ?", [blocks[index].id])
        blocks[index : index + 1] = [insert_block(database, entries, self.seal)] if entries else []
        self.amend(database, blocks=blocks)

    def reseal(self, database: sqlite3.Connection, seal: Seal) -> None:
        """Store every part again, under another seal."""
        blocks = []
        for index, block in enumerate(self.header.blocks):
            blocks.append(insert_block(database, self._read_block(database, index), seal))
            database.execute("DELETE FROM blocks WHERE id = ?", [block.id])
        model, checksum = seal.close(self.model(database), "weights")
        database.execute("UPDATE model SET content = ?", [model])
        self.amend(database, seal, blocks=blocks, model_crc=checksum)

    def amend(self, database: sqlite3.Connection, seal: Seal | None = None, **changes: Any) -> None:
        """Write the header with some fields changed. The snapshot is then out of date."""
        header = dataclasses.replace(self.header, writes=self.header.writes + 1, **changes)
        database.execute("UPDATE header SET content = ?", [header.sealed(seal or self.seal)])

    def _catalogue(self, database: sqlite3.Connection, block: Block) -> tuple[bytes, list[str]]:
        stored = read_blob(database, "blocks", "catalogue", block.id)
        catalogue = self.seal.open(stored, "names", block.catalogue_crc)
        rows = block.entries * _ROW.itemsize
        return catalogue[:rows], catalogue[rows:].decode().split("\n")[:-1]

    def _load(self, database: sqlite3.Connection, jobs: int | None) -> None:
        """Read the records of the blocks that are not in memory yet."""
        memory, reading = self._memory, threading.Lock()
        missing = [block for block in self.header.blocks if block not in memory.starts]
        if memory.used + sum(block.size for block in missing) > len(memory.records):
            missing = list(self.header.blocks)
            size = sum(block.size for block in missing)
            room = np.array([size + size // 8 + 16 * BLOCK_BYTES])  # for the blocks of later writes
            memory.records = PackedTemplates.allocate(room, np.zeros(1, np.bool_)).data
            memory.starts, memory.used = {}, 0
        *starts, used = itertools.accumulate((b.size for b in missing), initial=memory.used)

        def load(some: slice) -> None:
            for block, start in zip(missing[some], starts[some], strict=True):
                with reading:
                    stored = read_blob(database, "blocks", "records", block.id)
                records = self.seal.open(stored, "templates", block.records_crc)
                memory.records[start : start + block.size] = np.frombuffer(records, np.uint8)

        on_threads(load, len(missing), len(missing) // 2 or 1, jobs)
        memory.starts.update(zip(missing, starts, strict=True))
        memory.used = used

    def _block_of(self, entry: int) -> int:
        return int(np.searchsorted(self._firsts, entry, "right")) - 1

    def _read_block(self, database: sqlite3.Connection, index: int) -> list[Entry]:
        if index in self._kept:
            return self._kept[index]
        block, span = self.header.blocks[index], slice(*self._firsts[index : index + 2])
        stored = read_blob(database, "blocks", "records", block.id)
        records = self.seal.open(stored, "templates", block.records_crc)
        entries, start = [], 0
        for name, (length, turned) in zip(self.names[span], self._rows[span].tolist(), strict=True):
            entries.append(Entry(name, turned, records[start : start + length]))
            start += length
        if len(self._kept) == _KEPT_BLOCKS:
            self._kept.clear()
        self._kept[index] = entries
        return entries


def packed(entries: Sequence[Entry]) -> PackedTemplates:
    return PackedTemplates.of([each.record for each in entries], [each.turned for each in entries])


def insert_block(database: sqlite3.Connection, entries: Sequence[Entry], seal: Seal) -> Block:
    """Store a block. It becomes part of the gallery when the header lists it."""
    rows = np.array([(len(entry.record), entry.turned) for entry in entries], _ROW)
    catalogue = rows.tobytes() + "".join(f"{entry.name}\n" for entry in entries).encode()
    records = b"".join(entry.record for entry in entries)
    names, names_checksum = seal.close(catalogue, "names")
    templates, templates_checksum = seal.close(records, "templates")
    statement = "INSERT INTO blocks (catalogue, records) VALUES (?, ?)"
    row = database.execute(statement, [names, templates]).lastrowid
    assert row is not None
    return Block(row, len(entries), len(records), names_checksum, templates_checksum)
