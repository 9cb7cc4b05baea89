"""Reads PostgreSQL tables and queries, each in a read-only transaction of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa

from engine.casts import is_number
from engine.connectors.postgres import PostgresSettings, catalog, types
from engine.connectors.postgres.session import READER_NAME, Session, literal
from engine.connectors.postgres.types import PostgresColumn
from engine.connectors.sql import select as sql
from engine.connectors.sql.reading import reading
from engine.document import Document
from engine.quoting import quote
from engine.report import Report
from engine.source import Floor, Selected, Selection, TableInfo

# A transaction that has written nothing yet counts too: what it writes later is stamped with its start.
_OPEN_TRANSACTIONS = f"""
    SELECT clock_timestamp(),
        least(min(xact_start), (SELECT min(prepared) FROM pg_prepared_xacts WHERE database = current_database())),
        coalesce(bool_or(state IS NULL AND backend_xid IS NOT NULL AND usesysid IS NOT NULL), false)
    FROM pg_stat_activity
    WHERE datname = current_database() AND application_name <> '{READER_NAME}'
        AND coalesce(backend_type, '') NOT IN ('autovacuum worker', 'walsender', 'parallel worker')"""


class PostgresSource:
    def __init__(self, settings: PostgresSettings) -> None:
        self.session = Session(settings)

    def check(self) -> str:
        return catalog.summary(self.session)

    def close(self) -> None:
        self.session.close()

    def tables(self) -> list[TableInfo]:
        return catalog.tables(self.session)

    @contextmanager
    def read(
        self, document: Document, selection: Selection, report: Report, snapshot: str | None = None
    ) -> Iterator[Selected]:
        """`snapshot` names one that another connection has exported."""
        session = self.session
        table = catalog.find(session, document.table) if document.table else None
        if document.table and table is None:
            raise sql.no_table(document.table)
        relation = table.sql if table else sql.subquery(document.query or "")
        now, open_for = self._clock(report) if document.load == "keys" else (datetime.now(UTC), timedelta())
        with reading(session, _begin(snapshot), report) as rows:
            described = types.describe(session, relation)
            columns = types.columns_of(document, described, selection.used)
            conditions = [document.filter, self._window(selection, described)]
            query = sql.select([column.selected for column in columns], relation, conditions, selection.limit)
            yield Selected(
                rows=rows(types.schema_of(columns), types.read(session, query, columns)),
                primary_key=table.primary_key if table and not table.is_inherited else (),
                estimate=table.rows if table and not document.filter else None,
                now=now,
                open_for=open_for,
            )

    def _clock(self, report: Report) -> tuple[datetime, timedelta]:
        ((now, oldest, hidden),) = self.session.rows(_OPEN_TRANSACTIONS)
        if hidden:
            report.warn(
                "Another user's transaction is writing, and its age is hidden from this user. If it stays open for "
                "over an hour, its rows can be missed. Grant pg_read_all_stats to this user."
            )
        return now.astimezone(UTC), max(now - (oldest or now), timedelta())

    def _window(self, selection: Selection, columns: list[PostgresColumn]) -> str | None:
        """The driver holds a whole result in memory if it has parameters, so floors are bound as settings."""
        by_name = {column.name: column for column in columns}
        bound: list[str] = []

        def at_or_past(name: str, floor: Floor) -> str | None:
            column, setting = by_name[name], f"current_setting('loader.floor{len(bound)}')"
            if isinstance(floor, date) and column.kind == pa.string():
                bound.append(sql.day_before(floor))
                return f"{quote(name)}::text COLLATE \"C\" >= {setting} OR {quote(name)}::text !~ '{sql.ISO_TIME}'"
            if isinstance(floor, date) and column.base in ("date", "timestamp", "timestamptz"):
                zoneless = column.base == "timestamptz" and not getattr(floor, "tzinfo", None)
                bound.append(f"{floor} UTC" if zoneless else str(floor))
                return f"{quote(name)} >= {setting}::{column.base}"
            if not isinstance(floor, date) and is_number(column.kind) and column.base != "money":
                bound.append(str(floor))
                whole = isinstance(floor, int) and abs(floor) < 2**63
                return f"{quote(name)} >= {setting}::{'int8' if whole else 'numeric'}"
            return None

        condition = sql.window(selection, [*by_name], quote, at_or_past)
        if condition:
            settings = (f"set_config('loader.floor{place}', ${place + 1}, true)" for place in range(len(bound)))
            self.session.rows(f"SELECT {', '.join(settings)}", *bound)
        return condition


def _begin(snapshot: str | None) -> str:
    if snapshot:
        return f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {literal(snapshot)}"
    # The one query takes its snapshot once its locks are held, so a table rewritten meanwhile is not seen empty.
    return "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"
