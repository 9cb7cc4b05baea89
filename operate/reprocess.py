"""Which of a task's jobs can reprocess files. The page, the command line and the API all ask here."""

from collections.abc import Sequence

from operate.file_jobs import with_streams
from operate.models import Stream
from operate.streams import writes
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
    if into and (writer := _writer_of(into, able)):
        return f"Task {writer.task} loads the table {into}, so it cannot take a snapshot. Name another table."
    return None


def _writer_of(table: str, jobs: Sequence[CompiledJob]) -> Stream | None:
    outputs = ((job.work, job.work.output.model_copy(update={"table": table})) for job in jobs)
    places = {writes(work.model_copy(update={"output": output})) for work, output in outputs}
    return Stream.objects.filter(writes__in=places).select_related("task").first()
