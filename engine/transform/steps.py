"""The steps of a mapping, as a definition file spells them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, Self, cast, get_args

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from engine.errors import LoadError
from engine.value import Value

type Kind = Literal[
    "filter", "derive", "select", "rename", "lookup", "join", "aggregate", "union", "deduplicate", "sort", "sql"
]
KINDS: tuple[Kind, ...] = get_args(Kind.__value__)

MAX_SQL_LENGTH = 50_000
# What a SQL step calls the rows so far.
INPUT = "input"
# Columns that only travel with the rows are named like this.
HIDDEN = "_loader_"


def _spelled(value: object) -> object:
    """YAML reads the expressions `1` and `true` as a number and a boolean."""
    return str(value) if isinstance(value, int | float) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


type Name = Annotated[str, StringConstraints(min_length=1, max_length=255)]
type Sql = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_SQL_LENGTH), BeforeValidator(_spelled)
]
type Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
type Order = Annotated[tuple[Sql, ...], BeforeValidator(_listed)]


class Lookup(Value, frozen=True):
    """Adds columns from the one matching row of another source."""

    source: Name
    keys: dict[Name, Name] = Field(min_length=1, description="A column of the rows: the source's column.")
    columns: Names = Field((), description="Unset means all but the keys.")
    prefix: str = Field("", description="Put before the name of each added column.")


class Join(Lookup, frozen=True):
    """Gives a row for each match in another source."""

    type: Literal["inner", "left", "right", "full"] = "inner"


class Aggregate(Value, frozen=True):
    by: Names = Field((), description="Unset gives one row for all.")
    columns: dict[Name, Sql] = Field(min_length=1)


class Deduplicate(Value, frozen=True):
    keys: Names = Field((), description="Unset compares whole rows.")
    order_by: Order = Field((), description="Unset means the order in which the rows came.")
    keep: Literal["first", "last"] = "last"


class Step(Value, frozen=True):
    """Exactly one field is set."""

    filter: Sql | None = None
    derive: dict[Name, Sql] | None = Field(None, min_length=1)
    select: Names | None = None
    rename: dict[Name, Name] | None = Field(None, min_length=1, description="The old name: the new name.")
    lookup: Lookup | None = None
    join: Join | None = None
    aggregate: Aggregate | None = None
    union: Name | None = Field(None, description="The source whose rows follow, matched by column name.")
    deduplicate: Deduplicate | None = None
    sort: Order | None = None
    sql: Sql | None = Field(None, description="One SELECT. It reads the rows so far as `input`, and sources by name.")

    @model_validator(mode="after")
    def _is_one_step(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"a step has exactly one of: {', '.join(KINDS)}")
        if getattr(self, self.kind) == ():
            raise ValueError(f"{self.kind} needs at least one column")
        return self

    @property
    def kind(self) -> Kind:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def source(self) -> str | None:
        """The other source that the step names. A SQL step names its own in its text."""
        match = self.lookup or self.join
        return match.source if match else self.union

    def spelled(self) -> dict[str, object]:
        """The step as a definition file has it."""
        return cast(dict[str, object], self.model_dump(mode="json", exclude_defaults=True))


class StepError(LoadError):
    """A mistake in one step. `number` counts from 1."""

    def __init__(self, number: int, step: Step, reason: str) -> None:
        super().__init__(f"Step {number} ({step.kind}): {reason}")
        self.number = number
        self.step = step
        self.reason = reason


@contextmanager
def blaming(number: int, step: Step) -> Iterator[None]:
    try:
        yield
    except LoadError as error:
        raise StepError(number, step, str(error)) from None
