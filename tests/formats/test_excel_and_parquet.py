import io
import uuid
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from engine.formats import workbook as limits

# It is addressed to pandas.
pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")


def workbook(epoch=CALENDAR_WINDOWS_1900, cells=(), **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for place in cells:
            sheet[place] = 1
    book.save(file)
    return {"a.xlsx": file.getvalue()}


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_dates_are_dates_and_text_is_text(load, epoch):
    first = {
        "day": date(2026, 3, 4),
        "at": datetime(2026, 3, 4),
        "clock": time(9, 5),
        "zip": "501",
        "n": 19.9,
        "b": True,
    }
    second = first | {"at": datetime(2026, 3, 4, 10, 5, 1), "zip": "NA", "n": None}
    outcome = load(workbook(epoch, Data=[[*first], [*first.values()], [*second.values()]]))
    assert outcome.rows == [first | {"n": Decimal("19.9")}, second]


def test_odd_cells_arrive_as_they_show(load):
    rows = [
        ["mixed", "error", "span"],
        [1, 2, timedelta(hours=26)],
        [True, "#N/A", None],
        [0, 3, None],
        [False, 4, None],
    ]
    outcome = load(workbook(Data=rows))
    assert outcome.column("mixed") == ["1", "true", "0", "false"]
    assert (outcome.column("error"), outcome.column("span")[0]) == (["2", "#N/A", "3", "4"], "26:00:00")
    assert "has '#N/A' in it" in outcome.report.notes[0].text
    assert load(workbook(Data=rows), format={"null_values": ["#N/A"]}).column("error") == [2, None, 3, 4]


def test_an_error_cell_of_an_opendocument_sheet_is_its_text(load):
    cell = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'
    cells = cell.format("", "a"), cell.format(' office:string-value="" calcext:value-type="error"', "#DIV/0!")
    rows = "".join(f"<table:table-row>{each}</table:table-row>" for each in cells)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    assert load({"a.ods": file.getvalue()}).rows == [{"a": "#DIV/0!"}]


def test_a_title_and_margins_are_left_out_and_lines_are_the_sheets(load):
    rows = [[], [None, "Sales"], [], [None, "n", "t"], [None, 1, "x"], [], [None, "A17", "y"]]
    outcome = load(workbook(Data=rows), types={"n": "integer"}, max_rejects=1)
    assert (outcome.rows, outcome.report.rejects[0].line) == ([{"n": 1, "t": "x"}], 7)


def test_the_sheet_is_chosen_only_where_one_has_a_table(load, refusal):
    table = [["a", "b"], [1, 2]]
    assert load(workbook(Cover=[["Report"]], Empty=[], Data=table)).rows == [{"a": 1, "b": 2}]
    both = workbook(East=table, West=[["a", "b"], [3, 4]])
    assert "Set format.sheet to one of: East, West" in refusal(both)
    assert "has no sheet North" in refusal(both, format={"sheet": "North"})
    assert load(both, format={"sheet": "west"}).rows == [{"a": 3, "b": 4}]


def test_a_bad_workbook_is_named_with_the_cause(refusal, monkeypatch):
    whole = workbook(Data=[["a"], [1]])["a.xlsx"]
    for content in (whole[:-200], b"a,b\n1,2\n"):
        assert "a.xlsx is truncated, corrupt" in refusal({"a.xlsx": content})
    assert "formula in A2 has no saved result" in refusal(workbook(Data=[["a"], ["=1+1"]]))
    assert "a.xlsx is empty" in refusal(workbook(Data=[]))
    assert "limit of 20,000,000 cells" in refusal(workbook(cells=["XFD1048576"], Data=[["a"]]))
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1 << 20)
    file = io.BytesIO(whole)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * (2 << 20))
    assert "unpacks to more than the limit" in refusal({"a.xlsx": file.getvalue()})


def test_parquet_keeps_its_types(load):
    key = uuid.uuid4()
    columns = {
        "n": [2**63 - 1],
        "f": [0.1],
        "d": [Decimal("19.90")],
        "l": [[1, 2]],
        "b": [b"\0"],
        "day": ["2026-01-01"],
    }
    odd = {"k": pa.array([key.bytes], pa.uuid()), "c": pa.array(["007"]).dictionary_encode()}
    outcome = load({"a.parquet": parquet(**columns, **odd)})
    assert outcome.table.to_pydict() == columns | {"k": [str(key)], "c": ["007"]}
    assert (outcome.type("d"), outcome.type("c")) == (pa.decimal128(38, 2), pa.string())


def test_parquet_text_that_repeats_is_plain_text(load):
    values = ["a", None, "ü"] * 500
    outcome = load({"a.parquet": parquet(t=values, wide=pa.array(values, pa.large_string()))})
    assert outcome.table.equals(pa.table({"t": values, "wide": values}))


def test_parquet_files_widen_each_other(load):
    first = parquet(a=pa.array([1], pa.int8()), b=[Decimal("1.5")], c=[2**53 + 1], d=[1])
    second = parquet(a=[2**40], b=[Decimal("1.25")], c=[0.5], d=[Decimal("0.5")])
    assert load({"a.parquet": first, "b.parquet": second}).table.to_pydict() == {
        "a": [1, 2**40],
        "b": [Decimal("1.5"), Decimal("1.25")],
        "c": ["9007199254740993", "0.5"],
        "d": [1, Decimal("0.5")],
    }


def test_parquet_skips_the_columns_that_nothing_uses(load):
    files = {"a.parquet": parquet(a=[1], b=[2], c=[3])}
    assert load(files, used=frozenset({"x"}), renames={"B": "x"}).rows == [{"b": 2}]
    assert load(files, columns=["a"], filter="c > 1").rows == [{"a": 1, "c": 3}]


def test_parquet_with_no_rows_or_no_end(load, refusal):
    assert load({"a.parquet": parquet(a=pa.array([], pa.int32()))}).table.schema == pa.schema({"a": pa.int32()})
    assert "a.parquet is truncated, corrupt or not a Parquet file" in refusal({"a.parquet": parquet(a=[1])[:-9]})
    assert "a.csv is a Parquet file" in refusal({"a.csv": parquet(a=[1])})
