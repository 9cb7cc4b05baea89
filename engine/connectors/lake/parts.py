"""The data files of one version of a table, and what their statistics tell without reading them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable

from engine import marks
from engine.casts import fit, type_name
from engine.connectors.lake.place import Place, explained
from engine.errors import LoadError
from engine.target import Rows
from engine.text import is_text

BATCH_BYTES = 16 << 20


@dataclass(frozen=True)
class Bounds:
    """Any of these may be unknown."""

    low: Any = None
    high: Any = None
    nulls: int | None = None

    def holds_only(self, values: Sequence[str]) -> bool | None:
        """True if every value in the file is among `values`, False if none is, None if it takes reading to tell."""
        if self.low is None or self.high is None:
            return None
        if not any(self.low <= value <= self.high for value in values):
            return False
        return True if self.low == self.high and self.nulls == 0 else None


@dataclass(frozen=True)
class Part:
    path: str
    size: int
    rows: int | None
    partition: dict[str, pa.Scalar]
    bounds: dict[str, Bounds]

    def matches(self, rows: Rows) -> bool | None:
        """True if all its rows are among `rows`, False if none is, None if it takes reading to tell."""
        streams, files, loads = (self.bounds[name] for name in (marks.STREAM_ID, marks.SOURCE_FILE, marks.LOAD_ID))
        verdicts = []
        if rows.stream:
            verdicts.append(streams.holds_only([rows.stream]))
        if rows.other_than:
            theirs = streams.holds_only(rows.other_than)
            verdicts.append(None if theirs is None else not theirs)
        if rows.files is not None:
            verdicts.append(files.holds_only(rows.files))
        if rows.after_load is not None:
            known = loads.nulls == 0 and loads.low is not None and loads.high is not None
            all_alike = known and (loads.low > rows.after_load) == (loads.high > rows.after_load)
            verdicts.append(loads.low > rows.after_load if all_alike else None)
        return False if False in verdicts else None if None in verdicts else True

    def batches(self, place: Place, schema: pa.Schema, *, encoded: bool = False) -> Iterator[pa.RecordBatch]:
        """With `encoded`, text that the file holds as a dictionary stays one, which is far cheaper to write again."""
        with explained(place.subject), place.files.open_input_file(self.path) as file:
            metadata = pq.read_metadata(file)
            if not metadata.num_row_groups:
                return
            first = metadata.row_group(0)
            chunks = [first.column(index) for index in range(first.num_columns)]
            texts = {field.name for field in schema if encoded and is_text(field.type)}
            # A column that is only now becoming text still has to be cast.
            chunks = [each for each in chunks if each.has_dictionary_page and each.physical_type == "BYTE_ARRAY"]
            coded = [each.path_in_schema for each in chunks if each.path_in_schema in texts]
            parquet = pq.ParquetFile(file, metadata=metadata, read_dictionary=coded, coerce_int96_timestamp_unit="us")
            stored = parquet.schema_arrow.names
            # By name, Arrow would take the dot in a column's name for a path into a struct.
            leaves = [at for at, path in enumerate(parquet.reader.column_paths) if path[0] in schema.names] or [0]
            size = max(
                BATCH_BYTES * first.num_rows // max(first.total_byte_size, 8 * len(stored) * first.num_rows, 1), 1
            )
            for batch in parquet.reader.iter_batches(size, range(metadata.num_row_groups), column_indices=leaves):
                columns = [self._column(batch, field, field.name in coded) for field in schema]
                yield pa.record_batch(columns, schema.names)

    def _column(self, batch: pa.RecordBatch, field: pa.Field, coded: bool) -> pa.Array:
        if field.name in self.partition:
            return pa.repeat(self.partition[field.name].cast(field.type), len(batch))
        if field.name not in batch.schema.names:
            return pa.nulls(len(batch), field.type)
        values = batch[field.name]
        values, faults = (values, []) if coded else fit(values, field.with_nullable(True))
        if faults:
            raise LoadError(f"Column {field.name} cannot become {type_name(field.type)}: earlier values would change.")
        return values


def parts_of(table: DeltaTable, place: Place, bounded: Sequence[str] = ()) -> list[Part]:
    with explained(place.subject):
        actions = pa.table(table.get_add_actions())
    count = len(actions)

    def statistic(kind: str, name: str) -> list[Any]:
        if kind not in actions.schema.names or actions[kind].type.get_field_index(name) < 0:
            return [None] * count
        values = pc.struct_field(actions[kind], [actions[kind].type.get_field_index(name)])
        # Times are cut to milliseconds there, and decimals and floats are rounded.
        exact = is_text(values.type) or pa.types.is_integer(values.type)
        return list(values.to_pylist()) if exact else [None] * count

    bounds = {
        name: list(
            map(Bounds, statistic("min", name), statistic("max", name), statistic("null_count", name), strict=True)
        )
        for name in (*marks.STORED, *bounded)
    }
    partitions = actions["partition"] if table.metadata().partition_columns else [{}] * count
    listed = zip(
        *(actions[name].to_pylist() for name in ("path", "size_bytes", "num_records")), partitions, strict=True
    )
    return [
        Part(unquote(path), size, rows, dict(partition.items()), {name: each[at] for name, each in bounds.items()})
        for at, (path, size, rows, partition) in enumerate(listed)
    ]


def marks_for(rows: Rows, schema: pa.Schema) -> list[pa.Field]:
    return [field for field in schema if field.name in marks.STORED and rows != Rows()]


def among(batch: pa.RecordBatch, rows: Rows) -> pa.Array:
    masks = []
    if rows.stream:
        masks.append(pc.is_in(batch[marks.STREAM_ID], pa.array([rows.stream])))
    if rows.other_than:
        masks.append(pc.invert(pc.is_in(batch[marks.STREAM_ID], pa.array(rows.other_than))))
    if rows.files is not None:
        masks.append(pc.is_in(batch[marks.SOURCE_FILE], pa.array(rows.files, pa.string())))
    if rows.after_load is not None:
        masks.append(pc.greater(batch[marks.LOAD_ID], rows.after_load).fill_null(False))
    return reduce(pc.and_, masks, pa.repeat(True, len(batch)))
