"""Notes on metrics that rest on fewer rows than it seems."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from hitmiss.jobs.notes.model import DIGITS, LEAST_IN_GROUP, LEAST_OF_KIND, Model, Row
from hitmiss.report import shown

_MANY_UNLABELLED, _MANY_UNANSWERED, _MANY_IN_GROUP = 0.2, 0.1, 0.5
# Uneven weights leave under this part of the rows, and under this many.
_UNEVEN, _FEW_EFFECTIVE = 0.1, 100
_rows, _unlabelled, _effective = map(pl.col, ("rows", "unlabelled", "effective"))


def unlabelled(model: Model) -> str | None:
    def figures(x: Row) -> str:
        rows = x["rows"] + x["unlabelled"]
        return f"{x['unlabelled']:,} of {rows:,}, or {_percent(x['unlabelled'] / rows)}"

    parts = _unlabelled, _rows + _unlabelled
    where = _many(model, "unlabelled", *parts, _MANY_UNLABELLED, figures)
    return where and (
        f"Many rows have no truth {where}. They are not scored, so the metrics hold for them only "
        "if they are like the labelled rows."
    )


def unanswered(model: Model) -> str | None:
    def figures(x: Row) -> str:
        share = _percent(x["fn_abstained"] / x["support"]) + " of the weight" * model.how.weighted
        return f"{x['abstained']:,} of {x['rows']:,}, or {share}"

    parts = pl.col("fn_abstained"), pl.col("support")
    if not (where := _many(model, "abstained", *parts, _MANY_UNANSWERED, figures)):
        return None
    if not model.columns:
        note = f"Many rows have no score {where}. Ranking metrics leave them out."
        return note if model.how.cutoff else None
    note = (
        f"Many rows have no answer {where}. They count as misses, which lowers accuracy and recall "
        "but not precision."
    )
    right, answered = model.totals["tp"], model.totals["support"] - model.totals["fn_abstained"]
    if model.shows_accuracy and not model.keys and right:
        note += f" On the rest, accuracy is {shown.number(right / answered)}."
    return note


def uneven_weights(model: Model) -> str | None:
    if not model.how.has_squares or model.how.weight_kind == "frequency":
        return None
    found = model.groups.filter(
        _effective > 0, _effective < _FEW_EFFECTIVE, _effective < _UNEVEN * _rows
    )
    if found.filter(_rows >= LEAST_IN_GROUP).is_empty():
        return None

    def figures(x: Row) -> str:
        return f"{x['rows']:,} rows tell as much as {x['effective']:.0f} of equal weight"

    worst = model.worst(found, _rows / _effective)
    where = model.in_groups(worst, len(found), figures) if model.keys else f"({figures(worst[0])})"
    return f"A few rows hold most of the weight {where}. The metrics are mostly those rows'."


def _many(
    model: Model,
    kind: str,
    part: pl.Expr,
    whole: pl.Expr,
    least: float,
    figures: Callable[[Row], str],
) -> str | None:
    """The figures of a `kind` of rows, if they are many in all, or else most of some groups."""
    if model.totals[kind] < LEAST_OF_KIND:
        return None
    overall, share = (
        (x / y).fill_nan(0).round(DIGITS) for x, y in ((part.sum(), whole.sum()), (part, whole))
    )
    if model.groups.select(overall).item() >= least:
        return f"({figures(model.totals)})"
    found = model.groups.filter(share > _MANY_IN_GROUP)
    is_large = pl.col(kind) >= LEAST_IN_GROUP
    if found.filter(is_large).is_empty():
        return None
    return model.in_groups(model.worst(found, is_large, share), len(found), figures)


def _percent(share: float) -> str:
    """Never 100% if there is any other row."""
    return "over 99%" if 0.99 < round(share, DIGITS) < 1 else f"{round(share, DIGITS):.0%}"
