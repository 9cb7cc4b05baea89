from dataclasses import dataclass, field
from uuid import uuid4

import pytest

from engine.plan import Peer
from tests.support.engine import Loader, endpoint
from tests.support.servers import Postgres


def endpoint_of(database):
    return endpoint(database.kind, database.url, secrets={"password": database.password})


@dataclass
class Task:
    """Change-capture jobs that share a slot."""

    loader: Loader
    database: Postgres
    uid: str = field(default_factory=lambda: uuid4().hex)
    jobs: list = field(default_factory=list)

    def add(self, table, target=None, source=None, **options):
        job = self.loader.job(source or endpoint_of(self.database), target, table=table, load="cdc", **options)
        self.jobs.append(job)
        self.introduce()
        return job

    def introduce(self):
        peers = tuple(Peer(stream=job.stream, table=job.work.source.document.table) for job in self.jobs)
        for job in self.jobs:
            job.extras.update(task=self.uid, peers=peers)

    def slots(self):
        mine = "FROM pg_replication_slots WHERE database = current_database()"
        return [int(lsn) for (lsn,) in self.database.rows(f"SELECT confirmed_flush_lsn - '0/0' {mine}")]

    def published(self):
        return [name for (name,) in self.database.rows("SELECT tablename FROM pg_publication_tables ORDER BY 1")]

    def log_end(self):
        return int(self.database.rows("SELECT pg_current_wal_flush_lsn() - '0/0'")[0][0])

    def spooled(self):
        return list(self.loader.home.glob("state/slots/*/*.arrow"))


@pytest.fixture
def task(loader, postgres):
    return Task(loader, postgres)


@pytest.fixture
def items(task, postgres):
    """A job that has taken its snapshot of ten rows."""
    postgres.execute("CREATE TABLE items (id int PRIMARY KEY, name text)")
    postgres.execute("INSERT INTO items SELECT n, 'item ' || n FROM generate_series(1, 10) n")
    job = task.add("items")
    job.run()
    return job


def assert_mirrors(job, database, query=None):
    assert job.rows() == database.rows(query or f"SELECT * FROM {job.work.source.document.table} ORDER BY 1")


def large_text(size):
    """SQL for text that does not compress, so that it is stored out of line."""
    return f"(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, {size // 32}))"
