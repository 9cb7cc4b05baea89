"""Carries Arrow rows into DuckDB and out again, unchanged."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from engine.errors import LoadError
from engine.text import as_text
from engine.transform.steps import HIDDEN

# Numbers a source's rows, so that their order can be restored after a step that shuffles them.
ORDER = f"{HIDDEN}order"


class Feed:
    """One source's rows. DuckDB turns a reader's exception into text, so the exception is kept here."""

    def __init__(self, rows: pa.RecordBatchReader) -> None:
        self.fields: list[pa.Field] = list(rows.schema)
        self.error: BaseException | None = None
        self._rows = rows
        self._ended = False
        self._reader = ThreadPoolExecutor(1)
        self._ahead: Future[pa.RecordBatch | None] | None = None
        self._recent: deque[pa.RecordBatch] = deque(maxlen=2)
        self._turn = threading.Lock()
        names = [name.casefold() for name in rows.schema.names]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise LoadError(f"Two columns are called “{twice}”, and steps ignore letter case. Rename one.")
        carried = [pa.field(field.name, _carrier(field.type)) for field in self.fields]
        self._schema = pa.schema([*carried, pa.field(ORDER, pa.int64())])

    def stream(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches())

    def recent(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self._rows.schema, list(self._recent))

    def drain(self) -> None:
        while self._next() is not None:
            pass
        if self.error:
            raise self.error

    def close(self) -> None:
        """Waits for a read in progress, so that the source can be closed."""
        self._reader.shutdown()

    def _next(self) -> pa.RecordBatch | None:
        """The following batch is read meanwhile."""
        with self._turn:
            if self._ended:
                return None
            self._ended = True
            try:
                batch = (self._ahead or self._reader.submit(next, self._rows, None)).result()
            except BaseException as error:
                self.error = error
                raise
            if batch is not None:
                self._ended, self._ahead = False, self._reader.submit(next, self._rows, None)
            return batch

    def _batches(self) -> Iterator[pa.RecordBatch]:
        count = 0
        while (batch := self._next()) is not None:
            self._recent.append(batch)
            numbers = pa.arange(count, count + batch.num_rows)
            count += batch.num_rows
            yield pa.RecordBatch.from_arrays([*map(_carry, batch.columns), numbers], schema=self._schema)


def _carrier(kind: pa.DataType) -> pa.DataType:
    """DuckDB refuses some types, and changes the values of others."""
    if isinstance(kind, pa.BaseExtensionType):
        return _carrier(kind.storage_type)
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.string()
    if pa.types.is_duration(kind):
        return pa.int64()
    return pa.float32() if pa.types.is_float16(kind) else kind


def _carry(values: pa.Array) -> pa.Array:
    kind = _carrier(values.type)
    if kind == values.type:
        return values
    return as_text(values) if pa.types.is_decimal(values.type) and kind == pa.string() else values.cast(kind)


def restore(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == kind:
        return values
    if pa.types.is_null(kind):
        return pa.nulls(len(values))
    if pa.types.is_dictionary(kind):
        return values.cast(kind.value_type).dictionary_encode().cast(kind)
    return values.cast(kind)
