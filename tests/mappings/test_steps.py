from datetime import date
from decimal import Decimal as D

import duckdb
import pyarrow as pa
import pytest

from engine import marks
from engine.document import Document
from engine.errors import LoadError, StartOver, Stopped
from engine.transform.duck import locked, time_limit
from engine.transform.narrow import narrow
from tests.mappings.steps import reader, run, table

SALES = {"id": [1, 2, 3, 4], "shop": ["b", "a", None, "b"], "net": [10, 20, 30, None]}
SHOPS = {"code": ["a", "b", "z"], "city": ["Aarau", "Bern", "Zug"]}
JOIN = "[join: {source: shops, keys: {shop: code}, type: %s}, select: [id, shop, city]]"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("[filter: net > 10, select: id]", {"id": [2, 3]}),
        ("[filter: net = max(net) over (), select: id]", {"id": [3]}),
        (
            "[derive: {net: net * 2, more: net + 1}, select: [more, NET]]",
            {"more": [21, 41, 61, None], "net": [20, 40, 60, None]},
        ),
        ("[rename: {id: net, net: id}, select: net]", {"net": [1, 2, 3, 4]}),
        (
            "[lookup: {source: shops, keys: {shop: code}, prefix: s_}, select: s_city]",
            {"s_city": ["Bern", "Aarau", None, "Bern"]},
        ),
        (JOIN % "inner", {"id": [1, 2, 4], "shop": ["b", "a", "b"], "city": ["Bern", "Aarau", "Bern"]}),
        (JOIN % "left", {"id": [1, 2, 3, 4], "shop": ["b", "a", None, "b"], "city": ["Bern", "Aarau", None, "Bern"]}),
        (JOIN % "right", {"id": [1, 2, 4, None], "shop": list("babz"), "city": ["Bern", "Aarau", "Bern", "Zug"]}),
        (
            JOIN % "full",
            {
                "id": [1, 2, 3, 4, None],
                "shop": ["b", "a", None, "b", "z"],
                "city": ["Bern", "Aarau", None, "Bern", "Zug"],
            },
        ),
        (
            "[aggregate: {by: shop, columns: {net: sum(net), n: count(*)}}, sort: shop]",
            {"shop": ["a", "b", None], "net": [20, 10, 30], "n": [1, 2, 1]},
        ),
        ("[sort: id desc, aggregate: {columns: {ids: \"string_agg(id, '')\"}}]", {"ids": ["4321"]}),
        ("[filter: 'false', aggregate: {columns: {n: count(*)}}]", {"n": [0]}),
        (
            "[select: shop, rename: {shop: code}, union: shops]",
            {"code": ["b", "a", None, "b", "a", "b", "z"], "city": [None] * 4 + SHOPS["city"]},
        ),
        ("[deduplicate: {keys: shop}, select: id]", {"id": [2, 3, 4]}),
        ("[deduplicate: {keys: shop, keep: first}, select: id]", {"id": [1, 2, 3]}),
        ("[deduplicate: {keys: shop, order_by: net}, select: id]", {"id": [1, 2, 3]}),
        ("[select: shop, deduplicate: {}]", {"shop": ["a", None, "b"]}),
        ("[sort: [shop desc nulls first, id desc], select: id]", {"id": [3, 4, 1, 2]}),
        (
            "[sort: id desc, lookup: {source: shops, keys: {shop: code}}, sql: select id from input limit 2]",
            {"id": [4, 3]},
        ),
        ("[sql: 'select * exclude (net, shop) from input where id > 2;']", {"id": [3, 4]}),
        ("[sql: select distinct shop from input order by 1]", {"shop": ["a", "b", None]}),
        ("[sql: select id from input where net > (select avg(net) from input)]", {"id": [3]}),
        ("[sql: 'with x as (from input) select city from x, shops where shop = code and id = 2']", {"city": ["Aarau"]}),
        (
            "[select: shop, sql: from input select (select count(*) from (select distinct * from input))::int n]",
            {"n": [3] * 4},
        ),
        ("[sql: select to_json(i)::text j from input i limit 1]", {"j": ['{"id":1,"shop":"b","net":10}']}),
        (
            "[lookup: {source: shops, keys: {shop: code}}, union: shops, aggregate: {columns: {n: count(city)}}]",
            {"n": [6]},
        ),
    ],
)
def test_each_step_gives_the_rows_that_it_promises(steps, expected):
    assert run(steps, SALES, shops=SHOPS) == expected


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[select: id, filter: net > 1]", r"Step 2 \(filter\): There is no column “net”"),
        ("[filter: id >]", r"Step 1 \(filter\): This is not valid SQL"),
        ("[filter: id > 0, derive: {x: shop::int}, filter: x > 0]", r"Step 2 \(derive\): Could not convert string 'b'"),
        ("[filter: id > 0, derive: {x: 1 / (id - 2)}, filter: x > 0]", r"Step 2 \(derive\): .* divides by zero"),
        ("[derive: {y: id}, derive: {x: id * 4611686018427387904}, sort: x]", r"Step 2 \(derive\): Overflow"),
        ("[derive: {x: sum(net)}]", "Use an aggregate step"),
        ("[filter: id = $n]", r"no parameter \$n"),
        ("[rename: {id: Net}]", "Two columns would be called"),
        ("[sql: 'select id, net as id from input']", "Two columns would be called"),
        ("[lookup: {source: shops, keys: {id: code}}]", "Derive a key of that type"),
        ("[lookup: {source: shops, keys: {shop: cod}}]", "no column “cod” in “shops”"),
        ("[rename: {net: city}, join: {source: shops, keys: {shop: code}}]", "Set a prefix"),
        ("[sql: \"select * from read_csv('sales.csv')\"]", "never a file"),
        ("[sql: \"select * from 'sales.csv'\"]", "reads only the mapping's sources"),
        ("[sql: select 1; select 2]", "single SELECT"),
        ("[sql: install json]", "single SELECT"),
        ("[filter: 'true) or (true']", "not valid SQL"),
    ],
)
def test_a_mistake_names_its_step(steps, message):
    with pytest.raises(LoadError, match=message):
        run(steps, SALES, shops=SHOPS)


