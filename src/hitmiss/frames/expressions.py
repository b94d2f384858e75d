"""A metric of counts as one native Polars aggregate."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.guards import guard
from hitmiss.frames.ops import OPS, field
from hitmiss.frames.score_expressions import score_expression
from hitmiss.frames.tables import as_doubles
from hitmiss.frames.typed import Rows, Typed, with_types
from hitmiss.metrics import METRICS
from hitmiss.metrics.algebra import Classes, Counts, true_negatives
from hitmiss.metrics.outputs import Average, Group, Output, averages_of
from hitmiss.options import (
    Label,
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
    labels: Iterable[Label] | None = None,
    weight: IntoColumn | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
) -> pl.Expr:
    """Any metric, such as one of your own, as an aggregate expression.

    It streams with `positive`, or with up to 32 `labels`. Finding the classes by itself, it
    holds the columns in memory: for a big table use `hm.summary`, which always streams.

    >>> def miss_rate(c, ops):
    ...     return ops.ratio(c.fn, c.support)
    >>> df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
    >>> df.select(hm.expression(miss_rate, "y", "p", average="macro")).to_dicts()
    [{'miss_rate_macro': 0.25}]
    """
    options = MetricOptions.of(
        labels=labels, positive=positive, zero_division=zero_division, beta=beta
    )
    wanted = _column(metric, positive, average)
    if wanted.metric.is_of_scores:
        return score_expression(wanted.metric, truth, prediction, positive, weight)

    def build(typed: Typed) -> pl.Expr:
        names = {"truth": truth, "prediction": prediction}
        rows = Rows(typed, names, weight, options.named_classes)
        value = _score(wanted, rows, options)
        if options.zero_division in (0, 1) or options.labels:
            value = value if wanted.metric.is_count else pl.when(rows.scored.any()).then(value)
        return rows.checked(value)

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

    def score(parts: Sequence[Counts[pl.Expr]]) -> pl.Expr:
        def formula(named: list[Counts[pl.Expr]]) -> pl.Expr:
            counts = [widen(rows.counts(sums)) for sums in named]
            if options.positive is not None:
                return calculator.of_class(wanted, counts[0])
            classes = Classes(OPS, counts)
            return calculator.of_group(wanted, Group(classes, classes, classes))

        return _counted_once(parts, formula)

    if wanted.metric.needs == "pairs":
        return calculator.of_class(wanted, rows.pairs())
    # Accuracy only adds over classes, so all of them can be counted as one.
    if options.positive is not None or wanted.metric is METRICS["accuracy"]:
        return score([rows.sums_of(options.positive)])
    if options.labels and len(options.labels) <= MAX_STREAMED_LABELS:
        value = score([rows.sums_of(label) for label in options.labels])
        return _if_complete(value, wanted, rows, options) if wanted.metric.overall else value

    counts = widen(Counts(*map(field, Counts._fields)))
    every = Classes(OPS, [counts], pl.Expr.sum, pl.Expr.mean)
    listed = every
    if options.labels:
        among = field("label").is_in(rules.series(options.labels, rows.dtype).implode())
        listed = Classes(OPS, [counts], lambda x: pl.when(among).then(x).sum())
    value = calculator.of_group(wanted, Group(every, listed, every))
    return _class_list(rows, options.labels or ()).list.eval(value).list.first()


def _counted_once(
    parts: Sequence[Counts[pl.Expr]], formula: Callable[[list[Counts[pl.Expr]]], pl.Expr]
) -> pl.Expr:
    """Polars would aggregate a count again for each mention of it, so they go in a struct."""
    names = [[f"{name}_{i}" for name in Counts._fields] for i in range(len(parts))]
    used = set(formula([Counts(*map(pl.col, row)) for row in names]).meta.root_names())
    pairs = (
        pair for row, part in zip(names, parts, strict=True) for pair in zip(row, part, strict=True)
    )
    counts = pl.struct(x.alias(name) for name, x in pairs if name in used)
    value = formula([Counts(*map(field, row)) for row in names])
    return pl.list([counts]).list.eval(value).list.first()


def _if_complete(value: pl.Expr, wanted: Output, rows: Rows, options: MetricOptions) -> pl.Expr:
    listed = rules.series(options.named_classes, rows.dtype).implode()
    unlisted = pl.any_horizontal(~x.is_in(listed) for x in rows.labels.values()) & rows.scored
    message = (
        f"{wanted.name} uses every class, but the data has one that is not in labels. "
        "List them all, leave labels out, or use hm.summary."
    )
    return pl.when(guard(unlisted.any(), message)).then(value)


def _class_list(rows: Rows, named: Sequence[Label]) -> pl.Expr:
    """A group's classes as one list of structs, with the fields of `Counts` and `label`."""
    pair = pl.struct(x.alias(role) for role, x in rows.labels.items())
    if rows.weight is None:
        # Evaluated once: value_counts gives a different order each time.
        pairs = pair.filter(rows.scored).value_counts(name="amount")
        pairs = pairs.struct.rename_fields(["pair", "amount"]).implode()
    else:
        pairs = pl.struct(pair=pair, amount=rows.weight).filter(rows.scored).implode()

    truth, prediction = (field("pair").struct.field(role) for role in rows.labels)
    dtype = pl.Int64 if rows.weight is None else pl.Float64
    amount = field("amount").cast(dtype)
    hit, none = truth.eq_missing(prediction), amount * 0
    sides = pl.struct(
        label=truth,
        tp=amount * hit,
        fp=none,
        fn=amount * ~hit,
        abstained=amount * prediction.is_null(),
    ).append(pl.struct(label=prediction, tp=none, fp=amount * ~hit, fn=none, abstained=none))
    entries = pairs.list.eval(sides)
    fields = ("tp", "fp", "fn", "abstained")
    if named:
        zeros = (pl.lit(0, dtype).alias(name) for name in fields)
        empty = rules.series(named, rows.dtype).to_frame().select(pl.struct("label", *zeros))
        entries = entries.list.concat(pl.lit(empty.to_series().implode()).first())

    label = field("label")
    sums = pl.struct(label, *(field(name).sum().over(label) for name in fields))
    classes = entries.list.eval(sums.filter(label.is_first_distinct() & label.is_not_null()))
    counts = Counts(*map(field, Counts._fields))
    tn = true_negatives(counts, pl.Expr.sum, OPS, weighted=rows.weight is not None)
    return classes.list.eval(pl.struct(label, *map(field, fields), tn=tn))
