"""A batch of rows, each in its lane."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hitmiss.metrics.arrays import Array
from hitmiss.ranking.steps import PIECE, SQUARES, Steps, in_order, narrowed, narrowest


def lanes_of(group: Array, classes: int) -> Array:
    """For each class in turn, the lane of each row."""
    if classes == 1:
        return group
    dtype = narrowest((int(group.max(initial=0)) + 1) * classes)
    lanes: Array = group.astype(dtype) * classes + np.arange(classes, dtype=dtype)[:, None]
    return lanes.ravel()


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

    @classmethod
    def of_classes(
        cls, group: Array, place: Array, score: Array, weight: Array | None, sampled: bool = False
    ) -> Rows:
        """Each row once for each class. `score` has the first class's scores, then the next's."""
        classes = len(score) // len(place)
        actual = (place == narrowed(np.arange(classes))[:, None]).ravel()
        weight = weight if weight is None or classes == 1 else np.tile(weight, classes)
        score = score.astype(np.float64, copy=False)
        return cls(lanes_of(group, classes), score, actual, weight, sampled)

    def __getitem__(self, which: slice | Array) -> Rows:
        weight = None if self.weight is None else self.weight[which]
        return Rows(self.lane[which], self.score[which], self.actual[which], weight, self.sampled)

    def pieces(self) -> list[Rows]:
        return [self[i : i + PIECE] for i in range(0, len(self.score), PIECE)] or [self]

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

    def sums(self) -> dict[str, Array]:
        """What each row adds to a step."""
        rows = {} if self.weight is None else {"rows": np.ones(len(self.score), np.int8)}
        return self.sides() | rows

    def in_order(self) -> Steps:
        return in_order(Steps(self.lane, self.score, self.sums()))
