"""What a job says while it runs, and its result."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from engine.errors import Question
from engine.value import Value


class Counts(Value, frozen=True):
    read: int = 0
    written: int = 0
    deleted: int = 0
    rejected: int = 0
    data_objects: int = 0


class Note(Value, frozen=True):
    text: str
    warning: bool = False


class Reject(Value, frozen=True):
    reason: str
    file: str | None = None
    record: int | None = Field(None, description="The row's number within its file, from 0.")
    line: int | None = None
    column: str | None = None
    value: str | None = None
    row: str | None = Field(None, description="The whole row, as text.")

    def __str__(self) -> str:
        parts = [self.file, self.line and f"line {self.line}", self.column and f"column {self.column}"]
        if self.value is not None:
            parts.append(f"value {self.value[:200]!r}")
        place = ", ".join(part for part in parts if part)
        return f"{place}: {self.reason}" if place else self.reason


class Progress(Value, frozen=True):
    event: Literal["progress"] = "progress"
    counts: Counts
    expected: int | None = Field(None, description="An estimate of the rows to read.")
    details: dict[str, JsonValue] = {}


class LogLine(Value, frozen=True):
    event: Literal["log"] = "log"
    level: Literal["debug", "info", "warning", "error"]
    text: str


class Committed(Value, frozen=True):
    """The target holds this receipt. Sent after each commit, and on finding one that the control database missed."""

    event: Literal["committed"] = "committed"
    receipt: int
    parent: int | None
    job: str
    run: int
    action: str = Field(description="load, reset, reprocess, repair, undo or edit.")
    position: dict[str, JsonValue] = Field(description="The position as people read it: a label and a value each.")
    counts: Counts


class Result(Value, frozen=True):
    event: Literal["result"] = "result"
    status: Literal["Completed", "Warning", "Failed", "Stopped"]
    counts: Counts = Counts()
    notes: tuple[Note, ...] = ()
    rejects: tuple[Reject, ...] = ()
    position_before: dict[str, JsonValue] = {}
    position_after: dict[str, JsonValue] = {}
    details: dict[str, JsonValue] = Field({}, description="What only some load types and actions have to show.")
    error: str | None = None
    transient: bool = False
    question: Question | None = None


type Event = Annotated[Progress | LogLine | Committed | Result, Field(discriminator="event")]
