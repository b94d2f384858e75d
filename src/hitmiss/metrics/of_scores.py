"""Metrics of a model's scores.

A ranking metric is the mean of its formula over the positive rows, and null with one class.
A loss is the mean of its formula over all rows, and null if any of them has no score.
"""

from __future__ import annotations

import math
import sys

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


@built_in(needs="losses", higher_is_better=False, range=(0, math.inf))
def log_loss(row: Outcome[N], ops: Ops[N]) -> N:
    """Mean negative log of the probability given to what happened."""
    given = row.actual * row.probability + (1 - row.actual) * (1 - row.probability)
    return -1 * ops.log(ops.greatest(given, sys.float_info.epsilon))


@built_in(needs="losses", higher_is_better=False)
def brier(row: Outcome[N], ops: Ops[N]) -> N:
    """Mean squared gap between the probability and what happened."""
    return (row.actual - row.probability) * (row.actual - row.probability)
