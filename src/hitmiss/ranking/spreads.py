"""How metrics vary between samples of kept rows: by class, averaged, and between two models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hitmiss.metrics import Metric, needing
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Output
from hitmiss.ranking.influence import Spread
from hitmiss.ranking.row_influence import Sample, ScoreColumn, add_mean


class Difference(NamedTuple):
    """Two models' spreads, and that of the candidate's value less the baseline's.

    `freedom` is Satterthwaite's for the two sides, and null unless the sample is plain.
    """

    baseline: Spread
    candidate: Spread
    difference: Spread
    freedom: Array


def of_classes(
    sample: Sample, metrics: Sequence[Metric], averages: Sequence[Output], is_listed: Sequence[bool]
) -> tuple[dict[str, Spread], dict[str, Spread]]:
    """By name, the spreads of each lane and of each group. `is_listed` says which to average."""
    columns = [ScoreColumn(sample, i, i) for i in range(len(is_listed))]
    support = np.column_stack([x.totals["positives"] for x in columns]) * is_listed
    amounts = {"macro": np.sign(support), "weighted": support}
    shares = {k: OPS.fill(OPS.ratio(x, x.sum(1, keepdims=True)), 0) for k, x in amounts.items()}
    of_lanes: dict[str, Spread] = {}
    of_groups = {}
    for together in _together(metrics):
        sums = {x: np.zeros(len(sample.kept)) for x in averages if x.metric in together}
        found: dict[Metric, list[Spread]] = {metric: [] for metric in together}
        for i, column in enumerate(columns):
            own = {metric: np.zeros(len(sample.kept)) for metric in together}
            for metric, spread in zip(own, column.add(together, [*own.values()]), strict=True):
                found[metric].append(_measured(spread, sample, own[metric], column, metric))
            for output, x in sums.items():
                share = shares[str(output.average)][:, i]
                for at in sample.pieces():
                    x[at] += own[output.metric][at] * sample.of_rows(share, at)
        tables = {k: Spread(*map(np.column_stack, zip(*x, strict=True))) for k, x in found.items()}
        of_lanes |= {k.name: Spread(*map(np.ravel, x)) for k, x in tables.items()}
        for output, x in sums.items():
            share, classes = shares[str(output.average)], tables[output.metric]
            of_groups[output.name] = _average(sample, output, classes, share, support, x)
    return of_lanes, of_groups


def of_hits(sample: Sample) -> Spread:
    """That of top-k accuracy."""
    influences, none = np.zeros(len(sample.kept)), np.zeros(sample.groups)
    spread = add_mean(sample, sample.kept.column("hit"), influences, none, none + 1)
    return _measured(spread, sample, influences)


def of_pair(sample: Sample, metrics: Sequence[Metric]) -> dict[str, Difference]:
    """By name, for two score columns that point to the first class."""
    baseline, candidate = ScoreColumn(sample, 0, 0), ScoreColumn(sample, 1, 0)
    shares, found = np.array([*baseline.shares.values()]), {}
    freedom = shares.sum(0) ** 2 / (shares**3).sum(0) * (1 if sample.is_plain else np.nan)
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
            change = _measured(change, sample, x, candidate, metric)
            found[metric.name] = Difference(old, new, change, freedom)
        del sums, x
    return found


def _together(metrics: Sequence[Metric]) -> Iterator[list[Metric]]:
    """Ranking metrics share a sort. Losses take turns, which saves memory."""
    if ranked := needing(metrics, "ranking"):
        yield ranked
    yield from ([loss] for loss in needing(metrics, "losses"))


def _measured(
    spread: Spread,
    sample: Sample,
    influences: Array,
    column: ScoreColumn | None = None,
    metric: Metric | None = None,
) -> Spread:
    variance, third = sample.moments(influences)
    if column and metric and metric.needs == "ranking":
        variance = variance + 0 * sum(column.small_sample.values())
    return spread._replace(variance=spread.variance + variance, third=third)


def _average(
    sample: Sample, output: Output, classes: Spread, share: Array, support: Array, sums: Array
) -> Spread:
    """`sums` has the rows' influences by way of their classes' values."""

    def mean(x: Array) -> Array:
        return np.where(share.any(1), np.where(share > 0, share * x, 0).sum(1), np.nan)

    value = mean(classes.value)
    # A row also moves its own class's share of a weighted mean. In a macro mean, a class with
    # one row shows no spread of its own, so its distance from the other classes stands in.
    is_alone = np.isnan(classes.variance) & (share > 0)
    moves = share if output.average == "weighted" else share * is_alone
    gap = OPS.fill(OPS.ratio(moves * (classes.value - value[:, None]), support), 0)
    for at in sample.pieces():
        sums[at] += gap[sample.group[at], sample.place[at]]
    variance, third = sample.moments(sums)
    variance = np.where((share * is_alone).sum(1) < 0.5, variance + 0 * value, np.nan)
    is_ranked = output.metric.needs == "ranking"
    row_share = mean(share * classes.row_share) if is_ranked else sample.row_share
    ends = mean(classes.least), mean(classes.most)
    return Spread(value, mean(classes.unbiased), variance, third, row_share, *ends)
