from datetime import UTC, datetime, timedelta

import pytest

from engine.plan import Reprocess
from tests.support.engine import rows_in

SECOND_OF_FEBRUARY = Reprocess(start="2022-02-02T00:00:01Z", end="2022-02-03T00:00:00Z")


class February:
    """A file every six hours, from 06:00 on the 1st. Each has one row, whose amount is 1 until it is corrected."""

    def __init__(self, inbox):
        self.inbox, self.times = inbox, []

    def until(self, day, hour):
        while (time := datetime(2022, 2, 1, 6, tzinfo=UTC) + timedelta(hours=6 * len(self.times))) <= datetime(
            2022, 2, day, hour, tzinfo=UTC
        ):
            self.times.append(time)
            self.write(time, 1, time.isoformat())

    def write(self, time, amount, modified):
        self.inbox.write(f"{time:%d-%H}.csv", f"id,amount\nat {time:%d-%H},{amount}\n", modified)


@pytest.mark.parametrize("document", [{}, {"primary_key": ["id"]}], ids=["append", "upsert"])
def test_the_files_of_2_february_are_corrected_on_the_4th_and_the_next_run_is_as_usual(inbox, sales, target, document):
    job, february = sales(target, **document), February(inbox)
    for day in (2, 3, 4):
        february.until(day, 3)
        last = job.run().position_after["Last load time"]
    february.until(4, 12)
    wrong = [time for time in february.times if SECOND_OF_FEBRUARY.start <= time <= SECOND_OF_FEBRUARY.end]
    for time in wrong:
        february.write(time, 2, "2022-02-04T12:30Z")

    reprocessed = job.run(reprocess=SECOND_OF_FEBRUARY)
    assert reprocessed.details["files_read"] == ["02-06.csv", "02-12.csv", "02-18.csv", "03-00.csv"]
    assert reprocessed.position_after["Last load time"] == last
    february.until(5, 3)
    assert job.run().details["files_read"] == ["04-06.csv", "04-12.csv", "04-18.csv", "05-00.csv"]
    assert job.rows() == [(f"at {time:%d-%H}", 2 if time in wrong else 1) for time in february.times]


def test_a_later_file_still_wins_its_key(inbox, sales, target):
    job = sales(target, primary_key=["id"])
    inbox.write("a.csv", "id,n\n1,1\n2,1\n", "2022-02-02T10:00Z")
    inbox.write("b.csv", "id,n\n1,2\n", "2022-02-03T10:00Z")
    job.run()
    inbox.write("a.csv", "id,n\n1,9\n2,9\n", "2022-02-04T10:00Z")
    job.run(reprocess=SECOND_OF_FEBRUARY)

    assert job.rows() == [(1, 2), (2, 9)]


def test_after_a_start_time_includes_files_not_loaded_yet_which_the_next_run_then_leaves(inbox, sales):
    job = sales()
    inbox.write("a.csv", "n\n1\n", "2022-02-01T10:00Z")
    inbox.write("b.csv", "n\n2\n", "2022-02-02T10:00Z")
    job.run()
    inbox.write("c.csv", "n\n3\n", "2022-02-03T10:00Z")
    inbox.write("late.csv", "n\n4\n", "2022-01-03T10:00Z")

    assert job.run(reprocess=Reprocess(start="2022-02-02T10:00Z")).details["files_read"] == ["b.csv", "c.csv"]
    assert job.run().details["files_read"] == ["late.csv"]
    assert job.rows() == [(1,), (2,), (3,), (4,)]


def test_into_another_table_makes_a_snapshot_and_leaves_the_stream_alone(inbox, sales, target):
    job = sales(target, on_change="replace")
    inbox.write("a.csv", "n\n1\n", "2022-02-02T10:00Z")
    inbox.write("b.csv", "n\n2\n", "2022-02-03T10:00Z")
    job.run()
    inbox.write("a.csv", "n\n9\n", "2022-02-04T10:00Z")
    for _ in range(2):
        job.run(reprocess=SECOND_OF_FEBRUARY.model_copy(update={"into": "snapshot"}))

    assert (rows_in(target, "snapshot"), job.rows()) == ([(9,)], [(1,), (2,)])
    job.run()
    assert job.rows() == [(2,), (9,)]


def test_a_snapshot_leaves_a_table_alone_that_someone_else_made(inbox, sales, sqlite_file):
    sqlite_file.execute("create table precious (n integer); insert into precious values (7)")
    job = sales(sqlite_file.endpoint)
    inbox.write("a.csv", "n\n1\n", "2022-02-02T10:00Z")
    job.run()

    assert "did not create it" in job.fail(reprocess=SECOND_OF_FEBRUARY.model_copy(update={"into": "precious"})).error
    assert rows_in(sqlite_file.endpoint, "precious") == [(7,)]


def test_a_file_that_is_gone_keeps_its_rows_with_a_warning(inbox, sales):
    job = sales()
    file = inbox.write("a.csv", "n\n1\n", "2022-02-02T10:00Z")
    job.run()
    file.unlink()

    result = job.run(reprocess=SECOND_OF_FEBRUARY)
    assert (result.status, job.rows()) == ("Warning", [(1,)])
    assert "a.csv" in result.notes[0].text


def test_a_name_delivered_twice_is_not_replaced_by_its_last_version(inbox, sales):
    job = sales(on_change="add")
    for day in (2, 3):
        inbox.write("a.csv", f"n\n{day}\n", f"2022-02-0{day}T10:00Z")
        job.run()

    assert "another table" in job.fail(reprocess=SECOND_OF_FEBRUARY).error
    assert job.rows() == [(2,), (3,)]


@pytest.mark.parametrize("options", [{}, {"reprocess": SECOND_OF_FEBRUARY}], ids=["run", "reprocess"])
def test_a_row_overwritten_by_a_mistyped_key_comes_back_with_the_correction(inbox, sales, target, options):
    job = sales(target, primary_key=["id"], on_change="replace")
    inbox.write("a.csv", "id,n\n4,1\n5,1\n", "2022-01-30T10:00Z")
    inbox.write("b.csv", "id,n\n5,2\n", "2022-01-31T10:00Z")
    inbox.write("c.csv", "id,n\n5,3\n6,3\n7,3\n", "2022-02-02T10:00Z")
    job.run()
    inbox.write("c.csv", "id,n\n50,3\n6,3\n", "2022-02-04T10:00Z")

    result = job.run(**options)
    assert (result.status, result.counts.written) == ("Completed", 3)
    assert job.rows() == [(4, 1), (5, 2), (6, 3), (50, 3)]
    assert job.run(action="verify").status == "Completed"


def test_a_key_that_only_an_archived_file_could_give_back_is_warned_about(inbox, sales):
    job = sales(primary_key=["id"], on_change="replace")
    archived = inbox.write("a.csv", "id\n5\n")
    inbox.write("b.csv", "id\n5\n6\n")
    job.run()
    archived.unlink()
    inbox.write("b.csv", "id\n50\n6\n")

    result = job.run()
    assert result.status == "Warning"
    assert "a.csv" in result.notes[-1].text