def test_a_lookup_that_matches_twice_is_an_error_even_if_its_columns_go_unused():
    steps = "[lookup: {source: shops, keys: {shop: code}}, select: id]"
    with pytest.raises(LoadError, match=r"Step 1 \(lookup\): 2 rows of “shops” match shop = a"):
        run(steps, SALES, shops={"code": ["a", "a"], "city": ["x", "y"]})
    assert run(steps, SALES, shops={"code": ["q", "q"], "city": ["x", "y"]}) == {"id": [1, 2, 3, 4]}


def test_parameters_are_only_values_and_keep_their_types():
    text = "'; drop table x; --"
    parameters = {"t": ("text", text), "n": ("number", "0.10"), "d": ("date", "2022-02-02"), "b": ("boolean", "true")}
    steps = "[filter: a = $t, derive: {n: $n, d: $D + 1}, sql: \"select *, $b as b, '$t' as s from input\"]"
    assert run(steps, {"a": ["x", text]}, parameters) == {
        "a": [text], "n": [D("0.10")], "d": [date(2022, 2, 3)], "b": [True], "s": ["$t"]
    }  # fmt: skip


@pytest.mark.parametrize(
    "steps",
    ["[filter: 'true']", "[sort: id]", "[sql: from input]", "[deduplicate: {keys: id}]", "[derive: {zoned: zoned}]"],
)
def test_what_only_passes_through_is_unchanged(steps):
    rows = pa.table(
        {
            "id": pa.array([1, 2], pa.uint8()),
            "zoned": pa.array([1001, None], pa.timestamp("ns", "Europe/Berlin")),
            "clock": pa.array([1001, None], pa.time64("ns")),
            "span": pa.array([1001, None], pa.duration("ns")),
            "wide": pa.array([D("1" * 50 + ".000000001"), None], pa.decimal256(60, 9)),
            "uuid": pa.array([b"0123456789abcdef", None], pa.uuid()),
            "nothing": pa.nulls(2),
            'a "b".c': pa.array(["", None], pa.large_string()),
            "list": [[1, None], []],
        }
    )
    assert table(steps, rows).equals(rows)


@pytest.mark.parametrize(
    "steps",
    [
        "[derive: {a: 'coalesce(b, a)'}, select: a]",
        "[derive: {a: 'least(b, a + 1, a::decimal(9, 0))'}, select: a]",
        "[derive: {a: 'if(a > 0, b, a)'}, select: a]",
        "[sql: select case when a > 0 then b else a end as a from input]",
        "[filter: 'false', select: a, union: other]",
    ],
)
def test_decimals_of_different_scales_meet_without_rounding(steps):
    fine = pa.array([D("1.23456")], pa.decimal128(38, 5))
    rows = {"a": pa.array([D("9.5")], pa.decimal128(38, 1)), "b": fine}
    assert run(steps, rows, other={"a": fine}) == {"a": [D("1.23456")]}


