import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from engine.document import Document
from engine.formats.read import describe
from tests.formats.reading import local


def column_of(*values):
    return "k;v\n" + "".join(f"x;{value}\n" for value in values)


def test_each_value_arrives_as_written(load):
    outcome = load('a,b,c,d,e,f\n00501,19.90,12345678901234567890,NA,"",\n')
    assert [*outcome.rows[0].values()] == ["00501", Decimal("19.90"), Decimal(12345678901234567890), "NA", "", None]
    assert (outcome.type("b"), outcome.type("f")) == (pa.decimal128(38, 2), pa.null())


@pytest.mark.parametrize(
    "values",
    [
        *(("1", odd) for odd in ("007", "-07", "0x1F", "+49301234", "2E5", "NaN", "(1)", "9" * 39, "１２", "1e-300")),
        ("1.5", "2,5"),
        ("9" * 30, "0." + "1" * 10),
        ("192.168.100.200", "10.100.100.100"),
        ("555 123 456",),
        ("31/12/2026", "12/31/2026"),
        *(("2026-01-01", odd) for odd in ("2026-02-30", "0000-01-01", "2026-01-01T10:00Z", "20260101")),
        ("2026-01-01 10:00:00", "2026-01-01 10:00:00.123456789"),
        ("true", "1"),
        ("1.2.10",),
    ],
)
def test_what_no_type_holds_unchanged_is_text(load, tiny_blocks, values):
    values = [values[0]] * 9 + [*values]
    assert load(column_of(*values)).column("v") == values


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (("-9223372036854775808", " 7 "), [-(2**63), 7]),
        (("1,234,567", "1,234"), [1234567, 1234]),
        (("1.234", "5,5"), [1234, Decimal("5.5")]),
        (("1.234", "0.500"), [Decimal("1.234"), Decimal("0.5")]),
        (("1\u00a0234,5", "\u22123"), [Decimal("1234.5"), -3]),
        (("1.5E-07", "2e+3", "-.5"), [Decimal("0.00000015"), 2000, Decimal("-0.5")]),
        (("15 Jan 2026",), [date(2026, 1, 15)]),
        (("TRUE", "false"), [True, False]),
        (("03/04/2026", "13/04/2026"), [date(2026, 4, 3), date(2026, 4, 13)]),
        (("2026-01-02", "1/13/2026 12:05 AM"), [datetime(2026, 1, 2), datetime(2026, 1, 13, 0, 5)]),
        (("2026-01-02T10:00:00.1230000+05:30",), [datetime(2026, 1, 2, 4, 30, 0, 123000, UTC)]),
        (("23:59:01.5",), [time(23, 59, 1, 500000)]),
    ],
)
def test_types_are_found(load, written, read):
    assert load(column_of(*written)).column("v") == read


@pytest.mark.parametrize(
    ("value", "setting"),
    [
        ("03/04/2026", "format.date_format to %d/%m/%Y or %m/%d/%Y"),
        ("1.234", "format.decimal"),
        ("1,234", "format.decimal"),
    ],
)
def test_what_is_ambiguous_is_never_guessed(load, refusal, value, setting):
    message = refusal(column_of("", value))
    assert message.startswith(f"a.csv, line 3, column v, value '{value}'")
    assert setting in message
    assert load(column_of(value), types={"v": "text"}).column("v") == [value]
    assert load(column_of(value), columns=["k"]).column("k") == ["x"]


def test_other_columns_and_earlier_runs_settle_a_doubt(load):
    first = load("a;b;c;d\n1.234;2,5;03/04/2026;31/12/2026\n")
    assert (first.column("a"), first.column("c")) == ([1234], [date(2026, 4, 3)])
    known = json.loads(json.dumps(first.read.learned))
    assert load("a;c\n2.000;05/06/2026\n", known=known).rows == [{"a": 2000, "c": date(2026, 6, 5)}]
    assert load("a,b\n1.234,x\n").column("a") == [Decimal("1.234")]


def test_a_late_row_settles_a_doubt(load, tiny_blocks):
    outcome = load(column_of(*["03/04/2026"] * 30, "04/13/2026"))
    assert (outcome.column("v")[0], len(outcome.rows), outcome.passes) == (date(2026, 3, 4), 31, 1)


