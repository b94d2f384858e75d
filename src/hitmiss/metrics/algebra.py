"""What a formula is written in: numbers of any engine, counts, and a few operations.

The same formula runs on Polars expressions, on NumPy arrays and into SQL text, so it may use
only `+`, `-`, `*` and the methods of `Ops`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeVar


class Number(Protocol):
    def __add__(self, other: Any, /) -> Self: ...
    def __radd__(self, other: Any, /) -> Self: ...
    def __sub__(self, other: Any, /) -> Self: ...
    def __rsub__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Self: ...
    def __rmul__(self, other: Any, /) -> Self: ...


N = TypeVar("N", bound=Number)
Power = Literal[1, 2]
# From here on, doubles skip whole numbers.
EXACT_BELOW = 2**53


# Is handed each step of a formula, with a name for it. SQL gives the step a column of its own.
Named = Callable[[str, Any], Any]


def inline(name: str, step: N) -> N:
    return step


class Ops(Protocol[N]):
    """The operations that engines spell differently. An undefined value is null."""

    def ratio(self, top: N, bottom: N) -> N:
        """`top / bottom`, or null where `bottom` is 0."""

    def sqrt(self, x: N) -> N: ...

    def log(self, x: N) -> N: ...

    def least(self, x: N, y: N | float) -> N:
        """The smaller of two values, neither of them null."""

    def greatest(self, x: N, y: N | float) -> N:
        """The larger of two values, or null if both are. It is not for just one null."""

    def fill(self, x: N, default: N | float) -> N:
        """`x`, or `default` where it is null."""

    def known(self, x: N) -> N:
        """1 where `x` is defined and 0 where it is null."""


class Counts(NamedTuple, Generic[N]):
    """One class against the rest. `abstained` is the part of `fn` that had no prediction."""

    tp: N
    fp: N
    fn: N
    tn: N
    abstained: N

    @property
    def support(self) -> N:
        return self.tp + self.fn

    @property
    def predicted(self) -> N:
        return self.tp + self.fp


class Classes(Generic[N]):
    """The classes of one group, to add or average over.

    An engine that holds a class per row passes one `Counts` of columns, with its aggregate as
    `total`. One that holds classes side by side passes a `Counts` for each.
    """

    def __init__(
        self,
        ops: Ops[N],
        parts: Sequence[Counts[N]],
        total: Callable[[N], N] | None = None,
        average: Callable[[N], N] | None = None,
    ) -> None:
        self._ops, self._parts, self._average = ops, parts, average
        self._total = total or (lambda x: ops.fill(x, 0))

    def sum(self, term: Callable[[Counts[N]], N]) -> N:
        """The sum of `term` over the classes where it is defined."""
        return reduce(operator.add, (self._total(term(part)) for part in self._parts))

    def mean(self, term: Callable[[Counts[N]], N]) -> N:
        """The mean of `term` over the classes where it is defined."""
        if self._average:
            return self._average(term(self._parts[0]))
        return self._ops.ratio(self.sum(term), self.sum(lambda c: self._ops.known(term(c))))

    def pooled(self) -> Counts[N]:
        """Each count, summed over the classes."""
        return Counts(*(self.sum(operator.attrgetter(name)) for name in Counts._fields))


class Pair(NamedTuple, Generic[N]):
    """A scored row: the places of its two classes on their scale, their `gap`, and its `cost`.

    The prediction is null if the model abstained, or gave an answer that is not on the scale.
    """

    truth: N
    prediction: N
    gap: N
    cost: N


class Pairs(Generic[N]):
    """The scored rows of one group, to add or average over. Each counts with its weight.

    For a power, `crossed` adds up the gaps between every truth and every answer: see `gaps_from`.
    A proportion has no use for it.
    """

    def __init__(
        self,
        ops: Ops[N],
        pair: Pair[N],
        total: Callable[[N], N],
        crossed: Callable[[Power], N] | None = None,
    ) -> None:
        self._ops, self._pair, self._total, self._crossed = ops, pair, total, crossed

    def with_ops(self, ops: Ops[N]) -> Pairs[N]:
        return Pairs(ops, self._pair, self._total)

    def by_chance(self, power: Power) -> N:
        """The expected sum of the answers' gaps, or their squares, if the truths were shuffled."""
        if self._crossed is None:
            raise TypeError("by_chance is no ratio of rows to rows")
        return self._ops.fill(self._ops.ratio(self._crossed(power), self.rows), 0)

    @property
    def rows(self) -> N:
        return self._total(self._ops.known(self._pair.truth))

    def sum(self, term: Callable[[Pair[N]], N]) -> N:
        """The sum of `term` over the rows where it is defined."""
        return self._total(term(self._pair))

    def mean(self, term: Callable[[Pair[N]], N]) -> N:
        """The mean of `term` over the rows where it is defined."""
        return self._ops.ratio(self.sum(term), self.sum(lambda pair: self._ops.known(term(pair))))


def gap(truth: N, prediction: N, lowest: N | float, highest: N | float, ops: Ops[N]) -> N:
    """How far off an answer is. No answer is as far off as any on the scale could have been."""
    farthest = ops.greatest(ops.greatest(truth - lowest, highest - truth), 1)
    return ops.fill(ops.greatest(truth - prediction, prediction - truth), farthest)


def gaps_from(
    place: N, amount: N, power: Power, so_far: Callable[[N], N], total: Callable[[N], N]
) -> N:
    """For each class, the sum of its gaps, or squared gaps, to the `amount` of every class.

    `so_far` is a running sum, from the lowest place up. Measure places from a class that occurs,
    so that with one class the result is exactly 0, whatever the weights.
    """
    moment = amount * place
    if power == 1:
        return place * (2 * so_far(amount) - total(amount)) + total(moment) - 2 * so_far(moment)
    return place * (place * total(amount) - 2 * total(moment)) + total(moment * place)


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


def true_negatives(c: Counts[N], total: Callable[[N], N], ops: Ops[N], *, weighted: bool) -> N:
    """The rows that neither belong to a class nor were given to it. Ignores `c.tn`."""
    from_truth = total(c.support) - c.support - c.fp
    if not weighted:
        return from_truth
    # Sums of weights round. Reaching the same number from the predictions as well makes it
    # exactly 0 when every row belongs to one class or was given to one class.
    from_predictions = total(c.predicted) + total(c.abstained) - c.predicted - c.fn
    return ops.greatest(ops.least(from_truth, from_predictions), 0)
