import json
import sqlite3
from contextlib import closing
from io import StringIO

import pytest
import yaml
from django.core.management import CommandError, call_command

from operate import outcomes, processes, worker
from tasks.apply import apply, located, read_text
from tasks.models import Task
from tests.support.engine import endpoint, rows_in


class Shop:
    """A SQLite source with the tables a, b and c, a lake, and the definitions that tests share."""

    def __init__(self, folder):
        self.folder = folder
        for table in "abc":
            self.sql(
                f"create table {table} (id integer primary key, v text); insert into {table} values (1, '{table}')"
            )

    def sql(self, script):
        with closing(sqlite3.connect(self.folder / "shop.db")) as connection:
            connection.executescript(script)

    def definitions(self, *tasks, documents=(), write="append", target=None, **point):
        usual = [{"name": "a", "table": "a", "load": "keys", "incremental_keys": ["id"], "write": "append"}]
        usual += [{"name": table, "table": table} for table in "bc"]
        return yaml.safe_dump(
            {
                "connection_points": [
                    {"name": "shop", "kind": "sqlite", "url": "./shop.db", "documents": [*usual, *documents], **point},
                    {"name": "lake", **(target or {"kind": "lake", "url": "./lake"})},
                ],
                "mappings": [
                    {
                        "name": "copy",
                        "parameters": [
                            {"name": "feed", "type": "document", "default": "shop/b"},
                            {"name": "tag", "type": "text", "default": "x"},
                        ],
                        "sources": {"feed": "$feed"},
                        "steps": [{"derive": {"tag": "$tag"}}],
                        "target": {"connection_point": "lake", "table": "out", "write": write},
                    }
                ],
                "tasks": list(tasks),
            }
        )

    def define(self, *tasks, **options):
        """Applies the definitions in this process, and returns the first task."""
        apply(located(read_text(self.definitions(*tasks, **options)), self.folder), None)
        return Task.objects.get(name=tasks[0]["name"])

    def command(self, name, *arguments):
        """The exit status, and what was printed or why it could not start."""
        out = StringIO()
        try:
            call_command(name, *arguments, stdout=out)
        except SystemExit as ending:
            return ending.code, out.getvalue()
        except CommandError as error:
            return error.returncode, str(error)
        return 0, out.getvalue()

    def run(self, *options, task="t", command="run"):
        status, text = self.command(command, task, "--json", *options)
        return status, text if status == 2 else json.loads(text)

    def rows(self, table="out", *columns):
        return rows_in(endpoint("lake", self.folder / "lake"), table, *columns)

    def has(self, table):
        return (self.folder / "lake" / table / "_delta_log").exists()

    def gate(self, name):
        """A command that leaves the file NAME.begun, and waits for the file NAME."""
        return f"touch {self.folder}/{name}.begun; until [ -e {self.folder}/{name} ]; do sleep 0.05; done"

    def reached(self, name):
        return (self.folder / f"{name}.begun").exists()

    def open(self, name):
        (self.folder / name).touch()


@pytest.fixture
def files(tmp_path):
    """The shop, for tests that use the product from outside."""
    return Shop(tmp_path)


@pytest.fixture
def shop(files, db, monkeypatch, settings):
    settings.WORKERS = 2
    monkeypatch.setattr(outcomes, "FIRST_BACKOFF", 0)
    return files


@pytest.fixture(scope="package", autouse=True)
def engines():
    """Tests share warm engines, as a worker's jobs do."""
    yield
    processes.close_engines()


@pytest.fixture(autouse=True)
def worker_ends_with_the_test():
    yield
    if worker.presence.cache_info().currsize:
        worker.presence().close()
        worker.presence.cache_clear()
