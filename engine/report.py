"""The one channel through which a running job's parts talk to the outside."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event as Flag
from typing import Literal

from pydantic import JsonValue

from engine.errors import LoadError, Stopped
from engine.events import Committed, Counts, Event, LogLine, Note, Progress, Reject, Result
from engine.words import plural

PROGRESS_SECONDS = 0.25


@dataclass
class Report:
    emit: Callable[[Event], None] = lambda event: None
    stop: Flag = field(default_factory=Flag)
    max_rejects: int = 0
    expected: int | None = None
    read: int = 0
    written: int = 0
    deleted: int = 0
    data_objects: int = 0
    notes: list[Note] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    details: dict[str, JsonValue] = field(default_factory=dict)
    # Finding a record's line takes a second pass over its file, so it happens only for rejects.
    locate: Callable[[list[Reject]], list[Reject]] = lambda rejects: rejects
    position_before: dict[str, JsonValue] | None = None
    position_after: dict[str, JsonValue] = field(default_factory=dict)
    _kept: Counts = field(default_factory=Counts)
    _kept_notes: int = 0
    _shown: float = field(default_factory=time.monotonic)

    @property
    def counts(self) -> Counts:
        return Counts(
            read=self.read,
            written=self.written,
            deleted=self.deleted,
            rejected=len(self.rejects),
            data_objects=self.data_objects,
        )

    def debug(self, text: str) -> None:
        self.emit(LogLine(level="debug", text=text))

    def log(self, text: str) -> None:
        self.emit(LogLine(level="info", text=text))

    def note(self, text: str, *, warning: bool = False) -> None:
        note = Note(text=text, warning=warning)
        if note not in self.notes:
            self.notes.append(note)
            self.emit(LogLine(level="warning" if warning else "info", text=text))

    def warn(self, text: str) -> None:
        self.note(text, warning=True)

    def reject(self, reject: Reject) -> None:
        """Keep a row aside, or fail the job if that is one more than it allows."""
        self.rejects.append(reject)
        if len(self.rejects) > self.max_rejects:
            self.rejects = self.locate(self.rejects)
            limit = (
                f"The job rejected more than {plural(self.max_rejects, 'row')}. The last: " if self.max_rejects else ""
            )
            raise LoadError(f"{limit}{self.rejects[-1]}")

    def tick(self) -> None:
        """Call between batches and while waiting: it honours Stop, and shows progress."""
        if self.stop.is_set():
            raise Stopped
        if time.monotonic() - self._shown >= PROGRESS_SECONDS:
            self._shown = time.monotonic()
            self.emit(Progress(counts=self.counts, expected=self.expected, details=self.details))

    def stand_at(self, position: dict[str, JsonValue]) -> None:
        self.position_after = position
        if self.position_before is None:
            self.position_before = position

    def begin_pass(self) -> None:
        self._kept, self._kept_notes = self.counts, len(self.notes)

    def keep_pass(self, committed: Committed | None) -> None:
        """What has been counted so far is in the target, whatever happens next."""
        self.begin_pass()
        if committed:
            self.position_after = committed.position

    def forget_pass(self) -> None:
        self.read, self.written, self.deleted = self._kept.read, self._kept.written, self._kept.deleted
        del self.rejects[self._kept.rejected :], self.notes[self._kept_notes :]

    def adopt(self, committed: Committed) -> None:
        """An earlier attempt at this job committed, and did not live to say so."""
        self.read, self.written, self.deleted = (
            committed.counts.read,
            committed.counts.written,
            committed.counts.deleted,
        )
        self.note("An earlier attempt had already committed this load.")
        if committed.counts.rejected:
            self.warn(f"That attempt rejected {plural(committed.counts.rejected, 'row')}.")
        self.keep_pass(committed)

    def result(self, status: Literal["Completed", "Warning", "Failed", "Stopped"]) -> Result:
        if status in ("Failed", "Stopped"):
            self.written, self.deleted = self._kept.written, self._kept.deleted
        return Result(
            status=status,
            counts=self.counts,
            notes=tuple(self.notes),
            rejects=tuple(self.rejects),
            position_before=self.position_before or {},
            position_after=self.position_after,
            details=self.details,
        )

    def failure(self, error: LoadError) -> Result:
        said = {"error": str(error), "transient": error.transient, "question": error.question}
        return self.result("Failed").model_copy(update=said)
