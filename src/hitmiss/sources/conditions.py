"""What a `where` reads, according to DuckDB's own parser."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from hitmiss.errors import HitmissError
from hitmiss.fields import Field
from hitmiss.sources.naming import Schema, leaves_under, reached
from hitmiss.sources.workspace import Workspace

Node = dict[str, Any]
_ORDERS = re.compile("COMPARE_(LESS|GREATER|BETWEEN|NOT_BETWEEN)")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")
_MATCHES = (
    *("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"),
    *("COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM", "FUNCTION"),
)


class Condition:
    """An SQL condition on a table with this schema."""

    def __init__(self, work: Workspace, sql: str, schema: Schema) -> None:
        # The line break ends any comment.
        self.sql, self._work, self._schema = f"({sql}\n)", work, schema
        self._parsed = json.loads(self._call("json_serialize_sql", f"SELECT {self.sql}"))
        if self._parsed["error"]:
            raise HitmissError(
                f"Cannot read the condition {sql!r}: {self._parsed['error_message']}."
            )
        self._items: list[Node] = self._parsed["statements"][0]["node"].get("select_list", [])
        if len(self._parsed["statements"]) != 1 or len(self._items) != 1:
            raise HitmissError(f"{sql!r} is not a single condition.")

    @cached_property
    def fields(self) -> list[Field]:
        """The fields that it may read. A struct stands for all of its own."""
        return list(dict.fromkeys(x for node in _nodes(self._parsed) for x in self._named_by(node)))

    def parts(self) -> list[Condition]:
        """The conditions that it joins with AND."""
        [item] = self._items
        if item["type"] != "CONJUNCTION_AND":
            return [self]
        [statement] = self._parsed["statements"]
        selects = (
            statement | {"node": statement["node"] | {"select_list": [x]}} for x in item["children"]
        )
        texts = (
            self._call("json_deserialize_sql", json.dumps(self._parsed | {"statements": [x]}))
            for x in selects
        )
        return [
            part
            for x in texts
            for part in Condition(self._work, x.removeprefix("SELECT"), self._schema).parts()
        ]

    def literals(self, field: Field) -> list[str]:
        """The quoted text that a field is matched against, as in g = '01' or trim(g) LIKE '0%'.

        Plain numbers do not count if the field is also put in order, and so is meant as a number.
        """
        found = []
        for node in _nodes(self._parsed):
            operands = _operands(node) if node["type"] in _MATCHES else []
            if any(self._named_by(x) == [field] for item in operands for x in _inputs(item)):
                found += [text for text in map(_text, operands) if text is not None]
        orders = (node for node in _nodes(self._parsed) if _ORDERS.match(node["type"]))
        is_ordered = any(self._named_by(x) == [field] for node in orders for x in _operands(node))
        return [] if is_ordered and all(map(_PLAIN_NUMBER.fullmatch, found)) else found

    def _named_by(self, node: Node) -> list[Field]:
        if node["class"] == "STAR":
            return leaves_under(Field(()), self._schema)
        # In g.lower(), the column is part of the function's name.
        path = node.get("column_names") or node.get("qualified_name", {}).get("path", [])[:-1]
        found = reached(path, self._schema)
        return leaves_under(found, self._schema) if found.path else []

    def _call(self, function: str, text: str) -> str:
        return str(self._work.duckdb.execute(f"SELECT {function}(?)", [text]).fetchall()[0][0])


def _operands(node: Node) -> list[Node]:
    sides = [node[side] for side in ("left", "right", "input") if side in node]
    operands = [
        *sides,
        *node.get("children", ()),
        *(x["expression"] for x in node.get("arguments", ())),
    ]
    # In g IN ['01'], the items of the list.
    inside = (
        x for item in operands if item.get("function_name") == "list_value" for x in _operands(item)
    )
    return [*operands, *inside]


def _text(node: Node) -> str | None:
    """The text in a pair of quotes, unless it is cast to another type."""
    if node["class"] == "CAST" and node["type_expr"]["type_name"].lower() in ("text", "varchar"):
        node = node["child"]
    return node["literal"]["text"] if node.get("literal", {}).get("kind") == "STRING" else None


def _inputs(node: Node) -> list[Node]:
    """An expression, or what it casts, fills in or applies functions to."""
    if node["class"] == "CAST":
        return _inputs(node["child"])
    if node["type"] in ("FUNCTION", "OPERATOR_COALESCE"):
        return [node, *(x for operand in _operands(node) for x in _inputs(operand))]
    return [node]


def _nodes(tree: object) -> Iterator[Node]:
    """Every expression in a parsed statement."""
    waiting = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict) and "class" in item:
            yield item
        waiting += (
            item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
        )
