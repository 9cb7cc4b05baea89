"""Turns a write mode, a tracker's retractions and the operator's options into what to clear and what key to match."""

from engine import marks
from engine.columns import Layout
from engine.document import WriteMode
from engine.errors import LoadError, Question
from engine.names import require_names
from engine.plan import Plan, Work
from engine.report import Report
from engine.settle import Footing
from engine.target import Rows, Table, is_own
from engine.tracking.tracker import Changes


def write_mode(work: Work, key: tuple[str, ...]) -> WriteMode:
    document = work.source.document
    default: WriteMode = "replace" if document.load == "full" else "upsert" if key else "append"
    return work.output.write or document.write or default


def matched_key(mode: WriteMode, key: tuple[str, ...], layout: Layout, table: Table) -> tuple[str, ...]:
    """The key in the table's spelling, or nothing if rows are only added."""
    if mode != "upsert" or not layout.fields:
        return ()
    if not (key := key or table.primary_key):
        raise LoadError("write: upsert needs a primary key. Set primary_key, or choose another write mode.")
    return require_names(key, [field.name for field in layout.fields.values()], "primary key column")


def to_clear(
    plan: Plan, mode: WriteMode, changes: Changes, footing: Footing, table: Table, report: Report
) -> Rows | None:
    if table.schema is None:
        return None
    own = is_own(table.schema)
    if mode == "replace":
        if plan.shared and not own:
            raise _unmarked("Several jobs replace this table", "Load")
        return Rows(other_than=plan.siblings if own else ())
    clear = _retracted(plan, mode, changes, footing)
    if clear is None or (own and (clear.files is None or marks.SOURCE_FILE in table.schema.names)):
        return clear
    document = plan.work.source.document
    if mode == "upsert" and not (document.load == "cdc" or document.deletes):
        report.note("Earlier rows cannot be told apart in this table, so only those with a matching key are replaced.")
        return None
    if own:
        raise LoadError(
            f"This load must replace the rows of earlier files, but the table has no {marks.SOURCE_FILE} column to "
            "tell them by. Reprocess into another table, or clear the incremental values and remove the earlier rows."
        )
    if table.has(Rows()):
        raise _unmarked("This load must remove its earlier rows", "Empty the table yourself and reload, or load")
    return None


def _retracted(plan: Plan, mode: WriteMode, changes: Changes, footing: Footing) -> Rows | None:
    if footing.entry is None and not footing.orphaned:
        return None
    if changes.retract_all or (plan.options.reset and _reset_removes(plan, mode)):
        return Rows(stream=plan.stream)
    if footing.unknown_after and mode == "append":
        if changes.retract_files:
            raise LoadError("The table is ahead and files have changed too, so carrying on cannot be exact. Reload.")
        return Rows(stream=plan.stream, after_load=footing.unknown_after)
    return Rows(stream=plan.stream, files=changes.retract_files) if changes.retract_files else None


def _reset_removes(plan: Plan, mode: WriteMode) -> bool:
    load, earlier_rows = plan.work.source.document.load, plan.options.earlier_rows
    if load in ("compare", "cdc"):
        return True
    if mode == "append" and earlier_rows is None and load != "full":
        raise LoadError(
            "This document appends, so loading it afresh would double its rows. Choose whether to remove or keep the "
            "earlier rows (--earlier-rows remove or keep).",
            question=Question(kind="reload", subject={"carry_on": False}),
        )
    return mode == "append" and earlier_rows == "remove"


def _unmarked(need: str, remedy: str) -> LoadError:
    return LoadError(
        f"{need}, but LoaderUI did not create the table, so it has no {marks.STREAM_ID} column to tell rows apart by. "
        f"{remedy} into a new table."
    )
