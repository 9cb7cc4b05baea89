"""JSON Lines, and JSON files that hold an array of objects.

Python's parser does the work, since Arrow's and DuckDB's turn 19.90 and long numbers into floats.
"""

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from engine.errors import LoadError
from engine.events import Reject
from engine.formats import header
from engine.formats.chunk import Cells, Chunk, Reader, spelled_cells
from engine.formats.content import Content
from engine.formats.limits import BLOCK_BYTES, JSON_DEPTH, RECORD_BYTES, check_columns, record_too_long
from engine.formats.options import Format

# A record's line, its text, and its value or else a `_Fault`.
type Record = tuple[int, str, Any]

_SPACE = re.compile(r"[ \t\r\n]*")
_LINE_END = re.compile(r"\r\n?|\n")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"the record is nested deeper than the limit of {JSON_DEPTH} levels"


class _Fault(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        raise _Fault(f"an object has the key {next(a for a, b in zip(keys, keys[1:], strict=False) if a == b)} twice")  # noqa: RUF007
    return found


# Numbers stay as written. They are bytes, which tells them from strings at no cost.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=str.encode, parse_float=str.encode, parse_constant=str.encode
)


class JsonLinesReader(Reader):
    def __init__(self, options: Format) -> None:
        super().__init__(options)
        self._clear()

    def read(self, content: Content) -> Iterator[Chunk]:
        for number, (line, text, value) in enumerate(self._records(content)):
            if not self._paths or self._paths[-1] != content.path:
                self._paths.append(content.path)
            if len(text) > RECORD_BYTES:
                raise record_too_long(content.path, line)
            if reason := _reason_against(text, value):
                self._rejects.append(Reject(reason=reason, file=content.path, record=number, line=line, row=text))
            else:
                self._rows.append(value)
                self._places += len(self._paths) - 1, number
            # Tiny records take far more memory than their text.
            self._size += len(text) + 50
            if self._size > BLOCK_BYTES:
                yield from self.flush()

    def flush(self) -> Iterator[Chunk]:
        if not self._paths:
            return
        files, records = np.array(self._places, np.int64).reshape(-1, 2).T.copy()
        chunk = Chunk(self._columns(), self._paths, files, records, rejects=self._rejects)
        self._clear()
        yield chunk

    def lines(self, content: Content, records: Collection[int]) -> dict[int, int]:
        numbered = zip(range(max(records) + 1), self._records(content), strict=False)
        return {number: line for number, (line, _, _) in numbered if number in records}

    def _clear(self) -> None:
        self._rows: list[dict[str, Any]] = []
        self._paths: list[str] = []
        self._places: list[int] = []
        self._rejects: list[Reject] = []
        self._size = 0

    def _columns(self) -> dict[str, Cells]:
        keys = dict.fromkeys(chain.from_iterable(self._rows))
        check_columns(self._paths[0], len(keys))
        spellings: dict[str, list[str]] = {}
        for key in keys:
            spellings.setdefault(header.tidy(key).casefold(), []).append(key)
        columns: dict[str, Cells] = {}
        for first, *others in spellings.values():
            name = header.tidy(first) or header.unnamed(len(columns))
            header.refuse_reserved(name, self._paths[0])
            values = [row.get(first) for row in self._rows]
            for index, row in enumerate(self._rows) if others else ():
                present = [key for key in (first, *others) if key in row]
                if len(present) > 1:
                    path = self._paths[self._places[2 * index]]
                    raise LoadError(f"{path}: the keys {present[0]!r} and {present[1]!r} would name the same column.")
                values[index] = row[present[0]] if present else None
            columns[name] = _cells(values, self.options)
        return columns

    def _records(self, content: Content) -> Iterator[Record]:
        pieces = (piece.decode() for piece in content.text(self.options.encoding))
        text = next(pieces)
        while len(text) < 100 and (piece := next(pieces, None)) is not None:
            text += piece
        if not text.strip():
            raise LoadError(f"{content.path} is empty.")
        if self._has_a_record_per_line(text):
            return _lines(chain([text], pieces), content.path)
        return self._values(_Values(text, pieces, content.path), content.path)

    def _values(self, values: _Values, path: str) -> Iterator[Record]:
        key = self.options.array
        if key == "." or not values.is_at_object():
            return values.records()
        if key:
            return values.records_under(key)
        records = values.records()
        first = list(islice(records, 2))
        arrays = (name for name, each in first[0][2].items() if type(each) is list and {*map(type, each)} == {dict})
        if len(first) == 1 and (name := next(arrays, None)):
            raise LoadError(
                f"{path} is one object with an array of objects under {name!r}. Set format.array to {name} if those "
                "are the rows, or to '.' if the whole object is one row."
            )
        return chain(first, records)

    def _has_a_record_per_line(self, start: str) -> bool:
        return not re.match(r"\s*(\[\s*([{\]]|$)|\{\s*\n)", start)


