"""Formulas for a model's scores: ranking, probabilities, calibration and cut-offs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Generic, NamedTuple

from hitmiss.metrics.algebra import Classes, Counts, N, Ops
from hitmiss.metrics.outputs import Group


class Step(NamedTuple, Generic[N]):
    """The rows that share a score, and (`tp`, `fp`) the rows that score at least as much."""

    positives: N
    negatives: N
    tp: N
    fp: N


class Outcome(NamedTuple, Generic[N]):
    """One row: 1 if it is positive and 0 if not, and the probability it was given."""

    actual: N
    probability: N


def roc_auc(step: Step[N], all_negatives: N, ops: Ops[N]) -> N:
    """Chance that a positive row outscores a negative one, a tie counting as half."""
    return ops.ratio(all_negatives - step.fp + 0.5 * step.negatives, all_negatives)


def roc_auc_error(step: Step[N], all_negatives: N, ops: Ops[N]) -> N:
    """The most that a binned ROC AUC can differ from the exact one."""
    return ops.ratio(0.5 * step.negatives, all_negatives)


def average_precision(step: Step[N], all_negatives: N, ops: Ops[N]) -> N:
    """Mean, over the positive rows, of the precision at that row's score."""
    return ops.ratio(step.tp, step.tp + step.fp)


def log_loss(row: Outcome[N], ops: Ops[N]) -> N:
    """Mean negative log of the probability given to what happened."""
    given = row.actual * row.probability + (1 - row.actual) * (1 - row.probability)
    return -1 * ops.log(ops.greatest(given, sys.float_info.epsilon))


def brier(row: Outcome[N], ops: Ops[N]) -> N:
    """Mean squared gap between the probability and what happened."""
    return (row.actual - row.probability) * (row.actual - row.probability)


# A ranking metric is the mean of its formula over the positive rows, and null with one class.
RANKING: dict[str, Callable[..., Any]] = {
    f.__name__: f for f in (roc_auc, roc_auc_error, average_precision)
}
# A loss is the mean of its formula over all rows, and null if any of them has no score.
LOSSES: dict[str, Callable[..., Any]] = {f.__name__: f for f in (log_loss, brier)}
SCORE_METRICS = ("roc_auc", "average_precision", *LOSSES)
BINNED_METRICS = ("roc_auc", *LOSSES)


SCORE_AVERAGES = ("macro", "weighted")


def class_average(average: str, score: N, support: N, total: Callable[[N], N], ops: Ops[N]) -> N:
    """A mean over the classes that occur in the truth. One null score among them makes it null."""
    present = ops.known(ops.ratio(support, support))
    share = support if average == "weighted" else present
    is_defined = 1 - ops.least(total(present * (1 - ops.known(score))), 1)
    return ops.ratio(total(score * share), is_defined * total(share))


class Bin(NamedTuple, Generic[N]):
    """The rows in one bin of probabilities. `expected` is the sum of their probabilities."""

    positives: N
    negatives: N
    expected: N

    def mean_score(self, ops: Ops[N]) -> N:
        return ops.ratio(self.expected, self.positives + self.negatives)

    def observed(self, ops: Ops[N]) -> N:
        return ops.ratio(self.positives, self.positives + self.negatives)

    def ece(self, total: Callable[[N], N], ops: Ops[N]) -> N:
        """Expected calibration error: the mean gap between `mean_score` and `observed`."""
        gap = ops.greatest(self.expected - self.positives, self.positives - self.expected)
        return ops.ratio(total(gap), total(self.positives + self.negatives))


def cost(fp: N, fn: N, fp_cost: N | float, fn_cost: N | float) -> N:
    return fp_cost * fp + fn_cost * fn


class Cut(NamedTuple, Generic[N]):
    """Positive and negative rows at one threshold: passing it, below it, or with no score."""

    tp: N
    fp: N
    positives_below: N
    negatives_below: N
    positives_unscored: N
    negatives_unscored: N

    def classes(self) -> tuple[Counts[N], Counts[N]]:
        """The positive and the negative class, as if the threshold had been applied."""
        tp, fp, positives_below, negatives_below, positives_unscored, negatives_unscored = self
        fn, tn = positives_below + positives_unscored, negatives_below + negatives_unscored
        positive = Counts(tp, fp, fn, tn, positives_unscored)
        missed, others = fp + negatives_unscored, tp + positives_unscored
        negative = Counts(negatives_below, positives_below, missed, others, negatives_unscored)
        return positive, negative

    def group(self, ops: Ops[N]) -> Group[N]:
        positive, negative = self.classes()
        both = Classes(ops, [positive, negative])
        return Group(both, both, Classes(ops, [positive], lambda x: x))
