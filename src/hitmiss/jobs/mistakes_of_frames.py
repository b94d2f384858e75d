"""`hm.mistakes` of anything. A frame gets its own kind back, by the verb if that can answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import polars as pl

from hitmiss.fields import IntoColumn, split_unit
from hitmiss.frames.mistakes import mistakes as verb
from hitmiss.jobs.mistakes import find
from hitmiss.keywords import MistakesKeywords
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.registry import made_by

_PLACE = "hitmiss_place"
_OF_VERB = list(signature(verb).parameters)[1:]
_OF_JOB = [name for name in MistakesKeywords.__annotations__ if name not in _OF_VERB]


def of_any(given: Any, request: Request) -> Any:
    if made_by("pandas", "columns")(given):
        numbered = given.assign(**{_PLACE: range(len(given))})
        return given.iloc[_places(numbered, request).to_numpy()]
    if made_by("pyarrow", "num_rows")(given):
        numbers = pl.int_range(len(given), eager=True).to_arrow()
        return given.take(_places(given.append_column(_PLACE, numbers), request).to_arrow())
    is_in_sql = made_by("duckdb", "limit")(given) or made_by("pyspark", "sparkSession")(given)
    if is_in_sql and _suits_verb(given.columns, request):
        return _by_verb(given, request)
    if not isinstance(given, pl.DataFrame | pl.LazyFrame):
        return find(given, request).rows
    if _suits_verb(given.collect_schema().names(), request):
        return _by_verb(given, request)
    if isinstance(given, pl.LazyFrame):
        return pl.defer(lambda: find(given, request).rows, schema=given.collect_schema())
    return given[_places(given.with_columns(pl.row_index(_PLACE)), request)]


def _suits_verb(columns: Sequence[str], request: Request) -> bool:
    """Whether there is nothing to read, and no column to find."""
    if request.truth is None or request.prediction is None:
        return False
    groups = (x for x in several(request.by) if isinstance(x, str))
    if any(x not in columns and split_unit(x)[1] for x in groups):
        return False
    return all(getattr(request, name) is getattr(Request, name) for name in _OF_JOB)


def _by_verb(frame: Any, request: Request) -> Any:
    given = {name: getattr(request, name) for name in _OF_VERB}
    return verb(frame, **{name: x for name, x in given.items() if x is not None})


def _places(numbered: Any, request: Request) -> pl.Series:
    """Only the columns that are needed are converted, and so the rows keep all their types."""
    groups = [_without_place(x) for x in several(request.by)]
    return find(numbered, replace(request, by=groups), columns=[_PLACE]).rows.to_series()


def _without_place(group: IntoColumn) -> IntoColumn:
    if isinstance(group, pl.Expr) and group.meta.is_column_selection():
        return group.meta.as_selector() - pl.selectors.by_name(_PLACE, require_all=False)
    return group
