"""One stream's dealings with the slot that it shares with the other streams of its task."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Self

from engine.connectors.postgres import catalog
from engine.connectors.postgres.log import PostgresLog, Slot
from engine.connectors.postgres.log_table import CapturedTable, Problem, refusal
from engine.errors import LoadError, Question
from engine.tracking.cdc_spool import Index, Kept, Mark, TaskSpool
from engine.tracking.tracker import Reading

# Reading and advancing each make the server go through its recent WAL, so following jobs share both.
FRESH_SECONDS = 0.9
ADVANCE_SECONDS = 5


@dataclass(frozen=True)
class Place:
    """A position in the log, which holds only for one slot (`epoch`) and one publishing of the table (`member`)."""

    epoch: str
    table: int
    member: int
    lsn: int

    def at(self, lsn: int) -> Self:
        return replace(self, lsn=lsn)


@dataclass(frozen=True)
class Backlog:
    """`pieces` hold all of the table's changes from `start` to `end`, and perhaps earlier ones."""

    start: int
    end: int
    pieces: list[Kept]
    clock_ahead: float

    @property
    def partitions(self) -> set[int]:
        """Has at least those that were first written after `start`."""
        return {oid for piece in self.pieces for oid, commit in piece.partitions.items() if commit >= self.start}


def must_restart(reason: str) -> LoadError:
    return LoadError(
        f"{reason} Changes may be missing, so restart the job from the beginning (--restart beginning).",
        question=Question(kind="restart"),
    )


class SharedSlot:
    spool: TaskSpool

    def __init__(self, log: PostgresLog, reading: Reading) -> None:
        self.log, self._reading = log, reading
        self._plan, self._report, self._follows = reading.plan, reading.report, reading.document.follow

    @contextmanager
    def snapshot(self, table: CapturedTable, problems: list[Problem]) -> Iterator[tuple[str | None, Place]]:
        """Publishes the table, and names a snapshot to import before the block ends. A preview gets none."""
        log, oid = self.log, table.relation.oid
        with log.turn(self._plan.task, self._report):
            slot = log.slot()
            if problems := problems + log.server_problems(table, creating=slot is None):
                raise refusal(problems)
            if self._reading.drawer.discards:
                yield None, Place("", oid, 0, 0)
                return
            self._report.log("Taking a snapshot. It waits for the transactions that are writing to the source now.")
            slot = slot or log.create()
            member, index = log.publish(oid, table.relation.sql), self._open(slot)
            # An earlier mark stays, since its position still holds if this snapshot never commits.
            mark = index.marks.get(self._plan.stream)
            if mark is None or mark.table != oid:
                index.marks[self._plan.stream] = Mark(table=oid, base=index.end, through=index.end)
            self.spool.save()
            self._show(slot, index)
            with log.snapshot() as (name, lsn):
                yield name, Place(slot.epoch, oid, member, lsn)

    def backlog(self, place: Place) -> Backlog:
        log = self.log
        with log.turn(self._plan.task, self._report):
            slot = self._checked(place)
            index = self._open(slot)
            mark = index.marks.get(self._plan.stream)
            if mark is None or mark.base > place.lsn:
                raise must_restart(f"The replication slot {log.name} has moved past this job's position.")
            self._show(slot, index)
            now = log.now()
            clock_ahead = now - time.time()
            if not (self._follows and 0 <= now - index.read_at < FRESH_SECONDS):
                self._read(index, now)
            self.spool.save()
        start = max(place.lsn, mark.through)
        pieces = [piece for piece in index.pieces if piece.table == place.table and piece.last_commit >= start]
        return Backlog(start, max(start, index.end), pieces, clock_ahead)

    def settle(self, committed: Place, through: int) -> None:
        """The stream needs nothing before `through`. The slot follows the stream that is furthest behind."""
        log = self.log
        with log.turn(self._plan.task, self._report):
            slot = self._checked(committed)
            index = self._open(slot)
            mark = index.marks.get(self._plan.stream)
            if mark is None or through < mark.through:
                return
            index.marks[self._plan.stream] = Mark(table=committed.table, base=committed.lsn, through=through)
            floor, now = min(mark.through for mark in index.marks.values()), log.now()
            due = floor > slot.confirmed and not (self._follows and 0 <= now - index.advanced_at < ADVANCE_SECONDS)
            if due:
                index.advanced_at = now
            self.spool.save()
            self._show(log.advance(floor) if due else slot, index, warn=True)

    def _checked(self, place: Place) -> Slot:
        log, name = self.log, self._reading.document.table or ""
        slot = log.slot()
        if slot is None or slot.epoch != place.epoch:
            raise must_restart(f"The replication slot {log.name} or its publication was lost.")
        found = catalog.find(log.session, name)
        if log.membership(found.oid if found else place.table) != place.member:
            raise must_restart(f"{name} was dropped, replaced or taken out of the publication {log.name}.")
        return slot

    def _open(self, slot: Slot) -> Index:
        self.spool = TaskSpool(self._reading.drawer.store, self.log.name)
        return self.spool.open(slot.epoch, slot.confirmed, {self._plan.stream, *(p.stream for p in self._plan.peers)})

    def _read(self, index: Index, now: float) -> None:
        goal = self.log.end(patient=not self._follows)
        if goal <= index.end:
            return
        index.read_at = now
        with closing(self.log.read(index.end, goal)) as lots:
            for pieces, reached in lots:
                index.end = reached
                for piece in pieces:
                    if self.spool.wants(piece.table, piece.last_commit):
                        self.spool.add(piece)

    def _show(self, slot: Slot, index: Index, *, warn: bool = False) -> None:
        self._report.details.update(retained_wal_bytes=slot.retained, wal_warning=slot.retains_much)
        if slot.retains_much and warn:
            last = min(index.marks, key=lambda stream: index.marks[stream].through)
            table = next((peer.table for peer in self._plan.peers if peer.stream == last != self._plan.stream), None)
            cause = f"Run or remove the document for {table}." if table else "Look for a long transaction there."
            self._report.warn(f"The slot {self.log.name} makes the source keep much WAL, which fills its disk. {cause}")
