"""The intervals of one model's metrics."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hitmiss.metrics.algebra import Pair, Pairs
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Given, Output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import MetricOptions, Resampling
from hitmiss.stats.cells import as_counts
from hitmiss.stats.parts import Parts
from hitmiss.stats.resampling import drawn_bounds
from hitmiss.stats.sample import Sample, frame
from hitmiss.stats.spread import PRIOR
from hitmiss.tally.counts import Tally

# A class's metric is drawn unless its variance comes from this many of its most telling rows.
_MANY_ROWS = 5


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
    single = dict.fromkeys([*of_classes, *(x for x in overall if x.is_of_one_class)])
    classes = {x: _of_classes(sample, x, options, how) for x in single}
    groups = {
        x: sample.of_positive(classes[x]) if x in classes else _of_groups(sample, x)
        for x in overall
    }

    def columns(
        found: dict[Output, Array], wanted: Sequence[Output], holds: Array
    ) -> dict[str, Any]:
        return {
            x._replace(bound=bound).name: np.where(holds, end.clip(*x.metric.range), np.nan)
            for x in wanted
            for bound, end in zip(BOUNDS, found[x], strict=True)
        }

    cells = sample.cells
    return Bounds(
        frame(cells.arrays.groups(), columns(groups, overall, sample.is_enough)),
        frame(cells.arrays.names(), columns(classes, of_classes, sample.is_enough[cells.group])),
        sample.notes,
    )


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
    parts, cells = sample.groups, sample.cells
    if not column.is_proportion:
        influence = sample.formula(column, parts).influence(0)
        moments = parts.moments(influence.of_parts, influence.extreme)
        worse = -1 if column.metric.higher_is_better else 1
        return sample.group_bounds(influence, moments, column.name, worse)
    effect = _design_effect(sample, parts, column)
    if column.metric.needs == "pairs":
        pair = Pair(cells.numbers[cells.truth], cells.numbers[cells.given[0]])

        def pairs(amounts: Array) -> Pairs[Any]:
            return Pairs(OPS, pair, lambda x: parts.total(OPS.fill(x, 0) * amounts))

        given = pairs(cells.sums.amounts), pairs(cells.sums.squares * parts.spread(effect))
        return _wilson(sample, column, *given)
    amounts, squares = cells.tables[0]
    tables = amounts, squares * effect[cells.group]
    every = (cells.as_group(x, cells.seen_by(0), cells.total).every for x in tables)
    return _wilson(sample, column, *every)


def _of_classes(sample: Sample, column: Output, options: MetricOptions, how: Resampling) -> Array:
    assert options.confidence
    parts, (amounts, squares) = sample.classes, sample.cells.tables[0]
    if column.is_proportion:
        squares = squares * _design_effect(sample, parts, column)
        return _wilson(sample, column, as_counts(amounts), as_counts(squares))
    influence = sample.formula(column, parts).influence(0)
    extreme = influence.extreme
    moments = parts.moments(influence.of_parts, extreme)
    bounds = sample.class_bounds(influence, moments)
    pretended = (extreme * moments.design_effect) ** 2
    few = np.flatnonzero(~(moments.variance > _MANY_ROWS * pretended) & (amounts.sum(0) > 0))
    # Weights and clusters make the rows worth fewer independent ones.
    size = np.ones(sample.cells.size)
    if sample.cells.is_sampled or parts.between:
        typical = sample.cells.involved.row_size() * moments.design_effect
        plain = parts.total(influence.of_parts**2 * amounts) + PRIOR * pretended / typical
        size = OPS.fill(OPS.ratio(moments.variance + PRIOR * pretended, plain), typical)
    formula = partial(sample.calculator.of_class, column)
    counts = as_counts(amounts[:, few])
    bounds[:, few] = drawn_bounds(formula, counts, size[few], options.confidence, how)
    return bounds


def _design_effect(sample: Sample, parts: Parts, column: Output) -> Array:
    if not parts.between:
        return np.ones(len(sample.is_scored) if parts is sample.groups else sample.cells.size)
    influence = sample.formula(column, parts).influence(0)
    return parts.design_effect(influence.of_parts, influence.extreme)


def _wilson(sample: Sample, column: Output, counts: Given[Any], squares: Given[Any]) -> Array:
    is_plain = not (sample.cells.is_sampled or sample.groups.between)
    ends = (column._replace(bound=bound) for bound in BOUNDS)
    return np.array(
        [sample.calculator.of_class(x, counts, None if is_plain else squares) for x in ends]
    )
