"""Rows at or past the saved incremental keys, less those already delivered.

Each run reads a window behind the saved values again, and recognises the rows that it has had by their digests. So ties
and late commits are neither lost nor doubled. With several keys, a row is read if any of them is in its window.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from engine import digests, marks
from engine.casts import is_exact_number, is_number, type_name
from engine.digests import Digests, Multiset, digest_rows
from engine.document import Document
from engine.errors import LoadError, ask_to_reload
from engine.names import match_name, require_names
from engine.pool import connected
from engine.source import Floor, Selected, Selection
from engine.state import Position
from engine.text import is_text
from engine.tracking.key_window import KeyWindow, at_or_past, comparable, dump, parse
from engine.tracking.saved_schema import dump_schema, restore_schema
from engine.tracking.tracker import Changes, Reading, no_rows

# Most rows leave the window as the keys rise, so digesting waits until this much is held.
HELD_BYTES = 32 << 20

_TIED = (
    "A column was dropped or changed its type, and with no primary key, new rows cannot be told from loaded ones that "
    "have the same incremental value. Carrying on takes those that the source gives last for the new ones."
)


@contextmanager
def track(reading: Reading) -> Iterator[Changes]:
    if reading.plan.options.action == "edit" and not reading.plan.options.preview:
        yield Changes(rows=no_rows(), position=lambda: _edited(reading))
        return
    position = _edited(reading) if reading.plan.options.action == "edit" else reading.position
    saved = _saved_keys(reading.document, position)
    floors = {name: parse(each.get("floor")) for name, each in saved.items()}
    bounded = {name: floor for name, floor in floors.items() if floor is not None}
    # A key that has had no value yet has no floor, so every row with one is new.
    types = _saved_schema(position or (None if reading.plan.options.reset else reading.discarded))
    selection = Selection(floors=bounded if len(bounded) == len(floors) else {}, types=types)
    with (
        connected("source", reading.endpoint) as source,
        source.read(reading.document, selection, reading.report) as selected,
    ):
        reading.report.expected = None if selection.floors else selected.estimate
        window = _Window(reading, selected, position, list(floors.values()))
        yield Changes(
            rows=pa.RecordBatchReader.from_batches(selected.rows.schema, window.new_rows()),
            position=window.position,
            primary_key=selected.key_of(reading.document),
            unique=selected.is_unique_by(reading.document),
        )


class _Window:
    def __init__(
        self, reading: Reading, selected: Selected, position: Position | None, floors: list[Floor | None]
    ) -> None:
        self._reading, self._selected, self._before, self._floors = reading, selected, position, floors
        schema, wanted = selected.rows.schema, reading.document.incremental_keys
        saved = _saved_keys(reading.document, position)
        self._keys = [
            KeyWindow(name, schema.field(name).type, parse(saved[key].get("value")), floor)
            for key, name, floor in zip(
                wanted, require_names(wanted, schema.names, "incremental key"), floors, strict=True
            )
        ]
        for key in self._keys:
            if key.floor is not None and isinstance(key.floor, date) == is_number(key.kind):
                problem = (
                    f"The incremental key {key.name} is now {type_name(key.kind)}, so its saved value says nothing."
                )
                raise ask_to_reload(problem, carry_on=False)
        self._columns = _digested_columns(schema)
        self._held: list[pa.RecordBatch] = []
        self._digested: list[tuple[Digests, Digests, list[pa.Array]]] = []
        self._moved = position is None

    def new_rows(self) -> Iterator[pa.RecordBatch]:
        report, selected = self._reading.report, self._selected
        delivered, columns = self._delivered()
        for whole in selected.rows:
            report.tick()
            batch = _filtered(whole, _in_window(self._values(whole), self._floors))
            for key, values in zip(self._keys, self._values(batch), strict=True):
                key.advance(values, selected.now, selected.open_for)
            if delivered is None:
                self._hold(batch)
            else:
                current, identities = self._digest(batch)
                known = current if columns == self._columns else digest_rows(batch, columns) if columns else identities
                new = ~delivered.take(known)
                if not columns and not self._reading.plan.options.carry_on and (delivered.find(known[new]) >= 0).any():
                    raise ask_to_reload(_TIED, carry_on=True)
                batch = batch.filter(new)
            report.read += len(batch)
            self._moved |= len(batch) > 0
            yield batch
        if columns != self._columns and self._before:
            self._moved = True
        for key in self._keys:
            if is_text(key.kind) and key.floor is None and self._moved and report.read:
                report.note(f"Key {key.name} holds no ISO 8601 times, so each run compares every row to find new ones.")

    def position(self) -> Position | None:
        if not self._moved:
            return None
        self._digest_held()
        floors = [key.floor for key in self._keys]
        kept = [
            pa.table({"digest": digests.to_arrow(rows), "identity": digests.to_arrow(identities)}).filter(
                _in_window(values, floors)
            )
            for rows, identities, values in self._digested
        ]
        tables = (self._reading.drawer.save_table("window", pa.concat_tables(kept)),) if any(map(len, kept)) else ()
        return _position(self._reading, self._keys, self._selected.rows.schema, tables)

    def _delivered(self) -> tuple[Multiset | None, list[str]]:
        """The digests of the window's rows, and the columns, in today's spelling, that they were made of.

        Without those columns, as after one was dropped, the rows are recognised this once by their keys alone.
        """
        schema = _saved_schema(self._before)
        if not self._before or not self._before.tables or schema is None:
            return None, self._columns
        saved = self._reading.drawer.table(self._before.tables[0])
        columns = _successors(schema, self._selected.rows.schema, self._reading.document.renames)
        return Multiset(digests.from_arrow(saved["digest" if columns else "identity"])), columns

    def _digest(self, batch: pa.RecordBatch) -> tuple[Digests, Digests]:
        values = self._values(batch)
        keys = [*values, *(batch[name] for name in self._selected.key_of(self._reading.document))]
        names = [str(place) for place in range(len(keys))]
        found = digest_rows(batch, self._columns), digest_rows(pa.record_batch(keys, names), names)
        self._digested.append((*found, values))
        return found

    def _values(self, batch: pa.RecordBatch) -> list[pa.Array]:
        return [comparable(key.name, batch[key.name]) for key in self._keys]

    def _hold(self, batch: pa.RecordBatch) -> None:
        floors = [key.floor for key in self._keys]
        kept = (_filtered(each, _in_window(self._values(each), floors)) for each in (*self._held, batch))
        self._held = [each for each in kept if len(each)]
        if len(self._held) > 8 or sum(each.nbytes for each in self._held) > HELD_BYTES:
            self._digest_held()

    def _digest_held(self) -> None:
        while self._held:
            self._digest(self._held.pop())


def _digested_columns(schema: pa.Schema) -> list[str]:
    # A table that the product wrote gets new marks whenever it is replaced.
    return sorted(set(schema.names) - {marks.STREAM_ID, marks.LOAD_ID}, key=str.casefold)


def _in_target(name: str, renames: dict[str, str]) -> str:
    return renames.get(match_name(name, renames) or "", name).casefold()


def _saved_keys(document: Document, position: Position | None) -> dict[str, dict[str, Any]]:
    """The value and the floor of each of today's keys. Without them, every row would pass for new."""
    if position is None:
        return {name: {} for name in document.incremental_keys}
    saved, found = position.data["keys"], {}
    by_target = {_in_target(name, document.renames): name for name in saved}
    for name in document.incremental_keys:
        if (known := match_name(name, saved) or by_target.get(_in_target(name, document.renames))) is None:
            problem = (
                f"The incremental key {name} has no saved value to carry on from, unless renames gives its old name."
            )
            raise ask_to_reload(problem, carry_on=False)
        found[name] = saved[known]
    return found


