"""Rows as a CSV or Excel download, in bounded memory. No cell becomes a formula."""

import csv
import io
import json
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import batched
from typing import Any

from django.http import FileResponse, Http404, HttpResponseBase, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

type Rows = Iterable[Sequence[Any]]

FORMATS = ("csv", "xlsx")
# Excel's own limits.
SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS, EXACT_DIGITS = 1_048_576, 16_384, 32_767, 15
FIRST_DATE, LAST_TIME = date(1900, 3, 1), datetime(9999, 12, 31, 23, 59, 59)

_FORMULA = re.compile(r"[\t\r\n]|[\s\0]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?")


class TooLargeForExcel(Exception):
    """The message says what does not fit."""


def download(kind: str | None, name: str, columns: Sequence[str], rows: Rows) -> HttpResponseBase:
    """`kind` is "csv" or "xlsx", and `name` the file's name without it. A CSV reads `rows` while it is being sent."""
    if kind not in FORMATS:
        raise Http404
    filename = re.sub(r"[\x00-\x1f\x7f/\\]", "_", f"{name}.{kind}")
    if kind == "xlsx":
        return FileResponse(_workbook(columns, rows), as_attachment=True, filename=filename)
    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    lines = _csv(columns, rows, timezone.get_current_timezone())
    return StreamingHttpResponse(lines, content_type="text/csv; charset=utf-8", headers=headers)


def _plain(value: Any, zone: Any) -> Any:
    """What neither format has a cell for becomes text, and a time is the user's."""
    match value:
        case datetime() if value.tzinfo and 1 < value.year < 9999:
            return value.astimezone(zone)
        case timedelta():
            return value.total_seconds()
        case bytes():
            return f"0x{value.hex()}"
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
        case None | int() | float() | Decimal() | date():
            return value
    return str(value)


def _csv(columns: Sequence[str], rows: Rows, zone: Any) -> Iterator[str]:
    # Without the byte order mark, Excel reads the file in the machine's code page.
    yield "\ufeff" + _lines([columns], zone)
    for some in batched(rows, 2000, strict=False):
        yield _lines(some, zone)


def _lines(rows: Rows, zone: Any) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_STRINGS).writerows([_defused(_plain(v, zone)) for v in row] for row in rows)
    return text.getvalue()


def _defused(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def _workbook(columns: Sequence[str], rows: Rows) -> Any:
    import xlsxwriter

    if len(columns) > SHEET_COLUMNS:
        raise TooLargeForExcel(f"Excel holds at most {SHEET_COLUMNS:,} columns. Download CSV instead.")
    file = tempfile.TemporaryFile()  # noqa: SIM115  The response closes it.
    zone = timezone.get_current_timezone()
    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "remove_timezone": True, "tmpdir": scratch, "use_zip64": True}
        with xlsxwriter.Workbook(file, options) as book:
            styles: dict[type, Any] = {
                date: book.add_format({"num_format": "yyyy-mm-dd"}),
                datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            }
            sheet, line = _sheet(book, columns), 1
            for row in rows:
                if line == SHEET_ROWS:
                    sheet, line = _sheet(book, columns), 1
                for index, value in enumerate(row):
                    _write(sheet, line, index, _plain(value, zone), styles)
                line += 1
    file.seek(0)
    return file


def _sheet(book: Any, columns: Sequence[str]) -> Any:
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, max(len(columns) - 1, 0), 20)
    sheet.set_row(0, None, book.add_format({"bold": True}))
    for index, column in enumerate(columns):
        _write_text(sheet, 0, index, column)
    return sheet


def _write(sheet: Any, line: int, index: int, value: Any, styles: dict[type, Any]) -> None:
    """A value that Excel would round or cannot hold is written as text."""
    match value:
        case None:
            pass
        case bool():
            sheet.write_boolean(line, index, value)
        case float() if math.isfinite(value) and float(f"{value:.16G}") == value:
            sheet.write_number(line, index, value)
        case int() | Decimal() if math.isfinite(value) and Decimal(f"{float(value):.{EXACT_DIGITS}g}") == value:
            sheet.write_number(line, index, float(value))
        case datetime() if value.date() >= FIRST_DATE and value.replace(tzinfo=None) <= LAST_TIME:
            sheet.write_datetime(line, index, value, styles[datetime])
        case date() if not isinstance(value, datetime) and value >= FIRST_DATE:
            sheet.write_datetime(line, index, value, styles[date])
        case _:
            _write_text(sheet, line, index, str(value))


def _write_text(sheet: Any, line: int, index: int, text: str) -> None:
    if len(text) > CELL_CHARACTERS:
        raise TooLargeForExcel(
            f"Row {line:,} has a text longer than the {CELL_CHARACTERS:,} characters of an Excel cell. "
            "Download CSV instead."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such a text for its own markup, and would copy it into the sheet unescaped.
        sheet.write_rich_string(line, index, text[0], text[1], text[2:])
    else:
        sheet.write_string(line, index, text)
