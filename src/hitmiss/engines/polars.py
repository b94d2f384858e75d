"""The Polars engine: a streaming group-by, or for a small source something quicker to start."""

from __future__ import annotations

import math
from collections.abc import Mapping

import polars as pl

from hitmiss.engines import limits
from hitmiss.engines.plan import Plan, Route
from hitmiss.fields import IMPROBABLE, ArgMax, Bucket, Field, Passes, Value, quoted
from hitmiss.frames import counting
from hitmiss.frames.columns import Selection, column
from hitmiss.frames.ops import at_once, byte
from hitmiss.frames.predictions import argmax, passes
from hitmiss.frames.score_expressions import is_outside
from hitmiss.sources.naming import Schema, type_of
from hitmiss.sources.source import Source
from hitmiss.tally.cells import most_pairs

# Polars adds up about this many keys in place. Rows with other keys wait in memory.
HOT_KEYS = 1 << 16
FEW_ROWS, _FEW_BYTES = 20_000, 1 << 15
_EVERY = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}


def count(source: Source, plan: Plan, route: Route) -> pl.DataFrame:
    roles = plan.roles
    weight = {"weight": roles.weight} if roles.weight else {}
    rows = standard_rows(source.frame(route.scan), roles.counted | weight)
    if source.is_small and route.layout != "classes":
        return _pairs_of_small(source, rows, plan)
    combinations = 0
    if not source.is_small:
        distinct = pl.col(list(roles.cell)).n_unique()
        found = limits.probe(lambda n: rows.head(n).select(distinct).collect(), plan)
        combinations = math.prod(found.values())

    if route.layout == "classes" or (route.layout == "either" and combinations > HOT_KEYS):
        ruled = labelled(rows, plan)
        ruled = ruled.with_squares() if "squares" in plan.weights else ruled
        if route.layout == "classes" or has_more_pairs(ruled, plan.most_pairs or 0):
            return counting.count_classes(ruled).collect()
    return pairs(rows, plan).collect()


def pairs(rows: pl.LazyFrame, plan: Plan) -> pl.LazyFrame:
    roles = plan.roles
    rows = rows.with_columns(**counting.amounts(rows.collect_schema(), roles.weight_name))
    rows = counting.squared(rows) if "squares" in plan.weights else rows
    return counting.add_up(rows, list(roles.counted), plan.weights)


def _pairs_of_small(source: Source, rows: pl.LazyFrame, plan: Plan) -> pl.DataFrame:
    """Streaming takes half a millisecond to start, which is longer than some counts take."""
    is_tiny = source.work.size_of(source.files) <= _FEW_BYTES
    if is_tiny and len(first := at_once(rows.head(FEW_ROWS + 1))) <= FEW_ROWS:
        return _pairs_of_few(first, plan)
    return pairs(rows, plan).collect()


def _pairs_of_few(rows: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    if plan.roles.weight:
        return at_once(pairs(rows.lazy(), plan))
    # Even in memory, a group-by with few keys is handed to the streaming engine.
    counted = rows.to_struct().value_counts(name="rows")
    return counted.to_series().struct.unnest().hstack([counted["rows"].cast(pl.Int64)])


def labelled(rows: pl.LazyFrame, plan: Plan) -> counting.Labelled:
    roles = plan.roles
    names = {role: quoted(roles.counted[role]) for role in ("truth", "prediction")}
    selection = Selection.of(rows, rows.collect_schema(), roles.keys)
    return counting.labelled(selection, names, roles.weight_name)


def has_more_pairs(labelled: counting.Labelled, most: int) -> bool:
    """Whether the first rows already show that pairs will not be kept."""
    scored = pl.col("truth").is_not_null()
    classes = (pl.col(x).filter(scored).drop_nulls().n_unique() for x in ("truth", "prediction"))
    sizes = labelled.rows.head(max(most + 1, HOT_KEYS)).select(
        rows=pl.len(),
        groups=pl.struct(labelled.keys).n_unique() if labelled.keys else 1,
        classes=pl.max_horizontal(classes),
    )
    return most_pairs(*sizes.collect().row(0)) > most


def standard_rows(frame: pl.LazyFrame, values: Mapping[str, Value]) -> pl.LazyFrame:
    schema = frame.collect_schema()
    return frame.select(as_polars(x, schema).alias(name) for name, x in values.items())


def as_polars(value: Value, schema: Schema) -> pl.Expr:
    match value:
        case Field(path):
            x = column(path[0])
            for name in path[1:]:
                x = x.struct.field(name)
            return x
        case Bucket(field, unit):
            x, dtype = as_polars(field, schema), type_of(field, schema)
            if isinstance(dtype, pl.Datetime) and dtype.time_zone:
                x = x.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return x.cast(bucket_type("hour")).dt.truncate(_EVERY[unit]).cast(bucket_type(unit))
        case Passes(field, threshold, is_assumed):
            passed = passes(x := as_polars(field, schema), threshold)
            if not is_assumed:
                return passed
            is_improbable = is_outside(x.cast(pl.Float64)) & passed.is_not_null()
            return pl.when(is_improbable).then(byte(IMPROBABLE)).otherwise(passed.cast(pl.Int8))
        case ArgMax(scores):
            return argmax({label: as_polars(field, schema) for label, field in scores.items()})


def bucket_type(unit: str) -> pl.DataType:
    return pl.Datetime("us") if unit == "hour" else pl.Date()
