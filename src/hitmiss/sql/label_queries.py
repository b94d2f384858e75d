"""The verbs for predicted labels, as SQL."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hitmiss import errors
from hitmiss.fields import Field, quoted
from hitmiss.metrics.algebra import true_negatives
from hitmiss.metrics.outputs import Calculator, Given, Group, Output
from hitmiss.options import ROW_COLUMNS, Label, MetricOptions, Normalize
from hitmiss.sql import pairs, wilson
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.ops import COUNTS, OPS, SQUARES, Sql, classes_where, counts, text
from hitmiss.sql.query import Context, Query, as_sql, label_faults, render

TRUE_CLASS = "label IS NOT NULL AND members > 0"
Cast = Callable[[str], str]
# What a column's formula receives, from the counts or from their twins.
Counted = Callable[[Output, str], Given[Sql]]


class Predicted(NamedTuple):
    """A prediction's SQL, and its name in errors.

    The truth must keep to any `assumed_classes`, or the query fails with the message `otherwise`.
    """

    sql: str
    name: str
    assumed_classes: Sequence[Label] = ()
    otherwise: str = ""


def cells(query: Query, limit: int, more: Context | None = None, *, squares: bool = True) -> str:
    """Only the counting: `n` and `amount` for each group, truth, predictions and `cluster`.

    Where there are weights, `squares` adds a column of that name: the sum of their squares.
    `more` may split the cells by a score's bins.
    """
    d, roles = query.dialect, query.roles
    values = {**roles.predictions, **({"cluster": roles.cluster} if roles.cluster else {})}
    context = query.context({role: as_sql(d, value) for role, value in values.items()})
    context |= {"squares": squares and bool(roles.weight), **(more or {})}
    counting = render("histograms" if more else "labels", "cells", context)
    # Some drivers hand a list back as text, so the engine is asked.
    plain = (role for role, x in values.items() if isinstance(x, Field))
    nested = ", ".join(f"{d('is_nested', x)} AS {x}_is_nested" for x in ("truth", *plain))
    return f"SELECT *, {nested} FROM ({counting}) AS cells\nLIMIT {limit}\n{d('ending')}"


def per_class(query: Query, prediction: Predicted, options: MetricOptions) -> str:
    wanted, calculator = options.with_intervals(options.class_columns()), options.calculator(OPS)
    columns = class_columns(wanted, calculator, count_type(query))
    context = label_context(query, prediction, options)
    if options.needs_squares:
        context |= _staged(query.dialect, shares(wanted, calculator, of_class), wanted)
        columns |= staged_bounds(wanted, calculator)
    return query.finish("labels", "per_class", context, columns)


def summary(query: Query, prediction: Predicted, options: MetricOptions) -> str:
    calculator = options.calculator(OPS)
    if calculator.undefined is not None:
        calculator = calculator._replace(undefined=if_any_class(text(calculator.undefined)))
    wanted = options.with_intervals(options.summary_columns())
    columns = summary_columns(query.dialect, wanted, calculator, count_type(query))
    context = label_context(query, prediction, options) | {
        "pair_sums": pair_sums(wanted, calculator),
        "is_ordinal": any(x.metric.is_ordinal for x in wanted),
        "gap": pairs.GAP,
        "crossed": pairs.crossed(columns.values()),
        "prices": _prices(query.dialect, options),
    }
    if options.needs_squares:
        context |= _staged(query.dialect, shares(wanted, calculator, of_group), wanted)
        columns |= staged_bounds(wanted, calculator)
    return query.finish("labels", "summary", context, columns)


def confusion_matrix(
    query: Query, prediction: Predicted, options: MetricOptions, normalize: Normalize | None
) -> str:
    if options.labels:
        raise errors.broken("every_pair")
    columns = matrix_columns(count_type(query))
    if normalize:
        within = query.roles.keys + ([] if normalize == "all" else [normalize])
        columns["share"] = share(query.dialect, ", ".join(within))
    context = label_context(query, prediction, options._replace(positive=None))
    return query.finish("labels", "confusion_matrix", context, columns)


def class_columns(
    columns: Sequence[Output], calculator: Calculator[Sql], count: Cast
) -> dict[str, str]:
    scores = {c: str(calculator.of_class(c, COUNTS)) for c in columns}
    return {"label": "label"} | {
        c.name: count(score) if c.metric.is_count else score for c, score in scores.items()
    }


def summary_columns(
    d: Dialect, columns: Sequence[Output], calculator: Calculator[Sql], count: Cast
) -> dict[str, str]:
    scores = {c: str(calculator.of_group(c, group_for(c, {}))) for c in columns}
    return row_totals(d) | {
        c.name: count(f"COALESCE({score}, 0)") if c.metric.is_count else score
        for c, score in scores.items()
    }


def group_for(output: Output, sums: dict[str, str], twin: str = "") -> Group[Sql]:
    """A group's rows of class counts. The sums over pairs that `output` takes go into `sums`."""
    every, listed, positive = (classes_where(x, twin) for x in (None, "listed", "is_positive"))
    return Group(every, listed, positive, pairs.pairs_of(output.metric, sums, twin))


