"""Wilson's interval for a proportion, in terms that name no engine."""

from __future__ import annotations

from typing import Any, Generic, Literal, NamedTuple

from hitmiss.metrics.algebra import Counts, N, Named, Ops, inline

Bound = Literal["low", "high"]
BOUNDS: tuple[Bound, ...] = ("low", "high")
# Set by simulation: see tests/stats/coverage.py.
_TYPICAL_ROWS, _HEAVY_ROWS = 11, 10


def steadied_weight(weights: N, squares: N, typical: N, ops: Ops[N], named: Named = inline) -> N:
    """The weight of one effective row of some kind, given that of a `typical` row of their class.

    A few rows have most likely missed the heaviest of their kind. So if they are lighter than
    typical they are drawn towards that, and if they are heavier they are pushed further from it.
    """
    rows: N = named("size", ops.greatest(ops.fill(ops.ratio(weights * weights, squares), 0), 0))
    # Real rows come to one at least. Less is no row, or the rounding that a subtraction left.
    lacking = ops.greatest(1 - rows, 0)
    own: N = named(
        "weight", ops.ratio(ops.greatest(weights, 0), rows + lacking) + lacking * typical
    )
    # Many light rows prove little until they add up to some typical ones.
    worth: N = named("worth", ops.ratio(weights, typical))
    trust = ops.ratio(worth * worth, worth * worth + _TYPICAL_ROWS * _TYPICAL_ROWS)
    drawn: N = named("root", ops.sqrt(typical) + trust * (ops.sqrt(own) - ops.sqrt(typical)))
    pushed = own + ops.ratio(_HEAVY_ROWS * (own - typical), rows + _HEAVY_ROWS)
    return ops.greatest(drawn * drawn, pushed)


def populations(c: Counts[N]) -> Counts[N]:
    """For each count, the rows of the same truth, whose weights its own are expected to be like."""
    others = c.fp + c.tn
    return Counts(c.support, others, c.support, others, c.support)


class Share(NamedTuple, Generic[N]):
    """The top and the bottom of a proportion: rows, their weights, or their squared weights."""

    hits: N
    rows: N

    @property
    def misses(self) -> N:
        return self.rows - self.hits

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


class Weighed(NamedTuple, Generic[N]):
    """A proportion of sampling weights, with what a `typical` hit and miss would weigh."""

    hits: N
    rows: N
    hit_squares: N
    row_squares: N
    typical_hit: N
    typical_miss: N

    @property
    def share(self) -> Share[N]:
        return Share(self.hits, self.rows)

    def row_weight(self, ops: Ops[N], named: Named = inline) -> N:
        """How much of the weight is as informative as one unweighted row.

        With many rows it gives the linearised variance of survey statistics. With few it tends
        to Kish's effective sample size.
        """

        def of(side: str, weights: N, squares: N, typical: N) -> N:
            def step(name: str, x: N) -> Any:
                return named(f"{side}_{name}", x)

            return steadied_weight(weights, squares, typical, ops, step)

        misses = self.share.misses
        of_hits = of("hit", self.hits, self.hit_squares, self.typical_hit)
        of_misses = of("miss", misses, self.row_squares - self.hit_squares, self.typical_miss)
        return ops.ratio(misses * of_hits + self.hits * of_misses, self.rows)


class Undivided(Generic[N]):
    """Stands in for `Ops`, so that a proportion's own formula gives its `Share`."""

    def __init__(self, ops: Ops[N]) -> None:
        self._ops = ops

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ops, name)

    def ratio(self, hits: N, rows: N) -> Share[N]:
        return Share(hits, rows)
