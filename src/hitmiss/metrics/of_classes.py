"""Metrics of class counts. To add one, declare it here and run `python -m hitmiss.generate`."""

from __future__ import annotations

from hitmiss.metrics.algebra import Classes, Counts, N, Ops
from hitmiss.metrics.registry import built_in


@built_in(is_count=True)
def tp(c: Counts[N], ops: Ops[N]) -> N:
    """Members of the class that were found."""
    return c.tp


@built_in(is_count=True, higher_is_better=False)
def fp(c: Counts[N], ops: Ops[N]) -> N:
    """Rows of other classes that were given to the class."""
    return c.fp


@built_in(is_count=True, higher_is_better=False)
def fn(c: Counts[N], ops: Ops[N]) -> N:
    """Members of the class that were missed, abstentions included."""
    return c.fn


@built_in(is_count=True)
def tn(c: Counts[N], ops: Ops[N]) -> N:
    """Rows of other classes that were not given to the class."""
    return c.tn


@built_in(is_count=True)
def support(c: Counts[N], ops: Ops[N]) -> N:
    """Members of the class."""
    return c.support


@built_in(proportion=True)
def precision(c: Counts[N], ops: Ops[N]) -> N:
    """Share of the rows given to a class that belong to it."""
    return ops.ratio(c.tp, c.tp + c.fp)


@built_in(proportion=True)
def recall(c: Counts[N], ops: Ops[N]) -> N:
    """Share of a class's members that were found."""
    return ops.ratio(c.tp, c.tp + c.fn)


@built_in()
def f1(c: Counts[N], ops: Ops[N]) -> N:
    """Harmonic mean of precision and recall."""
    return ops.ratio(2 * c.tp, 2 * c.tp + c.fp + c.fn)


@built_in()
def fbeta(c: Counts[N], ops: Ops[N], *, beta: N | float = 1) -> N:
    """Harmonic mean of precision and recall, with recall mattering beta times as much."""
    found = (1 + beta * beta) * c.tp
    return ops.ratio(found, found + beta * beta * c.fn + c.fp)


@built_in(proportion=True)
def specificity(c: Counts[N], ops: Ops[N]) -> N:
    """Share of the other classes' rows that were kept out of a class."""
    return ops.ratio(c.tn, c.tn + c.fp)


@built_in(proportion=True)
def npv(c: Counts[N], ops: Ops[N]) -> N:
    """Negative predictive value: share of the rows kept out of a class that belong elsewhere."""
    return ops.ratio(c.tn, c.tn + c.fn)


@built_in(proportion=True, higher_is_better=False)
def false_positive_rate(c: Counts[N], ops: Ops[N]) -> N:
    """Share of the other classes' rows that were given to a class."""
    return ops.ratio(c.fp, c.fp + c.tn)


@built_in(proportion=True, higher_is_better=False)
def false_negative_rate(c: Counts[N], ops: Ops[N]) -> N:
    """Share of a class's members that were missed."""
    return ops.ratio(c.fn, c.fn + c.tp)


@built_in(proportion=True)
def jaccard(c: Counts[N], ops: Ops[N]) -> N:
    """Overlap of a class's members and the rows given to it, as a share of their union."""
    return ops.ratio(c.tp, c.tp + c.fp + c.fn)


@built_in(needs="classes", proportion=True)
def accuracy(classes: Classes[N], ops: Ops[N]) -> N:
    """Share of the scored rows that were predicted correctly."""
    return ops.ratio(classes.sum(lambda c: c.tp), classes.sum(lambda c: c.support))


@built_in(needs="classes")
def balanced_accuracy(classes: Classes[N], ops: Ops[N]) -> N:
    """Mean recall of the classes that occur in the truth."""
    return classes.mean(lambda c: ops.ratio(c.tp, c.support))


@built_in(needs="classes", range=(-1, 1))
def mcc(classes: Classes[N], ops: Ops[N]) -> N:
    """Matthews correlation between truth and prediction, from -1 to 1."""
    rows = classes.sum(lambda c: c.support)
    abstained = classes.sum(lambda c: c.abstained)
    # Equal to `rows`, but added up from the predictions, so that their variance is exactly 0
    # when all are alike, even with weights that round.
    answers = classes.sum(lambda c: c.predicted) + abstained
    truth_variance = rows * rows - classes.sum(lambda c: c.support * c.support)
    prediction_variance = (
        answers * answers - classes.sum(lambda c: c.predicted * c.predicted) - abstained * abstained
    )
    covariance = rows * classes.sum(lambda c: c.tp) - _chance(classes)
    return ops.ratio(covariance, ops.sqrt(truth_variance * prediction_variance))


@built_in(needs="classes", range=(-1, 1))
def kappa(classes: Classes[N], ops: Ops[N]) -> N:
    """Cohen's kappa: agreement beyond what the class frequencies give by chance, up to 1."""
    rows, chance = classes.sum(lambda c: c.support), _chance(classes)
    return ops.ratio(rows * classes.sum(lambda c: c.tp) - chance, rows * rows - chance)


def _chance(classes: Classes[N]) -> N:
    return classes.sum(lambda c: c.support * c.predicted)
