import gzip
import json
from datetime import date
from decimal import Decimal

import pytest

from engine import marks
from engine.formats import delimited
from engine.formats.read import content_hash
from engine.text import as_text
from tests.formats.reading import local

CLEAN = "id,name,price,day\n1,Axe,1219.90,2026-12-31\n2,Box,-5.00,2026-03-04\n"
ROWS = [
    {"id": 1, "name": "Axe", "price": Decimal("1219.90"), "day": date(2026, 12, 31)},
    {"id": 2, "name": "Box", "price": Decimal("-5.00"), "day": date(2026, 3, 4)},
]
SAVED_AGAIN = {
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n") + "\x1a",
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Sales, December\n\n" + CLEAN,
    "padded title": "Sales,,,\nExported:,2026-12-31,,\n" + CLEAN,
    "comment": "# made, as ever, by hand\n" + CLEAN,
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "space after separator": CLEAN.replace(",", ", ").replace("Axe", '"Axe"'),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "joined files with marks": "\ufeff" + CLEAN.replace("\n2", "\n\ufeffid,name,price,day\n2"),
    "joined files with marks and quotes": CLEAN.replace("\n2", '\n\ufeff"id","name","price","day"\n2'),
    "joined files": CLEAN.replace("\n2", "\nid,name,price,day\n2"),
    "thousands": CLEAN.replace("1219.90", '"1,219.90"').replace("-5.00", "(5.00)"),
    "german": "id;name;price;day\n1;Axe;1.219,90;31.12.2026\n2;Box;5,00-;04.03.2026\n",
    "american": CLEAN.replace("2026-12-31", "12/31/2026").replace("2026-03-04", "3/4/2026"),
    "month names": CLEAN.replace("2026-12-31", "31 Dec 2026").replace("2026-03-04", '"March 4, 2026"'),
}


