"""The definition file, key by key. Forms, the command line and the API all build these values."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Field,
    StringConstraints,
    field_serializer,
    field_validator,
    model_validator,
)

from engine.connectors import CONNECTORS
from engine.document import MAX_REJECTS, Document, WriteMode
from engine.formats.options import Format
from engine.plan import Parameter
from engine.transform.steps import Names, Sql, Step
from engine.value import Value

type ParameterType = Literal["text", "number", "date", "boolean", "document", "connection_point", "table"]

MAX_NAME = 200
MAX_TIMEOUT_MINUTES = 525_600
EVERY = "*"
VALUE_TYPES = ("text", "number", "date", "boolean")
COMMAND_KEYS = ("pre_command", "post_command", "working_folder")


def _usable_name(name: str) -> str:
    if "/" in name or not name.isprintable() or name.startswith("$") or name in (".", "..", EVERY):
        raise ValueError("a name cannot hold a slash or a control character, begin with $, or be only dots or *")
    return name


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,62}", name):
        raise ValueError("use letters, digits and underscores, and begin with a letter")
    return name


def _known_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"There is no time zone {zone!r}. Give a name such as Europe/Berlin.") from None
    return zone


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | date) else value


def _folder_path(path: str) -> str:
    return "/".join(part.strip() for part in path.split("/") if part.strip())


type Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME), AfterValidator(_usable_name)
]
type Identifier = Annotated[str, AfterValidator(_identifier)]
type Text = Annotated[str, StringConstraints(max_length=10_000, pattern=r"^[^\x00]*$"), BeforeValidator(_as_text)]
type Zone = Annotated[str, AfterValidator(_known_zone)]
type Folder = Annotated[str, StringConstraints(max_length=MAX_NAME), AfterValidator(_folder_path)]


def spelled(definition: BaseModel) -> dict[str, Any]:
    """What a definition file says of it: JSON values, with defaults left out."""
    return definition.model_dump(mode="json", exclude_defaults=True)


def _distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise ValueError(f"two {what} are named {name}")


class DocumentDefinition(Document, frozen=True):
    name: Name


class PointDefinition(Value, frozen=True, extra="allow"):
    """Its other keys are the connector's settings. With no kind it names a point that exists, to add documents."""

    name: Name
    kind: str | None = None
    description: Text = ""
    max_parallel: int | None = Field(None, ge=1, le=1000, description="The most jobs that use it at a time.")
    documents: tuple[DocumentDefinition, ...] = ()

    @field_validator("kind")
    @classmethod
    def _is_a_connector(cls, kind: str | None) -> str | None:
        if kind is not None and kind not in CONNECTORS:
            raise ValueError(f"{kind} is not one of {', '.join(CONNECTORS)}")
        return kind

    @model_validator(mode="after")
    def _is_whole_or_a_name(self) -> Self:
        if self.kind is None and (self.settings or self.description or self.max_parallel):
            raise ValueError("kind is required with settings")
        _distinct((document.name for document in self.documents), "documents")
        return self

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class ParameterDefinition(Value, frozen=True):
    name: Identifier
    type: ParameterType = "text"
    default: Text | None = Field(None, description="With none, each job gives its own value.")
    description: Text = ""

    @model_validator(mode="after")
    def _default_has_its_type(self) -> Self:
        if self.default is not None:
            self.read(self.default)
        return self

    def read(self, text: str) -> str:
        """The value in its one spelling. Raises `ValueError` if it is not of the parameter's type."""
        if self.type == "text":
            return text
        value = text.strip()
        match self.type:
            case "number" if re.fullmatch(r"[+-]?([0-9]{1,38}(\.[0-9]{0,38})?|\.[0-9]{1,38})", value):
                # DuckDB would take a longer one for a float.
                if len(re.sub(r"^[+-]?0*|\.", "", value)) <= 38:
                    return str(Parameter(type="number", text=value).value)
            case "boolean" if value.lower() in ("true", "false"):
                return value.lower()
            case "date":
                try:
                    return date.fromisoformat(value).isoformat()
                except ValueError:
                    pass
            case "document" if all(value.partition("/")):
                return value
            case "connection_point" | "table" if value:
                return value
        raise ValueError(f"{self.name} needs {_EXPECTED[self.type]}, not “{text[:80]}”")


