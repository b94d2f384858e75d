"""Formulas for scores that are cut up: at a threshold, or into the bins of a calibration."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, NamedTuple

from hitmiss.metrics.algebra import Classes, Counts, N, Ops
from hitmiss.metrics.outputs import Group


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
