"""Each kept row's influence on the metrics of a score column, and their sums by cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hitmiss.metrics import Metric
from hitmiss.metrics.algebra import Outcome
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.ranking import influence
from hitmiss.ranking.influence import Spread, StepInfluence
from hitmiss.ranking.kept import KeptRows
from hitmiss.ranking.order import Order, as_keys
from hitmiss.ranking.rows import Rows
from hitmiss.ranking.steps import SIDES, Steps, changes

# So many rows stay in the processor's cache.
_PIECE = 1 << 16


class Shares(NamedTuple):
    """How much of some rows a `typical` row or cluster makes up, and a `heavy` one.

    `small_sample` is null if there is only one, which cannot show how they vary.
    """

    typical: Array
    heavy: Array
    small_sample: Array


class RowSample:
    """The rows, in so many `groups`, without their scores. A cluster lies within one group.

    No method makes an array of the sample's own size, but for those that it returns.
    """

    def __init__(self, kept: KeptRows, groups: int, *, sampled: bool) -> None:
        self.kept, self.groups, self.sampled = kept, groups, sampled
        alone = np.broadcast_to(np.int8(0), len(kept))
        self.group = kept.column("group") if groups > 1 else alone
        self.place = kept.column("place")
        self.weight = kept.column("weight") if "weight" in kept else None
        self.cluster = kept.column("cluster") if "cluster" in kept else None

    @cached_property
    def is_plain(self) -> bool:
        """Whether the rows are independent and count alike."""
        is_even = self.weight is None or not self.sampled or np.ptp(self.weight) == 0
        return bool(is_even) and self.cluster is None

    def pieces(self, least: int = 0) -> Iterator[slice]:
        size = max(_PIECE, self.groups, least)
        return (slice(start, start + size) for start in range(0, len(self.kept), size))

    def weighed(self, x: Array, at: slice | Array) -> Array:
        return x if self.weight is None else x * self.weight[at]

    def of_rows(self, of_groups: Array, at: slice) -> Array:
        return of_groups if self.groups == 1 else of_groups.take(self.group[at])

    def total(self, term: Callable[[slice], Array]) -> Array:
        """Each group's weighted sum of a `term` of the rows."""
        return sum((self.added(term(at), at) for at in self.pieces()), np.zeros(self.groups))

    def added(self, x: Array, at: slice) -> Array:
        """The same for one piece."""
        x = self.weighed(x, at)
        return (
            x.sum(keepdims=True)
            if self.groups == 1
            else np.bincount(self.group[at], x, self.groups)
        )

    @cached_property
    def amount(self) -> Array:
        return self.total(self.everyone)

    @cached_property
    def of_everyone(self) -> Shares:
        return self.shares(self.everyone, self.amount)

    @cached_property
    def clusters(self) -> Array | None:
        """How many each group has."""
        return None if self.cluster is None else self._of_clusters(None)

    def everyone(self, at: slice) -> Array:
        return np.ones(len(self.place[at]), np.bool_)

    def rows(self, is_member: Callable[[slice], Array]) -> Array:
        """How many of them each group has, whatever their sampling weights."""
        if not self.sampled:
            return self.total(is_member)
        counts = (np.bincount(self.group[at], is_member(at), self.groups) for at in self.pieces())
        return sum(counts, np.zeros(self.groups))

    def shares(self, is_member: Callable[[slice], Array], amount: Array) -> Shares:
        """Those of some rows, which come to `amount`."""
        each = OPS.ratio(1, amount)
        if self.cluster is not None:
            sizes = self._by_cluster(is_member) * each[self._cluster_group]
            count, squares, cubes = map(self._of_clusters, (sizes > 0, sizes**2, sizes**3))
            return Shares(squares, cubes / squares, influence.small_sample(OPS.ratio(1, count)))
        if not self.sampled:
            return Shares(each, each, influence.small_sample(each))

        def size(at: slice) -> Array:
            return self.weighed(is_member(at) * self.of_rows(each, at), at)

        squares, cubes = each * self.total(size), each * self.total(lambda at: size(at) ** 2)
        return Shares(squares, cubes / squares, influence.small_sample(squares))

    def moments(self, influences: Array) -> tuple[Array, Array]:
        """The sums of the squares and of the cubes of what each row, or cluster, adds."""
        if self.cluster is not None:
            added = self._by_cluster(influences.__getitem__)
            return self._of_clusters(added * added), self._of_clusters(added * added * added)

        def cube(at: slice) -> Array:
            return np.asarray(influences[at] * self._again(influences[at], at) ** 2)

        return self.covariance(influences.__getitem__, influences.__getitem__), self.total(cube)

    def covariance(self, one: Callable[[slice], Array], other: Callable[[slice], Array]) -> Array:
        """The sum of the products of what each row, or cluster, adds to two sums."""
        if self.cluster is not None:
            return self._of_clusters(self._by_cluster(one) * self._by_cluster(other))
        return self.total(lambda at: self._again(one(at), at) * other(at))

    def _again(self, x: Array, at: slice) -> Array:
        """A sampling weight enters a variance twice, and a frequency once."""
        return self.weighed(x, at) if self.sampled else x

    @cached_property
    def _cluster_group(self) -> Array:
        assert self.cluster is not None
        groups = np.zeros(int(self.cluster.max(initial=-1)) + 1, self.group.dtype)
        for at in self.pieces():
            groups[self.cluster[at]] = self.group[at]
        return groups

    def _by_cluster(self, term: Callable[[slice], Array]) -> Array:
        assert self.cluster is not None
        sums = np.zeros(size := len(self._cluster_group))
        for at in self.pieces(size):
            sums += np.bincount(self.cluster[at], self.weighed(term(at), at), size)
        return sums

    def _of_clusters(self, x: Array | None) -> Array:
        return np.bincount(self._cluster_group, x, self.groups)


