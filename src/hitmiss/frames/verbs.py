"""The frame verbs for predicted labels. Each stays lazy and streams."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import polars as pl

from hitmiss.errors import broken
from hitmiss.fields import By, IntoColumn
from hitmiss.frames.any_frame import on_any_frame
from hitmiss.frames.columns import Frame, like
from hitmiss.frames.counting import Labelled, count_classes, count_pairs, fold, labelled_rows
from hitmiss.frames.labels import check_weight_kind
from hitmiss.frames.tables import ClassTable, confusion_table
from hitmiss.options import (
    Costs,
    Label,
    Labels,
    MetricOptions,
    Metrics,
    Normalize,
    WeightKind,
    ZeroDivision,
    check_normalize,
)


@on_any_frame
def per_class(
    frame: Frame,
    truth: IntoColumn,
    prediction: IntoColumn,
    *,
    by: By = None,
    weight: IntoColumn | None = None,
    labels: Labels | None = None,
    order: Iterable[Label] | None = None,
    metrics: Metrics | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
    confidence: float | None = None,
    weight_kind: WeightKind | None = None,
) -> Frame:
    """A row per group and class: its counts, then `metrics` (precision, recall and F1).

    `confidence` adds Wilson bounds to the metrics that are plain proportions. Weights are then
    sampling weights, unless `weight_kind="frequency"` says that a row stands for that many rows.

    >>> df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
    >>> hm.per_class(df, "y", "p").select("label", "tp", "recall").rows()
    [('a', 1, 0.5), ('b', 1, 1.0)]
    """
    options = MetricOptions.of(
        labels=labels,
        order=order,
        metrics=metrics,
        zero_division=zero_division,
        beta=beta,
        confidence=confidence,
        weighted=weight is not None,
        weight_kind=weight_kind,
    )
    check_weight_kind(weight_kind, weighted=weight is not None)
    rows = labelled_rows(frame, truth, prediction, by, weight, options.named_classes)
    rows = rows.with_squares() if options.needs_squares else rows
    return like(
        frame,
        _classes(frame, rows, options).per_class(options.with_intervals(options.class_columns())),
    )


@on_any_frame
def summary(
    frame: Frame,
    truth: IntoColumn,
    prediction: IntoColumn,
    *,
    by: By = None,
    weight: IntoColumn | None = None,
    labels: Labels | None = None,
    order: Iterable[Label] | None = None,
    costs: Costs | None = None,
    positive: Label | None = None,
    metrics: Metrics | None = None,
    zero_division: ZeroDivision = None,
    beta: float = 1.0,
    confidence: float | None = None,
    weight_kind: WeightKind | None = None,
) -> Frame:
    """A row per group: how many rows were scored, accuracy, and averaged scores.

    In `metrics`, "f1_macro" is one column. A bare "f1" is all three averages or, given
    `positive`, that class's own score. labels="truth" averages only the classes that are true of
    some row. `order` lists the classes for the ordinal metrics, and `costs` adds `mean_cost`.

    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "p": ["a", "b", "b", None]})
    >>> hm.summary(df, "y", "p", metrics=["accuracy", "recall_macro"]).to_dicts()
    [{'rows': 4, 'unlabelled': 0, 'abstained': 1, 'accuracy': 0.5, 'recall_macro': 0.5}]
    """
    options = MetricOptions.of(
        labels=labels,
        order=order,
        costs=costs,
        positive=positive,
        metrics=metrics,
        zero_division=zero_division,
        beta=beta,
        confidence=confidence,
        weighted=weight is not None,
        weight_kind=weight_kind,
    )
    check_weight_kind(weight_kind, weighted=weight is not None)
    rows = labelled_rows(frame, truth, prediction, by, weight, options.named_classes)
    rows = rows.with_squares() if options.needs_squares else rows
    columns = options.with_intervals(options.summary_columns())
    if not options.needs_pairs:
        return like(frame, _classes(frame, rows, options).summary(columns))
    pairs, weighted = count_pairs(rows).cache(), bool(rows.weight)
    classes = fold(pairs, rows.keys, rows.weights)
    table = ClassTable(classes, rows.by, rows.dtype, options, weighted=weighted)
    return like(frame, table.summary(columns, pairs))


@on_any_frame
def confusion_matrix(
    frame: Frame,
    truth: IntoColumn,
    prediction: IntoColumn,
    *,
    by: By = None,
    weight: IntoColumn | None = None,
    labels: Literal["truth"] | None = None,
    order: Iterable[Label] | None = None,
    normalize: Normalize | None = None,
) -> Frame:
    """A row per group and (truth, prediction) pair that occurs. Abstentions predict null.

    `normalize` adds each pair's `share` of its "truth", of its "prediction" or of "all" rows.
    With labels="truth", `order` need not list the stray predictions.

    >>> df = pl.DataFrame({"y": ["a", "a", "b"], "p": ["a", "b", "b"]})
    >>> hm.confusion_matrix(df, "y", "p", normalize="truth").rows()
    [('a', 'a', 1, 0.5), ('a', 'b', 1, 0.5), ('b', 'b', 1, 1.0)]
    """
    check_normalize(normalize)
    if (options := MetricOptions.of(labels=labels, order=order)).labels:
        raise broken("every_pair")
    rows = labelled_rows(frame, truth, prediction, by, weight)
    table = confusion_table(
        count_pairs(rows), rows.by, normalize, options, weighted=bool(rows.weight)
    )
    return like(frame, table)


def _classes(frame: Frame, rows: Labelled, options: MetricOptions) -> ClassTable:
    counts = count_classes(rows, "pairs" if isinstance(frame, pl.DataFrame) else "the cheaper")
    return ClassTable(counts, rows.by, rows.dtype, options, weighted=bool(rows.weight))
