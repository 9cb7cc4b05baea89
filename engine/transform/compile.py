"""Turns steps into SQL, one CTE or a few for each.

Where the source delivers deletes, no step drops a row: one that it would drop becomes a delete, since an earlier
version of it may be in the target.
"""

from collections.abc import Callable, Sequence

from engine import marks
from engine.errors import LoadError
from engine.names import match_name
from engine.quoting import quote
from engine.transform import combine
from engine.transform.chain import Chain, Relation, listed, require_distinct
from engine.transform.feed import ORDER
from engine.transform.parse import Parsed, expression, ordering, parts, statement
from engine.transform.rules import check_deletes
from engine.transform.steps import INPUT, Aggregate, Deduplicate, Step, blaming
from engine.transform.versions import FILE_ORDER, Upsert, with_file_order, with_one_version

_VOLATILE = {"error", "gen_random_uuid", "random", "setseed", "uuid", "uuidv4", "uuidv7"}
# Computed types that have no plain Arrow form, or none that a target takes.
_STORED_AS = {"hugeint": "BIGINT", "uhugeint": "BIGINT", "bignum": "VARCHAR", "enum": "VARCHAR", "bit": "VARCHAR"}
_STORED_AS |= {"interval": "VARCHAR", "time with time zone": "VARCHAR"}


