"""Whether stored definitions fit together and can give a right result."""

from collections.abc import Collection

from engine.connectors import CONNECTORS
from engine.document import Document
from engine.plan import Work
from engine.transform import rules
from tasks.bind import bind, values_for
from tasks.catalog import Catalog
from tasks.compile import Compiler
from tasks.errors import Refused, about
from tasks.models import ConnectionPoint, Mapping, Task


def check_document(point: ConnectionPoint, document: Document) -> None:
    connector = CONNECTORS[point.kind]
    where = f"connection point {point.name}"
    if document.files and not connector.folder:
        raise Refused(f"There are no files at {where}. Give a table or a query.", "files")
    if not document.files and not connector.source:
        raise Refused(f"There are no tables at {where}. Give a files pattern.", "table")
    if document.query and not connector.runs_sql:
        raise Refused(f"A query needs a database, and {where} is none. Give a table.", "query")
    if document.load == "cdc" and not connector.log:
        raise Refused(f"load: cdc needs a change log, and {where} has none to follow.", "load")
    if document.files:
        from engine.connectors.folder.pattern import Pattern  # It brings the storage layer, which only files need.

        Pattern(document.files)


def check_mapping(mapping: Mapping) -> None:
    with about(f"Mapping {mapping.name}"):
        definition = mapping.definition
        rules.check(bind(definition, values_for(definition), Catalog(with_secrets=False)))


def check_task(task: Task, only_jobs: Collection[int] | None = None) -> None:
    with about(f"Task {task.name}"):
        compiler = Compiler(task)
        if task.mapping and (given := task.spec.get("parameters")):
            values_for(task.mapping.definition, given)
        if only_jobs is None:
            jobs = [job for group in compiler.groups() for job in group.jobs]
        else:
            jobs = []
            for row in task.jobs.filter(pk__in=only_jobs):
                with about(f"Job {row.name}"):
                    jobs.append(compiler.job(row.key, row.definition))
        for job in {_shape(job.work): job for job in jobs}.values():
            if task.kind == Task.Kind.MAPPING:
                rules.check(job.work)
            else:
                with about(f"{'Document' if task.kind == Task.Kind.LOADER else 'Job'} {job.name}"):
                    rules.check(job.work)


def _shape(work: Work) -> str:
    """What the rules read and one task's jobs can differ in."""
    document = work.source.document.model_dump_json(exclude={"name", "table", "files", "filter"})
    return f"{document}{work.output.write}{work.output.key}"
