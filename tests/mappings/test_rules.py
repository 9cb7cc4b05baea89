import subprocess
import sys

import pytest
import yaml

from engine.document import Document
from engine.errors import LoadError
from engine.plan import Endpoint, Input, Output, Work
from engine.transform.lineage import columns_used, keeps_source_file, key_after
from engine.transform.rules import check
from tasks.errors import Refused
from tests.mappings.conftest import MAPPING
from tests.mappings.steps import spelled

POINT = Endpoint(name="p", kind="sqlite", settings={})
FULL = "{table: t}"
KEYS = "{table: t, load: keys, incremental_keys: [at], primary_key: [id]}"
FILES = "{files: '*.csv', load: files, on_change: replace}"
CDC = "{table: t, load: cdc, primary_key: [id]}"
TOTALS = "[aggregate: {by: shop, columns: {net: sum(net)}}]"


def work(document, steps, target):
    first = Input(alias="sales", endpoint=POINT, document=Document(name="sales", **yaml.safe_load(document)))
    other = Input(alias="shops", endpoint=POINT, document=Document(name="shops", table="shops"))
    return Work(inputs=(first, other), steps=spelled(steps), output=Output(endpoint=POINT, table="t", **target))


@pytest.mark.parametrize(
    ("document", "steps", "target", "reason"),
    [
        (KEYS, "[]", {"write": "replace"}, "only the latest increment"),
        (KEYS, TOTALS, {}, "overwrite totals"),
        (KEYS, "[sql: 'select shop, sum(net) from input group by all']", {"write": "upsert"}, "overwrite totals"),
        (KEYS, "[derive: {all: sum(net) over ()}]", {}, "overwrite totals"),
        (KEYS, "[join: {source: shops, keys: {a: b}, type: full}]", {"key": ["x"]}, "unmatched ones"),
        (KEYS, "[union: shops]", {"write": "append"}, "add its rows again"),
        (KEYS, "[deduplicate: {keys: a, keep: first}]", {}, "overwrite the first row"),
        (KEYS, "[filter: a, select: net]", {}, r"Step 2 \(select\): .* no longer identifies a row"),
        (FILES, TOTALS, {"write": "append"}, "which the steps drop"),
        (CDC, "[]", {"write": "append"}, "cannot apply"),
        (CDC, "[deduplicate: {keys: id}]", {}, "would lose them"),
        (CDC, "[sql: from input limit 5]", {}, "would lose them"),
        (CDC, "[sort: net]", {}, "order of the changes"),
        (CDC, "[]", {"key": ["shop"]}, "carry only its primary key"),
        (CDC, "[derive: {id: id + shop}]", {}, "carry only its primary key"),
        (CDC, "[sql: select * replace (id * 10 as id) from input]", {}, "carry only its primary key"),
        (FULL, "[union: nowhere]", {}, "no source “nowhere”"),
        (FULL, "[derive: {_load_id: 1}]", {}, "keeps for itself"),
        (FULL, "[sql: \"from read_text('notes.txt')\"]", {}, "never a file"),
        (FULL, "[sql: drop table x]", {}, "single SELECT"),
    ],
)
def test_what_cannot_be_right_is_refused_with_the_reason(document, steps, target, reason):
    with pytest.raises(LoadError, match=reason):
        check(work(document, steps, target))


def test_a_pattern_that_means_its_newest_file_is_not_read_whole():
    both = work("{files: 'prices-*.csv', load: compare}", "[]", {})
    check(both)
    with pytest.raises(LoadError, match="means the newest file"):
        check(both.model_copy(update={"inputs": both.inputs[::-1]}))


def test_what_can_be_right_is_accepted():
    check(work(FULL, TOTALS, {"write": "replace"}))
    check(work(KEYS, TOTALS, {"write": "append"}))
    check(work(CDC, "[derive: {id: id * 10}]", {}))
    check(work(FILES, "[aggregate: {by: [_source_file, shop], columns: {n: count(*)}}]", {}))
    check(work(CDC, "[filter: net > 0, rename: {id: k}, lookup: {source: shops, keys: {a: b}}]", {"key": ["k"]}))


@pytest.mark.parametrize(
    ("steps", "key", "keeps_file"),
    [
        ("[rename: {ID: k}, select: k]", ("k",), True),
        ("[sql: select id as k from input]", ("k",), True),
        ("[sql: 'select * exclude (_source_file) from input']", ("id",), False),
        ("[join: {source: shops, keys: {a: b}}]", None, True),
        (TOTALS, ("shop",), False),
    ],
)
def test_the_key_and_the_file_are_followed_through_the_steps(steps, key, keeps_file):
    assert (key_after(spelled(steps), ("id",)), keeps_source_file(spelled(steps))) == (key, keeps_file)


def test_only_the_columns_that_the_steps_use_are_needed():
    steps = "[filter: a > 1, lookup: {source: shops, keys: {b: c}, columns: d}, aggregate: {columns: {n: sum(d)}}]"
    assert columns_used(spelled(steps), ["sales", "shops"]) == {"sales": {"a", "b", "d"}, "shops": {"c", "d"}}
    assert columns_used(spelled("[filter: a > 1]"), ["sales"]) == {"sales": None}


def test_the_rules_import_neither_duckdb_nor_arrow():
    code = "import sys, engine.transform.rules; print({'duckdb', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_sql_that_no_value_is_bound_to_cannot_name_a_parameter(define):
    define(MAPPING.replace("connection_point: lake", "connection_point: shop"))
    task = "tasks:\n- name: t\n  kind: mapping\n  mapping: regional\n  parameters: {region: EU}\n  "
    define(task + "pre_sql: select '$region', a$b, $f$ $region $f$ -- $region")
    for setting in (
        "post_sql: delete from t where r = $region",
        "parameter_settings: {feed: {filter: r = $region}}",
    ):
        with pytest.raises(Refused, match=r"cannot use \$region"):
            define(task + setting)