class ScoreColumn:
    """The `number`th score column of a sample, which points to the class at `place`."""

    def __init__(self, sample: RowSample, number: int, place: int) -> None:
        self._sample, self._name, self._place = sample, f"score_{number}", place
        members = {"positives": self.is_positive, "negatives": lambda at: ~self.is_positive(at)}
        self.totals = {side: sample.total(x) for side, x in members.items()}
        self.shares = {side: sample.shares(x, self.totals[side]) for side, x in members.items()}

    def add(self, metrics: Sequence[Metric], into: Sequence[Array]) -> list[Spread]:
        """Add each row's influence on each metric. A spread's moments are 0, or null if unknowable.

        The metrics are all ranking metrics, or one loss.
        """
        if metrics[0].needs == "ranking":
            return self._add_ranked(metrics, into)
        sample, [metric] = self._sample, metrics
        score, flips = sample.kept.column(self._name, np.float64), np.zeros((2, sample.groups))
        for at in sample.pieces():
            outcome = Outcome(self.is_positive(at).astype(np.float64), score[at])
            flipped = influence.if_flipped(metric, outcome)
            flips += [sample.added(flipped, at), sample.added(flipped * flipped, at)]
            loss = OPS.fill(metric.formula(outcome, OPS) + 0 * score[at], 0)
            score[at] = np.where(np.isnan(score[at]), np.nan, loss)
        ends = influence.ends_of_loss(metric, sample.of_everyone.typical, list(flips))
        return [add_mean(sample, score, into[0], *ends)]

    def is_positive(self, at: slice | Array) -> Array:
        place = self._sample.place
        return np.asarray((place[at] if isinstance(at, slice) else place.take(at)) == self._place)

    def _add_ranked(self, metrics: Sequence[Metric], into: Sequence[Array]) -> list[Spread]:
        sample, all_positives = self._sample, self.totals["positives"]
        scale = {
            side: OPS.fill(OPS.ratio(np.sqrt(OPS.fill(x.small_sample, 1)), all_positives), 0)
            for side, x in self.shares.items()
        }
        totals = [{name: np.zeros(sample.groups) for name in influence.TOTALS} for _ in metrics]
        for places, steps, cell in self._walk():
            lanes = steps.lane[steps.starts]
            all_negatives = steps.of_lanes(self.totals["negatives"])
            for metric, so_far, sums in zip(metrics, totals, into, strict=True):
                found, table = (
                    StepInfluence.of(metric, steps, all_negatives),
                    np.empty((len(steps), 2)),
                )
                for i, side in enumerate(reversed(SIDES)):
                    x = found.of_side[side] + steps.of_lanes(so_far[side])
                    np.multiply(x, steps.of_lanes(scale[side]), out=table[:, i])
                np.add.at(sums, places, table.ravel().take(cell))
                for name, x in found.totals.items():
                    so_far[name][lanes] += x

        spreads, both = [], Shares(*np.sum([*self.shares.values()], 0))
        for metric, so_far, sums in zip(metrics, totals, into, strict=True):
            constant = influence.constants(so_far, all_positives)
            table = np.column_stack([OPS.fill(constant[x] * scale[x], 0) for x in reversed(SIDES)])
            for at in sample.pieces():
                sums[at] += table.take(sample.group[at] * np.intp(2) + self.is_positive(at))
            value, unbiased = influence.values(so_far, self.totals)
            row = all_positives * self.shares["positives"].typical
            ends = influence.ends_of_ranking(metric, self.totals, row)
            unknown = 0 * value * both.small_sample
            spreads.append(
                Spread(value, unbiased, unknown, unknown, both.typical, both.heavy, *ends)
            )
        return spreads

    def _walk(self) -> Iterator[tuple[Array, Steps, Array]]:
        """From the lowest score up: rows' places, their steps, and each row's step and side."""
        sample = self._sample
        if not len(sample.kept):
            return
        order = Order(sample.group, as_keys(sample.kept.column(self._name, np.float64)))
        passed = {side: np.zeros(sample.groups) for side in SIDES}
        for lane, key, places in order.in_pieces(_PIECE):
            weight = None if sample.weight is None else sample.weight.take(places)
            rows = Rows(lane, key, self.is_positive(places), weight, sample.sampled)
            starts = changes(lane, key)
            steps = Steps(lane, key, rows.sides()).added(starts).running()
            for side, above in SIDES.items():
                lanes = steps.lane[steps.starts]
                passed[side][lanes] += steps.sums[above][steps.starts]
                higher = influence.less(self.totals[side][lanes], passed[side][lanes])
                np.add(steps.sums[above], steps.spread(higher), out=steps.sums[above])
            cell = np.arange(0, 2 * len(steps), 2)
            if len(steps) < len(places):
                cell = cell.repeat(np.diff(starts, append=len(places)))
            yield places, steps, cell + rows.actual


def add_mean(sample: RowSample, values: Array, into: Array, least: Array, most: Array) -> Spread:
    """Add each row's influence on the mean of some `values`, which is null if one of them is."""
    mean = OPS.ratio(sample.total(values.__getitem__), sample.amount)
    shares = sample.of_everyone
    scale = OPS.ratio(np.sqrt(shares.small_sample), sample.amount)
    for at in sample.pieces():
        into[at] += OPS.fill((values[at] - sample.of_rows(mean, at)) * sample.of_rows(scale, at), 0)
    unknown = 0 * mean * scale
    return Spread(mean, mean, unknown, unknown, shares.typical, shares.heavy, least, most)
