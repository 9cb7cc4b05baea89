"""Following jobs in processes of their own, stopped and killed at random while the source is being written."""

import multiprocessing
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import psycopg
import pytest

from engine.events import Committed, Result
from engine.load import execute
from tests.cdc.conftest import assert_mirrors, endpoint_of, large_text
from tests.support.programs import wait_for

ROUNDS = int(os.environ.get("LOADERUI_TEST_CDC_ROUNDS", 3))
ACCOUNTS = 200
# Importing the engine anew would take most of each worker's time.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "engine.connectors.lake.target", "engine.tracking.cdc", "pandas"])


def statement(chance):
    key, other = chance.randrange(300), chance.randrange(300)
    return chance.choice(
        [
            f"INSERT INTO notes VALUES ({key}, 0, 'short') ON CONFLICT DO NOTHING",
            f"INSERT INTO notes VALUES ({key}, 0, {large_text(8000)}) ON CONFLICT DO NOTHING",
            f"UPDATE notes SET n = n + 1 WHERE id BETWEEN {key} AND {key + 5}",
            f"UPDATE notes SET body = {chance.choice([large_text(8000), 'NULL'])} WHERE id = {key}",
            f"UPDATE notes SET id = {other} WHERE id = {key} AND NOT EXISTS (SELECT FROM notes WHERE id = {other})",
            f"DELETE FROM notes WHERE id = {key}",
        ]
    )


def write(database, seed, quiet):
    """Each transaction moves money between two accounts, so half of one shows in the total."""
    chance, committed = random.Random(seed), 0
    with database.connect() as connection:
        while not quiet.wait(0.02):
            with suppress(psycopg.errors.DeadlockDetected, psycopg.errors.UniqueViolation), connection.transaction():
                connection.execute(f"UPDATE accounts SET balance = balance - 7 WHERE id = {chance.randrange(ACCOUNTS)}")
                for _ in range(chance.randrange(5)):
                    connection.execute(statement(chance))
                connection.execute(f"UPDATE accounts SET balance = balance + 7 WHERE id = {chance.randrange(ACCOUNTS)}")
                if chance.random() < 0.15:
                    raise psycopg.Rollback
                committed += 1
    return committed


def work(plan, log):
    def emit(event):
        if isinstance(event, Committed):
            print(event.model_dump_json(), file=output, flush=True)

    stop = Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with log.open("a") as output:
        print(execute(plan, emit, stop).model_dump_json(), file=output)


class Worker:
    def __init__(self, job, log):
        self.job, self.log = job, log
        log.write_text("")
        self.process = PROCESSES.Process(target=work, args=(job.plan(), log))
        self.process.start()

    def has_spoken(self):
        return self.log.stat().st_size or not self.process.is_alive()

    def end(self, how):
        os.kill(self.process.pid, how)
        self.process.join(60)
        assert self.process.exitcode == (0 if how == signal.SIGTERM else -how)
        for line in self.log.read_text().split("\n")[:-1]:
            if '"status"' in line:
                result = Result.model_validate_json(line)
                assert result.status == "Stopped", result.error
            else:
                self.job.hear(Committed.model_validate_json(line))


def interrupt(job, seed, log):
    chance = random.Random(seed)
    for number in range(ROUNDS):
        worker = Worker(job, log)
        try:
            # The first round is cut short at about its snapshot, and the others in some later pass.
            if number:
                wait_for(worker.has_spoken, 120)
            time.sleep(chance.uniform(0.8, 1.5) if number else chance.uniform(0.05, 0.4))
        finally:
            worker.end(signal.SIGTERM if number % 3 == 2 else signal.SIGKILL)
        if number and job.work.output.table == "accounts":
            assert sum(balance for (balance,) in job.rows("balance")) == 0


@pytest.mark.parametrize("kind", ["lake", "postgres"])
def test_the_target_equals_the_source_once_both_are_quiet(task, postgres, postgres_server, tmp_path, kind):
    postgres.execute(
        f"ALTER DATABASE {postgres.name} SET deadlock_timeout = '20ms';"
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int);"
        "CREATE TABLE notes (id int PRIMARY KEY, n int, body text);"
        f"INSERT INTO accounts SELECT generate_series(0, {ACCOUNTS - 1}), 0;"
        "INSERT INTO notes SELECT generate_series(-400, 150), 0, 'first'"
    )
    quiet = Event()
    with postgres_server.another() as warehouse, ThreadPoolExecutor(5) as pool:
        target = endpoint_of(warehouse) if kind == "postgres" else None
        jobs = [task.add(table, target, follow=True) for table in ("accounts", "notes")]
        writers = [pool.submit(write, postgres, seed, quiet) for seed in range(3)]
        try:
            for each in [pool.submit(interrupt, job, n, tmp_path / f"{n}.log") for n, job in enumerate(jobs)]:
                each.result()
        finally:
            quiet.set()
        assert sum(writer.result() for writer in writers) > 20
        for job in jobs:
            job.edit(follow=False)
            job.run()
            assert_mirrors(job, postgres)
    assert len(task.slots()) == 1
    assert task.spooled() == []
