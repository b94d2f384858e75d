"""The search for slices: take the best supported one, set its rows aside, and look again.

A parent, a near copy or a correlated feature owes its errors to those rows, and so falls with
them. A second fault keeps its own.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from hitmiss.metrics.arrays import Array
from hitmiss.stats.features import FINENESS, FINEST, Feature, Grid, Term, grid_of
from hitmiss.stats.slice_tests import Contrast

MOST_FOUND = 10
# Chance alone gains a little evidence from moving a bound off its round value.
_WORTH_MOVING = 3
_KEPT_RUNS = 512

Slice = tuple[Term, ...]
# The grids whose bins are counted together.
Cross = tuple[Grid, ...]


class Region(NamedTuple):
    """The rows that meet every term of `within`, and are in none of the slices `without`."""

    within: Slice = ()
    without: tuple[Slice, ...] = ()

    def narrowed(self, within: Slice = (), without: Sequence[Slice] = ()) -> Region:
        return Region(self.within + within, (*self.without, *without))


# For each cross, an array with an axis for the sums of `slice_tests`, and one for each grid.
Count = Callable[[Region, tuple[Cross, ...]], list[Array]]


class Found(NamedTuple):
    """`cost` is minus the log of its share in the chance of a false alarm."""

    terms: Slice
    evidence: float
    log_p: float
    cost: float

    @property
    def p_adjusted(self) -> float:
        return math.exp(min(self.log_p + self.cost, 0))


class Search:
    """`samples` has each feature's values, for `grid_of`. A p-value must be below `level`.

    The correction is Bonferroni's, with weights. Groups, sizes of slice, and the crosses of one
    size get equal shares, so a simple slice needs less evidence than one of millions.
    """

    def __init__(
        self, samples: Mapping[Feature, pl.DataFrame], depth: int, groups: int, level: float
    ) -> None:
        grids = {
            n: [grid_of(*x, FINENESS[n]) for x in samples.items()] for n in range(1, depth + 1)
        }
        self._runs = lru_cache(_KEPT_RUNS)(Grid.runs)
        usable = {
            size: [x for x in each if len(self._runs(x).cost)] for size, each in grids.items()
        }
        self.crosses = tuple(x for size in usable for x in combinations(usable[size], size))
        self._finest = cache(lambda feature: grid_of(feature, samples[feature], FINEST))
        self._depth, self._level = depth, level
        sizes = Counter(map(len, self.crosses))
        self._costs = {size: math.log(max(groups, 1) * len(sizes) * n) for size, n in sizes.items()}
        # Those of one group.
        self.slices = sum(math.prod(len(self._runs(x).cost) for x in xs) for xs in self.crosses)
        self.cells = sum(math.prod(x.size for x in xs) for xs in self.crosses)

    def run(self, count: Count, counts: list[Array]) -> list[Found]:
        """In one group, whose `counts` are those of all the `crosses`."""
        return list(self._within(count, Region(), self.crosses, counts, None))

    def _within(
        self,
        count: Count,
        region: Region,
        crosses: tuple[Cross, ...],
        counts: list[Array],
        parent: Found | None,
    ) -> Iterator[Found]:
        found: list[Found] = []
        # A fault seldom ends at a cut, so the bins next to a range are set aside with it.
        aside: list[Slice] = []
        cores: list[Slice] = []
        terms, spent = (parent.terms, parent.cost) if parent else ((), 0.0)
        while len(found) < MOST_FOUND:
            whole, rest = _total(counts[0]), region.narrowed(without=aside)
            each = (self._best(*x, whole, spent) for x in zip(crosses, counts, strict=True))
            likely = [x for x in each if x and x.p_adjusted < self._level]
            if not likely:
                break
            best = max(likely, key=lambda x: x.evidence - x.cost)
            found.append(self._sharpened(best, count, rest, whole))
            aside.append(tuple(map(Term.widened, best.terms)))
            cores.append(tuple(map(Term.core, best.terms)))
            taken = count(rest.narrowed(aside[-1]), crosses)
            counts = [_less(*pair) for pair in zip(counts, taken, strict=True)]

        for i, (own, core) in enumerate(zip(found, cores, strict=True)):
            yield (joined := own._replace(terms=terms + own.terms))
            used = {x.grid.feature for x in joined.terms}
            fitting = (x for x in crosses if len(x) + len(used) <= self._depth)
            others = tuple(xs for xs in fitting if used.isdisjoint(x.feature for x in xs))
            if others and all(x.start < x.stop for x in core):  # a part may be far worse still
                inner = region.narrowed(core, aside[:i] + aside[i + 1 :])
                yield from self._within(count, inner, others, count(inner, others), joined)

    def _best(self, cross: Cross, counts: Array, whole: Array, spent: float) -> Found | None:
        """Of one cross's slices, the one whose evidence most exceeds its cost."""
        if not whole[:2].all():
            return None
        runs, sums = list(map(self._runs, cross)), counts
        for axis in range(len(cross), 0, -1):
            sums = runs[axis - 1].totals(sums, axis)
        contrast, spent = (
            Contrast.of(sums.reshape(len(sums), -1), whole),
            spent + self._costs[len(cross)],
        )
        least = max(spent + sum(x.cost.min() for x in runs), 1)
        if not len(places := np.flatnonzero(contrast.may_exceed(least))):
            return None
        chosen = np.unravel_index(places, sums.shape[1:])
        costs = reduce(np.add, (x.cost[i] for x, i in zip(runs, chosen, strict=True))) + spent
        evidence = contrast.at(places).evidence()
        best = np.argmax(evidence - costs)
        terms = (
            Term(grid, int(x.start[i[best]]), int(x.stop[i[best]]))
            for grid, x, i in zip(cross, runs, chosen, strict=True)
        )
        return Found(tuple(terms), evidence[best], contrast.at(places[best]).log_p(), costs[best])

    def _sharpened(self, found: Found, count: Count, region: Region, whole: Array) -> Found:
        """With each range cut more finely, given the other terms. Its test stays as it is."""
        for i, term in enumerate(found.terms):
            before, after = found.terms[:i], found.terms[i + 1 :]
            if term.widened() != term.core():
                cross = (term.near_bounds(self._finest(term.grid.feature)),)
                [counts] = count(region.narrowed(before + after), (cross,))
                best = self._best(cross, counts, whole, 0)
                if best and best.evidence > found.evidence + _WORTH_MOVING:
                    found = found._replace(
                        terms=before + best.terms + after, evidence=best.evidence
                    )
        return found


def _total(counts: Array) -> Array:
    return np.asarray(counts.reshape(len(counts), -1).sum(1))


def _less(counts: Array, taken: Array) -> Array:
    """Without what rounding leaves of weights that were added up in another order."""
    rest = counts - taken
    return np.where(rest > 1e-11 * counts, rest, 0)
