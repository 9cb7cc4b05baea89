"""A query that grows by one CTE at a time, and knows its columns after each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from engine import marks
from engine.errors import LoadError
from engine.names import match_name
from engine.quoting import quote
from engine.transform.decimals import exact
from engine.transform.duck import Connection, explain
from engine.transform.steps import HIDDEN

type Origins = Mapping[str, pa.Field | None]


@dataclass(frozen=True)
class Relation:
    """`origins` has the Arrow field of each column that has only passed through.

    Every relation numbers its rows in the column `feed.ORDER`. Unless `shuffled`, they also come in that order.
    """

    name: str
    types: dict[str, DuckDBPyType]
    origins: Origins
    shuffled: bool = False

    @property
    def visible(self) -> list[str]:
        return [name for name in self.types if not name.startswith(HIDDEN)]

    @property
    def own(self) -> list[str]:
        return marks.others(self.visible)

    @property
    def travelling(self) -> list[str]:
        return [name for name in self.types if name.startswith(HIDDEN) or name in marks.ALL]

    @property
    def has_deletes(self) -> bool:
        return marks.DELETED in self.types

    def column(self, wanted: str, of: str = "") -> str:
        if (found := match_name(wanted, self.visible)) is None:
            where = f" in “{of}”" if of else ""
            raise LoadError(f"There is no column “{wanted}”{where}. The columns are: {', '.join(self.own)}.")
        return found


class Chain:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # The number of the step that is being added, or 0.
        self.step = 0
        self._ctes: list[tuple[str, str, int]] = []
        self._shared: set[str] = set()
        self._stand_ins: dict[str, str] = {}

    def add(self, select: str, origins: Origins, *, shuffled: bool = False) -> Relation:
        preamble = self._preamble(select)
        types = self._bind(f"{preamble}FROM ({select})")
        if self.step and (widened := exact(self.connection, preamble, select)) != select:
            select, types = widened, self._bind(f"{preamble}FROM ({widened})")
        name = f"{HIDDEN}{len(self._ctes)}_rows"
        self._ctes.append((name, select, self.step))
        nulls = ", ".join(f"CAST(NULL AS {kind}) AS {quote(column)}" for column, kind in types.items())
        self._stand_ins[name] = f"{name} AS (SELECT {nulls})"
        return Relation(name, types, {column: origins.get(column) for column in types}, shuffled)

    def then(self, rows: Relation, select: str) -> Relation:
        """Adds a SELECT that keeps the order and the types of `rows`."""
        return self.add(select, rows.origins, shuffled=rows.shuffled)

    def _preamble(self, select: str) -> str:
        """A step is checked against rows of NULLs, since DuckDB cannot show a plan that reads a stream."""
        used = [stand_in for name, stand_in in self._stand_ins.items() if name in select]
        return f"WITH {', '.join(used)} " if used else ""

    def _bind(self, query: str) -> dict[str, DuckDBPyType]:
        try:
            bound = self.connection.sql(query)
        except duckdb.Error as error:
            raise LoadError(explain(error)[0]) from None
        # DuckDB renames the second of two columns of one name.
        for name in bound.columns:
            twin = match_name(name.removesuffix("_1"), bound.columns) if name.endswith("_1") else None
            if twin and name.replace('"', '""').casefold() not in query.casefold():
                require_distinct([twin, twin])
        return dict(zip(bound.columns, bound.types, strict=True))

    def share(self, rows: Relation) -> None:
        """A source can be scanned only once, so what is read twice is kept."""
        self._shared.add(rows.name)

    def query(self, select: str) -> str:
        return f"WITH {''.join(self._definitions())}{HIDDEN}end AS (SELECT 1)\n{select}"

    def step_at(self, position: int) -> int:
        """The step whose SQL holds this byte of the query, or 0."""
        end = len("WITH ")
        for definition, (_, _, step) in zip(self._definitions(), self._ctes, strict=True):
            end += len(definition.encode())
            if position < end:
                return step
        return 0

    def _definitions(self) -> list[str]:
        return [
            f"{name} AS {'MATERIALIZED ' if name in self._shared else ''}({select}),\n"
            for name, select, _ in self._ctes
        ]


def listed(names: Iterable[str], table: str = "") -> str:
    return ", ".join(f"{table}.{quote(name)}" if table else quote(name) for name in names)


def require_distinct(names: list[str]) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:
            raise LoadError(f"Two columns would be called “{name}”. Rename one, or leave it out.")
        seen.add(name.casefold())
