"""What a `where` reads, according to DuckDB's own parser."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from hitmiss.errors import HitmissError
from hitmiss.fields import Field
from hitmiss.sources.naming import Schema, leaves_under, reached
from hitmiss.sources.workspace import Workspace

Node = dict[str, Any]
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
        """The quoted text that a field is matched against, as in g = '01' or g LIKE '0%'."""
        found = []
        for node in _nodes(self._parsed):
            operands = list(map(_uncast, _operands(node))) if node["type"] in _MATCHES else []
            if any(self._named_by(x) == [field] for x in operands):
                literals = (x["literal"] for x in operands if "literal" in x)
                found += [x["text"] for x in literals if x["kind"] == "STRING"]
        return found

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
    sides = [node[side] for side in ("left", "right") if side in node]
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


def _uncast(node: Node) -> Node:
    """What was cast to text is still matched as text. A literal that was cast is not text."""
    is_cast = node["class"] == "CAST" and node["child"]["class"] != "CONSTANT"
    return node["child"] if is_cast else node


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
