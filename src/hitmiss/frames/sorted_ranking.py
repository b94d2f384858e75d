"""Exact ranking metrics of unweighted rows, with NumPy.

Sorting the positive and the negative scores apart needs no argsort, and NumPy sorts plain floats
several times faster than Polars.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl

from hitmiss.frames.score_expressions import reads_tp
from hitmiss.metrics import Metric
from hitmiss.metrics.algebra import Step
from hitmiss.metrics.arrays import OPS, Array

_WORTH_A_THREAD = 1_000_000
# Positives are looked up this many at a time, in just the negatives that they span.
_CHUNK = 1 << 13


def ranking(metrics: Sequence[Metric], actual: pl.Expr, score: pl.Expr) -> pl.Expr:
    """An aggregate: a list with each of `metrics`."""

    with_tp = reads_tp(metrics)

    def of_group(columns: Sequence[pl.Series]) -> pl.Series:
        return pl.Series([_values(metrics, with_tp, *columns)], dtype=pl.List(pl.Float64))

    return pl.map_groups([actual, score], of_group, pl.List(pl.Float64), returns_scalar=True)


def _values(
    metrics: Sequence[Metric], with_tp: bool, actual: pl.Series, score: pl.Series
) -> list[float | None]:
    def side(is_positive: bool) -> tuple[Array, int]:
        chosen = score.filter(actual if is_positive else ~actual)
        return np.sort(chosen.drop_nulls().to_numpy()), chosen.null_count()

    with ThreadPoolExecutor(2) as pool:
        each = pool.map if len(score) > _WORTH_A_THREAD else map
        (positives, unscored_positives), (negatives, unscored_negatives) = each(side, (True, False))
        all_positives = len(positives) + unscored_positives
        all_negatives = len(negatives) + unscored_negatives

        def sums(start: int) -> list[float]:
            chunk = positives[start : start + _CHUNK]
            below, through = _places(negatives, chunk)
            tp = len(positives) - _places(positives, chunk)[0] if with_tp else 0
            return _terms(
                metrics, Step[Any](1, through - below, tp, len(negatives) - below), all_negatives
            )

        parts = list(each(sums, range(0, len(positives), _CHUNK)))
    unscored = Step[Any](unscored_positives, unscored_negatives, all_positives, all_negatives)
    totals = np.sum([*parts, _terms(metrics, unscored, all_negatives)], axis=0)
    return [float(x) / all_positives if all_positives and all_negatives else None for x in totals]


def _terms(metrics: Sequence[Metric], step: Step[Any], all_negatives: int) -> list[float]:
    return [np.sum(step.positives * x.formula(step, all_negatives, OPS)) for x in metrics]


def _places(ordered: Array, chunk: Array) -> tuple[Array, Array]:
    """How many of `ordered` are below each score of the sorted `chunk`, and at or below it."""
    start, stop = ordered.searchsorted(chunk[0]), ordered.searchsorted(chunk[-1], "right")
    span = ordered[start:stop]
    below = span.searchsorted(chunk)
    has_ties = len(span) and (span.take(below, mode="clip") == chunk).any()
    return start + below, start + (span.searchsorted(chunk, "right") if has_ties else below)
