"""A job from end to end: open the source, make the plan, run it, and wrap up the result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from hitmiss.engines import planner, tallies
from hitmiss.engines.binding import bind, with_plain_scores
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError
from hitmiss.fields import Roles
from hitmiss.frames.ops import aggregate
from hitmiss.jobs.doubts import Doubts, Review, accept
from hitmiss.jobs.notes import Notes
from hitmiss.jobs.opening import blaming, opened
from hitmiss.jobs.steps import Outcome, measured, of_counts
from hitmiss.request import Request
from hitmiss.results.evaluation import Evaluation
from hitmiss.sources.failures import reading
from hitmiss.sources.joins import presence
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.source import Source
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.results.comparison import Comparison


def evaluate(given: Any, request: Request, review: Review = accept) -> Evaluation:
    if request.against is not None:
        from hitmiss.jobs.history import evaluate_against

        return evaluate_against(given, request, partial(evaluate, review=review))
    found = _run(given, request)
    if found.tally.how.layout == "paired":
        raise HitmissError(tallies.TWO_PREDICTIONS)
    if request.positive is None and isinstance(found.plan, Merge):
        request = replace(request, positive=found.tally.scored_class)
    review(doubts := Doubts(found.tally, request, found.unused, found.notes))
    notes = Notes.of(found, request, doubts)
    return Evaluation(found.tally, request, found.plan, found.ranked, found.undecided, notes)


def count(given: Any, request: Request, review: Review = accept) -> Tally:
    if request.positive is not None and request.score is None:
        raise HitmissError("Counts are of every class. Give `positive` where they are scored.")
    pair, others = (request.baseline, request.candidate), (request.prediction, request.score)
    given_of_pair, given_of_others = (sum(x is not None for x in each) for each in (pair, others))
    if given_of_pair and (given_of_pair == 1 or given_of_others):
        raise HitmissError("Count one prediction, or else both --baseline and --candidate.")
    found = _run(given, request)
    tally = found.tally.without_scores() if request.histogram is False else found.tally
    if found.undecided and not tally.how.scores:
        raise HitmissError(found.undecided)
    notes = [*found.notes, *filter(None, [found.undecided])]
    review(Doubts(tally, request, found.unused, notes, is_shard=True))
    keeps_pairs = tally.how.cutoff or tally.how.cluster
    return tally.by_class() if request.matrix is False and not keeps_pairs else tally


def compare(given: Any, request: Request, review: Review = accept) -> Comparison:
    from hitmiss.results.comparison import Comparison

    found = _run(given, request, is_paired=True)
    if (how := found.tally.how).layout != "paired":
        raise HitmissError(tallies.ONE_PREDICTION)
    if isinstance(found.plan, Merge):  # whose columns need not be named
        request = replace(request, baseline=how.baseline, candidate=how.prediction)
    review(doubts := Doubts(found.tally, request, found.unused, found.notes))
    notes = Notes.of(found, request, doubts)
    return Comparison(found.tally, request, found.plan, found.ranked, found.unmatched, notes)


def explain(given: Any, request: Request, *, is_paired: bool = False) -> Plan | Merge:
    """The plan alone. Nothing is counted."""
    with opened(given, request) as source:
        if isinstance(source, SavedCounts):
            return Merge(str(source))
        if is_paired:
            request.check_paired()
        with reading(source.work, source.files[0] if source.files else ""):
            source, roles, where = bind(request, source)
            source, roles, request = with_plain_scores(source, roles, where, request)
            return planner.make_plan(request, source, roles, where)


def _run(given: Any, request: Request, *, is_paired: bool = False) -> Outcome:
    with opened(given, request) as source:
        if isinstance(source, SavedCounts):
            return of_counts(source, request)
        if is_paired:
            request.check_paired()
        with blaming(source, request, _carry_out):
            return _carry_out(source, request)


def _carry_out(source: Source, request: Request) -> Outcome:
    source, roles, where = bind(request, source)
    source, roles, request = with_plain_scores(source, roles, where, request)
    outcome = measured(source, roles, where, request)._replace(notes=sorted(source.work.notes))
    if request.candidate_from is None:
        return outcome
    return outcome._replace(unmatched=_unmatched(source, roles, where, request))


def _unmatched(source: Source, roles: Roles, where: str | None, request: Request) -> pl.DataFrame:
    """Who has a row is counted as if it were a label, so that the groups are the tally's."""
    flags = Roles(presence("baseline"), {"prediction": presence("candidate")}, roles.by)
    plain = Request(matrix=True, max_distinct=request.max_distinct)
    cells = measured(source, flags, where, plain).tally.cells.lazy()
    before, after = (pl.col(x).cast(pl.Int8) for x in ("truth", "prediction"))
    kinds = {"only_baseline": before > after, "only_candidate": after > before}
    sums = {name: pl.col("rows").filter(x).sum() for name, x in kinds.items()}
    return aggregate(cells, roles.keys, **sums).collect()
