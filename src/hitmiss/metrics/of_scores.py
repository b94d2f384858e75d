"""Metrics of a model's scores.

A ranking metric is the mean of its formula over the positive rows, and null with one class.
A loss is the mean of its formula over all rows, and null if any of them has no score.
"""

from __future__ import annotations

import math
import sys
from typing import cast

from hitmiss.metrics.algebra import N, Ops, Outcome, Step
from hitmiss.metrics.registry import built_in, metric


@metric(needs="ranking", higher_is_better=False, range=(0, 0.5))
def roc_auc_error(step: Step[N], all_negatives: N, ops: Ops[N]) -> N:
    """The most that a binned ROC AUC can differ from the exact one."""
    return ops.ratio(0.5 * step.negatives, all_negatives)


@built_in(needs="ranking", binning_error=roc_auc_error)
def roc_auc(step: Step[N], all_negatives: N, ops: Ops[N]) -> N:
    """Chance that a positive row outscores a negative one, a tie counting as half."""
    return ops.ratio(all_negatives - step.fp + 0.5 * step.negatives, all_negatives)


@built_in(needs="ranking")
def average_precision(step: Step[N], all_negatives: N, ops: Ops[N]) -> N:
    """Mean, over the positive rows, of the precision at that row's score."""
    return ops.ratio(step.tp, step.tp + step.fp)


@built_in(needs="balanced")
def roc_auc_ovo(step: Step[N], all_negatives: N, ops: Ops[N]) -> N:
    """Hand and Till's AUC: the mean, over all pairs of classes, of the AUC within the pair."""
    return cast(N, roc_auc.formula(step, all_negatives, ops))


def _surprise(probability: N, ops: Ops[N]) -> N:
    return -1 * ops.log(ops.greatest(probability, sys.float_info.epsilon))


def _of_the_truth(row: Outcome[N], ops: Ops[N], classes: int) -> N:
    return row.actual * _surprise(row.probability, ops)


def _of_every_class(row: Outcome[N], ops: Ops[N], classes: int) -> N:
    """Two classes count as one, so that their Brier score is that of either one's probability."""
    return cast(N, (0.5 if classes == 2 else 1) * brier.formula(row, ops))


@built_in(needs="losses", higher_is_better=False, range=(0, math.inf), multiclass=_of_the_truth)
def log_loss(row: Outcome[N], ops: Ops[N]) -> N:
    """Mean negative log of the probability given to what happened."""
    given = row.actual * row.probability + (1 - row.actual) * (1 - row.probability)
    return _surprise(given, ops)


@built_in(needs="losses", higher_is_better=False, multiclass=_of_every_class)
def brier(row: Outcome[N], ops: Ops[N]) -> N:
    """Mean squared gap between the probability and what happened."""
    return (row.actual - row.probability) * (row.actual - row.probability)
