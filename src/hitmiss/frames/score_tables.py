"""Every table of scores, by the name of its verb. `sql.score_queries` has the same in SQL."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames.columns import renamed, tidy
from hitmiss.frames.guards import plain_errors
from hitmiss.frames.ops import OPS, aggregate
from hitmiss.frames.scales import is_ordered, sort_keys
from hitmiss.frames.score_rows import ScoreRows
from hitmiss.metrics.delong import AUC_INTERVAL
from hitmiss.metrics.outputs import Output, class_average, of_all_classes
from hitmiss.options import ROW_COLUMNS, key_names
from hitmiss.score_options import CALIBRATION, ScoreOptions

_support = pl.col("support")


def schema_of(rows: ScoreRows, verb: str, options: ScoreOptions) -> pl.Schema:
    empty = pl.DataFrame(schema=_measured(rows, verb, options))
    return finished(empty.to_dict(), rows, verb, options).schema


def finished(
    columns: Mapping[str, pl.Series], rows: ScoreRows, verb: str, options: ScoreOptions
) -> pl.DataFrame:
    """A verb's table, from the `columns` that were measured, in the order of their groups."""
    measured, by, keys = _measured(rows, verb, options), rows.by, rows.keys.names()
    table = pl.DataFrame({name: columns[name].cast(dtype) for name, dtype in measured.items()})
    if verb == "top_k_accuracy":
        share = {f"top_{options.k}_accuracy": OPS.ratio(pl.col("hits").sum(), _support.sum())}
        return tidy(aggregate(table.lazy(), keys, **share), by, list(share)).collect()
    if verb == "score_per_class":
        outputs = ["label", "support", "abstained", *options.names()]
        listed, dtype = table.lazy().filter(pl.col("rows") > 0), rows.classes.dtype
        if options.order:
            listed = listed.filter(is_ordered(pl.col("label"), dtype, options.order))
        with plain_errors():
            return tidy(listed, by, outputs, sort_keys("label", dtype, options.order)).collect()
    if verb == "score_summary" and options.per_class:
        return averages(table.lazy(), by, options).collect()
    if verb == "score_summary":
        table = table[[*keys, *ROW_COLUMNS, *options.names()]]
    return renamed(table, by)


def averages(
    classes: pl.LazyFrame, by: list[str], options: ScoreOptions, is_listed: pl.Expr | bool = True
) -> pl.LazyFrame:
    """The metrics of all classes together, and then the means over those that are listed."""
    support = _support.cast(pl.Float64)
    means = {
        whole.name: of_all_classes(part, pl.col(part.name), support, pl.Expr.sum, OPS)
        for whole, part in options.parts.items()
    }
    means |= {
        x.name: class_average(x, pl.col(x.metric.name), support * is_listed, pl.Expr.sum, OPS)
        for x in options.averages()
    }
    counts = (pl.col(name).max().fill_null(0) for name in ROW_COLUMNS)
    return tidy(
        aggregate(classes, key_names(len(by)), *counts, **means), by, [*ROW_COLUMNS, *means]
    )


def _measured(rows: ScoreRows, verb: str, options: ScoreOptions) -> pl.Schema:
    """The columns that a verb's table is made from."""
    own: Sequence[str]
    outputs: Sequence[Output] = []
    if verb == "calibration":
        own = CALIBRATION
    elif verb == "top_k_accuracy":
        own = ["hits", "support"]
    elif verb in ("score_summary", "score_per_class"):
        own, outputs = ["label", *ROW_COLUMNS, "support"], list(map(Output, options.metrics))
    else:
        own, outputs = ["threshold", "abstained"], options.curve_columns
    costs = ["cost"] if options.goal and options.goal.costs else []
    names = [*own, *(x.name for x in outputs), *costs]
    names += AUC_INTERVAL if options.has_auc_interval else ()
    for name, uses in Counter([*{"lane", "label", *ROW_COLUMNS}.difference(own), *names]).items():
        if uses > 1:
            raise HitmissError(f'A table of scores needs the name "{name}". Rename the metric.')
    amounts = [*{"support"}.intersection(own), *(x.name for x in outputs if x.metric.is_count)]
    counts = [*ROW_COLUMNS, *amounts * (not rows.weighted)]
    types = {"label": rows.classes.dtype} | dict.fromkeys(counts, pl.Int64())
    return pl.Schema({**rows.keys, **{name: types.get(name, pl.Float64()) for name in names}})
