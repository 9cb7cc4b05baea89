"""The one path of every job: settle, track, transform, stage, guard, commit."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event as Flag
from typing import Any

from engine.commit import commit
from engine.delivery import Delivery, Pass, deliver
from engine.errors import LoadError, StartOver, Stopped
from engine.events import Committed, Event, LogLine, Result
from engine.plan import Plan
from engine.pool import connected
from engine.preview import preview
from engine.report import Report
from engine.settle import Footing, digest_of, settle
from engine.state import Drawer
from engine.storage.store import open_store
from engine.target import Target, is_own
from engine.undo import undoing
from engine.verify import repairing, verify

# Each column of a file may prove wider once or twice, and each sibling may change the table.
MAX_STARTS = 200


def execute(plan: Plan, emit: Callable[[Event], None] = lambda event: None, stop: Flag | None = None) -> Result:
    """Never raises: whatever goes wrong is the result."""
    report = Report(emit=emit, stop=stop or Flag(), max_rejects=plan.work.source.document.max_rejects)
    try:
        Path(plan.scratch).mkdir(parents=True, exist_ok=True)
        _make_passes(plan, report)
    except Stopped:
        return report.result("Stopped")
    except LoadError as error:
        if plan.options.preview and error.question:
            report.warn(f"The run would stop and ask. {error}")
            return report.result("Warning").model_copy(update={"question": error.question})
        return report.failure(error)
    except KeyboardInterrupt, SystemExit:
        raise
    # A panic in a library written in Rust is no `Exception`.
    except BaseException as error:
        emit(LogLine(level="error", text=traceback.format_exc()))
        return report.failure(_explained(error))
    if report.rejects:
        report.warn(f"Rejected rows: {len(report.rejects):,}. The first: {report.rejects[0]}")
    return report.result("Warning" if any(note.warning for note in report.notes) else "Completed")


def _explained(error: BaseException) -> LoadError:
    if isinstance(error, MemoryError):
        return LoadError("The job ran out of memory. Give it more compute units.")
    if isinstance(error, OSError):
        return LoadError(f"A file could not be read or written: {error}", transient=True)
    return LoadError(f"LoaderUI met an error that it did not expect ({type(error).__name__}: {error}). See the log.")


def _make_passes(plan: Plan, report: Report) -> None:
    memo: dict[str, Any] = {}
    starts, again = 0, True
    while again:
        report.tick()
        report.begin_pass()
        try:
            with connected("target", plan.work.output.endpoint) as target:
                committed, again = _make_pass(plan, target, report, memo)
        except StartOver as reason:
            if (starts := starts + 1) > MAX_STARTS:
                raise LoadError(f"The job kept having to start over: {reason}", transient=True) from None
            report.log(f"Starting over: {reason}")
            report.forget_pass()
            committed = None
        else:
            starts = 0
        # A pass that failed may have saved state under its number.
        plan = plan.model_copy(update={"receipt": plan.receipt + 1})
        if committed:
            options = plan.options.model_copy(update={"reset": False, "carry_on": False, "approve": False})
            plan = plan.model_copy(update={"seen": committed.receipt, "options": options})


def _make_pass(plan: Plan, target: Target, report: Report, memo: dict[str, Any]) -> tuple[Committed | None, bool]:
    """Returns the commit that the pass made or found, and whether another pass is wanted."""
    options = plan.options
    table = target.open(plan.work.output.table, plan.stream)
    discards = options.preview or options.action == "verify"
    drawer = Drawer(open_store(plan.state_url), plan.stream, plan.receipt, discards)
    this = Pass(plan, table, settle(plan, table, drawer, report), drawer, report, memo)
    report.stand_at(this.position.shown if this.position else {})
    found = this.footing.entry and this.footing.entry.commit
    if found and found.job == plan.job and not memo.get("committed"):
        memo["committed"] = True
        report.adopt(found)
        return found, plan.work.source.document.load == "cdc" and options.action == "load"
    if options.action == "verify":
        verify(this)
        return None, False
    with _delivering(this, target) as (this, delivery):
        if options.preview:
            preview(this, delivery)
            return None, False
        if committed := commit(this, delivery):
            memo["committed"] = True
            report.keep_pass(None if this.drawer.discards else committed)
        again = delivery.done()
    return committed, again


@contextmanager
def _delivering(this: Pass, target: Target) -> Iterator[tuple[Pass, Delivery]]:
    options, document = this.plan.options, this.plan.work.source.document
    if options.reprocess and document.load != "files":
        raise LoadError("Only files that are loaded incrementally can be reprocessed.")
    if options.action == "edit" and document.load in ("full", "cdc"):
        raise LoadError(f"The position of load: {document.load} cannot be edited.")
    if options.reprocess and options.reprocess.into:
        with _snapshot(this, target, options.reprocess.into) as snapshot:
            yield snapshot
        return
    actions = {"undo": undoing, "repair": repairing}
    with actions[options.action](this) if options.action in actions else deliver(this, this.reading()) as delivery:
        yield this, delivery


@contextmanager
def _snapshot(this: Pass, target: Target, into: str) -> Iterator[tuple[Pass, Delivery]]:
    """Reads by the stream's position but writes as a stream of its own, whose earlier snapshot it replaces."""
    plan, work = this.plan, this.plan.work
    if into.casefold() == work.output.table.casefold():
        raise LoadError(f"{into} is the task's own table. Name another one, or reprocess in place.")
    output = work.output.model_copy(update={"table": into, "pre_sql": None, "post_sql": None})
    stream = digest_of([plan.stream, into])
    plan = plan.model_copy(
        update={"stream": stream, "siblings": (), "work": work.model_copy(update={"output": output})}
    )
    drawer = replace(this.drawer, discards=True)
    table = target.open(into, stream)
    if table.schema is not None and not is_own(table.schema):
        raise LoadError(f"{into} exists, and LoaderUI did not create it. Name a new table for the snapshot.")
    other = Pass(plan, table, Footing(None), drawer, this.report, this.memo)
    with deliver(other, replace(this.reading(), drawer=drawer)) as delivery:
        earlier = delivery.schema and table.schema is not None
        yield other, replace(delivery, write=replace(delivery.write, clear=other.mine if earlier else None))
