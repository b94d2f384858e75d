"""Metrics of pairs as SQL: the sums that they take, and the formulas of the columns under those."""

from __future__ import annotations

from collections.abc import Iterable
from typing import get_args

from hitmiss.metrics import Metric
from hitmiss.metrics.algebra import Pair, Pairs, Power, gap, gaps_from
from hitmiss.sql.ops import COUNTS, OPS, Sql

_PLACES = Sql("truth_place"), Sql("prediction_place")
# With holes for the ends of the scale.
GAP = str(gap(*_PLACES, Sql("{0}"), Sql("{1}"), OPS))


def pairs_of(metric: Metric, sums: dict[str, str], twin: str = "") -> Pairs[Sql]:
    """The pairs behind a table of class counts, which carries each of their `sums` by true class.

    The sums that a formula takes are added to `sums`.
    """

    def total(term: Sql) -> Sql:
        known = (name for name, x in sums.items() if x == str(term))
        sums[name := next(known, f"{metric.name}_sum_{len(sums) + 1}")] = str(term)
        return Sql(f"COALESCE(SUM({name}{twin}), 0)")

    pair = Pair(*_PLACES, Sql("gap"), Sql("cost"))
    if metric.priced:
        pair = without_scale(Sql("truth"), Sql("prediction"), pair.cost)
    return Pairs(OPS, pair, total, lambda power: Sql(f"SUM(crossed_{power})"))


def without_scale(truth: Sql, prediction: Sql, cost: Sql) -> Pair[Sql]:
    """For a priced metric, whose classes may be any text, they all have the same place."""
    one, other = (Sql(f"CASE WHEN {x} IS NOT NULL THEN 0 END") for x in (truth, prediction))
    return Pair(one, other, gap(one, other, 0, 0, OPS), cost)


def crossed(columns: Iterable[str] | None = None) -> dict[str, str]:
    """Each class's part of the `Pairs.by_chance` that `columns` take, or of all of them.

    They have holes for the window of a running sum, and for that of the whole group.
    """
    mentioned = None if columns is None else " ".join(columns)
    place, answers = Sql("label_place"), Sql("answers")
    windows = (lambda x: Sql(f"SUM({x}) {{0}}")), (lambda x: Sql(f"SUM({x}) {{1}}"))
    return {
        f"crossed_{power}": str(COUNTS.support * gaps_from(place, answers, power, *windows))
        for power in get_args(Power)
        if mentioned is None or f"crossed_{power}" in mentioned
    }
