"""The summary and the per-class table of a tally, with their intervals."""

from __future__ import annotations

import polars as pl

from hitmiss.errors import HitmissError, broken
from hitmiss.frames.labels import label_type
from hitmiss.frames.ops import barely_optimised, joined
from hitmiss.frames.tables import ClassTable
from hitmiss.metrics import Metric
from hitmiss.metrics.outputs import Output
from hitmiss.options import COUNT_OUTPUTS, MetricOptions, Resampling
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
    overall, of_classes = options.summary_columns(), options.class_columns(strict=False)
    if options.needs_pairs and how.layout == "classes":
        raise HitmissError(f"A metric of pairs {NO_PAIRS}")
    table = ClassTable(
        counts.by_class().cells.lazy(), how.keys, dtype, options, weighted=how.weighted
    )
    queries = table.summary(overall, counts.cells.lazy()), table.per_class(of_classes)
    summary, per_class = pl.collect_all(
        queries, engine="in-memory", optimizations=barely_optimised()
    )

    if options.confidence:
        from hitmiss.stats import intervals

        if columns := intervals.needs_bootstrap(overall):
            if how.layout == "classes":
                raise HitmissError(f"An interval for {columns[0].name} {NO_PAIRS}")
            bounds = intervals.summary_bounds(counts.cells, how.keys, columns, options, resampling)
            summary = intervals.around(joined(summary, bounds, how.keys), [c.name for c in columns])
        if columns := intervals.needs_bootstrap(of_classes):
            counted = table.per_class(_EVERY_COUNT).collect()
            bounds = intervals.class_bounds(counted, columns, options, resampling)
            per_class = intervals.around(per_class.hstack(bounds), [c.name for c in columns])
    return summary, per_class
