"""Hashes by which a copy of a loaded file is known."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine import marks
from engine.digests import digest_rows
from engine.errors import LoadError, StartOver
from engine.formats.read import FileRead, read_files
from engine.report import Report
from engine.source import FileInfo, Folder
from engine.tracking.files_ledger import Ledger, Record
from engine.tracking.tracker import Reading

# Hashing rows takes about as long as reading them, so a bulk load does it for its newest files alone. The others'
# rows are hashed once their outline turns up a second time.
ROW_HASH_BYTES = 16 << 20

_ROW_WEIGHT = 0x9E37_79B9_7F4A_7C15


class Prints:
    """Each file's hash of its bytes, and the sum of its rows' digests, which no order or spelling changes.

    A file's outline is a sum that costs next to nothing, and that files with the same rows share, as a few others do.
    """

    def __init__(self, files: Sequence[FileInfo], suspects: Collection[str]) -> None:
        self._sums: dict[str, NDArray[np.uint64]] = {path: np.zeros(2, np.uint64) for path in suspects}
        self._outlines = Counter[str]()
        left = ROW_HASH_BYTES
        for file in reversed(files):
            if file.size <= left:
                left -= file.size
                self._sums[file.path] = np.zeros(2, np.uint64)

    def add(self, batch: pa.RecordBatch) -> None:
        runs = pc.run_end_encode(batch[marks.SOURCE_FILE])
        paths, starts = runs.values.to_pylist(), [0, *runs.run_ends.to_pylist()[:-1]]
        for path, total in zip(paths, np.add.reduceat(_weights(batch), starts).tolist(), strict=True):
            self._outlines[path] += total
        if not any(path in self._sums for path in paths):
            return
        digests = digest_rows(batch, sorted(marks.others(batch.schema.names), key=str.casefold))
        for path, total in zip(paths, np.add.reduceat(digests.view(np.uint64).reshape(-1, 2), starts), strict=True):
            if path in self._sums:
                self._sums[path] += total

    def of(self, path: str, read: FileRead) -> list[bytes]:
        """A file with no rows is a copy of nothing."""
        if not read.rows:
            return []
        return [read.hash, self._sums[path].tobytes()] if path in self._sums else [read.hash]

    def outline(self, path: str) -> int:
        return self._outlines[path] % 2**63

    def suspects(self, arriving: Collection[str], ledger: Ledger) -> set[str]:
        """The files, read now or loaded before, whose rows must be hashed to tell whether one arrives as a copy."""
        outlines = {path: self.outline(path) for path in self._outlines}
        loaded = ledger.with_outlines({outlines[path] for path in arriving if path in outlines})
        counts = Counter([*outlines.values(), *(record.outline for record in loaded)])
        unhashed = {path for path, outline in outlines.items() if counts[outline] > 1 and path not in self._sums}
        return unhashed | {record.path for record in loaded if record.prints[-1:] == [record.content]}


def _weights(batch: pa.RecordBatch) -> NDArray[np.uint64]:
    """For each row, a mix of its integers, its dates and the lengths of its texts."""
    total = np.full(len(batch), _ROW_WEIGHT, np.uint64)
    for values in batch.select(marks.others(batch.schema.names)).columns:
        if values.type == pa.string():
            numbers = pc.binary_length(values)
        elif values.type == pa.date32():
            numbers = values.view(pa.int32())
        elif pa.types.is_integer(values.type) or pa.types.is_timestamp(values.type):
            numbers = values
        else:
            continue
        total += (numbers.fill_null(0) if numbers.null_count else numbers).to_numpy().astype(np.uint64)
    return total * total


def with_rows_hashed(reading: Reading, folder: Folder, file: FileInfo, record: Record, known: Any) -> Record:
    """Reads a loaded file again. Its record stays as it is if it can no longer be read as it was."""
    document, memo = reading.document, dict[str, Any]()
    for _ in range(2):
        prints = Prints([], [file.path])
        report = Report(stop=reading.report.stop, max_rejects=document.max_rejects)
        with suppress(LoadError, StartOver), read_files(folder, [file], document, known, report, memo) as read:
            for batch in read.rows:
                prints.add(batch)
            return record._replace(prints=[*record.prints, *prints.of(file.path, read.files[file.path])[1:]])
    return record
