"""Two predictions of the same rows: differences, their intervals and their tests."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import special

from hitmiss.metrics.arrays import Array
from hitmiss.metrics.outputs import Output
from hitmiss.stats.columns import for_each
from hitmiss.stats.design import Design
from hitmiss.stats.influence import Influence
from hitmiss.stats.sample import Sample, frame
from hitmiss.stats.spread import sign_test

ROLES = ("baseline", "candidate")
NUMBERS = (*ROLES, "difference", "difference_low", "difference_high", "p_value")


@np.errstate(all="ignore")  # NaN stands for null
def of_groups(sample: Sample, columns: Sequence[Output]) -> pl.DataFrame:
    """Rows of keys, `metric` and `NUMBERS`, which are null in a group with no scored rows."""

    def compared(column: Output) -> Array:
        if column.is_of_one_class:
            return sample.of_positive(_compared(sample, sample.classes, column))
        return _compared(sample, sample.groups, column)

    found = {
        k.name: np.where(sample.is_scored, x, np.nan)
        for k, x in for_each(sample.cells, columns, compared).items()
    }
    return _stacked(sample.cells.arrays.groups(), found)


@np.errstate(all="ignore")
def of_classes(sample: Sample, columns: Sequence[Output]) -> pl.DataFrame:
    """Rows of keys, `label`, `metric` and `NUMBERS`."""
    cells = sample.cells
    listed = np.flatnonzero(cells.listed(cells.arrays.occurs))
    found = {x.name: _compared(sample, sample.classes, x)[:, listed] for x in columns}
    return _stacked(cells.arrays.names(listed), found)


def holm(p: pl.Expr, tests: pl.Expr | None = None) -> pl.Expr:
    """Holm's correction: the chance of any false alarm among all these tests stays at its level.

    `tests` is the size of the family, if it has more members than were tested.
    """
    rank, tests = p.rank("ordinal"), p.count() if tests is None else tests
    scaled = (p * (tests - rank + 1)).sort_by(rank, nulls_last=True).cum_max()
    return scaled.gather(rank - 1).clip(upper_bound=1)


def _compared(sample: Sample, design: Design, column: Output) -> Array:
    """The `NUMBERS` of each estimate."""
    formula = sample.formula(column, design)
    before, after = map(formula.influence, sample.cells.models)
    # The most that one row can do is to go from right to wrong.
    flip = np.maximum(before.up + before.down, after.up + after.down)
    change = Influence(
        after.value - before.value,
        after.of_parts - before.of_parts,
        after.bias - before.bias,
        flip,
        flip,
        np.inf,
        after.left_out and before.left_out and after.left_out.less(before.left_out),
        np.maximum(before.hidden, after.hidden),
        np.maximum(before.sway, after.sway),
    )
    moments = design.moments(change)
    gains, fragility = formula.swap()
    moments = moments._replace(variance=moments.variance + fragility)
    if design is sample.groups:
        bounds = sample.group_bounds(change, moments, column.name)
    else:
        bounds = sample.class_bounds(change, moments)
    low, high = sample.stated(bounds, column.name, design)
    # A difference with no spread at all is taken for as many flipped rows as would make it up.
    variance = np.where(moments.variance > 0, moments.variance, np.abs(change.value) * flip)
    p = _p_value(design, change.value, gains, variance, fragility)
    p[np.isclose(before.value, after.value, rtol=1e-12, atol=0)] = 1
    p[~sample.has_clusters(design)] = np.nan
    # With few changed rows the test is the stricter, and an interval must not say more than it.
    shortfall = sample.calculator.z / np.maximum(-special.ndtri(p / 2), 1)
    is_doubted = (low * high > 0) & (shortfall > 1)
    doubted = np.where(is_doubted, change.value * (1 - shortfall), change.value)
    ends = np.min([low, change.value, doubted], 0), np.max([high, change.value, doubted], 0)
    widest = np.ptp(column.metric.range)
    return np.array([before.value, after.value, change.value, *np.clip(ends, -widest, widest), p])


def _p_value(
    design: Design, difference: Array, gains: Array, variance: Array, fragility: Array
) -> Array:
    """If the models were alike, each row or cluster could as well have had its answers swapped.

    That is exact where the difference is the sum of the rows' `gains`. Elsewhere two models can be
    equal without being alike, so the difference's own `variance` counts if it is the larger.
    """
    net, gross = (design.parts.total(x, design.parts.sums.amounts) for x in (gains, np.abs(gains)))
    is_sum = np.abs(difference - net) <= 1e-7 * gross + 1e-14
    swapped = design.squares(gains)
    grain = np.fmin(design.of_rows(gains) / swapped, 1) if design.between else 1.0
    variance = np.where(
        is_sum, swapped, np.maximum((np.sqrt(swapped) + np.sqrt(fragility)) ** 2, variance)
    )
    return sign_test(np.where(is_sum, net, difference), gross, variance, grain)


def _stacked(names: list[pl.Series], found: dict[str, Array]) -> pl.DataFrame:
    """Each metric's rows in turn."""
    numbers = np.hstack([np.empty((len(NUMBERS), 0)), *found.values()])
    metric, row = np.divmod(
        np.arange(numbers.shape[1]), max(numbers.shape[1] // max(len(found), 1), 1)
    )
    first = [*(x[row] for x in names), pl.Series("metric", list(found), pl.String)[metric]]
    return frame(first, dict(zip(NUMBERS, numbers, strict=True)))
