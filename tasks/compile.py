"""Every kind of task becomes groups of jobs here. Nothing after this knows the kind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase

from engine.document import Document
from engine.plan import Input, Output, Work
from engine.words import listed
from tasks.bind import bind, in_full, missing, refuse_parameters, values_for
from tasks.catalog import Catalog
from tasks.definitions import (
    EVERY,
    DynamicTask,
    JobDefinition,
    JobSettings,
    LoaderTask,
    MappingTask,
    SessionSettings,
)
from tasks.errors import Refused, about
from tasks.models import Task

MAPPING_JOB_KEY = "mapping"


@dataclass(frozen=True)
class CompiledJob:
    """In `settings`, `compute_units` and `timeout_minutes` are always set. A job in a disabled group is disabled."""

    key: str
    name: str
    work: Work
    settings: JobSettings
    enabled: bool = True
    modified_after: datetime | None = None
    lacks: tuple[str, ...] = ()
    values: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CompiledGroup:
    name: str | None
    jobs: tuple[CompiledJob, ...]


def compile_task(
    task: Task,
    parameters: Mapping[str, str] | None = None,
    *,
    tables: Sequence[str] | None = None,
    to_run: bool = True,
    catalog: Catalog | None = None,
) -> list[CompiledGroup]:
    """Raises `Refused`. It never connects: where `task.lists_tables`, the caller passes the source's `tables`.

    Without `to_run` the result is only to look at: it has no secrets, and a job that `lacks` values is no error.
    """
    compiler = Compiler(task, parameters, catalog or Catalog(with_secrets=to_run))
    groups = compiler.groups(tables or ())
    lacking = [
        f"{job.name} ({', '.join(job.lacks)})" for each in groups for job in each.jobs if job.lacks and job.enabled
    ]
    if to_run and lacking:
        raise Refused(f"Parameter values are missing for {listed(lacking)}.", "parameters")
    return groups


class Compiler:
    def __init__(self, task: Task, parameters: Mapping[str, str] | None = None, catalog: Catalog | None = None) -> None:
        self._task = task
        self._definition = task.definition
        self._mapping = task.mapping.definition if task.mapping else None
        self._parameters = parameters or {}
        self._catalog = catalog or Catalog(with_secrets=False)
        self._limits = self._catalog.limits

    def groups(self, tables: Sequence[str] = ()) -> list[CompiledGroup]:
        match self._definition:
            case LoaderTask() as loader:
                if self._parameters:
                    raise Refused("A Data Loader has no parameters.")
                return [CompiledGroup(None, tuple(self._loader_jobs(loader, tables)))]
            case MappingTask() as single:
                return [CompiledGroup(None, (self.job(MAPPING_JOB_KEY, single),))]
            case DynamicTask():
                return list(self._dynamic_groups())

    def job(self, key: str, job: JobDefinition | MappingTask, *, group_enabled: bool = True) -> CompiledJob:
        task, mapping = self._definition, self._mapping
        if mapping is None or isinstance(task, LoaderTask):
            raise Refused("A Data Loader has documents in place of jobs.")
        values = values_for(mapping, task.parameters, job.parameters, self._parameters)
        work = bind(mapping, values, self._catalog, job.parameter_settings)
        source, lacks = work.source, tuple(missing(mapping, values))
        if task.modified_after and source.document.load != "files" and not lacks:
            raise Refused("modified_after needs a first source with load: files.", "modified_after")
        if task.load == "full":
            work = in_full(work)
        output = work.output
        if job.pre_sql or job.post_sql:
            if (name := output.endpoint.name) and not self._catalog.point(name).connector.runs_sql:
                raise Refused(f"Pre and post SQL need a database as the target, and {name} is none.", "pre_sql")
            refuse_parameters(job.pre_sql, "Pre SQL", "pre_sql")
            refuse_parameters(job.post_sql, "Post SQL", "post_sql")
            output = output.model_copy(update={"pre_sql": job.pre_sql, "post_sql": job.post_sql})
        work = work.model_copy(update={"output": output})
        enabled = group_enabled and (isinstance(job, MappingTask) or job.enabled)
        settings = self._settings(job)
        return CompiledJob(key, job.name, _tuned(work, job), settings, enabled, task.modified_after, lacks, values)

    def _dynamic_groups(self) -> Iterator[CompiledGroup]:
        for group in self._task.groups.prefetch_related("jobs"):
            jobs, enabled = [], group.enabled
            for job in group.jobs.all():
                with about(f"Job {job.name}"):
                    jobs.append(self.job(job.key, job.definition, group_enabled=enabled))
            yield CompiledGroup(group.name, tuple(jobs))

    def _loader_jobs(self, loader: LoaderTask, tables: Sequence[str]) -> Iterator[CompiledJob]:
        source, target = self._catalog.endpoint(loader.source), self._catalog.target(loader.target)
        settings = self._settings(loader)
        is_same_place = source.settings == target.settings
        for key, document in self._documents(loader, tables):
            table, read = loader.table_prefix + document.name, (document.table or "").casefold()
            if is_same_place and table.casefold() == read.rpartition(".")[2]:
                raise Refused(f"{table} would be loaded onto itself. Set another target, or a table prefix.", "target")
            if is_same_place and loader.documents == EVERY and read.startswith(loader.table_prefix.casefold() or "/"):
                continue
            work = Work(
                inputs=(Input(alias="source", endpoint=source, document=document),),
                output=Output(endpoint=target, table=table),
            )
            yield CompiledJob(key, document.name, _tuned(work, loader), settings)

    def _documents(self, loader: LoaderTask, tables: Sequence[str]) -> list[tuple[str, Document]]:
        rows = self._catalog.rows(loader.source)
        names = rows if loader.documents == EVERY else loader.documents
        documents = [self._catalog.document(loader.source, name) for name in names]
        chosen = [(rows[document.name].key, document) for document in documents]
        if loader.documents != EVERY:
            return chosen
        covered = {name for each in documents for name in (each.name.casefold(), (each.table or "").casefold())}
        keys = {key for key, _ in chosen}
        # A document's key is its first name, so a table keeps its stream when it becomes a document.
        chosen += [
            (f"{table}/table" if table in keys else table, Document(name=table, table=table))
            for table in tables
            if table.casefold() not in covered
        ]
        return [(key, each) for key, each in chosen if not is_excluded(each.name, loader.exclude)]

    def _settings(self, given: SessionSettings) -> JobSettings:
        most = self._limits.compute_units
        chosen = {key: getattr(given, key) for key in JobSettings.model_fields if hasattr(given, key)}
        limits = {
            "compute_units": min(given.compute_units or most, most),
            "timeout_minutes": given.timeout_minutes or self._limits.timeout_minutes,
        }
        return JobSettings.model_validate(chosen | limits)


def is_excluded(name: str, patterns: Sequence[str]) -> bool:
    return name in patterns or any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)


def _tuned(work: Work, settings: SessionSettings) -> Work:
    inputs = work.inputs
    if settings.max_rejects is not None:
        document = work.source.document.model_copy(update={"max_rejects": settings.max_rejects})
        inputs = (work.source.model_copy(update={"document": document}), *inputs[1:])
    return work.model_copy(update={"inputs": inputs, "batch_size": settings.batch_size})
