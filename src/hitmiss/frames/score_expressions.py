"""Metrics of a model's scores, as native Polars aggregates."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

import polars as pl

from hitmiss import errors
from hitmiss.fields import IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import described
from hitmiss.frames.guards import guard
from hitmiss.frames.ops import OPS, amount, field
from hitmiss.frames.score_columns import is_list, list_place, one_score
from hitmiss.frames.typed import Rows, Typed, with_types
from hitmiss.metrics import Metric
from hitmiss.metrics.algebra import Outcome, Step
from hitmiss.options import Label
from hitmiss.score_classes import checked_classes, needs_positive


def score_expression(
    metric: Metric,
    truth: IntoColumn,
    score: IntoColumn,
    positive: Label | None,
    weight: IntoColumn | None,
    classes: Iterable[Label] | None = None,
    *,
    logits: bool = False,
) -> pl.Expr:
    if metric.overall:
        raise errors.HitmissError(
            f"For {metric.name}, which is of all classes, use hm.score_summary."
        )
    chosen = needs_positive(positive)
    listed, name = checked_classes(classes), described(score)

    def build(typed: Typed) -> pl.Expr:
        stored, dtype = typed["score"]
        own, _ = one_score(stored, dtype, name, chosen, listed, logits=logits)
        rows = Rows(typed, {"truth": truth}, weight, [] if is_list(dtype) else [chosen])
        label, checks = rows.labels["truth"], list[pl.Expr]()
        if is_list(dtype):
            place, *checks = own.place(label, rows.dtype, described(truth), listed)
            actual = place == list_place(name, listed, chosen)
        else:
            actual = label == rules.literal(chosen, rows.dtype)
        if metric.needs == "losses":
            found = _mean_loss(metric, actual, own.scores, rows.weight, name)
        else:
            found = _ranking(metric, actual, own.scores, rows.weight)
        return rows.checked(found, *checks)

    return with_types(build, truth=truth, score=score, weight=weight).alias(metric.name)


def is_outside(score: pl.Expr) -> pl.Expr:
    return (score < 0) | (score > 1)


def _mean_loss(
    metric: Metric, actual: pl.Expr, score: pl.Expr, weight: pl.Expr | None, name: str
) -> pl.Expr:
    """`actual` is null on unlabelled rows, and `score` on abstentions."""
    scored = actual.is_not_null()
    loss = metric.formula(Outcome(actual.cast(pl.Float64), score.cast(pl.Float64)), OPS)
    total = pl.when(scored).then(loss if weight is None else loss * weight).sum()
    outside, missing = ((scored & x).any() for x in (is_outside(score), score.is_null()))
    is_known = guard(outside, errors.not_probabilities(name)) & ~missing
    return pl.when(is_known).then(OPS.ratio(total, amount(scored, weight)))


def _ranking(metric: Metric, actual: pl.Expr, score: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    """The mean of a ranking metric's formula over the positive rows.

    Each stage is a list of structs, because Polars would sort again for every mention of a
    sorted column.
    """
    steps = (
        _unweighted_steps(actual, score, metric)
        if weight is None
        else _steps(actual, score, weight)
    )
    step, all_negatives = Step(*map(field, Step._fields)), field("all_negatives").first()
    terms = step.positives * metric.formula(step, all_negatives, OPS)
    mean = pl.when(all_negatives > 0).then(OPS.ratio(terms.sum(), step.positives.sum()))
    return steps.list.eval(mean).list.first()


def _reads_tp(metric: Metric) -> bool:
    """Whether the positives above each step must be found, which takes one more search."""
    step = Step(*map(pl.col, Step._fields))
    return "tp" in metric.formula(step, pl.col("all"), OPS).meta.root_names()


def _as_struct(step: Step[pl.Expr], all_negatives: pl.Expr) -> pl.Expr:
    fields = step._asdict() | {"all_negatives": all_negatives}
    return pl.struct(x.cast(pl.Float64).alias(name) for name, x in fields.items())


def _steps(actual: pl.Expr, score: pl.Expr, weight: pl.Expr) -> pl.Expr:
    """A step for each distinct score."""
    tp, fp = (pl.when(side).then(weight).otherwise(0.0) for side in (actual, ~actual))
    ranked = pl.struct(score=score, tp=tp, fp=fp).sort_by(score, descending=True, nulls_last=True)
    score, tp, fp = map(field, ("score", "tp", "fp"))
    last_of_tie = score.ne_missing(score.shift(1)).shift(-1, fill_value=True)
    totals = ranked.implode().list.eval(pl.struct(tp.cum_sum(), fp.cum_sum()).filter(last_of_tie))
    step = Step(tp - tp.shift(1, fill_value=0), fp - fp.shift(1, fill_value=0), tp, fp)
    return totals.list.eval(_as_struct(step, fp.last()))


def _unweighted_steps(actual: pl.Expr, score: pl.Expr, metric: Metric) -> pl.Expr:
    """A step for each positive row. Sorting the two sides apart is far quicker than `sort_by`."""
    sides = (
        pl.struct(score=score.filter(x).sort(), actual=side)
        for x, side in ((actual, True), (~actual, False))
    )
    positives, negatives = (field("score").filter(x) for x in (field("actual"), ~field("actual")))
    below, through = (negatives.search_sorted(positives, side) for side in ("left", "right"))
    lower = positives.search_sorted(positives, "left") if _reads_tp(metric) else 0
    found = pl.struct(
        below=below, through=through, tp=positives.len() - lower, total=negatives.len()
    )
    places = reduce(pl.Expr.append, sides).implode().list.eval(found)
    below, through, total = map(field, ("below", "through", "total"))
    step = Step(pl.lit(1), through - below, field("tp"), total - below)
    return places.list.eval(_as_struct(step, total))
