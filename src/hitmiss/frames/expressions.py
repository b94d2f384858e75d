"""A metric of counts as one native Polars aggregate."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import polars as pl

from hitmiss.errors import HitmissError, broken
from hitmiss.fields import IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.class_lists import over_classes
from hitmiss.frames.guards import guard
from hitmiss.frames.ops import OPS, field, of_aggregates
from hitmiss.frames.pair_expressions import pair_expression
from hitmiss.frames.score_expressions import score_expression
from hitmiss.frames.tables import as_doubles
from hitmiss.frames.typed import Rows, Typed, with_types
from hitmiss.metrics import METRICS
from hitmiss.metrics.algebra import Classes, Counts
from hitmiss.metrics.outputs import Average, Group, Output, averages_of
from hitmiss.options import (
    Costs,
    Label,
    Labels,
    MetricLike,
    MetricOptions,
    ZeroDivision,
    label_output,
    one_of,
    output_named,
)

# Each listed class costs a few passes over the rows. Past this many, grouping is far quicker.
MAX_STREAMED_LABELS = 32


def expression(
    metric: MetricLike,
    truth: IntoColumn,
    prediction: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average | None = None,
    labels: Labels | None = None,
    order: Iterable[Label] | None = None,
    costs: Costs | None = None,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
    weight: IntoColumn | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
) -> pl.Expr:
    """Any metric, such as one of your own, as an aggregate expression.

    It streams with `positive`, or with up to 32 `labels`. Left to find the classes, it streams
    only without groups or weights: for a big table use `hm.summary`, which always streams.

    >>> def miss_rate(c, ops):
    ...     return ops.ratio(c.fn, c.support)
    >>> df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
    >>> df.select(hm.expression(miss_rate, "y", "p", average="macro")).to_dicts()
    [{'miss_rate_macro': 0.25}]
    """
    options = MetricOptions.of(
        labels=labels,
        order=order,
        costs=costs,
        positive=positive,
        zero_division=zero_division,
        beta=beta,
    )
    wanted = _column(metric, positive, average)
    if wanted.metric.priced and not options.prices:
        raise broken("no_costs")
    is_own = wanted.metric.needs == "pairs" and METRICS.get(wanted.name) is not wanted.metric
    if options.prices and not (wanted.metric.priced or is_own):
        raise HitmissError(f"{wanted.name} takes no costs.")
    if options.order and wanted.metric.needs != "pairs":
        raise HitmissError(f"{wanted.name} takes no order.")
    if wanted.metric.is_of_scores:
        return score_expression(
            wanted.metric, truth, prediction, positive, weight, classes, logits=logits
        )
    if classes is not None or logits:
        raise HitmissError(f"{wanted.name} takes labels. Give `classes` and `logits` to hm.argmax.")

    def build(typed: Typed) -> pl.Expr:
        names = {"truth": truth, "prediction": prediction}
        rows = Rows(typed, names, weight, options.named_classes)
        return _score(wanted, rows, options)

    return with_types(build, truth=truth, prediction=prediction, weight=weight).alias(wanted.name)


def _column(metric: MetricLike, positive: Label | None, average: Average | None) -> Output:
    wanted = output_named(metric)
    if wanted.bound:
        label_output(wanted)  # which refuses it
    name, averages = wanted.metric.name, averages_of(wanted.metric)
    if average and wanted.average:
        raise HitmissError(f"{wanted.name} names its average. Leave `average` out.")
    average = average or wanted.average
    if wanted.metric.is_of_scores:
        if average:
            raise HitmissError(f"For an average of {name} over classes, use hm.score_summary.")
    elif wanted.metric.overall:
        if positive is not None or average:
            raise HitmissError(f"{name} is about all classes: it takes no positive or average.")
    elif (positive is None) == (average is None):
        raise HitmissError(
            f"{name} is a per-class metric. Give exactly one of positive=CLASS and "
            f"average={' or '.join(map(repr, averages))}."
        )
    elif average:
        one_of("average", average, averages)
    return Output(wanted.metric, average)


def _score(wanted: Output, rows: Rows, options: MetricOptions) -> pl.Expr:
    calculator = options.calculator(OPS)
    widen = (lambda counts: counts) if wanted.metric.is_count else as_doubles
    needs_rows = (
        options.zero_division in (0, 1) or bool(options.labels)
    ) and not wanted.metric.is_count

    def checked(value: pl.Expr) -> pl.Expr:
        return rows.checked(pl.when(rows.scored.any()).then(value) if needs_rows else value)

    def score(parts: Sequence[Counts[pl.Expr]]) -> pl.Expr:
        def formula(named: list[Counts[pl.Expr]]) -> pl.Expr:
            counts = [widen(rows.counts(sums)) for sums in named]
            if options.positive is not None:
                return calculator.of_class(wanted, counts[0])
            classes = Classes(OPS, counts)
            return calculator.of_group(wanted, Group(classes, classes, classes))

        return _counted_once(parts, formula)

    if wanted.metric.needs == "pairs":
        return checked(pair_expression(wanted, rows, options))
    # Accuracy only adds over classes, so all of them can be counted as one.
    if options.positive is not None or wanted.metric is METRICS["accuracy"]:
        return checked(score([rows.sums_of(options.positive)]))
    if options.labels and len(options.labels) <= MAX_STREAMED_LABELS:
        value = score([rows.sums_of(label) for label in options.labels])
        return checked(
            _if_complete(value, wanted, rows, options) if wanted.metric.overall else value
        )

    def of_classes(dtype: pl.DataType) -> pl.Expr:
        counts = widen(Counts(*map(field, Counts._fields)))
        listed = every = Classes(OPS, [counts], pl.Expr.sum, pl.Expr.mean)
        if options.labels or options.truth_only:
            among = field("pairs") > 0
            if options.labels:
                among = field("label").is_in(rules.series(options.labels, dtype).implode())
            listed = Classes(OPS, [counts], lambda x: pl.when(among).then(x).sum())
        return calculator.of_group(wanted, Group(every, listed, every))

    return over_classes(rows, options.labels or (), of_classes, needs_rows=needs_rows)


def _counted_once(
    parts: Sequence[Counts[pl.Expr]], formula: Callable[[list[Counts[pl.Expr]]], pl.Expr]
) -> pl.Expr:
    names = [[f"{name}_{i}" for name in Counts._fields] for i in range(len(parts))]
    used = set(formula([Counts(*map(pl.col, row)) for row in names]).meta.root_names())
    pairs = (
        pair for row, part in zip(names, parts, strict=True) for pair in zip(row, part, strict=True)
    )
    value = formula([Counts(*map(field, row)) for row in names])
    return of_aggregates(value, {name: x for name, x in pairs if name in used})


def _if_complete(value: pl.Expr, wanted: Output, rows: Rows, options: MetricOptions) -> pl.Expr:
    listed = rules.series(options.named_classes, rows.dtype).implode()
    unlisted = pl.any_horizontal(~x.is_in(listed) for x in rows.labels.values()) & rows.scored
    message = (
        f"{wanted.name} uses every class, but the data has one that is not in labels. "
        "List them all, leave labels out, or use hm.summary."
    )
    return pl.when(guard(unlisted.any(), message)).then(value)
