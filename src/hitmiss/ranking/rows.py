"""A batch of rows, each in its lane."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hitmiss.metrics.arrays import Array
from hitmiss.ranking.steps import SQUARES, Steps, in_order


@dataclass(frozen=True)
class Rows:
    """`actual` says whether a row is positive. A missing score is NaN.

    If `sampled`, the squares of the weights are added up too.
    """

    lane: Array
    score: Array
    actual: Array
    weight: Array | None
    sampled: bool = False

    def __getitem__(self, which: Array) -> Rows:
        weight = None if self.weight is None else self.weight[which]
        return Rows(self.lane[which], self.score[which], self.actual[which], weight, self.sampled)

    @cached_property
    def low(self) -> float:
        """The lowest score, or NaN if one is missing."""
        return float(self.score.min(initial=np.inf))

    @cached_property
    def high(self) -> float:
        return float(self.score.max(initial=-np.inf))

    def weighed(self, x: Array) -> Array:
        return x if self.weight is None else x * self.weight

    def sides(self) -> dict[str, Array]:
        positives, negatives = (self.weighed(x.view(np.int8)) for x in (self.actual, ~self.actual))
        sums = {"positives": positives, "negatives": negatives}
        return sums | {SQUARES[side]: x * x for side, x in sums.items() if self.sampled}

    def in_order(self) -> Steps:
        rows = {} if self.weight is None else {"rows": np.ones(len(self.score), np.int8)}
        return in_order(Steps(self.lane, self.score, self.sides() | rows))
