"""Rows of a truth and its scores, under the label rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from hitmiss import errors
from hitmiss.fields import By, IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import Selection, described, select
from hitmiss.frames.counting import Labelled, labelled
from hitmiss.frames.guards import guard
from hitmiss.frames.predictions import class_place, score_roles
from hitmiss.options import Label

_label = pl.col("label")


class ScoreRows(NamedTuple):
    """A selection with more columns: the truth as a `label`, and its `place` among the `classes`.

    The `scores` have the type `dtype`, and errors call them `name`. Each of the `checks` is an
    aggregate that raises.
    """

    rows: pl.LazyFrame
    by: list[str]
    keys: pl.Schema
    classes: pl.Series
    scores: list[str]
    dtype: pl.DataType
    name: str
    weighted: bool
    checks: list[pl.Expr]


def score_rows(
    frame: pl.DataFrame | pl.LazyFrame,
    truth: IntoColumn,
    scores: Mapping[Label, IntoColumn],
    by: By,
    weight: IntoColumn | None,
    *,
    per_class: bool = False,
) -> ScoreRows:
    selection = select(frame, by, truth=truth, weight=weight, **score_roles(scores))
    return of_selection(selection, truth, scores, weight, per_class=per_class)


def of_selection(
    selection: Selection,
    truth: IntoColumn,
    scores: Mapping[Label, IntoColumn],
    weight: IntoColumn | None,
    *,
    per_class: bool,
    positive: Label | None = None,
) -> ScoreRows:
    """The columns have their standard names. Those that are given are for errors.

    `scores` are by class, unless they are several models' scores for the `positive` one.
    """
    schema, roles = selection.schema, score_roles(scores)
    classes = list(scores) if positive is None else [positive]
    copied = selection._replace(
        rows=selection.rows.with_columns(label="truth"),
        schema=pl.Schema({**schema, "label": schema["truth"]}),
    )
    weight_name = None if weight is None else described(weight)
    source = labelled(copied, {"label": described(truth)}, weight_name, classes)
    for role, name in roles.items():
        rules.check_number(schema[role], described(name), "scores")
    first, *others = {schema[role] for role in roles}
    dtype = first if first.is_float() and not others else pl.Float64()

    checks = _checks(source)
    if per_class:
        place = class_place(_label, classes, source.dtype)
        taken = [x for label, x in scores.items() if isinstance(x, str) and x == label]
        unscored = (_label.is_not_null() & pl.col("place").is_null()).any()
        checks.append(guard(unscored, errors.unscored_class(described(truth), taken)))
    else:
        place = (_label != rules.literal(classes[0], source.dtype)).cast(pl.Int8)
    return ScoreRows(
        source.rows.drop("rows").with_columns(pl.col(list(roles)).cast(dtype), place=place),
        selection.by,
        pl.Schema({key: schema[key] for key in selection.keys}),
        rules.series(classes, source.dtype),
        list(roles),
        dtype,
        " or ".join(described(name) for name in list(scores.values())[:3]),
        weight is not None,
        checks,
    )


def _checks(source: Labelled) -> list[pl.Expr]:
    weight = pl.when(_label.is_not_null()).then("weight").sum()
    return [x.all() for x in source.guards(label=_label.unique(), weight=weight)]
