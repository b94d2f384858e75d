"""From counts to output columns: averages, the rule for 0/0, and Wilson's interval."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Generic, Literal, NamedTuple, cast

from hitmiss.errors import HitmissError
from hitmiss.metrics.algebra import Classes, Counts, N, Number, Ops, Pairs
from hitmiss.metrics.proportions import BOUNDS, Bound, Share, Undivided, Weighed, populations
from hitmiss.metrics.registry import Metric

Average = Literal["macro", "micro", "weighted"]
AVERAGES: tuple[Average, ...] = ("macro", "micro", "weighted")
SCORE_AVERAGES: tuple[Average, ...] = ("macro", "weighted")
type Given[X: Number] = Counts[X] | Classes[X] | Pairs[X]


class Output(NamedTuple):
    """One output column. A per-class metric with no average is that of a single class."""

    metric: Metric
    average: Average | None = None
    bound: Bound | None = None

    @property
    def name(self) -> str:
        return "_".join(part for part in (self.metric.name, self.average, self.bound) if part)

    @property
    def is_of_one_class(self) -> bool:
        return not (self.metric.overall or self.average)

    @property
    def is_proportion(self) -> bool:
        return self.metric.proportion and self.average is None


def averages_of(metric: Metric) -> tuple[Average, ...]:
    """The averages that a metric has. Counts can only be summed."""
    if metric.is_of_scores and not metric.overall:
        return SCORE_AVERAGES
    return () if metric.overall else ("micro",) if metric.is_count else AVERAGES


def every_output(metrics: Iterable[Metric]) -> list[Output]:
    return [Output(m, average) for m in metrics for average in (None, *averages_of(m))]


def with_bounds(columns: Iterable[Output]) -> list[Output]:
    """Follow each proportion with the bounds of its Wilson interval."""
    return [
        column._replace(bound=bound)
        for column in columns
        for bound in (None, *(BOUNDS if column.is_proportion else ()))
    ]


class Group(NamedTuple, Generic[N]):
    """One group's classes: all of them, those that are averaged, and the positive one."""

    every: Classes[N]
    listed: Classes[N]
    positive: Classes[N]
    pairs: Pairs[N] | None = None

    def given_to(self, column: Output) -> Given[N]:
        """What the formula of a column receives, unless it is a mean over classes."""
        if column.metric.needs == "pairs":
            if self.pairs is None:
                raise HitmissError(f"{column.name} needs predicted labels, which a curve lacks.")
            return self.pairs
        if column.metric.overall:
            return self.every
        return (self.listed if column.average else self.positive).pooled()


class Calculator(NamedTuple, Generic[N]):
    """Evaluates columns in one engine.

    0/0 is shown as `undefined` and enters a mean as `undefined_in_mean`, where None is null.
    `z` is the normal quantile of the confidence level.
    """

    ops: Ops[N]
    undefined: N | float | None
    undefined_in_mean: N | float | None
    beta: N | float
    z: N | float

    def of_class(self, column: Output, counts: Given[N]) -> N:
        """A column's formula on one class, or on all classes if its metric is overall."""
        if column.bound:
            return self.share(column.metric, counts).bound(column.bound, self.z, self.ops)
        value = self.apply(column.metric, counts, self.ops)
        return value if column.metric.is_count else self._fill(value, self.undefined)

    def of_group(self, column: Output, group: Group[N]) -> N:
        if column.average in (None, "micro"):
            return self.of_class(column, group.given_to(column))
        return self._fill(self._mean(column, group.listed), self.undefined)

    def share(self, metric: Metric, counts: Given[N]) -> Share[N]:
        ops: Any = Undivided(self.ops)
        with suppress(TypeError):  # from arithmetic on a share
            given = counts.with_ops(ops) if isinstance(counts, Pairs) else counts
            if isinstance(share := self.apply(metric, given, ops), Share):
                return share
        raise HitmissError(
            f"{metric.name} is declared a proportion, so it must return one ratio of rows to rows."
        )

    def weighed(self, metric: Metric, counts: Given[N], squares: Given[N]) -> Weighed[N]:
        """A proportion of `counts` of sampling weights, given the same counts of their squares."""
        ops, (own, squared) = self.ops, (self.share(metric, x) for x in (counts, squares))
        typical = ops.ratio(squared.rows, own.rows)
        if not (isinstance(counts, Counts) and isinstance(squares, Counts)):
            return Weighed(*own, *squared, typical, typical)
        # Precision's hits and misses are of different classes, which may be sampled differently.
        alike, theirs = (self.share(metric, populations(x)) for x in (counts, squares))
        sides = ops.ratio(theirs.hits, alike.hits), ops.ratio(theirs.misses, alike.misses)
        return Weighed(
            *own, *squared, *(ops.greatest(ops.fill(x, typical), 1e-12 * typical) for x in sides)
        )

    def _mean(self, column: Output, classes: Classes[N]) -> N:
        def score(c: Counts[N]) -> N:
            return self._fill(self.apply(column.metric, c, self.ops), self.undefined_in_mean)

        def share(c: Counts[N]) -> N:
            never_null = isinstance(self.undefined_in_mean, int | float)
            return c.support if never_null else c.support * self.ops.known(score(c))

        if column.average == "macro":
            return classes.mean(score)
        return self.ops.ratio(classes.sum(lambda c: score(c) * c.support), classes.sum(share))

    def apply(self, metric: Metric, counts: Given[N], ops: object) -> N:
        parameters = {"beta": self.beta} if metric.takes_beta else {}
        return cast(N, metric.formula(counts, ops, **parameters))

    def _fill(self, value: N, default: N | float | None) -> N:
        return value if default is None else self.ops.fill(value, default)


def class_average(output: Output, score: N, support: N, total: Callable[[N], N], ops: Ops[N]) -> N:
    """A mean over the classes that occur in the truth. One null score among them makes it null."""
    present = ops.known(ops.ratio(support, support))
    share = support if output.average == "weighted" else present
    is_defined = 1 - ops.least(total(present * (1 - ops.known(score))), 1)
    return ops.ratio(total(score * share), is_defined * total(share))


def of_all_classes(part: Metric, value: N, support: N, total: Callable[[N], N], ops: Ops[N]) -> N:
    """A metric of scores from each class's `part`: a sum of losses, or a mean of rankings."""
    if part.needs == "balanced":
        return class_average(Output(part, "macro"), value, support, total, ops)
    is_defined = 1 - ops.least(total(1 - ops.known(value)), 1)
    return ops.ratio(total(value), is_defined * ops.least(total(ops.known(value)), 1))
