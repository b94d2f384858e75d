"""A tally as arrays, for the statistics.

Here a class is one class of one group. A table has a row for each of the `KINDS`, which is what a
row of data can be to a class, and a column for each class.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames.counting import OUTCOMES, SQUARES
from hitmiss.metrics.algebra import Classes, Counts, true_negatives
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Group
from hitmiss.options import MetricOptions
from hitmiss.stats import needs
from hitmiss.tally.counts import Tally

# A row that belongs to a class and was not found is a mistake, or else an abstention.
KINDS = TP, FP, MISTAKE, TN, ABSTENTION = range(5)
# Up to this many are added up in one order, so that even the last digits are the same on each run.
_SORTED_CELLS = 50_000


def as_counts(table: Array) -> Counts[Any]:
    tp, fp, mistakes, tn, abstentions = table
    return Counts(tp, fp, mistakes + abstentions, tn, abstentions)


def support(table: Array) -> Array:
    return np.asarray(as_counts(table).support)


class Sums(NamedTuple):
    """Rows or their weights, and the squares of those. A frequency weight counts as many rows."""

    amounts: Array
    squares: Array

    def of(self, change: Callable[[Array], Array]) -> Sums:
        amounts = change(self.amounts)
        return Sums(amounts, amounts if self.squares is self.amounts else change(self.squares))

    def row_size(self, otherwise: Any = 1.0) -> Array:
        """The amount of one typical row."""
        return np.asarray(OPS.fill(OPS.ratio(self.squares, self.amounts), otherwise))


class Touches(NamedTuple):
    """Each cell with each class to which it is not a true negative, and its kind to each model."""

    cell: Array
    of_class: Array
    kinds: tuple[Array, ...]


class Cells:
    """The counts of one model, or of two on the same rows. Only pairs have cells."""

    def __init__(self, tally: Tally, options: MetricOptions) -> None:
        tally = tally.in_order() if len(tally.cells) <= _SORTED_CELLS else tally
        how, self.tally, self.options = tally.how, tally, options
        self.is_sampled = needs.is_sampled(how)
        if needs.lacks_squares(how):
            raise HitmissError(needs.NO_SQUARES)
        self.arrays = arrays = tally.arrays(options.named_classes)
        self.group, self.size = arrays.group, len(arrays.group)
        self._starts = self.group.searchsorted(np.arange(arrays.group_count))
        self.models = range(2 if how.layout == "paired" else 1)
        self.is_class = arrays.label != arrays.nobody

    def total(self, x: Array) -> Array:
        """Each group's sum of a value that each class has."""
        return self._reduced(np.add, x)

    def most(self, x: Array) -> Array:
        """Each group's largest value, or 0."""
        return np.asarray(np.fmax(self._reduced(np.fmax, x), 0))

    @cached_property
    def truth(self) -> Array:
        """Each cell's true class."""
        return self.arrays.rows_of["truth"]

    @cached_property
    def given(self) -> list[Array]:
        """For each model, each cell's predicted class, or `size` if it abstained."""
        return [x for role, x in self.arrays.rows_of.items() if role != "truth"]

    @cached_property
    def sums(self) -> Sums:
        """Of each cell. Unlabelled rows count for nothing."""
        amounts = self._column("weight" if self.tally.how.weighted else "rows")
        return Sums(amounts, self._column("squares") if self.is_sampled else amounts)

    @cached_property
    def rows(self) -> Array:
        """The rows that each class has in the truth, whatever they weigh."""
        if len(self.models) > 1:
            return np.bincount(self.truth, self._column("rows"), self.size)
        return np.asarray(self.arrays.amounts["rows"] * self.is_class)

    @cached_property
    def own_kinds(self) -> list[Array]:
        """For each model, each cell's kind to its true class."""
        mistake, abstention = np.int8(MISTAKE), np.int8(ABSTENTION - MISTAKE)
        return [(x != self.truth) * mistake + (x == self.size) * abstention for x in self.given]

    @cached_property
    def places(self) -> list[tuple[Array, Array]]:
        """For each model, each cell's place in a table, and its false alarm's class or `size`."""
        size = np.intp(self.size)
        return [
            (kinds * size + self.truth, np.where(kinds == MISTAKE, given, size))
            for kinds, given in zip(self.own_kinds, self.given, strict=True)
        ]

    @cached_property
    def touches(self) -> Touches:
        parts = [(np.arange(len(self.truth)), self.truth, *self.own_kinds)]
        for model, given in enumerate(self.given):
            is_new = self.own_kinds[model] == MISTAKE
            for earlier in self.given[:model]:
                is_new &= given != earlier
            at = np.flatnonzero(is_new)
            theirs = (np.where(x[at] == given[at], FP, TN).astype(np.int8) for x in self.given)
            parts.append((at, given[at], *theirs))
        cell, of_class, *kinds = map(np.concatenate, zip(*parts, strict=True))
        return Touches(cell, of_class, tuple(kinds))

    @cached_property
    def joint(self) -> Sums:
        """A table with one axis of kinds for each model."""
        if len(self.models) == 1:
            return self.tables[0]
        shape = (len(KINDS),) * 2 + (self.size,)
        cell, of_class, (first, second) = self.touches
        places = (first * len(KINDS) + second) * np.intp(self.size) + of_class

        def table(x: Array) -> Array:
            found = np.bincount(places, x[cell], np.prod(shape)).reshape(shape)
            rest = self.total(support(found.sum(1)))[self.group] - found.sum((0, 1))
            found[TN, TN] = np.maximum(rest, 0)
            return found

        return self.sums.of(table)

    @cached_property
    def tables(self) -> list[Sums]:
        """For each model."""
        if len(self.models) > 1:
            return [self._table_of(model) for model in self.models]

        def table(names: tuple[str, ...]) -> Array:
            tp, fp, fn, abstained = (self.arrays.amounts[x] * self.is_class for x in names)
            return self._with_tn(np.array([tp, fp, fn - abstained, 0 * tp, abstained], float))

        amounts = table(OUTCOMES)
        return [Sums(amounts, table(SQUARES) if self.is_sampled else amounts)]

    @cached_property
    def involved(self) -> Sums:
        """The rows that belong to each class, or were given to it."""
        return self.joint.of(lambda x: x[self.is_involved].sum(0))

    @property
    def is_involved(self) -> Array:
        """For each kind of row in the joint table."""
        found = np.ones((len(KINDS),) * len(self.models), bool)
        found[(TN,) * len(self.models)] = False
        return found

    @cached_property
    def seen(self) -> list[Array]:
        """For each model, the classes that the truth has or that it predicts."""
        if len(self.models) == 1:
            return [self.arrays.occurs]
        given = (np.bincount(x, minlength=self.size)[: self.size] for x in self.given)
        return [(self.rows > 0) | (self.is_class & (x > 0)) for x in given]

    def listed(self, seen: Array) -> Array:
        if self.options.labels:
            return self.arrays.is_among(self.options.labels)
        return self.rows > 0 if self.options.truth_only else seen

    @cached_property
    def is_positive(self) -> Array:
        positive = self.options.positive
        return self.arrays.is_among([] if positive is None else [positive])

    def as_group(
        self,
        table: Array,
        seen: Array,
        total: Callable[[Array], Array],
        at: Array | slice = slice(None),
    ) -> Group[Any]:
        """What a formula takes, given a way to add up a value. The columns are the classes `at`."""

        def classes(among: Array) -> Classes[Any]:
            return Classes(
                OPS, [counts], lambda x: total(np.where(among[..., at], OPS.fill(x, 0), 0))
            )

        counts = as_counts(table)
        every = seen | self.arrays.is_among(self.options.named_classes)
        return Group(classes(every), classes(self.listed(seen)), classes(self.is_positive))

    def _reduced(self, how: np.ufunc, x: Array) -> Array:
        if not self.size:
            return np.zeros(self.arrays.group_count)
        return how.reduceat(x, self._starts, dtype=float)

    def _table_of(self, model: int) -> Sums:
        own, alarms = self.places[model]

        def table(x: Array) -> Array:
            found = np.bincount(own, x, len(KINDS) * self.size).reshape(len(KINDS), self.size)
            found[FP] = np.bincount(alarms, x, self.size)[: self.size]
            return self._with_tn(found)

        return self.sums.of(table)

    def _with_tn(self, table: Array) -> Array:
        def of_group(x: Array) -> Array:
            return self.total(x)[self.group]

        weighted = self.tally.how.weighted
        table[TN] = true_negatives(as_counts(table), of_group, OPS, weighted=weighted)
        return table

    def _column(self, name: str) -> Array:
        values = self.tally.cells[name].cast(pl.Float64).to_numpy()
        return values if self.is_class.all() else values * self.is_class[self.truth]
