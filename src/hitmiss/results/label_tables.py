"""The summary and the per-class table of a tally, with their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from hitmiss.errors import HitmissError, broken
from hitmiss.frames.labels import label_type
from hitmiss.frames.ops import barely_optimised, joined
from hitmiss.frames.tables import ClassTable
from hitmiss.metrics import METRICS, Metric
from hitmiss.metrics.outputs import Output
from hitmiss.options import COUNT_OUTPUTS, MetricOptions, Resampling
from hitmiss.tally.choice import MOST_PAIRS, suits_arrays
from hitmiss.tally.counts import Tally

NO_PAIRS = "needs counts of (truth, prediction) pairs. Evaluate, or count, with matrix=True."

_ABSTAINED = Metric("abstained", lambda c, ops: c.abstained, "", is_count=True)
_EVERY_COUNT = [*COUNT_OUTPUTS[:4], Output(_ABSTAINED)]


def label_tables(
    tally: Tally, options: MetricOptions, resampling: Resampling
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The groups have their standard names, `key_1` and so on."""
    how = tally.how
    if options.confidence and how.weighted:
        raise broken("weighted_intervals")
    dtype = label_type({f'"{how.truth}"': tally.dtype}, options.named_classes)
    counts = tally.as_type(dtype)
    overall, of_classes = _columns(options)
    if options.needs_pairs and how.layout == "classes":
        raise HitmissError(f"A metric of pairs {NO_PAIRS}")
    summary, per_class = _scored(counts, options, overall, of_classes)

    if options.confidence:
        from hitmiss.stats import intervals

        if columns := intervals.needs_bootstrap(overall):
            if how.layout == "classes":
                raise HitmissError(f"An interval for {columns[0].name} {NO_PAIRS}")
            bounds = intervals.summary_bounds(counts.cells, how.keys, columns, options, resampling)
            summary = intervals.around(joined(summary, bounds, how.keys), [c.name for c in columns])
        if columns := intervals.needs_bootstrap(of_classes):
            _, counted = _scored(counts, options, [], _EVERY_COUNT)
            bounds = intervals.class_bounds(counted, columns, options, resampling)
            per_class = intervals.around(per_class.hstack(bounds), [c.name for c in columns])
    return summary, per_class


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
    return pl.collect_all(queries, engine="in-memory", optimizations=barely_optimised())
