from datetime import datetime

import pytest

from tests.support.engine import ids


@pytest.fixture
def events(loader, postgres, pg_source):
    postgres.execute("create table events (id int, at timestamptz); insert into events values (1, now())")
    return loader.job(pg_source, table="events", load="keys", incremental_keys=["at"])


def test_a_run_with_nothing_new_commits_nothing(events):
    events.run()
    receipt = events.seen
    result = events.run()

    assert (result.counts.written, events.seen) == (0, receipt)
    assert result.position_before == result.position_after != {}


def test_a_row_with_exactly_the_saved_value_lands_once(events, postgres):
    events.run()
    postgres.execute(
        "insert into events select 2, at from events; insert into events select * from events where id = 1"
    )

    assert [events.run().counts.written for _ in range(2)] == [2, 0]
    assert ids(events) == [1, 1, 2]


def test_a_late_commit_lands_once(events, postgres):
    with postgres.connect(autocommit=False) as slow:
        slow.execute("insert into events values (2, now())")
        postgres.execute("insert into events values (3, clock_timestamp())")
        assert events.run().counts.written == 2

    assert [events.run().counts.written for _ in range(2)] == [1, 0]
    assert ids(events) == [1, 2, 3]


def test_null_and_future_keys_load_once_and_hide_nothing(events, postgres):
    postgres.execute("insert into events values (2, null), (3, '2999-01-01')")
    events.run()
    postgres.execute("insert into events values (4, now()), (5, null)")

    assert [events.run().counts.written for _ in range(2)] == [2, 0]
    assert ids(events) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp"])
def test_microseconds_a_session_zone_and_a_clock_change_lose_nothing(loader, postgres, pg_source, kind):
    postgres.execute(
        f"alter database {postgres.name} set timezone = 'Europe/Berlin'; create table t (id int, at {kind})"
    )
    job = loader.job(pg_source, table="t", load="keys", incremental_keys=["at"])
    times = ["02:59:59.000001+02", "02:59:59.000002+02", "02:00:00.000001+01", "02:30:00+01", "04:00:00+01"]
    for number, time in enumerate(times):
        postgres.execute(f"insert into t values ({number}, '2025-10-26 {time}')")
        assert [job.run().counts.written for _ in range(2)] == [1, 0]

    assert ids(job) == [0, 1, 2, 3, 4]


def test_a_row_that_goes_from_a_to_b_to_a_ends_at_a(loader, shop):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["version"])
    for item in ("A", "B", "A"):
        shop.execute(f"update orders set item = '{item}' where id = 1")
        job.run()

    assert job.rows("id", "item") == [(1, "A"), (2, "lamp"), (3, "rug")]


def test_with_several_keys_any_of_them_makes_a_row_new(loader, sqlite_file):
    sqlite_file.execute("""create table t (id integer primary key, created text, changed text);
        insert into t values (1, '2020-01-01 10:00', null), (2, '2021-01-01T10:00:00Z', '2021-06-01 00:00')""")
    job = loader.job(sqlite_file.endpoint, table="t", load="keys", incremental_keys=["created", "changed"])
    job.run()
    sqlite_file.execute(
        "update t set changed = '2022-01-01' where id = 1; insert into t values (3, '2022-01-01', null)"
    )

    assert [job.run().counts.written for _ in range(2)] == [2, 0]
    assert job.rows("id", "changed") == [(1, "2022-01-01"), (2, "2021-06-01 00:00"), (3, None)]


def test_rows_far_behind_the_window_are_not_read_again(loader, postgres, pg_source):
    postgres.execute("create table t as select generate_series(1, 60000) as id")
    job = loader.job(pg_source, table="t", load="keys", incremental_keys=["id"])
    job.run()
    postgres.execute("insert into t values (60001), (55000), (7)")

    assert job.run().position_after == {"id": "60001"}
    assert len(job.rows()) == 60_002


def test_a_reset_of_an_appending_stream_asks_about_the_earlier_rows(events):
    events.run()

    assert events.fail(reset=True).question.kind == "reload"
    events.run(reset=True, earlier_rows="keep")
    assert ids(events) == [1, 1]
    events.run(reset=True, earlier_rows="remove")
    assert ids(events) == [1]


def test_an_edited_position_previews_its_effect_and_then_has_it(loader, postgres, pg_source):
    postgres.execute("""create table t (id int primary key, at timestamp);
                        insert into t values (1, '2020-01-01'), (2, '2021-01-01'), (3, '2022-01-01')""")
    job = loader.job(pg_source, table="t", load="keys", incremental_keys=["at"])
    job.run()
    edit = {"action": "edit", "new_values": {"at": "2020-06-01"}}
    foreseen = job.run(preview=True, **edit)

    assert job.run(**edit).position_after == {"at": str(datetime(2020, 6, 1))}
    assert job.run().counts.written == foreseen.counts.written == 1
    assert "no value for at" in job.fail(action="edit", new_values={"at": "soon"}).error


def test_a_missing_key_column_is_named(loader, shop):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["changed"])

    assert "changed" in job.fail().error
    assert not (loader.home / "lake").exists()


@pytest.mark.parametrize("edit", [{"incremental_keys": ["id"]}, {"load": "compare", "incremental_keys": []}])
def test_carrying_on_is_refused_where_every_row_would_pass_for_new(loader, shop, edit):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["version"], write="append")
    job.run()
    job.edit(**edit)

    assert job.fail(carry_on=True).question.subject == {"carry_on": False}


def test_a_renamed_key_carries_on_and_one_that_became_text_does_not(loader, shop):
    shop.execute("update orders set version = 90000 where id = 3")
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["version"], write="append")
    job.run()
    shop.execute("alter table orders rename version to edition; insert into orders values (4, 'vase', 90001)")
    job.edit(incremental_keys=["edition"], renames={"edition": "version"})

    assert job.run(carry_on=True).counts.written == 1
    shop.execute("insert into orders values (5, 'jug', 'second')")
    assert "is now text" in job.fail().error


def test_a_tie_that_a_dropped_column_hides_is_not_guessed(loader, shop):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["version"], primary_key=[])
    job.run()
    shop.execute("alter table orders drop item; insert into orders values (4, 3)")

    assert job.fail().question.subject == {"carry_on": True}
    job.run(carry_on=True)
    assert job.rows("id") == [(1,), (2,), (3,), (4,)]
