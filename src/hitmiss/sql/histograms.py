"""Scores counted in the fixed bins of `metrics.bins`, as SQL."""

from __future__ import annotations

from typing import Any

from hitmiss.fields import Passes
from hitmiss.metrics import bins
from hitmiss.metrics.algebra import Outcome
from hitmiss.score_options import ScoreOptions, saved_losses
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.ops import OPS, Sql
from hitmiss.sql.query import Context, Query, as_score, as_sql, passes, render
from hitmiss.sql.score_queries import bin_place, score_context, squares_of_sides

# Other scores have no losses, and could overflow.
_PROBABILITY = "CASE WHEN score BETWEEN 0 AND 1 THEN score END"


def beside_cells(query: Query) -> Context:
    """What splits the counts of cells by the bin of one score.

    Only the counts can tell which truths are the positive class, so each loss is added up twice.
    """
    d, [field] = query.dialect, query.roles.scores.values()
    probability, cut = Sql(d("squarable", "probability")), query.roles.predictions["prediction"]
    terms = {"expected": probability} | {
        f"{x.name}_sum_if_{actual}": x.formula(Outcome[Any](actual, probability), OPS)
        for x in saved_losses(1, per_class=False)
        for actual in (0, 1)
    }
    return {
        "score": as_score(d, column := as_sql(d, field)),
        "is_single": d("is_single", column),
        "passes": passes(d, cut, "score", "is_single") if isinstance(cut, Passes) else "",
        "probability": _PROBABILITY,
        "step": _bin(d, "probability"),
        "sums": _weighed(terms, "weight" if query.roles.weight else None),
    }


def histograms(query: Query, limit: int, *, per_class: bool, squares: bool) -> str:
    """A row for each group, `hm_position` of a score, and `step`."""
    d, context = query.dialect, score_context(query, ScoreOptions(per_class=per_class))
    row = Outcome(Sql("actual"), Sql(d("squarable", _PROBABILITY)))
    losses = saved_losses(len(query.roles.scores), per_class=per_class)
    terms = {f"{x.name}_sum": x.formula(row, OPS) for x in losses}
    sums = _weighed(terms if per_class else terms | {"expected": row.probability}, "amount")
    sums |= squares_of_sides(d, ["positives_squares", "negatives_squares"]) if squares else {}
    context |= {"step": _bin(d, _PROBABILITY), "sums": sums, "may_lack_scores": True}
    return f"{render('histograms', 'histograms', context)}\nLIMIT {limit}\n{d('ending')}"


def _weighed(terms: dict[str, Sql], weight: str | None) -> dict[str, str]:
    return {name: str(Sql(weight) * x if weight else x) for name, x in terms.items()}


def _bin(d: Dialect, probability: str) -> str:
    """Engines are slow to branch, so a probability's one logarithm stands outside any CASE."""
    p, score = Sql(probability), Sql("score")
    odds = f"FLOOR({bins.odds_step(OPS.least(p, 1 - p), OPS)})"
    signed = f"CASE WHEN {p} < 0.5e0 THEN -1 ELSE 1 END * ({odds} + 0.5e0) - 0.5e0"
    below, above = (f"FLOOR({bins.distance_step(x, OPS)})" for x in (0 - score, score - 1))
    return (
        f"COALESCE({bin_place(d, str(bins.HUNDREDTHS), probability)} + {signed}, "
        f"CASE WHEN score < 0 THEN {-1 - bins.BEYOND} - {below} "
        f"WHEN score > 1 THEN {bins.BEYOND} + {above} END)"
    )
