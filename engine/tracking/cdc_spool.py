"""What a task has read from its slot and some stream has yet to commit, kept in the state store.

Whichever job has the task's turn reads the slot for all of them, so jobs on any host share one reading. An index
names the pieces, and holds a mark for each stream. Its versions are immutable and numbered, so a job that has lost
its turn without noticing cannot overwrite its successor's.
"""

from collections.abc import Collection, Iterable, Iterator
from uuid import uuid4

import pyarrow as pa
from pydantic import BaseModel

from engine.connectors.postgres.log_split import Piece
from engine.errors import LoadError
from engine.storage.store import Store


class Mark(BaseModel, defer_build=True):
    """A stream has committed `base`, and its table did not change from there to `through`.

    So an idle stream moves on without a commit to its target.
    """

    table: int
    base: int
    through: int


class Kept(BaseModel, defer_build=True):
    name: str
    table: int
    changes: int
    last_commit: int
    last_truncate: int
    partitions: dict[int, int]


class Index(BaseModel, defer_build=True):
    """`epoch` tells a slot from an earlier one of the same name. Everything before `end` has been read."""

    epoch: str = ""
    end: int = 0
    # By the source's clock, which all hosts share.
    read_at: float = 0
    advanced_at: float = 0
    marks: dict[str, Mark] = {}
    pieces: list[Kept] = []


class TaskSpool:
    """Only `read` may be used outside the task's turn."""

    def __init__(self, store: Store, slot: str) -> None:
        self._store, self._folder = store, f"slots/{slot}"
        self._version = 0
        self._saved = self.index = Index()

    def open(self, epoch: str, confirmed: int, streams: Collection[str]) -> Index:
        """The index, less the marks of streams that are gone or that the slot has passed."""
        self._version = max((int(name) for name in self._store.names(self._folder) if name.isdecimal()), default=0)
        if self._version:
            self._saved = Index.model_validate_json(self._store.read(f"{self._folder}/{self._version}"))
        index = self._saved.model_copy(deep=True) if self._saved.epoch == epoch else Index(epoch=epoch)
        index.end = max(index.end, confirmed)
        index.marks = {
            stream: mark for stream, mark in index.marks.items() if stream in streams and mark.through >= confirmed
        }
        self.index = index
        return index

    def wants(self, table: int, commit: int) -> bool:
        return any(mark.table == table and mark.through <= commit for mark in self.index.marks.values())

    def add(self, piece: Piece) -> None:
        sink, entries = pa.BufferOutputStream(), piece.entries
        with pa.ipc.new_stream(sink, entries.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_batch(entries)
        name = f"{self._version + 1}-{uuid4().hex}.arrow"
        self._store.create(f"{self._folder}/{name}", sink.getvalue())
        self.index.pieces.append(
            Kept(
                name=name,
                table=piece.table,
                changes=len(entries),
                last_commit=piece.last_commit,
                last_truncate=piece.last_truncate,
                partitions=piece.partitions,
            )
        )

    def save(self) -> None:
        """Also deletes what no stream needs, and what a job that died left behind."""
        index = self.index
        index.pieces = [piece for piece in index.pieces if self.wants(piece.table, piece.last_commit)]
        if index == self._saved:
            return
        version = self._version + 1
        try:
            self._store.create(f"{self._folder}/{version}", index.model_dump_json().encode())
        except FileExistsError:
            raise LoadError("Another job took over reading the change log.", transient=True) from None
        self._version, self._saved = version, index.model_copy(deep=True)
        needed = {str(version), *(piece.name for piece in index.pieces)}
        names = self._store.names(self._folder)
        if any(name.isdecimal() and int(name) > version for name in names):
            raise LoadError("Another job took over reading the change log.", transient=True)
        for name in names:
            if name not in needed and int(name.partition("-")[0]) <= version:
                self._store.delete(f"{self._folder}/{name}")

    def read(self, pieces: Iterable[Kept]) -> Iterator[pa.RecordBatch]:
        for piece in pieces:
            try:
                content = self._store.read(f"{self._folder}/{piece.name}")
            except FileNotFoundError:
                raise LostPiece from None
            yield pa.ipc.open_stream(content).read_next_batch()

    def remove(self) -> None:
        for name in self._store.names(self._folder):
            self._store.delete(f"{self._folder}/{name}")


class LostPiece(Exception):
    """The state store lacks changes that its index names."""
