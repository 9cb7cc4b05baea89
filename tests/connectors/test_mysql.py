import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine import inspect, pool
from engine.connectors.mysql import wire
from engine.errors import LoadError
from tests.connectors.systems import System, endpoint_of
from tests.support.programs import program, server_folder
from tests.support.servers import start_mysql

# Each type, a value as SQL spells it, and what arrives.
VALUES = [
    ("tinyint(1)", "5", 5),
    ("bigint unsigned", "18446744073709551615", 2**64 - 1),
    ("int(5) unsigned zerofill", "42", 42),
    ("decimal(38,20)", "-123456789012345678.12345678901234567891", Decimal("-123456789012345678.12345678901234567891")),
    ("decimal(65,0)", "9" * 65, "9" * 65),
    ("decimal(2,2) unsigned", "0.99", Decimal("0.99")),
    ("float", "16777215", 16777215.0),
    ("float(7,2)", "0.1", 0.10000000149011612),
    ("double", "0.30000000000000004", 0.1 + 0.2),
    ("bit(64)", "x'ffffffffffffffff'", 2**64 - 1),
    ("bit(1)", "1", 1),
    ("year", "2026", 2026),
    ("date", "'9999-12-31'", date.max),
    ("datetime(6)", "'1000-01-01 00:00:00.000001'", datetime(1000, 1, 1, 0, 0, 0, 1)),
    ("timestamp(3) NULL", "'2026-06-01 12:00:00.5'", datetime(2026, 6, 1, 10, 0, 0, 500000, tzinfo=UTC)),
    ("time(1)", "'-838:00:00.5'", "-838:00:00.5"),
    ("varchar(9) character set latin1", "'größe'", "größe"),
    ("varchar(9) collate utf8mb4_bin", "''", ""),
    ("mediumtext", "repeat('😀', 20000)", "😀" * 20000),
    ("blob", "x'00fbff'", b"\0\xfb\xff"),
    ("json", """'{"b": 1.10}'""", '{"b": 1.10}'),
    ("enum('a','b')", "'b'", "b"),
    ("set('a','b')", "'b,a'", "a,b"),
    ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("point", "point(0, 0)", bytes(4) + b"\1\1" + bytes(19)),
]


def test_every_type_arrives_equal_and_goes_back_into_a_table_like_its_own(maria, loader):
    columns = ", ".join(f"c{place} {each[0]}" for place, each in enumerate(VALUES))
    maria.execute(
        f"SET time_zone = '+02:00'; CREATE TABLE t ({columns});"
        f"INSERT INTO t VALUES ({', '.join(each[1] for each in VALUES)}), ({', '.join(['NULL'] * len(VALUES))});"
        "CREATE TABLE twin LIKE t"
    )
    arriving = [tuple(value for *_, value in VALUES), (None,) * len(VALUES)]
    job = loader.job(maria.endpoint, table="t")
    job.run()
    loader.job(maria.endpoint, maria.endpoint, table="t", into="twin").run()

    assert job.rows() == arriving
    assert maria.native.rows("SELECT * FROM twin") == maria.native.rows("SELECT * FROM t")


def test_a_zero_date_is_null_with_a_warning_and_loads_once(maria, loader):
    maria.execute("CREATE TABLE t (id int, day date, at datetime); INSERT INTO t VALUES (1, 0, '2026-01-01')")
    job = loader.job(maria.endpoint, table="t", load="keys", incremental_keys=["at"])

    result = job.run()
    maria.execute("INSERT INTO t VALUES (2, '2026-01-01', 0)")

    assert (result.status, result.notes[0].text) == (
        "Warning",
        "Column day holds the date 0000-00-00, which is loaded as NULL.",
    )
    assert [job.run().counts.written for _ in range(2)] == [1, 0]
    assert job.rows() == [(1, None, datetime(2026, 1, 1)), (2, date(2026, 1, 1), None)]


def test_a_date_with_no_day_names_its_column_and_loads_as_text(maria):
    maria.execute("CREATE TABLE t (born date); INSERT INTO t VALUES ('1990-05-00')")

    with pytest.raises(LoadError, match="Column born"):
        maria.read()
    assert maria.read(types={"born": "text"})["born"].to_pylist() == ["1990-05-00"]


