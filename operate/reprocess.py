"""Which of a task's jobs can reprocess files. The page, the command line and the API all ask here."""

from collections.abc import Sequence

from operate.file_jobs import with_streams
from tasks.compile import CompiledJob
from tasks.models import Task


def reprocessable(task: Task, jobs: Sequence[CompiledJob]) -> list[CompiledJob]:
    return [each.job for each in with_streams(task, jobs, "files") if each.files_loaded]


def why_unavailable(task: Task, jobs: Sequence[CompiledJob], into: str | None = None) -> str | None:
    documents = [job.work.source.document for job in jobs]
    if not any(document.load == "files" for document in documents):
        if any(document.files and document.load == "full" for document in documents):
            return "This task does a full load of all its files, so every run reads them again already."
        return "Only a source that loads files incrementally can be reprocessed, and this task has none."
    able = reprocessable(task, jobs)
    if not able:
        done = "loaded no file yet" if task.runs.exclude(ended=None).exists() else "never run"
        return f"This task has {done}, so there is nothing to reprocess. Run it first."
    if into and len(able) > 1 and task.kind == Task.Kind.LOADER:
        names = ", ".join(job.name for job in able)
        return f"Different documents cannot share the table {into}. Choose one of: {names}."
    return None
