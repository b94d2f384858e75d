"""What the table macros of labels and of scores are both made of."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from hitmiss.metrics.outputs import Output
from hitmiss.sql.dialects import DUCKDB as D
from hitmiss.sql.query import Context, render

SHARED = '"by" := NULL, weight := NULL'
ONE_KEY = {"d": dict(D.fragments), "group_keys": ["key_1"], "step_keys": ["key_1"], "sums": {}}


def name_of(x: str | Output) -> str:
    return x if isinstance(x, str) else x.name


def name_list(names: Iterable[str | Output]) -> str:
    return f"[{', '.join(D.literal(name_of(x)) for x in names)}]"


def table(template: str, verb: str, options: Context, columns: Mapping[str, str]) -> Context:
    quoted = {D.identifier(name): value for name, value in columns.items()}
    outputs = {"by": ["key_1"], "columns": quoted, "unsorted": True}
    query = render(template, verb, ONE_KEY | options | outputs)
    return {"name": verb, "query": query, "names": name_list(columns)}


def by_labels(*columns: str) -> str:
    return " || ".join(f"hm__sorting('{name}', \"order\")" for name in columns)
