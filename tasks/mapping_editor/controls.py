"""How each kind of step is shown and typed in. Every control is rows of text cells."""

from dataclasses import dataclass
from typing import Any, Literal

from engine.transform.steps import Kind
from tasks.errors import Refused

type Rows = list[list[str]]


class Gap(Refused):
    """Something is not filled in yet."""


@dataclass(frozen=True)
class Cell:
    label: str
    example: str = ""
    # The id of the list that suggests values.
    suggests: str = ""
    is_sql: bool = False


@dataclass(frozen=True)
class Control:
    """`key` is its place in the step's definition, or empty if it is all of it."""

    key: str
    label: str
    widget: Literal["rows", "text", "sql", "choice", "source"]
    cells: tuple[Cell, ...] = (Cell(""),)
    help: str = ""
    choices: tuple[tuple[str, str], ...] = ()
    required: bool = True

    def rows(self, value: Any) -> Rows:
        if isinstance(value, dict):
            return [list(pair) for pair in value.items()]
        return [[each] for each in value] if isinstance(value, list) else [[value]] if value else []

    def value(self, rows: Rows) -> Any:
        if self.required and not rows:
            raise Gap(f"Fill in “{self.label}”.")
        if not all(map(all, rows)):
            raise Gap(f"Each row of “{self.label}” needs both of its parts.")
        firsts = [row[0] for row in rows]
        if len(self.cells) == 1:
            return firsts if self.widget == "rows" else "".join(firsts)
        if len(set(firsts)) < len(firsts):
            raise Refused(f"“{self.label}” names {max(firsts, key=firsts.count)} twice.")
        return {row[0]: row[-1] for row in rows}


@dataclass(frozen=True)
class StepForm:
    title: str
    icon: str
    about: str
    controls: tuple[Control, ...]


_COLUMN = Cell("Column", "column", "columns")
_TERM = Cell("Order", "net desc", "columns", is_sql=True)
_MATCH = (
    Control("source", "Source", "source"),
    Control("keys", "Match on", "rows", (_COLUMN, Cell("Source's column", "source's column", "other-columns"))),
    Control(
        "columns",
        "Columns to add",
        "rows",
        (Cell("Column to add", "column", "other-columns"),),
        "None means all but the keys.",
        required=False,
    ),
    Control("prefix", "Prefix", "text", help="Put before the name of each added column.", required=False),
)
_JOINS = (
    ("inner", "Only rows with a match"),
    ("left", "All rows so far"),
    ("right", "All rows of the source"),
    ("full", "All rows of both"),
)

STEP_FORMS: dict[Kind, StepForm] = {
    "filter": StepForm(
        "Filter",
        "filter",
        "Keeps the rows that meet a condition.",
        (Control("", "Condition", "sql", (Cell("", "region = $region and net > 0"),), "Text goes in single quotes."),),
    ),
    "derive": StepForm(
        "Derive",
        "bolt",
        "Computes columns. Each can use those before it.",
        (Control("", "Columns", "rows", (Cell("Name", "gross"), Cell("Expression", "net * 1.2", is_sql=True))),),
    ),
    "select": StepForm(
        "Select", "check", "Keeps these columns, in this order.", (Control("", "Columns", "rows", (_COLUMN,)),)
    ),
    "rename": StepForm(
        "Rename",
        "edit",
        "Gives columns other names.",
        (Control("", "Columns", "rows", (_COLUMN, Cell("New name", "new name"))),),
    ),
    "lookup": StepForm("Lookup", "search", "Adds columns from the one matching row of another source.", _MATCH),
    "join": StepForm(
        "Join",
        "compare",
        "Gives a row for each match in another source.",
        (*_MATCH[:2], Control("type", "Keep", "choice", choices=_JOINS, required=False), *_MATCH[2:]),
    ),
    "aggregate": StepForm(
        "Aggregate",
        "chart",
        "Gives one row of totals for each group.",
        (
            Control("by", "Group by", "rows", (_COLUMN,), "None gives one row for all.", required=False),
            Control("columns", "Totals", "rows", (Cell("Name", "total"), Cell("Expression", "sum(net)", is_sql=True))),
        ),
    ),
    "union": StepForm(
        "Union",
        "layers",
        "Adds the rows of another source, matched by column name.",
        (Control("", "Source", "source"),),
    ),
    "deduplicate": StepForm(
        "Deduplicate",
        "copy",
        "Keeps one row for each key.",
        (
            Control("keys", "Keys", "rows", (_COLUMN,), "None compares whole rows.", required=False),
            Control("order_by", "In the order of", "rows", (_TERM,), "None means as they came.", required=False),
            Control("keep", "Keep", "choice", choices=(("last", "The last"), ("first", "The first")), required=False),
        ),
    ),
    "sort": StepForm("Sort", "sort", "Puts the rows in order.", (Control("", "Sort by", "rows", (_TERM,)),)),
    "sql": StepForm(
        "SQL",
        "code",
        "Any single SELECT, in DuckDB's SQL.",
        (
            Control(
                "",
                "Query",
                "sql",
                (Cell("", "select * exclude (net) from input"),),
                "The rows so far are “input”, and other sources go by their names.",
            ),
        ),
    ),
}

WRITE_MODES = (
    ("", "As the first source says"),
    ("append", "Append: add rows"),
    ("upsert", "Upsert: the last version of each key wins"),
    ("replace", "Replace: the rows take the place of the table's"),
)
SOURCE_FORM = StepForm(
    "Source",
    "database",
    "Only the first source is loaded incrementally. The others are read whole.",
    (
        Control(
            "document",
            "Document",
            "text",
            (Cell("", "shop/orders", "documents"),),
            "A connection point's document, or a $parameter.",
        ),
        Control("alias", "Name in steps", "text", (Cell("", "the document's name"),), required=False),
    ),
)
TARGET_FORM = StepForm(
    "Target",
    "lake",
    "The table that receives the rows.",
    (
        Control("connection_point", "Connection point", "choice"),
        Control("table", "Table", "text", (Cell("", "regional_sales", "tables"),), "A name, or a $parameter."),
        Control("write", "Write", "choice", choices=WRITE_MODES, required=False),
        Control("key", "Key", "rows", (_COLUMN,), "None means the first source's primary key.", required=False),
    ),
)
