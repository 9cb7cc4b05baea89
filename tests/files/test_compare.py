import random
from collections import Counter
from decimal import Decimal

import pytest

from engine.tracking import compare_baseline

ID = "Last Process ID"


def shuffled(text):
    header, *lines = text.splitlines()
    random.Random(1).shuffle(lines)
    return "\n".join([header, *lines, ""])


def found(result):
    return tuple(result.details["compare"][kind] for kind in ("new", "changed", "deleted"))


def test_the_sp500_snapshots_in_turn(inbox, prices, target, sp500):
    job = prices(target, primary_key=["Symbol"], deletes=True)
    results = []
    for snapshot in sp500:
        inbox.write("prices.csv", snapshot)
        results.append(job.run())
    assert [(each.counts.written, each.counts.deleted) for each in results] == [(503, 0), (0, 1), (1, 0), (3, 0)]
    assert [found(each) for each in results] == [(503, 0, 0), (0, 0, 1), (1, 0, 0), (0, 3, 0)]
    assert [each.position_after[ID] for each in results] == [1, 2, 3, 4]
    rows = job.rows()

    inbox.write("prices.csv", shuffled(sp500[-1]))
    same = job.run(sort=True)
    assert (same.counts.written, same.position_after[ID]) == (0, 4)
    reloaded = job.run(reset=True)
    assert (reloaded.counts.written, reloaded.position_after[ID], job.rows()) == (503, 6, rows)


@pytest.mark.parametrize("key", [["sku"], None])
@pytest.mark.parametrize(
    "again",
    [
        "sku,price\nB,2\nA,1.5\n",
        '"sku","price"\r\n"A","1.5"\r\n"B","2"',
        "sku,price\nA,1.50\nB,2.000\n",
        "PRICE;Sku\n2;B\n1.5;A\n",
    ],
)
def test_the_same_records_spelled_otherwise_are_no_difference(inbox, prices, key, again):
    job = prices(primary_key=key)
    inbox.write("prices.csv", "sku,price\nA,1.5\nB,2\n")
    job.run()
    inbox.write("prices.csv", again)

    result = job.run()
    assert (found(result), result.counts.written, result.position_after[ID]) == ((0, 0, 0), 0, 1)


@pytest.mark.parametrize("lines", ["A,1\nB,1\nA,2\n", "A,1\nB,1\nA,1\n", "A,2\nB,1\nA,3\n"])
@pytest.mark.parametrize("loaded", [True, False])
def test_a_repeated_primary_key_is_named_and_refused(inbox, prices, lines, loaded):
    job = prices(primary_key=["sku"])
    if loaded:
        inbox.write("prices.csv", "sku,n\nA,1\nB,1\n")
        job.run()
    receipt = job.seen
    inbox.write("prices.csv", f"sku,n\n{lines}")

    error = job.fail().error
    assert "sku = A comes more than once" in error
    assert "prices.csv, line" in error
    assert job.seen == receipt


def test_identical_records_without_a_key_each_count(inbox, prices):
    job = prices()
    inbox.write("prices.csv", "sku\nA\nA\n")
    job.run()
    inbox.write("prices.csv", "sku\nA\nA\nA\n")

    assert (job.run().counts.written, job.rows()) == (1, [("A",)] * 3)


def test_null_differs_from_empty_text(inbox, prices):
    job = prices(primary_key=["sku"])
    inbox.write("prices.csv", "sku,note\nA,\nB,x\n")
    job.run()
    inbox.write("prices.csv", 'sku,note\nA,""\nB,x\n')

    assert (found(job.run()), job.rows()) == ((0, 1, 0), [("A", ""), ("B", "x")])


def test_the_sample_has_old_and_new_values(inbox, prices):
    job = prices(primary_key=["sku"])
    inbox.write("prices.csv", "sku,name,price\nA,axe,1.5\nB,bolt,2\n")
    job.run()
    inbox.write("prices.csv", "sku,name,price\nC,cog,0.25\nA,adze,1.5\n")

    assert job.run().details["compare"]["samples"] == [
        {"kind": "changed", "cells": [["A"], ["axe", "adze"], ["1.50"]]},
        {"kind": "new", "cells": [["C"], ["cog"], ["0.25"]]},
        {"kind": "deleted", "cells": [["B"], ["bolt"], ["2.0"]]},
    ]
    assert job.rows("sku") == [("A",), ("B",), ("C",)]