def test_text_in_row_900000_makes_the_column_text(load):
    outcome = load("n,padding\n" + "123456,abcdefgh\n" * 899_999 + "A17,\n")
    assert (outcome.type("n"), len(outcome.table), outcome.passes) == (pa.string(), 900_000, 2)
    assert outcome.table["n"][-1].as_py() == "A17"


def test_one_more_pass_serves_every_late_change(load, tiny_blocks):
    filler = "1,1,\n" * 30
    outcome = load(f"a,b,c\n{filler}x,1,\n{filler}1,1.5,\n{filler}1,1,2026-01-01\n")
    assert (outcome.table.schema.types, outcome.passes) == ([pa.string(), pa.decimal128(38, 1), pa.date32()], 2)


def test_types_only_widen_from_run_to_run(load):
    known = load("a,b,c,d\n1,007,1.25,1\n").read.learned
    outcome = load("a,b,c,d\nA17,8,3,\n", known=known)
    assert outcome.table.schema.types == [pa.string(), pa.string(), pa.decimal128(38, 2), pa.int64()]


def test_where_all_is_quoted_an_empty_number_is_null(load):
    assert load('"n","t"\n"1",""\n"","x"\n').rows == [{"n": 1, "t": ""}, {"n": None, "t": "x"}]


@pytest.mark.parametrize(
    ("kind", "good", "read", "bad"),
    [
        ("integer", ("007", "+5", "5.00"), [7, 5, 5], ("5.5", "9223372036854775808", "9" * 45)),
        ("decimal(4,2)", ("19.9000", "0.5"), [Decimal("19.9"), Decimal("0.5")], ("0.235", "100", "x")),
        ("decimal(2,2)", ("0", "0.25"), [0, Decimal("0.25")], ("1",)),
        ("decimal", ("1.25",), [Decimal("1.25")], ("x", "9" * 45)),
        ("float", ("1e-300", "inf"), [1e-300, float("inf")], ("1e999", "x")),
        ("boolean", ("Yes", "0"), [True, False], ("2",)),
        (
            "date",
            ("2026-01-02 00:00:00", "13.01.2026"),
            [date(2026, 1, 2), date(2026, 1, 13)],
            ("2026-02-30", "2026-01-02 10:00"),
        ),
        ("timestamp", ("2026-01-02",), [datetime(2026, 1, 2)], ("2026-01-02T10:00Z",)),
        ("timestamptz", ("2026-01-02T10:00Z",), [datetime(2026, 1, 2, 10, tzinfo=UTC)], ("2026-01-02T10:00",)),
        ("time", ("9:05", "1:00 pm"), [time(9, 5), time(13)], ("25:00",)),
    ],
)
def test_a_declared_type_rejects_what_it_cannot_hold(load, kind, good, read, bad):
    outcome = load(column_of(*good, *bad), types={"V": kind}, max_rejects=9)
    assert (outcome.column("v"), [reject.value for reject in outcome.report.rejects]) == (read, [*bad])


def described(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    folder = local(tmp_path)
    return describe(folder, folder.info("a.csv"), Document(name="d", files="*"), rows=1)


def test_a_description_has_what_was_found(tmp_path):
    found = described(tmp_path, "Title\nn;p;d\n1;2,50;31.12.2026\n2;3;01.01.2027\n")
    expected = {"kind": "csv", "delimiter": ";", "decimal": ",", "date_format": "%d.%m.%Y", "header_row": 2}
    assert found.format.model_dump(exclude_defaults=True) == expected
    assert (found.types, found.problem) == ({"n": "integer", "p": "decimal(38,2)", "d": "date"}, None)
    assert found.rows.to_pylist() == [{"n": 1, "p": Decimal("2.50"), "d": date(2026, 12, 31)}]


def test_a_description_shows_ambiguous_rows_as_text(tmp_path):
    found = described(tmp_path, column_of("1.234"))
    assert ("format.decimal" in found.problem, found.rows.to_pylist()) == (True, [{"k": "x", "v": "1.234"}])
