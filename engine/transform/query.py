"""Runs a mapping's steps as one DuckDB query, from Arrow streams to an Arrow stream."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial

import duckdb
import pyarrow as pa

from engine.errors import LoadError
from engine.names import match_name
from engine.plan import Parameter
from engine.quoting import quote
from engine.transform.chain import Chain, Relation, listed
from engine.transform.compile import Compiler
from engine.transform.duck import explain, locked
from engine.transform.feed import ORDER, Feed, restore
from engine.transform.lineage import sql_of
from engine.transform.rules import check_names
from engine.transform.steps import HIDDEN, INPUT, Step, StepError, blaming
from engine.transform.versions import Upsert

type Opener = Callable[[], AbstractContextManager[pa.RecordBatchReader]]

_BATCH_ROWS = 65_536
_FAILURES = (duckdb.Error, OSError, pa.ArrowException)


@contextmanager
def transform(
    rows: pa.RecordBatchReader,
    others: Mapping[str, Opener],
    steps: Sequence[Step],
    parameters: Mapping[str, Parameter],
    *,
    scratch: str,
    compute_units: int = 1,
    alias: str = INPUT,
    ordered: bool = True,
    upsert: Upsert | None = None,
) -> Iterator[pa.RecordBatchReader]:
    """When the result has ended, so have `rows`, whose own errors come out as they are.

    Without `ordered`, the rows come in any order unless a step sorts them, which saves a sort after a join.
    """
    if not steps or not rows.schema.names:
        yield rows
        return
    with ExitStack() as stack:
        query = _Query(stack, steps, parameters, scratch, compute_units)
        yield query.start({**others, alias: partial(_given, rows)}, alias, ordered=ordered, upsert=upsert)


@contextmanager
def _given(rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatchReader]:
    yield rows


class _Query:
    def __init__(
        self, stack: ExitStack, steps: Sequence[Step], parameters: Mapping[str, Parameter], scratch: str, units: int
    ) -> None:
        self._steps, self._parameters, self._scratch = steps, parameters, scratch
        # Sources close after the connection that reads them.
        self._opened = stack.enter_context(ExitStack())
        # DuckDB cannot know the size of a stream. Left alone, each join holds the other source and streams the first.
        kept_as_written = "build_side_probe_side" + ("" if any(step.sql for step in steps) else ",join_order")
        connection = locked(scratch, units, errors_as_json="true", disabled_optimizers=kept_as_written)
        self._chain = Chain(stack.enter_context(connection))
        self._feeds: dict[str, Feed] = {}
        self._relations: dict[str, Relation] = {}

    def start(
        self, sources: Mapping[str, Opener], alias: str, *, ordered: bool = True, upsert: Upsert | None = None
    ) -> pa.RecordBatchReader:
        self._sources, self._alias = sources, alias
        for number, (step, parsed) in enumerate(zip(self._steps, sql_of(self._steps), strict=True), 1):
            with blaming(number, step):
                check_names(step, parsed, sources, self._parameters)
        for name, parameter in self._parameters.items():
            self._chain.connection.execute(f"SET VARIABLE {quote(name)} = ?", [parameter.value])
        rows = self._open(alias)
        for name in self._other_sources():
            self._open(name)
        compiler = Compiler(self._chain, list(sources), self._other, upsert or Upsert())
        sql, result = compiler.compile(rows, self._steps, ordered=ordered)
        with self._explaining():
            reader = self._chain.connection.sql(sql).to_arrow_reader(_BATCH_ROWS)
        fields = [(result.origins[f.name] or f).with_name(f.name).with_nullable(True) for f in reader.schema]
        return pa.RecordBatchReader.from_batches(pa.schema(fields), self._batches(reader, pa.schema(fields)))

    def _other_sources(self) -> list[str]:
        """Those that the steps read, once for each reading."""
        named = [step.source for step in self._steps if step.source]
        for step, parsed in zip(self._steps, sql_of(self._steps), strict=True):
            named += sorted(set(parsed[0].tables) - {INPUT}) if step.sql else []
        return [found for name in named if (found := match_name(name, self._sources))]

    def _open(self, alias: str) -> Relation:
        if alias in self._relations:
            self._chain.share(self._relations[alias])
            return self._relations[alias]
        rows = self._opened.enter_context(self._sources[alias]())
        if not rows.schema.names:
            raise LoadError(f"The source “{alias}” has nothing to read, so its columns are unknown.")
        feed = self._feeds[alias] = self._opened.enter_context(closing(Feed(rows)))
        name = f"{HIDDEN}source_{len(self._feeds)}"
        self._chain.connection.register(name, feed.stream())
        select = f"SELECT {listed([*rows.schema.names, ORDER])} FROM {name}"
        self._relations[alias] = self._chain.add(select, {field.name: field for field in feed.fields})
        return self._relations[alias]

    def _other(self, name: str) -> Relation:
        rows = self._relations[match_name(name, self._sources) or name]
        if rows.has_deletes:
            raise LoadError(
                f"“{name}” delivers changes, not its rows. Add it again as another source to read it whole."
            )
        return rows

    def _batches(self, reader: pa.RecordBatchReader, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with self._explaining():
            for batch in reader:
                yield pa.record_batch(list(map(restore, batch.columns, schema.types, strict=True)), schema=schema)
        # A LIMIT, or a condition that is never true, ends the query before its sources.
        for feed in self._feeds.values():
            feed.drain()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            for feed in self._feeds.values():
                if feed.error:
                    raise feed.error from None
            raise self._blame(*explain(error)) from None

    def _blame(self, reason: str, position: int | None) -> LoadError:
        if reason == "Interrupted!":
            return LoadError("The steps take too long for a preview. A run has no such limit.")
        if own := re.match(r"Step (\d+) \(\w+\): ", reason):
            number, reason = int(own[1]), reason[own.end() :]
        else:
            number = (self._chain.step_at(position) if position else 0) or self._first_to_fail(reason)
        if not 0 < number <= len(self._steps):
            return LoadError(f"The steps failed: {reason}")
        return StepError(number, self._steps[number - 1], reason)

    def _first_to_fail(self, reason: str) -> int:
        """DuckDB does not say where an overflow happened, so ever more steps run on the rows that it read last."""
        computing = [n for n, parsed in enumerate(sql_of(self._steps), 1) if parsed]
        for number in computing[:-1]:
            with ExitStack() as stack:
                again = _Replay(stack, self._steps[:number], self._parameters, self._scratch, 1)
                sources = {name: partial(_given, feed.recent()) for name, feed in self._feeds.items()}
                try:
                    again.start(sources, self._alias, ordered=False).read_all()
                except LoadError:
                    return number
        return computing[-1] if computing and "more memory" not in reason else 0


class _Replay(_Query):
    def _blame(self, reason: str, position: int | None) -> LoadError:
        return LoadError(reason)
