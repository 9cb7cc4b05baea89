import json

import pytest

from tasks import save
from tasks.models import ConnectionPoint, Document, Environment, Group, Job, Task
from tests.definitions.conftest import layout

pytestmark = pytest.mark.usefixtures("base")

JOBS = "/tasks/world/jobs/"
HTMX = {"HX-Request": "true"}


@pytest.fixture
def designer(client_as):
    return client_as("Designer")


def world():
    return layout(Task.objects.get(name="world"))


def job(name):
    return Job.objects.get(name=name)


def toasts(response):
    return " ".join(
        each["text"]
        for each in json.loads(response.headers.get("HX-Trigger", "{}")).get("toast", {}).get("messages", ())
    )


def edit(client, name, field, old, value):
    return client.post(f"{JOBS}{job(name).pk}/set/", {"field": field, "old": old, "value": value}, headers=HTMX)


def test_two_people_can_edit_one_job_but_not_overwrite_one_value(client_as, designer):
    edit(client_as("Admin"), "us", "$region", "US", "CA")
    assert toasts(edit(designer, "us", "$least", "", "5")) == ""
    assert "admin" in client_as("Admin").get("/audit/?q=CA").text
    assert "to “CA” meanwhile" in toasts(edit(designer, "us", "$region", "US", "MX"))
    assert job("us").spec["parameters"] == {"region": "CA", "least": "5"}


def test_a_settings_window_that_was_open_meanwhile_saves_nothing(designer):
    opened = job("us")
    edit(designer, "us", "$region", "US", "CA")
    reply = designer.post(f"{JOBS}{opened.pk}/settings/", {"stop_on": "never", "version": opened.version}, headers=HTMX)
    assert "was changed by designer meanwhile" in reply.text
    assert job("us").definition.stop_on == "error"


@pytest.mark.parametrize(
    ("field", "old", "value", "message"),
    [
        ("$least", "", "ten", "needs a number"),
        ("$feed", "", "shop/none", "has no document none"),
        ("name", "us", "APAC", "already a job named APAC"),
        ("name", "us", "", "at least 1 character"),
        ("pre_command", "", "true", "cannot be edited here"),
    ],
)
def test_a_bad_value_is_explained_and_not_saved(designer, field, old, value, message):
    assert message in toasts(edit(designer, "us", field, old, value))
    assert job("us").spec == {"name": "us", "parameters": {"region": "US"}}


def test_a_designer_saves_settings_and_the_commands_stay(client_as, designer):
    url = f"{JOBS}{job('us').pk}/settings/"
    client_as("Admin").post(url, {"stop_on": "error", "pre_command": "./fetch.sh"})
    designer.post(url, {"stop_on": "warning", "timeout_minutes": "0.5", "pre_command": "./other.sh"})
    saved = job("us").definition
    assert (saved.stop_on, saved.timeout_minutes, saved.pre_command) == ("warning", 0.5, "./fetch.sh")
    assert "allows at most 2" in designer.post(url, {"stop_on": "error", "compute_units": "3"}).text


def test_parameter_settings_are_saved_and_cleared(designer):
    url = f"{JOBS}{job('latam').pk}/parameters"
    designer.post(f"{url}/feed/", {"filter": "a > 1", "format-delimiter": ";"})
    designer.post(f"{url}/into/", {"write": "upsert", "key": "a, b"})
    assert job("latam").spec["parameter_settings"] == {
        "feed": {"filter": "a > 1", "format": {"delimiter": ";"}},
        "into": {"write": "upsert", "key": ["a", "b"]},
    }
    designer.post(f"{url}/feed/")
    assert list(job("latam").spec["parameter_settings"]) == ["into"]
    assert designer.get(f"{url}/region/").status_code == 404


def test_jobs_and_groups_are_copied_moved_and_deleted(designer):
    designer.post(f"{JOBS}do/copy/?job={job('us').pk}")
    assert world()["first"] == ["us", "us-2", "apac"]
    designer.post(f"{JOBS}do/down/?job={job('apac').pk}")
    designer.post(f"{JOBS}do/up/?job={job('us-2').pk}")
    assert world() == {"first": ["us-2", "us"], "second": ["apac", "latam"]}
    first, second = Group.objects.filter(task__name="world")
    designer.post(f"{JOBS}groups/{second.pk}/do/copy/")
    designer.post(f"{JOBS}groups/{first.pk}/do/down/")
    designer.post(f"{JOBS}move/?job={job('us').pk}&job={job('latam').pk}", {"group": "second-2"})
    designer.post(f"{JOBS}do/delete/", {"job": [job("apac-2").pk, job("latam-2").pk]})
    assert list(world().items()) == [("second", ["apac"]), ("first", ["us-2"]), ("second-2", ["latam", "us"])]
    designer.post(f"{JOBS}groups/{first.pk}/do/delete/?jobs=0")
    assert world()["first"] == ["us-2"]
    designer.post(f"{JOBS}groups/{first.pk}/do/delete/?jobs=1")
    assert list(world()) == ["second", "second-2"]


def test_pasted_rows_become_jobs_all_or_none(designer):
    rows = 'Job\tgroup\tRegion\tleast\r\nnorway\tnordics\tNO\t7\r\n\t\t"A\tB"\t\r\n\tnordics\tSE\t{}\r\n \t \r\n'
    refused = designer.post(f"{JOBS}paste/", {"rows": rows.format("x"), "group": "first"}, headers=HTMX)
    assert "Job SE: Parameter least needs a number" in refused.text
    assert len(world()) == 2
    designer.post(f"{JOBS}paste/", {"rows": rows.format(""), "group": "first"})
    assert world() == {"first": ["us", "apac", "A_B"], "second": ["latam"], "nordics": ["norway", "SE"]}
    assert [job(name).spec["parameters"] for name in ("norway", "A_B")] == [
        {"region": "NO", "least": "7"},
        {"region": "A\tB"},
    ]


