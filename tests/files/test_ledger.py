import time

import pytest

from engine.tracking import file_reading, files_prints


def test_a_file_dated_last_year_and_two_with_one_timestamp_all_load_once(inbox, sales, target):
    job = sales(target)
    inbox.write("a.csv", "sku\nA\n", "2026-05-01T10:00Z")
    job.run()
    inbox.write("b.csv", "sku\nB\n", "2026-05-01T10:00Z")
    inbox.write("old.csv", "sku\nC\n", "2025-01-01T00:00Z")

    assert [job.run().counts.written for _ in range(2)] == [2, 0]
    assert job.rows("sku", "_source_file") == [("A", "a.csv"), ("B", "b.csv"), ("C", "old.csv")]


def test_a_run_with_nothing_new_commits_nothing(inbox, sales):
    job = sales()
    inbox.write("a.csv", "sku\nA\n")
    job.run()
    receipt = job.seen

    assert (job.run().counts.data_objects, job.seen) == (0, receipt)


def test_touched_hidden_and_lock_files_do_not_load(inbox, sales):
    job = sales(files="*")
    inbox.write("a.csv", "sku\nA\n")
    job.run()
    for name in ("a.csv", ".b.csv", "~$c.csv", "d.csv.part"):
        inbox.write(name, "sku\nA\n" if name == "a.csv" else "sku\nZ\n")

    assert job.run().status == "Completed"
    assert job.rows() == [("A",)]


def test_a_rewrite_that_keeps_size_and_time_is_a_change(inbox, sales):
    job = sales(on_change="replace")
    for sku in "AB":
        inbox.write("a.csv", f"sku\n{sku}\n", "2026-01-01T00:00Z")
        job.run()

    assert job.rows() == [("B",)]


def test_a_key_of_dates_does_not_turn_to_text_and_double_its_rows(inbox, sales):
    job = sales(primary_key=["day"], max_rejects=1)
    inbox.write("a.csv", "day,n\n13.01.2026,1\n")
    job.run()
    inbox.write("b.csv", "day,n\n13.01.2026,2\nopen,3\n")
    assert "b.csv, column day: this key column was date" in job.fail().error

    job.edit(types={"day": "date"})
    assert job.run().counts.rejected == 1
    assert job.rows("n") == [(2,)]


def test_a_file_that_was_left_out_for_its_age_does_not_overwrite_newer_ones(inbox, sales, target):
    job = sales(target, primary_key=["sku"])
    inbox.write("z.csv", "sku,n\nA,1\nB,1\nC,1\n", "2026-01-01T00:00Z")
    inbox.write("y.csv", "sku,n\nA,2\nB,2\n", "2026-02-01T00:00Z")
    inbox.write("x.csv", "sku,n\nA,3\n", "2026-03-01T00:00Z")
    job.run(modified_after="2026-02-15T00:00Z")
    job.run(modified_after="2026-01-15T00:00Z")
    job.run()

    assert job.rows() == [("A", 3), ("B", 2), ("C", 1)]


def test_a_decision_about_a_file_that_is_not_there_is_warned_of(sales):
    assert sales().run(file_decisions={"typo.csv": "skip"}).status == "Warning"


def test_a_file_that_has_just_arrived_is_waited_for(inbox, sales):
    job = sales(settle_seconds=0.3)
    (inbox.path / "a.csv").write_text("sku\nA\n")

    assert job.run().counts.written == 1


def test_a_file_that_grows_while_it_is_waited_for_is_left_for_the_next_run(inbox, sales, monkeypatch):
    job = sales(settle_seconds=3600)
    inbox.write("done.csv", "sku\nA\n")
    growing = inbox.path / "growing.csv"
    growing.write_text("sku\nB\n")

    def grow(seconds):
        growing.write_text("sku\nB\nC")
        time.sleep(seconds)

    with monkeypatch.context() as patch:
        patch.setattr(file_reading, "seconds_to_settle", lambda file, _: 0.2 * (file.path == "growing.csv"))
        patch.setattr(file_reading, "time", type("Clock", (), {"sleep": grow, "monotonic": time.monotonic}))
        result = job.run()
    assert (job.rows(), result.details["files"]["waiting"]) == ([("A",)], 1)

    inbox.write("growing.csv", "sku\nB\nCD\n")
    job.run()
    assert job.rows() == [("A",), ("B",), ("CD",)]


