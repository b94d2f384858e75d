"""Every table of scores, by the name of its verb. `sql.score_queries` has the same in SQL."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from hitmiss.frames.columns import tidy
from hitmiss.frames.ops import OPS, aggregate, barely_optimised
from hitmiss.frames.score_rows import ScoreRows
from hitmiss.metrics.outputs import class_average
from hitmiss.options import ROW_COLUMNS, key_names
from hitmiss.score_options import CALIBRATION, ScoreOptions

_support = pl.col("support")


def schema_of(rows: ScoreRows, verb: str, options: ScoreOptions) -> pl.Schema:
    measured = pl.LazyFrame(schema=_measured(rows, verb, options))
    return _finishing(measured, rows, verb, options).collect_schema()


def finished(
    table: pl.DataFrame, rows: ScoreRows, verb: str, options: ScoreOptions
) -> pl.DataFrame:
    """A verb's table, from what `ScoreReader` measured."""
    schema = _measured(rows, verb, options)
    query = _finishing(table.lazy().select(schema.names()).cast(schema), rows, verb, options)
    return query.collect(engine="in-memory", optimizations=barely_optimised())


def averages(classes: pl.LazyFrame, by: list[str], options: ScoreOptions) -> pl.LazyFrame:
    support = _support.cast(pl.Float64)
    means = {
        x.name: class_average(x, pl.col(x.metric.name), support, pl.Expr.sum, OPS)
        for x in options.averages()
    }
    counts = (pl.col(name).max().fill_null(0) for name in ROW_COLUMNS)
    return tidy(
        aggregate(classes, key_names(len(by)), *counts, **means), by, [*ROW_COLUMNS, *means]
    )


def _measured(rows: ScoreRows, verb: str, options: ScoreOptions) -> pl.Schema:
    """The columns that a verb's table is made from."""
    names: Sequence[str]
    amounts = ["support"]
    if verb == "calibration":
        names = CALIBRATION
    elif verb == "top_k_accuracy":
        names = ["hits", "support"]
    elif verb in ("score_summary", "score_per_class"):
        names = ["label", *ROW_COLUMNS, "support", *(x.name for x in options.metrics)]
    else:
        amounts = [x.name for x in options.curve_columns if x.metric.is_count]
        costs = ["cost"] if options.goal and options.goal.costs else []
        names = ["threshold", "abstained", *(x.name for x in options.curve_columns), *costs]
    counts = [*ROW_COLUMNS, *amounts * (not rows.weighted)]
    types = {"label": rows.classes.dtype} | dict.fromkeys(counts, pl.Int64())
    return pl.Schema({**rows.keys, **{name: types.get(name, pl.Float64()) for name in names}})


def _finishing(
    table: pl.LazyFrame, rows: ScoreRows, verb: str, options: ScoreOptions
) -> pl.LazyFrame:
    by, keys = rows.by, rows.keys.names()
    if verb == "top_k_accuracy":
        share = {f"top_{options.k}_accuracy": OPS.ratio(pl.col("hits").sum(), _support.sum())}
        return tidy(aggregate(table, keys, **share), by, list(share))
    if verb == "score_per_class":
        outputs = ["label", "support", "abstained", *options.names()]
        return tidy(table.filter(pl.col("rows") > 0), by, outputs, ["label"])
    if verb != "score_summary":
        return tidy(table, by, table.collect_schema().names()[len(keys) :])
    if options.per_class:
        return averages(table, by, options)
    return tidy(table, by, [*ROW_COLUMNS, *options.names()])
