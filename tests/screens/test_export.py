import csv
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pytest
from django.utils import timezone

from tasks.ui import export

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "{=1+1}", "<r><f>1+1</f></r>", "https://example.com"]


def content(kind, columns, rows):
    return b"".join(export.download(kind, "rows", columns, rows).streaming_content)


def sheets(columns, rows):
    return openpyxl.load_workbook(io.BytesIO(content("xlsx", columns, rows))).worksheets


def test_no_csv_cell_begins_like_a_formula_and_numbers_stay_numbers():
    text = content("csv", ["=head"], [[value] for value in [*FORMULAS[:6], -5, Decimal("-1.50"), "-7"]])

    cells = [row[0] for row in csv.reader(io.StringIO(text.decode("utf-8-sig")))]
    assert cells == ["'=head", *(f"'{value}" for value in FORMULAS[:6]), "-5", "-1.50", "-7"]


def test_a_csv_tells_null_from_empty_text_and_is_read_while_it_is_sent():
    rows = iter([[None, ""]])
    response = export.download("csv", 'a"/b\n', ["a", "b"], rows)

    assert next(response.streaming_content) == b'\xef\xbb\xbf"a","b"\r\n'
    assert rows.__length_hint__() == 1
    assert next(response.streaming_content) == b',""\r\n'
    assert response["Content-Disposition"] == r'attachment; filename="a\"_b_.csv"'


def test_text_stays_the_same_text_in_excel():
    (sheet,) = sheets(["=head"], [[value] for value in FORMULAS])

    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(each, "s") for each in ["=head", *FORMULAS]]


def test_what_excel_would_round_is_written_as_text():
    values = [7, 2**63 - 1, Decimal("19.90"), Decimal("1.0000000000000001"), float("inf"), date(1800, 1, 2), True]
    with timezone.override("Europe/Berlin"):
        (sheet,) = sheets(["a"], [[value] for value in [*values, datetime(2026, 1, 1, 12, tzinfo=UTC)]])

    assert [cell.value for cell in sheet["A"][1:]] == [
        *(7, "9223372036854775807", 19.9, "1.0000000000000001", "inf", "1800-01-02", True),
        datetime(2026, 1, 1, 13),
    ]


def test_rows_past_a_sheet_go_on_to_the_next(monkeypatch):
    monkeypatch.setattr(export, "SHEET_ROWS", 3)

    assert [[cell.value for cell in sheet["A"]] for sheet in sheets(["n"], [[1], [2], [3]])] == [["n", 1, 2], ["n", 3]]


def test_a_text_too_long_for_excel_is_refused_rather_than_cut():
    with pytest.raises(export.TooLargeForExcel, match="Row 1 "):
        content("xlsx", ["a"], [["x" * 32_768]])
