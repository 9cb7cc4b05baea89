"""Finds the separator and the header of delimited text."""

import re
from dataclasses import dataclass
from itertools import islice

from engine.errors import LoadError
from engine.formats import header
from engine.formats.limits import check_columns
from engine.formats.options import Format
from engine.formats.records import Syntax, count_lines, syntax

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(rb'"?sep=([^"\r\n\0\x80-\xff])"?[,;\t]*(?:\r\n?|\n)')
_SAMPLE_BYTES = 256 << 10


@dataclass(frozen=True)
class Layout:
    """`names` has an entry for each value of a row. `header_line` is 0 where there is no header."""

    syntax: Syntax
    names: tuple[str, ...]
    header_line: int
    quotes_all: bool = False
    skips_text: bool = False


@dataclass(frozen=True)
class _Sample:
    syntax: Syntax
    records: list[re.Match[bytes]]
    rows: list[list[str]]

    def score(self) -> tuple[int, int]:
        """How many rows the separator splits alike, and into how many values."""
        split = [row for row, record in zip(self.rows, self.records, strict=True) if self.syntax.is_sound(record[1])]
        width = header.usual_width([row for row in split if len(row) > 1])
        return sum(len(row) == width for row in split), width


def find_layout(text: bytes, is_whole: bool, options: Format, path: str) -> tuple[Layout, int, bool]:
    """The layout, where the rows begin, and whether it holds for every file that begins with the same bytes."""
    start, delimiter = 0, options.delimiter
    if declared := _DECLARED.match(text):
        start, delimiter = declared.end(), delimiter or declared[1].decode()
    if options.header_row:
        start = sum(map(len, text.splitlines(keepends=True)[: options.header_row - 1]))
    sample = _best_sample(text, start, is_whole, delimiter, path)
    if not any(map(header.filled, sample.rows[: 1 if options.header_row else None])):
        where = f"has no names on line {options.header_row}. Correct format.header_row" if options.header_row else ""
        raise LoadError(f"{path} {where or 'is empty'}.")
    if options.header_row == 0:
        width = header.usual_width(sample.rows)
        check_columns(path, width)
        return Layout(sample.syntax, tuple(map(header.unnamed, range(width))), 0), start, False
    index = 0 if options.header_row else header.find_header(sample.rows)
    record = sample.records[index]
    line = count_lines(text[: record.start()]) + 1
    cells = sample.syntax.cells(record[1])
    if len(cells) > 1 and all(cell.startswith(b" ") for cell in cells[1:]) and not cells[0].endswith(b" "):
        sample = _sample(text, record.start(), is_whole, syntax(sample.syntax.delimiter, True))
        index, record = 0, sample.records[0]
    if not sample.syntax.is_sound(record[1]):
        raise LoadError(f"{path}, line {line}: a quote in the header is not closed. Correct it, or format.delimiter.")
    if not options.header_row:
        _refuse_json(record[1], options, path)
        header.require_names(sample.rows[index:], path, line)
    names = header.column_names(sample.rows[index], f"{path}, line {line}")
    below = [row for row in sample.rows[index + 1 :] if header.filled(row)]
    fitted = _with_trailing_separator(names, below)
    skips_text = not options.header_row and any(map(header.filled, sample.rows[:index]))
    layout = Layout(sample.syntax, tuple(fitted), line, cells[-1].startswith(b'"') and cells[0][:1] == b'"', skips_text)
    return layout, record.end(), bool(below) and fitted == names and record[0].endswith(b"\n")


def _sample(text: bytes, start: int, is_whole: bool, chosen: Syntax) -> _Sample:
    records: list[re.Match[bytes]] = []
    for record in islice(chosen.record.finditer(text, start), header.SAMPLE_ROWS):
        if records and (record.end() - start > _SAMPLE_BYTES or (record.end() == len(text) and not is_whole)):
            break
        records.append(record)
    return _Sample(chosen, records, [chosen.values(record[1]) for record in records])


def _best_sample(text: bytes, start: int, is_whole: bool, delimiter: str | None, path: str) -> _Sample:
    head = text[start : start + _SAMPLE_BYTES]
    separators = delimiter or [each for each in _SEPARATORS if each.encode() in head] or ","
    if b'"' not in head and b"\n" not in head and b"\r" not in head:
        check_columns(path, max(text.count(each.encode(), start, start + _SAMPLE_BYTES) for each in separators))
    samples = [_sample(text, start, is_whole, syntax(each)) for each in separators]
    if delimiter:
        return samples[0]
    # A separator that is only ever among the values, and never in the header, separates nothing.
    scored = [(each.score(), each) for each in samples if any(map(header.filled, each.rows)) and _splits_header(each)]
    scored.sort(key=lambda pair: pair[0], reverse=True)
    if not scored:
        return _sample(text, start, is_whole, syntax(","))
    if len(scored) > 1 and scored[0][0] == scored[1][0]:
        first, second = (each.syntax.delimiter for _, each in scored[:2])
        raise LoadError(f"{path} could be separated by {first!r} or by {second!r}. Set format.delimiter.")
    return scored[0][1]


def _splits_header(sample: _Sample) -> bool:
    return len(sample.rows[header.find_header(sample.rows)]) > 1 or _has_a_table_below(sample)


def _has_a_table_below(sample: _Sample) -> bool:
    """Then the first line may be a title, and reading all as one column would be a guess."""
    return len(sample.rows) > 2 and header.usual_width(sample.rows) > 2


def _with_trailing_separator(names: list[str], rows: list[list[str]]) -> list[str]:
    """Some programs end each row with a separator but not the header, or the reverse."""
    if rows and all(len(row) == len(names) + 1 and not row[-1] for row in rows):
        return [*names, ""]
    if rows and not names[-1] and all(len(row) == len(names) - 1 for row in rows):
        return names[:-1]
    return names


def _refuse_json(first: bytes, options: Format, path: str) -> None:
    if options.kind is None and re.match(rb'\s*(\[\s*)?\{\s*"|\s*[\[{]\s*$', first):
        raise LoadError(f"{path} holds JSON, not delimited text. Correct its name, or set format.kind to json.")
