import re
from decimal import Decimal

import pytest
from django.conf import settings

from tasks.apply import read_text
from tasks.compile import compile_task
from tasks.errors import NotAllowed, Refused
from tasks.export import export
from tasks.models import AuditEntry, ConnectionPoint, Document, Job, Mapping, Task
from tests.definitions.conftest import BASE, layout

SERVER = "connection_points:\n  - name: db\n    kind: postgres\n    url: postgresql://reader@db.example.com/shop\n"


def test_applying_a_file_again_changes_nothing(base, define):
    assert define(BASE) == []


def test_an_export_rebuilds_the_same_definitions(base, define):
    text = export()
    for model in (Task, Mapping, ConnectionPoint):
        model.objects.all().delete()
    define(text)
    assert export() == text
    assert layout(Task.objects.get(name="world")) == {"first": ["us", "apac"], "second": ["latam"]}


def test_an_export_of_tasks_names_points_and_carries_the_documents_that_they_need(base, define):
    text = export(["world"])
    points = read_text(text).connection_points
    assert {each.name: [document.name for document in each.documents] for each in points} == {
        "inbox": ["north"],
        "lake": [],
        "shop": ["customers"],
    }
    assert "url" not in text
    assert define(text) == []


def test_a_dry_run_tells_the_difference_and_changes_nothing(base, define):
    before, entries = export(), AuditEntry.objects.count()
    [change] = define(BASE.replace("region: EU", "region: NO"), dry_run=True)
    assert (change.action, change.kind, change.name) == ("changed", "task", "europe")
    assert "-   region: EU\n+   region: 'NO'" in change.difference
    assert (export(), AuditEntry.objects.count()) == (before, entries)


def test_groups_follow_the_file_and_jobs_keep_their_keys(base, define):
    key = Job.objects.get(name="us").key
    define("""
tasks:
  - name: world
    kind: dynamic
    mapping: regional
    groups:
      - {name: third, jobs: [{name: new}]}
      - {name: second, jobs: [{name: us, parameters: {region: US}}, {name: latam}]}
""")
    assert list(layout(Task.objects.get(name="world")).items()) == [("third", ["new"]), ("second", ["us", "latam"])]
    assert Job.objects.get(name="us").key == key


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("table: customers}", "tabel: customers}", "connection_points[shop].documents[customers].tabel: unknown key"),
        ("region: US}", "region: US}, stop: never", "tasks[world].groups[first].jobs[us].stop: unknown key"),
        ("url: ./lake", "url: ./lake, on: x", "Connection point lake: on: unknown key"),
        ("kind: mapping,", "kind: mapping, typo: 1,", "tasks[europe].typo: unknown key"),
        ("kind: loader", "kind: load", "tasks[copy]: kind is one of"),
        ("kind: sqlite", "kind: oracle", "oracle is not one of postgres"),
        ("[customers, orders]", "[customers, ordres]", "Task copy: Connection point shop has no document ordres"),
        ("orders], target: lake", "orders], target: inbox", "inbox cannot be written to"),
        ("orders], target: lake", "orders], target: shop", "customers would be loaded onto itself"),
        ("target: lake}", "target: lake, schedule: {cron: 61 * * * *}}", "tasks[copy].schedule.cron: bad minute"),
        ("target: lake}", "target: lake, schedule: {cron: 0 3 * * *, start: 9999-12-31}}", "schedule.start"),
        ("target: lake}", "target: lake, compute_units: 99}", "the environment allows at most 2"),
        ("{region: EU}", "{}", "Parameter region has no default"),
        ("{region: US}", "{region: US, least: many}", "Job us: Parameter least needs a number"),
        ("{region: US}", "{regio: US}", "Mapping regional has no parameter regio"),
        ("{region: US}}", "{region: US}, pre_sql: vacuum}", "Pre and post SQL need a database"),
        ("name: apac", "name: US", "two jobs are named us"),
        ("$least\n", "$most\n", "Step 1 (filter): There is no parameter $most"),
        ("{rows: $feed}", "{rows: $region}", "There is no parameter $region of type document"),
        ("files: south.csv", "files: ../south.csv", "Document south"),
        ("table: customers}", "table: customers, load: cdc}", "has none to follow"),
        ("url: ./inbox", "url: 'sftp://me:hunter2@example.com/in'", "password"),
        ("url: ./inbox", "url: ${LOADERUI_NOT_SET}", "LOADERUI_NOT_SET is not set"),
        ("kind: folder", "kind: folder\n    kind: lake", "Line 11, column 5: the key kind is given twice"),
        ("files: south.csv", "files: *.csv", "begins with * in quotes"),
        ("files: south.csv", "files: !!python/name:os.sep x", "begins with ! in quotes"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_saved(define, right, wrong, message):
    assert right in BASE
    with pytest.raises(Refused, match=re.escape(message)) as raised:
        define(BASE.replace(right, wrong))
    assert "hunter2" not in str(raised.value)
    assert not ConnectionPoint.objects.exists()
    assert not AuditEntry.objects.exists()


@pytest.mark.parametrize("text", ["NO", "on", "007", "1e3", "19.90", "12:30", "2027-01-05", "NULL", "0x10"])
def test_yaml_changes_no_value(base, define, text):
    define(BASE.replace("region: EU", f"region: {text}, least: 19.90"))
    assert define(export()) == []
    parameters = compile_task(Task.objects.get(name="europe"))[0].jobs[0].work.parameters
    assert parameters["region"].value == text
    assert parameters["least"].value.as_tuple() == Decimal("19.90").as_tuple()


def test_anchors_and_merges_spare_repetition(base, define):
    define(
        BASE.replace("- {name: us,", "- &us {retries: 1, name: us,").replace("{name: apac,", "{<<: *us, name: apac,")
    )
    assert Job.objects.get(name="apac").spec == {"name": "apac", "parameters": {"region": "APAC"}, "retries": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks: " + "[" * 50 + "]" * 50, "nests at most"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "at most 500,000"),
        ("#" * 5_000_001, "at most 5 MB"),
        ("", "has the keys"),
        (b"tasks: caf\xe9", "not YAML text"),
    ],
    ids=["deep", "aliases", "large", "empty", "encoding"],
)
def test_text_past_the_limits_is_refused(text, message):
    with pytest.raises(Refused, match=message):
        read_text(text)


