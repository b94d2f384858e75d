"""The tables of `frames.tables.ClassTable`, worked out in NumPy, which has no query to plan."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np
import polars as pl

from hitmiss.metrics.algebra import Classes, Counts, true_negatives
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Group, Output
from hitmiss.options import ROW_COLUMNS, MetricOptions
from hitmiss.results.recipes import GIVEN, Deferred, Recipe, Term
from hitmiss.tally.arrays import ClassArrays
from hitmiss.tally.counts import Tally

_TERMS: Any = Deferred(OPS)
# Groups of fewer classes than this are quicker to add up a row at a time.
_SHORT = 16
_BLOCK_ROWS = 1 << 15


@np.errstate(all="ignore")  # products of huge weights overflow, as they do in Polars
def array_tables(
    tally: Tally, options: MetricOptions, overall: Sequence[Output], of_classes: Sequence[Output]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The summary and the per-class table. A NaN in any formula is taken for null."""
    arrays = tally.arrays(options.named_classes)
    among = {"every": arrays.label != arrays.nobody}
    if options.labels:
        among["listed"] = arrays.is_among(options.labels)
    elif options.truth_only:
        among["listed"] = among["every"] & (arrays.amounts["rows"] > 0)
    elif options.named_classes:
        among["listed"] = arrays.occurs
    if options.positive is not None:
        among["positive"] = arrays.is_among([options.positive])
    listed = _where(among.get("listed", among["every"]))
    names = arrays.names(listed)

    of_groups, of_rows, recipe = _recipe(
        tuple(overall), tuple(of_classes), options, tally.how.weighted
    )
    summary, per_class = _Columns(of_groups, arrays.group_count), _Columns(of_rows, len(names[-1]))
    for rows, group, size in _blocks(arrays):
        given: dict[str, object] = {name: x[rows] for name, x in arrays.amounts.items()}
        given |= {name: _Part(group, size, _where(x[rows])) for name, x in among.items()}
        values = recipe.follow(given | {"all": _Part(group, size, slice(None))})
        summary.extend(values[: len(of_groups)])
        per_class.extend(values[len(of_groups) :])
    return summary.after(arrays.groups()), per_class.after(names)


def _blocks(arrays: ClassArrays) -> Iterator[tuple[slice, Array, int]]:
    """Whole groups that fit in the cache: their rows, each row's group from 0, and how many."""
    group = arrays.group
    firsts = [*dict.fromkeys([0, *group[::_BLOCK_ROWS].tolist()]), arrays.group_count]
    for first, end in pairwise(firsts):
        rows = slice(*group.searchsorted([first, end]))
        yield rows, group[rows] - first, end - first


def _where(mask: Array) -> Array | slice:
    return slice(None) if np.count_nonzero(mask) == len(mask) else mask.nonzero()[0]


class _Columns:
    """A table of numbers, filled from the top. Polars takes one array far sooner than many."""

    def __init__(self, names: list[str], height: int) -> None:
        self._names, self._height, self._filled = names, height, 0
        self._places: dict[np.dtype[Any], list[int]] = {}
        self._arrays: dict[np.dtype[Any], Array] = {}

    def extend(self, columns: list[Array]) -> None:
        if not self._places:
            for i, x in enumerate(columns):
                self._places.setdefault(x.dtype, []).append(i)
            self._arrays = {t: np.empty((len(x), self._height), t) for t, x in self._places.items()}
        rows = slice(self._filled, self._filled + len(columns[0]))
        for dtype, places in self._places.items():
            np.concatenate([columns[i][None] for i in places], out=self._arrays[dtype][:, rows])
        self._filled = rows.stop

    def after(self, first: list[pl.Series]) -> pl.DataFrame:
        columns: dict[int, pl.Series] = {}
        height = self._height
        for dtype, places in self._places.items():
            whole = pl.Series(self._arrays[dtype].ravel(), nan_to_null=True)
            columns |= {i: whole.slice(n * height, height) for n, i in enumerate(places)}
        return pl.DataFrame([*first, *(columns[i].alias(x) for i, x in enumerate(self._names))])


class _Part:
    """Some `rows` of the class counts, to add up by their `group`, of which there are `size`."""

    def __init__(self, group: Array, size: int, rows: Array | slice) -> None:
        self._rows, self._group, self._size = rows, group[rows], size
        self._starts = None
        if len(self._group) >= _SHORT * size:
            bounds = self._group.searchsorted(np.arange(size + 1))
            self._starts = bounds[:-1] if (bounds[1:] > bounds[:-1]).all() else None

    def of(self, x: Array) -> Array:
        return x[self._rows]

    def total(self, x: Array) -> Array:
        """Each group's sum of the values that are defined."""
        sums = self._sums(x)
        has_nulls = x.dtype == float and math.isnan(np.add.reduce(sums))
        return self._sums(OPS.fill(x, 0)) if has_nulls else sums

    def spread(self, x: Array) -> Array:
        """For each row, the `total` of its group."""
        return self.total(x)[self._group]

    def _sums(self, x: Array) -> Array:
        if self._starts is None:
            sums = np.zeros(self._size, x.dtype)
            np.add.at(sums, self._group, x)
        else:
            sums = np.add.reduceat(x, self._starts)
        return sums


@lru_cache(maxsize=64)
def _recipe(
    overall: tuple[Output, ...],
    of_classes: tuple[Output, ...],
    options: MetricOptions,
    weighted: bool,
) -> tuple[list[str], list[str], Recipe]:
    """Each table's names, and how to make them all from each `_Part` and amount, by name."""
    given, calculator = partial(Term, getitem, GIVEN), options.calculator(_TERMS)
    listed = "listed" if options.named_classes or options.truth_only else "every"
    exact = Counts(*map(given, ("tp", "fp", "fn", "tn", "fn_abstained")))
    spread = partial(Term, _Part.spread, given("all"))
    exact = exact._replace(tn=true_negatives(exact, spread, _TERMS, weighted=weighted))

    def counts(part: str, column: Output) -> Counts[Term]:
        """Products of Int64 counts would overflow."""
        found = (Term(_Part.of, given(part), x) for x in exact)
        return Counts(*(x if column.metric.is_count else Term(np.asarray, x, float) for x in found))

    def total(part: str, x: Term) -> Term:
        return Term(_Part.total, given(part), x)

    def of_group(column: Output) -> Term:
        def classes(part: str) -> Classes[Term]:
            return Classes(_TERMS, [counts(part, column)], partial(total, part))

        group = Group(classes("every"), classes(listed), classes("positive"))
        value = calculator.of_group(column, group)
        may_be_filled = options.fills_empty_groups and not column.metric.is_count
        return Term(_null_if_empty, value, rows) if may_be_filled else value

    rows = total("every", Term(_Part.of, given("every"), given("rows")))
    outputs = [
        rows,
        total("all", given("rows")) - rows,
        total("all", given("abstained")),
        *map(of_group, overall),
        *(calculator.of_class(column, counts(listed, column)) for column in of_classes),
    ]
    return [*ROW_COLUMNS, *(c.name for c in overall)], [c.name for c in of_classes], Recipe(outputs)


def _null_if_empty(value: Array, rows: Array) -> Array:
    return np.where(rows > 0, value, np.nan)