def test_none_of_a_file_that_grows_after_the_listing_lands_until_it_is_complete(inbox, sales, monkeypatch):
    job = sales()
    inbox.write("done.csv", "sku\nA\n")
    inbox.write("growing.csv", "sku\nB\n")
    read_files, pending = file_reading.read_files, ["sku\nB\nC"]

    def read_after_growth(*arguments, **options):
        if pending:
            inbox.write("growing.csv", pending.pop())
        return read_files(*arguments, **options)

    monkeypatch.setattr(file_reading, "read_files", read_after_growth)
    job.run()
    assert job.rows() == [("A",)]

    inbox.write("growing.csv", "sku\nB\nCD\n")
    job.run()
    assert job.rows() == [("A",), ("B",), ("CD",)]


def test_text_in_the_next_days_integer_column_lands_with_every_row(inbox, sales, target):
    job = sales(target)
    inbox.write("monday.csv", "id,n\n1,5\n")
    job.run()
    inbox.write("tuesday.csv", "N,ID\n6,A17\n")
    job.run()

    assert job.rows() == [("1", 5), ("A17", 6)]


def test_a_changed_file_without_a_key_fails_and_asks(inbox, sales):
    job = sales()
    inbox.write("a.csv", "sku\nA\n")
    job.run()
    inbox.write("a.csv", "sku\nB\n")

    question = job.fail().question
    assert (question.kind, question.subject, job.rows()) == ("on_change", {"file": "a.csv"}, [("A",)])


@pytest.mark.parametrize(("on_change", "expected"), [("replace", "BZ"), ("add", "ABZ")])
def test_a_changed_file_replaces_or_adds(inbox, sales, target, on_change, expected):
    job = sales(target, on_change=on_change)
    inbox.write("a.csv", "sku\nA\n")
    inbox.write("it's.csv", "sku\nZ\n")
    job.run()
    inbox.write("a.csv", "sku\nB\n")
    job.run()

    assert job.run().counts.written == 0
    assert job.rows() == [(sku,) for sku in expected]


def test_with_a_key_files_apply_in_order_of_arrival_and_a_correction_keeps_its_place(inbox, sales, target):
    job = sales(target, primary_key=["sku"], on_change="replace")
    inbox.write("z.csv", "sku,n\nA,1\nB,1\n")
    inbox.write("a.csv", "sku,n\nA,2\n")
    job.run()
    inbox.write("z.csv", "sku,n\nA,9\nB,9\n")
    job.run()

    assert job.rows() == [("A", 2), ("B", 9)]


@pytest.mark.parametrize("copy", ["sku,n\nA,1\nB,2\n", 'N,SKU\r\n2,"B"\r\n1,A\r\n'])
@pytest.mark.parametrize(
    ("on_duplicate", "status", "rows"), [(None, "Warning", 2), ("skip", "Completed", 2), ("load", "Completed", 4)]
)
def test_a_copy_under_a_new_name_is_held_skipped_or_loaded(inbox, sales, copy, on_duplicate, status, rows):
    job = sales(on_duplicate=on_duplicate)
    inbox.write("a.csv", "sku,n\nA,1\nB,2\n")
    job.run()
    inbox.write("a (1).csv", copy)

    assert [job.run().status for _ in range(2)] == [status, status]
    assert len(job.rows()) == rows


def test_a_copy_within_one_bulk_load_is_held_until_an_operator_loads_it(inbox, sales, monkeypatch):
    monkeypatch.setattr(files_prints, "ROW_HASH_BYTES", 0)
    job = sales()
    for name, sku in (("a", "A"), ("b", "A"), ("c", "C")):
        inbox.write(f"{name}.csv", f"sku\n{sku}\n")

    result = job.run()
    assert (result.counts.read, result.counts.written, result.details["files"]["held"]) == (2, 2, 1)
    assert job.run(file_decisions={"b.csv": "load"}).status == "Completed"
    assert job.rows() == [("A",), ("A",), ("C",)]


