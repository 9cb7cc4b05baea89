"""Records that differ from the prior version of the source are new."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from engine import marks
from engine.errors import LoadError, StartOver
from engine.intent import write_mode
from engine.quoting import quote
from engine.spool import Spool
from engine.state import Position
from engine.tracking.compare_baseline import Baseline
from engine.tracking.compare_difference import Difference
from engine.tracking.compare_shape import Shape
from engine.tracking.compare_source import Version, open_file, open_table
from engine.tracking.compare_summary import summarize
from engine.tracking.file_labels import LAST_PROCESS_ID, SOURCE_FILE
from engine.tracking.tracker import Changes, Reading, no_rows
from engine.transform.steps import Step


@contextmanager
def track(reading: Reading) -> Iterator[Changes]:
    options = reading.plan.options
    saved = reading.position.data if reading.position else {}
    if options.action == "edit":
        if options.new_values != {LAST_PROCESS_ID: "0"}:
            raise LoadError(f"{LAST_PROCESS_ID} can only be set to 0, which reloads everything.")
        saved = {"reload": True}
        if not options.preview:
            yield Changes(rows=no_rows(), position=lambda: Position(data=saved, shown={LAST_PROCESS_ID: 0}))
            return
    if options.action in ("verify", "repair") and reading.discarded:
        # Column types must stay those that were loaded.
        saved = {"learned": reading.discarded.data.get("learned")}
    before = Shape.restore(saved["shape"]) if "shape" in saved else None
    reloads = bool(saved.get("reload"))
    if reading.document.files:
        opening = open_file(reading, saved, required=options.reset or options.action != "load")
    else:
        opening = open_table(reading, before.schema if before else None)
    with opening as version, Spool(reading.plan.scratch) as spool:
        if version and not version.rows.schema.names:
            reading.report.warn("The file has no columns, so nothing was loaded and Last Process ID stays.")
        if version is None or not version.rows.schema.names:
            yield Changes(rows=no_rows(), position=lambda: None)
            return
        comparison = _Comparison(reading, version, saved, before, spool)
        yield Changes(
            rows=pa.RecordBatchReader.from_batches(comparison.schema, comparison.rows()),
            position=comparison.position,
            primary_key=version.key,
            unique=bool(version.key),
            retract_all=reloads,
        )


class _Comparison:
    def __init__(
        self, reading: Reading, version: Version, saved: dict[str, Any], before: Shape | None, spool: Spool
    ) -> None:
        self._reading, self._version, self._saved = reading, version, saved
        work, document, incoming = reading.plan.work, reading.document, version.rows.schema
        if document.deletes and not version.key:
            raise LoadError("deletes needs a primary key to tell which rows to delete. Set primary_key.")
        own = pa.schema([incoming.field(name).with_nullable(True) for name in marks.others(incoming.names)])
        shape = Shape.of(own, version.key, document)
        upserts = write_mode(work, work.output.key or version.key) == "upsert"
        baseline = Baseline(reading.drawer, saved.get("baseline"))
        self._difference = Difference(baseline, before, shape, spool, upserts=upserts)
        self._marks_deletes = document.deletes and len(baseline) > 0 and self._difference.knows_old_keys
        self._deleted = False
        self.schema = pa.schema([field.with_nullable(True) for field in incoming])
        if self._marks_deletes:
            self.schema = self.schema.append(pa.field(marks.DELETED, pa.bool_()))

    def rows(self) -> Iterator[pa.RecordBatch]:
        """Nothing is delivered before all is read, since a repeated key or a reject may come last."""
        difference, report = self._difference, self._reading.report
        difference.read(self._version.rows, report)
        if self._is_suspect:
            report.warn("The source has no records, so the prior version stays the one to compare with.")
            return
        self._deleted = self._marks_deletes and len(difference.missing) > 0
        if self._deleted and (report.rejects or self._reading.memo.get("compare rejects")):
            report.warn("No row was deleted, since a rejected row may be one of those that seem to be gone.")
            self._deleted = False
        if self._reading.plan.options.action not in ("verify", "repair"):
            report.details["compare"] = summarize(difference) | {"deletes_applied": self._deleted}
        for batch in self._in_order(difference.delivered()):
            yield self._complete(batch, deleted=False)
        if self._deleted:
            for batch in difference.baseline.rows(difference.missing, list(self._version.key)):
                yield self._complete(batch, deleted=True)

    def position(self) -> Position | None:
        difference, reading = self._difference, self._reading
        if self._deleted and reading.report.rejects:
            reading.memo["compare rejects"] = True
            raise StartOver("Rows were rejected, so none may be deleted.")
        landed = len(difference.differs) and difference.differs.any()
        if self._is_suspect or not (landed or len(difference.missing) or difference.reshaped or self._is_first):
            return None
        baseline, tables = difference.baseline.save(*difference.next_version(reading.report.rejects))
        last = reading.plan.run if landed or self._deleted else self._saved.get("last", 0)
        data = {"last": last, "records": difference.records, "shape": difference.shape.dump(), "baseline": baseline}
        data |= self._version.noted()
        shown = {LAST_PROCESS_ID: last, "Records": difference.records}
        return Position(data=data, tables=tables, shown=shown | ({SOURCE_FILE: data["file"]} if "file" in data else {}))

    @property
    def _is_first(self) -> bool:
        return "baseline" not in self._saved

    @property
    def _is_suspect(self) -> bool:
        """After an export that failed and left no records, the next one would seem all new."""
        return not self._difference.records and len(self._difference.baseline) > 0 and not self._marks_deletes

    def _complete(self, batch: pa.RecordBatch, *, deleted: bool) -> pa.RecordBatch:
        held = dict(zip(batch.schema.names, batch.columns, strict=True))
        held[marks.DELETED] = pa.repeat(deleted, len(batch))
        columns = [
            held[field.name].cast(field.type) if field.name in held else pa.nulls(len(batch), field.type)
            for field in self.schema
        ]
        return pa.record_batch(columns, schema=self.schema)

    def _in_order(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        plan = self._reading.plan
        sort = self._reading.document.sort if plan.options.sort is None else plan.options.sort
        if not sort or not self._difference.differs.any():
            yield from batches
            return
        # DuckDB takes longer to import than most comparisons take to run.
        from engine.transform.query import transform

        step = Step(sort=tuple(map(quote, self._version.key or self._difference.shape.schema.names)))
        rows = pa.RecordBatchReader.from_batches(self._version.rows.schema, batches)
        with transform(
            rows, {}, (step,), {}, scratch=plan.scratch, compute_units=plan.compute_units, alias="changes"
        ) as ordered:
            yield from ordered