@pytest.mark.parametrize(("sort", "order"), [(False, [10, 2, 7]), (True, [2, 7, 10])])
def test_changes_are_delivered_in_file_order_or_key_order(inbox, prices, sqlite_file, sort, order):
    sqlite_file.execute("create table rows (seq integer primary key default 0, id integer)")
    job = prices(sqlite_file.endpoint, primary_key=["id"], write="append", sort=sort)
    inbox.write("prices.csv", "id\n10\n2\n7\n")
    job.run()

    assert [row[1] for row in job.rows()] == order


def test_a_missing_file_warns_and_keeps_last_process_id_but_fails_a_reload(inbox, prices):
    job = prices()
    file = inbox.write("prices.csv", "sku\nA\n")
    job.run()
    file.unlink()

    result = job.run()
    assert (result.status, result.position_after[ID]) == ("Warning", 1)
    assert "not found" in job.fail(reset=True).error
    assert job.rows() == [("A",)]


def test_a_pattern_means_its_newest_file_unless_another_is_chosen(inbox, prices):
    job = prices(files="prices-*.csv", primary_key=["sku"])
    inbox.write("prices-z.csv", "sku,n\nA,1\n")
    inbox.write("prices-a.csv", "sku,n\nA,2\n")
    inbox.write("other/fixed.csv", "sku,n\nA,3\n")
    job.run()
    assert job.rows() == [("A", 2)]

    job.run(source_file="other/fixed.csv")
    assert job.rows() == [("A", 3)]
    assert job.fail(source_file="../outside.csv").error


def test_last_process_id_saved_as_0_makes_the_next_run_replace_all_rows(inbox, prices, target):
    job = prices(target)
    inbox.write("prices.csv", "sku\nA\nB\n")
    job.run()

    assert job.run(action="edit", new_values={ID: "0"}).position_after == {ID: 0}
    assert job.rows() == [("A",), ("B",)]
    assert [job.run().counts.written for _ in range(2)] == [2, 0]
    assert job.rows() == [("A",), ("B",)]


def test_an_empty_export_neither_empties_the_target_nor_doubles_the_next(inbox, prices):
    appended, upserted = prices(into="a"), prices(into="u", primary_key=["sku"], deletes=True)
    inbox.write("prices.csv", "sku\nA\nB\n")
    appended.run()
    upserted.run()
    inbox.write("prices.csv", "sku\n")
    assert (appended.run().status, upserted.fail().question.kind) == ("Warning", "approve")

    inbox.write("prices.csv", "sku\nB\nA\n")
    assert (appended.run().counts.written, upserted.run().counts.written) == (0, 0)


def test_a_job_that_cannot_read_a_row_deletes_nothing_until_it_can(inbox, prices):
    job = prices(primary_key=["sku"], deletes=True, max_rejects=5, types={"n": "integer"})
    inbox.write("prices.csv", "sku,n\nA,1\nB,1\nC,1\nD,1\n")
    job.run()
    inbox.write("prices.csv", "sku,n\nA,2\nB,oops\nC,1\n")
    assert (job.run().status, job.rows()) == ("Warning", [("A", 2), ("B", 1), ("C", 1), ("D", 1)])

    inbox.write("prices.csv", "sku,n\nA,2\nB,1\nC,1\n")
    assert (found(job.run()), job.rows()) == ((0, 0, 1), [("A", 2), ("B", 1), ("C", 1)])


def test_a_row_that_the_target_rejects_stops_deletes_and_is_tried_again(inbox, prices, sqlite_file):
    sqlite_file.execute("create table rows (sku text primary key, n integer not null)")
    job = prices(sqlite_file.endpoint, primary_key=["sku"], deletes=True, max_rejects=5)
    inbox.write("prices.csv", "sku,n\nA,1\nB,1\nC,1\n")
    job.run()
    inbox.write("prices.csv", "sku,n\nA,2\nB,\n")

    assert [job.run().counts.rejected for _ in range(2)] == [1, 1]
    assert job.rows() == [("A", 2), ("B", 1), ("C", 1)]


