"""Reads users' SQL with DuckDB's own parser, and refuses what a step may not do."""

import json
import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from engine.errors import LoadError
from engine.quoting import literal
from engine.transform.duck import Connection, connect
from engine.transform.steps import INPUT, Step

type Node = dict[str, Any]

_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_FORBIDDEN = {
    "current_query",
    "current_setting",
    "getenv",
    "getvariable",
    "json_serialize_plan",
    "sleep_ms",
    "write_log",
}
_ORDER_MINDED = {"any_value", "array_agg", "first", "group_concat", "last", "list", "listagg", "string_agg"}
_DIRECTION = re.compile(r"(\s+(asc|desc))?(\s+nulls\s+(first|last))?\s*$", re.IGNORECASE)
_SELECT = "SELECT "
_ONLY_SOURCES = "A step reads only the mapping's sources"


@dataclass(frozen=True)
class Parsed:
    """An expression, or a whole SELECT. `sql` reads each parameter from a variable, to which its value is bound."""

    sql: str
    tree: Node

    @property
    def parameters(self) -> set[str]:
        return {node["identifier"] for node in _of_class(self.tree, "PARAMETER")}

    @property
    def names(self) -> set[str]:
        """Every word that may mean a column, in lower case."""
        lists = ("column_names", "using_columns", "exclude_list")
        return {str(name).casefold() for node in walk(self.tree) for key in lists for name in node.get(key, ())}

    @property
    def functions(self) -> set[str]:
        return {node["function_name"].lower() for node in walk(self.tree) if "function_name" in node}

    @property
    def tables(self) -> list[str]:
        """Each reading of a table or of the query's own CTE, in lower case."""
        return _tables(self.tree)

    @property
    def sources(self) -> set[str]:
        own = {entry["key"].casefold() for node in walk(self.tree) for entry in node.get("cte_map", {}).get("map", ())}
        return set(self.tables) - own

    @property
    def hidden_sources(self) -> set[str]:
        """A CTE may have the name of the source that it reads."""
        return set(self.tables) - self.sources

    @property
    def takes_unnamed_columns(self) -> bool:
        return self._takes_whole_rows or any(
            node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or node.get("ref_type") == "NATURAL"
            or node.get("type") == "PIVOT"
            or node.get("column_name_alias")
            for node in walk(self.tree)
        )

    @property
    def _takes_whole_rows(self) -> bool:
        tables = {(node.get("alias") or node["table_name"]).casefold() for node in _of_type(self.tree, "BASE_TABLE")}
        return any(node["column_names"][-1].casefold() in tables for node in _of_class(self.tree, "COLUMN_REF"))

    @property
    def has_window(self) -> bool:
        return any(_of_class(self.tree, "WINDOW"))

    @property
    def has_subquery(self) -> bool:
        return any(_of_class(self.tree, "SUBQUERY"))

    @property
    def aggregates(self) -> bool:
        return _calls_aggregate(self.tree)

    @property
    def minds_order(self) -> bool:
        return self.has_window or bool(self.functions & _ORDER_MINDED)

    @property
    def is_simple(self) -> bool:
        """The rows come out in the order in which they went in."""
        return self.is_row_wise and not (self.has_subquery or any(_of_type(self.tree, "JOIN")))

    @property
    def keeps_order(self) -> bool:
        """Through all its CTEs it only computes, filters and cuts off rows."""
        reordering = ("JOIN", "ORDER_MODIFIER")
        return not (
            self.merges
            or self.has_window
            or self.has_subquery
            or any(node.get("type") in reordering or node.get("distinct_on_targets") for node in walk(self.tree))
        )

    @property
    def totals(self) -> bool:
        """A value is computed over several of the rows so far."""
        selects = [node for node in _of_type(self.tree, "SELECT_NODE") if self._may_read_input(node["from_table"])]
        return any(map(_groups, selects)) or any(_of_type(self.tree, "WINDOW_AGGREGATE"))

    @property
    def merges(self) -> bool:
        """An extra column in `input` could change which rows come out, or come out twice."""
        nodes = list(walk(self.tree, subqueries=False))
        once = _tables(self.tree, subqueries=False).count(INPUT) == 1
        starred = any(
            self._may_read_input(node) and any(_of_class(node, "STAR")) for node in _of_class(self.tree, "SUBQUERY")
        )
        return (
            not once
            or starred
            or self._takes_whole_rows
            or any(
                node.get("type") in ("SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "PIVOT")
                or (node.get("type") == "DISTINCT_MODIFIER" and not node.get("distinct_on_targets"))
                or (node.get("class") == "STAR" and node["columns"])
                or (node.get("type") == "SELECT_NODE" and self._may_read_input(node["from_table"]) and _groups(node))
                for node in nodes
            )
        )

    @property
    def input_name(self) -> str | None:
        """What the outermost SELECT calls `input`, if it selects straight from it."""
        table = self.tree.get("from_table", {})
        while table.get("type") == "JOIN":
            table = table["left"]
        if table.get("table_name", "").casefold() != INPUT or INPUT not in self.sources or table["column_name_alias"]:
            return None
        return str(table["alias"] or INPUT)

    @property
    def multiplies(self) -> bool:
        """One row may become several."""
        return "unnest" in self.functions or any(
            node.get("type") == "JOIN" for node in walk(self.tree, subqueries=False)
        )

    @property
    def is_ordered(self) -> bool:
        return any(modifier["type"] == "ORDER_MODIFIER" for modifier in self.tree.get("modifiers", ()))

    @property
    def is_row_wise(self) -> bool:
        """What becomes of a row depends on no other row of the input."""
        joins = {node["join_type"] for node in _of_type(self.tree, "JOIN")}
        return (
            self.input_name is not None
            and self.tables.count(INPUT) == 1
            and not (self.merges or self.has_window or self.tree["modifiers"] or self.tree.get("sample"))
            and joins <= {"INNER", "LEFT", "SEMI", "ANTI"}
        )

    def name_after(self, column: str) -> str | None:
        """What a column of `input` is called in the result, if the outermost SELECT passes it on."""
        ours, wanted = ("", (self.input_name or "").casefold()), column.casefold()
        items = self.tree["select_list"] if self.input_name else []
        for item in items:
            if item["class"] == "STAR" and item["relation_name"].casefold() in ours and not item["columns"]:
                renamed = {each["key"]["column"].casefold(): each["value"] for each in item.get("rename_list", ())}
                excluded = [*item["exclude_list"], *(each["column"] for each in item.get("qualified_exclude_list", ()))]
                if wanted not in map(str.casefold, excluded):
                    return str(renamed.get(wanted, column))
        for item in items:
            *table, name = item.get("column_names", [""])
            if name.casefold() == wanted and ".".join(table).casefold() in ours:
                return str(item["alias"] or name)
        return None

    def passes_as(self, column: str) -> str | None:
        """As `name_after`, if the values stay as they are too."""
        replaced = {each["key"].casefold() for star in _of_class(self.tree, "STAR") for each in star["replace_list"]}
        return None if column.casefold() in replaced else self.name_after(column)

    def carries(self, mark: str) -> bool:
        """The result can be given this column of `input`, which it neither excludes nor makes itself."""
        items = self.tree.get("select_list", ())
        refused = any(mark == item["alias"] or mark in item.get("exclude_list", ()) for item in items)
        return self.input_name is not None and not self.merges and not refused

    def in_order_of(self, column: str) -> str:
        """The expression, in which functions such as `first` and `list` take the rows in this order."""
        if not self.functions & _ORDER_MINDED:
            return self.sql
        tree = syntax(_SELECT + self.sql)
        order = syntax(f"SELECT first(1 ORDER BY {column})")["select_list"][0]["order_bys"]
        for call in list(_of_class(tree, "FUNCTION")):
            if call["function_name"].lower() in _ORDER_MINDED and not (call["distinct"] or call["order_bys"]["orders"]):
                call["order_bys"] = order
        return unparse(tree).removeprefix(_SELECT)

    def passes_by_name(self, column: str) -> bool:
        """Every SELECT on the way from `input` has a star that keeps the column, or names it."""
        selects = [node for node in walk(self.tree, subqueries=False) if node.get("type") == "SELECT_NODE"]
        return all(
            any(
                item.get("column_names", [""])[-1] == column
                or (item["class"] == "STAR" and column not in item["exclude_list"])
                for item in select["select_list"]
            )
            for select in selects
            if self._may_read_input(select["from_table"])
        )

    def extended(self, columns: list[str], tie_breaker: str | None) -> str:
        """The SELECT, with further columns of `input`, and with one more to end its ORDER BY."""

        def column(name: str) -> Node:
            return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [self.input_name, name]}

        tree = deepcopy(self.tree)
        tree["select_list"] += map(column, columns)
        for modifier in tree["modifiers"] if tie_breaker else ():
            if modifier["type"] == "ORDER_MODIFIER":
                last = {"type": "ASCENDING", "null_order": "ORDER_DEFAULT", "expression": column(tie_breaker or "")}
                modifier["orders"].append(last)
        return _with_variables(unparse(tree))

    def _may_read_input(self, table: Node) -> bool:
        return bool(set(_tables(table)) & {INPUT, *self.hidden_sources})


