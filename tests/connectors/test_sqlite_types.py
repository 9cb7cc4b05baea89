from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from engine import inspect
from engine.errors import LoadError
from engine.source import Selection


@pytest.mark.parametrize(
    ("declared", "stored", "arriving"),
    [
        ("INTEGER", "9223372036854775807), (NULL", [2**63 - 1, None]),
        ("INTEGER", "1), (0.1234567890123", [1.0, 0.1234567890123]),
        ("INTEGER", "9007199254740993), (0.5", ["9007199254740993", "0.5"]),
        ("", "x'00ff'), ('a'), (0.1 + 0.2", ["\\x00ff", "a", "0.30000000000000004"]),
        ("BLOB", "x'00ff'), (x''", [b"\0\xff", b""]),
        ("TEXT", "''), (NULL), ('007'", ["", None, "007"]),
        ("NUMERIC(10,2)", "19.9), (3", [Decimal("19.90"), Decimal("3.00")]),
        ("NUMERIC(10,2)", "19.9), (1.235", [19.9, 1.235]),
        ("NUMERIC(20,8)", "1e-8", [Decimal("0.00000001")]),
        ("BOOLEAN", "1), (0", [True, False]),
        ("BOOLEAN", "1), (5", [1, 5]),
        ("DATE", "'2024-02-29'", [date(2024, 2, 29)]),
        ("DATE", "'2024-02-29'), ('2023-02-29'", ["2024-02-29", "2023-02-29"]),
        (
            "DATETIME",
            "'2026-01-02T03:04:05.678'), ('2026-01-02'",
            [datetime(2026, 1, 2, 3, 4, 5, 678000), datetime(2026, 1, 2)],
        ),
        ("DATETIME", "'2026-01-02 03:04:05+02:00'", ["2026-01-02 03:04:05+02:00"]),
        ("DATETIME", "'2026-01-02 03:04:05.1234567'", ["2026-01-02 03:04:05.1234567"]),
        ("DATETIME", "1767225600", [1767225600]),
    ],
)
def test_a_column_takes_its_declared_type_only_if_every_value_has_it(lite, declared, stored, arriving):
    lite.execute(f"CREATE TABLE t (v {declared}); INSERT INTO t VALUES ({stored})")

    assert list(map(repr, lite.read()["v"].to_pylist())) == list(map(repr, arriving))


def test_text_after_five_thousand_integers_survives(lite, loader):
    lite.execute(
        "CREATE TABLE t (v INTEGER); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000) "
        "INSERT INTO t SELECT i FROM n; INSERT INTO t VALUES ('A17')"
    )
    job = loader.job(lite.endpoint, table="t")
    job.run()

    assert job.rows() == sorted((str(value),) for value in [*range(1, 5001), "A17"])


def test_a_column_never_narrows_between_reads(lite):
    lite.execute("CREATE TABLE t (a INTEGER, b INTEGER, c); INSERT INTO t VALUES (1, 1, NULL)")
    before = pa.schema({"a": pa.string(), "b": pa.float64(), "c": pa.int64()})

    assert lite.read(Selection(types=before)).schema == before


def test_a_fraction_or_a_word_in_a_later_load_survives(lite, loader):
    lite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a NUMERIC, b DATE); INSERT INTO t VALUES (1, 5, '2026-01-01')"
    )
    job = loader.job(lite.endpoint, table="t", load="keys", incremental_keys=["id"])
    job.run()

    lite.execute("INSERT INTO t VALUES (2, 0.5, 'soon')")

    assert [job.run().counts.written for _ in range(2)] == [1, 0]
    assert job.rows() == [(1, "5", "2026-01-01"), (2, "0.5", "soon")]


def test_a_missing_or_foreign_file_is_named(lite):
    with pytest.raises(LoadError, match=r"no file .*database.db"):
        lite.read()
    assert "will create it" in inspect.check(lite.endpoint)

    lite.native.path.write_text("id,name\n" * 100)
    with pytest.raises(LoadError, match="is not a SQLite database"):
        inspect.check(lite.endpoint)


def test_a_window_on_the_primary_key_reads_no_earlier_rows(lite):
    lite.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'no JSON'), (2, '{}')")
    # The filter fails on the first row, if it gets to see it.
    found = lite.read(Selection(floors={"id": 2}), filter="json(v) = '{}'")

    assert found["id"].to_pylist() == [2]
