"""The AUC's standard error and bounds, from a few sums over the steps, for any engine."""

from __future__ import annotations

from typing import Any, Generic, NamedTuple

from hitmiss.metrics.algebra import N, Named, Ops, Step, inline
from hitmiss.metrics.proportions import BOUNDS, Bound, Share

AUC = "roc_auc"
AUC_INTERVAL = tuple(f"{AUC}_{end}" for end in ("se", *BOUNDS))
# The squares of smaller weights have lost their digits.
_LEAST_SQUARE = 1e-280


class Estimate(NamedTuple, Generic[N]):
    """A value from 0 to 1, and its variance. One typical row makes up `row_share` of it."""

    value: N
    variance: N
    row_share: N

    def bound(self, bound: Bound, z: Any, ops: Ops[N], named: Named = inline) -> N:
        """Wilson's bound for the proportion that has this variance, with two changes for few rows.

        A sample may have missed the rare rows that would move it far. So an eighth of a row that
        scores half the value joins it, and `z` grows with the room that there is to fall.
        """
        if bound == "high":
            mirrored = self._replace(value=1 - self.value)
            return 1 - mirrored.bound("low", z, ops, lambda name, x: named(f"mirrored_{name}", x))
        room = named("room", ops.least(ops.greatest(self.value, 0), 1))
        fall = 0.5 * room * self.row_share
        value = named("value", room - 0.125 * fall)
        rows = named("rows", ops.ratio(value * (1 - value), self.variance + 0.125 * fall * fall))
        leaning = named("z", z * (1 + ops.sqrt(self.row_share) * (1.5 * room - 0.5)))
        return ops.fill(Share(value * rows, rows).bound("low", leaning, ops), 0 * self.variance)

    def interval(
        self, z: Any, ops: Ops[N], error: N | None = None, named: Named = inline
    ) -> dict[str, N]:
        """The columns `AUC_INTERVAL`, of an AUC that may be off by `error` because it is binned."""
        low = self if error is None else self._replace(value=self.value - error)
        high = self if error is None else self._replace(value=self.value + error)
        bounds = low.bound("low", z, ops, named), high.bound("high", z, ops, named)
        return dict(zip(AUC_INTERVAL, (ops.sqrt(self.variance), *bounds), strict=True))


class Placements(NamedTuple, Generic[N]):
    """Sums over the positive rows, or over the negative ones.

    A row's miss is the share of the other side that it is ranked wrongly against, a tie counting
    as half. `amount` adds up weights. The others count each row with its weight squared if that is
    a sampling weight, and else with its weight.
    """

    amount: N
    squares: N
    misses: N
    squared_misses: N

    @classmethod
    def of(cls, amount: N, squares: N, miss: N) -> Placements[N]:
        return cls(amount, squares, squares * miss, squares * miss * miss)

    def variance(self, miss: N, ops: Ops[N]) -> N:
        """That of the mean `miss`. It is null with fewer than two rows."""
        spread = self.squared_misses - miss * (2 * self.misses - miss * self.squares)
        pairs = self.amount * self.amount - self.squares - _LEAST_SQUARE
        return ops.ratio(ops.greatest(spread, 0), ops.greatest(pairs, 0))

    def row_share(self, ops: Ops[N]) -> N:
        return ops.ratio(self.squares, self.amount * self.amount)


def placements(
    step: Step[N], squares: tuple[N, N], totals: tuple[N, N], ops: Ops[N]
) -> tuple[Placements[N], Placements[N]]:
    """What one step adds to the sums. Each pair has the positives' value, then the negatives'."""
    all_positives, all_negatives = totals
    above = ops.ratio(step.fp - 0.5 * step.negatives, all_negatives)
    below = ops.ratio(all_positives - step.tp + 0.5 * step.positives, all_positives)
    return (
        Placements.of(step.positives, squares[0], above),
        Placements.of(step.negatives, squares[1], below),
    )


def delong(auc: N, positives: Placements[N], negatives: Placements[N], ops: Ops[N]) -> Estimate[N]:
    variance = positives.variance(1 - auc, ops) + negatives.variance(1 - auc, ops)
    return Estimate(auc, variance, positives.row_share(ops) + negatives.row_share(ops))
