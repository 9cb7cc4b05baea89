"""What every source promises."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from engine import inspect
from engine.document import Document
from engine.errors import LoadError
from engine.pool import connected
from engine.report import Report
from engine.source import Selection

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


@pytest.fixture
def filled(source):
    source.writer().put({"id": [1, 2, 3, None], "Full Name": ["a", "", None, "d"]})
    return source


def ids(rows):
    return set(rows["id"].to_pylist())


def test_tables_are_listed_without_the_products_own(filled):
    (table,) = inspect.tables(filled.endpoint)

    assert (table.name, [column.name for column in table.columns][:2]) == ("t", ["id", "Full Name"])
    assert "1 table" in inspect.check(filled.endpoint)


def test_columns_and_filter_apply(filled):
    assert filled.read(columns=["full name"], filter="id = 2 OR id = 3 -- two").sort_by("Full Name").to_pylist() == [
        {"Full Name": ""},
        {"Full Name": None},
    ]


def test_no_rows_still_have_their_columns(filled):
    assert filled.read(filter="id > 9", columns=["id"]) == pa.table({"id": pa.array([], pa.int64())})


def test_a_floor_gives_ties_and_nulls_and_keeps_to_the_filter(filled):
    assert ids(filled.read(Selection(floors={"ID": 2}))) >= {2, 3, None}
    assert ids(filled.read(Selection(floors={"id": 1}), filter="id = 1 OR id = 2")) == {1, 2}


def test_floors_on_times_miss_nothing(source):
    at = [NOON - timedelta(days=9), NOON, NOON - timedelta(days=9), NOON - timedelta(days=9)]
    text = ["2026-01-01", "2026-01-01", "2026-05-31T23:30:00-13:00", "01/02/2020"]
    source.writer().put({"id": [0, 1, 2, 3], "at": at, "text": text})

    assert ids(source.read(Selection(floors={"at": NOON, "text": NOON.replace(tzinfo=None)}))) >= {1, 2, 3}


@pytest.mark.parametrize(
    ("document", "named"),
    [({"table": "gone"}, "gone"), ({"columns": ["gone"]}, "gone"), ({"filter": "gone = 1"}, "gone")],
)
def test_what_is_missing_is_named_and_not_tried_again(filled, document, named):
    with pytest.raises(LoadError, match=named) as raised:
        filled.read(**document)

    assert not raised.value.transient


def test_a_read_that_was_left_unfinished_does_not_spoil_the_next(source):
    source.writer().put({"id": range(3000), "text": ["x" * 4000] * 3000})

    with connected("source", source.endpoint) as part:
        with part.read(Document(name="t", table="t"), Selection(), Report()) as selected:
            selected.rows.read_next_batch()
        with part.read(Document(name="t", table="t"), Selection(), Report()) as selected:
            assert len(selected.rows.read_all()) == 3000
