"""The state store: each stream's positions, immutable, under the receipt that names them."""

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field, JsonValue

from engine.errors import LoadError
from engine.events import Committed
from engine.storage.store import Store
from engine.value import Value

FORMAT = 1


class Position(Value, frozen=True):
    """How far a stream has got, as its tracker wrote it."""

    data: dict[str, Any] = Field({}, description="The tracker's own, as JSON.")
    tables: tuple[str, ...] = Field((), description="Every table in the drawer that this position needs.")
    shown: dict[str, JsonValue] = Field({}, description="For people: a label and a value each.")


class Entry(Value, frozen=True):
    """What one receipt stands for."""

    format: int = FORMAT
    commit: Committed
    position: Position | None
    fingerprint: dict[str, str]
    columns: tuple[str, ...] = Field((), description="The columns that the stream delivers.")
    untyped: tuple[str, ...] = Field((), description="Those of them that have had no value to tell their type by.")
    steps: str = Field("", description="A digest of the steps that made those columns.")
    at_least: int = Field(0, description="The stream has left at least this many rows in the table.")
    upserts: bool = Field(False, description="Its rows are matched by key, so other streams may take them all over.")
    only_added: bool = Field(False, description="The commit changed and removed no earlier row.")
    origin: int | None = Field(None, description="The load that an undo of this state would take back.")


@dataclass(frozen=True)
class Drawer:
    """One stream's part of the store, as the attempt numbered `receipt` writes to it."""

    store: Store
    stream: str
    receipt: int = 0
    # A preview or a snapshot goes through every step, and leaves the stream alone.
    discards: bool = False

    def entry(self, receipt: int) -> Entry | None:
        try:
            saved = json.loads(self.store.read(self._path(f"{receipt}.json")))
        except FileNotFoundError:
            return None
        if saved["format"] > FORMAT:
            raise LoadError(f"The state store has format {saved['format']}, from a newer LoaderUI. Upgrade this one.")
        return Entry.model_validate(saved)

    def save_entry(self, entry: Entry) -> None:
        if not self.discards:
            self.store.create(self._path(f"{self.receipt}.json"), entry.model_dump_json().encode())

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        try:
            content = self.store.read(self._path(name))
        except FileNotFoundError:
            raise LoadError(f"The state store has lost {name}. Restore it, or reload the document.") from None
        return pq.ParquetFile(pa.BufferReader(content)).read(columns)

    def save_table(self, label: str, table: pa.Table) -> str:
        """Returns the name to keep in `Position.tables`."""
        name = f"{self.receipt}-{label}.parquet"
        if not self.discards:
            sink = pa.BufferOutputStream()
            pq.write_table(table, sink, use_dictionary=False, write_statistics=False)
            self.store.create(self._path(name), sink.getvalue())
        return name

    def _path(self, name: str) -> str:
        return f"streams/{self.stream}/{name}"
