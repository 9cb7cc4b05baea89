"""Parquet files, which bring their own types."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from engine.errors import LoadError
from engine.formats import header
from engine.formats.chunk import Cells, Chunk, Reader
from engine.formats.content import Content
from engine.formats.limits import BLOCK_BYTES
from engine.formats.options import MAX_DIGITS
from engine.text import is_binary, is_text
from engine.words import plural

_MOST_ROWS = 65_536


class ParquetReader(Reader):
    def read(self, content: Content) -> Iterator[Chunk]:
        with content.whole() as copy:
            try:
                file = _open(copy)
                names = header.column_names(file.schema_arrow.names, content.path)
                names = [name or header.unnamed(index) for index, name in enumerate(names)]
                own = dict(zip(file.schema_arrow.names, names, strict=True))
                wanted = [each for each, name in own.items() if self.wants(name)] or [*own][:1]
                record = 0
                for batch in _batches(file, wanted if len(wanted) < len(own) else None):
                    columns = {own[each]: Cells(_plain(batch[each]), "typed") for each in wanted}
                    records = np.arange(record, record + len(batch))
                    yield Chunk(columns, [content.path], np.zeros_like(records), records, tuple(names))
                    record += len(batch)
                if record != file.metadata.num_rows:
                    raise OSError(f"it has {record:,} of its {plural(file.metadata.num_rows, 'row')}")
            except (pa.ArrowException, OSError, ValueError) as error:
                cause = str(error).strip().partition("\n")[0]
                raise LoadError(f"{content.path} is truncated, corrupt or not a Parquet file: {cause}") from None


def _open(stream: IO[bytes]) -> pq.ParquetFile:
    about = pq.read_metadata(stream)
    first = about.row_group(0) if about.num_row_groups else None
    columns = [first.column(index) for index in range(first.num_columns)] if first else []
    # Text with few distinct values is read, and checked, once for each of them.
    coded = [
        each.path_in_schema
        for each in columns
        if each.physical_type == "BYTE_ARRAY"
        and "." not in each.path_in_schema
        and each.total_uncompressed_size < 2 * each.num_values
    ]
    return pq.ParquetFile(
        stream,
        metadata=about,
        read_dictionary=coded,
        pre_buffer=False,
        buffer_size=BLOCK_BYTES,
        page_checksum_verification=True,
    )


def _batches(file: pq.ParquetFile, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
    about = file.metadata
    if not about.num_rows:
        yield pa.RecordBatch.from_pylist([], file.schema_arrow)
        return
    size = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
    rows = min(max(4 * BLOCK_BYTES * about.num_rows // max(size, 1), 1), _MOST_ROWS)
    yield from file.iter_batches(rows, columns=columns, use_threads=False)


def _plain(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _plain(values.dictionary).take(values.indices)
    if kind == pa.uuid():
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(values.storage)
    if is_text(kind) or pa.types.is_nested(kind):
        # The reader does not check that text is UTF-8.
        values.validate(full=True)
    if is_text(kind) or is_binary(kind):
        return values.cast(pa.string() if is_text(kind) else pa.binary())
    if pa.types.is_decimal(kind) and kind.precision <= MAX_DIGITS:
        wide = pa.decimal128(MAX_DIGITS, kind.scale)
        return values.view(wide) if pa.types.is_decimal128(kind) else values.cast(wide)
    return values.cast(pa.float32()) if kind == pa.float16() else values
