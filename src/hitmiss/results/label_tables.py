"""The summary and the per-class table of a tally, with their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames.guards import plain_errors
from hitmiss.frames.ops import barely_optimised, joined
from hitmiss.frames.scales import sort_keys
from hitmiss.frames.tables import ClassTable
from hitmiss.metrics import METRICS
from hitmiss.metrics.outputs import Output
from hitmiss.options import MetricOptions, Resampling
from hitmiss.results.named_classes import as_named, check_named, unpriced
from hitmiss.tally.choice import MOST_PAIRS, suits_arrays
from hitmiss.tally.counts import Tally

NO_PAIRS = "needs counts of (truth, prediction) pairs. Evaluate, or count, with matrix=True."


class LabelTables(NamedTuple):
    """The groups have their standard names, `key_1` and so on."""

    summary: pl.DataFrame
    per_class: pl.DataFrame
    notes: list[str]


def label_tables(tally: Tally, options: MetricOptions, resampling: Resampling) -> LabelTables:
    how, counts = tally.how, as_named(tally, options)
    if options.needs_pairs and how.layout == "classes":
        raise HitmissError(f"A metric of pairs {NO_PAIRS}")
    check_named(counts, options)
    summary, per_class, notes = _with_bounds(counts, options, resampling)
    if options.order:
        order = sort_keys("label", counts.dtype, options.order)
        per_class = per_class.sort(*how.keys, *order, nulls_last=True)
    return LabelTables(summary, per_class, notes + unpriced(counts, options))


def _with_bounds(counts: Tally, options: MetricOptions, resampling: Resampling) -> LabelTables:
    how = counts.how
    if not options.confidence:
        summary, per_class = _scored(counts, options, *_columns(options))
        return LabelTables(summary, per_class, [])

    from hitmiss.stats.intervals import around, bounds_of

    overall, of_classes = (
        [x for x in xs if not (x.bound or x.metric.is_count)] for xs in _columns(options)
    )
    if how.layout == "classes":
        for column in (x for x in overall if not (x.is_proportion or x.is_of_one_class)):
            raise HitmissError(f"An interval for {column.name} {NO_PAIRS}")
    plain = options._replace(confidence=None)
    summary, per_class = _scored(counts, plain, *_columns(plain))
    bounds = bounds_of(counts, overall, of_classes, options, resampling)
    return LabelTables(
        around(joined(summary, bounds.summary, how.keys), [x.name for x in overall]),
        around(
            joined(per_class, bounds.per_class, [*how.keys, "label"]), [x.name for x in of_classes]
        ),
        bounds.notes,
    )


@lru_cache(maxsize=64)
def _columns(options: MetricOptions) -> tuple[list[Output], list[Output]]:
    return options.summary_columns(), options.class_columns(strict=False)


def _scored(
    counts: Tally, options: MetricOptions, overall: list[Output], of_classes: list[Output]
) -> Sequence[pl.DataFrame]:
    # A formula of the caller's own may give NaN, which NumPy could not tell from null.
    are_built_in = all(METRICS.get(x.metric.name) is x.metric for x in options.metrics or ())
    may_use_arrays = are_built_in and not options.needs_pairs
    scored = counts.by_class() if len(counts.cells) > MOST_PAIRS else counts
    if may_use_arrays and suits_arrays(scored.cells, scored.how):
        from hitmiss.results.array_tables import array_tables

        return array_tables(scored, options, overall, of_classes)
    how, classes = counts.how, scored.by_class().cells.lazy()
    table = ClassTable(classes, how.keys, counts.dtype, options, weighted=how.weighted)
    queries = table.summary(overall, counts.cells.lazy()), table.per_class(of_classes)
    with plain_errors():
        return pl.collect_all(queries, engine="in-memory", optimizations=barely_optimised())