@lru_cache(maxsize=512)
def statement(sql: str) -> Parsed:
    tree = syntax(sql)
    _refuse_outside_access(tree)
    return Parsed(_with_variables(unparse(tree)), tree)


@lru_cache(maxsize=512)
def expression(sql: str) -> Parsed:
    tree = syntax(_SELECT + sql)
    items = tree.get("select_list", [])
    bare = syntax(_SELECT + "1")
    if len(items) != 1 or items[0]["alias"] or _clauses(tree) != _clauses(bare) or sql.rstrip().endswith((";", ",")):
        raise LoadError("Write one expression here, such as net * 1.2 or region = 'EU'. Text goes in single quotes.")
    _refuse_outside_access(tree)
    parsed = Parsed(f"({_with_variables(_SELECT + sql).removeprefix(_SELECT)}\n)", items[0])
    if parsed.tables:
        raise LoadError("An expression cannot read a table. Use a lookup, a join or a SQL step.")
    if any(node["columns"] or node is items[0] for node in _of_class(items[0], "STAR")):
        raise LoadError("Name each column here. For * and COLUMNS, use a SQL step.")
    return parsed


def ordering(term: str) -> tuple[Parsed, str]:
    """`net desc` as its expression and its direction."""
    found = _DIRECTION.search(term)
    assert found
    parsed = expression(term[: found.start()])
    if parsed.tree["class"] == "CONSTANT":
        raise LoadError(f"{term} is the same for every row. Name a column, in double quotes if it has spaces.")
    return parsed, found.group()


