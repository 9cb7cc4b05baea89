"""Turns one table's messages into rows with the values that a full load would read."""

import json
import time
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.connectors.postgres import log_decode as wire
from engine.connectors.postgres import types
from engine.connectors.postgres.log_decode import Mask
from engine.connectors.postgres.log_table import CapturedTable
from engine.connectors.postgres.session import Session, literal
from engine.connectors.sql.reading import reading
from engine.digests import digest_rows, last_of_each
from engine.document import Document
from engine.errors import LoadError, Question
from engine.quoting import quote
from engine.report import Report

_PLACE = "_loader_place"


@dataclass(frozen=True)
class Printed:
    """Rows as the server prints their values. Where `unknown` has a column, the log left out those cells."""

    text: pa.RecordBatch
    deleted: Mask
    unknown: dict[str, Mask]


@dataclass(frozen=True)
class Wanted:
    """The changes from `position` on, less those before a TRUNCATE in the transaction at `truncate`.

    A column that a message lacks is NULL if it is `new`. Otherwise, and if it is `doubted`, the table is asked.
    """

    position: int
    truncate: int
    new: Collection[str]
    doubted: Collection[str]


class RowMaker:
    """`session` answers short questions while `lookups` streams values.

    `names` are the columns that the document delivers or filters by.
    """

    def __init__(
        self,
        table: CapturedTable,
        document: Document,
        key: tuple[str, ...],
        session: Session,
        lookups: Session,
        report: Report,
    ) -> None:
        self._table, self.key, self._filter = table, key, document.filter
        self._session, self._lookups, self._report = session, lookups, report
        self.columns = types.columns_of(document, types.describe(session, table.relation.sql))
        if any(column.name not in table.attributes for column in self.columns):
            raise LoadError(f"{document.table} was altered while it was being read.", transient=True)
        self.schema = types.schema_of(self.columns).append(pa.field(marks.DELETED, pa.bool_(), nullable=False))
        # Needless columns do no harm, so the filter need not be parsed.
        words = (self._filter or "").replace('""', '"').casefold()
        whole_row = table.relation.name.casefold() in words
        self._tested = [name for name in table.attributes if whole_row or name.casefold() in words]
        self.names = list(dict.fromkeys([*(column.name for column in self.columns), *self._tested, *key]))

    def rows(self, entries: pa.RecordBatch, wanted: Wanted) -> Iterator[pa.RecordBatch]:
        messages, commits = entries["message"], entries["commit"].to_numpy()
        raw = wire.Messages(messages)
        kinds = raw.numbers(raw.starts, 1)
        due = (commits >= max(wanted.position, wanted.truncate)) & (kinds != wire.RELATION) & (kinds != wire.TRUNCATE)
        due[: np.flatnonzero(kinds == wire.TRUNCATE).max(initial=0)] = False
        for start, end in pairwise([*np.flatnonzero(kinds == wire.RELATION).tolist(), len(entries)]):
            if not len(chosen := start + np.flatnonzero(due[start:end])):
                continue
            announced = wire.announced_columns(messages[start].as_py())
            only_inserts = (kinds[chosen] == wire.INSERT).all()
            if not all(announced.get(name) or (only_inserts and name in announced) for name in self.key):
                raise LoadError(
                    "The log holds changes that lack the key, made while the table had another key or replica "
                    "identity. Restart the job from the beginning.",
                    question=Question(kind="restart"),
                )
            printed = self._printed(wire.decode(messages[chosen[0] : end], len(announced)), list(announced), wanted)
            self._report.read += len(chosen)
            if printed.unknown:
                self._await(entries["xid"][chosen[0] : end])
            for text, deleted in self._completed(printed):
                self._report.tick()
                yield self._typed(text, deleted | self._filtered_out(text, deleted))

    def _printed(self, decoded: wire.Decoded, announced: list[str], wanted: Wanted) -> Printed:
        """An update that changes the key gives two rows: the old key's deletion, then the new row."""
        old, new = dict(zip(announced, decoded.old, strict=True)), dict(zip(announced, decoded.new, strict=True))
        has_old, has_new = decoded.has_old, decoded.has_new
        old_place, new_place = np.cumsum(has_old) - 1, np.cumsum(has_new) - 1
        old_of_new = pa.array(old_place[has_new], mask=~has_old[has_new])

        def new_values(name: str) -> tuple[pa.Array, Mask]:
            if name not in new or name in wanted.doubted:
                count = len(old_of_new)
                return pa.nulls(count, pa.large_string()), np.full(count, name not in wanted.new)
            text, unchanged = new[name].text, new[name].unchanged
            if unchanged.any():
                text = pc.if_else(unchanged, old[name].text.take(old_of_new), text)
                unchanged = unchanged & _mask(text.is_null())
            return text, unchanged

        values = {name: new_values(name) for name in self.names}
        moved = np.zeros(len(old_of_new), bool)
        for name in self.key:
            before, after = old[name].text.take(old_of_new), values[name][0]
            moved |= _mask(pc.coalesce(pc.not_equal(before, after), pc.xor(before.is_null(), after.is_null())))
        removes = has_old.copy()
        removes[has_new] &= moved
        sides = np.flatnonzero(np.column_stack([removes, has_new]).ravel())
        message, deleted = sides // 2, sides % 2 == 0
        from_new = pa.array(new_place[message], mask=deleted)
        from_old = pa.array(old_place[message], mask=~deleted)
        columns, unknown = {}, {}
        for name, (text, missing) in values.items():
            columns[name] = text.take(from_new) if deleted.any() else text
            if name in self.key:
                columns[name] = pc.coalesce(columns[name], old[name].text.take(from_old))
            if missing.any():
                unknown[name] = missing[new_place[message]] & ~deleted
        return Printed(pa.record_batch(columns), deleted, unknown)

    def _await(self, xids: pa.Array) -> None:
        """A commit reaches the log before others can see it, which takes long where a standby must confirm it."""
        while True:
            held = self._session.rows("SELECT transactionid::text::int8 FROM pg_locks WHERE transactionid IS NOT NULL")
            if not np.isin([xid for (xid,) in held], xids.to_numpy()).any():
                return
            self._report.tick()
            time.sleep(0.05)

    def _completed(self, printed: Printed) -> Iterator[tuple[pa.RecordBatch, Mask]]:
        """Reads what the log left out from the table itself.

        A row that is no longer there is skipped, and a value may be newer: a later message settles either.
        """
        if not printed.unknown:
            yield printed.text, printed.deleted
            return
        last = last_of_each(digest_rows(printed.text, self.key))
        lacking = last & np.logical_or.reduce(list(printed.unknown.values()))
        yield printed.text.filter(last & ~lacking), printed.deleted[last & ~lacking]
        if not lacking.any():
            return
        text = printed.text.filter(lacking)
        unknown = {name: cells[lacking] for name, cells in printed.unknown.items()}
        with closing(self._lookups.stream(self._lookup(text, list(unknown)))) as batches:
            for found in batches:
                places = found.column(0).to_numpy()
                rows = text.take(places)
                columns = dict(zip(rows.schema.names, rows.columns, strict=True))
                for (name, cells), values in zip(unknown.items(), found.columns[1:], strict=True):
                    columns[name] = pc.if_else(cells[places], values.cast(pa.large_string()), columns[name])
                yield pa.record_batch(columns), np.zeros(len(places), bool)

    def _lookup(self, text: pa.RecordBatch, names: list[str]) -> str:
        def same(name: str) -> str:
            return f"t.{quote(name)} {'IS NOT DISTINCT FROM' if text[name].null_count else '='} k.{quote(name)}"

        shown = (f"CASE WHEN num_nulls(t.{quote(name)}) = 0 THEN format('%s', t.{quote(name)}) END" for name in names)
        return (
            f"SELECT k.{_PLACE}, {', '.join(shown)} FROM {self._values(text, list(self.key))} k "
            f"JOIN {self._table.relation.sql} t ON {' AND '.join(map(same, self.key))}"
        )

    def _filtered_out(self, text: pa.RecordBatch, deleted: Mask) -> Mask:
        """Only the source can say what its SQL means, so it is shown the logged values."""
        out = np.zeros(len(text), bool)
        if self._filter and not deleted.all():
            live = np.flatnonzero(~deleted)
            rows = f"{self._values(text.take(live), self._tested)} AS {quote(self._table.relation.name)}"
            with reading(self._session, "BEGIN READ ONLY", self._report):
                query = f"SELECT {_PLACE} FROM {rows} WHERE ({self._filter}\n) IS NOT TRUE"
                for found in self._session.stream(query):
                    out[live[found.column(0).to_numpy()]] = True
        return out

    def _values(self, text: pa.RecordBatch, names: list[str]) -> str:
        """Those columns as a subquery of typed rows, numbered from 0."""
        names = names or [self.key[0]]
        lists = (literal(json.dumps(text[name].to_pylist(), ensure_ascii=False)) for name in names)
        typed = (f"v{n}::{self._table.attributes[name].cast} AS {quote(name)}" for n, name in enumerate(names))
        return (
            f"(SELECT n - 1 AS {_PLACE}, {', '.join(typed)} "
            f"FROM ROWS FROM ({', '.join(f'json_array_elements_text({each})' for each in lists)}) "
            f"WITH ORDINALITY AS v({', '.join(f'v{n}' for n in range(len(names)))}, n))"
        )

    def _typed(self, text: pa.RecordBatch, deleted: Mask) -> pa.RecordBatch:
        arrays = []
        for column in self.columns:
            values = text[column.name]
            if self._filter and column.name not in self.key:
                # A row that the filter keeps out may hold what no target can.
                values = pc.if_else(deleted, None, values)
            arrays.append(column.from_printed(values.cast(pa.string())))
        return pa.record_batch([*arrays, pa.array(deleted)], schema=self.schema)


def _mask(flags: pa.BooleanArray) -> Mask:
    return np.asarray(flags.to_numpy(zero_copy_only=False), bool)
