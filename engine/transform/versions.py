"""Keeps "the last version of a key wins" true across steps that reorder rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine import marks
from engine.quoting import literal, quote
from engine.transform.chain import Chain, Relation, listed
from engine.transform.feed import ORDER
from engine.transform.steps import HIDDEN

FILE_ORDER = f"{HIDDEN}file_order"


@dataclass(frozen=True)
class Upsert:
    """With `by_file`, a later file wins however the steps sort, as it would in a run of its own."""

    key: tuple[str, ...] = ()
    by_file: bool = False


def with_file_order(chain: Chain, rows: Relation) -> Relation:
    if FILE_ORDER in rows.types or marks.SOURCE_FILE not in rows.types:
        return rows
    first_row = f"min({ORDER}) OVER (PARTITION BY {marks.SOURCE_FILE})"
    return chain.add(f"SELECT *, {first_row} AS {FILE_ORDER} FROM {rows.name}", rows.origins, shuffled=True)


def with_one_version(chain: Chain, rows: Relation, key: Sequence[str], step: int) -> Relation:
    """Fails on a key whose rows differ, since the SQL step with this number has lost their order."""
    digest, window = f"hash({listed(rows.own)})", f"(PARTITION BY {listed(key)})"
    said = ", ', ', ".join(f"{literal(name + ' = ')}, {quote(name)}" for name in key)
    reason = (
        f"concat('Step {step} (sql): Different rows have ', {said}, ', and after this query it is unknown which came "
        "last. Put a deduplicate step before it, or one with order_by after it.')"
    )
    differ = f"min({digest}) OVER {window} <> max({digest}) OVER {window}"
    select = f"FROM {rows.name} QUALIFY CASE WHEN {differ} THEN error({reason}) ELSE true END"
    return chain.add(select, rows.origins, shuffled=True)
