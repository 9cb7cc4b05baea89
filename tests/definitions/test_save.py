import pytest

from tasks import save, secrets
from tasks.compile import compile_task
from tasks.definitions import EnvironmentDefinition, JobDefinition, MappingDefinition, PointDefinition
from tasks.errors import InUse, NotAllowed, Refused, Stale, parse
from tasks.export import export
from tasks.models import AuditEntry, ConnectionPoint, Document, Group, Job, Mapping, Task
from tests.definitions.conftest import BASE, layout

pytestmark = pytest.mark.usefixtures("base")


def task(name):
    return Task.objects.get(name=name)


def jobs(name, **options):
    return {job.name: job for group in compile_task(task(name), **options) for job in group.jobs}


def change_job(name, user=None, /, **changes):
    job = Job.objects.get(name=name)
    return save.save_job(job.group, parse(JobDefinition, job.spec | changes), user, job)


def test_each_kind_of_task_compiles_to_groups_of_jobs():
    shapes = {
        name: [
            (group.name, [(job.name, job.work.output.table) for job in group.jobs])
            for group in compile_task(task(name))
        ]
        for name in ("copy", "europe", "world")
    }
    assert shapes == {
        "copy": [(None, [("customers", "customers"), ("orders", "orders")])],
        "europe": [(None, [("europe", "picked")])],
        "world": [("first", [("us", "picked"), ("apac", "picked")]), ("second", [("latam", "picked")])],
    }


def test_a_star_selects_each_document_and_each_other_table_but_the_excluded():
    save.change_task(task("copy"), None, documents="*", exclude=["TMP_*"], table_prefix="raw_")
    found = jobs("copy", tables=["customers", "orders", "products", "tmp_1"])
    assert {job.work.output.table: job.work.source.document.load for job in found.values()} == {
        "raw_customers": "full",
        "raw_orders": "keys",
        "raw_products": "full",
    }


def test_a_table_keeps_its_key_when_it_becomes_a_document(define):
    save.change_task(task("copy"), None, documents="*")
    key = jobs("copy", tables=["products"])["products"].key
    define("connection_points: [{name: shop, documents: [{name: products, table: products}]}]")
    assert jobs("copy", tables=["products"])["products"].key == key


def test_renames_are_followed_and_keep_every_key():
    keys = {name: [job.key for job in jobs(name).values()] for name in ("copy", "europe", "world")}
    for point in ConnectionPoint.objects.all():
        save.save_point(parse(PointDefinition, point.spec | {"name": f"new-{point.name}"}), None, point)
    save.change_document(Document.objects.get(name="customers"), None, name="clients")
    save.change_document(Document.objects.get(name="north"), None, name="arctic")
    mapping = Mapping.objects.get()
    save.save_mapping(parse(MappingDefinition, mapping.spec | {"name": "areas"}), None, mapping)
    change_job("us", name="america")

    assert {name: [job.key for job in jobs(name).values()] for name in keys} == keys
    assert list(jobs("copy")) == ["clients", "orders"]
    assert [job.values["feed"] for job in jobs("world").values()] == ["new-shop/clients"] * 2 + ["new-inbox/arctic"]
    assert "regional" not in export()


def test_a_new_job_with_a_renamed_jobs_first_name_has_a_key_of_its_own():
    renamed = change_job("us", name="america")
    assert save.save_job(renamed.group, JobDefinition(name="us"), None).key != renamed.key


def test_a_missing_local_value_blocks_a_start_unless_its_job_is_disabled():
    change_job("us", parameters={})
    with pytest.raises(Refused, match=r"missing for us \(region\)"):
        jobs("world")
    assert jobs("world", to_run=False)["us"].lacks == ("region",)
    group = Group.objects.get(name="first")
    save.save_group(group.task, group.task.group_definitions()[0].model_copy(update={"enabled": False}), None, group)
    assert [job.enabled for job in jobs("world").values()] == [False, False, True]


def test_settings_reach_the_work_and_stay_within_the_environment():
    chosen = {"feed": {"filter": "a > 1", "format": {"delimiter": ";"}}, "into": {"write": "upsert", "key": "a"}}
    change_job("latam", parameter_settings=chosen, max_rejects=5, batch_size=10, compute_units=2, timeout_minutes=0.5)
    save.save_environment(EnvironmentDefinition(compute_units=1, timeout_minutes=9), None)
    us, _, latam = jobs("world").values()
    document, output = latam.work.source.document, latam.work.output
    assert (document.filter, document.format.delimiter, document.format.encoding) == ("a > 1", ";", "cp1252")
    assert (document.max_rejects, latam.work.batch_size, output.write, output.key) == (5, 10, "upsert", ("a",))
    assert [(job.settings.compute_units, job.settings.timeout_minutes) for job in (us, latam)] == [(1, 9), (1, 0.5)]


