from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.connectors.postgres import types
from engine.document import Document
from engine.errors import LoadError
from engine.pool import connected
from engine.report import Report
from engine.source import Selection
from engine.target import Rows

# Each type, a value as SQL spells it, and what arrives.
VALUES = [
    ("numeric(38,20)", "123456789012345678.12345678901234567891", Decimal("123456789012345678.12345678901234567891")),
    ("numeric", "1e-40", "0." + "0" * 39 + "1"),
    ("numeric", "NaN", "NaN"),
    ("numeric(50,2)", "1" * 48, "1" * 48 + ".00"),
    ("numeric(3,-2)", "12300", "12300"),
    ("price", "19.9", Decimal("19.90")),
    ("money", "-1234.5", Decimal("-1234.50")),
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("float8", "0.30000000000000004", 0.1 + 0.2),
    ("real", "-Infinity", float("-inf")),
    ("boolean", "no", False),
    ("text", "", ""),
    ("char(3)", "é", "é  "),
    ("bytea", "\\x00ff", b"\0\xff"),
    ("bytea", "", b""),
    ("date", "0001-01-01", date.min),
    ("time", "23:59:59.999999", time.max),
    ("timestamp", "9999-12-31 23:59:59.999999", datetime.max),
    ("timestamptz", "2026-10-25 02:30+01", datetime(2026, 10, 25, 1, 30, tzinfo=UTC)),
    ("timestamptz", "1800-01-01 00:00Z", datetime(1800, 1, 1, tzinfo=UTC)),
    ("timetz", "10:00+05:30", "10:00:00+05:30"),
    ("interval", "P1Y2M-3DT0.5S", "1 year 2 mons -3 days +00:00:00.5"),
    ("json", '{"b": 1.10, "a": 1e400}', '{"b": 1.10, "a": 1e400}'),
    ("jsonb", '{"n":12345678901234567890.10}', '{"n": 12345678901234567890.10}'),
    ("int[]", "{{1,2},{3,NULL}}", "{{1,2},{3,NULL}}"),
    ("date[]", "[0:0]={2026-02-01}", "[0:0]={2026-02-01}"),
    ("uuid", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("inet", "192.0.2.1", "192.0.2.1"),
    ("int4range", "[1,3]", "[1,4)"),
    ("bit(3)", "010", "010"),
    ("mood", "ok", "ok"),
    ("pair", "(,)", "(,)"),
]
ARRIVING = [tuple(value for *_, value in VALUES), (None,) * len(VALUES)]


@pytest.fixture
def every_type(pg):
    pg.execute(
        "CREATE DOMAIN amount AS numeric(6,2); CREATE DOMAIN price AS amount; CREATE TYPE mood AS ENUM ('ok');"
        "CREATE TYPE pair AS (a int, b int);"
        f"CREATE TABLE t ({', '.join(f'c{place} {each[0]}' for place, each in enumerate(VALUES))});"
        f"INSERT INTO t VALUES ({', '.join(f"'{each[1]}'" for each in VALUES)}); INSERT INTO t DEFAULT VALUES"
    )
    for setting in (
        "TimeZone = 'Europe/Berlin'",
        "DateStyle = 'German'",
        "IntervalStyle = iso_8601",
        "extra_float_digits = -5",
    ):
        pg.execute(f"ALTER DATABASE {pg.native.name} SET {setting}")
    return pg


def test_every_type_arrives_equal_or_as_exact_text(every_type):
    assert [tuple(row.values()) for row in every_type.read().to_pylist()] == ARRIVING


def test_every_type_reaches_the_lake(every_type, loader):
    job = loader.job(every_type.endpoint, table="t")
    job.run()

    assert job.rows() == [tuple("23:59:59.999999" if each == time.max else each for each in row) for row in ARRIVING]


def test_every_type_goes_back_into_a_table_like_its_own(every_type, loader):
    every_type.execute("CREATE TABLE twin (LIKE t)")

    loader.job(every_type.endpoint, every_type.endpoint, table="t", into="twin").run()

    assert every_type.native.rows("SELECT twin::text FROM twin") == every_type.native.rows("SELECT t::text FROM t")


def test_printed_values_equal_those_of_a_read(every_type):
    rows = every_type.read()

    with connected("source", every_type.endpoint) as source:
        for column in types.describe(source.session, "t"):
            ((printed,), _) = source.session.rows(f"SELECT concat({column.name}) FROM t")
            assert column.from_printed(pa.array([printed, None])) == rows[column.name].combine_chunks(), column


def test_a_value_with_no_counterpart_names_its_column_and_loads_as_text(pg):
    for kind, value in [
        ("date", "infinity"),
        ("date", "0044-03-15 BC"),
        ("timestamp", "-infinity"),
        ("timestamptz", "infinity"),
        ("time", "24:00:00"),
        ("numeric(5,2)", "NaN"),
    ]:
        query = f"SELECT '{value}'::{kind} AS ends"
        with pytest.raises(LoadError, match="Column ends holds"):
            pg.read(query=query)
        assert pg.read(query=query, types={"ends": "text"})["ends"].to_pylist() == [value]


def test_decimals_survive_the_binary_copy(pg):
    writer = pg.writer()
    digits = st.builds(lambda whole, zeros: whole * 10**zeros % 10**38, st.integers(0, 10**38), st.integers(0, 37))

    @settings(max_examples=12, deadline=None, derandomize=True, database=None)
    @given(st.integers(0, 38), st.lists(digits, min_size=40, max_size=40))
    def check(scale, numbers):
        values = [Decimal(f"{sign}{number}e-{scale}") for number in numbers for sign in "+-"]
        writer.put({"n": pa.array(values, pa.decimal128(38, scale))}, clear=Rows())
        assert pg.native.rows("SELECT n FROM t ORDER BY n") == [(value,) for value in sorted(values)]

    check()


def test_a_read_can_share_an_exported_snapshot(pg):
    pg.execute("CREATE TABLE t AS SELECT 1 AS id")

    with pg.native.connect() as exporter, connected("source", pg.endpoint) as source:
        exporter.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        (snapshot,) = exporter.execute("SELECT pg_export_snapshot()").fetchone()
        pg.execute("INSERT INTO t VALUES (2)")
        with source.read(Document(name="t", table="t"), Selection(), Report(), snapshot) as selected:
            assert selected.rows.read_all()["id"].to_pylist() == [1]


def test_tables_are_found_in_any_schema_and_spelling(pg):
    pg.execute(
        """CREATE SCHEMA "My S"; CREATE TABLE "My S"."T" AS SELECT 1 AS id; CREATE TABLE "a.b" AS SELECT 2 AS id"""
    )

    names = ["My S.T", "my s.t", '"My S"."T"', "a.b", "public.a.b"]
    assert [pg.read(table=name)["id"][0].as_py() for name in names] == [1, 1, 1, 2, 2]
