"""Every route, for every role and for nobody."""

import logging
import re
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.urls import URLResolver, get_resolver

from loaderui import roles
from loaderui.api.routes import api
from operate import worker
from operate.models import JobRun, Run, Stream
from operate.request import Request
from operate.start import start
from tasks.apply import apply, located, read_text
from tasks.models import Task
from tasks.ui.access import PUBLIC
from tests.support.programs import free_port

API = "api/v1/"
OPEN_TO_NOBODY = {"sign-in/", "sign-out/", "health"}
# A Viewer may change only what is their own.
VIEWERS_POST = {"account/password/", "account/time-zone/", "api/tokens/new/", "api/tokens/<int:pk>/revoke/"}


def pages(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if not isinstance(pattern, URLResolver):
            yield prefix + str(pattern.pattern), pattern.callback
        elif str(pattern.pattern) != API:
            yield from pages(pattern.url_patterns, prefix + str(pattern.pattern))


def routes():
    """Each one's method, pattern and stated permission."""
    for route, view in pages():
        yield "GET", route, getattr(view, "permission", None)
        yield "POST", route, getattr(view, "post_permission", None)
    for path, view in api.default_router.path_operations.items():
        for operation in view.operations:
            route = API + path.lstrip("/").replace("{", "<").replace("}", ">")
            yield operation.methods[0], route, getattr(operation.view_func, "permission", None)


def address(route, **values):
    return "/" + re.sub(r"<(?:\w+:)?(\w+)>", lambda part: str(values.get(part[1], 999_999)), route)


def test_every_route_states_a_permission():
    found = list(routes())

    assert [
        (method, route) for method, route, needs in found if needs not in {PUBLIC, *roles.permissions("Admin")}
    ] == []
    assert {route for _, route, needs in found if needs == PUBLIC} == OPEN_TO_NOBODY


@pytest.mark.parametrize("role", [None, *roles.Role])
def test_each_role_opens_exactly_what_its_permissions_allow(shop, client_as, api_as, role):
    browser, program = (client_as(role), api_as(role)) if role else (Client(), Client())
    for method, route, needs in routes():
        if needs == PUBLIC:
            continue
        client = program if route.startswith(API) else browser
        answer = client.generic(method, address(route))
        if role is None:
            assert answer.status_code == 401 or answer.url.startswith("/sign-in/"), (method, route)
        elif needs in roles.permissions(role):
            assert answer.status_code not in (401, 403), (method, route)
        else:
            assert answer.status_code in (403, 405), (method, route)


def addresses(names):
    """Each page that takes no more than a name or an id, for all that there is of those."""
    ids = {*Run.objects.values_list("pk", flat=True), *JobRun.objects.values_list("pk", flat=True)}
    values = [{"name": name, "point": name, "number": 1, "document": "accounts"} for name in names]
    values += [{"pk": pk, "id": pk} for pk in ids]
    values += [{"name": stream.task.name, "stream_id": stream.pk} for stream in Stream.objects.all()]
    return sorted({(method, address(route, **each), route) for method, route, _ in routes() for each in values})


def run(name):
    started = start(Task.objects.get(name=name), Request(), "operator")
    worker.work(started.pk)


def test_a_viewer_changes_nothing_by_posting_anywhere(shop, client_as):
    run("world")
    viewer, writes = client_as("Viewer"), []

    def watch(execute, sql, *rest):
        writes.extend([sql] if re.match("INSERT|UPDATE|DELETE", sql) else [])
        return execute(sql, *rest)

    for method, url, route in addresses(["world", "nightly", "shop", "regional"]):
        if method == "POST" and route not in VIEWERS_POST | OPEN_TO_NOBODY:
            with connection.execute_wrapper(watch):
                viewer.post(url)
            assert writes == [], url


def test_a_planted_secret_appears_nowhere(shop, tmp_path, postgres, client_as, api_as, caplog, capfd, settings):
    postgres.execute("create table accounts as select 1 as id")
    wrong, nowhere = "planted-9f3a61", f"127.0.0.1:{free_port()}"
    accounts = "documents: [{name: accounts, table: accounts}]"
    definitions = f"""
    connection_points:
      - {{name: good, kind: postgres, url: "{postgres.url_with_password}", {accounts}}}
      - {{name: bad, kind: postgres, url: "{postgres.url}", password: {wrong}, {accounts}}}
      - {{name: far, kind: folder, url: "sftp://loader@{nowhere}/in", password: {wrong}}}
    tasks:
      - {{name: good, kind: loader, source: good, documents: [accounts], target: lake}}
      - {{name: bad, kind: loader, source: bad, documents: [accounts], target: lake}}
    """
    caplog.set_level(logging.DEBUG)
    said = [repr(apply(located(read_text(definitions), tmp_path), None))]
    run("good"), run("bad")
    assert list(Run.objects.order_by("pk").values_list("status", flat=True)) == ["Completed", "Failed"]
    admin, program = client_as("Admin"), api_as("Admin")
    for method, url, route in addresses(["good", "bad", "far"]):
        if method == "GET" or url.endswith("/test/"):
            answer = (program if route.startswith(API) else admin).generic(method, url)
            said.append(answer.getvalue().decode(errors="replace"))
    for url in ("/runs/", "/tasks/bad/runs/"):
        said.append(admin.get(url, {"export": "csv"}).getvalue().decode())
        assert "Failed" in said[-1]
    call_command("export")
    call_command("export", "good", "bad")
    for file in (*Path(settings.STATE_URL).rglob("*"), *(tmp_path / "lake").rglob("*")):
        said.append(file.read_text(errors="replace") if file.is_file() else "")
    mistaken = definitions.replace("password:", "pasword:")
    said.append(program.post("/api/v1/definitions", mistaken, "application/yaml").content.decode())
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"select * from {table}")
            said.append(repr(cursor.fetchall()))
    everything = "\n".join([*said, caplog.text, *capfd.readouterr()])

    assert "accounts" in everything
    assert [line for line in everything.splitlines() if wrong in line or postgres.password in line] == []
