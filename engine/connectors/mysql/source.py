"""Reads MySQL and MariaDB tables and queries, each in a read-only transaction of its own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa

from engine.casts import is_number
from engine.connectors.mysql import MysqlSettings, catalog, types
from engine.connectors.mysql.session import Session, quote
from engine.connectors.mysql.types import MysqlColumn
from engine.connectors.sql import select as sql
from engine.connectors.sql.reading import reading
from engine.document import Document
from engine.errors import LoadError
from engine.report import Report
from engine.source import Floor, Selected, Selection, TableInfo

# InnoDB gives these times in the server's own zone.
_OLDEST_WRITER = """
    SELECT max(timestampdiff(SECOND, trx_started, convert_tz(utc_timestamp(), '+00:00', 'SYSTEM')))
    FROM information_schema.innodb_trx WHERE trx_rows_modified > 0"""


class MysqlSource:
    def __init__(self, settings: MysqlSettings) -> None:
        self._session = Session(settings, read_only=True)

    def check(self) -> str:
        return catalog.summary(self._session)

    def close(self) -> None:
        self._session.close()

    def tables(self) -> list[TableInfo]:
        return catalog.tables(self._session)

    @contextmanager
    def read(self, document: Document, selection: Selection, report: Report) -> Iterator[Selected]:
        session = self._session
        now, open_for = self._clock(report) if document.load == "keys" else (datetime.now(UTC), timedelta())
        with reading(session, "START TRANSACTION READ ONLY", report) as rows:
            relation, key, estimate = self._relation(document)
            described = types.describe(session, relation)
            names, texts = (
                sql.chosen_columns(document, [*described], selection.used),
                sql.text_columns(document, [*described]),
            )
            described |= {name: replace(described[name], kind=pa.string()) for name in texts}
            columns = [described[name] for name in names]
            window = sql.window(selection, [*described], quote, lambda name, floor: self._past(described[name], floor))
            query = sql.select(
                [each.selected for each in columns], relation, [document.filter, window], selection.limit
            )
            batches = types.read(session, query, columns, report)
            yield Selected(rows(types.schema_of(columns), batches), key, estimate, now, open_for)

    def _relation(self, document: Document) -> tuple[str, tuple[str, ...], int | None]:
        """What to select from, its primary key, and about how many rows it has."""
        session = self._session
        if not document.table:
            return _keeping_its_order(document.query or ""), (), None
        place = catalog.locate(session, document.table)
        if not catalog.hold(session, place):
            raise sql.no_table(document.table)
        estimate = None if document.filter else catalog.estimate(session, place)
        return catalog.name_of(place), catalog.indexes(session, place).get("PRIMARY", ()), estimate

    def _clock(self, report: Report) -> tuple[datetime, timedelta]:
        now = self._session.rows("SELECT utc_timestamp(6)")[0][0].replace(tzinfo=UTC)
        try:
            seconds = self._session.rows(_OLDEST_WRITER)[0][0]
        except LoadError as error:
            if error.transient:
                raise
            report.note("Rows of a transaction open for over an hour can be missed. Grant PROCESS to this user.")
            seconds = None
        return now, timedelta(seconds=0 if seconds is None else max(seconds, 0) + 1)

    def _past(self, column: MysqlColumn, floor: Floor) -> str | None:
        name, bound = quote(column.name), self._session.bound
        if isinstance(floor, date) and column.kind == pa.string():
            text = f"CAST({name} AS CHAR)"
            return f"{text} >= {bound(sql.day_before(floor))} OR {text} NOT REGEXP '{sql.ISO_TIME}'"
        if isinstance(floor, date) and pa.types.is_temporal(column.kind):
            plain = floor.astimezone(UTC) if isinstance(floor, datetime) and floor.tzinfo else floor
            # A zero date arrives as NULL, so it is read whenever those are.
            return (
                f"{name} >= {bound(plain)} OR {name} < '{'1970' if getattr(column.kind, 'tz', None) else '0001'}-01-02'"
            )
        return f"{name} >= {bound(floor)}" if is_number(column.kind) and not isinstance(floor, date) else None


def _keeping_its_order(query: str) -> str:
    """The server ignores ORDER BY in a subquery that has no LIMIT, and under a key the last row wins."""
    outermost, nested = sql.outline(query), 1
    while nested:
        outermost, nested = re.subn(r"\([^()]*\)", " ", outermost)
    if re.search(r"\border\s+by\b(?!.*\b(limit|fetch)\b)", outermost, re.IGNORECASE | re.DOTALL):
        query = f"{sql.statement(query)}\nLIMIT {2**64 - 1}"
    return sql.subquery(query)
