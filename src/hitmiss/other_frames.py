"""A verb on a frame that is not Polars': by way of Polars if it is in memory, or else as SQL."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from inspect import signature
from typing import Any
from uuid import uuid4

import polars as pl

from hitmiss.errors import HitmissError, no_list, unknown, unknown_length
from hitmiss.fields import IntoColumn
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.kinds.frames import Columns
from hitmiss.sources.opening import open_source
from hitmiss.sources.registry import made_by
from hitmiss.sources.source import named_twice
from hitmiss.sources.workspace import Workspace

Verb = Callable[..., pl.DataFrame]
Arguments = dict[str, Any]


def run(verb: Verb, frame: Any, /, *args: Any, **options: Any) -> Any:
    given = signature(verb).bind(frame, *args, **options).arguments
    del given["frame"]
    if made_by("pandas", "columns")(frame):
        return _in_polars(verb, frame, given).to_pandas()
    if made_by("pyarrow", "num_rows")(frame):
        return _in_polars(verb, frame, given).to_arrow()
    name = f"hitmiss_{uuid4().hex}"
    if made_by("duckdb", "limit")(frame):
        _check_lists(given, [x.id for x in frame.types], frame.columns)
        return frame.query(name, _as_sql(verb, frame, given, name, "duckdb"))
    if made_by("pyspark", "sparkSession")(frame):
        _check_lists(given, [x.dataType.typeName() for x in frame.schema], frame.columns)
        query = _as_sql(verb, frame, given, name, "spark").replace("{", "{{").replace("}", "}}")
        # Spark drops the view that it makes. Without a filter, that would uncache the frame.
        return frame.sparkSession.sql(query.replace(name, "{rows}"), rows=frame.where("true"))
    raise HitmissError(
        "Expected a Polars or pandas frame, an Arrow table, a DuckDB relation or a Spark "
        f"DataFrame, not {type(frame).__name__}. For files and other tables, use hm.evaluate."
    )


def _in_polars(verb: Verb, frame: Any, given: Arguments) -> pl.DataFrame:
    with Workspace() as work:
        source = open_source(work, frame, Request(), None)
    assert isinstance(source, Columns)
    names: list[str] = []
    for x in _columns(given, source.schema):
        if isinstance(x, str):
            names.append(x)
        elif x.meta.has_multiple_outputs():  # a pattern or a selector may want any of them
            names += (name for name, dtype in source.schema.items() if dtype != pl.Unknown)
        else:
            names += (_known(name, source.schema) for name in x.meta.root_names())
    return verb(source.columns(list(dict.fromkeys(names))), **given)


def _as_sql(verb: Verb, frame: Any, given: Arguments, table: str, dialect: str) -> str:
    from hitmiss.sql.export import to_sql

    for x in _columns(given, frame.columns):
        if not isinstance(x, str):
            raise HitmissError(
                f"In {dialect} a column is a name, not a Polars expression. Add it to the frame."
            )
        if frame.columns.count(x) > 1:
            raise named_twice(x)
    if "prediction" not in given:
        given = {"prediction" if name == "score" else name: x for name, x in given.items()}
    return to_sql(verb.__name__, table, dialect=dialect, **given)


def _check_lists(given: Arguments, types: list[str], names: list[str]) -> None:
    score = given.get("score")
    kind = dict(zip(names, types, strict=True)).get(score) if isinstance(score, str) else None
    if kind == "vectorudt":
        raise HitmissError(
            f'Column "{score}" holds vectors. Convert it with pyspark.ml.functions.vector_to_array.'
        )
    if kind and kind not in ("list", "array") and given.get("classes") is not None:
        raise HitmissError(no_list(f'"{score}"'))
    if kind in ("list", "array") and given.get("classes") is None:
        raise HitmissError(unknown_length(f'"{score}"'))


def _columns(given: Arguments, names: Collection[str]) -> list[IntoColumn]:
    """The columns that a call asks for."""
    score = given.get("score")
    asked = [
        given["truth"],
        given.get("prediction"),
        given.get("weight"),
        *several(given.get("by")),
    ]
    asked += score.values() if isinstance(score, Mapping) else several(score)
    return [x if isinstance(x, pl.Expr) else _known(x, names) for x in asked if x is not None]


def _known(name: object, names: Collection[str]) -> str:
    if not isinstance(name, str):
        raise HitmissError(f"A column's name is text, not {type(name).__name__}.")
    if name not in names:
        raise unknown("column", name, names)
    return name
