"""The tables that a task has written. The engine is imported on use, since it brings Arrow with it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from engine.plan import Endpoint
from operate.models import SUCCEEDED, JobRun
from operate.streams import streams_of
from tasks.models import ConnectionPoint, Task

if TYPE_CHECKING:
    import pyarrow as pa

    from engine.inspect import WrittenTable

_ROWS_AT_A_TIME = 2000


@dataclass
class Target:
    """It goes by the id of a stream, or of a snapshot's job, so that no address can name another table."""

    id: str
    point: str
    table: str
    written: datetime
    is_snapshot: bool = False
    jobs: list[str] = field(default_factory=list)

    def look(self, limit: int) -> WrittenTable | None:
        """None if the table is gone. Raises `LoadError`."""
        from engine import inspect  # It needs Arrow, which Django starts without.

        return inspect.written_table(self._endpoint(), self.table, limit)

    def rows(self, *, dates: bool) -> Iterator[Sequence[Any]]:
        """The names of the columns, then every row. Without `dates`, those are text. Raises `LoadError`."""
        from engine import inspect

        with inspect.written_rows(self._endpoint(), self.table) as batches:
            yield batches.schema.names
            for batch in batches:
                for start in range(0, len(batch), _ROWS_AT_A_TIME):
                    some = batch.slice(start, _ROWS_AT_A_TIME).columns
                    yield from zip(*(_values(column, dates) for column in some), strict=True)

    def _endpoint(self) -> Endpoint:
        return ConnectionPoint.objects.get(name=self.point).endpoint()


def targets_of(task: Task) -> list[Target]:
    """Raises `Refused`."""
    found: dict[tuple[str, str], Target] = {}
    defined = streams_of(task)
    for job, stream in defined:
        if stream.moved:
            place = job.work.output.endpoint.name, job.work.output.table
            target = found.setdefault(place, Target(stream.pk, *place, stream.moved))
            target.written = max(target.written, stream.moved)
            target.jobs.append(job.name)
    points = {stream.pk: job.work.output.endpoint.name for job, stream in defined}
    for pk, stream_id, name, table, ended in _snapshots(task):
        if stream_id in points:
            place = points[stream_id], table
            target = found.setdefault(place, Target(f"job-{pk}", *place, ended, is_snapshot=True))
            target.written = max(target.written, ended)
            target.jobs += [] if name in target.jobs else [name]
    return list(found.values())


def _snapshots(task: Task) -> Iterable[tuple[Any, ...]]:
    """The jobs that reprocessed files into another table."""
    runs = task.runs.filter(request__has_key="into")
    jobs = JobRun.objects.filter(run__in=runs, status__in=SUCCEEDED, written__gt=0).order_by("pk")
    found = jobs.values_list("pk", "stream", "name", "run__request", "ended")
    return [(pk, stream, name, asked["into"], ended) for pk, stream, name, asked, ended in found if asked["into"]]


def _values(column: pa.Array, dates: bool) -> list[Any]:
    """Python's own types would round or refuse some times and nested values; the engine's text is exact."""
    from pyarrow import types

    from engine.text import as_text

    kind = column.type
    if types.is_integer(kind) or types.is_float64(kind) or types.is_decimal(kind) or types.is_boolean(kind):
        return list(column.to_pylist())
    texts: list[Any] = as_text(column).to_pylist()
    if dates and (types.is_date(kind) or (types.is_timestamp(kind) and kind.unit != "ns")):
        return [text and _dated(date if types.is_date(kind) else datetime, text) for text in texts]
    return texts


def _dated(kind: type[date], text: str) -> date | str:
    with suppress(ValueError):
        return kind.fromisoformat(text)
    return text
