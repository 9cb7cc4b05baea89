"""The frozen options of one start, and what they mean for each job."""

from datetime import datetime
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, model_validator

from engine.plan import Options, Reprocess, Work
from engine.value import Value
from tasks.clocks import meanings
from tasks.definitions import Zone


class CannotStart(Exception):
    """The message says why, in words for the operator."""


class AlreadyRunning(CannotStart):
    """The task has an active run."""


class AmbiguousTime(CannotStart):
    """`field` holds a time that a clock change repeats or skips. `choices` are the two instants that it may mean."""

    def __init__(self, message: str, field: str, choices: tuple[datetime, datetime]) -> None:
        super().__init__(message)
        self.field = field
        self.choices = choices


class Request(Value, frozen=True):
    """The choices of documents add up. With none, everything runs."""

    action: Literal["load", "verify", "repair", "undo", "edit"] = "load"
    preview: bool = Field(False, description="Report what would happen, and change nothing.")
    only: tuple[str, ...] = Field((), description="These documents or jobs.")
    without_keys: bool = Field(False, description="The documents that load in full.")
    with_keys: bool = Field(False, description="The documents that load incrementally.")
    unprocessed: bool = Field(False, description="Those that load in full, unless the previous run loaded them.")
    failed: bool = Field(False, description="Whatever failed or never finished at its last attempt.")
    clear_incremental: bool = Field(False, description="Reset the incremental values, then load.")
    earlier_rows: Literal["keep", "remove"] | None = Field(None, description="What a reset does to appended rows.")
    carry_on: bool = Field(False, description="Keep the position although the target or the definition changed.")
    reprocess_from: datetime | None = Field(None, description="Reprocess the files modified from this time on.")
    reprocess_to: datetime | None = Field(None, description="And up to this time, inclusive.")
    into: str | None = Field(None, description="Reprocess into this table, and leave the stream alone.")
    zone: Zone = Field("UTC", description="The time zone of times that name none.")
    last_process_id: int | None = Field(None, description="0 reloads everything that is compared.")
    source_file: str | None = Field(None, description="The file to compare, within the connection point.")
    sort: bool | None = Field(None, description="Deliver differences in key order, or in file order.")
    restart: Literal["resume", "beginning"] | None = Field(None, description="Restart change capture.")
    params: dict[str, str] = Field({}, description="Parameter values for this run.")
    approve: bool = Field(False, description="Allow a guarded empty load or mass delete.")
    file_decisions: dict[str, Literal["skip", "load"]] = Field({}, description="Skip or load these files, by path.")
    new_values: dict[str, str] = Field({}, description="For edit: the incremental value of each key.")

    @classmethod
    def of(cls, **options: object) -> Self:
        """Like the constructor, but bad options raise `CannotStart`."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            first = error.errors()[0]
            own = first.get("ctx", {}).get("error")
            raise CannotStart(str(own) if own else f"{first['loc'][0]}: {first['msg']}.") from None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        resets = self.clear_incremental or self.last_process_id == 0 or self.restart == "beginning"
        loads_only = resets or self.reprocess_from or self.restart
        mistakes = {
            "Last Process ID can only be set to 0, which reloads everything.": self.last_process_id,
            "Reprocessing needs a start time.": (self.reprocess_to or self.into) and not self.reprocess_from,
            "Reprocessing keeps the position, so it cannot go with a reset.": self.reprocess_from and resets,
            "Choose either to reset or to carry on.": resets and (self.carry_on or self.restart == "resume"),
            "What to do with earlier rows is a choice that goes with a reset.": self.earlier_rows and not resets,
            "Only a load can reset, restart or reprocess.": loads_only and self.action != "load",
            "A position edit needs one document and its new values.": (
                self.action == "edit" and not (len(self.only) == 1 and self.new_values)
            ),
            "Skipping or loading a file needs one document.": self.file_decisions and len(self.only) != 1,
            "New values belong to a position edit.": self.new_values and self.action != "edit",
        }
        for message, made in mistakes.items():
            if made:
                raise ValueError(message)
        return self

    @property
    def chooses(self) -> bool:
        return bool(self.only) or self.without_keys or self.with_keys or self.unprocessed or self.failed

    @property
    def has_every_full_load(self) -> bool:
        return self.without_keys or not self.chooses

    def reprocess(self) -> Reprocess | None:
        """Raises `AmbiguousTime` where a clock change leaves a time open."""
        if self.reprocess_from is None:
            return None
        start = self._instant(self.reprocess_from, "reprocess_from")
        end = self.reprocess_to and self._instant(self.reprocess_to, "reprocess_to")
        if end and end < start:
            raise CannotStart("The end of the interval lies before its start.")
        return Reprocess(start=start, end=end, into=self.into)

    def _instant(self, time: datetime, field: str) -> datetime:
        if time.tzinfo:
            return time
        first, *others = meanings(time, ZoneInfo(self.zone))
        if not others:
            return first
        second = others[0]
        what = "occurs twice" if first < second else "does not exist"
        raise AmbiguousTime(
            f"{time:%Y-%m-%d %H:%M} {what} in {self.zone}, because the clocks change. "
            f"Say which is meant: {first.isoformat()} or {second.isoformat()}.",
            field,
            (first, second),
        )

    def options_for(self, work: Work) -> Options:
        """What this start asks of one job. An option for another load type leaves the job as it is."""
        load = work.source.document.load
        reset = (
            (self.clear_incremental and load != "full")
            or (self.last_process_id == 0 and load == "compare")
            or (self.restart == "beginning" and load == "cdc")
        )
        return Options(
            action=self.action,
            preview=self.preview,
            reset=reset,
            earlier_rows=self.earlier_rows if reset else None,
            carry_on=self.carry_on,
            approve=self.approve,
            reprocess=self.reprocess(),
            source_file=self.source_file if load == "compare" else None,
            sort=self.sort if load == "compare" else None,
            file_decisions=self.file_decisions if load == "files" else {},
            new_values=self.new_values,
        )
