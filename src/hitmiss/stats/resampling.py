"""The Bayesian bootstrap on a table of counts.

Giving every row an exponential weight is a bootstrap. The weights of a cell's n rows add up to a
Gamma(n) draw, so resampling costs one draw for each cell and nothing for each row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from hitmiss.frames.labels import check_pairs, series
from hitmiss.metrics.algebra import Classes, Counts, Pair, Pairs
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Group
from hitmiss.options import MetricOptions
from hitmiss.tally.arrays import outcomes

NOBODY = -1
# A pretended mistake where the truth has one class: an answer, but of no class that is counted.
_OTHER = -2
# Jeffreys' prior, in rows: this much right, and this much wrong. Without it a perfect score would
# be perfect in every resample.
PRIOR = 0.5
BLOCK = 1 << 20  # numbers in one array


class Sample(NamedTuple):
    """One prediction's counts, shaped (classes, resamples), and its pairs."""

    counts: Counts[Any]
    pairs: Pairs[Any]


class GroupCounts(NamedTuple):
    """One group's cells. Labels are places in `classes`, and an abstention is `NOBODY`.

    `labels` has a row for the truth and one for each prediction. `numbers` has each class's
    value, for the metrics of pairs.
    """

    key: tuple[Any, ...]
    classes: pl.Series
    labels: Array
    rows: Array
    listed: Array
    positive: Array
    numbers: Array

    def observed(self) -> list[Sample]:
        return self._sampler(self.labels)(self.rows[:, None] * 1.0)

    def expected(self) -> list[Sample]:
        """The counts of the average resample."""
        sample, shapes = self._with_prior()
        return sample(shapes * self.rows.sum() / shapes.sum())

    def resampled(self, resamples: int, seed: int) -> Iterator[list[Sample]]:
        """Blocks of resamples: a sample for each prediction."""
        sample, shapes = self._with_prior()
        # Seeded by the counts too, so that groups do not all share one set of draws and its luck.
        random = np.random.default_rng([seed, *self.rows[:16]])
        step = max(1, BLOCK // len(shapes))
        for done in range(0, resamples, step):
            draws = random.standard_gamma(shapes, (len(shapes), min(step, resamples - done)))
            draws *= self.rows.sum() / draws.sum(0)
            yield sample(draws)

    def group(self, sample: Sample, prediction: int) -> Group[Any]:
        """The classes as one prediction sees them: those of the truth, and its own."""
        seen = np.isin(np.arange(len(self.classes)), self.labels[[0, prediction + 1]])

        def classes(mask: Array) -> Classes[Any]:
            return Classes(
                OPS, [Counts(*(x[mask] for x in sample.counts))], lambda x: np.nansum(x, 0)
            )

        listed = self.listed if self.listed.any() else seen
        return Group(classes(seen), classes(listed), classes(self.positive), sample.pairs)

    def _sampler(self, labels: Array) -> Callable[[Array], list[Sample]]:
        """From the amounts of the cells with these `labels` to a sample for each prediction."""
        adders = _adders(labels, len(self.classes))
        numbers = np.append(self.numbers, [np.nan] * 2)[labels]  # which the negative places find

        def sample(prediction: int, amounts: Array) -> Sample:
            tp, fp, fn, abstained = (adders[prediction] @ amounts).reshape(4, len(self.classes), -1)
            counts = Counts(tp, fp, fn, np.maximum(amounts.sum(0) - tp - fp - fn, 0), abstained)
            pair, scored = Pair(numbers[0], numbers[prediction + 1]), labels[0] != NOBODY
            return Sample(counts, Pairs(OPS, pair, lambda x: np.nan_to_num(x * scored) @ amounts))

        return lambda amounts: [sample(i, amounts) for i in range(len(adders))]

    def _with_prior(self) -> tuple[Callable[[Array], list[Sample]], Array]:
        """Adds pretended cells, spread over the classes that are both true and predicted."""
        true = np.unique(self.labels[0])
        both = true[np.isin(true, self.labels[1:])]
        classes = both if len(both) else true
        right = np.tile(classes, (len(self.labels), 1))
        cells, missed = [right], NOBODY if len(true) > 1 else _OTHER
        for prediction in range(1, len(self.labels)):
            wrong = right.copy()
            wrong[prediction] = np.roll(classes, 1) if len(classes) > 1 else missed
            cells.append(wrong)
            if len(classes) == 1:  # there is no other class to raise a false alarm
                cells.append(np.where(wrong == missed, right, NOBODY))
        pretended = np.hstack(cells)
        if len(both):  # one of two models may never predict a class that the other does
            for given, real in zip(pretended[1:], self.labels[1:], strict=True):
                given[~np.isin(given, np.append(real, _OTHER))] = NOBODY
        shapes = np.append(self.rows, np.full(pretended.shape[1], PRIOR / len(classes)))
        return self._sampler(np.hstack([self.labels, pretended])), shapes[:, None]


def groups_of(
    table: pl.DataFrame, keys: list[str], roles: Sequence[str], options: MetricOptions
) -> Iterator[GroupCounts]:
    """Each group with scored rows. Cells are put in one order, whichever engine counted them."""
    table, dtype = table.filter(pl.col("truth").is_not_null()), table.schema["truth"]
    named = series(options.named_classes, dtype)
    classes = pl.concat([named, *(table[role] for role in roles)]).drop_nulls().unique()
    classes = classes.gather(classes.cast(pl.String).arg_sort())
    is_listed = classes.is_in(series(options.labels or (), dtype).implode()).to_numpy()
    chosen = () if options.positive is None else [options.positive]
    is_positive = classes.is_in(series(chosen, dtype).implode()).to_numpy()
    if options.needs_pairs:
        check_pairs(dtype)
    numbers = classes.cast(pl.Float64).to_numpy() if options.needs_pairs else np.zeros(len(classes))
    places = (
        pl.col(role).replace_strict(
            classes, range(len(classes)), default=NOBODY, return_dtype=pl.Int32
        )
        for role in roles
    )
    if table.is_empty():
        return
    table = table.with_columns(places).sort(roles)
    parts = table.partition_by(keys, as_dict=True) if keys else {(): table}
    for key, part in parts.items():
        labels = np.stack([part[role].to_numpy() for role in roles])
        present = np.union1d(labels[labels != NOBODY], np.flatnonzero(is_listed | is_positive))
        labels = np.where(labels == NOBODY, NOBODY, np.searchsorted(present, labels))
        rows = part["rows"].to_numpy()
        yield GroupCounts(
            key,
            classes.gather(present),
            labels,
            rows,
            is_listed[present],
            is_positive[present],
            numbers[present],
        )


def debiased(draws: Array, expected: Array) -> Array:
    """Draws of each score, less their bias, given the score of the `expected` counts.

    A mean of ratios over small classes is biased, and resampling adds the same bias again.
    """
    bias = np.nan_to_num(draws.mean(-1, keepdims=True) - expected)
    shifted = draws - 2 * bias
    is_share = ((draws >= -1e-9) & (draws <= 1 + 1e-9)).all(-1, keepdims=True)
    return np.asarray(np.where(is_share, shifted.clip(0, 1), shifted))


def percentiles(draws: Array, confidence: float) -> tuple[Array, Array]:
    """The central interval along the last axis, of the draws that are defined."""
    ordered = np.sort(draws)  # NaN goes last
    last = np.maximum((~np.isnan(ordered)).sum(-1, keepdims=True) - 1, 0)
    outside = (last * (1 - confidence) / 2).astype(int)
    low, high = (np.take_along_axis(ordered, i, -1)[..., 0] for i in (outside, last - outside))
    return low, high


def _adders(labels: Array, classes: int) -> list[Any]:
    """For each prediction, the matrix that turns cells into tp, fp, fn and abstained."""
    truth, adders = labels[0], []
    for prediction in labels[1:]:
        counted_for = truth, prediction, truth, truth
        kinds = list(zip(outcomes(truth, prediction, NOBODY), counted_for, strict=True))
        cells = [np.flatnonzero(mask & (label >= 0)) for mask, label in kinds]
        rows = [
            label[at] + i * classes
            for i, ((_, label), at) in enumerate(zip(kinds, cells, strict=True))
        ]
        where = np.concatenate(rows), np.concatenate(cells)
        adders.append(sparse.csc_array((np.ones(len(where[0])), where), (4 * classes, len(truth))))
    return adders