_EXPECTED = {
    "number": "a number such as 19.90, of at most 38 digits",
    "date": "a date such as 2027-01-31",
    "boolean": "true or false",
    "document": "a document such as shop/orders",
    "connection_point": "the name of a connection point",
    "table": "the name of a table",
}


class TargetDefinition(Value, frozen=True):
    connection_point: str = Field(min_length=1, description="A name, or a $parameter of type connection_point.")
    table: str = Field(min_length=1, max_length=255, description="A name, or a $parameter of type table.")
    write: WriteMode | None = None
    key: Names | None = None


class MappingDefinition(Value, frozen=True):
    name: Name
    folder: Folder = ""
    description: Text = ""
    parameters: tuple[ParameterDefinition, ...] = ()
    sources: dict[Identifier, str] = Field(
        min_length=1, description="point/document, $document, $connection_point/document or point/$table."
    )
    steps: tuple[Step, ...] = ()
    target: TargetDefinition

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        _distinct((parameter.name for parameter in self.parameters), "parameters")
        return self


class Schedule(Value, frozen=True):
    cron: str = Field(max_length=200)
    zone: Zone = "UTC"
    start: date | None = Field(None, lt=date(9000, 1, 1), description="The first day on which it fires, in its zone.")
    end: date | None = Field(None, description="The last day on which it fires.")
    paused: bool = False
    action: Literal["load", "verify", "repair"] = "load"

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str) -> str:
        try:
            next(CronSim(cron, datetime.fromisoformat("2000-01-01")))
        except CronSimError as error:
            raise ValueError(f"{str(error).lower()}; a cron expression looks like “0 3 * * *”") from None
        except StopIteration:
            raise ValueError("this cron expression never fires") from None
        return " ".join(cron.split())

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.start and self.end and self.end < self.start:
            raise ValueError("end lies before start")
        return self


