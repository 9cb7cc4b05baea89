import json
from datetime import UTC, datetime

import pytest
from django.urls import reverse

from tasks.errors import Refused
from tasks.mapping_editor.draft import Draft
from tasks.models import Mapping, Task
from tests.mappings.conftest import MAPPING

EVERY_STEP = """
mappings:
  - name: all
    parameters: [{name: t, type: table, default: x, description: Where to.}, {name: blank, default: ""}]
    sources: {s: shop/sales, c: shop/customers}
    steps:
      - filter: net > 0
      - derive: {b: net, a: b}
      - rename: {a: z}
      - lookup: {source: c, keys: {id: id}, columns: [segment], prefix: p}
      - join: {source: c, keys: {id: id}, type: left}
      - union: c
      - deduplicate: {keys: [id], order_by: [net desc], keep: first}
      - aggregate: {by: [id], columns: {n: count(*)}}
      - select: [n, id]
      - sort: [n desc, id]
      - sql: from input
    target: {connection_point: lake, table: $t, write: upsert, key: [id]}
"""
TASK = """
tasks:
  - name: eu
    kind: mapping
    mapping: regional
    parameters: {region: EU}
    parameter_settings: {feed: {filter: net > 0}}
    pre_command: ./fetch.sh
    stop_on: warning
    overdue_minutes: 5
    schedule: [{cron: 0 3 * * *, zone: Europe/Berlin, end: 2099-01-01}, {cron: 0 5 * * 0, action: verify}]
"""


def editor_post(draft, **more):
    """What the browser posts for a draft whose selected node is filled in as the draft has it."""
    posted = {"draft": draft.model_dump_json(), "name": draft.name, "description": draft.description}
    for key in ("name", "type", "scope", "value", "description"):
        posted[f"parameter-{key}"] = [getattr(each, key) for each in draft.parameters]
    for key, rows in draft.node.values.items():
        posted |= {f"node-{key}-{place}": list(cells) for place, cells in enumerate(zip(*rows, strict=True))}
    return posted | more


def draft_of(name, selected=0):
    mapping = Mapping.objects.get(name=name)
    return Draft.of(mapping.definition, mapping.version).model_copy(update={"selected": selected})


def wizard_post(response, **more):
    """What the browser posts for the wizard as it was drawn."""
    wizard = response.context["wizard"]
    forms = [wizard.general, wizard.parameters, *wizard.settings.values(), wizard.load, wizard.session, wizard.schedule]
    posted = {field.html_name: field.value() for form in forms for field in form if field.value() not in (None, False)}
    return posted | {"basis": wizard.basis, "version": response.context["version"] or "", "go": "save"} | more


def test_every_kind_of_step_opens_previews_and_is_saved_unchanged(define, client_as):
    define(EVERY_STEP)
    client, before = client_as("Designer"), Mapping.objects.get().spec_text
    for place in range(14):
        posted = editor_post(draft_of("all", place))
        assert client.post(reverse("mapping_edit", args=["all"]), posted).status_code == 200
        assert client.post(reverse("mapping_preview"), posted).context["sample"].rows
        assert client.post(reverse("mapping_edit", args=["all"]), posted | {"action": "save"}).status_code == 302
    assert Mapping.objects.get().spec_text == before


def test_a_refusal_on_save_opens_the_step_that_caused_it(define, client_as):
    define(MAPPING)
    draft = draft_of("regional", 3)
    draft.parameters[1].value = "shop/new-sales"
    posted = editor_post(draft, action="save") | {"node--1": "sum(net) over ()"}
    response = client_as("Designer").post(reverse("mapping_edit", args=["regional"]), posted)
    assert "overwrite totals" in response.context["refusal"]
    assert response.context["draft"].node.kind == "derive"
    assert Mapping.objects.get().version == 1


def test_two_editors_do_not_overwrite_each_other(define, client_as):
    define(MAPPING)
    client, draft, url = client_as("Designer"), draft_of("regional"), reverse("mapping_edit", args=["regional"])
    client.post(url, editor_post(draft, action="save", description="First"))
    assert client.post(url, editor_post(draft, action="save", description="Second")).context["refusal"]
    assert Mapping.objects.get().description == "First"


def test_renaming_a_source_keeps_the_steps_that_read_it(define, client_as):
    define(MAPPING)
    posted = editor_post(draft_of("regional", 1), action="save") | {"node-alias-0": "people"}
    client_as("Designer").post(reverse("mapping_edit", args=["regional"]), posted)
    assert Mapping.objects.get().definition.steps[2].source == "people"


def test_a_renamed_parameter_keeps_its_uses_and_the_values_of_tasks(define, client_as):
    mapping = MAPPING.replace("{name: region}", "{name: region, default: US}").replace("= $", "<> '$region' || $")
    define(mapping + TASK)
    with pytest.raises(Refused, match=r"Task eu: Mapping regional has no parameter region\. It has: area, feed"):
        define(mapping.replace("name: region,", "name: area,").replace("|| $region", "|| $area"))
    posted = editor_post(draft_of("regional", 2), action="save") | {"parameter-name": ["area", "$sales"]}
    client_as("Designer").post(reverse("mapping_edit", args=["regional"]), posted)
    saved, task = Mapping.objects.get().definition, Task.objects.get().spec
    assert (saved.sources["sales"], saved.steps[0].filter) == ("$sales", "region <> '$region' || $area")
    assert (task["parameters"], task["parameter_settings"]) == ({"area": "EU"}, {"sales": {"filter": "net > 0"}})