@pytest.mark.parametrize("text", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_a_file_as_people_save_it_gives_the_clean_rows(load, text):
    assert load(text).rows == ROWS


def test_csv_spectrum_loads_to_its_expected_values(load, shared_data):
    spectrum = sorted((shared_data / "csv-spectrum").glob("*.csv"))
    assert len(spectrum) == 11
    for path in spectrum:
        # Git has turned the line ends of the Windows files into Unix ones, though not in their expected values.
        text = path.read_text().replace("\n", "\r\n") if "crlf" in path.name else path.read_bytes()
        table = load(text).table
        columns = [as_text(column.combine_chunks()).to_pylist() for column in table.columns]
        rows = [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]
        assert rows == json.loads(path.with_suffix(".json").read_bytes()), path.name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n1,"x\ny"\n2,"open\n3,z\n', "a.csv, line 4: a quote opens a value and is never closed"),
        ('a,b\n1,"open\n2,"shut"\n', "a.csv, line 2: a quoted value is not closed"),
        ('a,b\n1,"Big" Joe\n', "a.csv, line 2: a quoted value is not closed, or has a quote inside"),
        ('a,b\n1,"x\ny"\n\n2\n3,z\n', "a.csv, line 5: the row has 1 value, not 2"),
        ("a,b\n1,2,3\n4,5,6\n", "a.csv, line 2: the row has 3 values, not 2"),
        ("name\nSmith, Jo\nDoe, Al\n", "a.csv, line 2: the row has 2 values, not 1"),
        ("Title\n\nid,x,ID\n1,2,3\n", "a.csv, line 3: two columns are named ID"),
        ("1,Axe\n2,Box\n", "format.header_row"),
        ("Author,Axe,\n\nid,name,price\n1,x,2\n", "line 1: it leaves columns without a name"),
        ("name,,city\n\nAnn,x,Köln\n", "format.header_row"),
        ("a,b|c\n1,2|3\n", "format.delimiter"),
        ("a,b\nx,1\nTotal,1\n", "format.skip_footer"),
        ("a,_source_file\n1,2\n", "reserved"),
        ("", "a.csv is empty"),
        ("\n\n", "a.csv is empty"),
        ("a\nKöln\n".encode("cp1252"), "a.csv is not utf-8 text, near 'a\\nK\\xf6ln\\n'. Set format.encoding"),
        ("a\n1\n".encode("utf-16-le"), "format.encoding"),
        ("t,length\ns,m\n1,2.5\n", "a.csv: the row under the header has 's', 'm' above numbers"),
        ("item,price\n,EUR\npen,2.5\n", "Set format.units_row"),
        ("a,b,c\nx,1,2\n,,\nSource: SAP,,\n", "a note, from 'Source: SAP' on. Set format.skip_footer to 1"),
        ("a;b;c\nx;1;2\nSumme;;2,00 €\n;;\nStand: Mai;;\n", "from 'Summe' on. Set format.skip_footer to 2"),
        ("a\nö".encode()[:-1], "format.encoding"),
        (b"PK\x03\x04\x14\x00", "a.csv is a workbook or a zip archive"),
        ('{"a": 1}\n{"a": 2}\n', "a.csv holds JSON"),
        (gzip.compress(CLEAN.encode())[:-9], "a.csv is a truncated or corrupt gzip file"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(refusal, text, message):
    assert message in refusal(text)


def test_limits(refusal):
    assert "limit of 2,000" in refusal(",".join(f"c{number}" for number in range(2001)) + "\n")
    for start in (b"", b'a,b\n1,"'):
        assert "limit of 16 MB" in refusal({"a.csv.gz": gzip.compress(start + b"x" * (20 << 20), 1)})


def test_blank_lines_under_a_wide_header_take_little_memory(load, monkeypatch):
    monkeypatch.setattr(delimited, "_MOST_CELLS", 200)
    row = ",".join("1" * 20)
    outcome = load(",".join(f"c{n}" for n in range(20)) + f"\n{row}\n" + "\n" * 35 + f"{row}\n")
    assert (outcome.column(marks.RECORD), len(outcome.marked.to_batches())) == ([0, 36], 2)


def test_settings_settle_what_the_file_cannot(load):
    text = "Bericht\nerstellt;heute\nOrt;Wert;Tag\nKöln;1.234;03.04.26\nBonn;k.A.;04.04.26\nSumme;1.234;\n"
    options = {"encoding": "cp1252", "header_row": 3, "skip_footer": 1, "thousands": ".", "null_values": ["k.A."]}
    assert load(text.encode("cp1252"), format=options | {"date_format": "%d.%m.%y"}).rows == [
        {"Ort": "Köln", "Wert": 1234, "Tag": date(2026, 4, 3)},
        {"Ort": "Bonn", "Wert": None, "Tag": date(2026, 4, 4)},
    ]
    assert load("1,Axe\n", format={"header_row": 0}).rows == [{"column_1": 1, "column_2": "Axe"}]
    assert load("a,b\nTotal,1\n", format={"skip_footer": 0}).rows == [{"a": "Total", "b": 1}]
    assert load(CLEAN.encode("utf-16"), format={"encoding": "utf-16"}).rows == ROWS


def test_a_units_row_is_left_out_of_the_files_that_have_one(load):
    files = {"a.csv": "t,length\ns,m\n1,2\n", "b.csv": "t,length\n3,4\n"}
    assert load(files, format={"units_row": True}).column("t") == [1, 3]
    assert load(files, format={"units_row": False}).column("t") == ["s", "1", "3"]
    assert load("item,code,a,b\npen,A17,NA,n/a\nink,2,3,4\n").column("code") == ["A17", "2"]


def test_earlier_runs_that_disagree_do_not_settle_a_date(load, refusal):
    known = None
    for day in ("13/04/2026", "04/14/2026", "15/04/2026"):
        known = load(f"day\n{day}\n", known=known).read.learned
    assert "Set format.date_format" in refusal("day\n04/05/2026\n", known=known)


def test_a_type_for_a_misspelled_column_is_warned_of(load):
    [note] = load("account\n1\n", types={"acount": "text"}).report.notes
    assert note.warning
    assert "acount" in note.text


def test_columns_without_a_name_are_kept_if_they_have_values(load):
    outcome = load("Title,,,,\nid,name,price,,\n1,x,2,,\n2,y,3,,check this\n")
    assert outcome.rows[1] == {"id": 2, "name": "y", "price": 3, "column_5": "check this"}
    assert load(",a\n0,x\n").rows == [{"column_1": 0, "a": "x"}]
    assert load("land,2025,2026\nx,1,2\n").rows == [{"land": "x", "2025": 1, "2026": 2}]


def test_a_lone_header_gives_columns_and_no_rows(load):
    outcome = load("a,b")
    assert (outcome.table.column_names, outcome.rows, outcome.read.files["a.csv"].rows) == (["a", "b"], [], 0)


def test_a_blank_line_in_a_single_column_is_null(load):
    assert load("a\n1\n\n3\n\n").column("a") == [1, None, 3]


def test_small_files_share_a_batch_and_keep_their_own_rows(load, tmp_path):
    files = {
        "a.csv": "n,t\n1,x\n",
        "b.csv": 'n,t\n2,"y\nz"\n\n3,z',
        "c.csv": "n,t\n",
        "d.csv.gz": gzip.compress(b"n,t\n4,\n"),
    }
    outcome = load(files)
    assert len(outcome.marked.to_batches()) == 1
    assert outcome.column(marks.SOURCE_FILE) == ["a.csv", "b.csv", "b.csv", "d.csv.gz"]
    assert [read.rows for read in outcome.read.files.values()] == [1, 2, 0, 1]
    folder = local(tmp_path)
    assert [read.hash for read in outcome.read.files.values()] == [content_hash(folder, f) for f in folder.files("*")]


def test_columns_are_matched_by_name(load):
    outcome = load({"a.csv": "id,Name\n1,x\n", "b.csv": "NAME;ID;new\ny;2;7\n"})
    assert outcome.rows == [{"id": 1, "Name": "x", "new": None}, {"id": 2, "Name": "y", "new": 7}]
    assert load("NAME,ID\nz,3\n", known=outcome.read.learned).rows == [{"Name": "z", "id": 3}]


def test_a_rename_between_two_files_is_asked_about(load, refusal):
    files = {"a.csv": "id,Security\n1,x\n", "b.csv": "id,Company\n2,y\n"}
    assert "renames: {Company: Security}" in refusal(files)
    assert load(files, renames={"Company": "Security"}).column("Security") == ["x", "y"]


def test_rejects_carry_file_line_column_value_and_reason(load):
    files = {"a.csv": "n,t\n1,x\n", "b.csv": 'n,t\n2,"y\nz"\nA17,z\n3\n4,w\n'}
    outcome = load(files, types={"n": "integer"}, max_rejects=2)
    assert outcome.column("n") == [1, 2, 4]
    misfit, short = outcome.report.rejects
    assert str(misfit) == "b.csv, line 4, column n, value 'A17': it cannot be read as integer"
    assert (short.file, short.line, short.row) == ("b.csv", 5, "3")
    assert outcome.read.files["b.csv"].rows == 2
