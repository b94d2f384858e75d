"""Slices and bins as SQL. The search and the reader's `where` are written by the same rules."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from decimal import Decimal

import polars as pl

from hitmiss.sql.dialects import Dialect
from hitmiss.stats.features import Feature, Grid, Term
from hitmiss.stats.slice_search import Region, Slice

# What a feature is called in a condition.
Naming = Callable[[Feature], str]
_EPOCH = dt.datetime(1970, 1, 1)


def condition(d: Dialect, terms: Slice, name: Naming = lambda feature: feature.alias) -> str:
    return " AND ".join(_test(d, term, name(term.grid.feature)) for term in terms)


def flag(d: Dialect, terms: Slice) -> str:
    """1 in the slice, and 0 elsewhere."""
    return f"CASE WHEN {condition(d, terms)} THEN 1 ELSE 0 END"


def tests_of(d: Dialect, region: Region) -> list[str]:
    within = (condition(d, (term,)) for term in region.within)
    return [*within, *(f"{flag(d, terms)} = 0" for terms in region.without)]


def value(d: Dialect, feature: Feature) -> str:
    """The feature as text, a timestamp in UTC, or a double."""
    if feature.kind == "boolean":
        return d("double", d("flag", feature.alias))
    return d({"text": "text", "time": "utc", "number": "double"}[feature.kind], feature.alias)


def bin_number(d: Dialect, grid: Grid) -> str:
    x, sign = grid.feature.alias, "<" if grid.has_ranges else "="
    points = (_literal(d, grid.feature, point) for point in grid.points)
    cases = " ".join(f"WHEN {x} {sign} {point} THEN {i}" for i, point in enumerate(points))
    rest = len(grid.points) if grid.has_ranges else grid.size - 1
    return (
        f"CASE WHEN {_is_missing(d, grid.feature, x)} THEN {grid.missing} {cases} ELSE {rest} END"
    )


def _test(d: Dialect, term: Term, x: str) -> str:
    (grid, start, stop), feature = term, term.grid.feature
    if start == grid.missing:
        return _is_missing(d, feature, x)
    if not grid.has_ranges:
        first, *others = (_literal(d, feature, point) for point in grid.points[start:stop])
        return f"{x} IN ({', '.join([first, *others])})" if others else f"{x} = {first}"
    bounds = grid.points[start - 1 : stop] if start and stop < grid.missing else ()
    if bounds and feature.dtype.is_integer() and float(bounds[-1]) - float(bounds[0]) == 1:
        return f"{x} = {_literal(d, feature, bounds[0])}"
    tests = [f"{x} >= {_literal(d, feature, grid.points[start - 1])}"] if start else []
    if stop < grid.missing:
        tests.append(f"{x} < {_literal(d, feature, grid.points[stop - 1])}")
    elif feature.has_nan:  # which some engines rank above every number
        tests.append(d("not_nan", x))
    return " AND ".join(tests) or f"{x} IS NOT NULL"


def _is_missing(d: Dialect, feature: Feature, x: str) -> str:
    return f"({x} IS NULL OR NOT ({d('not_nan', x)}))" if feature.has_nan else f"{x} IS NULL"


def _literal(d: Dialect, feature: Feature, point: float | str) -> str:
    if isinstance(point, str):
        return d.literal(point)
    if feature.kind == "boolean":
        return d.literal(bool(point))
    if feature.kind == "time":
        return _time(d, feature.dtype, _EPOCH + dt.timedelta(seconds=point))
    exact = Decimal(repr(point)).normalize()
    return f"{exact:f}" if -10 < exact.adjusted() < 18 else repr(point)


def _time(d: Dialect, dtype: pl.DataType, time: dt.datetime) -> str:
    """With an offset where there is a zone, so that the session's own zone changes nothing."""
    text = time.isoformat(" ")
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        text += d("offset")
    else:
        text = text.removesuffix(" 00:00:00")
    return d("timestamp", d.literal(text))