def _successors(saved: pa.Schema, today: pa.Schema, renames: dict[str, str]) -> list[str]:
    """Today's name of each saved column, or nothing if one is gone or its values are now spelled otherwise."""
    by_target = {_in_target(name, renames): name for name in today.names}
    names = []
    for old in _digested_columns(saved):
        if (name := match_name(old, today.names) or by_target.get(_in_target(old, renames))) is None:
            return []
        was, now = saved.field(old).type, today.field(name).type
        alike = (is_exact_number(was) and is_exact_number(now)) or (pa.types.is_integer(was) and is_text(now))
        if was != now and not alike and not pa.types.is_null(was):
            return []
        names.append(name)
    return names


def _in_window(values: list[pa.Array], floors: list[Floor | None]) -> pa.Array:
    masks = [at_or_past(each, floor).fill_null(False) for each, floor in zip(values, floors, strict=True)]
    return reduce(pc.or_, masks, values[0].is_null())


def _filtered(batch: pa.RecordBatch, mask: pa.Array) -> pa.RecordBatch:
    return batch if mask.true_count == len(batch) else batch.filter(mask)


def _saved_schema(position: Position | None) -> pa.Schema | None:
    saved = position and position.data.get("schema")
    return restore_schema(saved) if saved else None


def _position(reading: Reading, keys: list[KeyWindow], schema: pa.Schema, tables: tuple[str, ...]) -> Position:
    named = dict(zip(reading.document.incremental_keys, keys, strict=True))
    return Position(
        data={
            "keys": {name: {"value": dump(key.value), "floor": dump(key.floor)} for name, key in named.items()},
            "schema": dump_schema(schema),
        },
        tables=tables,
        shown={name: None if key.value is None else str(key.value) for name, key in named.items()},
    )


def _edited(reading: Reading) -> Position:
    """The next run loads every row at or past the given values."""
    schema, values = _saved_schema(reading.position), reading.plan.options.new_values
    if schema is None:
        raise LoadError("This document has no incremental values to edit yet. Run it first.")
    keys = []
    for key in reading.document.incremental_keys:
        (name,) = require_names([key], schema.names, "incremental key")
        if (given := match_name(key, values)) is None:
            raise LoadError(f"Give a value for the incremental key {key}.")
        keys.append(window := KeyWindow(name, schema.field(name).type, None, None))
        window.value = window.floor = window.read_value(values[given])
    assert reading.position
    return _position(reading, keys, schema, reading.position.tables)
