"""What a Data Loader can select at its source, and saving a whole selection at once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from engine.value import Value
from tasks import save
from tasks.audit import Actor
from tasks.compile import is_excluded
from tasks.definitions import EVERY, MAX_NAME, DocumentDefinition
from tasks.errors import Refused, Stale, about, parse
from tasks.models import ConnectionPoint, Document, Task

if TYPE_CHECKING:
    from engine.source import TableInfo

# How a row's list of load types spells "incremental by this column", and "leave it as it is".
BY_KEY = "keys:"
UNCHANGED = ""
_ORDERED_TYPE = re.compile("time|date|int(?!erval)|serial", re.IGNORECASE)
_LOAD_LABELS = {"full": "Full", "files": "New files", "compare": "Compare with the last load", "cdc": "Change capture"}
_KEYS_OF_LOAD = ("load", "incremental_keys", "sort", "deletes", "follow")


@dataclass(frozen=True)
class Candidate:
    """A document, or a table that has none yet."""

    name: str
    spec: dict[str, Any]
    document: Document | None
    table: TableInfo | None
    selected: bool
    excluded_by_pattern: bool
    suggested: str
    loads: list[tuple[str, str]]

    @property
    def primary_key(self) -> Sequence[str]:
        key: Sequence[str] = self.spec.get("primary_key", self.table.primary_key if self.table else ())
        return key


class Choice(Value, frozen=True):
    name: str
    table: str = ""
    version: int | None = None
    selected: bool
    load: str = UNCHANGED


class Choices(Value, frozen=True):
    version: int
    every: bool
    rows: tuple[Choice, ...]


def candidates(task: Task, point: ConnectionPoint, tables: Sequence[TableInfo]) -> list[Candidate]:
    by_name = {table.name.casefold(): table for table in tables} | {table.name: table for table in tables}
    rows: list[tuple[dict[str, Any], Document | None]] = [(each.spec, each) for each in point.documents.all()]
    covered = {spec.get(key, "").casefold() for spec, _ in rows for key in ("name", "table")}
    rows += [({"name": each.name, "table": each.name}, None) for each in tables if each.name.casefold() not in covered]
    chosen, exclude = task.spec.get("documents", ()), task.spec.get("exclude", ())
    found = []
    for spec, document in sorted(rows, key=lambda row: row[0]["name"].casefold()):
        name, read = spec["name"], spec.get("table", "")
        table = by_name.get(read) or by_name.get(read.casefold())
        selected = not is_excluded(name, exclude) if chosen == EVERY else name in chosen
        is_locked = name not in exclude and is_excluded(name, exclude)
        suggested = _suggested(table) if spec.get("load", "full") == "full" else ""
        loads = _loads(point, spec, table, suggested)
        found.append(Candidate(name, spec, document, table, selected, is_locked, suggested, loads))
    return found


def save_choices(task: Task, point: ConnectionPoint, choices: Choices, user: Actor) -> Task:
    with save.together():
        documents = {document.name: document for document in point.documents.all()}
        selected = []
        for row in choices.rows:
            name = row.name
            if row.load != UNCHANGED or (row.selected and not choices.every and name not in documents):
                with about(name):
                    name = _save_document(point, documents.get(name), row, user).name
            if row.selected:
                selected.append(name)
        shown = {row.name for row in choices.rows}
        kept = [pattern for pattern in task.spec.get("exclude", ()) if pattern not in shown]
        exclude = kept + [row.name for row in choices.rows if not (row.selected or is_excluded(row.name, kept))]
        keys = {"documents": EVERY, "exclude": exclude} if choices.every else {"documents": selected, "exclude": ()}
        return save.change_task(task, user, version=choices.version, **keys)


def document_name(table: str) -> str:
    """The nearest to a table's name that a document can have."""
    return re.sub(r"[/\x00-\x1f]|^[$*]", "_", table)[:MAX_NAME]


def load_keys(load: str) -> dict[str, Any]:
    """One of a row's load types, as a document spells it."""
    if load.startswith(BY_KEY):
        return {"load": "keys", "incremental_keys": [load.removeprefix(BY_KEY)]}
    return {} if load == UNCHANGED else {"load": load}


def _save_document(point: ConnectionPoint, existing: Document | None, row: Choice, user: Actor) -> Document:
    if (existing is None) != (row.version is None):
        raise Stale("Somebody changed this connection point's documents meanwhile. Reload the page.")
    if existing is None and not row.table:
        raise Refused("It names no table.")
    spec = existing.spec if existing else {"name": document_name(row.name), "table": row.table}
    spec = {key: value for key, value in spec.items() if key not in _KEYS_OF_LOAD} | load_keys(row.load)
    return save.save_document(point, parse(DocumentDefinition, spec), user, existing, version=row.version)


def _suggested(table: TableInfo | None) -> str:
    if table is None:
        return ""
    from engine.inspect import suggest_keys  # Listing the tables has already paid for this import.

    return next(iter(suggest_keys(table)), "")


def _loads(point: ConnectionPoint, spec: dict[str, Any], table: TableInfo | None, hint: str) -> list[tuple[str, str]]:
    """The load types that need no further settings. The present one comes first."""
    load, keys = spec.get("load", "full"), ", ".join(spec.get("incremental_keys", ()))
    offered = {} if spec.get("files") else {"full": _LOAD_LABELS["full"]}
    if table:
        ordered = [column.name for column in table.columns if _ORDERED_TYPE.search(column.type)]
        offered |= {BY_KEY + name: f"Incremental by {name}" for name in (hint, *ordered) if name}
        if point.connector.log and table.primary_key:
            offered["cdc"] = _LOAD_LABELS["cdc"]
    offered.pop(BY_KEY + keys if keys else load, None)
    return [(UNCHANGED, f"Incremental by {keys}" if keys else _LOAD_LABELS[load]), *offered.items()]
