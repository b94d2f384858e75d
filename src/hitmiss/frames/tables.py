"""Counts to tidy tables. Whichever engine did the counting, this does the scoring."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, cast, get_args

import polars as pl

from hitmiss.frames.columns import tidy
from hitmiss.frames.counting import guarded
from hitmiss.frames.labels import series
from hitmiss.frames.ops import OPS, aggregate, per_group
from hitmiss.frames.scales import Scale, is_ordered, reach, sort_keys
from hitmiss.metrics import METRICS
from hitmiss.metrics.algebra import Classes, Counts, Pair, Pairs, Power, true_negatives
from hitmiss.metrics.outputs import Calculator, Given, Group, Output
from hitmiss.metrics.proportions import Weighed
from hitmiss.options import ROW_COLUMNS, Label, MetricOptions, Normalize, key_names

_label, _rows, _amount, _squares = map(pl.col, ("label", "rows", "amount", "squares"))
_PAIR = Pair(*(pl.col(f"pair_{name}") for name in Pair._fields))
_CROSSED: dict[str, Power] = {f"crossed_{power}": power for power in get_args(Power)}
_SUMS = pl.col(r"^sum_\d+$").sum()
_EXACT = Counts(*map(pl.col, ("tp", "fp", "fn", "tn", "fn_abstained")))
_SQUARES = Counts(*(pl.col(f"{x.meta.output_name()}_squares") for x in _EXACT))


def as_doubles(counts: Counts[pl.Expr]) -> Counts[pl.Expr]:
    """Products of Int64 counts overflow from about 100,000 rows."""
    return Counts(*(x.cast(pl.Float64) for x in counts))


_DOUBLES = Counts(*(pl.col(f"double_{name}") for name in Counts._fields))
_DOUBLING = [x.alias(f"double_{name}") for name, x in as_doubles(_EXACT)._asdict().items()]


class ClassTable:
    """Class counts, completed with true negatives and with the classes that `options` name.

    Bounds of sampling weights need counts that have their squares.
    """

    def __init__(
        self,
        classes: pl.LazyFrame,
        by: Sequence[str],
        dtype: pl.DataType,
        options: MetricOptions,
        *,
        weighted: bool,
    ) -> None:
        self._by, self._dtype, self._options = by, dtype, options
        self._amount = "weight" if weighted else "rows"
        self._keys = keys = key_names(len(by))
        if options.named_classes:
            classes = self._padded(classes.cache())
        if options.order:
            judged = pl.when(_rows > 0).then(_label) if options.truth_only else _label
            classes = guarded(classes, [is_ordered(judged, dtype, options.order)], "tp")
        kinds = {"tn": _EXACT} | ({"tn_squares": _SQUARES} if options.needs_squares else {})
        negatives = {
            name: true_negatives(x, lambda x: per_group(x.sum(), keys), OPS, weighted=weighted)
            for name, x in kinds.items()
        }
        self._counts = classes.with_columns(**negatives).with_columns(_DOUBLING)

    def per_class(self, columns: Sequence[Output]) -> pl.LazyFrame:
        table = self._counts.filter(_listed(self._options, self._dtype))
        bounds, metrics = _class_metrics(tuple(columns), self._options)
        table = bounds.on(table).select(*self._keys, "label", *metrics)
        order = sort_keys("label", self._dtype, self._options.order)
        return tidy(table, self._by, ["label", *(c.name for c in columns)], order)

    def summary(self, columns: Sequence[Output], pairs: pl.LazyFrame | None = None) -> pl.LazyFrame:
        """`pairs` are the counts behind the classes, for the metrics that need them."""
        terms, of_pairs, bounds, scores = _group_metrics(tuple(columns), self._options, self._dtype)
        if of_pairs:
            assert pairs is not None
            scale = Scale(self._dtype, self._options, (x.metric for x in columns))
            parts = (self._crossed(scale, terms), terms), (self._scored(scale, pairs), of_pairs)
            table = pl.concat([x.select(*self._keys, *own) for x, own in parts], how="diagonal")
        else:
            table = self._counts.select(*self._keys, *terms)
        table = bounds.on(aggregate(table, self._keys, _SUMS)).select(*self._keys, *scores)
        if self._options.fills_empty_groups:
            names = [c.name for c in columns if not c.metric.is_count]
            table = table.with_columns(pl.when(_rows > 0).then(pl.col(name)) for name in names)
        return tidy(table, self._by, [*ROW_COLUMNS, *(c.name for c in columns)])

    def _scored(self, scale: Scale, pairs: pl.LazyFrame) -> pl.LazyFrame:
        labels, over = pl.col("truth"), partial(per_group, keys=self._keys)
        fields = scale.pair(labels, pl.col("prediction"), _rows > 0, over)._asdict()
        return pairs.drop_nulls("truth").with_columns(
            *(x.alias(f"pair_{name}") for name, x in fields.items()), amount=pl.col(self._amount)
        )

    def _crossed(self, scale: Scale, terms: list[pl.Expr]) -> pl.LazyFrame:
        """The class counts, with their parts of those `Pairs.by_chance` that the `terms` take."""
        used = {name for x in terms for name in x.meta.root_names()}
        place, over = pl.col("place"), partial(per_group, keys=self._keys)
        crossed = {
            name: _DOUBLES.support * reach(place, _DOUBLES.predicted, _rows > 0, power, over)
            for name, power in _CROSSED.items()
            if name in used
        }
        placed = self._counts.with_columns(place=scale.place(_label))
        return placed.sort(place).with_columns(**crossed) if crossed else self._counts

    def _padded(self, classes: pl.LazyFrame) -> pl.LazyFrame:
        named = series(self._options.named_classes, self._dtype)
        groups = classes.filter(_label.is_not_null()).select(*self._keys, rows=_rows * 0).unique()
        empty = groups.join(named.to_frame().lazy(), how="cross")
        classes = classes.with_columns(occurs=1)
        return pl.concat([classes, empty], how="diagonal").group_by(*self._keys, "label").sum()


class _WeightedBounds:
    """Bounds for sampling weights. Each step is a column, or the expression would be huge."""

    def __init__(self, calculator: Calculator[pl.Expr]) -> None:
        self._calculator = calculator
        # Every proportion takes the same steps, in the same order.
        self.steps: dict[str, dict[str, pl.Expr]] = {}

    def of(self, column: Output, counts: Given[pl.Expr], squares: Given[pl.Expr]) -> pl.Expr:
        def named(step: str, x: pl.Expr) -> pl.Expr:
            self.steps.setdefault(step, {})[name := f"{step}_of_{column.metric.name}"] = x
            return pl.col(name)

        assert column.bound
        weighed = self._calculator.weighed(column.metric, counts, squares)
        weighed = Weighed(*map(named, weighed._fields, weighed, strict=True))
        share = weighed.share.in_rows(named("row_weight", weighed.row_weight(OPS, named)), OPS)
        # It is NaN where the squares overflow.
        return share.bound(column.bound, self._calculator.z, OPS).fill_nan(None)

    def on(self, table: pl.LazyFrame) -> pl.LazyFrame:
        for columns in self.steps.values():
            table = table.with_columns(**columns)
        return table


def _cached_if_built_in[F: Callable[..., Any]](build: F) -> F:
    """On a small table, building expressions takes longer than running them.

    A formula of the caller's own is always called afresh: it may read a variable that has changed.
    """
    cached = lru_cache(maxsize=64)(build)

    def either(columns: tuple[Output, ...], *more: Any) -> Any:
        are_built_in = all(METRICS.get(c.metric.name) is c.metric for c in columns)
        return (cached if are_built_in else build)(columns, *more)

    return cast(F, either)


@_cached_if_built_in
def _class_metrics(
    columns: tuple[Output, ...], options: MetricOptions
) -> tuple[_WeightedBounds, list[pl.Expr]]:
    bounds = _WeightedBounds(calculator := options.calculator(OPS))

    def value(column: Output) -> pl.Expr:
        if column.bound and options.needs_squares:
            return bounds.of(column, _DOUBLES, _SQUARES)
        return calculator.of_class(column, _EXACT if column.metric.is_count else _DOUBLES)

    return bounds, [value(column).alias(column.name) for column in columns]


@_cached_if_built_in
def _group_metrics(
    columns: tuple[Output, ...], options: MetricOptions, dtype: pl.DataType
) -> tuple[list[pl.Expr], list[pl.Expr], _WeightedBounds, list[pl.Expr]]:
    """The terms to add up over each group's classes, and its pairs, and the metrics of the sums."""
    terms: dict[str, pl.Expr] = {}

    def total(term: pl.Expr) -> pl.Expr:
        name = next((n for n, x in terms.items() if x.meta.eq(term)), f"sum_{len(terms)}")
        terms[name] = term
        return pl.col(name)

    def classes(counts: Counts[pl.Expr], among: pl.Expr) -> Classes[pl.Expr]:
        return Classes(OPS, [counts], lambda x: total(pl.when(among).then(x)))

    def group(counts: Counts[pl.Expr], amount: pl.Expr = _amount) -> Group[pl.Expr]:
        chosen = None if options.positive is None else [options.positive]
        every, listed, positive = (
            classes(counts, x)
            for x in (_among(None, dtype), _listed(options, dtype), _among(chosen, dtype))
        )
        pairs = Pairs(
            OPS, _PAIR, lambda x: total(x * amount), lambda k: total(pl.col(f"crossed_{k}"))
        )
        return Group(every, listed, positive, pairs)

    calculator, exact, doubles = options.calculator(OPS), group(_EXACT), group(_DOUBLES)
    bounds, squares = _WeightedBounds(calculator), group(_SQUARES, _squares)

    def value(column: Output) -> pl.Expr:
        if column.bound and options.needs_squares:
            return bounds.of(column, doubles.given_to(column), squares.given_to(column))
        return calculator.of_group(column, exact if column.metric.is_count else doubles)

    scores = [
        total(_rows * _label.is_not_null()).alias("rows"),
        total(_rows * _label.is_null()).alias("unlabelled"),
        total(pl.col("abstained")).alias("abstained"),
        *(value(column).alias(column.name) for column in columns),
    ]
    steps = (x for step in bounds.steps.values() for x in step.values())
    used = {name for x in (*steps, *scores) for name in x.meta.root_names()}
    named = [
        (x.alias(name), not {"amount", "squares"}.isdisjoint(x.meta.root_names()))
        for name, x in terms.items()
        if name in used
    ]
    return (
        [x for x, of_pairs in named if not of_pairs],
        [x for x, of_pairs in named if of_pairs],
        bounds,
        scores,
    )