class JsonReader(JsonLinesReader):
    def _has_a_record_per_line(self, start: str) -> bool:
        return False


def _lines(pieces: Iterator[str], path: str) -> Iterator[Record]:
    line, rest = 0, ""
    for piece in chain(pieces, "\n"):
        text = rest + piece
        end = len(text) - text.endswith("\r")
        *whole, rest = _LINE_END.split(text[:end]) if "\r" in text else text.split("\n")
        rest += text[end:]
        for each in whole:
            line += 1
            if each := each.strip(" \t\x1a\ufeff"):
                yield line, each, _parsed(each)
        if len(rest) > RECORD_BYTES:
            raise record_too_long(path, line + 1)


def _parsed(line: str) -> Any:
    try:
        value, end = _DECODER.raw_decode(line)
    except json.JSONDecodeError as error:
        return _Fault(f"it is not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})")
    except RecursionError:
        return _Fault(_TOO_DEEP)
    except _Fault as fault:
        return fault
    return value if line[end:] in ("", ",") else _Fault(f"it is not valid JSON (more follows at character {end + 1})")


class _Values:
    """The items of an array, or values that follow each other, read a piece at a time."""

    def __init__(self, text: str, more: Iterator[str], path: str) -> None:
        self._text, self._more, self._path = text, more, path
        self._at, self._line = 0, 1

    def records(self) -> Iterator[Record]:
        while ahead := self._peek():
            yield from self._items() if ahead == "[" else [self._value()]

    def is_at_object(self) -> bool:
        return self._peek() == "{"

    def records_under(self, key: str) -> Iterator[Record]:
        """The items of the array that the file's one object has under this key."""
        found = False
        for _ in self._members("}", "object"):
            name = self._value()[2]
            if self._peek() != ":":
                raise self._broken("a colon is missing", self._at)
            self._at += 1
            if self._peek() == "[" and name == key:
                found = True
                yield from self._items()
            else:
                self._value()
        if self._peek():
            raise self._broken("more follows the object", self._at)
        if not found:
            raise LoadError(f"{self._path} has no array under {key!r}. Correct format.array.")

    def _items(self) -> Iterator[Record]:
        return (self._value() for _ in self._members("]", "array"))

    def _members(self, closer: str, what: str) -> Iterator[None]:
        """From the opening bracket on, pauses at each member for it to be read."""
        self._at += 1
        while self._peek() != closer:
            yield
            if (ahead := self._peek()) == ",":
                self._at += 1
            elif ahead != closer:
                raise self._broken("a comma is missing" if ahead else f"the file ends inside the {what}", self._at)
        self._at += 1

    def _peek(self) -> str:
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Record:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not is_cut or not self._extend():
                    cause = "the file ends inside a record" if error.pos >= len(self._text) else error.msg
                    raise self._broken(cause.removesuffix(" starting at").removesuffix(" at"), error.pos) from None
            except (RecursionError, _Fault) as error:
                cause = str(error) if isinstance(error, _Fault) else _TOO_DEEP
                raise LoadError(f"{self._path}, line {self._line}: {cause}.") from None
            else:
                # A number may go on in the next piece.
                if type(value) is bytes and end > len(self._text) - 3 and self._extend():
                    continue
                record = self._line, self._text[self._at : end], value
                self._move(end)
                return record

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _extend(self) -> bool:
        if len(self._text) - self._at > RECORD_BYTES:
            raise record_too_long(self._path, self._line)
        piece = next(self._more, None)
        if piece is not None:
            self._text, self._at = self._text[self._at :] + piece, 0
        return piece is not None

    def _broken(self, cause: str, at: int) -> LoadError:
        self._move(at)
        return LoadError(f"{self._path}, line {self._line}: it is not valid JSON ({cause}).")


def _reason_against(text: str, value: Any) -> str | None:
    if type(value) is not dict:
        return str(value) if isinstance(value, _Fault) else "a record must be a JSON object"
    if len(text) > 2 * JSON_DEPTH and text.count("[") + text.count("{") > JSON_DEPTH:
        depth = 0
        for token in _STRING_OR_BRACKET.findall(text):
            depth += (token in "[{") - (token in "]}")
            if depth > JSON_DEPTH:
                return _TOO_DEEP
    if "\\u" in text and _SURROGATE.search(text) and re.search("[\ud800-\udfff]", _text(value)):
        return "a string has half of a Unicode character"
    return None


def _cells(values: list[Any], options: Format) -> Cells:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return Cells(pa.array(values, pa.string()), "string")
    if kinds == {bytes}:
        return Cells(pa.array(values, pa.string()), "plain")
    return spelled_cells(values, _text, (bytes,), options)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_text(key)}: {_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_text, value)) + "]"
    return _ENCODE(value)


_ENCODE = json.JSONEncoder(ensure_ascii=False).encode
