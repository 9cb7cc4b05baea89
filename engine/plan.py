"""A job's whole input."""

from datetime import date
from decimal import Decimal
from typing import Literal, Self

from pydantic import AwareDatetime, Field, JsonValue

from engine.document import Document, WriteMode
from engine.transform.steps import Step
from engine.value import Value

UNIT_BYTES = 2 << 30


class Endpoint(Value, frozen=True):
    """A connection point. Secrets stand apart from the other settings."""

    name: str
    kind: str
    settings: dict[str, JsonValue]
    secrets: dict[str, str] = Field({}, repr=False)

    def without_secrets(self) -> Self:
        return self.model_copy(update={"secrets": {}})


class Input(Value, frozen=True):
    alias: str
    endpoint: Endpoint
    document: Document


class Output(Value, frozen=True):
    endpoint: Endpoint
    table: str
    write: WriteMode | None = Field(None, description="Unset follows the first document.")
    key: tuple[str, ...] | None = Field(None, description="Unset means the first document's primary key.")
    pre_sql: str | None = None
    post_sql: str | None = None


class Parameter(Value, frozen=True):
    """Carried as text with its type, so that JSON changes no value."""

    type: Literal["text", "number", "date", "boolean"]
    text: str

    @property
    def value(self) -> str | int | Decimal | date | bool:
        match self.type:
            case "number":
                return int(self.text) if self.text.lstrip("+-").isdigit() else Decimal(self.text)
            case "date":
                return date.fromisoformat(self.text)
            case "boolean":
                return self.text == "true"
            case "text":
                return self.text


class Work(Value, frozen=True):
    """What a definition asks of one job. Only the first input is tracked; the others are read whole."""

    inputs: tuple[Input, ...]
    output: Output
    steps: tuple[Step, ...] = ()
    parameters: dict[str, Parameter] = {}
    batch_size: int | None = Field(None, gt=0, description="The most rows handed to the target at a time.")

    @property
    def source(self) -> Input:
        return self.inputs[0]

    def without_secrets(self) -> Self:
        inputs = tuple(each.model_copy(update={"endpoint": each.endpoint.without_secrets()}) for each in self.inputs)
        output = self.output.model_copy(update={"endpoint": self.output.endpoint.without_secrets()})
        return self.model_copy(update={"inputs": inputs, "output": output})


class Reprocess(Value, frozen=True):
    start: AwareDatetime
    end: AwareDatetime | None = None
    into: str | None = None


class Options(Value, frozen=True):
    """What one start asks of one job."""

    action: Literal["load", "verify", "repair", "undo", "edit"] = "load"
    preview: bool = Field(False, description="Go through the action, count, and commit nothing.")
    reset: bool = Field(False, description="Clear incremental values, Last Process ID 0, restart from the beginning.")
    earlier_rows: Literal["keep", "remove"] | None = None
    carry_on: bool = False
    approve: bool = False
    reprocess: Reprocess | None = None
    modified_after: AwareDatetime | None = Field(None, description="Files modified up to this time are left out.")
    source_file: str | None = None
    sort: bool | None = None
    file_decisions: dict[str, Literal["skip", "load"]] = {}
    new_values: dict[str, str] = Field({}, description="For edit: the incremental value of each key.")


class Peer(Value, frozen=True):
    """A change-capture stream of the same task, selected for this run or not."""

    stream: str
    table: str


class Plan(Value, frozen=True):
    work: Work
    options: Options = Options()
    stream: str = Field(description="32 hexadecimal digits.")
    receipt: int = Field(description="This attempt's number. A job that commits again counts up from it.")
    seen: int | None = Field(None, description="The stream's last receipt that the control database recorded.")
    job: str = Field(description="The same for every attempt at one job of one run, and for nothing else.")
    run: int
    task: str = Field("", description="The task's 32 hexadecimal digits, unique across installations.")
    siblings: tuple[str, ...] = Field((), description="Other streams that are defined to write a table of this name.")
    shared: bool = Field(False, description="One of them has the same address too, so it is surely the same table.")
    peers: tuple[Peer, ...] = ()
    state_url: str
    scratch: str = Field(description="A local folder for spilling, which the caller removes.")
    compute_units: int = 1
