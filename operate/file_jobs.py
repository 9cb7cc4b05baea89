"""The jobs that load files incrementally or by comparison, each with where its stream stands."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from django.conf import settings
from django.db.models import Q, QuerySet

from engine.document import Document, Load
from engine.plan import Options
from engine.tracking.file_labels import FILES_LOADED, LAST_LOAD_TIME, LAST_PROCESS_ID, SOURCE_FILE
from operate.models import SUCCEEDED, Action, Stream
from tasks import models
from tasks.catalog import Catalog
from tasks.compile import CompiledJob, compile_task

if TYPE_CHECKING:
    from engine.tracking.files_listing import Listing

type Decisions = dict[str, Literal["skip", "load"]]

_RECENT_JOBS = 100


@dataclass(frozen=True)
class FileJob:
    """`stream` is None until the task first runs."""

    job: CompiledJob
    stream: Stream | None

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def document(self) -> Document:
        return self.job.work.source.document

    @property
    def point(self) -> str:
        return self.job.work.source.endpoint.name

    @property
    def position(self) -> dict[str, Any]:
        return self.stream.position if self.stream else {}

    @property
    def files_loaded(self) -> int:
        return int(self.position.get(FILES_LOADED, 0))

    @property
    def last_load_time(self) -> datetime | None:
        time = self.position.get(LAST_LOAD_TIME)
        return datetime.fromisoformat(time) if time else None

    @property
    def last_process_id(self) -> int:
        return int(self.position.get(LAST_PROCESS_ID, 0))

    @property
    def source_file(self) -> str:
        return self.document.files or self.document.table or "A query"

    @property
    def prior_file(self) -> str | None:
        return self.position.get(SOURCE_FILE)

    def listing(self) -> Listing:
        """Connects to the folder, and raises `LoadError`."""
        from engine.tracking.files_listing import Listing  # It needs Arrow, which Django starts without.

        stream, seen = (self.stream.id, self.stream.seen) if self.stream else ("", None)
        return Listing(self.job.work, Options(modified_after=self.job.modified_after), settings.STATE_URL, stream, seen)

    def open_decisions(self) -> Decisions:
        """Those that went with runs that failed, as when a second file is bad too, and so never took effect."""
        decisions: Decisions = {}
        if self.stream:
            loads = self.stream.jobs.filter(run__number__isnull=False, run__action=Action.LOAD).order_by("-id")
            for status, made in loads.values_list("status", "run__request__file_decisions")[:_RECENT_JOBS]:
                if status in SUCCEEDED:
                    break
                decisions = (made or {}) | decisions
        return decisions


def with_streams(task: models.Task, jobs: Iterable[CompiledJob], load: Load) -> list[FileJob]:
    jobs = [job for job in jobs if job.work.source.document.load == load and not job.lacks]
    streams = {stream.key: stream for stream in task.streams.all()} if jobs else {}
    return [FileJob(job, streams.get(job.key)) for job in jobs]


def jobs_of(task: models.Task, *, connecting: bool = False, catalog: Catalog | None = None) -> list[CompiledJob]:
    """Only with `connecting` do they carry secrets. Raises `Refused`."""
    return [job for group in compile_task(task, to_run=connecting, catalog=catalog) for job in group.jobs]


def tasks_that_may_compare() -> QuerySet[models.Task]:
    """Those that name a compared document. It spares compiling every task to find them."""
    documents = models.Document.objects.filter(spec_text__contains='"load": "compare"').values_list("point", "name")
    if not documents:
        return models.Task.objects.none()
    names = "|".join(re.escape(json.dumps(name)[1:]) for _, name in documents)
    named = f'["/]({names})'
    loaders = Q(source__in={point for point, _ in documents}) & Q(spec_text__regex=rf'{named}|"\*"')
    by_job = Q(pk__in=models.Job.objects.filter(spec_text__regex=named).values("task"))
    mapped = Q(mapping__isnull=False) & (Q(mapping__spec_text__regex=named) | Q(spec_text__regex=named) | by_job)
    return models.Task.objects.filter(loaders | mapped).select_related("mapping").prefetch_related("streams")