def test_a_reordered_copy_is_held_whatever_its_size(inbox, sales, monkeypatch):
    monkeypatch.setattr(files_prints, "ROW_HASH_BYTES", 0)
    job = sales()
    inbox.write("a.csv", "sku,n,at\nA,1,2026-01-01 10:00\nB,,\n")
    inbox.write("b.csv", "sku,n,at\nC,3,\nD,4,\n")
    inbox.write("b again.csv", "sku,n,at\nD,4,\nC,3,\n")
    assert job.run().counts.written == 4
    inbox.write("a again.csv", 'n;at;sku\r\n;;B\r\n1;2026-01-01T10:00:00;"A"\r\n')
    inbox.write("alike.csv", "sku,n,at\nE,3,\nF,4,\n")

    assert job.run().details["files"]["held"] == 2
    assert job.rows("sku") == [(sku,) for sku in "ABCDEF"]


def test_files_with_only_a_header_are_no_copies_of_each_other(inbox, sales):
    job = sales()
    inbox.write("a.csv", "sku\n")
    inbox.write("b.csv", "sku\n")
    assert job.run().status == "Completed"
    inbox.write("c.csv", "sku\nA\n")
    job.run()

    assert job.rows() == [("A",)]


def test_a_skipped_file_stays_out_even_of_a_reload_until_it_is_corrected(inbox, sales, target):
    job = sales(target)
    inbox.write("bad.csv", 'sku,n\n"B,2\n')
    assert "bad.csv" in job.fail().error
    job.run(file_decisions={"bad.csv": "skip"})
    inbox.write("good.csv", "sku,n\nA,1\n")
    job.run()
    job.run(reset=True, earlier_rows="remove")
    assert job.rows() == [("A", 1)]

    inbox.write("bad.csv", "sku,n\nB,2\n")
    job.run()
    assert job.rows() == [("A", 1), ("B", 2)]


def test_modified_after_leaves_older_files_out(inbox, sales):
    job = sales()
    inbox.write("old.csv", "sku\nA\n", "2026-01-01T00:00Z")
    inbox.write("new.csv", "sku\nB\n", "2026-03-01T00:00Z")
    job.run(modified_after="2026-02-01T00:00Z")

    assert job.rows() == [("B",)]


def test_the_ledger_stays_in_few_layers_over_many_runs(inbox, sales, tmp_path):
    job = sales()
    for number in range(16):
        inbox.write(f"{number}.csv", f"n\n{number}\n")
        job.run()

    assert job.rows() == [(number,) for number in range(16)]
    assert (tmp_path / f"state/streams/{job.stream}/{job.seen}.json").read_text().count("ledger") <= 4


def test_a_full_load_reads_every_file_and_fails_when_there_is_none(inbox, sales):
    job = sales(load="full")
    files = [inbox.write("a.csv", "sku\nA\n"), inbox.write("b.csv", "sku\nA\n")]
    assert [job.run().counts.written for _ in range(2)] == [2, 2]
    for file in files:
        file.unlink()

    assert "No file in inbox matches *.csv" in job.fail().error
    assert job.rows() == [("A",), ("A",)]


def test_verify_leaves_held_files_out_and_repair_loads_a_new_one_once(inbox, sales):
    job = sales()
    inbox.write("a.csv", "sku\nA\n")
    inbox.write("copy.csv", "sku\nA\n")
    job.run()
    inbox.write("b.csv", "sku\nB\n")

    found = job.run(action="verify").details["verify"]
    assert (found["missing"], found["extra"]) == (1, 0)
    job.run(action="repair")
    assert job.run().counts.written == 0
    assert job.rows() == [("A",), ("B",)]


def test_repair_never_removes_the_rows_of_an_archived_file(inbox, sales):
    job = sales()
    archived = inbox.write("a.csv", "sku\nA\n")
    inbox.write("b.csv", "sku\nB\nC\nD\n")
    job.run()
    archived.unlink()

    assert "a.csv" in job.fail(action="repair").error
    assert len(job.rows()) == 4
