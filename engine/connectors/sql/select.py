"""The query that reads a document."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from string import whitespace

from engine.document import Document
from engine.errors import LoadError
from engine.names import match_name, require_names
from engine.source import Floor, Selection

RECEIPTS = "_loader_receipts"

# Spelt without backslashes, which databases read differently.
ISO_TIME = "^####-##-##([T ]##:##(:##([.]#+)?)?(Z|[+-]##(:?##)?)?)?$".replace("#", "[0-9]")
_OPAQUE = re.compile(r"""(?P<quoted>'[^']*'|"[^"]*"|`[^`]*`)|--[^\n]*|/\*.*?\*/""", re.DOTALL)


def is_internal(table: str) -> bool:
    return table.rpartition(".")[2].startswith("_loader_")


def no_table(name: str) -> LoadError:
    return LoadError(f"There is no table {name} in this database. Check its spelling, and its schema if it has one.")


def outline(sql: str) -> str:
    """Of the same length, with comments as spaces and with what is quoted as underscores."""
    return _OPAQUE.sub(lambda found: ("_" if found["quoted"] else " ") * len(found[0]), sql)


def statement(sql: str) -> str:
    """Without the semicolon at its end, which comments may follow."""
    bare = outline(sql)
    end = bare.find(";", len(bare.rstrip(whitespace + ";")))
    return (sql if end < 0 else sql[:end]).strip()


def subquery(query: str) -> str:
    """Only a single query can stand inside brackets. The line break ends a comment on its last line."""
    return f"(\n{statement(query)}\n) AS query"


def chosen_columns(document: Document, names: list[str], used: frozenset[str] | None = None) -> tuple[str, ...]:
    if twins := [name for name, count in Counter(names).items() if count > 1]:
        raise LoadError(f"The query has two columns named {twins[0]}. Give one another name with AS.")
    chosen = require_names(dict.fromkeys(document.columns or names), names, "column")
    if used is None:
        return chosen
    needed = used | {name.casefold() for name in (*(document.primary_key or ()), *document.renames)}
    return tuple(name for name in chosen if name.casefold() in needed) or chosen


def text_columns(document: Document, names: list[str]) -> tuple[str, ...]:
    """The columns that the document wants as text, whatever their type in the database."""
    for name, kind in document.types.items():
        if kind != "text":
            raise LoadError(f"A database column can only be set to text. To make {name} {kind}, cast it in a query.")
    return require_names(document.types, names, "column in types")


def day_before(floor: date) -> str:
    """Text that sorts before every ISO 8601 spelling, in any zone, of the times from `floor` on."""
    return (floor - timedelta(days=1)).isoformat()[:10]


def window(
    selection: Selection,
    names: list[str],
    quoted: Callable[[str], str],
    at_or_past: Callable[[str, Floor], str | None],
    null: str = "NULL",
) -> str | None:
    """The condition for the selection's floors. `at_or_past` gives None where a floor does not suit its column."""
    terms: list[str] = []
    for key, floor in selection.floors.items():
        name = match_name(key, names)
        if name is None or (term := at_or_past(name, floor)) is None:
            return None
        terms += [term] if terms else [term, f"{quoted(name)} IS {null}"]
    return " OR ".join(terms) or None


def select(
    expressions: Iterable[str], relation: str, conditions: Sequence[str | None] = (), limit: int | None = None
) -> str:
    query = f"SELECT {', '.join(expressions)} FROM {relation}"
    if where := " AND ".join(f"({statement(condition)}\n)" for condition in conditions if condition):
        query += f" WHERE {where}"
    return query if limit is None else f"{query} LIMIT {limit:d}"