def test_the_jobs_page_marks_a_missing_value_and_a_viewer_only_looks(designer, client_as):
    edit(designer, "us", "$region", "US", "")
    page = client_as("Viewer").get(f"{JOBS}?state=lacking").text
    assert "1 job needs a value" in page
    assert ("Name of us" in page, "Name of apac" in page, "Add job" in page) == (True, False, False)
    assert edit(client_as("Operator"), "us", "$region", "", "US").status_code == 403


def choose(client, rows, *, every=False, version=None):
    choices = {"version": version or Task.objects.get(name="copy").version, "every": every, "rows": rows}
    return client.post("/tasks/copy/documents/", {"choices": json.dumps(choices)}, headers=HTMX)


def test_selecting_every_table_keeps_patterns_and_excludes_the_unticked(designer):
    save.change_task(Task.objects.get(name="copy"), None, documents="*", exclude=["tmp_*"])
    rows = [{"name": name, "table": name, "selected": name == "products"} for name in ("products", "logs", "tmp_1")]
    choose(designer, rows, every=True)
    assert Task.objects.get(name="copy").spec["exclude"] == ["tmp_*", "logs"]
    assert not Document.objects.filter(name="products").exists()


def test_a_stale_selection_saves_nothing(designer):
    save.change_task(Task.objects.get(name="copy"), None, description="changed")
    assert "meanwhile" in toasts(
        choose(designer, [{"name": "products", "table": "products", "selected": True}], version=1)
    )
    assert not Document.objects.filter(name="products").exists()


def test_the_documents_tab_still_lists_documents_when_the_source_is_gone(designer):
    page = designer.get("/tasks/copy/documents/", headers=HTMX).text
    assert "The tables cannot be listed" in page
    assert "Incremental by updated_at" in page


def test_editing_a_loader_keeps_its_documents_and_schedule(designer):
    save.change_task(Task.objects.get(name="copy"), None, schedule={"cron": "0 3 * * *"})
    designer.post("/tasks/copy/loader/", {"name": "nightly", "source": "shop", "target": "lake", "retries": "1"})
    saved = Task.objects.get(name="nightly").definition
    assert (saved.documents, saved.schedule[0].cron, saved.retries) == (("customers", "orders"), "0 3 * * *", 1)


def test_the_form_of_a_point_never_shows_its_secret_and_keeps_it(client_as):
    admin, fields = client_as("Admin"), {"name": "db", "url": "postgresql://reader@db.example.com/shop"}
    admin.post("/connection-points/-/new/?kind=postgres", fields | {"password": "hunter2"})
    admin.post("/connection-points/db/edit/", fields | {"max_parallel": "3"})
    point = ConnectionPoint.objects.get(name="db")
    assert (point.max_parallel, point.secrets) == (3, {"password": "hunter2"})
    for url in ("/connection-points/", "/connection-points/db/", "/connection-points/db/edit/", "/audit/"):
        assert "hunter2" not in admin.get(url).text
    admin.post("/connection-points/db/edit/", fields | {"password_remove": "on"})
    assert ConnectionPoint.objects.get(name="db").secrets == {}


def test_a_wrong_address_is_explained_under_its_field_without_the_name_of_its_key(client_as):
    answer = client_as("Admin").post("/connection-points/-/new/?kind=postgres", {"name": "db", "url": "shop"})
    assert answer.context["form"].errors == {"url": ["This must have the form postgresql://user@host:port/database"]}


def test_a_point_in_use_is_not_deleted(client_as):
    admin = client_as("Admin")
    assert "regional, copy" in admin.post("/connection-points/shop/delete/", headers=HTMX).text
    assert ConnectionPoint.objects.filter(name="shop").exists()


def test_an_admin_sets_the_limits(client_as):
    admin = client_as("Admin")
    admin.post("/limits/", {"compute_units": "8", "timeout_minutes": "1.5", "version": "0"})
    assert "meanwhile" in admin.post("/limits/", {"compute_units": "1", "version": "0"}).text
    assert Environment.current().spec == {"compute_units": 8, "timeout_minutes": 1.5}


def test_a_query_is_previewed_and_saved_and_its_mistakes_are_shown(designer, shop):
    url = "/connection-points/shop/new-document/"
    fields = {"name": "big", "query": "select order_id, 'seen' as mark from orders", "load": "keys"}
    assert "needs incremental_keys" in designer.post(url, fields, headers=HTMX).text
    fields["incremental_keys"] = "order_id"
    assert "seen" in designer.post(url, fields | {"preview": "1"}, headers=HTMX).text
    assert "nope" in designer.post(url, fields | {"preview": "1", "filter": "nope = 1"}, headers=HTMX).text
    designer.post(url, fields)
    assert Document.objects.get(name="big").spec == fields | {"incremental_keys": ["order_id"]}


def test_a_documents_settings_open_with_the_load_that_its_row_shows(designer, shop):
    form = designer.get("/connection-points/shop/documents/customers/?task&load=keys:customer_id").context["form"]
    assert (form["load"].value(), form["incremental_keys"].value()) == ("keys", "customer_id")
