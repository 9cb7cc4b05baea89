"""Turns a task and a request into the jobs of a run. Call these within a turn."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.utils import timezone

from engine.plan import Endpoint
from operate import captures, runs, streams
from operate.attempt import Terms
from operate.choice import choose, previous_load, unlisted
from operate.models import JobRun, Run, Stream
from operate.request import CannotStart, Request
from tasks.compile import CompiledGroup, CompiledJob, compile_task
from tasks.errors import Refused
from tasks.models import ConnectionPoint, Task
from tasks.secrets import encrypt


def add_jobs(run: Run, request: Request) -> None:
    """Raises `CannotStart`."""
    task = run.task
    try:
        if task.lists_tables and _needs_listing(task, request):
            _add_listing(run, request)
        else:
            _add(run, request, streams.known_tables(task))
    except Refused as error:
        raise CannotStart(str(error)) from error


def replace_listing(listing: JobRun, tables: Sequence[str]) -> None:
    """Raises `CannotStart`."""
    try:
        with transaction.atomic():
            _add(listing.run, Request.model_validate(listing.run.request), tables)
            JobRun.objects.filter(pk=listing.pk).delete()
    except Refused as error:
        raise CannotStart(str(error)) from error


def _needs_listing(task: Task, request: Request) -> bool:
    """Not for a start that only takes up known documents, so that it can be refused if there are none."""
    if request.action in ("undo", "edit"):
        return False
    if request.has_every_full_load or ((request.failed or request.unprocessed) and unlisted(task)):
        return True
    if request.unprocessed:
        previous = previous_load(task)
        if not (previous and Request.model_validate(previous.request).has_every_full_load):
            return True
    return bool(request.only) and not {job.name for job in streams.defined_jobs(task)}.issuperset(request.only)


def _add_listing(run: Run, request: Request) -> None:
    source = run.task.source
    assert source
    compile_task(run.task, request.params)
    spec, endpoint = run.task.spec, source.endpoint()
    terms = Terms(retries=spec.get("retries", Terms().retries), timeout_minutes=10)
    plan = {"endpoint": endpoint.without_secrets().model_dump(mode="json"), "terms": terms.model_dump()}
    name = f"Tables of {source.name}"
    JobRun.objects.create(run=run, uid=uuid.uuid4().hex, name=name, due=timezone.now(), plan=plan)
    runs.change(run, connection_point=source.name, secrets=_sealed([endpoint]))


def _add(run: Run, request: Request, tables: Sequence[str]) -> None:
    task = run.task
    groups = compile_task(task, request.params, tables=tables)
    jobs = _flat(groups)
    defined = _flat(compile_task(task, tables=tables, to_run=False)) if request.params else jobs
    found = streams.match(task, defined)
    chosen = choose(task, request, jobs, found)
    if request.params:
        _refuse_changed_streams(chosen, defined)
    places = {job.key: (index, group.name or "") for index, group in enumerate(groups) for job in group.jobs}
    limits = dict(ConnectionPoint.objects.filter(max_parallel__isnull=False).values_list("name", "max_parallel"))
    captured = [job for job in jobs if job.work.source.document.load == "cdc"]
    now, first = timezone.now(), places[chosen[0].key][0]
    rows = []
    for job in chosen:
        stream, (index, group), plan = found[job.key], places[job.key], _plan(task, request, job)
        if job.work.source.document.load == "cdc":
            plan["peers"] = [
                {"stream": found[peer.key].pk, "table": peer.work.source.document.table}
                for peer in captured
                if peer.work.source.endpoint == job.work.source.endpoint
            ]
        row = JobRun(run=run, stream=stream, uid=uuid.uuid4().hex, name=job.name, group=group, plan=plan)
        row.group_index, row.due = index, now if index == first else None
        row.follows = plan["ordinary"] and job.work.source.document.follow
        # A job that never ends would hold its share of a connection point for ever.
        row.points = {
            each.name: limits[each.name] for each in _endpoints(job) if each.name in limits and not row.follows
        }
        if plan["ordinary"] and request.failed and stream.unfinished and not plan["options"]["reset"]:
            _take_up(row, stream)
        rows.append(row)
    JobRun.objects.bulk_create(rows)
    loading = [row.stream_id for row in rows if row.plan["ordinary"] and not row.landed]
    Stream.objects.filter(pk__in=loading).update(unfinished=True, landed=False)
    if captured:
        captures.remember(task, captured)
    sources = ", ".join(dict.fromkeys(job.work.source.endpoint.name for job in chosen))
    secrets = _sealed([each for job in chosen for each in _endpoints(job)])
    runs.change(run, jobs_total=len(rows), connection_point=sources, secrets=secrets)


def _take_up(job: JobRun, stream: Stream) -> None:
    """A rerun must not repeat a load that was committed, also where nobody lived to record the commit."""
    job.landed = stream.landed
    if stream.load == "full":
        # It has no position to tell by. The engine knows a job's own commit by the uid.
        earlier = stream.jobs.filter(plan__ordinary=True).defer("log").order_by("-pk").first()
        if earlier and earlier.plan["work"] == job.plan["work"]:
            job.uid = earlier.uid


def _flat(groups: Sequence[CompiledGroup]) -> list[CompiledJob]:
    return [job for group in groups for job in group.jobs]


def _endpoints(job: CompiledJob) -> list[Endpoint]:
    return [*(each.endpoint for each in job.work.inputs), job.work.output.endpoint]


def _sealed(endpoints: Sequence[Endpoint]) -> str:
    secrets = {endpoint.name: endpoint.secrets for endpoint in endpoints if endpoint.secrets}
    return encrypt(json.dumps(secrets)) if secrets else ""


def _refuse_changed_streams(chosen: Sequence[CompiledJob], defined: Sequence[CompiledJob]) -> None:
    usual = {job.key: job.work for job in defined}
    for job in chosen:
        loads = {job.work.source.document.load, usual[job.key].source.document.load}
        if loads != {"full"} and job.work.without_secrets() != usual[job.key]:
            raise CannotStart(
                f"{job.name} loads incrementally, and its position holds only for its own parameter values. "
                "Change the value in the task, or add a job for it."
            )


def _plan(task: Task, request: Request, job: CompiledJob) -> dict[str, Any]:
    loads = request.action == "load" and not request.preview
    terms = job.settings.model_dump(include=set(Terms.model_fields))
    if not loads:
        terms |= {"pre_command": None, "post_command": None}
    elif job.work.source.document.follow:
        terms["timeout_minutes"] = None
    if terms["pre_command"] or terms["post_command"]:
        terms["parameters"] = dict(job.values)
    options = request.options_for(job.work).model_copy(update={"modified_after": job.modified_after})
    work = job.work.without_secrets().model_dump(mode="json")
    return {
        "work": work,
        # Again as text, since PostgreSQL reorders the keys of JSON, and the order of a step's columns matters.
        "steps": json.dumps(work["steps"]),
        "options": options.model_dump(mode="json"),
        "terms": terms,
        "task": task.uid,
        "writes": streams.writes(job.work),
        "address": streams.address(job.work),
        "ordinary": loads and not request.reprocess_from,
    }
