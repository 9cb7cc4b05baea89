"""Each job that a task defines has a stream."""

import hashlib
import logging
import uuid
from collections.abc import Sequence

from engine.plan import Work
from operate.models import Stream, TaskState
from operate.turn import turn
from tasks.compile import CompiledJob, compile_task
from tasks.errors import Refused
from tasks.models import Task

logger = logging.getLogger(__name__)


def writes(work: Work) -> str:
    """Two connection points may name one place, so tables of one name and kind count as the same table."""
    return f"{work.output.endpoint.kind}/{work.output.table.casefold().rpartition('.')[2]}"


def address(work: Work) -> str:
    """Equal only for what is surely the same table."""
    return f"{work.output.endpoint.settings.get('url')} {work.output.table.casefold()}"


def known_tables(task: Task) -> list[str]:
    """For a task that lists its source's tables, those that it found the last time."""
    if not task.lists_tables:
        return []
    documents = task.source.documents.values("key") if task.source else []
    return list(task.streams.exclude(writes="").exclude(key__in=documents).values_list("name", flat=True))


def defined_jobs(task: Task) -> list[CompiledJob]:
    """Without secrets. Raises `Refused`."""
    return [job for group in compile_task(task, tables=known_tables(task), to_run=False) for job in group.jobs]


def streams_of(task: Task) -> list[tuple[CompiledJob, Stream]]:
    """Raises `Refused`."""
    jobs = defined_jobs(task)
    streams = {stream.key: stream for stream in task.streams.all()}
    if any(job.key not in streams for job in jobs):
        with turn():
            streams = match(task, jobs)
    return [(job, streams[job.key]) for job in jobs]


def match(task: Task, jobs: Sequence[CompiledJob]) -> dict[str, Stream]:
    """Make the task's streams agree with these, all of its jobs. Call it within a turn."""
    streams = {stream.key: stream for stream in task.streams.all()}
    wanted = {job.key: _described(job) for job in jobs}
    left = [stream for key, stream in streams.items() if key not in wanted and stream.seen]
    for key, stream in _successions(left, [job for job in jobs if job.key not in streams]).items():
        streams[key] = streams.pop(stream.key)
        stream.key = key
        stream.save(update_fields=["key"])
    for key, stream in streams.items():
        fields = wanted.get(key, {"writes": ""})
        if any(getattr(stream, name) != value for name, value in fields.items()):
            vars(stream).update(fields)
            stream.save(update_fields=fields)
    new = [
        Stream(id=_first_id(task, fields["name"]), task=task, key=key, **fields)
        for key, fields in wanted.items()
        if key not in streams
    ]
    taken = set(Stream.objects.filter(pk__in=[stream.pk for stream in new]).values_list("pk", flat=True))
    for stream in new:
        if stream.pk in taken:
            stream.pk = uuid.uuid4().hex
        taken.add(stream.pk)
    Stream.objects.bulk_create(new)
    return streams | {stream.key: stream for stream in new}


def _successions(left: Sequence[Stream], new: Sequence[CompiledJob]) -> dict[str, Stream]:
    """A file renames a job by removing it and adding one that does the same, which must not load its rows again."""
    if not (left and new):
        return {}
    from engine.settle import digest_of, fingerprint  # This loads Arrow.

    by_work = {}
    for stream in sorted(left, key=lambda each: each.seen or 0):
        if last := stream.jobs.filter(plan__ordinary=True).defer("log").order_by("-pk").first():
            by_work[digest_of(fingerprint(Work.model_validate(last.plan["work"])))] = stream
    found = ((job.key, by_work.pop(digest_of(fingerprint(job.work)), None)) for job in new if not job.lacks)
    return {key: stream for key, stream in found if stream}


def _described(job: CompiledJob) -> dict[str, str]:
    work = job.work
    return {"name": job.name, "load": work.source.document.load, "writes": writes(work), "address": address(work)}


def _first_id(task: Task, job: str) -> str:
    """Made from names, so that the same definitions in a new home find the receipts that they left in targets."""
    return hashlib.sha256(f"{task.name}/{job}".encode()).hexdigest()[:32]


def match_changed(but: Task | None = None) -> None:
    """A `replace` spares the rows of a table's other writers, so every task's streams must be known before a run."""
    changed = Task.objects.filter(state__streams_current=False)
    for pk in list((changed.exclude(pk=but.pk) if but else changed).values_list("pk", flat=True)):
        with turn():
            if TaskState.objects.filter(task=pk, streams_current=False).update(streams_current=True):
                task = Task.objects.get(pk=pk)
                try:
                    match(task, defined_jobs(task))
                except Refused as error:
                    logger.info("Task %s keeps its streams as they are: %s", task, error)
