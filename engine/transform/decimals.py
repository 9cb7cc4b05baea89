"""Stops DuckDB from rounding decimals that nobody asked it to round.

Where CASE, coalesce, greatest or UNION meet two decimals whose digits together pass 38, DuckDB keeps the whole digits
and drops places. Wide decimals are the rule here, so the operands are cast to the longer scale instead: a value
that is then too large fails, and none changes.
"""

import json
import re

from engine.errors import LoadError
from engine.quoting import literal
from engine.transform.duck import Connection
from engine.transform.parse import Node, syntax, unparse, walk

type Span = tuple[int, int]

_ROUNDS = 20
_MEETINGS = ("CASE_EXPR", "OPERATOR_COALESCE", "greatest", "if", "least", "list_value")
_ROUNDING = "Decimals with different numbers of places meet here and would be rounded. Cast them to one type."


def exact(connection: Connection, preamble: str, select: str) -> str:
    """The SELECT, with the casts that it needs. `preamble` defines the tables that it reads."""
    for _ in range(_ROUNDS):
        query = f"{preamble}FROM ({select})"
        plan = list(walk(_plan(connection, query)))
        for node in plan:
            _refuse_rounded_text(node)
        if not any(map(_places_dropped, plan)):
            return select
        tree = syntax(query)
        if not _add_casts(plan, tree):
            return select
        select = unparse(tree["from_table"]["subquery"]["node"])
    raise LoadError(_ROUNDING)


def _plan(connection: Connection, sql: str) -> Node:
    query = f"SELECT json_serialize_plan({literal(sql)}, skip_null := true, skip_empty := true, optimize := false)"
    plan: Node = json.loads(connection.sql(query).fetchall()[0][0])
    if plan["error"]:
        raise LoadError(plan["error_message"])
    return plan


def _refuse_rounded_text(node: Node) -> None:
    """DuckDB gives quoted text the type of what it meets, so for whole numbers `a > '1.6'` means `a > 2`."""
    if node.get("type") != "OPERATOR_CAST" or _span(node) != _span(node["children"][0]):
        return
    text = node["children"][0].get("value", {}).get("value")
    places = 0 if node["return_type"]["id"].endswith(("INT", "INTEGER")) else _places(node)
    if (
        places is not None
        and isinstance(text, str)
        and re.fullmatch(rf"\s*[+-]?\d*\.\d{{{places}}}0*[1-9]\d*\s*", text)
    ):
        raise LoadError(
            f"The text “{text}” would be rounded to fit a number here. Give its parameter the type number, or write "
            "it without quotes."
        )


def _add_casts(plan: list[Node], tree: Node) -> bool:
    """The plan has the types. Its nodes are found in the syntax by their place in the text."""
    written = {_span(node): node for node in walk(tree) if "class" in node}

    def dropped_unasked(node: Node) -> int:
        places = _places_dropped(node)
        asked = places and written.get(_span(node), {}).get("class") == "CAST"
        return 0 if asked and _span(node) != _span(node["children"][0]) else places

    meetings = {
        _span(node): places for node in plan if (places := max(map(dropped_unasked, _operands(node)), default=0))
    }
    for span, places in meetings.items():
        meeting = written.get(span, {})
        if meeting.get("type") not in _MEETINGS and meeting.get("function_name") not in _MEETINGS:
            raise LoadError(_ROUNDING)
        for operand in _operands(meeting)[meeting.get("function_name") == "if" :]:
            cast = syntax(f"SELECT CAST(0 AS DECIMAL(38, {places}))")["select_list"][0] | {"child": dict(operand)}
            operand.clear()
            operand.update(cast)
    return bool(meetings)


def _operands(node: Node) -> list[Node]:
    if "case_checks" in node:
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    arguments = [each.get("expression", {}) for each in node.get("arguments", ())]
    listed = (*node.get("children", ()), *node.get("expressions", ()), *arguments)
    return [each for each in listed if "class" in each or "expression_class" in each]


def _places(node: Node) -> int | None:
    kind = node.get("return_type") or node.get("value", {}).get("type", {})
    return int(kind["type_info"].get("scale", 0)) if kind.get("id") == "DECIMAL" else None


def _places_dropped(node: Node) -> int:
    """0 unless the node is a cast that drops places, and then how many there were."""
    if node.get("type") != "OPERATOR_CAST":
        return 0
    before, after = _places(node["children"][0]), _places(node)
    return before if before is not None and after is not None and before > after else 0


def _span(node: Node) -> Span:
    start = node.get("query_location", 0)
    return start, start + node.get("query_location_length", 0)
