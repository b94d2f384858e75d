"""What `order` and `costs` make of classes: their places on a scale, and the prices of pairs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import polars as pl

from hitmiss import errors
from hitmiss.frames import labels as rules
from hitmiss.frames.guards import HOLE, guard
from hitmiss.frames.ops import OPS
from hitmiss.metrics import Metric
from hitmiss.metrics.algebra import EXACT_BELOW, Pair, Power, gap, gaps_from
from hitmiss.options import Label, MetricOptions

# Spreads an aggregate over the rows of its group.
Over = Callable[[pl.Expr], pl.Expr]


def position(label: pl.Expr, dtype: pl.DataType, classes: Sequence[Label]) -> pl.Expr:
    """Where a label of type `dtype` is among the caller's `classes`, or null."""
    common = rules.label_type({"the labels": dtype}, classes)
    common = pl.String() if rules.is_text(common) else common
    listed, places = rules.series(classes, common), pl.int_range(len(classes), eager=True)
    return label.cast(common).replace_strict(listed, places, default=None)


def sort_keys(name: str, dtype: pl.DataType, order: Sequence[Label] | None) -> list[pl.Expr]:
    """To sort a column of labels by, with nulls last. Strays come after the classes of `order`."""
    return [*([position(pl.col(name), dtype, order)] if order else []), pl.col(name)]


def in_order(classes: pl.Series, order: Sequence[Label] | None) -> pl.Series:
    keys = sort_keys(classes.name, classes.dtype, order)
    return classes.to_frame().sort(keys, nulls_last=True).to_series()


def is_ordered(label: pl.Expr, dtype: pl.DataType, order: Sequence[Label]) -> pl.Expr:
    """Guards a label, unless it is null, against being left out of `order`."""
    is_stray = label.is_not_null() & position(label, dtype, order).is_null()
    return guard(is_stray, errors.not_in_order(f'"{HOLE}"'), label)


class Scale:
    """Labels of one type, as the `metrics` of pairs see them."""

    def __init__(
        self, dtype: pl.DataType, options: MetricOptions, metrics: Iterable[Metric]
    ) -> None:
        self._dtype, self._options, self._order = dtype, options, options.order
        if not self._order and isinstance(dtype, pl.Enum):
            self._order = tuple(dtype.categories)
        self._is_ordinal = any(metric.is_ordinal for metric in metrics)
        if self._is_ordinal and not (self._order or rules.is_number(dtype)):
            raise errors.broken("no_scale")

    def place(self, label: pl.Expr) -> pl.Expr:
        if not self._is_ordinal:
            return pl.when(label.is_not_null()).then(0.0)
        if self._order:
            return position(label, self._dtype, self._order).cast(float)
        is_off = (place := label.cast(float)).abs() >= EXACT_BELOW
        return pl.when(guard(is_off, str(errors.broken("off_scale")))).then(place)

    def pair(
        self, truth: pl.Expr, prediction: pl.Expr, is_real: pl.Expr, over: Over
    ) -> Pair[pl.Expr]:
        """With no order, the scale spans the classes of a group's pairs for which `is_real`."""
        places = self.place(truth), self.place(prediction)
        real = [pl.when(is_real).then(x) for x in places]
        ends = over(pl.min_horizontal(real).min()), over(pl.max_horizontal(real).max())
        lowest, highest = (0, len(self._order) - 1) if self._order else ends
        return Pair(*places, gap(*places, lowest, highest, OPS), self._cost(truth, prediction))

    def _cost(self, truth: pl.Expr, prediction: pl.Expr) -> pl.Expr:
        if not (classes := self._options.priced_classes):
            return truth.is_null() * 0.0
        places, width = {x: i for i, x in enumerate([*classes, None])}, len(classes) + 1
        prices = {places[t] * width + places[p]: x for (t, p), x in self._options.costs.items()}
        row, column = (position(x, self._dtype, classes) for x in (truth, prediction))
        column = pl.when(prediction.is_null()).then(places[None]).otherwise(column)
        return (row * width + column).replace_strict(prices, default=0.0)


def reach(place: pl.Expr, amount: pl.Expr, occurs: pl.Expr, power: Power, over: Over) -> pl.Expr:
    """`gaps_from` on classes that are in order of their places. Those with none give null."""
    place = place - over(pl.when(occurs).then(place).min())
    amount = pl.when(place.is_not_null()).then(amount)
    return gaps_from(place, amount, power, lambda x: over(x.cum_sum()), lambda x: over(x.sum()))
