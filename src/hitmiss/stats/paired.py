"""Two predictions of the same rows: differences, their intervals and their tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import special

from hitmiss.errors import HitmissError
from hitmiss.metrics import METRICS
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Output
from hitmiss.options import MetricOptions, Resampling
from hitmiss.stats.resampling import GroupCounts, Sample, groups_of, percentiles

ROLES = ("baseline", "candidate")
NUMBERS = (*ROLES, "difference", "difference_low", "difference_high", "p_value")
_MOST_DRAWS = 100_000_000  # of per-class differences, which are all held at once


class Differences(NamedTuple):
    summary: pl.DataFrame
    per_class: pl.DataFrame


def differences(
    table: pl.DataFrame,
    keys: list[str],
    overall: Sequence[Output],
    per_class: Sequence[Output],
    options: MetricOptions,
    how: Resampling,
) -> Differences:
    """Rows of keys, `label` if per class, `metric` and `NUMBERS`."""
    key_types = {key: table.schema[key] for key in keys}
    numbers = dict.fromkeys(NUMBERS, pl.Float64())
    summary, classes = [], []
    for cells in groups_of(table, keys, ["truth", *ROLES], options):
        if len(cells.classes) * len(per_class) * how.resamples > _MOST_DRAWS:
            raise HitmissError(
                f"{len(cells.classes):,} classes are too many to compare one by one with "
                f"{how.resamples:,} resamples. Use fewer resamples, or ask only for accuracy."
            )
        found = _compared(cells, overall, per_class, options, how).tolist()
        summary += [(*cells.key, c.name, *row) for c, row in zip(overall, found, strict=False)]
        names = ((label, c.name) for c in per_class for label in cells.classes)
        rows = zip(names, found[len(overall) :], strict=True)
        listed = set(cells.classes.filter(cells.listed) if options.labels else cells.classes)
        classes += [(*cells.key, *name, *row) for name, row in rows if name[0] in listed]

    def frame(rows: list[Any], **names: pl.DataType) -> pl.DataFrame:
        result = pl.DataFrame(rows, key_types | names | numbers, orient="row")
        return result.with_columns(pl.col(NUMBERS).fill_nan(None))

    label, metric = table.schema["truth"], pl.String()
    return Differences(frame(summary, metric=metric), frame(classes, label=label, metric=metric))


def holm(p: pl.Expr, tests: pl.Expr | None = None) -> pl.Expr:
    """Holm's correction: the chance of any false alarm among all these tests stays at its level.

    `tests` is the size of the family, if it has more members than were tested.
    """
    rank, tests = p.rank("ordinal"), p.count() if tests is None else tests
    scaled = (p * (tests - rank + 1)).sort_by(rank, nulls_last=True).cum_max()
    return scaled.gather(rank - 1).clip(upper_bound=1)


def _compared(
    cells: GroupCounts,
    overall: Sequence[Output],
    per_class: Sequence[Output],
    options: MetricOptions,
    how: Resampling,
) -> Array:
    """A row of `NUMBERS` for each of `overall`, then for each of `per_class` and each class."""
    assert options.confidence
    calculator = options.calculator(OPS)

    def scores(both: list[Sample]) -> list[Array]:
        found = []
        for i, sample in enumerate(both):
            group = cells.group(sample, i)
            averaged = (calculator.of_group(column, group) for column in overall)
            found.append(
                np.vstack([*averaged, *(calculator.of_class(c, sample.counts) for c in per_class)])
            )
        return found

    baseline, candidate = (x[:, 0] for x in scores(cells.observed()))
    difference = candidate - baseline
    blocks = map(scores, cells.resampled(*how))
    draws = np.hstack([(after - before).astype(np.float32) for before, after in blocks])
    low, high = percentiles(draws, options.confidence)
    # A normal tail, because a count of resamples cannot give the tiny p-values that a correction
    # for hundreds of classes needs.
    spread = np.sqrt(np.maximum(np.var(draws, axis=1, dtype=np.float64), np.finfo(float).tiny))
    p = 2 * special.ndtr(-np.abs(difference) / spread)
    for i, column in enumerate(overall):
        if column.metric is METRICS["accuracy"]:
            p[i] = _mcnemar(cells)
    bounds = np.minimum(low, difference), np.maximum(high, difference)
    return np.column_stack([baseline, candidate, difference, *bounds, p])


def _mcnemar(cells: GroupCounts) -> float:
    """The exact test: were the rows on which only one model is right split by a fair coin?"""
    before, after = cells.labels[1:] == cells.labels[0]
    fewer, more = sorted([cells.rows[after & ~before].sum(), cells.rows[before & ~after].sum()])
    return min(1.0, 2 * float(special.betainc(more, fewer + 1, 0.5))) if more else 1.0