def test_load_full_overrides_the_documents_load_type():
    save.change_task(task("europe"), None, parameters={"region": "EU", "feed": "shop/orders"}, load="full")
    document = jobs("europe")["europe"].work.source.document
    assert (document.table, document.load, document.incremental_keys) == ("orders", "full", ())


def test_the_queries_of_compiling_do_not_grow_with_the_jobs(django_assert_max_num_queries):
    group = Group.objects.get(name="first")
    with save.together():
        for number in range(40):
            save.save_job(group, JobDefinition(name=f"job-{number}", parameters={"region": "EU"}), None)
    with django_assert_max_num_queries(8):
        assert len(jobs("world")) == 43


def test_a_change_that_would_break_a_dependent_is_refused():
    change_job("us", parameter_settings={"into": {"write": "replace"}})
    with pytest.raises(Refused, match="Task world: Job us: write: replace would keep only the latest increment"):
        save.change_document(Document.objects.get(name="customers"), None, load="keys", incremental_keys=["id"])
    assert Document.objects.get(name="customers").definition.load == "full"


def test_a_parameter_that_a_mapping_drops_leaves_its_jobs():
    mapping = Mapping.objects.get()
    spec = mapping.spec | {"steps": [], "parameters": mapping.spec["parameters"][1:]}
    save.save_mapping(parse(MappingDefinition, spec), None, mapping)
    assert Job.objects.get(name="latam").spec["parameters"] == {"feed": "inbox/north"}


def test_a_stale_version_is_refused_and_names_who_came_first(user_as):
    seen = task("copy")
    save.change_task(seen, user_as("Admin"), description="theirs")
    with pytest.raises(Stale, match="changed by admin"):
        save.save_task(seen.definition.model_copy(update={"description": "mine"}), user_as("Designer"), seen)
    assert task("copy").description == "theirs"


def test_deleting_says_what_depends_on_it():
    with pytest.raises(InUse, match="used by mapping regional, task copy"):
        save.delete_point(ConnectionPoint.objects.get(name="shop"), None)
    with pytest.raises(InUse, match="used by task world"):
        save.delete_document(Document.objects.get(name="north"), None)
    with pytest.raises(InUse, match="task blank, task europe, task world"):
        save.delete_mapping(Mapping.objects.get(), None)
    save.delete_document(Document.objects.get(name="south"), None)
    assert str(AuditEntry.objects.first()) == "deleted document inbox/south"


def test_only_an_admin_sets_a_command_by_any_route(user_as, define):
    designer = user_as("Designer")
    job = change_job("us", user_as("Admin"), pre_command="./fetch.sh")
    for attempt in (
        lambda: change_job("us", designer, pre_command="./other.sh"),
        lambda: change_job("us", designer, pre_command=None),
        lambda: change_job("us", designer, working_folder="/srv"),
        lambda: change_job("apac", designer, post_command="./notify.sh"),
        lambda: save.change_task(task("europe"), designer, pre_command="./fetch.sh"),
        lambda: save.copy_job(job, designer),
        lambda: save.copy_group(job.group, designer),
        lambda: save.copy_task(job.task, "twin", designer),
        lambda: define(export(["world"]).replace("fetch", "other"), designer),
    ):
        with pytest.raises(NotAllowed, match="Only an Admin"):
            attempt()
    assert change_job("us", designer, retries=0).definition.pre_command == "./fetch.sh"
    assert define(export(["world"]), designer) == []


def test_commands_from_a_file_run_in_its_folder(define, tmp_path):
    define(BASE.replace("{name: us,", "{name: us, pre_command: ./fetch.sh,"))
    assert jobs("world")["us"].settings.working_folder == str(tmp_path)


def test_a_copy_of_a_task_has_its_jobs_and_a_paused_schedule():
    original = save.change_task(task("world"), None, schedule={"cron": "0 3 * * *"})
    copy = save.copy_task(original, "twin", None)
    assert layout(copy) == layout(original)
    assert [schedule.paused for schedule in copy.schedules] == [True]
    assert copy.uid != original.uid


def test_secrets_survive_a_change_of_key(settings):
    old_key, token = settings.SECRET_KEY, secrets.encrypt("hunter2")
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "another key", [old_key]
    rotated = secrets.rotate(token)
    settings.SECRET_KEY_FALLBACKS = []
    assert secrets.decrypt(rotated) == "hunter2"
    with pytest.raises(Refused, match="cannot be read with this secret key"):
        secrets.decrypt(token)


def test_a_job_can_set_a_format_back_to_the_default():
    change_job("latam", parameter_settings={"feed": {"format": {"encoding": "utf-8"}}})
    assert jobs("world")["latam"].work.source.document.format.encoding == "utf-8"
