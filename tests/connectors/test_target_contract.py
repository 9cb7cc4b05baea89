"""What every target promises."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from engine import marks
from engine.casts import fit
from engine.errors import LoadError, StartOver
from engine.target import Rows
from tests.connectors.systems import deleting

AWKWARD_NAMES = ["default", "a b", "a.b", 'a"b', "größe", "a`b", "a'b", "100%", "{}", "$1", "a?", "a\\b"]


def test_opening_changes_nothing(target):
    found = target.writer().look(lambda table: (table.schema, table.receipt, table.has(Rows()), table.count(Rows())))

    assert found == (None, None, False, 0)
    if target.kind in ("sqlite", "lake"):
        assert not getattr(target.native, "path", target.native).exists()
    else:
        assert not target.native.rows(
            "SELECT 1 FROM information_schema.tables WHERE table_name LIKE '%loader%'"
            + " AND table_schema = DATABASE()" * (target.kind == "mysql")
        )


def test_rows_land_with_their_marks_and_receipt(target):
    writer = target.writer()
    written = [writer.put({"id": [1, 2]}).rows, first := writer.receipt, writer.put({"id": [3]}).rows]

    assert written[::2] == [2, 1]
    assert target.rows("t", "id", marks.STREAM_ID, marks.LOAD_ID) == [
        (1, writer.stream, first),
        (2, writer.stream, first),
        (3, writer.stream, writer.receipt),
    ]
    assert writer.look(lambda table: (table.receipt, table.disturbance())) == (writer.receipt, None)
    assert target.writer().look(lambda table: table.receipt) is None


def test_every_type_comes_back_equal_or_as_exact_text(target):
    rows = pa.table(
        {
            "id": [1, 2, 3],
            "flag": [True, False, None],
            "tiny": pa.array([-128, 127, None], pa.int8()),
            "long": [2**63 - 1, -(2**63), None],
            "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
            "single": pa.array([0.1, 3.4e38, None], pa.float32()),
            "double": [0.1 + 0.2, 5e-324, None],
            "fine": pa.array(
                [Decimal("123456789012345678.12345678901234567891"), Decimal("-1e-20"), None], pa.decimal128(38, 20)
            ),
            "round": pa.array([Decimal(10000), Decimal("0.0001"), None], pa.decimal128(15, 4)),
            "huge": pa.array([Decimal(10**60 + 1), 0, None], pa.decimal256(70, 0)),
            "words": ["", 'it\'s \\ "so" \t\r\n 😀 %s ', None],
            "bytes": [b"", b"\0\xff'\\", None],
            "day": [date.min, date.max, None],
            "clock": [time.min, time.max, None],
            "local": [datetime.min, datetime.max, None],
            "instant": [datetime(1900, 1, 1, tzinfo=UTC), datetime(2999, 1, 1, 1, 1, 1, 1, tzinfo=UTC), None],
            "span": pa.array([1, -1, None], pa.duration("us")),
            "items": [[1, None], [], None],
            "nothing": pa.nulls(3),
        }
    )
    writer = target.writer()
    writer.put(rows)
    writer.put(rows, key=("id",))

    schema, again = writer.look(lambda table: (table.schema, [*map(table.store_as, table.schema)]))
    assert [field.type for field in again] == schema.types
    for name, values in zip(rows.schema.names, zip(*target.rows(), strict=True), strict=True):
        expected, faults = fit(rows[name].combine_chunks(), schema.field(name))
        assert (list(values), faults) == (expected.to_pylist(), []), name


def test_awkward_names_load_as_they_are(target):
    writer = target.writer("Order Lines")
    writer.put({name: [1] for name in AWKWARD_NAMES})
    writer.put({name: [1, 2] for name in AWKWARD_NAMES}, key=tuple(AWKWARD_NAMES[:5]))

    assert writer.look(lambda table: table.schema.names[:-2]) == AWKWARD_NAMES
    assert target.rows("Order Lines") == [(1,) * len(AWKWARD_NAMES), (2,) * len(AWKWARD_NAMES)]


def test_an_upsert_updates_adds_and_deletes_and_null_matches_null(target):
    writer, key = target.writer(), ("a", "b")
    writer.put({"a": [1, 1, None, None, 2, 3], "b": ["x", None, "x", None, "x", None], "v": [0] * 6}, key=key)

    changes = {"a": [1, None, None, 4, 2, 3, 9], "b": [None, "x", None, None, "x", None, "x"], "v": [1] * 7}
    written = writer.put(deleting(changes, False, False, False, False, True, True, True), key=key)

    assert (written.rows, written.deleted) == (4, 2)
    assert target.rows() == [(1, "x", 0), (1, None, 1), (4, None, 1), (None, "x", 1), (None, None, 1)]
    assert writer.put(deleting({"a": [None, 1], "b": [None, "x"], "v": [0, 0]}, True, True), key=key).deleted == 2


def test_deletes_in_a_first_load_add_no_rows(target):
    written = target.writer().put(deleting({"id": [1, 2]}, True, False), key=("id",))

    assert (written.rows, written.deleted, target.rows()) == (1, 0, [(2,)])


def test_keys_that_differ_only_in_case_spaces_or_far_along_are_different_keys(target):
    keys = ["A", "a", "a ", "x" * 900 + "1", "x" * 900 + "2", "á"]
    writer = target.writer()
    writer.put({"k": keys[::2], "v": [0] * 3}, key=("k",))
    writer.put({"k": keys[1::2], "v": [1] * 3}, key=("k",))

    assert target.rows() == [(key, place % 2) for place, key in enumerate(keys)]


def test_clearing_removes_only_the_rows_that_it_names(target):
    mine, other = target.writer(), target.writer()
    other.put({"id": [0], marks.SOURCE_FILE: ["it's.csv"]})
    mine.put({"id": [1, 2], marks.SOURCE_FILE: ["it's.csv", "b\\.csv"]})

    def after(number, clear):
        mine.put({"id": [number], marks.SOURCE_FILE: ["it's.csv"]}, clear=clear)
        return [row[0] for row in target.rows("t", "id")]

    assert after(3, Rows(stream=mine.stream, files=("it's.csv",))) == [0, 2, 3]
    assert after(4, Rows(stream=mine.stream, after_load=mine.receipt - 1)) == [0, 2, 4]
    assert after(5, Rows(stream=mine.stream, files=("b\\.csv",))) == [0, 4, 5]
    assert after(6, Rows(other_than=(other.stream,))) == [0, 6]
    assert after(7, Rows()) == [7]


@pytest.mark.parametrize("write", [{}, {"clear": Rows()}, {"key": ("id",)}], ids=["append", "replace", "upsert"])
def test_a_failure_changes_nothing_and_comes_out_as_it_is(target, write):
    writer, failure = target.writer(), LoadError("the source broke", transient=True)

    def broken(table=None):
        raise failure

    for expected in (None, [(1,)]):
        for how in ({"then": iter(broken, None)}, {"ready": broken}):
            with pytest.raises(LoadError) as raised:
                writer.put({"id": [1, 2], "new": [1, 2]}, **how, **write)
            assert raised.value is failure
            assert writer.look(lambda table: table.receipt) == writer.receipt
            assert writer.look(lambda table: table.schema) is None if expected is None else target.rows() == expected
        writer.put({"id": [1]})


def test_until_the_commit_the_table_shows_its_old_rows(target):
    writer, seen = target.writer(), []
    writer.put({"id": [1, 2]})

    writer.put({"id": [3]}, clear=Rows(), ready=lambda table: seen.extend([table.count(Rows()), target.rows()]))

    assert seen == [2, [(1,), (2,)]]


@pytest.mark.parametrize("earlier", [0, 1], ids=["first load", "later load"])
def test_an_attempt_cannot_commit_after_its_successor(target, earlier):
    writer = target.writer()
    for _ in range(earlier):
        writer.put({"id": [0]})

    with pytest.raises(StartOver):
        writer.put({"id": [1]}, ready=lambda table: writer.put({"id": [2]}))

    assert target.rows() == [(0,)] * earlier + [(2,)]
    assert writer.look(lambda table: table.receipt) == writer.receipt


def test_a_commit_without_rows_moves_the_receipt(target):
    writer = target.writer()
    writer.put({"id": [1]})

    assert writer.put({}).rows == 0
    assert (writer.look(lambda table: table.receipt), target.rows()) == (writer.receipt, [(1,)])


def test_a_table_made_again_does_not_pass_for_the_old_one(target):
    writer = target.writer()
    writer.put({"id": [1]})
    target.drop()
    target.writer().put({"id": [1]})

    assert writer.look(lambda table: table.receipt is None or "dropped" in table.disturbance())


def test_columns_are_added_widened_and_blanked(target):
    writer = target.writer()
    writer.put(
        {"id": pa.array([1, 2], pa.int16()), "code": [7, 8], "price": [Decimal("1.5")] * 2, "old": ["o"] * 2},
        key=("id",),
    )

    writer.put({"id": [2, 2**40], "code": ["007", "x"], "price": [Decimal("100.125")] * 2, "new": [1, 2]}, key=("id",))

    rows = [(*row[:2], Decimal(row[2]), *row[3:]) for row in target.rows()]
    assert rows == [
        (1, "7", Decimal("1.5"), "o", None),
        (2, "007", Decimal("100.125"), None, 1),
        (2**40, "x", Decimal("100.125"), None, 2),
    ]
    assert writer.look(lambda table: table.disturbance()) is None


def test_a_key_that_becomes_text_still_matches(target):
    writer = target.writer()
    writer.put({"id": [7], "v": [0]}, key=("id",))

    writer.put({"id": ["007", "7"], "v": [1, 1]}, key=("id",))

    assert target.rows() == [("007", 1), ("7", 1)]


def test_replacing_everything_may_change_a_type(target):
    writer = target.writer()
    writer.put({"v": ["word"]})

    writer.put({"v": [5]}, clear=Rows())

    assert target.rows() == [(5,)]


def test_one_key_twice_among_many_rows_gives_one_row(target, loader, sqlite_file):
    sqlite_file.execute(
        "CREATE TABLE t AS WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT 200000) "
        "SELECT id, 0 AS v FROM n; INSERT INTO t VALUES (7, 1), (NULL, 1), (NULL, 2)"
    )
    loader.job(sqlite_file.endpoint, target.endpoint, table="t", primary_key=["id"], write="upsert").run()

    rows = target.read(columns=["id", "v"])
    assert len(rows) == 200_001
    assert sorted(rows.filter(pa.compute.field("v") > 0).to_pylist(), key=str) == [
        {"id": 7, "v": 1},
        {"id": None, "v": 2},
    ]


def test_a_source_that_fails_or_is_empty_leaves_a_replaced_table_its_rows(target, loader, sqlite_file):
    sqlite_file.execute("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)")
    job = loader.job(sqlite_file.endpoint, target.endpoint, table="t")
    job.run()

    sqlite_file.execute("DELETE FROM t")
    assert job.fail().question.kind == "approve"
    sqlite_file.execute("DROP TABLE t")
    assert "no table t" in job.fail().error
    assert job.rows() == [(1,)]


@pytest.mark.parametrize("write", ["append", "upsert"])
def test_twenty_jobs_at_once_create_and_write_one_table(target, loader, sqlite_file, write):
    def job(number):
        # Every fifth brings a column of its own.
        extra = f", 1 AS extra{number}" if number % 5 == 0 else ""
        query = f"SELECT {number} AS id{extra} UNION ALL SELECT 99{extra}"
        return loader.job(sqlite_file.endpoint, target.endpoint, into="t", query=query, primary_key=["id"], write=write)

    with ThreadPoolExecutor(20) as threads:
        results = list(threads.map(lambda number: job(number).run(), range(20)))

    assert [result.counts.written for result in results] == [2] * 20
    assert target.rows("t", "id") == [(number,) for number in [*range(20), *[99] * (20 if write == "append" else 1)]]
