"""The intervals of one model's metrics."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Given, Output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import MetricOptions, Resampling
from hitmiss.stats.cells import as_counts
from hitmiss.stats.columns import for_each
from hitmiss.stats.design import Design
from hitmiss.stats.of_pairs import OfPairs
from hitmiss.stats.resampling import drawn_bounds
from hitmiss.stats.sample import Sample, frame
from hitmiss.stats.spread import PRIOR
from hitmiss.tally.counts import Tally

# A class's metric is drawn unless its variance comes from this many of its most telling rows.
_MANY_ROWS = 15


class Bounds(NamedTuple):
    """Tables of keys and bounds, each column's low one before its high one."""

    summary: pl.DataFrame
    per_class: pl.DataFrame
    notes: list[str]


@np.errstate(all="ignore")  # NaN stands for null
def bounds_of(
    tally: Tally,
    overall: Sequence[Output],
    of_classes: Sequence[Output],
    options: MetricOptions,
    how: Resampling,
) -> Bounds:
    sample = Sample(tally, options)
    single = list(dict.fromkeys([*of_classes, *(x for x in overall if x.is_of_one_class)]))
    classes = {x: _of_classes(sample, x, options, how) for x in single}
    groups = for_each(
        sample.cells, [x for x in overall if x not in classes], partial(_of_groups, sample)
    )
    groups |= {x: sample.of_positive(classes[x]) for x in overall if x in classes}

    def columns(
        found: dict[Output, Array], wanted: Sequence[Output], design: Design
    ) -> dict[str, Any]:
        return {
            x._replace(bound=bound).name: end
            for x in wanted
            for bound, end in zip(
                BOUNDS, sample.stated(found[x].clip(*x.metric.range), x.name, design), strict=True
            )
        }

    summary = frame(sample.cells.arrays.groups(), columns(groups, overall, sample.groups))
    per_class = frame(sample.cells.arrays.names(), columns(classes, of_classes, sample.classes))
    return Bounds(summary, per_class, sample.notes)


def around(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Put each metric's bounds after it, stretched to hold its value, and null where that is."""
    columns = []
    for name in table.columns:
        if name in names:
            value, low, high = table[name], table[f"{name}_low"], table[f"{name}_high"]
            x, ends = value.to_numpy(), ((np.minimum, low), (np.maximum, high))
            columns += [
                value,
                *(pl.Series(y.name, f(y.to_numpy(), x), nan_to_null=True) for f, y in ends),
            ]
        elif name.rpartition("_")[0] not in names or not name.endswith(BOUNDS):
            columns.append(table[name])
    return pl.DataFrame(columns)


def _of_groups(sample: Sample, column: Output) -> Array:
    design, cells = sample.groups, sample.cells
    if not column.is_proportion:
        influence = sample.formula(column, design).influence(0)
        moments = design.moments(influence)
        worse = -1 if column.metric.higher_is_better else 1
        return sample.group_bounds(influence, moments, column.name, worse)

    if column.metric.needs == "pairs":
        pairs = OfPairs(column, design, sample.calculator).pairs(*cells.sums)
        return _wilson(sample, design, column, *pairs)
    classes = (cells.as_group(x, cells.is_class, cells.total).every for x in cells.tables[0])
    return _wilson(sample, design, column, *classes)


def _of_classes(sample: Sample, column: Output, options: MetricOptions, how: Resampling) -> Array:
    assert options.confidence
    design, table = sample.classes, sample.cells.tables[0]
    if column.is_proportion:
        return _wilson(sample, design, column, *map(as_counts, table))
    influence = sample.formula(column, design).influence(0)
    moments = design.moments(influence)
    bounds = sample.class_bounds(influence, moments)

    of_one_row = (influence.extreme * moments.effect) ** 2
    few = np.flatnonzero(~(moments.variance > _MANY_ROWS * of_one_row) & sample.cells.is_class)
    size = np.ones(sample.cells.size)
    if sample.cells.is_sampled or design.between:  # they are worth fewer independent rows
        typical = sample.cells.involved.row_size() * moments.effect
        plain = design.parts.total(influence.of_parts**2, table.amounts)
        size = OPS.ratio(
            moments.variance + PRIOR * of_one_row, plain + PRIOR * of_one_row / typical
        )
        size = OPS.fill(size, typical)
    formula, counts = partial(sample.calculator.of_class, column), as_counts(table.amounts[:, few])
    bounds[:, few] = drawn_bounds(formula, counts, size[few], options.confidence, how)
    return bounds


def _wilson(
    sample: Sample, design: Design, column: Output, counts: Given[Any], squares: Given[Any]
) -> Array:
    calculator = sample.calculator
    share = calculator.share(column.metric, counts)
    if sample.cells.is_sampled:
        share = share.in_rows(
            calculator.weighed(column.metric, counts, squares).row_weight(OPS), OPS
        )
    if design.between:
        influence = sample.formula(column, design).influence(0)
        share = share.in_rows(design.effect(influence), OPS)
    return np.array([share.bound(bound, calculator.z, OPS) for bound in BOUNDS])
