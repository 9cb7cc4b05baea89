import shutil

import pytest
from deltalake import DeltaTable

from tests.support.engine import endpoint


def keyed(loader, shop, target=None, **document):
    return loader.job(shop.endpoint, target, table="orders", load="keys", incremental_keys=["version"], **document)


def change(shop):
    shop.execute("update orders set item = 'mat', version = 4 where id = 3; insert into orders values (4, 'vase', 5)")


def files(folder):
    return {path: path.read_bytes() for name in ("lake", "state") for path in (folder / name).rglob("*.*")}


def test_a_preview_counts_what_the_run_then_does_and_changes_nothing(loader, shop, any_target):
    job = keyed(loader, shop, any_target)
    assert job.run(preview=True).counts.written == job.run().counts.written == 3
    change(shop)
    before, rows = files(loader.home), job.rows()
    foreseen = job.run(preview=True)

    assert (files(loader.home), job.rows()) == (before, rows)
    assert [foreseen.details[name] for name in ("added", "changed", "removed")] == [1, 1, 0]
    done = job.run()
    assert foreseen.counts == done.counts.model_copy(update={"data_objects": 0})
    assert foreseen.position_after == done.position_after


def test_a_preview_shows_the_guard_that_the_run_would_meet(loader, shop):
    job = loader.job(shop.endpoint, table="orders")
    job.run()
    shop.execute("delete from orders")
    foreseen = job.run(preview=True)

    assert (foreseen.status, foreseen.question.kind, foreseen.details["removed"]) == ("Warning", "approve", 3)


@pytest.mark.parametrize("write", ["append", "upsert"])
def test_undo_then_run_equals_the_run_alone(loader, shop, any_target, write):
    job = keyed(loader, shop, any_target, write=write)
    job.run()
    first = job.rows("id", "item", "_load_id")
    change(shop)
    alone, second = job.run(), job.rows()
    if write == "upsert" and any_target.kind != "lake":
        assert "cannot be undone exactly" in job.fail(action="undo").error
        assert job.rows() == second
        return

    assert job.run(action="undo").position_after == alone.position_before
    assert job.rows("id", "item", "_load_id") == first
    assert job.run().counts.written == alone.counts.written
    assert job.rows() == second
    job.run(action="undo"), job.run(action="undo")
    assert job.rows() == []
    assert job.run(action="undo").notes[0].text == "There is no load to undo."
    assert job.run().counts.written == 4


def test_undo_never_touches_another_stream(loader, shop):
    one, other = (keyed(loader, shop, filter=f"id {sign} 2") for sign in (">", "<="))
    one.run(), change(shop), one.run(), other.run()
    one.run(action="undo")

    assert one.rows("id", "item") == [(1, "kettle"), (2, "lamp"), (3, "rug")]


def test_undo_is_refused_where_streams_took_each_others_keys(loader, shop):
    one, other = keyed(loader, shop), keyed(loader, shop, filter="id = 3")
    one.run(), change(shop), one.run(), other.run()

    assert "each other's rows" in one.fail(action="undo").error
    assert "each other's rows" in other.fail(action="undo").error


def test_undo_is_refused_after_a_vacuum(loader, shop):
    job = loader.job(shop.endpoint, table="orders")
    job.run(), change(shop), job.run()
    DeltaTable(loader.home / "lake" / "orders").vacuum(0, dry_run=False, enforce_retention_duration=False)

    assert "vacuumed" in job.fail(action="undo").error
    assert len(job.rows()) == 4


def test_verify_finds_what_keys_cannot_see_and_repair_fixes_it(loader, shop, any_target):
    shop.execute("insert into orders values (9, 'clock', 900000)")
    job = keyed(loader, shop, any_target)
    job.run()
    assert job.run(action="verify").status == "Completed"
    shop.execute("""update orders set item = 'jug' where id = 1; delete from orders where id = 2;
                    insert into orders values (5, 'desk', 0)""")
    assert job.run().counts.written == 0
    found = job.run(action="verify")

    assert found.status == "Warning"
    assert [tuple(sample.values()) for sample in found.details["verify"]["samples"]] == [
        ("different", "id=1", "item", "jug", "kettle"),
        ("missing", "id=5", None, "id=5, item=desk, version=0", None),
        ("extra", "id=2", None, None, "id=2, item=lamp, version=2"),
    ]
    repaired = job.run(action="repair")
    assert (repaired.counts.written, repaired.counts.deleted) == (2, 1)
    assert job.rows("id", "item") == [(1, "jug"), (3, "rug"), (5, "desk"), (9, "clock")]
    assert job.run(action="verify").status == "Completed"


