"""The formulas of DuckDB's macros, and the aggregate macros that call them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hitmiss.metrics import METRICS, Metric, needing, of_labels
from hitmiss.metrics.algebra import Classes, Counts, Outcome, Pair, Pairs, Step, gap, true_negatives
from hitmiss.metrics.outputs import AVERAGES, Average, Calculator, Group, Output
from hitmiss.sql.ops import COUNTS, OPS, Sql
from hitmiss.sql.pairs import without_scale
from hitmiss.sql.query import Context

# Filling 0/0 in the end result is left to the macro that calls the formula.
_CALCULATOR = Calculator(OPS, None, Sql("in_mean"), Sql("beta"), 0)
_IN_STRUCT = Counts(*(Sql(f"_c.{name}") for name in COUNTS))
_TRUTH, _PREDICTION = "hm__label(truth)", "hm__label(prediction)"
_CELLS = {
    "tp": f"{_TRUTH} = positive AND {_PREDICTION} = positive",
    "fp": f"{_TRUTH} <> positive AND {_PREDICTION} = positive",
    "fn": f"{_TRUTH} = positive AND {_PREDICTION} IS DISTINCT FROM positive",
    "tn": f"{_TRUTH} <> positive AND {_PREDICTION} IS DISTINCT FROM positive",
    "fn_abstained": f"{_TRUTH} = positive AND {_PREDICTION} IS NULL",
}


def context(metrics: Sequence[Metric]) -> Context:
    totals: dict[str, Sql] = {}

    def total(x: Sql) -> Sql:
        totals[name := f"sum_{len(totals) + 1}"] = x
        return Sql(f"_totals.{name}")

    classes = _list_classes()
    score = Metric("score", lambda c, ops: Sql("_c.score"), "")
    group = Group(classes, classes, classes)
    step = Step(*map(Sql, Step._fields))
    return {
        "metrics": [_metric(metric) for metric in of_labels(metrics)],
        "means": {
            a: _CALCULATOR.of_group(Output(score, a), group) for a in AVERAGES if a != "micro"
        },
        "pooled": _as_struct(classes.pooled()),
        "cells": _CELLS,
        "list_tn": true_negatives(_IN_STRUCT, total, OPS, weighted=True),
        "list_totals": totals,
        "list_gap": gap(
            Sql("_p.truth"), Sql("_p.prediction"), Sql("_ends.lowest"), Sql("_ends.highest"), OPS
        ),
        "ranking": [
            _described(x, step.positives * x.formula(step, Sql("all_negatives"), OPS))
            for x in needing(metrics, "ranking")
        ],
        "losses": [
            _described(x, x.formula(Outcome(*map(Sql, Outcome._fields)), OPS))
            for x in needing(metrics, "losses")
        ],
    }


def _as_struct(counts: Counts[Sql]) -> str:
    return "{" + ", ".join(f"{name}: {x}" for name, x in zip(COUNTS, counts, strict=True)) + "}"


def _averaged(name: str, average: Average, beta: str, in_mean: str) -> str:
    """A per-class formula, averaged over the list `classes`."""
    score = f"hm__{name}({', '.join(map(str, _IN_STRUCT))}, {beta})"
    if average == "micro":
        return f"[{score} FOR _c IN [hm__pooled(classes)]][1]"
    return f"hm__{average}([struct_insert(_c, score := {score}) FOR _c IN classes], {in_mean})"


def _described(metric: Metric, formula: Sql) -> Context:
    return {"name": metric.name, "meaning": metric.meaning, "formula": formula}


def _list_classes() -> Classes[Sql]:
    def over_list(function: str) -> Callable[[Sql], Sql]:
        return lambda x: Sql(f"{function}([{x} FOR _c IN classes])")

    return Classes(OPS, [_IN_STRUCT], over_list("list_sum"), over_list("list_avg"))


def _of_pairs(metric: Metric, calculator: Calculator[Sql]) -> str:
    """It streams, unless the formula takes what depends on the group's other pairs."""

    def over_list(x: Sql) -> Sql:
        return Sql(f"coalesce(list_sum([{Sql('_p.amount') * x} FOR _p IN _pairs]), 0)")

    def over_rows(x: Sql) -> Sql:
        weighted = Sql("hm__weight(weight)") * x
        return Sql(f"coalesce(sum(CASE WHEN {_TRUTH} IS NOT NULL THEN {weighted} END), 0)")

    def of(pair: Pair[Sql], total: Callable[[Sql], Sql]) -> str:
        pairs = Pairs(OPS, pair, total, lambda power: Sql(f"hm__crossed_gaps(_pairs, {power})"))
        return str(calculator.of_class(Output(metric), pairs))

    if metric.priced:
        price = Sql(f"hm__pair_price({_TRUTH}, {_PREDICTION}, costs)")
        return of(without_scale(Sql(_TRUTH), Sql(_PREDICTION), price), over_rows)
    listed = Pair(Sql("_p.truth"), Sql("_p.prediction"), Sql("_p.gap"), Sql("0"))
    if "_p.gap" in (formula := of(listed, over_list)) or "hm__crossed_gaps" in formula:
        return f'[{formula} FOR _pairs IN [hm__pair_list(truth, prediction, weight, "order")]][1]'
    truth, prediction = (Sql(f'hm__scale_place({x}, "order")') for x in (_TRUTH, _PREDICTION))
    return of(listed._replace(truth=truth, prediction=prediction), over_rows)


def _metric(metric: Metric) -> Context:
    counts = _list_classes() if metric.overall else COUNTS
    beta = "hm__beta(beta)" if metric.takes_beta else "1"
    traits = metric._asdict() | {"overall": metric.overall, "beta": metric.takes_beta}
    if metric.needs == "pairs":
        of_rows = _of_pairs(metric, _CALCULATOR._replace(beta=Sql(beta)))
        return traits | {"of_rows": of_rows, "is_ordinal": metric.is_ordinal}
    traits["formula"] = _CALCULATOR.of_class(Output(metric), counts)
    if metric.overall:
        return traits | {"of_rows": _of_rows(metric, beta)}
    cast = "" if metric.is_count else "::DOUBLE"
    cells = (
        f"\n      hm__count_{name}(truth, prediction, positive, weight){cast}" for name in COUNTS
    )
    in_mean = "hm__in_mean(zero_division)"
    return traits | {
        "of_positive": f"hm__{metric.name}({','.join(cells)}, {beta})",
        "averages": {a: _averaged(metric.name, a, beta, in_mean) for a in AVERAGES},
    }


def _of_rows(metric: Metric, beta: str) -> str:
    if metric is METRICS["accuracy"]:
        # Accuracy only adds over classes, so all of them can be counted as one.
        hits = f"hm__amount({_TRUTH} = {_PREDICTION}, weight)"
        rows = f"hm__amount({_TRUTH} IS NOT NULL, weight)"
        return f"hm__accuracy([{{tp: {hits}, fn: {rows} - {hits}}}], 1)"
    classes = "hm__class_list(truth, prediction, weight, NULL)"
    return f"[hm__{metric.name}(classes, {beta}) FOR classes IN [{classes}]][1]"
