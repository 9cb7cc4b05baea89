"""The server reads from the binary COPY that we spell the very values that went in."""

import time
from contextlib import closing
from datetime import UTC
from decimal import Context, Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.connectors.postgres import PostgresSettings
from engine.connectors.postgres.columns import declaration_for
from engine.connectors.postgres.writer import Writer
from engine.errors import LoadError

PLAIN = {
    pa.bool_(): st.booleans(),
    pa.int16(): st.integers(-(2**15), 2**15 - 1),
    pa.int32(): st.integers(-(2**31), 2**31 - 1),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.string(): st.text(st.characters(codec="utf-8", exclude_characters="\0")),
    pa.binary(): st.binary(),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("us", "UTC"): st.datetimes(timezones=st.just(UTC)),
}


@st.composite
def columns(draw, rows):
    if draw(st.booleans()):
        kind = draw(st.sampled_from([*PLAIN]))
        values = PLAIN[kind]
    else:
        precision = draw(st.integers(1, 38))
        kind, most = pa.decimal128(precision, draw(st.integers(0, precision))), 10**precision - 1
        unscaled = st.integers(-most, most) | st.sampled_from([most, -most])
        values = unscaled.map(lambda number: Decimal(number).scaleb(-kind.scale, Context(prec=38)))
    return pa.array(
        draw(st.lists(values | st.none() if draw(st.booleans()) else values, min_size=rows, max_size=rows)), kind
    )


@pytest.fixture
def writer(pg):
    with closing(Writer(PostgresSettings(**pg.native.settings))) as writer:
        yield writer


def copied(writer, batch):
    declared = ", ".join(f"{field.name} {declaration_for(field.type).declared}" for field in batch.schema)
    writer.execute(f"SET TimeZone = UTC; DROP TABLE IF EXISTS t; CREATE TABLE t ({declared})")
    assert writer.copy("t", pa.RecordBatchReader.from_batches(batch.schema, [batch])) == len(batch)
    found = writer.rows("SELECT * FROM t ORDER BY ctid")
    return pa.record_batch([[row[at] for row in found] for at in range(batch.num_columns)], batch.schema)


def test_every_value_arrives_as_it_was(writer):
    @settings(max_examples=300, derandomize=True, deadline=None)
    @given(st.integers(0, 12).flatmap(lambda rows: st.lists(columns(rows), min_size=1, max_size=5)), st.integers(0, 3))
    def check(arrays, skipped):
        batch = pa.record_batch(arrays, [f"c{at}" for at in range(len(arrays))])[skipped:]
        # As text, NaN equals itself and -0.0 differs from 0.0.
        assert repr(copied(writer, batch).to_pylist()) == repr(batch.to_pylist())

    check()


def test_a_batch_of_many_pieces_arrives_whole(writer):
    batch = pa.record_batch({"n": range(30), "note": [str(n) * 300_000 for n in range(30)]})

    assert copied(writer, batch) == batch


def test_a_time_beyond_the_servers_range_fails(writer):
    with pytest.raises(LoadError, match="out of range"):
        copied(writer, pa.record_batch({"at": pa.array([-(2**62)], pa.timestamp("us"))}))


def test_notices_do_not_hold_up_a_copy(writer):
    writer.execute(
        "CREATE FUNCTION noted(note text) RETURNS bool LANGUAGE plpgsql AS "
        "$$BEGIN RAISE WARNING '%', note; RETURN true; END$$; CREATE TABLE t (note text CHECK (noted(note)));"
        # Otherwise a failure of this test would be a wait without end.
        "SET tcp_user_timeout = '5s'"
    )

    assert writer.copy("t", pa.table({"note": ["x" * 100_000] * 400}).to_reader()) == 400


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("DO $$BEGIN RAISE 'STOCK: too low' USING HINT = 'Order more'; END$$", "says: STOCK: too low. Order more.$"),
        ("CREATE TABLE t (a text CHECK (a = '')); INSERT INTO t VALUES ('ERROR:  full')", "violates check.*Failing"),
        ("SELECT 1 FROM;", 'near ";".$'),
        ("COPY (SELECT 1) TO STDOUT", "cannot COPY"),
    ],
)
def test_a_faulty_statement_is_explained_and_not_tried_again(writer, script, said):
    with pytest.raises(LoadError, match=said) as raised:
        writer.execute(script)

    assert not raised.value.transient


def test_a_writer_that_was_ended_for_its_silence_is_worth_another_try(writer):
    writer.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 1")
    time.sleep(0.3)

    with pytest.raises(LoadError) as raised:
        writer.execute("COMMIT")

    assert raised.value.transient


@pytest.mark.parametrize("ending", ["?connect_timeout=soon", "%ff"])
def test_a_faulty_address_is_not_tried_again(pg, ending):
    with pytest.raises(LoadError, match="Check the address") as raised:
        Writer(PostgresSettings(url=pg.native.url + ending, password=pg.native.password)).execute("SELECT 1")

    assert not raised.value.transient
