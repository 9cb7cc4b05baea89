"""CSV and its kin."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from engine.document import MAX_REJECTS
from engine.errors import LoadError
from engine.events import Reject
from engine.formats import header
from engine.formats.chunk import Cells, Chunk, Reader
from engine.formats.content import Content
from engine.formats.layout import Layout, find_layout
from engine.formats.limits import BLOCK_BYTES, RECORD_BYTES, record_too_long
from engine.formats.options import Format
from engine.formats.records import BrokenRecord, Syntax, count_lines
from engine.words import plural

_MAY_BE_TOTAL = re.compile(rb'[\s,;|"]*+(?:grand|sub|total|sum|gesamt)', re.IGNORECASE)
_NARROW = 16
_MOST_CELLS = 4_000_000
_HEAD_BYTES = 64 << 10
# Arrow skips this at the start of what it is given, where it is part of a value.
_BOM = "\ufeff".encode()


class _Part(NamedTuple):
    path: str
    first_record: int
    text: bytes


class DelimitedReader(Reader):
    def __init__(self, options: Format) -> None:
        super().__init__(options)
        self._last: tuple[bytes, Layout] | None = None
        self._layout: Layout | None = None
        self._held: list[_Part] = []
        self._held_bytes = 0

    def read(self, content: Content) -> Iterator[Chunk]:
        layout, _, blocks = self._open(content)
        if layout is not self._layout:
            if layout != self._layout:
                yield from self.flush()
            self._layout = layout
        record = 0
        try:
            if self.options.skip_footer:
                blocks = _without_footer(blocks, layout.syntax, self.options.skip_footer)
            if len(layout.names) > _NARROW:
                blocks = _with_few_cells(blocks, layout)
            for text, is_last in blocks:
                if not is_last:
                    yield from self.flush()
                    chunk, count = _parse([_Part(content.path, record, text)], layout)
                    record += count
                    yield chunk
                    continue
                if self.options.skip_footer is None:
                    _refuse_footer(text, layout.syntax, content.path)
                self._held.append(_Part(content.path, record, text))
                self._held_bytes += _weight(text, layout)
        except BrokenRecord as broken:
            raise self._explained(broken, content) from None
        if self._held_bytes >= BLOCK_BYTES:
            yield from self.flush()

    def flush(self) -> Iterator[Chunk]:
        if self._held and self._layout:
            parts, self._held, self._held_bytes = self._held, [], 0
            yield _parse(parts, self._layout)[0]

    def lines(self, content: Content, records: Collection[int]) -> dict[int, int]:
        layout, head, blocks = self._open(content)
        found, number, line = {}, 0, count_lines(head) + 1
        wanted, last = set(records), max(records)
        for text, _ in blocks:
            for record in layout.syntax.record.finditer(text):
                if number in wanted:
                    found[number] = line
                if number == last:
                    return found
                number, line = number + 1, line + count_lines(record[0])
        return found

    def _open(self, content: Content) -> tuple[Layout, bytes, Iterator[tuple[bytes, bool]]]:
        pieces = content.text(self.options.encoding)
        text = next(pieces)
        if self._last and text.startswith(self._last[0]):
            head, layout = self._last
        else:
            is_whole = False
            while not is_whole and (len(text) < _HEAD_BYTES or not count_lines(text)):
                if len(text) > RECORD_BYTES:
                    raise record_too_long(content.path, 1)
                piece = next(pieces, None)
                text, is_whole = text + (piece or b""), piece is None
            layout, start, holds = find_layout(text, is_whole, self.options, content.path)
            head = text[:start]
            self._last = (head, layout) if holds else None
            self.found = {"delimiter": layout.syntax.delimiter, "header_row": layout.header_line}
        return layout, head, layout.syntax.blocks(text[len(head) :], pieces, len(head))

    def _explained(self, broken: BrokenRecord, content: Content) -> LoadError:
        line, left, before = 1, broken.offset, b""
        with content.again() as again:
            for piece in again.text(self.options.encoding):
                line += count_lines(piece[:left]) - (before == b"\r" and piece[:1] == b"\n")
                left, before = left - len(piece), piece[-1:]
                if left <= 0:
                    break
        if broken.reason is None:
            return record_too_long(content.path, line)
        return LoadError(f"{content.path}, line {line}: {broken.reason}.")


def _without_footer(blocks: Iterator[tuple[bytes, bool]], syntax: Syntax, rows: int) -> Iterator[tuple[bytes, bool]]:
    footer = b""
    for block, is_last in blocks:
        text = footer + block
        last = deque((each.start() for each in syntax.record.finditer(text) if not syntax.is_blank(each[1])), rows)
        end = last[0] if len(last) == rows else 0
        footer = text[end:] if last else b""
        yield text[:end], is_last


def _weight(text: bytes, layout: Layout) -> int:
    """A blank line takes one byte in the file, and a cell for each column once it is parsed."""
    return max(len(text), count_lines(text) * len(layout.names)) if len(layout.names) > _NARROW else len(text)


def _with_few_cells(blocks: Iterator[tuple[bytes, bool]], layout: Layout) -> Iterator[tuple[bytes, bool]]:
    for text, is_last in blocks:
        start, rows = 0, _MOST_CELLS // len(layout.names)
        if count_lines(text) > rows:
            for record in islice(layout.syntax.record.finditer(text), rows, None, rows):
                yield text[start : record.start()], False
                start = record.start()
        yield text[start:], is_last


def _refuse_footer(text: bytes, syntax: Syntax, path: str) -> None:
    start = text.rfind(b"\n", 0, -1) + 1
    if _MAY_BE_TOTAL.match(text, start) or text[start:].rstrip(b"\r\n").endswith(syntax.delimiter.encode() * 2):
        last = text[-_HEAD_BYTES:].splitlines()[-header.FOOTER_ROWS :]
        header.refuse_footer([*map(syntax.values, last)], path)


@cache
def _conversion(width: int) -> tuple[list[str], csv.ConvertOptions]:
    names = [str(index) for index in range(width)]
    return names, csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
        check_utf8=False,
    )


def _split(text: bytes, layout: Layout) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """Every record becomes a row or an invalid one, so that their numbers can be told."""
    names, conversion = _conversion(len(layout.names))
    ragged = []

    def set_aside(row: csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    if not text:
        return pa.table(dict.fromkeys(names, pa.array([], pa.string()))), []
    text = _BOM + text if text.startswith(_BOM) else text
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1)
    parsing = csv.ParseOptions(
        delimiter=layout.syntax.delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    return csv.read_csv(
        pa.BufferReader(text), read_options=reading, parse_options=parsing, convert_options=conversion
    ), ragged


def _parse(parts: list[_Part], layout: Layout) -> tuple[Chunk, int]:
    syntax = layout.syntax
    table, ragged = _split(syntax.without_gaps(b"".join([part.text for part in parts])), layout)
    total = len(table) + len(ragged)
    counts = [total] if len(parts) == 1 else [count_lines(part.text) for part in parts]
    if sum(counts) != total:
        counts = [len(syntax.record.findall(part.text)) for part in parts]
    starts = np.cumsum(counts) - counts - [part.first_record for part in parts]
    chunk = Chunk(
        {},
        [part.path for part in parts],
        np.repeat(np.arange(len(parts)), counts),
        np.arange(total) - np.repeat(starts, counts),
        header=tuple(filter(None, layout.names)),
        quotes_all=layout.quotes_all,
        comma_separated=syntax.delimiter == ",",
    )
    if ragged:
        faulty = (row for row in ragged if not syntax.is_blank(row.text.encode()))
        chunk.rejects = [_reject(row, chunk) for row in islice(faulty, MAX_REJECTS + 1)]
        chunk.keep(~np.isin(np.arange(total), [row.number - 1 for row in ragged]))
    for index, (name, column) in enumerate(zip(layout.names, table.columns, strict=True)):
        if name or pc.max(pc.binary_length(column)).as_py():
            values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            chunk.columns[name or header.unnamed(index)] = Cells(values)
    if layout.skips_text and parts[0].first_record == 0:
        chunk.notes.append(header.note_on_title(layout.header_line))
    if len(chunk.columns) > 1:
        header.drop_filler(chunk)
    return chunk, total


def _reject(row: csv.InvalidRow, chunk: Chunk) -> Reject:
    path, record = chunk.place(row.number - 1)
    reason = f"the row has {plural(row.actual_columns, 'value')}, not {row.expected_columns}"
    if record < 3:
        reason += "; if the file is right, set format.delimiter or format.header_row"
    elif row.actual_columns == 1:
        reason += "; if it is a note at the end, set format.skip_footer"
    return Reject(reason=reason, file=path, record=record, row=row.text)
