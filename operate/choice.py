"""Which of a task's jobs a request runs."""

from collections.abc import Mapping, Sequence

from django.db.models import QuerySet

from engine.words import listed
from operate import reprocess
from operate.models import SUCCEEDED, UNDOABLE, Action, Receipt, Run, Stream
from operate.request import CannotStart, Request
from tasks.compile import CompiledJob
from tasks.models import Task


def choose(
    task: Task, request: Request, jobs: Sequence[CompiledJob], streams: Mapping[str, Stream]
) -> list[CompiledJob]:
    """Raises `CannotStart` rather than choose nothing."""
    _check_names(task, request, jobs)
    chosen = [job for job in jobs if job.enabled]
    if not chosen:
        raise CannotStart(f"Task {task} has no {'documents' if task.kind == 'loader' else 'enabled jobs'} to run.")
    if request.chooses:
        done = _loaded_by_previous_run(task) if request.unprocessed else set()
        asking = [request, *(unlisted(task) if request.failed else ())]
        chosen = [job for job in chosen if any(_is_asked_for(job, each, streams[job.key], done) for each in asking)]
    if not chosen:
        reason = "Nothing failed or was left unfinished" if request.failed else "No document matches these choices"
        raise CannotStart(f"{reason}, so there is nothing to run.")
    _check_options(request, {job.work.source.document.load for job in chosen})
    if request.source_file and len(_compared(chosen)) > 1:
        raise CannotStart("A source file is for one document, and this run compares several. Choose one with --only.")
    if request.reprocess_from:
        return _reprocessable(task, chosen, request.into)
    if request.action == "undo":
        loaded = {receipt.stream_id for receipt in latest_load(task, [streams[job.key] for job in chosen])}
        if not loaded:
            raise CannotStart(f"Task {task} has no load to undo.")
        return [job for job in chosen if streams[job.key].pk in loaded]
    return chosen


def latest_load(task: Task, streams: Sequence[Stream] | None = None) -> list[Receipt]:
    """The commits of the last run that loaded something and has not been undone."""
    among = task.streams.exclude(writes="") if streams is None else streams
    loads = Receipt.objects.filter(stream__in=among, action__in=UNDOABLE, undone=False)
    latest = loads.order_by("-number").first()
    return list(loads.filter(run_number=latest.run_number).select_related("stream")) if latest else []


def previous_load(task: Task) -> Run | None:
    return _loads(task).first()


def _loads(task: Task) -> QuerySet[Run]:
    return Run.objects.filter(task=task, action=Action.LOAD, ended__isnull=False).order_by("-number")


def unlisted(task: Task) -> list[Request]:
    """What the latest loads asked for, if they ended while listing the source's tables and so have no jobs."""
    if not task.lists_tables:
        return []
    last = _loads(task).filter(jobs__stream__isnull=False).values_list("number", flat=True).first()
    asked = _loads(task).filter(number__gt=last or 0).values_list("request", flat=True)
    return list({str(options): Request.model_validate(options) for options in asked}.values())


def _check_names(task: Task, request: Request, jobs: Sequence[CompiledJob]) -> None:
    enabled = {job.name: job.enabled for job in jobs}
    for name in request.only:
        if name not in enabled:
            what = "document" if task.kind == "loader" else "job"
            raise CannotStart(f"Task {task} has no {what} {name}. It has: {listed(list(enabled)) or 'none'}.")
        if not enabled[name]:
            raise CannotStart(f"Job {name} is disabled, or its group is.")


def _is_asked_for(job: CompiledJob, request: Request, stream: Stream, done: set[str]) -> bool:
    if not request.chooses or job.name in request.only or (request.failed and stream.unfinished):
        return True
    if job.work.source.document.load != "full":
        return request.with_keys
    return request.without_keys or (request.unprocessed and stream.pk not in done)


def _loaded_by_previous_run(task: Task) -> set[str]:
    previous = previous_load(task)
    return set(previous.jobs.filter(status__in=SUCCEEDED).values_list("stream", flat=True)) if previous else set()


def _check_options(request: Request, loads: set[str]) -> None:
    needs = {
        "Last Process ID": ("compare", request.last_process_id is not None),
        "A source file": ("compare", request.source_file),
        "Sorting": ("compare", request.sort is not None),
        "Restart": ("cdc", request.restart),
        "Skipping or loading a file": ("files", request.file_decisions),
    }
    for option, (load, given) in needs.items():
        if given and load not in loads:
            raise CannotStart(f"{option} applies to documents with load: {load}, and this run has none.")


def _compared(jobs: Sequence[CompiledJob]) -> set[tuple[str, str]]:
    sources = (job.work.source for job in jobs)
    return {(each.endpoint.name, each.document.name) for each in sources if each.document.load == "compare"}


def _reprocessable(task: Task, jobs: list[CompiledJob], into: str | None) -> list[CompiledJob]:
    if reason := reprocess.why_unavailable(task, jobs, into):
        raise CannotStart(reason)
    return reprocess.reprocessable(task, jobs)
