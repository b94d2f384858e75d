"""Rows of a truth and its scores, under the label rules."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss import errors
from hitmiss.fields import By, ClassScores, Field, IntoColumn, Recipe, quoted
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import Selection, described, select
from hitmiss.frames.counting import Labelled, labelled
from hitmiss.frames.guards import guard
from hitmiss.frames.predictions import class_place, score_roles
from hitmiss.frames.score_columns import first_length, is_list, is_listed, named_labels, with_scores
from hitmiss.options import Label
from hitmiss.score_classes import (
    check_columns,
    checked_classes,
    has_class_scores,
    list_classes,
    list_places,
    score_columns,
)

_label = pl.col("label")


class ScoreRows(NamedTuple):
    """A selection with more columns: the truth as a `label`, and its `place` among the `classes`.

    The `scores` have the type `dtype`, and errors call them `name`. Each of the `checks` is an
    aggregate that raises. Scores that `are_made` come from a list or from logits.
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
    are_made: bool = False


class ScoreColumns(NamedTuple):
    """What a verb is to read. Without `positive`, there is a score for each class."""

    truth: IntoColumn
    score: IntoColumn | ClassScores
    positive: Label | None
    by: By
    weight: IntoColumn | None
    classes: Iterable[Label] | None
    logits: bool

    def rows(self, frame: pl.DataFrame | pl.LazyFrame, *, may_read: bool = True) -> ScoreRows:
        """Unless it `may_read` a list for its length, only the types are sure to be right."""
        scores, listed = score_columns(self.score, self.positive), None
        classes = checked_classes(self.classes)
        roles = score_roles(scores)
        selection = select(frame, self.by, truth=self.truth, weight=self.weight, **roles)
        rows, schema = selection.rows, selection.schema
        stored = tuple(Field((role,), described(x)[1:-1]) for role, x in roles.items())
        places, name = dict(zip(scores, range(len(scores)), strict=True)), quoted(stored[0])
        if is_list(dtype := schema["score_0"]) and not has_class_scores(self.score):
            width = dtype.size if isinstance(dtype, pl.Array) else None
            width = first_length(rows, stored[0]) if may_read and width is None else width
            listed = list_classes(name, width, classes, self.positive)
            places = list_places(name, listed, self.positive)
            scores = dict.fromkeys(places, roles["score_0"])
            truth = named_labels(pl.col("truth"), schema["truth"], listed, described(self.truth))
            rows = rows.with_columns(truth=truth[0])
        else:
            check_columns(self.score, self.positive, classes, name)
            for role, given in roles.items():
                rules.check_number(schema[role], described(given), "scores")
        if listed or self.logits:
            made = {place: Field((role,)) for role, place in score_roles(places).items()}
            recipe = Recipe(stored, made, len(listed) if listed else None, self.logits)
            rows = with_scores(rows, [recipe])
            selection = selection._replace(rows=rows, schema=rows.collect_schema())
        found = of_selection(
            selection,
            self.truth,
            scores,
            self.weight,
            per_class=self.positive is None,
            listed=listed,
        )
        return found._replace(are_made=bool(listed or self.logits))


def of_selection(
    selection: Selection,
    truth: IntoColumn,
    scores: Mapping[Label, IntoColumn],
    weight: IntoColumn | None,
    *,
    per_class: bool,
    positive: Label | None = None,
    listed: Sequence[Label] | None = None,
    may_lack_scores: bool = False,
) -> ScoreRows:
    """The columns have their standard names. Those that are given are for errors.

    `scores` are by class, unless they are several models' scores for the `positive` one. If they
    came in a list, `listed` has all of its classes. If a true class `may_lack_scores`, its rows are
    negative for every score.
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
    if listed and len(listed) > 1 and positive is None:
        checks.append(is_listed(_label, source.dtype, listed, described(truth)))
    if per_class:
        place = class_place(_label, classes, source.dtype)
        taken = [x for label, x in scores.items() if isinstance(x, str) and x == label]
        unscored = (_label.is_not_null() & pl.col("place").is_null()).any()
        if may_lack_scores:
            place = place.cast(pl.Int32).fill_null(-1)
        elif not listed:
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
        " or ".join(list(dict.fromkeys(map(described, scores.values())))[:3]),
        weight is not None,
        checks,
    )


def _checks(source: Labelled) -> list[pl.Expr]:
    weight = pl.when(_label.is_not_null()).then("weight").sum()
    return [x.all() for x in source.guards(label=_label.unique(), weight=weight)]