def test_a_secret_is_encrypted_kept_when_omitted_and_shown_nowhere(define, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2: #x")
    changes = define(SERVER + "    password: ${DB_PASSWORD}") + define(SERVER + "    max_parallel: 2")
    assert ConnectionPoint.objects.get().endpoint().secrets == {"password": "hunter2: #x"}
    stored = [*ConnectionPoint.objects.values(), *AuditEntry.objects.values()]
    assert "hunter2" not in f"{changes}{export()}{stored}"
    define(SERVER + "    password: null")
    assert ConnectionPoint.objects.get().secrets == {}


def test_a_password_in_an_address_becomes_a_secret(define):
    define(SERVER.replace("reader@", "reader:hunter%402@"))
    point = ConnectionPoint.objects.get()
    assert (point.url, point.secrets) == ("postgresql://reader@db.example.com/shop", {"password": "hunter@2"})


def test_text_from_elsewhere_reads_neither_the_environment_nor_relative_paths(define, user_as, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    define(SERVER + "    password: ${DB_PASSWORD}", user_as("Admin"))
    assert ConnectionPoint.objects.get().secrets == {"password": "${DB_PASSWORD}"}
    with pytest.raises(Refused, match="relative path"):
        define("connection_points: [{name: lake, kind: lake, url: ./lake}]", user_as("Admin"))


@pytest.mark.parametrize(
    "text",
    [
        SERVER.replace("db.example.com", "other.example.com"),
        SERVER.replace("name: db", "name: another"),
        SERVER + "    password: hunter2",
        SERVER + "    password: wrong",
        SERVER + "    password: null",
        SERVER.replace("reader@", "reader:wrong@"),
    ],
)
def test_a_designer_cannot_change_a_connection_point(define, user_as, text):
    define(SERVER + "    password: hunter2")
    with pytest.raises(NotAllowed):
        define(text, user_as("Designer"))


def test_a_designer_can_restate_a_point_to_add_documents(define, user_as):
    define(SERVER + "    password: hunter2")
    define(SERVER + "    documents: [{name: orders, table: orders}]", user_as("Designer"))
    assert str(Document.objects.get()) == "db/orders"


def test_no_point_reaches_into_the_home(define, tmp_path):
    (tmp_path / "link").symlink_to(settings.HOME)
    home = settings.HOME
    spelt = (f"file://{home}/state", f"file://{home.parent}/%2e/{home.name}")
    for url in (home, home.parent, *spelt, f"file://localhost{home}", f"{home}/examples/..", tmp_path / "link"):
        with pytest.raises(Refused, match="where LoaderUI keeps"):
            define(f"connection_points: [{{name: in, kind: folder, url: '{url}'}}]")


def test_the_commands_print_the_difference_and_the_export(loaderui):
    assert "Created task copy\n  + name: copy" in loaderui.apply(BASE).stdout
    assert f"url: {loaderui.folder}/lake" in loaderui.command("export").stdout
    refused = loaderui.apply("taks: []", check=False)
    assert refused.returncode == 2
    assert "taks: unknown key" in refused.stderr
