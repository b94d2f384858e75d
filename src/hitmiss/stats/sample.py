"""A tally as a sample of a larger population, and the bounds of what is estimated from it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Output
from hitmiss.options import MetricOptions
from hitmiss.stats import needs
from hitmiss.stats.cells import Cells
from hitmiss.stats.clusters import Between
from hitmiss.stats.design import Design, Moments
from hitmiss.stats.influence import Influence
from hitmiss.stats.of_counts import OfCounts
from hitmiss.stats.of_pairs import OfPairs
from hitmiss.stats.parts import OfClasses, OfGroups
from hitmiss.stats.small_classes import SmallClasses
from hitmiss.stats.spread import reach
from hitmiss.tally.counts import Tally


class Sample:
    def __init__(self, tally: Tally, options: MetricOptions) -> None:
        assert options.confidence
        self.cells, self.calculator = Cells(tally, options), options.calculator(OPS)
        between = Between(self.cells) if tally.how.cluster else None
        self.groups = Design(self.cells, OfGroups(self.cells), between, options.confidence)
        self.classes = Design(self.cells, OfClasses(self.cells), between, options.confidence)
        self.is_scored = self.cells.total(self.cells.rows) > 0
        self._is_enough = between.count >= needs.LEAST_CLUSTERS if between else self.is_scored
        self._unbounded: dict[str, Array] = {}
        self._flat: set[str] = set()

    def formula(self, column: Output, design: Design) -> OfCounts | OfPairs:
        kind = OfPairs if column.metric.needs == "pairs" else OfCounts
        return kind(column, design, self.calculator)

    def class_bounds(self, of: Influence, moments: Moments) -> Array:
        """The low and the high bound of each class's estimate."""
        return np.array([self._bound(of, moments, sign) for sign in (-1, 1)])

    def group_bounds(self, of: Influence, moments: Moments, name: str, worse: int = 0) -> Array:
        """The same for each group, allowing for its small classes and for those that it lacks.

        `worse` is the sign of a change for the worse, which is where rare classes tend to lie.
        """
        is_unknown = self._small_classes.unsettle(of, moments.variance)
        self._unbounded[name] = is_unknown & self._is_enough

        def bound(sign: int) -> Array:
            further, more = self._small_classes.allowance(of, sign, is_worse=sign == worse)
            found = self._bound(of, moments._replace(variance=moments.variance + more), sign)
            return np.asarray(found + sign * further)

        return np.where(is_unknown, np.nan, [bound(-1), bound(1)])

    def has_clusters(self, design: Design) -> Array:
        """Whether each estimate's group has enough of them or, with none, has rows."""
        if design is self.groups:
            return self._is_enough
        return np.asarray(self._is_enough[self.cells.group] & self.cells.is_class)

    def stated(self, bounds: Array, name: str, design: Design) -> Array:
        """`bounds`, or null for lack of clusters, or if no row can move the estimate at all."""
        is_enough = self.has_clusters(design)
        is_flat = np.isclose(bounds[0], bounds[1], rtol=1e-12, atol=0)
        if (is_flat & is_enough).any():
            self._flat.add(name)
        return np.where(is_enough & ~is_flat, bounds, np.nan)

    def of_positive(self, values: Array) -> Array:
        """Each group's column of an array that has one for each class."""
        found = np.full((len(values), len(self.is_scored)), np.nan)
        found[:, self.cells.group[self.cells.is_positive]] = values[:, self.cells.is_positive]
        return found

    @property
    def notes(self) -> list[str]:
        """On the bounds so far that are null."""
        groups, found = int(self.is_scored.sum()), []
        if lacking := int((self.is_scored & ~self._is_enough).sum()):
            found.append(needs.few_clusters(self.cells.tally.how.cluster, lacking, groups))
        if names := sorted(name for name, x in self._unbounded.items() if x.any()):
            thin = int(np.any(list(self._unbounded.values()), 0).sum())
            found.append(needs.thin_classes(names, thin, groups))
        return found + [needs.no_spread(sorted(self._flat))] * bool(self._flat)

    def _bound(self, of: Influence, moments: Moments, sign: int) -> Array:
        bias, variance, third, effect = moments
        extreme = effect * (of.up if sign > 0 else of.down)
        far = reach(variance, sign * third, extreme, self.calculator.z, of.rows / effect)
        return np.asarray(of.value - bias + sign * far)

    @cached_property
    def _small_classes(self) -> SmallClasses:
        return SmallClasses(self.cells, self.groups.units)


def frame(first: list[pl.Series], columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame([*first, *(pl.Series(k, x, nan_to_null=True) for k, x in columns.items())])