class Compiler:
    def __init__(self, chain: Chain, aliases: Sequence[str], source: Callable[[str], Relation], upsert: Upsert) -> None:
        self._aliases = {alias.casefold() for alias in aliases}
        self._chain = chain
        self._source = source
        self._upsert = upsert
        self._sorted = False
        # The SQL step after which the order of arrival is unknown, or 0.
        self._lost_at = 0

    def compile(self, rows: Relation, steps: Sequence[Step], *, ordered: bool) -> tuple[str, Relation]:
        """The query, and the relation whose columns it gives, less their numbering."""
        for self._chain.step, step in enumerate(steps, 1):
            with blaming(self._chain.step, step):
                if rows.has_deletes:
                    check_deletes(step, parts(step))
                rows = self._step(rows, step, is_last=self._chain.step == len(steps))
        key = [found for name in self._upsert.key if (found := match_name(name, rows.visible))]
        if self._lost_at and key and len(key) == len(self._upsert.key):
            rows = with_one_version(self._chain, rows, key, self._lost_at)
        columns = [
            f"CAST({quote(name)} AS {_STORED_AS[kind.id]}) AS {quote(name)}"
            if kind.id in _STORED_AS and not (kind.id == "interval" and rows.origins[name])
            else quote(name)
            for name, kind in rows.types.items()
            if name not in (ORDER, FILE_ORDER)
        ]
        order = f" ORDER BY {ORDER}" if rows.shuffled and (ordered or self._sorted) else ""
        if FILE_ORDER in rows.types:
            order = f" ORDER BY {FILE_ORDER}, {ORDER}"
        return self._chain.query(f"SELECT {', '.join(columns)} FROM {rows.name}{order}"), rows

    def _step(self, rows: Relation, step: Step, *, is_last: bool) -> Relation:
        chain = self._chain
        makers: dict[str, Callable[..., Relation]] = {
            "filter": self._filter,
            "derive": self._derive,
            "select": self._select,
            "rename": self._rename,
            "lookup": lambda rows, how: combine.lookup(chain, rows, self._source(how.source), how),
            "join": lambda rows, how: combine.join(chain, rows, self._source(how.source), how),
            "union": lambda rows, name: combine.union(chain, rows, self._source(name)),
            "aggregate": self._aggregate,
            "deduplicate": self._deduplicate,
            "sort": lambda rows, terms: self._sort(rows, terms, is_last=is_last),
            "sql": self._sql,
        }
        return makers[step.kind](rows, getattr(step, step.kind))

    def _filter(self, rows: Relation, text: str) -> Relation:
        condition = expression(text)
        if condition.has_window:
            return self._chain.then(self._shuffled(rows), f"FROM {self._in_order(rows).name} QUALIFY {condition.sql}")
        if not rows.has_deletes:
            return self._chain.then(rows, f"FROM {rows.name} WHERE {condition.sql}")
        gone = f"CASE WHEN {marks.DELETED} THEN true WHEN {condition.sql} THEN false ELSE true END"
        return self._chain.then(rows, f"SELECT * REPLACE ({gone} AS {marks.DELETED}) FROM {rows.name}")

    def _derive(self, rows: Relation, columns: dict[str, str]) -> Relation:
        for wanted, text in columns.items():
            parsed, existing = expression(text), match_name(wanted, rows.visible)
            value, name = parsed.sql, existing or wanted
            if parsed.aggregates:
                raise LoadError(f"“{wanted}” totals several rows. Use an aggregate step, or add OVER (…).")
            if parsed.has_window:
                rows = self._shuffled(self._in_order(rows))
            if rows.has_deletes and not parsed.functions & _VOLATILE:
                value = f"CASE WHEN {marks.DELETED} THEN TRY({value}) ELSE {value} END"
            item = f"{value} AS {quote(name)}"
            select = f"SELECT * REPLACE ({item})" if existing else f"SELECT *, {item}"
            copied = parsed.tree["class"] == "COLUMN_REF" and match_name(parsed.tree["column_names"][0], rows.visible)
            origin = rows.origins[copied] if copied and len(parsed.tree["column_names"]) == 1 else None
            rows = self._chain.add(f"{select} FROM {rows.name}", {**rows.origins, name: origin}, shuffled=rows.shuffled)
        return rows

    def _select(self, rows: Relation, names: Sequence[str]) -> Relation:
        kept = dict.fromkeys([*map(rows.column, names), *rows.travelling])
        return self._chain.then(rows, f"SELECT {listed(kept)} FROM {rows.name}")

    def _rename(self, rows: Relation, renames: dict[str, str]) -> Relation:
        names = {name: name for name in rows.types} | {rows.column(old): new for old, new in renames.items()}
        require_distinct(list(names.values()))
        items = ", ".join(f"{quote(old)} AS {quote(new)}" for old, new in names.items())
        origins = {new: rows.origins[old] for old, new in names.items()}
        return self._chain.add(f"SELECT {items} FROM {rows.name}", origins, shuffled=rows.shuffled)

    def _aggregate(self, rows: Relation, how: Aggregate) -> Relation:
        by = [rows.column(name) for name in how.by]
        require_distinct([*by, *how.columns])
        totals = [f"{expression(text).in_order_of(ORDER)} AS {quote(name)}" for name, text in how.columns.items()]
        items = ", ".join([*map(quote, by), *totals, f"max({ORDER}) AS {ORDER}"])
        self._sorted = False
        select = f"SELECT {items} FROM {rows.name} GROUP BY {listed(by) or '()'}"
        return self._chain.add(select, {name: rows.origins[name] for name in by}, shuffled=True)

    def _deduplicate(self, rows: Relation, how: Deduplicate) -> Relation:
        keys = [rows.column(name) for name in how.keys] or rows.own
        if self._lost_at and how.keys and not (how.order_by or self._sorted):
            rows = with_one_version(self._chain, rows, keys, self._lost_at)
        last = how.keep == "last"
        terms = [_reversed(term) if last else _term(term) for term in how.order_by]
        order = ", ".join([*terms, f"{ORDER} DESC" if last else ORDER])
        select = f"FROM {rows.name} QUALIFY row_number() OVER (PARTITION BY {listed(keys)} ORDER BY {order}) = 1"
        return self._chain.then(self._shuffled(rows), select)

    def _sort(self, rows: Relation, terms: Sequence[str], *, is_last: bool) -> Relation:
        self._sorted = True
        if self._upsert.by_file:
            rows = with_file_order(self._chain, rows)
        order = ", ".join([*map(_term, terms), ORDER])
        rows = self._chain.add(f"FROM {rows.name} ORDER BY {order}", rows.origins)
        return rows if is_last and not self._upsert.key else self._numbered(rows)

    def _sql(self, rows: Relation, text: str) -> Relation:
        query = statement(text)
        if self._upsert.by_file and query.is_ordered and query.carries(FILE_ORDER):
            rows = with_file_order(self._chain, rows)
        if rows.shuffled and not query.is_row_wise and (self._sorted or not query.totals or query.minds_order):
            rows = self._in_order(rows)
        # Columns that only travel are kept from a query whose result they could change.
        passed = [name for name in rows.travelling if not query.merges or name in query.names]
        live = f" WHERE NOT {marks.DELETED}" if rows.has_deletes else ""
        tables = {INPUT: f"SELECT {listed([*rows.own, *passed])} FROM {rows.name}{live}"}
        for name in sorted(self._aliases & set(query.tables) - {INPUT}):
            other = self._source(name)
            tables[name] = f"SELECT {listed(other.own)} FROM {other.name}"
        ctes = ", ".join(
            f"{quote(name)} AS {'MATERIALIZED ' if query.tables.count(name) > 1 else ''}({select})"
            for name, select in tables.items()
        )
        origins = {after: field for name, field in rows.origins.items() if (after := query.passes_as(name))}
        origins |= {name: rows.origins[name] for name in passed}
        carried = [name for name in passed if query.carries(name) and query.name_after(name) != name]
        breaks_ties = query.is_ordered and query.carries(ORDER)
        sql = query.extended(carried, ORDER if breaks_ties else None) if carried or breaks_ties else query.sql
        result = self._chain.add(f"WITH {ctes} FROM ({sql})", origins, shuffled=rows.shuffled or not query.is_simple)
        if not result.own:
            raise LoadError("The query gives no columns.")
        if reserved := set(result.travelling) - {*passed, marks.SOURCE_FILE}:
            raise LoadError(f"“{min(reserved)}” is a name that LoaderUI keeps for itself. Give the column another.")
        if not (breaks_ties if query.is_ordered else ORDER in result.types or query.keeps_order):
            self._lost_at = self._chain.step
        if query.is_ordered or ORDER not in result.types:
            self._sorted = query.is_ordered
            result = self._numbered(result)
        return self._with_deletes(rows, result, query) if rows.has_deletes else result

    def _with_deletes(self, rows: Relation, result: Relation, query: Parsed) -> Relation:
        self._chain.share(rows)
        self._chain.share(result)
        kept = {after: name for name in rows.own if (after := query.passes_as(name))}
        kept |= {name: name for name in result.travelling if name != marks.DELETED}
        items = ", ".join(f"{quote(old)} AS {quote(new)}" for new, old in kept.items())
        gone = f"SELECT {items}, true AS {marks.DELETED} FROM {rows.name} ANTI JOIN {result.name} USING ({ORDER})"
        return self._chain.add(f"FROM {result.name} UNION ALL BY NAME {gone}", result.origins, shuffled=True)

    def _numbered(self, rows: Relation) -> Relation:
        columns = listed(name for name in rows.types if name != ORDER)
        return self._chain.add(f"SELECT {columns}, row_number() OVER () AS {ORDER} FROM {rows.name}", rows.origins)

    def _in_order(self, rows: Relation) -> Relation:
        return self._chain.add(f"FROM {rows.name} ORDER BY {ORDER}", rows.origins) if rows.shuffled else rows

    @staticmethod
    def _shuffled(rows: Relation) -> Relation:
        return Relation(rows.name, rows.types, rows.origins, shuffled=True)


def _term(text: str) -> str:
    parsed, direction = ordering(text)
    return parsed.sql + direction


def _reversed(text: str) -> str:
    """A NULL still loses, unless the term says where NULLs go."""
    parsed, direction = ordering(text)
    words = direction.lower().split()
    return f"{parsed.sql} {'ASC' if 'desc' in words else 'DESC'} NULLS {'FIRST' if 'last' in words else 'LAST'}"
