"""Scores counted in the fixed bins of `metrics.bins`, as SQL."""

from __future__ import annotations

from typing import Any

from hitmiss.metrics import bins
from hitmiss.metrics.algebra import Outcome
from hitmiss.score_options import ScoreOptions, saved_losses
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.ops import OPS, Sql
from hitmiss.sql.query import Context, Query, as_score, as_sql, render
from hitmiss.sql.score_queries import bin_place, score_context, squares_of_sides

_score = Sql("score")


def beside_cells(query: Query) -> Context:
    """What splits the counts of cells by the bin of one score.

    Only the counts can tell which truths are the positive class, so each loss is added up twice.
    """
    d, [field] = query.dialect, query.roles.scores.values()
    terms = {"expected": _score} | {
        f"{x.name}_sum_if_{actual}": x.formula(Outcome[Any](actual, _score), OPS)
        for x in saved_losses(1, per_class=False)
        for actual in (0, 1)
    }
    return {
        "score": as_score(d, column := as_sql(d, field)),
        "is_single": d("is_single", column),
        "step": _bin(d),
        "sums": _of_probabilities(terms, "weight" if query.roles.weight else None),
    }


def histograms(query: Query, limit: int, *, per_class: bool, squares: bool) -> str:
    """A row for each group, `hm_position` of a score, and `step`."""
    d, context = query.dialect, score_context(query, ScoreOptions(per_class=per_class))
    losses = saved_losses(len(query.roles.scores), per_class=per_class)
    terms = {f"{x.name}_sum": x.formula(Outcome(Sql("actual"), _score), OPS) for x in losses}
    sums = _of_probabilities(terms if per_class else terms | {"expected": _score}, "amount")
    sums |= squares_of_sides(d, ["positives_squares", "negatives_squares"]) if squares else {}
    context |= {"step": _bin(d), "sums": sums}
    return f"{render('histograms', 'histograms', context)}\nLIMIT {limit}\n{d('ending')}"


def _of_probabilities(terms: dict[str, Sql], weight: str | None) -> dict[str, str]:
    """Other scores have no losses, and could overflow."""
    weighed = {name: Sql(weight) * x if weight else x for name, x in terms.items()}
    return {name: f"CASE WHEN score BETWEEN 0 AND 1 THEN {x} END" for name, x in weighed.items()}


def _bin(d: Dialect) -> str:
    hundredths = bin_place(d, str(bins.HUNDREDTHS))
    below, above = (f"FLOOR({bins.distance_step(x, OPS)})" for x in (0 - _score, _score - 1))
    low, high = (f"FLOOR({bins.odds_step(x, OPS)})" for x in (_score, 1 - _score))
    return (
        f"CASE WHEN score < 0 THEN {-1 - bins.BEYOND} - {below} "
        f"WHEN score < 0.5e0 THEN {hundredths} - 1 - {low} "
        f"WHEN score <= 1 THEN {hundredths} + {high} "
        f"WHEN score > 1 THEN {bins.BEYOND} + {above} END"
    )
