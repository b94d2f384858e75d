"""A tally as a sample of a larger population, and the bounds of what is estimated from it.

The allowances for small classes were set by simulation: see tests/stats/coverage.py.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from hitmiss.metrics import METRICS
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Output
from hitmiss.options import MetricOptions
from hitmiss.ranking.threads import each
from hitmiss.stats import needs
from hitmiss.stats.cells import ABSTENTION, TP, Cells, support
from hitmiss.stats.clusters import Between
from hitmiss.stats.design import Design, Moments
from hitmiss.stats.influence import Influence
from hitmiss.stats.of_counts import OfCounts
from hitmiss.stats.of_pairs import OfPairs
from hitmiss.stats.parts import OfClasses, OfGroups
from hitmiss.stats.spread import reach
from hitmiss.tally.counts import Tally

# Classes of one row show that others were missed altogether. With more of both kinds than
# these, and a typical class that is small, nothing holds an average over classes in place.
_FEW_SMALL, _FEW_SMALL_SHARE = 3, 0.15
_MANY_CELLS = 100_000
_ACCURACY = Output(METRICS["accuracy"])
_AS_ACCURACY = {"recall_weighted", *(f"{x}_micro" for x in ("precision", "recall", "f1", "fbeta"))}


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
        self._has_labels = options.labels is not None
        self._flat: set[str] = set()

    def for_each(
        self, columns: Sequence[Output], work: Callable[[Output], Array]
    ) -> dict[Output, Array]:
        """The `work` on each column of a summary. One that restates accuracy gets accuracy's."""
        is_accuracy = {column: self._is_accuracy(column) for column in columns}
        own = [column for column, x in is_accuracy.items() if not (x.any() and x.all())]
        own += [_ACCURACY] * (_ACCURACY not in own and any(map(np.any, is_accuracy.values())))
        found = dict(zip(own, self._on_threads(own, work), strict=True))
        return {
            column: np.where(x, found[_ACCURACY], found.get(column, np.nan))
            if x.any()
            else found[column]
            for column, x in is_accuracy.items()
        }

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
        is_unknown = self._is_thin & (of.sway + np.abs(of.hope) > np.sqrt(moments.variance) / 2)
        self._unbounded[name] = is_unknown & self._is_enough
        missed, table = self._missed * of.sway, self.cells.tables[0].amounts
        accuracy = OPS.fill(OPS.ratio(*map(self.cells.total, (table[TP], support(table)))), 0)

        def bound(sign: int) -> Array:
            # A class with no rows may be a stray answer, which is worth what it gets now, or a rare
            # class that would do as the others do.
            hope = np.maximum(sign * of.hope, 0)
            variance = moments.variance + of.hidden + (missed / 2) ** 2 + (hope / 3) ** 2
            found = self._bound(of, moments._replace(variance=variance), sign)
            return np.asarray(found + sign * (hope * accuracy / 2 + missed * (sign == worse)))

        return np.where(is_unknown, np.nan, [bound(-1), bound(1)])

    def has_clusters(self, design: Design) -> Array:
        """Whether each estimate's group has enough of them or, with none, has rows."""
        if design is self.groups:
            return self._is_enough
        return np.asarray(self._is_enough[self.cells.group] & self.cells.is_class)

    def stated(self, bounds: Array, name: str, design: Design) -> Array:
        """`bounds`, or null for lack of clusters, or if no row can move the estimate at all."""
        is_enough, is_flat = (
            self.has_clusters(design),
            np.isclose(bounds[0], bounds[1], rtol=1e-12, atol=0),
        )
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

    def _is_accuracy(self, column: Output) -> Array:
        """Whether it is, in each group or in all. Abstentions set precision apart."""
        cells = self.cells
        is_built_in = METRICS.get(column.metric.name) is column.metric
        if self._has_labels or not is_built_in or column.name not in _AS_ACCURACY:
            return np.zeros(1, bool)
        if column.metric.name == "recall":
            return np.ones(1, bool)
        return np.asarray(sum(cells.total(x.amounts[ABSTENTION]) for x in cells.tables) == 0)

    def _on_threads(self, columns: list[Output], work: Callable[[Output], Array]) -> list[Array]:
        has_cells = len(columns) > 1 and self.cells.tally.how.layout != "classes"
        if not has_cells or len(self.cells.sums.amounts) < _MANY_CELLS:
            return list(map(work, columns))
        if any(column.metric.needs == "pairs" for column in columns):
            _ = self.cells.numbers  # the threads must not call Polars
        return each(lambda i: work(columns[i]), len(columns))

    def _bound(self, of: Influence, moments: Moments, sign: int) -> Array:
        bias, variance, third, effect = moments
        extreme = effect * (of.up if sign > 0 else of.down)
        far = reach(variance, sign * third, extreme, self.calculator.z, of.rows / effect)
        return np.asarray(of.value - bias + sign * far)

    @cached_property
    def _missed(self) -> Array:
        """Chao's estimate of the classes that the rows missed, for each class of one row."""
        ones, twos = (self.cells.total(self.groups.units == x) for x in (1, 2))
        return np.asarray(np.clip((ones - 1) / (2 * twos + 2), 0, 2))

    @cached_property
    def _is_thin(self) -> Array:
        cells = self.cells
        rows = cells.rows if cells.is_sampled else support(cells.tables[0].amounts)
        kinds = cells.is_class, rows > 0, rows >= needs.TYPICAL_ROWS, self.groups.units == 1
        listed, true, large, lone = map(cells.total, kinds)
        # Beside classes of one row, some of those with none are classes too, and not strays.
        empty = np.maximum(np.minimum(listed - true, 3 * lone), self._missed * lone)
        are_many = lone + empty > np.maximum(_FEW_SMALL, _FEW_SMALL_SHARE * (true + empty))
        return np.asarray(are_many & (2 * large < true + empty))


def frame(first: list[pl.Series], columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame([*first, *(pl.Series(k, x, nan_to_null=True) for k, x in columns.items())])
