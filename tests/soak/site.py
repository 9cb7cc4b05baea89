"""A whole installation on loopback: `serve`, its control database, changing sources and four targets."""

import sqlite3
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from http.client import HTTPException

import psutil
import yaml

from tests.soak.control import Control
from tests.soak.disks import small_disk
from tests.soak.sources import FILES, FOLLOWED, TABLES, Sources
from tests.soak.targets import Lake, Server, Sqlite
from tests.support.product import Product
from tests.support.servers import start_mysql, start_postgres

FOLLOWER = "followed-to-lake"
TOKEN = """
from django.contrib.auth.models import User
from loaderui.api.tokens import issue
print(issue(User.objects.get(), "soak"))
"""


class Site:
    def __init__(self, stack, folder, seed, control):
        self.home_disk = stack.enter_context(small_disk(folder / "home"))
        self.target_disk = stack.enter_context(small_disk(folder / "targets"))
        self.sources = Sources(stack.enter_context(start_postgres()), folder / "inbox", seed)
        # With less, a killed server forgets commits that it has confirmed.
        mariadb = stack.enter_context(start_mysql("--innodb-flush-log-at-trx-commit=2"))
        self.targets = {
            "lake": Lake(self.target_disk / "lake"),
            "sqlite": Sqlite(self.target_disk / "warehouse.db"),
            "postgres": Server(stack.enter_context(start_postgres())),
            "mariadb": Server(stack.enter_context(mariadb.another())),
        }
        self.tasks = {f"{kind}-to-{target}" for kind in ("tables", "files") for target in self.targets}
        self.product = Product(folder, self.home_disk)
        self.product.env |= {"LOADERUI_WORKERS": "3"}
        if control == "postgres":
            self.control_server = stack.enter_context(start_postgres())
            self.product.env["LOADERUI_DATABASE_URL"] = self.control_server.url_with_password
            connect = self.control_server.connect
        else:
            self.control_server = None
            connect = partial(sqlite3.connect, self.home_disk / "loaderui.sqlite3")
        self.control = stack.enter_context(closing(Control(connect)))
        self.product.apply(self._definitions())
        self._token = self.product.python(TOKEN).strip()
        self.server = stack.enter_context(self.product.serve())

    def start(self, task):
        """Through the API. False if it was refused, or a fault swallowed the request."""
        request = urllib.request.Request(
            f"{self.server.url}/api/v1/tasks/{task}/runs",
            b"{}",
            {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"},
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError, HTTPException), direct.open(request, timeout=60):
            return True
        return False

    def processes(self):
        """All that `serve` has started. Faults strike nothing else."""
        return psutil.Process(self.server.process.pid).children(recursive=True)

    def _definitions(self):
        tables = [{"name": name, "table": name, **rest} for name, rest in (TABLES | FOLLOWED).items()]
        files = [{"name": name, "settle_seconds": 0, **rest} for name, rest in FILES.items()]
        points = [
            {"name": "tables", "kind": "postgres", **self.sources.database.settings, "documents": tables},
            {"name": "files", "kind": "folder", "url": str(self.sources.folder), "documents": files},
            *({"name": name, **target.settings} for name, target in self.targets.items()),
        ]
        tasks = [
            {"name": f"{source}-to-{target}", "source": source, "documents": list(documents), "target": target}
            for source, documents in (("tables", TABLES), ("files", FILES))
            for target in self.targets
        ]
        tasks.append({"name": FOLLOWER, "source": "tables", "documents": list(FOLLOWED), "target": "lake"})
        return yaml.safe_dump({"connection_points": points, "tasks": [{"kind": "loader", **each} for each in tasks]})


@contextmanager
def open_site(folder, seed, control):
    with ExitStack() as stack:
        yield Site(stack, folder, seed, control)