def _listed(options: MetricOptions, dtype: pl.DataType) -> pl.Expr:
    """The `labels`, or else a group's own classes, which need not include the positive one."""
    if options.labels is None and options.truth_only:
        return _label.is_not_null() & (_rows > 0)
    if options.labels is None and options.named_classes:
        return _label.is_not_null() & (pl.col("occurs") > 0)
    return _among(options.labels, dtype)


def _among(labels: Sequence[Label] | None, dtype: pl.DataType) -> pl.Expr:
    return _label.is_not_null() if labels is None else _label.is_in(series(labels, dtype).implode())


def confusion_table(
    pairs: pl.LazyFrame,
    by: Sequence[str],
    normalize: Normalize | None,
    options: MetricOptions,
    *,
    weighted: bool,
) -> pl.LazyFrame:
    roles, dtype = ("truth", "prediction"), pairs.collect_schema()["truth"]
    table = pairs.filter(pl.col("truth").is_not_null())
    if order := options.order:
        judged = roles[:1] if options.truth_only else roles
        table = guarded(table, [is_ordered(pl.col(x), dtype, order) for x in judged], "rows")
    table = table.with_columns(count=pl.col("weight" if weighted else "rows"))
    outputs = ["truth", "prediction", "count"]
    if normalize:
        within = key_names(len(by)) + ([] if normalize == "all" else [normalize])
        amount = pl.col("count").cast(pl.Float64)
        table = table.with_columns(share=OPS.ratio(amount, per_group(amount.sum(), within)))
        outputs.append("share")
    return tidy(table, by, outputs, [x for role in roles for x in sort_keys(role, dtype, order)])
