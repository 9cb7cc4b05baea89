import json
import re
import urllib.request

import pytest
import yaml

from loaderui import roles
from loaderui.models import ApiToken
from operate.models import Run
from tests.screens.conftest import DEFINITIONS
from tests.support.browser import assert_accessible
from tests.support.programs import wait_for

pytestmark = pytest.mark.usefixtures("shop")


def start(client, task="nightly", key="", **options):
    return client.post(f"/api/v1/tasks/{task}/runs", options, "application/json", headers={"Idempotency-Key": key})


def test_a_run_is_started_listed_and_stopped(api_as):
    api = api_as("Operator")
    started = start(api, only=["orders"])
    run = started.json()

    assert (started.status_code, run["status"], [job["name"] for job in run["jobs"]]) == (202, "Triggered", ["orders"])
    assert start(api).status_code == 409
    assert api.post(f"/api/v1/runs/{run['id']}/stop").json()["stopped_by"] == "operator"
    assert api.get(f"/api/v1/runs/{run['id']}").json()["status"] == "Stopped"
    listed = api.get("/api/v1/runs?task=nightly&status=Stopped").json()
    assert (listed["count"], listed["items"][0]["task"], listed["items"][0]["run"]) == (1, "nightly", 1)
    assert api.get(f"/api/v1/runs?offset={10**20}").status_code == 400
    tasks = api.get("/api/v1/tasks?limit=2&offset=1").json()
    assert [(task["name"], task["last_status"] or None) for task in tasks["items"]] == [
        ("europe", None),
        ("nightly", "Stopped"),
    ]


def test_an_idempotency_key_makes_a_repeated_start_harmless(api_as):
    api = api_as("Operator")

    assert start(api, key="monday").json()["id"] == start(api, key="monday").json()["id"]
    assert "other options" in start(api, key="monday", approve=True).json()["detail"]
    assert Run.objects.count() == 1


@pytest.mark.parametrize(
    ("task", "options", "status", "said"),
    [
        ("weekly", {}, 404, "There is no task weekly."),
        ("nightly", {"only": ["stock"]}, 400, "stock"),
        ("nightly", {"aprove": True}, 400, "aprove: There is no such option."),
        ("nightly", {"only": "orders"}, 400, "only: Give a list."),
        ("nightly/stock", {}, 404, "There is no such call."),
        ("nightly", {"last_process_id": 3}, 400, "Last Process ID can only be set to 0"),
    ],
)
def test_a_bad_start_says_why(api_as, task, options, status, said):
    answer = start(api_as("Operator"), task, **options)

    assert answer.status_code == status
    assert said in answer.json()["detail"]
    assert not Run.with_previews.exists()


def test_definitions_are_exported_and_applied(api_as):
    api = api_as("Designer")
    definitions = yaml.safe_load(api.get("/api/v1/definitions?task=plain").content)
    definitions["tasks"][0]["name"] = "copy"

    def post(text, query=""):
        return api.post(f"/api/v1/definitions{query}", text, "application/yaml")

    for query in ("?dry_run=true", ""):
        assert [change["name"] for change in post(yaml.safe_dump(definitions), query).json()] == ["copy"]
    assert post(yaml.safe_dump(definitions)).json() == []
    assert post("tasks: [{name: x, kind: loader, colour: red}]").status_code == 400
    assert post("connection_points: [{name: x, kind: lake, url: /srv/lake}]").status_code == 403


def test_a_token_follows_its_user_and_can_be_revoked(client, client_as):
    browser = client_as("Operator")
    token = re.search(r"lui_[\w-]+", browser.post("/api/tokens/new/", {"name": "Airflow"}).content.decode())[0]
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {token}"
    stored = ApiToken.objects.get()

    assert token not in f"{vars(stored)}{browser.get('/api/').content}"
    assert (client.get("/metrics").status_code, client.get("/runs/").status_code) == (200, 302)
    assert browser.get("/api/v1/tasks").status_code == 401
    roles.assign(browser.user, roles.Role.VIEWER)
    assert start(client).status_code == 403
    assert client_as("Designer").post(f"/api/tokens/{stored.pk}/revoke/").status_code == 404
    client_as("Admin").post(f"/api/tokens/{stored.pk}/revoke/")
    assert client.get("/api/v1/tasks").status_code == 401


def test_a_token_made_in_the_browser_runs_a_task_to_its_end(loaderui, sign_in):
    loaderui.apply(DEFINITIONS)
    with loaderui.serve() as server:
        page = sign_in(server, "Operator", "/api/")
        page.get_by_role("button", name="New token").click()
        page.get_by_label("Name").fill("Airflow")
        page.get_by_role("button", name="Create").click()
        headers = {"Authorization": f"Bearer {page.locator('#token').inner_text()}"}
        page.get_by_role("link", name="Done").click()
        assert_accessible(page)
        page.get_by_role("link", name="Reference").click()
        page.get_by_text("Start Run").click()
        page.get_by_text("Idempotency-Key").first.wait_for()

        def call(path, method="GET"):
            request = urllib.request.Request(f"{server.url}/api/v1/{path}", headers=headers, method=method)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
                return json.load(answer)

        for task, rows in (("nightly", 6), ("drops", 3)):
            path = f"runs/{call(f'tasks/{task}/runs', 'POST')['id']}"
            wait_for(lambda path=path: call(path)["ended"])
            assert (call(path)["status"], call(path)["rows"]) == ("Completed", rows)
