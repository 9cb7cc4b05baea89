"""Brings rows into a table's exact types, and rejects those that it cannot hold."""

import json
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.casts import fit
from engine.columns import Layout
from engine.errors import LoadError
from engine.events import Reject
from engine.report import Report
from engine.text import as_text


def conformed_schema(incoming: pa.Schema, layout: Layout) -> pa.Schema:
    # Nullable, since a row to delete has only its key.
    fields = [field.with_nullable(True) for field in layout.fields.values()]
    return pa.schema([*fields, *(field for field in incoming if field.name == marks.DELETED)])


def conform(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, layout: Layout, key: tuple[str, ...], report: Report
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        deleted = batch[marks.DELETED] if marks.DELETED in batch.schema.names else None
        columns = []
        faulty: dict[int, tuple[str, str]] = {}
        for name, field in layout.fields.items():
            values, faults = fit(batch[name], field)
            columns.append(values)
            for mask, reason in faults:
                matters = mask if deleted is None or field.name in key else pc.and_not(mask, deleted)
                for index in pc.indices_nonzero(matters).to_pylist():
                    faulty.setdefault(index, (name, reason))
        result = pa.record_batch(columns if deleted is None else [*columns, deleted], schema=schema)
        for index in sorted(faulty):
            report.reject(_reject(batch.slice(index, 1), *faulty[index]))
        yield result.filter([index not in faulty for index in range(len(batch))]) if faulty else result


def in_types(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Rows that the table held before, in today's columns."""
    columns = []
    for field in schema:
        values, faults = fit(batch[field.name] if field.name in batch.schema.names else pa.nulls(len(batch)), field)
        if faults:
            raise LoadError(f"Column {field.name} has changed its type and no longer holds its earlier values.")
        columns.append(values)
    return pa.record_batch(columns, schema=schema)


def _reject(row: pa.RecordBatch, column: str, reason: str) -> Reject:
    values = {name: as_text(row[name])[0].as_py() for name in row.schema.names}
    shown = {name: value for name, value in values.items() if name not in marks.ALL}
    return Reject(
        reason=reason,
        file=values.get(marks.SOURCE_FILE),
        record=values.get(marks.RECORD),
        column=column,
        value=values[column],
        row=json.dumps(shown, ensure_ascii=False),
    )
