"""What becomes of columns on their way through the steps, told without reading a row."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine import marks
from engine.transform.steps import Step, blaming

if TYPE_CHECKING:
    from engine.transform.parse import Parsed

type Key = tuple[str, ...]


def sql_of(steps: Sequence[Step]) -> list[list[Parsed]]:
    """The parsed SQL of each step."""
    if not steps:
        return []
    # DuckDB is slow to import, and most jobs have no steps.
    from engine.transform.parse import parts

    found = []
    for number, step in enumerate(steps, 1):
        with blaming(number, step):
            found.append(parts(step))
    return found


def key_after(steps: Sequence[Step], key: Key) -> Key | None:
    """The columns that identify a row after the steps, given those that do before them.

    An aggregate or a deduplicate puts its own keys in their place. Empty means that there is no key and never was.
    None means that a step lost it: it dropped one of the columns, or may give several rows for one key.
    """
    after: Key | None = key
    for step, parsed in zip(steps, sql_of(steps), strict=True):
        if step.aggregate:
            after = step.aggregate.by or (None if after else after)
        elif step.deduplicate and step.deduplicate.keys:
            after = step.deduplicate.keys
        elif after:
            multiplies = step.join or step.union or any(part.multiplies for part in parsed)
            names = [name_after(step, parsed, name) for name in after]
            after = None if multiplies or None in names else tuple(filter(None, names))
    return after


def name_after(step: Step, parsed: list[Parsed], column: str) -> str | None:
    if step.rename:
        return next((new for old, new in step.rename.items() if old.casefold() == column.casefold()), column)
    if step.sql:
        return parsed[0].name_after(column)
    if step.select and column in marks.ALL:
        return column
    kept = step.aggregate.by if step.aggregate else step.select
    return column if kept is None or column.casefold() in map(str.casefold, kept) else None


def keeps_source_file(steps: Sequence[Step]) -> bool:
    """Whether rows can still be told apart by their file at the end, so that a file's rows can be replaced."""
    return all(_keeps_source_file(step, parsed) for step, parsed in zip(steps, sql_of(steps), strict=True))


def _keeps_source_file(step: Step, parsed: list[Parsed]) -> bool:
    if step.sql:
        query = parsed[0]
        if query.merges and marks.SOURCE_FILE not in query.names:
            return False
        if query.carries(marks.SOURCE_FILE):
            return True
        if query.input_name is None:
            return query.passes_by_name(marks.SOURCE_FILE)
    return name_after(step, parsed, marks.SOURCE_FILE) == marks.SOURCE_FILE


def columns_used(steps: Sequence[Step], aliases: Sequence[str]) -> dict[str, frozenset[str] | None]:
    """For each source (the first comes first), names in lower case outside which no column matters; None for all.

    The names may include some that the source does not have.
    """
    used: dict[str, frozenset[str] | None] = {alias.casefold(): frozenset() for alias in aliases}
    needed: frozenset[str] | None = None

    def use(alias: str, names: frozenset[str] | None) -> None:
        before = used.get(alias.casefold())
        used[alias.casefold()] = None if before is None or names is None else before | names

    for step, parsed in reversed(list(zip(steps, sql_of(steps), strict=True))):
        if match := step.lookup or step.join:
            prefix = match.prefix.casefold()
            taken = _lower(match.columns) or (needed and frozenset(name.removeprefix(prefix) for name in needed))
            use(match.source, None if taken is None else taken | _lower(tuple(match.keys.values())))
        elif step.union:
            use(step.union, needed)
        needed = _needed_before(step, parsed, needed)
        for table in parsed[0].tables if step.sql else ():
            use(table, needed)
    use(aliases[0], needed)
    return {alias: used[alias.casefold()] for alias in aliases}


def _needed_before(step: Step, parsed: list[Parsed], after: frozenset[str] | None) -> frozenset[str] | None:
    match = step.lookup or step.join
    named = [
        *(name for part in parsed for name in part.names),
        *(step.select or step.rename or ()),
        *(match.keys if match else ()),
        *(step.aggregate.by if step.aggregate else ()),
        *(step.deduplicate.keys if step.deduplicate else ()),
    ]
    if any(part.takes_unnamed_columns for part in parsed) or (step.deduplicate and not step.deduplicate.keys):
        return None
    if step.select or step.aggregate or step.sql:
        return _lower(named)
    return None if after is None else after | _lower(named)


def _lower(names: Sequence[str]) -> frozenset[str]:
    return frozenset(map(str.casefold, names))
