"""Notes on a model that does less than its metrics suggest."""

from __future__ import annotations

import polars as pl

from hitmiss.frames.ops import joined
from hitmiss.jobs.doubts import some
from hitmiss.jobs.notes.model import DIGITS, LEAST_IN_GROUP, LEAST_OF_KIND, Model, Row
from hitmiss.report import shown

_REVERSED_AUC = 0.4
_size, _effective, _support = map(pl.col, ("size", "effective", "support"))


def no_better(model: Model) -> str | None:
    """Accuracy that a constant answer would reach. Among many groups, chance gives some such."""
    if not model.shows_accuracy or model.has_another_aim:
        return None
    accuracy, constant = pl.col("tp") / _support, pl.col("most") / _support
    groups = model.groups.filter("is_decided", constant.round(DIGITS) < 1)
    shortfall = (constant - accuracy).round(DIGITS)
    if (found := groups.filter(shortfall >= 0)).is_empty():
        return None

    errors, allowed = (1 - accuracy) * _effective, (1 - constant) * _effective / 2
    is_sure = errors - allowed >= model.beyond_chance * (errors + allowed / 2).sqrt()
    is_sure &= _size >= LEAST_IN_GROUP
    is_general = ((shortfall * _size).sum() >= 0) & (_size.sum() >= LEAST_IN_GROUP)
    if not groups.select(is_general | (is_sure & (shortfall >= 0)).any()).item():
        return None

    def figures(group: Row) -> str:
        own, other = (shown.number(group[x] / group["support"]) for x in ("tp", "most"))
        return f"{own} against {other} for {some([group['commonest']])}"

    worst = model.worst(found, is_sure, shortfall)
    where = f" {model.in_groups(worst, len(found), figures)}" if model.keys else ""
    return (
        "Accuracy is no better than that of always answering the commonest class"
        f"{where or f': {figures(worst[0])}'}. To see whether the model tells the classes apart, "
        "go by balanced_accuracy or mcc."
    )


def never_predicted(model: Model) -> str | None:
    if not model.judged:
        return None
    found = model.pooled.filter(
        pl.col("tp") + pl.col("fp") == 0, _support > 0, _size >= LEAST_OF_KIND
    )
    if not any(x.metric.overall for x in model.judged):
        is_averaged = any(x.average for x in model.judged)
        if not is_averaged or model.options.labels:
            found = found.filter(model.among(model.options.named_classes))
    if found.is_empty():
        return None
    labels = found.sort(-pl.col("rows"), "label")["label"]
    verb, its = ("is", "its") if len(found) == 1 else ("are", "their")
    return (
        f"{some(labels)} {verb} never predicted, so all {its} {found['rows'].sum():,} rows are "
        f"missed, and {its} precision is 0/0."
    )


def reversed_scores(model: Model) -> str | None:
    """An AUC well under 0.5, by more than the standard error of scores that mean nothing."""
    auc, aucs = pl.col("roc_auc").round(DIGITS), model.aucs
    if aucs is None or (low := aucs.filter(auc <= _REVERSED_AUC)).is_empty():
        return None
    ranked, positives = pl.col("rows") - pl.col("abstained"), pl.col("positives")
    variance = (
        (ranked + 1) / (12.0 * positives * (ranked - positives)) * pl.col("rows") / _effective
    )
    is_sure = (0.5 - auc >= model.beyond_chance * variance.sqrt()) & (_size >= LEAST_IN_GROUP)
    found = joined(model.groups, low, model.keys).drop_nulls("roc_auc")
    if found.filter(is_sure).is_empty():
        return None

    def figures(group: Row) -> str:
        return shown.number(group["roc_auc"])

    worst = model.worst(found, is_sure, -auc)
    where = model.in_groups(worst, len(found), figures) if model.keys else f"({figures(worst[0])})"
    return (
        f"roc_auc is well under 0.5 {where}. Rows of {some([model.options.positive])} tend to "
        "score lower than the rest, so check that the score is that class's, and not another's."
    )
