"""One workbook and one JSON Lines file, as people, Windows and spreadsheets save them again."""

import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904

ROWS = [
    {"id": 1, "name": "Größe", "zip": "00501", "price": Decimal("1219.9"), "day": date(2026, 12, 31)},
    {"id": 2, "name": "NA", "zip": "10115", "price": Decimal("-5.25"), "day": date(2026, 3, 4)},
]
HEADER = [*ROWS[0]]
CELLS = [[*row.values()] for row in ROWS]


def edited(edit=lambda sheet: None, rows=(HEADER, *CELLS)):
    book, file = openpyxl.Workbook(), io.BytesIO()
    sheet = book.active
    for row in rows:
        sheet.append(row)
    edit(sheet)
    book.save(file)
    return file.getvalue()


def written(options=None, write=lambda sheet: None):
    """By a second library, which can save a formula's result."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"} | (options or {})) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER, *CELLS]):
            sheet.write_row(number, 0, row)
        write(sheet)
    return file.getvalue()


def shown_as(column, number_format):
    def edit(sheet):
        for cell in sheet[column][1:]:
            cell.number_format = number_format

    return edit


def with_days(*days):
    return edited(rows=[HEADER, *([*row[:-1], day] for row, day in zip(CELLS, days, strict=True))])


def hide(sheet):
    sheet.auto_filter.ref = "A1:E3"
    sheet.row_dimensions[2].hidden = sheet.column_dimensions["C"].hidden = True


WORKBOOKS = {
    "as it is": edited,
    "shared strings": written,
    "inline strings": lambda: written({"constant_memory": True}),
    "1904 dates": lambda: edited(lambda sheet: setattr(sheet.parent, "epoch", CALENDAR_MAC_1904)),
    "a formula": lambda: written(write=lambda sheet: sheet.write_formula("A3", "=A2+1", None, 2)),
    "a formula that gives text": lambda: written(
        write=lambda sheet: sheet.write_formula("C2", '="00"&501', None, "00501")
    ),
    "a comment": lambda: written(write=lambda sheet: sheet.write_comment("B2", "check")),
    "as a table": lambda: written(
        write=lambda sheet: sheet.add_table("A1:E3", {"columns": [{"header": name} for name in HEADER]})
    ),
    "prices shown rounded": lambda: edited(shown_as("D", '#,##0 "€";[Red](#,##0)')),
    "dates shown by name": lambda: edited(shown_as("E", "[$-407]dddd, d. mmmm yyyy")),
    "dates with midnight": lambda: with_days(datetime(2026, 12, 31), datetime(2026, 3, 4)),
    "filtered and hidden": lambda: edited(hide),
    "formatted empty cells": lambda: edited(lambda sheet: setattr(sheet["H40"], "number_format", "0.00")),
    "a merged title": lambda: edited(lambda sheet: sheet.merge_cells("A1:E1"), [["Sales"], [], HEADER, *CELLS]),
    "margins": lambda: edited(lambda sheet: sheet.move_range("A1:E3", rows=3, cols=2)),
    "blank rows": lambda: edited(rows=[HEADER, [], CELLS[0], [], [], CELLS[1]]),
    "columns in another order": lambda: edited(rows=[row[::-1] for row in (HEADER, *CELLS)]),
    "an empty first sheet": lambda: edited(lambda sheet: sheet.parent.create_sheet("Empty", 0)),
}

RECORDS = [row | {"price": float(row["price"]), "day": row["day"].isoformat()} for row in ROWS]


def lines(records=RECORDS, **options):
    return "".join(json.dumps(record, **{"ensure_ascii": False} | options) + "\n" for record in records)


JSON_LINES = {
    "as it is": lines(),
    "windows": lines().replace("\n", "\r\n"),
    "windows with an end mark": lines().replace("\n", "\r\n") + "\x1a",
    "old mac": lines().replace("\n", "\r"),
    "byte-order mark": "\ufeff" + lines(),
    "joined files with marks": "\ufeff" + lines().replace("\n", "\n\ufeff", 1),
    "no last line end": lines().strip(),
    "blank lines": "\n" + lines().replace("\n", "\n \t\n\n"),
    "indented": "  " + lines().replace("\n", " \n\t"),
    "compact": lines(separators=(",", ":")),
    "escaped": lines(ensure_ascii=True),
    "keys in another order": lines([RECORDS[0], dict(reversed(RECORDS[1].items()))]),
    "exponents": lines().replace("1219.9", "1.2199E+3"),
    "pretty-printed": lines(indent=2),
    "as an array": json.dumps(RECORDS, indent=2),
    "gzip": gzip.compress(lines().encode()),
}


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
@pytest.mark.parametrize("save", WORKBOOKS.values(), ids=WORKBOOKS)
def test_a_workbook_as_people_save_it_gives_the_clean_rows(load, save):
    assert load({"a.xlsx": save()}).rows == ROWS


@pytest.mark.parametrize("content", JSON_LINES.values(), ids=JSON_LINES)
def test_json_lines_as_people_save_them_give_the_clean_rows(load, content):
    assert load({"a.jsonl": content}).rows == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_json_lines_in_another_encoding_name_the_file_and_the_setting_that_loads_them(load, refusal, encoding):
    files = {"a.jsonl": lines().encode(encoding)}

    assert all(part in refusal(files) for part in ("a.jsonl", "format.encoding"))
    assert load(files, format={"encoding": encoding}).rows == ROWS
