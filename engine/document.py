"""One thing to read at a connection point."""

from typing import Literal, Self

from pydantic import Field, model_validator

from engine.formats.options import ColumnType, Format
from engine.value import Value

type Load = Literal["full", "keys", "files", "compare", "cdc"]
type WriteMode = Literal["append", "replace", "upsert"]

MAX_REJECTS = 100_000

_SETTINGS_OF_LOAD: dict[str, tuple[Load, ...]] = {
    "incremental_keys": ("keys",),
    "on_change": ("files",),
    "on_duplicate": ("files",),
    "sort": ("compare",),
    "deletes": ("compare",),
    "follow": ("cdc",),
}


class Document(Value, frozen=True):
    name: str
    table: str | None = None
    query: str | None = None
    files: str | None = None
    load: Load = "full"
    incremental_keys: tuple[str, ...] = ()
    primary_key: tuple[str, ...] | None = Field(None, description="Unset means the table's own.")
    write: WriteMode | None = Field(None, description="Unset follows from the load type and the primary key.")
    columns: tuple[str, ...] = Field((), description="Unset means all of them.")
    filter: str | None = None
    renames: dict[str, str] = {}
    max_rejects: int = Field(0, ge=0, le=MAX_REJECTS)
    format: Format = Format()
    types: dict[str, ColumnType] = {}
    settle_seconds: float = Field(2, ge=0, le=3600)
    on_change: Literal["replace", "add"] | None = None
    on_duplicate: Literal["load", "skip", "hold"] | None = None
    sort: bool = False
    deletes: bool = False
    follow: bool = False

    @model_validator(mode="after")
    def _has_what_its_load_reads(self) -> Self:
        if sum(bool(what) for what in (self.table, self.query, self.files)) != 1:
            raise ValueError("give exactly one of table, query and files")
        if self.load == "keys" and not self.incremental_keys:
            raise ValueError("load: keys needs incremental_keys")
        if self.load == "keys" and self.files:
            raise ValueError("load: keys needs a table or a query; for files, use load: files or load: compare")
        if self.load == "files" and not self.files:
            raise ValueError("load: files needs a files pattern")
        if self.load == "cdc" and not self.table:
            raise ValueError("load: cdc needs a table")
        return self

    @model_validator(mode="after")
    def _has_settings_that_apply(self) -> Self:
        for setting, loads in _SETTINGS_OF_LOAD.items():
            if getattr(self, setting) and self.load not in loads:
                raise ValueError(f"{setting} applies only to load: {' or '.join(loads)}")
        if self.write == "replace" and self.load != "full":
            raise ValueError(f"write: replace would keep only the latest increment of load: {self.load}")
        if self.columns:
            for key in (*self.incremental_keys, *(self.primary_key or ())):
                if key.casefold() not in (column.casefold() for column in self.columns):
                    raise ValueError(f"columns must include the key {key}")
        return self