class SessionSettings(Value, frozen=True):
    """What every kind of task can say about how its jobs run."""

    max_rejects: int | None = Field(
        None, ge=0, le=MAX_REJECTS, title="Rejected rows allowed", description="Empty follows the document."
    )
    retries: int = Field(3, ge=0, le=20, title="Retries", description="After an error that may pass by itself.")
    batch_size: int | None = Field(
        None, ge=1, le=10_000_000, title="Batch size", description="The most rows handed to the target at a time."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", title="Log level")
    compute_units: int | None = Field(None, ge=1, title="Max compute units", description="Each is a thread and 2 GiB.")
    timeout_minutes: float | None = Field(None, gt=0, le=MAX_TIMEOUT_MINUTES, title="Task timeout in minutes")


class JobSettings(SessionSettings, frozen=True):
    stop_on: Literal["error", "warning", "never"] = Field("error", title="Stop on")
    pre_command: Text | None = Field(None, title="Pre-processing command")
    post_command: Text | None = Field(None, title="Post-processing command")
    working_folder: Text | None = Field(None, title="Working folder", description="Where the commands run.")
    pre_sql: Sql | None = Field(None, title="Pre SQL")
    post_sql: Sql | None = Field(None, title="Post SQL")


class ParameterSettings(Value, frozen=True):
    """`filter` and `format` go with a parameter that names a source; `write` and `key` with one naming the target."""

    filter: Sql | None = None
    format: Format | None = Field(None, exclude_if=lambda given: given is None)
    write: WriteMode | None = None
    key: Names | None = None

    @field_serializer("format")
    def _all_that_was_given(self, given: Format | None) -> dict[str, Any] | None:
        """A default such as utf-8 counts here, since it overrides the document's own value."""
        return None if given is None else given.model_dump(mode="json", exclude_unset=True)


class Valued(Value, frozen=True):
    parameters: dict[str, Text] = {}
    parameter_settings: dict[str, ParameterSettings] = {}


class JobDefinition(JobSettings, Valued, frozen=True):
    name: Name
    enabled: bool = True


class GroupDefinition(Value, frozen=True):
    name: Name
    enabled: bool = True
    jobs: tuple[JobDefinition, ...] = ()


def _one_or_more(value: object) -> object:
    return () if value is None else [value] if isinstance(value, dict | Schedule) else value


class BaseTask(Value, frozen=True):
    name: Name
    folder: Folder = ""
    description: Text = ""
    schedule: Annotated[tuple[Schedule, ...], BeforeValidator(_one_or_more)] = ()
    overdue_minutes: float | None = Field(
        60, gt=0, le=MAX_TIMEOUT_MINUTES, description="How long after its time a scheduled load may be unfinished."
    )

    @model_validator(mode="after")
    def _has_one_schedule_for_each_action(self) -> Self:
        if len({schedule.action for schedule in self.schedule}) < len(self.schedule):
            raise ValueError("a task has at most one schedule for each action")
        return self


class LoaderTask(SessionSettings, BaseTask, frozen=True):
    kind: Literal["loader"]
    source: Name
    documents: tuple[Name, ...] | Literal["*"] = ()
    exclude: Names = Field((), description='With "*": names or patterns such as tmp_* to leave out.')
    target: Name
    table_prefix: str = Field("", max_length=60)

    @model_validator(mode="after")
    def _selects_once(self) -> Self:
        if self.documents != EVERY:
            _distinct(self.documents, "documents")
            if self.exclude:
                raise ValueError('exclude goes with documents: "*"')
        return self


class BasedOnMapping(BaseTask, frozen=True):
    mapping: Name
    load: Literal["full"] | None = Field(None, description="Read all of the first source, whatever its load type.")
    modified_after: AwareDatetime | None = Field(None, description="Leave out files modified up to this time.")

    @model_validator(mode="after")
    def _overrides_once(self) -> Self:
        if self.load and self.modified_after:
            raise ValueError("give either load: full or modified_after")
        return self


class MappingTask(JobSettings, Valued, BasedOnMapping, frozen=True):
    kind: Literal["mapping"]


class DynamicTask(BasedOnMapping, frozen=True):
    kind: Literal["dynamic"]
    parameters: dict[str, Text] = Field({}, description="Values that its jobs inherit, before the mapping's defaults.")
    groups: tuple[GroupDefinition, ...] | None = Field(None, description="Unset leaves them as they are.")

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        _distinct((group.name for group in self.groups or ()), "groups")
        _distinct((job.name for group in self.groups or () for job in group.jobs), "jobs")
        return self


type TaskDefinition = LoaderTask | MappingTask | DynamicTask
TASK_KINDS: dict[str, type[TaskDefinition]] = {"loader": LoaderTask, "mapping": MappingTask, "dynamic": DynamicTask}


class Definitions(Value, frozen=True):
    connection_points: tuple[PointDefinition, ...] = ()
    mappings: tuple[MappingDefinition, ...] = ()
    tasks: tuple[Annotated[LoaderTask | MappingTask | DynamicTask, Field(discriminator="kind")], ...] = ()

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        _distinct((point.name for point in self.connection_points), "connection points")
        _distinct((mapping.name for mapping in self.mappings), "mappings")
        _distinct((task.name for task in self.tasks), "tasks")
        return self


class EnvironmentDefinition(Value, frozen=True):
    compute_units: int = Field(
        2, ge=1, le=256, title="Max compute units per task", description="One unit is one thread and 2 GiB of memory."
    )
    timeout_minutes: float = Field(
        2880,
        gt=0,
        le=MAX_TIMEOUT_MINUTES,
        title="Task timeout in minutes",
        description="A job that runs longer is ended. A job can set its own, shorter or longer.",
    )
