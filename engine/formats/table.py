"""The columns of all the files that are read together, matched by name."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.document import Document
from engine.errors import LoadError, Question
from engine.events import Reject
from engine.formats import numbers, times
from engine.formats.chunk import Cells, Chunk
from engine.formats.column import Column, Known, Reading
from engine.formats.limits import check_columns
from engine.formats.shapes import DATES, NUMBERS, date_ways, decimal_marks, odd_one_out, shape_of
from engine.text import as_text, is_text

type Ready = dict[str, tuple[Reading, pa.Array]]

_ADVICE = {
    "decimal": "its mark could be a decimal mark or could group thousands. Set format.decimal to '.' or ','",
    "date_format": "nothing says which number is the month. Set format.date_format to {} or {}",
}

# The target's values of these types, once turned to text, are not spelled as in the files.
_RESPELLED = ("decimal", "boolean", "time", *DATES)


def _key_as_text(column: Column) -> Reject:
    reason = (
        f"this key column was {column.known.kind} in earlier files, and as text its values would no longer match "
        f"their rows. Correct the file, or set the column's type to {column.known.kind} to reject the odd rows."
    )
    return Reject(reason=reason, file=column.changed_by, column=column.name)


class Table:
    """`doubts` has what keeps it from being read, as far as the rows seen so far go."""

    def __init__(self, document: Document, known: dict[str, Any] | None, used: frozenset[str] | None = None) -> None:
        self._used = used
        self._document, self._options = document, document.format
        self._renames = {old.casefold(): new.casefold() for old, new in document.renames.items()}
        self._declared = {self._key(name): kind for name, kind in document.types.items()}
        self._known = {self._key(each[0]): Known(*each) for each in (known or {}).get("columns", ())}
        self._known_ways: dict[str, str] = (known or {}).get("ways", {})
        upserts = document.load == "files" and document.write in (None, "upsert")
        self._upsert_key = {*map(self._key, document.primary_key or ())} if upserts else set()
        self._header: tuple[str, ...] = ()
        self.columns: dict[str, Column] = {}
        self.ways: dict[str, str] = {}
        self.doubts: list[Reject] = []

    @property
    def readings(self) -> list[Reading]:
        return [column.reading for column in self.columns.values()]

    @property
    def schema(self) -> pa.Schema:
        own = [(column.name, column.reading.type) for column in self.columns.values()]
        return pa.schema([*own, (marks.SOURCE_FILE, pa.string()), (marks.RECORD, pa.int64())])

    @property
    def notes(self) -> list[str]:
        return [column.note for column in self.columns.values() if column.note]

    def learned(self) -> dict[str, Any]:
        columns = self._known | {key: column.learned() for key, column in self.columns.items()}
        # Once earlier files have been written both ways, they say nothing of the next one.
        ways = {name: way if self._known_ways.get(name, way) == way else "" for name, way in self.ways.items()}
        return {"columns": [list(each) for each in columns.values()], "ways": self._known_ways | ways}

    def unknown_types(self) -> list[str]:
        """The names in the document's `types` that no header has had."""
        seen = {*self.columns, *self._known, *map(self._key, self._header)}
        return [name for name in self._document.types if self._header and self._key(name) not in seen]

    def wants(self, name: str) -> bool:
        document, key = self._document, self._key(name)
        named = map(self._key, (*(document.primary_key or ()), *document.columns))
        condition = (document.filter or "").casefold()
        if key in named or key in condition or name.casefold() in condition:
            return True
        return not document.columns and (self._used is None or key in self._used)

    def rewind(self) -> None:
        self._header = ()

    def observe(self, chunk: Chunk) -> Ready:
        """Widens the columns to hold these rows. Returns the values that were typed on the way."""
        self._check_header(chunk)
        ready: Ready = {}
        cells_by_key: dict[str, Cells] = {}
        changed = False
        for name, cells in chunk.columns.items():
            key = self._key(name)
            if key in cells_by_key:
                raise LoadError(f"{chunk.paths[0]} has two columns that would both be named {name}. Check renames.")
            if key not in self.columns:
                check_columns(chunk.paths[0], len(self.columns) + 1)
                self.columns[key], changed = self._new_column(name, key), True
            column = self.columns[key]
            cells = cells_by_key[key] = self._prepared(cells, column)
            if column.is_text:
                continue
            if (typed := column.quickly(cells, self._options)) is not None:
                ready[key] = column.reading, typed
                continue
            before = column.shape
            column.shape = before.join(shape_of(cells, chunk, self._options, column.declared_kind))
            if column.shape != before:
                changed, column.changed_by = True, chunk.paths[-1]
            if column.is_text and (row := odd_one_out(cells)) is not None:
                column.note = (
                    f"Column {column.name} is text, since {chunk.place(row)[0]} has {cells.values[row].as_py()[:60]!r} "
                    "in it. If that stands for no value, add it to format.null_values."
                )
        chunk.columns = cells_by_key
        if changed:
            self._decide()
        return ready

    def convert(self, chunk: Chunk, ready: Ready) -> pa.RecordBatch:
        """For a chunk that was observed. Rows that a declared type cannot hold move to its rejects."""
        arrays, faulty = [], dict[int, str]()
        for key, column in self.columns.items():
            if key not in chunk.columns:
                arrays.append(pa.nulls(len(chunk.records), column.reading.type))
            elif key in ready and ready[key][0] == column.reading:
                arrays.append(ready[key][1])
            else:
                values, faults = column.convert(chunk.columns[key], self._options)
                arrays.append(values)
                if faults is not None:
                    faulty = dict.fromkeys(pc.indices_nonzero(faults).to_pylist(), key) | faulty
        paths = pa.array(chunk.paths, pa.string()).take(chunk.files)
        batch = pa.record_batch([*arrays, paths, pa.array(chunk.records)], schema=self.schema)
        if not faulty:
            return batch
        shown = sorted(faulty)[: self._document.max_rejects + 1]
        chunk.rejects += [self._reject(chunk, row, faulty[row]) for row in shown]
        chunk.rejects.sort(key=lambda reject: (chunk.paths.index(reject.file), reject.record))
        kept = ~np.isin(np.arange(len(batch)), list(faulty))
        chunk.keep(kept)
        return batch.filter(kept)

    def _key(self, name: str) -> str:
        return self._renames.get(name.casefold(), name.casefold())

    def _new_column(self, name: str, key: str) -> Column:
        # What is not loaded needs no type, and so cannot be ambiguous.
        declared = self._declared.get(key) if self.wants(name) else "text"
        known = self._known.get(key, Known(name))
        return Column(known.name if known.name.casefold() == name.casefold() else name, known, declared)

    def _prepared(self, cells: Cells, column: Column) -> Cells:
        values, origin = cells
        if origin == "typed" and column.declared:
            values, origin = as_text(values), "string" if is_text(values.type) else "plain"
        if self._options.null_values and values.type == pa.string():
            values = pc.if_else(pc.is_in(values, pa.array(self._options.null_values)), numbers.NOTHING, values)
        return Cells(values, origin)

    def _check_header(self, chunk: Chunk) -> None:
        """The target sees the columns of all files at once, so it cannot notice a change between two of them."""
        if not chunk.header or chunk.header == self._header:
            return
        before, now = ({self._key(name): name for name in names} for names in (self._header, chunk.header))
        self._header = chunk.header
        dropped = [name for key, name in before.items() if key not in now]
        settled = {*self._renames.values(), *self._known}
        added = [name for key, name in now.items() if key not in before and key not in settled]
        if dropped and added:
            raise LoadError(
                f"{chunk.paths[0]} lacks the column {', '.join(dropped)} of the file before it, and has "
                f"{', '.join(added)}. If that is a rename, set renames: {{{added[0]}: {dropped[0]}}} on the document; "
                f"if not, renames: {{{added[0]}: {added[0]}}}.",
                question=Question(kind="rename", subject={"dropped": [*dropped], "added": [*added]}),
            )
        chunk.warnings += [f"Some files lack the column {name}, so it is NULL in their rows." for name in dropped]

    def _decide(self) -> None:
        self.doubts, self.ways = [], {}
        families = {
            "decimal": (NUMBERS, decimal_marks(self._options)),
            "date_format": (DATES, date_ways(self._options)),
        }
        chosen: dict[str, str] = {}
        for setting, (kinds, possible) in families.items():
            family = {key: each for key, each in self.columns.items() if each.shape.kind in kinds and not each.is_text}
            shapes = [each.shape for each in family.values() if not each.shape.only_codes]
            shown = {way for shape in shapes if len(shape.ways) == 1 for way in shape.ways}
            if len(shown) == 1:
                self.ways[setting] = next(iter(shown))
            shown = shown or {self._known_ways.get(setting, "")} & set(possible)
            for key, column in family.items():
                chosen[key] = self._way(column, shown, setting) or possible[0]
        for key, column in self.columns.items():
            column.decide(chosen.get(key, ""))
            if key in self._upsert_key and column.reading.kind == "text" and column.known.kind in _RESPELLED:
                self.doubts.append(_key_as_text(column))

    def _way(self, column: Column, shown: set[str], setting: str) -> str | None:
        """`shown` has the ways that other columns, or else earlier runs, have proved."""
        ways, doubt = column.shape.ways, column.shape.doubt
        if not ways and column.declared:
            reason = f"its values are written in two ways that contradict each other. Set format.{setting}"
            self.doubts.append(Reject(reason=reason, file=column.changed_by, column=column.name))
        if len(ways) < 2 or doubt is None:
            return next(iter(ways), None)
        votes = shown | ({doubt.usual} if doubt.usual else set())
        if len(votes) == 1:
            return votes.pop()
        advice = _ADVICE[setting].format(*(times.matching_format(doubt.value, order) for order in times.ORDERS))
        reason = f"{advice}, or the column's type to text."
        self.doubts.append(
            Reject(reason=reason, file=doubt.path, record=doubt.record, column=column.name, value=doubt.value)
        )
        return None

    def _reject(self, chunk: Chunk, row: int, key: str) -> Reject:
        values = {each: as_text(cells.values[row : row + 1])[0].as_py() for each, cells in chunk.columns.items()}
        path, record = chunk.place(row)
        return Reject(
            reason=f"it cannot be read as {self.columns[key].reading.name}",
            file=path,
            record=record,
            column=self.columns[key].name,
            value=values[key],
            row=json.dumps({self.columns[each].name: value for each, value in values.items()}, ensure_ascii=False),
        )