@pytest.mark.parametrize(("key", "rows"), [(["sku"], [("A", "x"), ("B", "y")]), (None, [("A", None), ("B", "y")])])
def test_a_new_column_fills_upserted_rows_and_doubles_no_appended_one(inbox, prices, key, rows):
    job = prices(primary_key=key)
    inbox.write("prices.csv", "sku\nA\n")
    job.run()
    inbox.write("prices.csv", "sku,note\nA,x\nB,y\n")
    job.run()
    inbox.write("prices.csv", "sku,note\nB,y\nA,x\n")

    assert (job.run().counts.written, job.rows()) == (0, rows)


def test_a_renamed_key_and_a_dropped_column_are_no_difference(inbox, prices):
    job = prices(primary_key=["sku"], deletes=True)
    inbox.write("prices.csv", "sku,n,note\nA,1,x\nB,1,y\nC,1,z\n")
    job.run()
    inbox.write("prices.csv", "item,n\nA,1\nB,1\n")
    job.edit(primary_key=["item"], renames={"item": "sku"})

    assert found(job.run(carry_on=True)) == (0, 0, 1)
    assert job.rows() == [("A", 1, "x"), ("B", 1, "y")]


def test_a_column_that_turns_to_text_is_upserted_again_but_never_appended_again(inbox, prices):
    appended, upserted = prices(into="a"), prices(into="u", primary_key=["sku"])
    inbox.write("prices.csv", "sku,price\nA,19.90\n")
    appended.run()
    upserted.run()
    inbox.write("prices.csv", "sku,price\nA,19.90\nB,ask\n")
    upserted.run()

    assert upserted.rows() == [("A", "19.90"), ("B", "ask")]
    assert (appended.fail().question.kind, appended.rows()) == ("reload", [("A", Decimal("19.90"))])


@pytest.mark.parametrize("what", [{"table": "stock"}, {"query": "select * from stock", "primary_key": ["id"]}])
def test_a_table_or_a_query_is_compared_too(loader, sqlite_file, what):
    sqlite_file.execute("create table stock (id integer primary key, n); insert into stock values (1,1), (2,1), (3,1)")
    job = loader.job(sqlite_file.endpoint, load="compare", deletes=True, **what)
    job.run()
    sqlite_file.execute("update stock set n = 2 where id = 1; update stock set id = 4 where id = 3")

    assert (found(job.run()), job.rows()) == ((1, 1, 1), [(1, 2), (2, 1), (4, 1)])
    assert job.run().position_after[ID] == 2
    assert job.run(action="verify").status == "Completed"


@pytest.mark.parametrize("keyed", [True, False])
def test_random_versions_land_exactly_while_the_baseline_stays_in_few_parts(
    inbox, prices, tmp_path, monkeypatch, keyed
):
    monkeypatch.setattr(compare_baseline, "_SMALL_PARTS", 3)
    chance = random.Random(7)
    job = prices(**({"primary_key": ["id"], "deletes": True} if keyed else {}))
    version, landed = Counter(), Counter()
    for _ in range(12):
        rows = dict(chance.sample(sorted(version), max(len(version) - 3, 0))) if keyed else {}
        rows |= {chance.randrange(40): chance.randrange(3) for _ in range(5 if version else 30)}
        records = list(rows.items()) if keyed else [(chance.randrange(6), chance.randrange(2)) for _ in range(25)]
        chance.shuffle(records)
        inbox.write("prices.csv", "id,n\n" + "".join(f"{key},{n}\n" for key, n in records))
        new, version = Counter(records) - version, Counter(records)
        landed = version if keyed else landed + new

        assert job.run().counts.written == new.total()
        assert Counter(job.rows()) == landed
    assert (tmp_path / f"state/streams/{job.stream}/{job.seen}.json").read_text().count("-values-") <= 2 * 3
