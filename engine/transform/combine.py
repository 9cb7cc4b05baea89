"""The steps that bring in another source: lookup, join and union."""

from duckdb.sqltypes import DuckDBPyType

from engine import marks
from engine.errors import LoadError
from engine.names import match_name
from engine.quoting import literal, quote
from engine.transform.chain import Chain, Relation, listed
from engine.transform.feed import ORDER
from engine.transform.steps import HIDDEN, Join, Lookup

_MATCHES = f"{HIDDEN}matches"
# Above the number of any row.
_AFTER_ALL = 1 << 56


def lookup(chain: Chain, rows: Relation, other: Relation, step: Lookup) -> Relation:
    keys, added = _keys(rows, other, step), _added(rows, other, step)
    values = [f"first({quote(name)}) AS {quote(name)}" for name in added.values() if name not in keys.values()]
    by = listed(dict.fromkeys(keys.values()))
    once = f"SELECT {', '.join([by, *values])}, count(*) AS {_MATCHES} FROM {other.name} GROUP BY {by}"
    said = ", ', ', ".join(f"{literal(name + ' = ')}, a.{quote(name)}" for name in keys)
    twice = (
        f"concat('Step {chain.step} (lookup): ', b.{_MATCHES}, {literal(f' rows of “{step.source}” match ')}, {said}, "
        "'. A lookup needs at most one. Add a key, or use a join.')"
    )
    select = (
        f"SELECT {', '.join(['a.*', *_taken(added)])} FROM {rows.name} a LEFT JOIN ({once}) b ON {_on(rows, keys)} "
        f"WHERE CASE WHEN b.{_MATCHES} > 1 THEN error({twice}) ELSE true END"
    )
    return chain.add(select, {**rows.origins, **{new: other.origins[old] for new, old in added.items()}}, shuffled=True)


def join(chain: Chain, rows: Relation, other: Relation, step: Join) -> Relation:
    keys, added = _keys(rows, other, step), _added(rows, other, step)
    origins = {**rows.origins, **{new: other.origins[old] for new, old in added.items()}}
    columns, kind = {name: f"a.{quote(name)}" for name in rows.types}, step.type
    if kind in ("right", "full"):
        columns[ORDER] = f"coalesce(a.{ORDER}, {_AFTER_ALL * chain.step} + b.{ORDER})"
        for ours, theirs in keys.items():
            columns[ours] = f"coalesce(a.{quote(ours)}, b.{quote(theirs)})"
            origins[ours] = rows.origins[ours] if rows.types[ours] == other.types[theirs] else None
    elif kind == "inner" and rows.has_deletes:
        # A row that has lost its match must leave the target.
        columns[marks.DELETED], kind = f"a.{marks.DELETED} OR b.{ORDER} IS NULL", "left"
    items = [*(f"{value} AS {quote(name)}" for name, value in columns.items()), *_taken(added)]
    select = f"SELECT {', '.join(items)} FROM {rows.name} a {kind} JOIN {other.name} b ON {_on(rows, keys)}"
    return chain.add(select, origins, shuffled=True)


def union(chain: Chain, rows: Relation, other: Relation) -> Relation:
    origins, items = dict(rows.origins), []
    for name in other.visible:
        ours = match_name(name, rows.visible)
        if ours:
            families = {_family(rows.types[ours]), _family(other.types[name])} - {None, "text"}
            if len(families) > 1:
                raise LoadError(
                    f"“{ours}” is {rows.types[ours]} here and {other.types[name]} in the other source, so values "
                    "could change. Cast it in a derive step first."
                )
            origins[ours] = rows.origins[ours] if rows.types[ours] == other.types[name] else None
        elif name not in marks.ALL:
            origins[name] = other.origins[name]
        else:
            continue
        items.append(f"{quote(name)} AS {quote(ours or name)}")
    items.append(f"{_AFTER_ALL * chain.step} + {ORDER} AS {ORDER}")
    if rows.has_deletes:
        items.append(f"false AS {marks.DELETED}")
    ours_cast, theirs_cast = _same_places(rows, other)
    select = f"SELECT *{ours_cast} FROM {rows.name} UNION ALL BY NAME SELECT {', '.join(items)} FROM "
    return chain.add(f"{select}(SELECT *{theirs_cast} FROM {other.name})", origins, shuffled=rows.shuffled)


def _same_places(rows: Relation, other: Relation) -> tuple[str, str]:
    """REPLACE clauses that give both sides of each number column the longer scale, which DuckDB might cut."""
    casts: tuple[list[str], list[str]] = ([], [])
    for theirs in other.own:
        ours = match_name(theirs, rows.own)
        kinds = [rows.types[ours], other.types[theirs]] if ours else []
        places = [int(str(dict(kind.children)["scale"])) for kind in kinds if kind.id == "decimal"]
        if ours and places and kinds[0] != kinds[1] and {_family(kind) for kind in kinds} == {"number"}:
            for side, name in zip(casts, (ours, theirs), strict=True):
                side.append(f"CAST({quote(name)} AS DECIMAL(38, {max(places)})) AS {quote(name)}")
    return (f" REPLACE ({', '.join(casts[0])})", f" REPLACE ({', '.join(casts[1])})") if casts[0] else ("", "")


def _keys(rows: Relation, other: Relation, step: Lookup) -> dict[str, str]:
    keys = {rows.column(ours): other.column(theirs, step.source) for ours, theirs in step.keys.items()}
    for ours, theirs in keys.items():
        # DuckDB would cast, and so take '007' and '7' for the same key.
        families = {_family(rows.types[ours]), _family(other.types[theirs])} - {None}
        if len(families) > 1 and families != {"number", "float"}:
            raise LoadError(
                f"“{ours}” is {rows.types[ours]}, but “{theirs}” in “{step.source}” is {other.types[theirs]}. "
                f"Derive a key of that type first: cast({quote(ours)} as {other.types[theirs]})."
            )
    return keys


def _added(rows: Relation, other: Relation, step: Lookup) -> dict[str, str]:
    """The new name: the source's column."""
    keys = {other.column(name, step.source) for name in step.keys.values()}
    names = [other.column(name, step.source) for name in step.columns] or [n for n in other.own if n not in keys]
    for name in names:
        if match_name(step.prefix + name, [*rows.types, *marks.ALL]):
            raise LoadError(f"The rows already have a column “{step.prefix}{name}”. Set a prefix, or leave it out.")
    return {step.prefix + name: name for name in names}


def _taken(added: dict[str, str]) -> list[str]:
    return [f"b.{quote(old)} AS {quote(new)}" for new, old in added.items()]


def _on(rows: Relation, keys: dict[str, str]) -> str:
    def ours(name: str) -> str:
        column = f"a.{quote(name)}"
        return f"CASE WHEN NOT a.{marks.DELETED} THEN {column} END" if rows.has_deletes else column

    return " AND ".join(f"{ours(name)} = b.{quote(theirs)}" for name, theirs in keys.items())


def _family(kind: DuckDBPyType) -> str | None:
    """Types of one family compare and mix without changing a value."""
    name = kind.id
    if "null" in name.lower():
        return None
    if name == "decimal" or name.endswith(("int", "integer")):
        return "number"
    if name == "date" or name.startswith("timestamp"):
        return "instant" if "zone" in name or "tz" in name else "time"
    return {"varchar": "text", "enum": "text", "uuid": "text", "double": "float"}.get(name, name)
