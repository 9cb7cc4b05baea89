from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from operate import scheduler, worker
from operate.models import Run, SkippedFiring, TaskState, Timer
from operate.stop import stop
from tasks.definitions import Schedule
from tasks.firings import upcoming
from tests.runtime.tasks import loader

BERLIN = ZoneInfo("Europe/Berlin")
HOURLY = {"cron": "0 * * * *"}


@pytest.mark.parametrize(("cron", "hour"), [("30 2 * * *", "02:30"), ("0 6 * * *", "06:00")])
def test_a_daily_schedule_fires_once_a_day_across_both_clock_changes(cron, hour):
    schedule, now, fired = Schedule(cron=cron, zone="Europe/Berlin"), datetime(2027, 1, 1, tzinfo=UTC), []
    for _ in range(365):
        (now,) = upcoming(schedule, 1, now)
        fired.append(now.astimezone(BERLIN))

    assert set(Counter(time.date() for time in fired).values()) == {1}
    assert fired[-1].date() == date(2027, 12, 31)
    unusual = [f"{time:%m-%d %H:%M}" for time in fired if f"{time:%H:%M}" != hour]
    assert unusual == (["03-28 03:00"] if hour == "02:30" else [])


def test_a_firing_is_not_repeated_in_the_second_pass_of_a_repeated_hour():
    second_pass = datetime(2027, 10, 31, 2, 10, tzinfo=BERLIN, fold=1)

    (firing,) = upcoming(Schedule(cron="30 2 * * *", zone="Europe/Berlin"), 1, second_pass)

    assert firing == datetime(2027, 11, 1, 2, 30, tzinfo=BERLIN)


def test_start_and_end_days_count_and_a_paused_schedule_never_fires():
    schedule = Schedule(cron="0 0 * * *", zone="Europe/Berlin", start=date(2090, 5, 1), end=date(2090, 5, 2))

    assert upcoming(schedule) == [datetime(2090, 5, day, tzinfo=BERLIN) for day in (1, 2)]
    assert upcoming(schedule.model_copy(update={"paused": True})) == []


def test_missed_firings_become_one_run_and_one_that_meets_it_is_recorded_as_skipped(shop):
    shop.define(loader(schedule=HOURLY))
    late = Timer.objects.get().next_firing + timedelta(hours=5, minutes=1)

    scheduler.fire_due(late)
    scheduler.fire_due(late)
    assert (Run.objects.get().started_by, SkippedFiring.objects.count()) == ("schedule", 0)
    scheduler.fire_due(late + timedelta(hours=1))

    assert Run.objects.count() == 1
    assert SkippedFiring.objects.get().reason == "Run 1 of t is still Triggered."


def test_saving_a_task_keeps_a_due_firing_and_pausing_drops_it(shop):
    shop.define(loader(schedule=HOURLY))
    Timer.objects.update(next_firing=(due := datetime(2020, 1, 1, tzinfo=UTC)))

    shop.define(loader("a", schedule=HOURLY))
    assert Timer.objects.get().next_firing == due
    shop.define(loader(schedule=HOURLY | {"paused": True}))
    assert Timer.objects.get().next_firing is None


def test_a_verify_that_falls_due_with_a_load_follows_it(shop):
    shop.define(loader(schedule=[HOURLY | {"action": "verify"}, HOURLY]))
    now = datetime.now(UTC)
    Timer.objects.update(next_firing=now - timedelta(days=1))

    scheduler.fire_due(now)
    scheduler.fire_due(now)
    assert Run.objects.get().action == "load"
    stop(Run.objects.get(), None)
    scheduler.fire_due(now)

    assert (Run.objects.get(number=2).action, SkippedFiring.objects.count()) == ("verify", 0)


def test_a_task_is_overdue_until_its_load_completes(shop):
    shop.define(loader(schedule=HOURLY, overdue_minutes=10))
    due = Timer.objects.get().next_firing
    scheduler.fire_due(due)

    scheduler.notice_overdue(due + timedelta(minutes=9))
    assert TaskState.objects.get().overdue_since is None
    scheduler.notice_overdue(due + timedelta(minutes=10))
    assert TaskState.objects.get().overdue_since == due
    worker.work(Run.objects.get().pk)
    assert TaskState.objects.get().overdue_since is None