def test_decimals_are_rounded_only_on_request():
    rows = {"a": pa.array([D("9.5")], pa.decimal128(38, 1)), "b": pa.array([D("1.23456")], pa.decimal128(38, 5))}
    assert run("[sql: 'select b::decimal(9, 2) x, round(b, 1) y, a + b z from input']", rows) == {
        "x": [D("1.23")],
        "y": [D("1.2")],
        "z": [D("10.73456")],
    }
    with pytest.raises(LoadError, match="would be rounded"):
        run("[sql: select a from input union all select b from input]", rows)


@pytest.mark.parametrize(
    "steps",
    ["[select: id]", "[sql: select id from input]", "[sql: 'select i.id from input i left join shops on shop = code']"],
)
def test_marks_survive(steps):
    marked = {marks.SOURCE_FILE: list("wxyz"), marks.RECORD: [5, 6, 7, 8]}
    assert run(steps, SALES | marked, shops=SHOPS) == {"id": SALES["id"]} | marked


@pytest.mark.parametrize(
    "steps",
    [
        "[filter: net > 0, derive: {x: 1 / net}]",
        "[join: {source: open, keys: {net: n}}]",
        "[sql: 'select id, 1 / net as x from input where net > 0']",
    ],
)
def test_a_changed_row_that_a_step_drops_becomes_a_delete(steps):
    changes = {"id": [1, 1, 2, 3], "net": [5, 0, None, 5], marks.DELETED: [False, False, True, False]}
    result = run(steps, changes, open={"n": [5]})
    assert (result["id"], result[marks.DELETED]) == ([1, 1, 2, 3], [False, True, True, False])


def test_many_rows_keep_their_order_through_a_join_on_several_threads():
    rows = {"id": pa.arange(0, 200_000), "k": pa.array([n % 7 for n in range(200_000)])}
    result = table("[lookup: {source: o, keys: {k: k}}]", rows, compute_units=2, o={"k": [1, 3], "v": [1, 3]})
    assert result["id"].combine_chunks().equals(rows["id"])


@pytest.mark.parametrize("error", [LoadError("bad row", transient=True), StartOver("wider"), Stopped()])
@pytest.mark.parametrize("steps", ["[filter: a > 0]", "[sort: a]", "[sql: from input limit 1]", "[filter: 'false']"])
def test_an_error_of_a_source_comes_out_as_it_is(steps, error):
    batch = pa.record_batch({"a": [1]})

    def failing():
        yield batch
        raise error

    with pytest.raises(type(error)) as caught:
        run(steps, pa.RecordBatchReader.from_batches(batch.schema, failing()))
    assert caught.value is error


def test_a_preview_that_takes_too_long_is_ended():
    with time_limit(1), pytest.raises(LoadError, match="too long for a preview"):
        run("[sql: 'select sum(hash(range)) from range(1000000000000)']", SALES)


def test_the_connection_itself_cannot_read_a_file_or_be_unlocked(tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    with locked(str(tmp_path)) as connection:
        for sql in (f"from '{tmp_path}/own.csv'", "set enable_external_access = true"):
            with pytest.raises(duckdb.Error, match=r"disabled|locked"):
                connection.execute(sql)


def test_a_document_is_filtered_by_a_column_that_it_leaves_out(tmp_path):
    document = Document(name="sales", files="*.csv", columns=("ID",), filter="net >= 20")
    with narrow(reader(SALES | {marks.RECORD: [1, 2, 3, 4]}), document, str(tmp_path)) as rows:
        assert rows.read_all().to_pydict() == {"id": [2, 3], marks.RECORD: [2, 3]}
    wrong = document.model_copy(update={"filter": "gross > 1"})
    with (
        pytest.raises(LoadError, match="The filter of sales: There is no column"),
        narrow(reader(SALES), wrong, str(tmp_path)),
    ):
        pass


def test_text_that_meets_a_number_is_never_rounded():
    rows = {"n": [1, 2, 3]}
    assert run("[filter: n > $least]", rows, {"least": ("text", "2.0")}) == {"n": [3]}
    assert run("[filter: n > cast($least as int)]", rows, {"least": ("text", "1.6")}) == {"n": [3]}
    with pytest.raises(LoadError, match="would be rounded"):
        run("[filter: n > $least]", rows, {"least": ("text", "1.6")})