def of_class(output: Output, twin: str) -> Given[Sql]:
    return counts(twin)


def of_group(output: Output, twin: str) -> Given[Sql]:
    return group_for(output, {}, twin).given_to(output)


def shares(outputs: Sequence[Output], calculator: Calculator[Sql], counted: Counted) -> Context:
    """For each proportion, the columns from which its bounds are staged."""
    return {
        x.name: wilson.parts(
            x.name, calculator.weighed(x.metric, counted(x, ""), counted(x, SQUARES))
        )
        for x in outputs
        if x.is_proportion and not x.bound
    }


def staged_bounds(outputs: Sequence[Output], calculator: Calculator[Sql]) -> dict[str, str]:
    return {x.name: wilson.bound(x.metric.name, x.bound, calculator.z) for x in outputs if x.bound}


def pair_sums(outputs: Iterable[Output], calculator: Calculator[Sql]) -> dict[str, str]:
    found: dict[str, str] = {}
    for output in outputs:
        if output.metric.needs == "pairs":
            sums: dict[str, str] = {}
            calculator.of_group(output, group_for(output, sums))
            found |= sums
    return found


def row_totals(d: Dialect) -> dict[str, str]:
    totals = (("NOT NULL", "members"), ("NULL", "members"), ("NOT NULL", "unanswered"))
    return {
        name: d("bigint", f"COALESCE(SUM(CASE WHEN label IS {test} THEN {x} END), 0)")
        for name, (test, x) in zip(ROW_COLUMNS, totals, strict=True)
    }


def matrix_columns(count: Cast) -> dict[str, str]:
    return {"truth": "truth", "prediction": "prediction", "count": count("total")}


def share(d: Dialect, within: str) -> str:
    whole = f"SUM(total) OVER ({f'PARTITION BY {within}' if within else ''})"
    return str(OPS.ratio(Sql(d("double", "total")), Sql(d("double", whole))))


def if_any_class(value: str) -> Sql:
    """A group with no scored rows has null scores, whatever `zero_division` says."""
    return Sql(f"CASE WHEN COUNT(label) > 0 THEN {value} END")


def tn_formula(*, weighted: bool) -> str:
    """True negatives, with holes for the window that spans a group, and for a twin's ending."""
    return str(
        true_negatives(counts("{1}"), lambda x: Sql(f"SUM({x}) {{0}}"), OPS, weighted=weighted)
    )


def count_type(query: Query) -> Cast:
    return lambda x: x if query.roles.weight else query.dialect("bigint", x)


def _staged(d: Dialect, parts: Context, outputs: Sequence[Output]) -> Context:
    bounds = [d.identifier(x.name) for x in outputs if x.bound]
    return {"squares": True, "shares": parts, "bounds": bounds, "stages": wilson.stages()}


def _prices(d: Dialect, options: MetricOptions) -> list[list[str | None]]:
    return [
        [d.literal(truth), None if prediction is None else d.literal(prediction), text(price)]
        for (truth, prediction), price in options.costs.items()
    ]


def label_context(query: Query, prediction: Predicted, options: MetricOptions) -> Context:
    d, name = query.dialect, f'"{prediction.name}"'
    context = query.context({"prediction": prediction.sql}, options.named_classes, options)
    mixed = errors.text_against_numbers(quoted(query.roles.truth), name)
    context["faults"] |= {"prediction": label_faults(d, name), "mixed": d.literal(mixed)}
    context["faults"]["other_class"] = d.literal(prediction.otherwise)
    context["only_classes"] = ", ".join(map(d.literal, prediction.assumed_classes))
    marks = {"listed": "label IS NOT NULL" + " AND occurs > 0" * bool(options.named_classes)}
    if options.truth_only:
        marks["listed"] = TRUE_CLASS
    if options.labels:
        marks["listed"] = f"label IN ({', '.join(map(d.literal, options.labels))})"
    if options.positive is not None:
        marks["is_positive"] = f"label = {d.literal(options.positive)}"
    return context | {"marks": marks, "tn": tn_formula(weighted=bool(query.roles.weight))}
