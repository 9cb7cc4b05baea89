"""The product as users meet it: `manage.py` in a subprocess, with a home of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager

import pytest
from django.conf import settings

from tests.support.control import USER_PASSWORD
from tests.support.programs import ROOT, Daemon, free_port

BUILD_TEMPLATE = """
from django.contrib.auth.models import User
from loaderui import home, roles
home.prepare()
admin = User.objects.get()
for role in list(roles.Role)[:-1]:
    roles.assign(User.objects.create(username=role.lower(), password=admin.password), role)
"""


class Product:
    """Commands run in `folder`, so relative paths in a definition are relative to it."""

    def __init__(self, folder, home):
        self.folder, self.home = folder, home
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("LOADERUI_")}
        self.env |= {"LOADERUI_HOME": str(home), "LOADERUI_ADMIN_PASSWORD": USER_PASSWORD, "LOADERUI_WORKERS": "2"}

    def arguments(self, *arguments):
        return [sys.executable, str(ROOT / "manage.py"), *map(str, arguments)]

    def command(self, *arguments, env=None):
        """Run a command to its end, and return the CompletedProcess."""
        return subprocess.run(
            self.arguments(*arguments), cwd=self.folder, env=self.env | (env or {}), capture_output=True, text=True
        )

    def popen(self, *arguments, **options):
        """Start a command that the test will signal or wait for."""
        return subprocess.Popen(self.arguments(*arguments), cwd=self.folder, env=self.env, text=True, **options)

    def python(self, code):
        """Run code inside the product, and return what it printed."""
        return succeeded(self.command("shell", "--no-imports", "--verbosity=0", "--command", code)).stdout

    def apply(self, text, *options, check=True):
        path = self.folder / "definitions.yaml"
        path.write_text(text)
        result = self.command("apply", path, *options)
        return succeeded(result) if check else result

    def run(self, task, *options):
        """`status, report = loaderui.run("orders")`: the exit status, and the JSON if any was printed."""
        result = self.command("run", task, "--json", *options)
        print(result.stderr, file=sys.stderr)
        return result.returncode, json.loads(result.stdout) if result.stdout else None

    @contextmanager
    def serve(self, *options, examples=False):
        """Serve on a free port. The result has `.url`, `.process` and `.output`."""
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        command = self.arguments("serve", "--port", port, *options, *([] if examples else ["--no-examples"]))
        log = self.home.with_name("serve.log")
        with Daemon(command, log, lambda: answers(url), signal.SIGTERM, cwd=self.folder, env=self.env) as server:
            server.url = url
            try:
                yield server
            finally:
                print(server.output, file=sys.stderr)


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def answers(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"{url}/sign-in/", timeout=30).close()
    except OSError:
        return False
    return True


@pytest.fixture(scope="session")
def template_home(request, tmp_path_factory):
    """A migrated home with the users viewer, operator, designer and admin."""
    folder = tmp_path_factory.mktemp("template")
    template = Product(folder, folder / "home")
    with ExitStack() as stack:
        if settings.ON_POSTGRES:
            template.database = stack.enter_context(request.getfixturevalue("postgres_server").another())
            template.env["LOADERUI_DATABASE_URL"] = template.database.url_with_password
        template.python(BUILD_TEMPLATE)
        yield template


@pytest.fixture
def loaderui(request, template_home, tmp_path, tmp_path_factory):
    # The home lies outside tmp_path, since no connection point may contain it.
    product = Product(tmp_path, tmp_path_factory.mktemp("product") / "home")
    shutil.copytree(template_home.home, product.home)
    with ExitStack() as stack:
        if settings.ON_POSTGRES:
            server = request.getfixturevalue("postgres_server")
            product.database = stack.enter_context(server.another(f"TEMPLATE {template_home.database.name}"))
            product.env["LOADERUI_DATABASE_URL"] = product.database.url_with_password
        yield product


@pytest.fixture
def new_loaderui(tmp_path, tmp_path_factory):
    """The product before its first start."""
    return Product(tmp_path, tmp_path_factory.mktemp("product") / "home")
