"""A metric of pairs as one native Polars aggregate."""

from __future__ import annotations

import polars as pl

from hitmiss.frames.class_lists import over_classes
from hitmiss.frames.ops import OPS, field, of_aggregates
from hitmiss.frames.scales import Scale, is_ordered, reach
from hitmiss.frames.tables import as_doubles
from hitmiss.frames.typed import Rows
from hitmiss.metrics.algebra import Counts, Pairs, Power
from hitmiss.metrics.outputs import Output
from hitmiss.options import MetricOptions


def pair_expression(wanted: Output, rows: Rows, options: MetricOptions) -> pl.Expr:
    scale, (truth, prediction) = Scale(rows.dtype, options, [wanted.metric]), rows.labels.values()
    prediction = pl.when(rows.scored).then(prediction)
    sums: dict[str, pl.Expr] = {}

    def once(aggregate: pl.Expr) -> pl.Expr:
        sums[name := f"sum_{len(sums)}"] = aggregate
        return field(name)

    def total(x: pl.Expr) -> pl.Expr:
        return once(pl.when(rows.scored).then(x if rows.weight is None else x * rows.weight).sum())

    def crossed(power: Power) -> pl.Expr:
        counts, place = as_doubles(Counts(*map(field, Counts._fields))), scale.place(field("label"))
        columns = place, counts.support, counts.predicted, field("pairs") > 0
        place, support, predicted, occurs = (x.sort_by(place) for x in columns)
        value = (support * reach(place, predicted, occurs, power, _as_is)).sum()
        return once(over_classes(rows, (), lambda dtype: value, needs_rows=False))

    pairs = Pairs(OPS, scale.pair(truth, prediction, rows.scored, _as_is), total, crossed)
    formula = options.calculator(OPS).of_class(wanted, pairs)
    value = of_aggregates(formula, sums)
    if not options.order:
        return value
    judged = [truth] if options.truth_only else [truth, prediction]
    return pl.when(is_ordered(x, rows.dtype, options.order).all() for x in judged).then(value)


def _as_is(x: pl.Expr) -> pl.Expr:
    """Inside an aggregate, another one is already of the same group."""
    return x