def test_an_error_after_many_rows_fails_the_read(maria):
    with pytest.raises(LoadError, match="out of range"):
        maria.read(query="SELECT 50000 - seq AS n FROM seq_1_to_60000")


def packets(rows):
    def value(content):
        if content is None:
            return b"\xfb"
        size = len(content)
        marker, width = next(
            each
            for limit, *each in ((251, b"", 1), (1 << 16, b"\xfc", 2), (1 << 24, b"\xfd", 3), (1 << 64, b"\xfe", 8))
            if size < limit
        )
        return marker + size.to_bytes(width, "little") + content

    for payload in [*(b"".join(map(value, row)) for row in rows), b"\xfe\0\0\0\0"]:
        for start in range(0, len(payload) + 1, 0xFFFFFF):
            part = payload[start : start + 0xFFFFFF]
            yield len(part).to_bytes(3, "little") + b"\1" + part


def decoded(rows, step):
    stream = BytesIO(b"".join(packets(rows)))
    blocks = wire.blocks(lambda most: stream.read(min(most, step)), 2)
    return [row for block in blocks for row in zip(*(column.to_pylist() for column in block), strict=True)]


VALUE = (
    st.none() | st.binary(max_size=9) | st.sampled_from([250, 251, 255, 65535, 65536]).map(lambda size: b"\xfe" * size)
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(VALUE, VALUE), max_size=6), st.sampled_from([1, 7, 1000, 10**6]))
def test_rows_decode_wherever_the_network_splits_them(rows, step):
    assert decoded(rows, step if len(str(rows)) < 9000 else step + 500) == rows


@pytest.mark.parametrize("size", [0xFFFFFF - 6, 0xFFFFFF - 5, 1 << 24, 35_000_000])
def test_rows_longer_than_a_packet_decode(size):
    rows = [(b"a", None), (b"\xff" * size, None), (None, b"z")]

    assert decoded(rows, 1 << 20) == rows


def test_tls_is_insisted_on_and_verified(maria):
    def check(server, **tls):
        return inspect.check(endpoint_of("mysql", server.settings | tls))

    assert "not encrypted" in check(maria.native)
    with pytest.raises(LoadError, match="Check tls"):
        check(maria.native, tls="require")

    with server_folder() as folder:
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
        request += " -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            [program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        key.chmod(0o644)
        with start_mysql(f"--ssl-key={key}", f"--ssl-cert={certificate}") as server:
            trusted = {"tls": "verify", "tls_ca": certificate.read_text()}
            for tls in ({}, {"tls": "require"}, trusted):
                assert check(server, **tls).endswith(", encrypted.")
            assert "not encrypted" in check(server, tls="off")
            with pytest.raises(LoadError, match="certificate was not accepted") as raised:
                check(server, tls="verify")
            assert not raised.value.transient
            rows = System("mysql", server).read(query="SELECT seq FROM seq_1_to_50000")
            assert len(rows) == 50_000


@pytest.mark.parametrize("index", ["KEY (a, b)", "KEY (a, b) IGNORED", "KEY (v)"])
def test_an_upsert_does_not_try_every_pair_of_rows_when_statistics_lag(maria, lite, loader, index):
    count = 3000
    maria.execute(
        f"CREATE TABLE t (a bigint, b bigint, v bigint, {index}) STATS_AUTO_RECALC = 0; "
        f"INSERT INTO t SELECT 0, 0, 0 FROM seq_1_to_{count}; ANALYZE TABLE t; DELETE FROM t; "
        f"INSERT INTO t SELECT seq, seq % 7, 0 FROM seq_1_to_{count}"
    )
    lite.execute(
        "CREATE TABLE t (a INTEGER, b INTEGER, v INTEGER, PRIMARY KEY (a, b)); WITH RECURSIVE n(i) AS "
        f"(SELECT 2 UNION ALL SELECT i + 1 FROM n LIMIT {count}) INSERT INTO t SELECT i, i % 7, 1 FROM n"
    )

    def rows_read():
        return sum(int(value) for _, value in maria.native.rows("SHOW GLOBAL STATUS LIKE 'Handler%read%next'"))

    before = rows_read()
    loader.job(lite.endpoint, maria.endpoint, table="t", write="upsert").run()
    pool.close_idle()

    assert rows_read() - before < 20 * count
    assert list(maria.native.rows("SELECT count(*), sum(v) FROM t")) == [(count + 1, count)]
