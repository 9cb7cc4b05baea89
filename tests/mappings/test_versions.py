import pytest

from engine.errors import LoadError
from engine.transform.versions import Upsert
from tests.mappings.steps import table

KEYS = 6000
TWICE = {"id": [*range(KEYS)] * 2, "v": [n * 7919 % 10007 for n in range(2 * KEYS)], "k": [1, 2, 3] * (2 * KEYS // 3)}
LAST = dict(zip(TWICE["id"], TWICE["v"], strict=True))


def upserted(steps, rows=TWICE, *, by_file=False):
    result = table(steps, rows, compute_units=2, upsert=Upsert(("ID",), by_file), kinds={"k": [3, 2, 1]}).to_pydict()
    assert not [name for name in result if name.startswith("_loader_")]
    return dict(zip(result["id"], result["v"], strict=True))


@pytest.mark.parametrize(
    "sql",
    [
        "select * from input order by id",
        "select v, id from input i order by 2 desc limit 99999",
        "with x as (select id, v from input) from x",
        "with x as (select * from input join kinds using (k)) from x",
    ],
)
def test_the_last_version_of_a_key_stays_last(sql):
    assert upserted(f"[sql: '{sql}']") == LAST


@pytest.mark.parametrize(
    "sql",
    [
        "select distinct * from input",
        "with x as (select id, v from input join kinds using (k)) from x",
        "select id, v from input where v < 5000 union all select id, v from input where v >= 5000",
    ],
)
def test_a_query_that_loses_the_order_never_lets_an_old_version_win(sql):
    for steps in (f"[sql: '{sql}']", f"[sql: '{sql}', deduplicate: {{keys: id}}]"):
        with pytest.raises(LoadError, match=r"Step 1 \(sql\): Different rows have id = \d+, .* which came last"):
            upserted(steps)
    assert upserted(f"[deduplicate: {{keys: id}}, sql: '{sql}']") == LAST


@pytest.mark.parametrize("step", ["sort: v", "sql: 'select id, v from input order by v'"])
def test_a_sort_decides_within_a_file_and_a_later_file_still_wins(step):
    rows = {"id": [1, 2, 2, 1], "v": [9, 8, 7, 6], "_source_file": ["old", "old", "old", "new"]}
    assert upserted(f"[{step}]", rows, by_file=True) == {1: 6, 2: 8}
    assert upserted(f"[{step}]", rows) == {1: 9, 2: 8}


def test_a_query_cannot_make_the_columns_that_the_product_reads():
    with pytest.raises(LoadError, match="“_stream_id” is a name that LoaderUI keeps"):
        table("[sql: 'select id, 1 as _stream_id from input']", TWICE)
