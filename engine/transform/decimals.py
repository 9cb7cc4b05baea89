"""Stops DuckDB from rounding decimals that nobody asked it to round.

Where CASE, coalesce, greatest or UNION meet two decimals whose digits together pass 38, DuckDB keeps the whole digits
and drops places. Wide decimals are the rule here, so the other operands are cast to the longer scale instead: a value
that is then too large fails, and none changes.
"""

import json

from engine.errors import LoadError
from engine.transform.duck import Connection, literal
from engine.transform.parse import Node, walk

_ROUNDS = 20
_ROUNDING = "Decimals with different numbers of places meet here and would be rounded. Cast them to one type."


def exact(connection: Connection, sql: str) -> str:
    """The query, with the casts that it needs."""
    for _ in range(_ROUNDS):
        widened = _widen(sql.encode(), _plan(connection, sql)).decode()
        if widened == sql:
            return sql
        sql = widened
    raise LoadError(_ROUNDING)


def _plan(connection: Connection, sql: str) -> Node:
    query = f"SELECT json_serialize_plan({literal(sql)}, skip_null := true, skip_empty := true, optimize := false)"
    plan: Node = json.loads(connection.sql(query).fetchall()[0][0])
    if plan["error"]:
        raise LoadError(plan["error_message"])
    return plan


def _widen(sql: bytes, plan: Node) -> bytes:
    casts: dict[tuple[int, int], int] = {}
    for node in walk(plan):
        operands = _operands(node)
        wanted = max(map(_places_before_rounding, operands), default=0)
        if not wanted:
            continue
        spans = [
            _span(each, sql) for each in operands if _places(each) is not None and not _places_before_rounding(each)
        ]
        if "expression_class" not in node or not any(spans):
            raise LoadError(_ROUNDING)
        casts.update({span: wanted for span in spans if span})
    edits = [(end, 0, f" AS DECIMAL(38, {places}))") for (_, end), places in casts.items()]
    for position, _, text in sorted([*edits, *((start, 1, "CAST(") for start, _ in casts)], reverse=True):
        sql = sql[:position] + text.encode() + sql[position:]
    return sql


def _operands(node: Node) -> list[Node]:
    if node.get("expression_class") == "BOUND_CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    return [each for each in (*node.get("children", ()), *node.get("expressions", ())) if "expression_class" in each]


def _places(node: Node) -> int | None:
    kind = node.get("return_type") or node.get("value", {}).get("type", {})
    return int(kind["type_info"].get("scale", 0)) if kind.get("id") == "DECIMAL" else None


def _places_before_rounding(node: Node) -> int:
    """0 unless the node is a cast that drops places, and that DuckDB added: it then lies where its operand does."""
    if node["type"] != "OPERATOR_CAST":
        return 0
    operand = node["children"][0]
    before, after = _places(operand), _places(node)
    implied = all(node[key] == operand[key] for key in ("query_location", "query_location_length"))
    return before if implied and before is not None and after is not None and before > after else 0


def _span(node: Node, sql: bytes) -> tuple[int, int] | None:
    start, length = node["query_location"], node["query_location_length"]
    return (start, start + length) if length and start < len(sql) else None
