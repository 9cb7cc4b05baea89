"""Watches runs by reading the control database, which works while the server is dead too."""

import sqlite3
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import psycopg

_RUNS = "operate_run r JOIN tasks_task t ON t.id = r.task_id"
_JOBS = f"{_RUNS} JOIN operate_jobrun j ON j.run_id = r.id"


def now():
    """As both kinds of control database compare it."""
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")


@dataclass(frozen=True)
class Job:
    id: int
    task: str
    attempt: int
    worker: str
    follows: bool


class Control:
    def __init__(self, connect):
        self._connect, self._local = connect, threading.local()
        self.longest_standstill, self.stillest_run = 0.0, None

    def rows(self, sql):
        """Waits for a database that is being restarted."""
        deadline = time.monotonic() + 120
        while True:
            try:
                if not hasattr(self._local, "connection"):
                    self._local.connection = self._connect()
                return self._local.connection.execute(sql).fetchall()
            except psycopg.OperationalError, sqlite3.OperationalError:
                self.close()
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def close(self):
        if connection := vars(self._local).pop("connection", None):
            connection.close()

    def active_tasks(self):
        return {name for (name,) in self.rows(f"SELECT t.name FROM {_RUNS} WHERE r.ended IS NULL")}

    def running(self):
        columns = "j.id, t.name, j.attempt, j.worker, j.follows"
        return [Job(*row) for row in self.rows(f"SELECT {columns} FROM {_JOBS} WHERE j.heartbeat IS NOT NULL")]

    def is_held(self, job):
        return job in self.running()

    def workers_that_finished_a_job(self, since):
        recent = f"(r.ended IS NULL OR r.ended > '{since}') AND j.ended > '{since}'"
        return {name for (name,) in self.rows(f"SELECT j.worker FROM {_JOBS} WHERE {recent}")}

    def unsuccessful(self, since):
        """The task, name, attempts and error of each job that ended badly."""
        bad = f"j.status NOT IN ('Completed', 'Warning') AND r.ended > '{since}'"
        return self.rows(f"SELECT t.name, j.name, j.attempt, j.error FROM {_JOBS} WHERE {bad}")

    def totals(self):
        counts = "count(DISTINCT run_id), count(*), sum(attempt) - count(started)"
        return self.rows(f"SELECT {counts} FROM operate_jobrun")[0]

    @contextmanager
    def timing_standstills(self):
        """A run stands still while none of its jobs begins an attempt or ends."""
        done = threading.Event()
        watcher = threading.Thread(target=self._time_standstills, args=[done])
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    def _time_standstills(self, done):
        marks = f"SELECT r.id, sum(j.attempt), count(j.ended) FROM {_JOBS} WHERE r.ended IS NULL AND NOT j.follows"
        since = {}
        while not done.wait(0.5):
            since = {mark: since.get(mark, time.monotonic()) for mark in self.rows(f"{marks} GROUP BY r.id")}
            for (run, *_), began in since.items():
                if time.monotonic() - began > self.longest_standstill:
                    self.longest_standstill, self.stillest_run = time.monotonic() - began, run
        self.close()
