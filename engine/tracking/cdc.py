"""What is new is what the database's log says, after a first snapshot."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from engine.connectors.postgres.log_rows import RowMaker, Wanted
from engine.connectors.postgres.log_shape import Shape, Survey
from engine.connectors.postgres.log_stream import format_lsn
from engine.connectors.postgres.log_table import CapturedTable, Problem, captured_table, refusal
from engine.plan import Endpoint
from engine.pool import connected
from engine.report import Report
from engine.source import Selection
from engine.state import Position
from engine.storage.store import open_store
from engine.tracking.cdc_slot import Backlog, Place, SharedSlot, must_restart
from engine.tracking.cdc_spool import LostPiece, TaskSpool
from engine.tracking.tracker import Changes, Reading, counted, no_rows

FOLLOW_SECONDS = 1.0


@contextmanager
def track(reading: Reading) -> Iterator[Changes]:
    with connected("log", reading.endpoint) as log, connected("source", reading.endpoint) as source:
        capture = _Capture(reading, SharedSlot(log, reading), source)
        changes = capture.since(reading.position) if reading.position else None
        if changes:
            yield changes
        else:
            with capture.snapshot() as changes:
                yield changes


def release(endpoint: Endpoint, task: str, keep_tables: Iterable[str] = (), state_url: str | None = None) -> None:
    """Stop publishing a task's other tables. With none to keep, drop its slot, its publication and its spool."""
    kept = list(keep_tables)
    with connected("log", endpoint) as log, log.turn(task, Report()):
        if kept:
            log.keep_only(kept)
            return
        log.drop()
        if state_url:
            TaskSpool(open_store(state_url), log.name).remove()


def excess_wal(endpoint: Endpoint, task: str) -> int | None:
    """The bytes of WAL that a task's slot retains, if they call for a warning."""
    with connected("log", endpoint) as log:
        excess: int | None = log.excess(task)
    return excess


class _Capture:
    """One pass of one stream."""

    def __init__(self, reading: Reading, slot: SharedSlot, source: Any) -> None:
        self._reading, self._slot, self._source = reading, slot, source
        self._document, self._report = reading.document, reading.report
        self._read_before = reading.report.read
        self._is_first_pass = "measured" not in reading.memo
        reading.memo.setdefault("measured", time.monotonic())

    def since(self, position: Position) -> Changes | None:
        """None if the log cannot bring the target up to date, so that a snapshot must."""
        place = Place(**position.data["place"])
        if self._is_first_pass:
            self._report.log(f"Resuming from log position {format_lsn(place.lsn)}.")
        backlog = self._slot.backlog(place)
        # Read after the log, the catalog knows of every column that the backlog has.
        table, maker = self._describe()
        if problems := self._problems(table):
            raise refusal(problems)
        then, survey = Shape.model_validate(position.data["shape"]), Survey(self._slot.log.session, table, maker)
        if change := survey.unlogged_change(then, backlog.partitions):
            self._report.note(f"{change}, so all rows are read.")
            return None
        shape = survey.shape
        if not backlog.pieces and shape == then:
            return Changes(no_rows(), lambda: None, done=lambda: self._done(place, backlog.end))
        truncate = max((piece.last_truncate for piece in backlog.pieces), default=0)
        truncate = truncate if truncate >= backlog.start else 0
        if truncate:
            self._report.note(f"{self._document.table} was truncated in the source.")
        reached = place.at(backlog.end)
        wanted = Wanted(backlog.start, truncate, shape.columns.keys() - then.columns.keys(), survey.relabelled(then))
        self._report.expected = self._report.read + sum(piece.changes for piece in backlog.pieces)
        return Changes(
            rows=pa.RecordBatchReader.from_batches(maker.schema, self._rows(maker, backlog, wanted)),
            position=lambda: _position(reached, shape),
            primary_key=maker.key,
            retract_all=bool(truncate),
            done=lambda: self._done(reached, backlog.end),
        )

    @contextmanager
    def snapshot(self) -> Iterator[Changes]:
        table, maker = self._describe()
        shape, key = Survey(self._slot.log.session, table, maker).shape, maker.key
        with ExitStack() as stack:
            with self._slot.snapshot(table, self._problems(table)) as (name, place):
                selected = stack.enter_context(self._source.read(self._document, Selection(), self._report, name))
            self._report.expected = selected.estimate

            def done() -> bool:
                # A following job must not hold the snapshot while it pauses.
                stack.close()
                return self._done(place, place.lsn)

            yield Changes(
                rows=counted(selected.rows, self._report),
                position=lambda: _position(place, shape),
                primary_key=key,
                unique=key == selected.primary_key,
                retract_all=True,
                done=done,
            )

    def _describe(self) -> tuple[CapturedTable, RowMaker]:
        session = self._slot.log.session
        table = captured_table(session, self._document.table or "")
        return table, RowMaker(table, self._document, self._key(table), session, self._source.session, self._report)

    def _key(self, table: CapturedTable) -> tuple[str, ...]:
        work = self._reading.plan.work
        return table.key((None if work.steps else work.output.key) or self._document.primary_key)

    def _problems(self, table: CapturedTable) -> list[Problem]:
        document, key = self._document, self._key(table)
        problems = table.problems(key)
        if (self._reading.plan.work.output.write or document.write or "upsert") != "upsert":
            problems.append(Problem("Only write: upsert can apply updates and deletes."))
        chosen = [name.casefold() for name in document.columns]
        if chosen and (missing := [name for name in key if name.casefold() not in chosen]):
            problems.append(Problem(f"The document's columns must include the key {missing[0]}."))
        return problems

    def _rows(self, maker: RowMaker, backlog: Backlog, wanted: Wanted) -> Iterator[pa.RecordBatch]:
        pieces, truncate = backlog.pieces, wanted.truncate
        first = max((n for n, piece in enumerate(pieces) if truncate and piece.last_truncate == truncate), default=0)
        try:
            for entries in self._slot.spool.read(pieces[first:]):
                times = entries["time"].to_numpy()[entries["commit"].to_numpy() >= backlog.start]
                self._reading.memo.setdefault("oldest", times[0] / 1e6 - backlog.clock_ahead)
                self._measure()
                yield from maker.rows(entries, wanted)
        except LostPiece:
            raise must_restart("The state store has lost changes that were read from the log.") from None

    def _measure(self) -> None:
        """The lag is the age of the oldest change that this pass brings."""
        memo = self._reading.memo
        rate = (self._report.read - self._read_before) / max(time.monotonic() - memo["measured"], 0.001)
        lag = max(time.time() - memo["oldest"], 0) if "oldest" in memo else 0
        self._report.details.update(lag_seconds=round(float(lag), 1), changes_per_second=round(rate, 1))

    def _done(self, committed: Place, through: int) -> bool:
        if self._reading.drawer.discards:
            return False
        self._measure()
        self._reading.memo.pop("oldest", None)
        self._reading.memo["measured"] = time.monotonic()
        self._slot.settle(committed, through)
        if self._document.follow:
            self._report.expected = None
            self._report.tick()
            self._report.stop.wait(FOLLOW_SECONDS)
        return self._document.follow


def _position(place: Place, shape: Shape) -> Position:
    data = {"place": vars(place), "shape": shape.model_dump(mode="json")}
    return Position(data=data, shown={"Log position": format_lsn(place.lsn)})
