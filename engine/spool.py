from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO, Self

import pyarrow as pa

IN_MEMORY_BYTES = 64 << 20


class Spool:
    """Batches kept for a second pass: in memory while they are few, then on disk."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._held: list[pa.RecordBatch] = []
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._writer: pa.RecordBatchStreamWriter | None = None
        self.rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._file:
            self._file.close()

    def add(self, batch: pa.RecordBatch) -> None:
        self.rows += len(batch)
        self._bytes += batch.nbytes
        if self._bytes <= IN_MEMORY_BYTES:
            self._held.append(batch)
            return
        if self._writer is None:
            self._file = TemporaryFile(dir=self._scratch)  # noqa: SIM115
            self._writer = pa.ipc.new_stream(self._file, batch.schema)
        self._writer.write_batch(batch)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self._held
        if self._file:
            self._file.seek(0)
            yield from pa.ipc.open_stream(self._file)
