"""The answers to a job's question that are kept in its document."""

from collections.abc import Sequence

from django.contrib.auth.models import User

from engine.document import Document as EngineDocument
from engine.plan import Work
from operate import follow_up, streams
from operate.models import JobRun, Run
from operate.request import CannotStart
from operate.start import start
from operate.turn import turn
from tasks import save
from tasks.models import ConnectionPoint


def redefine_and_run(job: JobRun, user: User, *, was: Sequence[str], on_change: str | None) -> Run:
    """`was` gives the earlier name of each added column, or its own if it is new.

    Raises `CannotStart` or `Refused`, and then nothing is saved.
    """
    with turn():
        request = follow_up.answered(job)
        work = _defined_work(job)
        document, question = work.source.document, job.question or {}
        match question["kind"]:
            case "rename":
                change: dict[str, object] = {"renames": _renames(document, question["subject"], was)}
            case "on_change" if on_change in ("replace", "add"):
                change = {"on_change": on_change}
            case _:
                raise CannotStart("That is no answer to this job's question.")
        point = ConnectionPoint.objects.get(name=work.source.endpoint.name)
        # A table that a task selects with "*" has no document until it needs a setting.
        row = point.documents.filter(name=document.name).first() or save.save_document(
            point, EngineDocument(name=document.name, table=document.table), user
        )
        save.change_document(row, user, **change)
        return start(job.run.task, request, user)


def _defined_work(job: JobRun) -> Work:
    for defined, stream in streams.streams_of(job.run.task):
        if stream.pk == job.stream_id:
            return defined.work
    raise CannotStart(f"{job.name} is no longer part of the task.")


def _renames(document: EngineDocument, subject: dict[str, list[str]], was: Sequence[str]) -> dict[str, str]:
    added, dropped = subject["added"], subject["dropped"]
    if len(was) != len(added) or any(old not in (*dropped, new) for new, old in zip(added, was, strict=True)):
        raise CannotStart("Say for each column whether it was renamed or is new.")
    if len(set(was)) < len(was):
        raise CannotStart("Two columns cannot both be the new name of the same one.")
    return document.renames | dict(zip(added, was, strict=True))
