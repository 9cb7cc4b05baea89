"""The tables that a task has written. The engine is imported on use, since it brings Arrow with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from engine.plan import Endpoint
from operate.streams import streams_of
from tasks.models import ConnectionPoint, Task

if TYPE_CHECKING:
    from engine.inspect import WrittenTable

_ROWS_AT_A_TIME = 2000


@dataclass
class Target:
    """It goes by the id of its first stream, so that no address can name a table that is not the task's."""

    id: str
    point: str
    table: str
    written: datetime
    jobs: list[str] = field(default_factory=list)

    def look(self, limit: int) -> WrittenTable | None:
        """None if the table is gone. Raises `LoadError`."""
        from engine import inspect

        return inspect.written_table(self._endpoint(), self.table, limit)

    def rows(self) -> Iterator[Sequence[Any]]:
        """The names of the columns, then every row. Raises `LoadError`."""
        import pyarrow as pa

        from engine import inspect
        from engine.text import as_text

        # Python's own types would round or refuse some times and nested values; the engine's text is exact.
        native = (pa.types.is_integer, pa.types.is_float64, pa.types.is_decimal, pa.types.is_boolean)
        with inspect.written_rows(self._endpoint(), self.table) as batches:
            yield batches.schema.names
            for batch in batches:
                for start in range(0, len(batch), _ROWS_AT_A_TIME):
                    some = batch.slice(start, _ROWS_AT_A_TIME).columns
                    columns = (each if any(test(each.type) for test in native) else as_text(each) for each in some)
                    yield from zip(*(column.to_pylist() for column in columns), strict=True)

    def _endpoint(self) -> Endpoint:
        return ConnectionPoint.objects.get(name=self.point).endpoint()


def targets_of(task: Task) -> list[Target]:
    """Raises `Refused`."""
    found: dict[tuple[str, str], Target] = {}
    for job, stream in streams_of(task):
        if stream.moved:
            place = job.work.output.endpoint.name, job.work.output.table
            target = found.setdefault(place, Target(stream.pk, *place, stream.moved))
            target.written = max(target.written, stream.moved)
            target.jobs.append(job.name)
    return list(found.values())
