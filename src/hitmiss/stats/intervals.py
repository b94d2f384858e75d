"""Bootstrap intervals for the scores that are not plain proportions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl

from hitmiss.metrics.algebra import Counts
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import MetricOptions, Resampling
from hitmiss.stats.resampling import BLOCK, PRIOR, debiased, groups_of, percentiles


def needs_bootstrap(columns: Sequence[Output]) -> list[Output]:
    return [c for c in columns if not (c.is_proportion or c.bound or c.metric.is_count)]


def summary_bounds(
    pairs: pl.DataFrame,
    keys: list[str],
    columns: Sequence[Output],
    options: MetricOptions,
    how: Resampling,
) -> pl.DataFrame:
    """A row for each group that has scored rows: its keys, and the bounds of `columns`."""
    assert options.confidence
    calculator, rows = options.calculator(OPS), []
    for cells in groups_of(pairs, keys, ["truth", "prediction"], options):
        blocks = chain([cells.expected()], cells.resampled(*how))
        groups = (cells.group(sample, 0) for [sample] in blocks)
        scores = np.hstack([[calculator.of_group(c, group) for c in columns] for group in groups])
        draws = debiased(scores[:, 1:], scores[:, :1])
        rows.append((*cells.key, *np.concatenate(percentiles(draws, options.confidence))))
    schema = {key: pairs.schema[key] for key in keys} | dict.fromkeys(_names(columns), pl.Float64())
    return pl.DataFrame(rows or [(None,) * len(schema)], schema, orient="row")


def class_bounds(
    classes: pl.DataFrame, columns: Sequence[Output], options: MetricOptions, how: Resampling
) -> pl.DataFrame:
    """The bounds of `columns` for each row of a per-class table, from its own `Counts`."""
    assert options.confidence
    cells = np.stack([classes[name].to_numpy() for name in Counts._fields], axis=1)
    distinct, places = np.unique(cells, axis=0, return_inverse=True)
    calculator, step = options.calculator(OPS), max(1, BLOCK // 5 // how.resamples)
    prior = np.array([PRIOR, PRIOR / 2, PRIOR / 2, PRIOR])

    def draw(row: Array) -> Array:
        # Seeded by the counts, so that a class's interval does not depend on the other rows.
        cells, (fn, abstained) = row[:4], row[[2, 4]]
        random = np.random.default_rng([how.seed, *cells])
        amounts = random.standard_gamma((cells + prior)[:, None], (4, how.resamples))
        amounts *= cells.sum() / amounts.sum(0)
        share = random.beta(abstained, fn - abstained + prior[2], how.resamples) if abstained else 0
        return np.vstack([amounts, amounts[2] * share])

    bounds = [np.empty((2 * len(columns), 0))]
    for start in range(0, len(distinct), step):
        counts = Counts(*np.stack([draw(row) for row in distinct[start : start + step]], axis=1))
        draws = np.stack([calculator.of_class(column, counts) for column in columns])
        bounds.append(np.concatenate(percentiles(draws, options.confidence)))
    return pl.DataFrame(
        dict(zip(_names(columns), np.hstack(bounds)[:, places.ravel()], strict=True))
    )


def around(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Put each score's bounds after it, stretched to hold the score, and null where it is."""
    columns = []
    for name in table.columns:
        if name in names:
            score, low, high = pl.col(name), pl.col(f"{name}_low"), pl.col(f"{name}_high")
            ends = (
                pl.min_horizontal(low.fill_nan(None), score),
                pl.max_horizontal(high.fill_nan(None), score),
            )
            columns += [score, *(pl.when(score.is_not_null()).then(end) for end in ends)]
        elif name.rpartition("_")[0] not in names or not name.endswith(BOUNDS):
            columns.append(pl.col(name))
    return table.select(columns)


def _names(columns: Sequence[Output]) -> list[str]:
    return [column._replace(bound=bound).name for bound in BOUNDS for column in columns]