def parts(step: Step) -> list[Parsed]:
    """All the SQL in a step."""
    if step.sql:
        return [statement(step.sql)]
    terms = step.sort or (step.deduplicate.order_by if step.deduplicate else ())
    named = step.derive or (step.aggregate.columns if step.aggregate else {})
    texts = [step.filter] if step.filter else named.values()
    return [*map(expression, texts), *(ordering(term)[0] for term in terms)]


def walk(tree: object, *, subqueries: bool = True) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting.extend(item)
        elif isinstance(item, dict) and (subqueries or item.get("class") != "SUBQUERY"):
            yield item
            waiting.extend(item.values())


def _of_class(tree: Node, name: str) -> Iterator[Node]:
    return (node for node in walk(tree) if node.get("class") == name)


def _of_type(tree: Node, name: str) -> Iterator[Node]:
    return (node for node in walk(tree) if node.get("type") == name)


def _tables(tree: Node, *, subqueries: bool = True) -> list[str]:
    nodes = walk(tree, subqueries=subqueries)
    return [node["table_name"].casefold() for node in nodes if node.get("type") == "BASE_TABLE"]


def _groups(select: Node) -> bool:
    if select["group_expressions"] or select["having"] or select["aggregate_handling"] == "FORCE_AGGREGATES":
        return True
    return _calls_aggregate(select["select_list"])


def _calls_aggregate(tree: object) -> bool:
    nodes = walk(tree, subqueries=False)
    return any(node.get("class") == "FUNCTION" and node["function_name"].lower() in _aggregates() for node in nodes)


def _clauses(select: Node) -> set[str]:
    present = {key for key, value in select.items() if value} | {select.get("aggregate_handling", "")}
    return present | {select.get("from_table", {}).get("type", "")}


def _refuse_outside_access(tree: Node) -> None:
    for node in walk(tree):
        kind = node.get("type")
        if kind == "TABLE_FUNCTION" and (name := node["function"]["function_name"].lower()) not in _TABLE_FUNCTIONS:
            raise LoadError(f"{_ONLY_SOURCES}, never a file or an address, so {name} is not allowed.")
        if kind == "SHOW_REF" or (kind == "BASE_TABLE" and len(node["qualified_name"]["path"]) > 1):
            raise LoadError(f"{_ONLY_SOURCES}, each by its plain name.")
        if node.get("function_name", "").lower() in _FORBIDDEN:
            raise LoadError(f"The function {node['function_name']} is not allowed in a step.")


def _with_variables(select: str) -> str:
    text = select.encode()
    for node in sorted(_of_class(syntax(select), "PARAMETER"), key=lambda node: -node["query_location"]):
        start = node["query_location"]
        variable = f"getvariable({literal(node['identifier'])})".encode()
        text = text[:start] + variable + text[start + node["query_location_length"] :]
    return text.decode()


def syntax(sql: str) -> Node:
    if "\0" in sql:
        raise LoadError("SQL cannot hold a NUL character.")
    answer = json.loads(_ask("SELECT json_serialize_sql(?)", sql)[0])
    if answer["error"] and answer["error_type"] == "parser":
        raise LoadError(f"This is not valid SQL: {answer['error_message'].splitlines()[0]}.")
    if answer["error"] or len(answer["statements"]) != 1:
        raise LoadError("Only a single SELECT is allowed, and a PIVOT must list its values with IN.")
    node: Node = answer["statements"][0]["node"]
    return node


def unparse(tree: Node) -> str:
    return _ask("SELECT json_deserialize_sql(?)", json.dumps({"error": False, "statements": [{"node": tree}]}))[0]


@cache
def _aggregates() -> frozenset[str]:
    # These macros stand for aggregates.
    macros = ("geomean", "geometric_mean", "json_group_array", "json_group_object", "wavg", "weighted_avg")
    return frozenset((*macros, *_ask("SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'")))


def _ask(sql: str, *values: str) -> list[str]:
    with _parser().cursor() as cursor:
        return [row[0] for row in cursor.execute(sql, values).fetchall()]


@cache
def _parser() -> Connection:
    return connect()