def test_a_repair_without_a_key_doubles_nothing_afterwards(loader, shop):
    job = keyed(loader, shop, primary_key=[])
    job.run()
    change(shop)
    job.run(action="repair")

    assert job.run().counts.written == 0
    assert job.rows("id", "item") == [(1, "kettle"), (2, "lamp"), (3, "mat"), (4, "vase")]


def test_a_repair_that_would_delete_most_rows_asks(loader, shop):
    job = keyed(loader, shop)
    job.run()
    shop.execute("delete from orders where id > 1")

    assert job.fail(action="repair").question.kind == "approve"
    assert job.run(action="repair", approve=True).counts.deleted == 2


def test_verify_says_where_it_has_no_meaning(loader, shop):
    job = loader.job(shop.endpoint, table="orders", write="append")
    job.run()

    assert "appends the whole source again" in job.fail(action="verify").error
    shutil.rmtree(loader.home / "lake")
    assert "does not exist" in job.fail(action="verify").error


def test_undo_after_a_position_edit_takes_back_the_load(loader, shop):
    job = keyed(loader, shop, endpoint("sqlite", loader.home / "target.db"), write="append")
    job.run(), change(shop), job.run()
    output = job.work.output.model_copy(update={"pre_sql": "delete from orders"})
    job.work = job.work.model_copy(update={"output": output})
    assert "no value for version" in job.fail(action="edit", new_values={"version": "1e400"}).error
    job.run(action="edit", new_values={"version": "9"})

    assert job.run(action="undo").position_after == {"version": "3"}
    assert job.rows("id") == [(1,), (2,), (3,)]


def test_a_first_load_that_was_undone_binds_the_definition_no_more(loader, shop):
    job = keyed(loader, shop, filter="id = 1")
    job.run(), job.run(action="undo")
    job.edit(filter="id > 1")

    assert job.run().counts.written == 2


def test_undo_then_run_crosses_a_column_added_widened_and_renamed(loader, shop):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["id"])
    job.run()
    shop.execute("""alter table orders rename item to product; alter table orders add colour text;
                    update orders set version = 'last', colour = 'red' where id = 3""")
    job.edit(renames={"product": "item"})
    job.run()
    loaded = job.rows()
    job.run(action="undo")

    assert job.rows() == [(1, "kettle", "1", None), (2, "lamp", "2", None), (3, "rug", "3", None)]
    job.run()
    assert job.rows() == loaded == [(1, "kettle", "1", None), (2, "lamp", "2", None), (3, "rug", "last", "red")]


def test_a_repair_without_a_key_keeps_what_a_dropped_column_held(loader, shop):
    job = keyed(loader, shop, primary_key=[])
    job.run()
    shop.execute("alter table orders drop item; delete from orders where id = 1")
    job.run(action="repair")

    assert job.rows() == [(2, "lamp", 2), (3, "rug", 3)]


def test_a_repair_without_a_key_spares_the_own_columns_of_a_foreign_table(loader, shop):
    shop.execute("create table theirs (id integer, item text, version integer, remark text)")
    job = keyed(loader, shop, shop.endpoint, into="theirs", primary_key=[])
    job.run()
    shop.execute("update theirs set remark = 'paid'; delete from orders where id = 1")

    assert "would lose column remark" in job.fail(action="repair").error
    assert job.rows("remark") == [("paid",)] * 3


def test_a_repair_does_not_delete_a_row_whose_new_version_is_rejected(loader, shop):
    shop.execute("create table theirs (id integer primary key, item text not null, version integer)")
    job = keyed(loader, shop, shop.endpoint, into="theirs", max_rejects=1)
    job.run()
    shop.execute("update orders set item = null where id = 1; update orders set item = 'jug' where id = 2")
    job.run(action="repair")

    assert job.rows("item") == [("jug",), ("kettle",), ("rug",)]


def test_a_repair_does_not_bypass_the_question_of_a_rename(loader, shop):
    job = keyed(loader, shop)
    job.run()
    shop.execute("alter table orders rename item to product")

    assert job.fail(action="repair").question.kind == "rename"


def test_a_repair_of_files_leaves_each_row_with_its_own_file(loader, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    settings = {"load": "files", "on_change": "replace", "settle_seconds": 0}
    job = loader.job(endpoint("folder", inbox), files="*.csv", **settings)
    (inbox / "a.csv").write_text("id\n1\n2\n")
    job.run()
    (inbox / "a.csv").write_text("id\n1\n"), (inbox / "b.csv").write_text("id\n2\n3\n")
    job.run(action="repair", approve=True)

    assert job.rows("id", "_source_file") == [(1, "a.csv"), (2, "b.csv"), (3, "b.csv")]
    assert job.run().counts.written == 0
