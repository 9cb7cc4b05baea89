"""Applies a document's columns and filter, for sources that cannot do so themselves."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from engine import marks
from engine.document import Document
from engine.errors import LoadError
from engine.names import require_names
from engine.transform.steps import Step, StepError


@contextmanager
def narrow(rows: pa.RecordBatchReader, document: Document, scratch: str) -> Iterator[pa.RecordBatchReader]:
    """The order of the rows, and the marks, stay."""
    with _filtered(rows, document, scratch) as kept:
        names = kept.schema.names
        if not document.columns or not names:
            yield kept
            return
        wanted = require_names(document.columns, names, "column")
        chosen = list(dict.fromkeys([*wanted, *(name for name in names if name in marks.ALL)]))
        schema = pa.schema(map(kept.schema.field, chosen))
        yield pa.RecordBatchReader.from_batches(schema, (batch.select(chosen) for batch in kept))


@contextmanager
def _filtered(rows: pa.RecordBatchReader, document: Document, scratch: str) -> Iterator[pa.RecordBatchReader]:
    if not (document.filter or "").strip():
        yield rows
        return
    # DuckDB is slow to import, and most documents have no filter.
    from engine.transform.query import transform

    step = Step(filter=document.filter)

    @contextmanager
    def blaming_the_filter() -> Iterator[None]:
        try:
            yield
        except StepError as error:
            if error.step is not step:
                raise
            raise LoadError(f"The filter of {document.name}: {error.reason}") from None

    def batches(kept: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        with blaming_the_filter():
            yield from kept

    with blaming_the_filter(), transform(rows, {}, [step], {}, scratch=scratch) as kept:
        yield pa.RecordBatchReader.from_batches(kept.schema, batches(kept))
