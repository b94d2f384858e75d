"""Every table of scores, by the name of its verb. `sql.score_queries` has the same in SQL."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from hitmiss.frames import curves, score_verbs
from hitmiss.frames.columns import Selection, column
from hitmiss.frames.labels import as_label
from hitmiss.frames.ops import aggregate
from hitmiss.frames.predictions import top_k_accuracy
from hitmiss.frames.score_rows import ScoredFrame
from hitmiss.options import several
from hitmiss.score_options import ScoreOptions


def _top_k(scored: ScoredFrame, options: ScoreOptions) -> pl.LazyFrame:
    """The groups must have their standard names."""
    accuracy = top_k_accuracy(scored.truth, scored.scores, k=options.k or 0, weight=scored.weight)
    rows, keys = scored.frame.lazy(), several(scored.by)
    return aggregate(Selection.of(rows, rows.collect_schema(), keys).rows, keys, accuracy)


def _extent(scored: ScoredFrame, options: ScoreOptions) -> pl.LazyFrame:
    """The lowest and highest score of each column, among the labelled rows."""
    rows, truth = scored.frame.lazy(), column(scored.truth)
    [dtype] = rows.select(truth).collect_schema().dtypes()
    scores = (column(name).cast(pl.Float64) for name in scored.scores.values())
    ends = (end for x in scores for end in (x.min(), x.max()))
    labelled = rows.filter(as_label(truth, dtype, dtype).is_not_null())
    return labelled.select(end.alias(str(i)).fill_nan(None) for i, end in enumerate(ends))


TABLES: dict[str, Callable[[ScoredFrame, ScoreOptions], pl.LazyFrame]] = {
    "score_summary": score_verbs.summary_table,
    "score_per_class": score_verbs.per_class_table,
    "threshold_curve": curves.curve_table,
    "best_threshold": curves.best_table,
    "calibration": curves.calibration_table,
    "top_k_accuracy": _top_k,
    "extent": _extent,
}
