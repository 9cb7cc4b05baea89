"""Reads a lake's tables, whoever wrote them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from tempfile import TemporaryDirectory

import pyarrow as pa
from deltalake import DeltaTable

from engine.casts import type_name
from engine.connectors.lake import LakeSettings
from engine.connectors.lake.place import Place, explained
from engine.connectors.lake.types import schema_of
from engine.document import Document
from engine.errors import LoadError
from engine.names import match_name, require_names
from engine.quoting import quote
from engine.report import Report
from engine.source import ColumnInfo, Floor, Selected, Selection, TableInfo
from engine.transform.narrow import narrow
from engine.words import plural


class LakeSource:
    def __init__(self, settings: LakeSettings) -> None:
        self.settings = settings

    def check(self) -> str:
        lake = Place(self.settings)
        if lake.folder:
            nearest = next(each for each in (lake.folder, *lake.folder.parents) if each.exists())
            if not nearest.is_dir():
                raise LoadError(f"{nearest} is a file. A lake needs a folder.")
            if nearest != lake.folder:
                if not os.access(nearest, os.W_OK):
                    raise LoadError(f"{lake.folder} does not exist, and LoaderUI may not create it in {nearest}.")
                return "The folder does not exist yet. The first load creates it."
        else:
            # To a listing, a missing bucket looks like an empty one.
            lake.open()
        count = len(lake.folders())
        return f"The lake has {plural(count, 'table')}."

    def close(self) -> None:
        pass

    def tables(self) -> list[TableInfo]:
        found = {name: Place(self.settings, name).open() for name in Place(self.settings).folders()}
        return [
            TableInfo(name, tuple(ColumnInfo(field.name, type_name(field.type)) for field in schema_of(table)))
            for name, table in found.items()
            if table
        ]

    @contextmanager
    def read(self, document: Document, selection: Selection, report: Report) -> Iterator[Selected]:
        if not document.table:
            raise LoadError("A lake is read by table. For a query, use a mapping with a SQL step.")
        place = Place(self.settings, document.table)
        if (table := place.open()) is None:
            raise LoadError(f"There is no table {document.table} in the lake {self.settings.url}.")
        schema = schema_of(table)
        chosen = document.columns if document.columns and not document.filter else schema.names
        chosen = [name for name in chosen if selection.used is None or name.casefold() in selection.used] or chosen
        schema = pa.schema([(name, schema.field(name).type) for name in require_names(chosen, schema.names, "column")])
        rows = pa.RecordBatchReader.from_batches(schema, _scan(table, place, schema, selection.floors))
        with TemporaryDirectory(prefix="loaderui-") as scratch, narrow(rows, document, scratch) as narrowed:
            yield Selected(narrowed)


def _scan(table: DeltaTable, place: Place, schema: pa.Schema, floors: Mapping[str, Floor]) -> Iterator[pa.RecordBatch]:
    with explained(place.subject):
        try:
            # The library's own reader would hold up every other thread while it waits.
            for batch in pa.RecordBatchReader.from_stream(table.scan(schema.names, _at_or_past(schema, floors))):
                yield batch.select(schema.names).cast(schema)
        # Once rows flow, the library's errors lose their class.
        except Exception as error:
            raise OSError(str(error)) from error


def _at_or_past(schema: pa.Schema, floors: Mapping[str, Floor]) -> str | None:
    terms = []
    for key, floor in floors.items():
        if (name := match_name(key, schema.names)) is None:
            return None
        kind, column = schema.field(name).type, quote(name)
        if isinstance(floor, int) and pa.types.is_integer(kind):
            terms.append(f"{column} >= {floor:d} OR {column} IS NULL")
        elif isinstance(floor, date) and pa.types.is_temporal(kind):
            terms.append(f"{column} >= '{floor.isoformat()}' OR {column} IS NULL")
        else:
            return None
    return " OR ".join(terms) or None
