"""Wilson's interval for a proportion, in terms that name no engine."""

from __future__ import annotations

from typing import Any, Generic, Literal, NamedTuple

from hitmiss.metrics.algebra import N, Ops

Bound = Literal["low", "high"]
BOUNDS: tuple[Bound, ...] = ("low", "high")
# A few rows say little about the weights of their kind, so this many typical rows join them.
_TYPICAL_ROWS = 3


class Share(NamedTuple, Generic[N]):
    """The top and the bottom of a proportion: rows, their weights, or their squared weights."""

    hits: N
    rows: N

    @property
    def misses(self) -> N:
        return self.rows - self.hits

    def row_weight(self, squares: Share[N], ops: Ops[N]) -> N:
        """How much of these sampling weights is as informative as one unweighted row.

        With many rows it gives the linearised variance of survey statistics. With few it tends
        to Kish's effective sample size.
        """
        typical = ops.ratio(squares.rows, self.rows)

        def of_side(weights: N, squared: N) -> N:
            pretended = _TYPICAL_ROWS * typical
            shrunk = ops.ratio(squared + pretended * typical, weights + pretended)
            return ops.greatest(shrunk, ops.fill(ops.ratio(squared, weights), 0))

        of_hits, of_misses = of_side(self.hits, squares.hits), of_side(self.misses, squares.misses)
        return ops.ratio(self.misses * of_hits + self.hits * of_misses, self.rows)

    def in_rows(self, row_weight: N, ops: Ops[N]) -> Share[N]:
        return Share(ops.ratio(self.hits, row_weight), ops.ratio(self.rows, row_weight))

    def bound(self, bound: Bound, z: Any, ops: Ops[N]) -> N:
        """`z` is the normal quantile of the confidence level."""
        if bound == "high":
            return 1 - Share(self.misses, self.rows).bound("low", z, ops)
        # The textbook bound times its conjugate: exactly 0 when there are no hits.
        hits, rows = self
        spread = ops.sqrt(z * z + ops.ratio(4 * hits * (rows - hits), rows))
        return ops.ratio(2 * hits * hits, rows * (2 * hits + z * z + z * spread))


class Undivided(Generic[N]):
    """Stands in for `Ops`, so that a proportion's own formula gives its `Share`."""

    def __init__(self, ops: Ops[N]) -> None:
        self._ops = ops

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ops, name)

    def ratio(self, hits: N, rows: N) -> Share[N]:
        return Share(hits, rows)
