"""The steps that every job takes: counting and ranking the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from hitmiss.engines import planner, scores, tallies
from hitmiss.engines.binding import check_classes
from hitmiss.engines.plan import CodedCounts, Merge, Plan, RawCounts
from hitmiss.errors import HitmissError, unscored_class
from hitmiss.fields import Roles, quoted
from hitmiss.request import Request
from hitmiss.score_classes import has_class_scores, own_names
from hitmiss.sources.failures import reading
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.source import Source
from hitmiss.tally.counts import Tally, merge
from hitmiss.tally.renames import Respelling
from hitmiss.tally.spelling import Spellings


class Outcome(NamedTuple):
    tally: Tally
    plan: Plan | Merge
    ranked: scores.ScoreTables | None = None
    # Why the tally's predictions mean nothing, if they do not.
    undecided: str | None = None
    # What each raw label and group turned out to mean.
    spellings: Spellings | None = None
    # For each group, the rows that only one of two models' tables has.
    unmatched: pl.DataFrame | None = None
    # The old classes in `relabel` that no row has.
    unused: Sequence[Any] = ()
    # What the source had to assume.
    notes: Sequence[str] = ()


def measured(source: Source, roles: Roles, where: str | None, request: Request) -> Outcome:
    """The `roles` have plain scores, if any: no lists and no logits."""
    _check_scored_classes_stay(roles, request)
    plan, ranker = planner.make_plan(request, source, roles, where), None
    cells: RawCounts
    if plan.ranking == "as the rows are counted":
        cells, ranker = scores.count_and_read(source, plan, request)
        plan = plan._replace(counted_by=plan.route)
    else:
        cells, plan = planner.count(source, plan)
    tally, spellings, undecided, unused = counted = tallies.under_rules(
        cells, source, plan, request
    )
    _check_own_names(tally, plan, request)
    check_classes(tally, roles, request)
    outcome = Outcome(tally, plan, None, undecided, spellings, unused=unused)
    if not plan.ranking:
        return outcome
    if (by_bin := CodedCounts.of(cells).by_bin) is not None:
        from hitmiss.engines import histograms

        found = histograms.of_cells(by_bin, tally, spellings, plan, request)
        return outcome._replace(tally=histograms.with_histograms(tally, found, plan, request))
    if plan.ranking == "in the warehouse" and "truth" in spellings and not request.paired_scores:
        from hitmiss.engines.sql import with_truth_respelled

        ranker = scores.read_again(
            *with_truth_respelled(source, plan, *spellings["truth"]), request, tally, {}
        )
    ranker = ranker or scores.read_again(source, plan, request, tally, spellings)
    ranked = scores.score_tables_of(ranker, request, tally) if plan.ranks else None
    if plan.chooses_threshold and ranked and ranked.best_threshold is not None:
        from hitmiss.engines.thresholds import at_best

        tally = at_best(source, plan, request, counted, ranked.best_threshold)
    if plan.most_bins:
        from hitmiss.engines.histograms import with_histograms

        tally = with_histograms(tally, ranker.histograms(), plan, request, ranker.are_whole)
    return outcome._replace(tally=tally, ranked=ranked)


def of_counts(source: SavedCounts, request: Request) -> Outcome:
    from hitmiss.engines.saved import as_requested, why_no_scores

    with reading(source.work, ""):
        tally, _, undecided, unused = as_requested(merge(source.tallies), request, source.work)
    outcome = Outcome(tally, Merge(str(source)), None, undecided, unused=unused)
    if not (request.would_measure_scores or request.is_for_counts):
        return outcome
    why = why_no_scores(tally, request)
    if why and request.names_a_score_table:
        raise HitmissError(why)
    if why or request.is_for_counts:
        return outcome._replace(
            notes=[why] if why and (tally.how.scores or tally.lost_scores) else []
        )
    from hitmiss.engines.saved_scores import tables_of

    return outcome._replace(ranked=tables_of(tally, request))


def _check_scored_classes_stay(roles: Roles, request: Request) -> None:
    """Refuse a score for a class that `relabel` has given to another, which it would not follow."""
    if not request.relabel:
        return
    respelling = Respelling(False, (), bool(request.ignore_case), request.relabel)
    for label in request.class_names or (roles.scores if has_class_scores(request.score) else ()):
        if (new := respelling.successor(label)) is not None:
            raise HitmissError(
                f'`relabel` turns the class "{label}" into "{new}", but "{label}" has a score, and '
                "scores are not renamed or merged. Name the scores' classes by their new names, "
                "and add up those of classes that merge."
            )


def _check_own_names(tally: Tally, plan: Plan, request: Request) -> None:
    """Refuse score columns that were taken for the classes, unless every truth has one."""
    for given in (request.score, *request.predictions.values()):
        if names := own_names(given):
            classes = {tally.named(x, ignore_case=bool(request.ignore_case)) for x in names}
            if not classes.issuperset(tally.true_classes):
                raise HitmissError(unscored_class(quoted(plan.roles.truth), names))
