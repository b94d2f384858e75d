"""How metrics vary between samples of kept rows: by class, averaged, and between two models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hitmiss.metrics import Metric, needing
from hitmiss.metrics.algebra import Outcome
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Output
from hitmiss.ranking.influence import Spread, is_auc
from hitmiss.ranking.row_influence import RowSample, ScoreColumn, add_mean

# The share of an average that may lie in classes with a single row, or cluster.
_MOST_DOUBTFUL = 0.35


class Difference(NamedTuple):
    """Two models' spreads, and that of the candidate's value less the baseline's.

    `fewest` is the number of rows on the smaller side.
    """

    baseline: Spread
    candidate: Spread
    difference: Spread
    fewest: Array


def of_classes(
    sample: RowSample,
    metrics: Sequence[Metric],
    averages: Sequence[Output],
    is_listed: Sequence[bool],
) -> tuple[dict[str, Spread], dict[str, Spread]]:
    """By name, the spreads of each lane and of each group. `is_listed` says which to average."""
    columns = [ScoreColumn(sample, i, i) for i in range(len(is_listed))]
    of_lanes: dict[str, Spread] = {}
    of_groups: dict[str, Spread] = {}
    for together in _together(metrics):
        means = [_Mean(x, sample, columns, is_listed) for x in averages if x.metric in together]
        found: dict[Metric, list[Spread]] = {metric: [] for metric in together}
        for i, column in enumerate(columns):
            own = {metric: np.zeros(len(sample.kept)) for metric in together}
            for metric, spread in zip(own, column.add(together, [*own.values()]), strict=True):
                found[metric].append(_measured(spread, sample, own[metric]))
            for mean in means:
                mean.add(i, column, own[mean.output.metric])
        tables = {k: Spread(*map(np.column_stack, zip(*x, strict=True))) for k, x in found.items()}
        of_lanes |= {k.name: Spread(*map(np.ravel, x)) for k, x in tables.items()}
        of_groups |= {x.output.name: x.spread(tables[x.output.metric]) for x in means}
    return of_lanes, of_groups


def of_hits(sample: RowSample) -> Spread:
    """That of top-k accuracy."""
    influences, none = np.zeros(len(sample.kept)), np.zeros(sample.groups)
    spread = add_mean(sample, sample.kept.column("hit"), influences, none, none + 1)
    return _measured(spread, sample, influences)


def of_loss_parts(sample: RowSample, part: Metric, of_lanes: Spread, classes: int) -> Spread:
    """That of a multiclass loss, given each class's `part` and the spreads of its own loss."""
    losses, influences = np.zeros((2, len(sample.kept)))
    for place in range(classes):
        score = sample.kept.column(f"score_{place}", np.float64)
        for at in sample.pieces():
            outcome = Outcome((sample.place[at] == place).astype(np.float64), score[at])
            losses[at] += part.formula(outcome, OPS) + 0 * score[at]
    least, most = (x.reshape(-1, classes).mean(1) for x in (of_lanes.least, of_lanes.most))
    return _measured(add_mean(sample, losses, influences, least, most), sample, influences)


def of_pair(sample: RowSample, metrics: Sequence[Metric]) -> dict[str, Difference]:
    """By name, for two score columns that point to the first class."""
    baseline, candidate = ScoreColumn(sample, 0, 0), ScoreColumn(sample, 1, 0)
    positives, found = sample.rows(baseline.is_positive), {}
    fewest = np.minimum(positives, sample.rows(sample.everyone) - positives)
    for together in _together(metrics):
        sums = [np.zeros(len(sample.kept)) for _ in together]
        before = baseline.add(together, sums)
        for x in sums:
            np.negative(x, out=x)
        after = candidate.add(together, sums)
        for metric, old, new, x in zip(together, before, after, sums, strict=True):
            change = new._replace(
                value=new.value - old.value,
                unbiased=new.unbiased - old.unbiased,
                variance=new.variance + 0 * old.variance,
                least=new.least - old.most,
                most=new.most - old.least,
            )
            change = _measured(change, sample, x)
            found[metric.name] = Difference(old, new, change, fewest)
        del sums, x
    return found


