"""The verb for example mistakes, and how confident a row's prediction was."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss import errors
from hitmiss.fields import By, ClassScores, IntoColumn
from hitmiss.forks import check_not_forked
from hitmiss.frames.any_frame import on_any_frame
from hitmiss.frames.columns import Frame, described, select
from hitmiss.frames.counting import Labelled, labelled
from hitmiss.frames.examples import confidence, examples, in_one_read, in_two_reads
from hitmiss.frames.guards import guard
from hitmiss.frames.labels import classes_in
from hitmiss.frames.predictions import score_roles
from hitmiss.frames.scales import position
from hitmiss.frames.score_columns import (
    RowScores,
    as_score,
    is_list,
    list_place,
    named_labels,
    softmax,
)
from hitmiss.options import DEFAULT_EXAMPLES, Label, checked_examples
from hitmiss.score_classes import checked_classes, has_class_scores, own_names, score_columns

_truth, _prediction = map(pl.col, ("truth", "prediction"))
# The plans of tables that give the same rows in the same order again.
_IN_MEMORY, _IN_FILES = re.compile(r"DF \["), re.compile(r"(Parquet|Ipc) SCAN")


@on_any_frame
def mistakes(
    frame: Frame,
    truth: IntoColumn,
    prediction: IntoColumn,
    n: int = DEFAULT_EXAMPLES,
    *,
    by: By = None,
    weight: IntoColumn | None = None,
    score: IntoColumn | ClassScores | None = None,
    positive: Label | None = None,
    classes: Iterable[Label] | None = None,
    logits: bool = False,
) -> Frame:
    """`hm.mistakes`, for a frame whose truth and prediction are named."""
    n, scores = checked_examples(n), _Scores(score, positive, checked_classes(classes), logits)
    names = {"truth": described(truth), "prediction": described(prediction)}

    def planned(row: pl.Expr | None) -> tuple[Labelled, list[pl.Expr]]:
        columns = {"truth": truth, "prediction": prediction, "weight": weight, "row": row}
        selection = select(frame, by, **columns, **scores.roles)
        rows = labelled(
            selection, names, None if weight is None else described(weight), scores.named
        )
        if only := own_names(prediction):
            rows = rows._replace(only=(only, names["truth"]))
        if score is None:
            return rows, []
        sureness, checks = scores.confidence(selection.schema, rows.dtype, names)
        return rows._replace(rows=rows.rows.with_columns(confidence=sureness)), checks

    def choose(row: pl.Expr | None) -> pl.DataFrame:
        rows, checks = planned(row)
        found = examples(rows, n, *checks)
        if len(scores.named) == 1 and len(found):
            _check_occurs(scores.named[0], rows, found)
        return found

    def read() -> pl.DataFrame:
        plan = frame.lazy().explain(optimized=False)
        # With a score the examples lie all over a file, and a second read would skip nothing.
        if _IN_MEMORY.match(plan) or (_IN_FILES.match(plan) and score is None):
            return in_two_reads(choose, frame.lazy())[1]
        return in_one_read(choose, frame.collect_schema())[1]

    planned(None)  # so that a LazyFrame's wrong names and types are refused now
    if isinstance(frame, pl.LazyFrame):
        return pl.defer(read, schema=frame.collect_schema())
    check_not_forked()
    return frame[choose(None)["row"]]


def _check_occurs(positive: Label, source: Labelled, found: pl.DataFrame) -> None:
    """A misspelt class would turn the ranking round. One in no example may never be mistaken."""
    classes = classes_in(found, ("truth", "prediction"))
    if positive not in list(classes):
        true = source.rows.select(_truth.drop_nulls().unique()).collect().to_series()
        if positive not in list(true):
            raise errors.unknown("class", positive, classes.append(true).unique().sort())


class _Scores(NamedTuple):
    score: IntoColumn | ClassScores | None
    positive: Label | None
    classes: Sequence[Label] | None
    logits: bool

    @property
    def columns(self) -> dict[Label, IntoColumn]:
        return {} if self.score is None else score_columns(self.score, self.positive)

    @property
    def roles(self) -> dict[str, IntoColumn]:
        return score_roles(self.columns)

    @property
    def named(self) -> list[Label]:
        is_named = has_class_scores(self.score) or self.positive is not None
        return list(self.columns) if is_named and not self.classes else []

    def confidence(
        self, schema: pl.Schema, dtype: pl.DataType, names: Mapping[str, str]
    ) -> tuple[pl.Expr, list[pl.Expr]]:
        """For labels of type `dtype`, with the checks that every true class has a score."""
        name = described(self.roles["score_0"])
        if is_list(schema["score_0"]) and not has_class_scores(self.score):
            return self._in_lists(schema["score_0"], dtype, {**names, "score": name})
        if self.classes:
            raise errors.HitmissError(errors.no_list(name))
        scores = [as_score(pl.col(x), schema[x], described(own)) for x, own in self.roles.items()]
        if len(scores) == 1:  # whose order a sigmoid would not change
            return confidence(scores, self.named, _prediction, dtype), []
        if self.logits:
            each = softmax(pl.concat_arr(x.cast(pl.Float64) for x in scores).arr.to_list())
            own = each.list.get(position(_prediction, dtype, self.named)).fill_nan(None)
        else:
            own = confidence(scores, self.named, _prediction, dtype)
        is_unscored = _truth.is_not_null() & position(_truth, dtype, self.named).is_null()
        return own, [
            guard(is_unscored, errors.unscored_class(names["truth"], own_names(self.score)))
        ]

    def _in_lists(
        self, listed: pl.DataType, dtype: pl.DataType, names: Mapping[str, str]
    ) -> tuple[pl.Expr, list[pl.Expr]]:
        def place(role: str) -> pl.Expr:
            label, named = named_labels(pl.col(role), dtype, self.classes or range(2), names[role])
            if self.classes:
                return position(label, named, self.classes)
            return pl.when(label >= 0).then(label.cast(pl.Int64, strict=False))

        name, how = names["score"], {"logits": self.logits}
        lists = RowScores.in_lists(pl.col("score_0"), listed, name, self.classes, **how)
        if self.positive is None:
            own = lists.scores.list.get(place("prediction"), null_on_oob=True)
        else:
            at = list_place(name, self.classes, self.positive)
            score = lists.scores.list.get(at, null_on_oob=True)
            said = pl.when(_prediction.is_not_null()).then(place("prediction").fill_null(-1))
            own = confidence([score], [at], said, pl.Int64())
        is_unlisted = _truth.is_not_null() & (
            place("truth").is_null() | (place("truth") >= lists.length)
        )
        message = errors.unlisted_class(names["truth"], self.classes or (0, 1, "..."))
        return own, [guard(is_unlisted, message), lists.checked(pl.lit(True))]