def test_a_viewer_sees_a_mapping_but_not_its_rows_and_a_damaged_draft_is_refused(define, client_as):
    define(MAPPING)
    viewer = client_as("Viewer")
    assert "3. Lookup" in viewer.get(reverse("mapping_details", args=["regional"])).text
    assert viewer.post(reverse("mapping_preview"), editor_post(draft_of("regional"))).status_code == 403
    damaged = {"draft": json.dumps({"selected": 9})}
    assert client_as("Designer").post(reverse("mapping_preview"), damaged).status_code == 400


def test_the_wizard_keeps_what_it_does_not_change_or_show(define, client_as):
    define(MAPPING + TASK)
    client, url, before = client_as("Designer"), reverse("task_wizard", args=["eu"]), Task.objects.get().spec
    response = client.post(url, wizard_post(client.get(url), load="full", pre_command="./other.sh"))
    assert response.status_code == 302
    assert Task.objects.get().spec == before | {"load": "full"}


def test_the_wizard_creates_a_dynamic_task_and_opens_its_jobs(define, client_as):
    define(MAPPING)
    client, url = client_as("Designer"), reverse("task_wizard_new")
    response = client.post(url, wizard_post(client.get(url, {"kind": "dynamic", "mapping": "regional"}), name="all"))
    assert response.url == reverse("task_jobs", args=["all"])
    assert Task.objects.get().spec == {"name": "all", "kind": "dynamic", "mapping": "regional"}


def test_files_modified_after_a_time_are_chosen_in_the_users_zone(define, client_as, tmp_path):
    (tmp_path / "inbox").mkdir()
    define(
        "connection_points: [{name: in, kind: folder, url: ./inbox, documents: [{name: s, files: '*', load: files}]}]"
    )
    define(MAPPING + TASK)
    client, url = client_as("Designer"), reverse("task_wizard", args=["eu"])
    client.cookies["loaderui_zone"] = "Europe/Berlin"
    posted = wizard_post(client.get(url), load="after", modified_after="2022-02-02T01:00")
    refused = client.post(url, posted)
    assert (refused.context["step"], "load: files" in refused.context["refusal"]) == (3, True)
    posted["parameter-feed"] = "in/s"
    assert "comes twice" in client.post(url, posted | {"modified_after": "2022-10-30T02:30"}).text
    client.post(url, posted)
    assert Task.objects.get().definition.modified_after == datetime(2022, 2, 2, tzinfo=UTC)
    answer = {"modified_after": "2022-10-30T02:30", "means": "2022-10-30T02:30:00+01:00"}
    for changes in (answer, {}):
        assert client.post(url, wizard_post(client.get(url), **changes)).status_code == 302
        assert Task.objects.get().definition.modified_after == datetime(2022, 10, 30, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("chosen", "cron"),
    [
        ({"repeat": "minutes", "every": "5"}, "*/5 * * * *"),
        ({"repeat": "hourly", "minute": "0"}, "0 * * * *"),
        ({"repeat": "daily", "at": "23:05"}, "5 23 * * *"),
        ({"repeat": "weekly", "at": "08:00", "days": ["1", "0"]}, "0 8 * * 1,0"),
        ({"repeat": "monthly", "at": "08:00", "day": "L"}, "0 8 L * *"),
        ({"repeat": "cron", "cron": "0 9-17 * * MON-FRI"}, "0 9-17 * * MON-FRI"),
    ],
)
def test_a_preset_is_saved_as_cron_and_opens_as_that_preset(define, client_as, chosen, cron):
    define("tasks: [{name: all, kind: loader, source: shop, documents: [sales], target: lake}]")
    client, url = client_as("Designer"), reverse("schedule_edit", args=["all", "verify"])
    client.post(url, {f"schedule-{key}": value for key, value in chosen.items()})
    assert Task.objects.get().spec["schedule"] == {"cron": cron, "action": "verify"}
    assert client.get(url).context["form"]["repeat"].value() == chosen["repeat"]
    cards = client_as("Viewer").get(reverse("task_schedule", args=["all"])).context["cards"]
    assert len(cards[1]["outlook"]["upcoming"]) == 5


def test_a_wrong_schedule_says_why_and_removing_one_keeps_the_other(define, client_as):
    define(MAPPING + TASK)
    client, url = client_as("Designer"), reverse("schedule_edit", args=["eu", "load"])
    assert "a cron expression looks like" in client.post(url, {"schedule-repeat": "cron", "schedule-cron": "soon"}).text
    dates = {"schedule-repeat": "daily", "schedule-start": "2030-01-02", "schedule-end": "2030-01-01"}
    assert "lies before start" in client.post(url, dates).text
    client.post(reverse("schedule_change", args=["eu", "load", "remove"]))
    assert [each.action for each in Task.objects.get().schedules] == ["verify"]