def _together(metrics: Sequence[Metric]) -> Iterator[list[Metric]]:
    """Ranking metrics share a sort. Losses take turns, which saves memory."""
    if ranked := needing(metrics, "ranking"):
        yield ranked
    yield from ([loss] for loss in needing(metrics, "losses"))


def _measured(spread: Spread, sample: RowSample, influences: Array) -> Spread:
    variance, third = sample.moments(influences)
    return spread._replace(variance=spread.variance + variance, third=third)


class _Mean:
    """An average over classes. Its tables have a row for each group and a column for each class."""

    def __init__(
        self,
        output: Output,
        sample: RowSample,
        columns: Sequence[ScoreColumn],
        listed: Sequence[bool],
    ) -> None:
        self.output, self._sample, self._is_macro = output, sample, output.average == "macro"
        self._support = np.column_stack([x.totals["positives"] for x in columns]) * listed
        self._is_absent = (self._support == 0) & listed
        corrections = np.column_stack([x.shares["positives"].small_sample for x in columns])
        self._is_lone = (self._support > 0) & np.isnan(corrections)
        self._share = _shares(np.sign(self._support) if self._is_macro else self._support)
        self._influences, self._overlap = np.zeros(len(sample.kept)), np.zeros(sample.groups)

    def add(self, i: int, column: ScoreColumn, influences: Array) -> None:
        sample = self._sample
        for at in sample.pieces():
            self._influences[at] += influences[at] * sample.of_rows(self._share[:, i], at)
        if not self._is_macro:  # a row adds to its class's share and to its value, which is a bias
            overlap = sample.covariance(column.is_positive, influences.__getitem__)
            self._overlap += overlap * (self._share[:, i] > 0)

    def spread(self, classes: Spread) -> Spread:
        sample, share, is_ranked = self._sample, self._share, self.output.metric.needs == "ranking"
        value, is_unknown = _mean(classes.value, share), np.isnan(classes.variance)
        # A row moves its class's share of a weighted mean. In a macro mean, a class that cannot
        # show its own spread lends its distance from the other classes.
        moves = share * is_unknown if self._is_macro else share
        gap = OPS.fill(OPS.ratio(moves * (classes.value - value[:, None]), self._support), 0)
        for at in sample.pieces():
            self._influences[at] += gap[sample.group[at], sample.place[at]]
        variance, third = sample.moments(self._influences)
        if is_ranked and not is_auc(self.output.metric):
            # What slopes miss of a curved formula does not average out over the classes.
            variance *= 1 + np.sqrt(_mean(classes.row_share, share))
        doubtful = share * (is_unknown | (self._is_lone & self._is_macro))
        overlap, everyone = OPS.ratio(self._overlap, self._support.sum(1)), sample.of_everyone
        return Spread(
            value,
            _mean(classes.unbiased, self._with_unseen()) - overlap,
            np.where(doubtful.sum(1) <= _MOST_DOUBTFUL, variance + 0 * value, np.nan),
            third,
            _mean(share * classes.row_share, share) if is_ranked else everyone.typical,
            _mean(share * classes.heavy_share, share) if is_ranked else everyone.heavy,
            _mean(classes.least, share),
            _mean(classes.most, share),
        )

    def _with_unseen(self) -> Array:
        """The shares, if the classes with no row were missed by chance, as those with one suggest.

        Such a class has a loss all the same. For a ranking, the classes with one row stand in.
        """
        if not self._is_macro:
            return self._share
        absent, lone = (x.sum(1, keepdims=True) for x in (self._is_absent, self._is_lone))
        if self.output.metric.needs == "ranking":
            unseen = self._is_lone * np.minimum(absent / np.maximum(lone, 1), 1)
        else:
            unseen = self._is_absent & (lone > 0)
        return _shares(np.sign(self._support) + unseen)


def _shares(amounts: Array) -> Array:
    return np.asarray(OPS.fill(OPS.ratio(amounts, amounts.sum(1, keepdims=True)), 0))


def _mean(x: Array, shares: Array) -> Array:
    return np.where(shares.any(1), np.where(shares > 0, shares * x, 0).sum(1), np.nan)
