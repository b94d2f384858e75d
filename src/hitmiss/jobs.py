"""A job from end to end: open the source, make the plan, run it, and wrap up the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from hitmiss.engines import planner, scores, tallies
from hitmiss.engines.binding import bind
from hitmiss.engines.limits import OverLimit
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError, unscored_class
from hitmiss.fields import Roles, quoted
from hitmiss.forks import check_not_forked
from hitmiss.frames.ops import aggregate
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.results.evaluation import Evaluation
from hitmiss.score_options import own_names
from hitmiss.sources.failures import culprit, reading
from hitmiss.sources.join import Joined, presence
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.opening import open_source
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace
from hitmiss.tally.counts import Tally, merge

if TYPE_CHECKING:
    from hitmiss.results.comparison import Comparison


class _Outcome(NamedTuple):
    tally: Tally
    plan: Plan | Merge
    ranked: scores.ScoreTables | None = None
    # Why the tally's predictions mean nothing, if they do not.
    undecided: str | None = None
    # For each group, the rows that only one of two models' tables has.
    unmatched: pl.DataFrame | None = None


def evaluate(given: Any, request: Request) -> Evaluation:
    found = _run(given, request)
    if found.tally.how.layout == "paired":
        raise HitmissError(tallies.TWO_PREDICTIONS)
    return Evaluation(found.tally, request, found.plan, found.ranked, found.undecided)


def count(given: Any, request: Request) -> Tally:
    if request.positive is not None and request.score is None:
        raise HitmissError("Counts are of every class. Give `positive` where they are scored.")
    pair, others = (request.baseline, request.candidate), (request.prediction, request.score)
    given_of_pair, given_of_others = (sum(x is not None for x in each) for each in (pair, others))
    if given_of_pair and (given_of_pair == 1 or given_of_others):
        raise HitmissError("Count one prediction, or else both --baseline and --candidate.")
    tally, _, _, undecided, _ = _run(given, request)
    if undecided:
        raise HitmissError(undecided)
    keeps_pairs = tally.how.cutoff or tally.how.cluster
    return tally.by_class() if request.matrix is False and not keeps_pairs else tally


def compare(given: Any, request: Request) -> Comparison:
    from hitmiss.results.comparison import Comparison

    found = _run(given, request, is_paired=True)
    if (how := found.tally.how).layout != "paired":
        raise HitmissError(tallies.ONE_PREDICTION)
    if isinstance(found.plan, Merge):  # whose columns need not be named
        request = replace(request, baseline=how.baseline, candidate=how.prediction)
    return Comparison(found.tally, request, found.plan, found.ranked, found.unmatched)


def explain(given: Any, request: Request, *, is_paired: bool = False) -> Plan | Merge:
    """The plan alone. Nothing is counted."""
    with Workspace(given, *request.other_tables.values()) as work:
        source = _open(work, given, request)
        if isinstance(source, SavedCounts):
            return Merge(str(source))
        if is_paired:
            request.check_paired()
        with reading(work, source.files[0] if source.files else ""):
            return planner.make_plan(request, *bind(request, source))


def _run(given: Any, request: Request, *, is_paired: bool = False) -> _Outcome:
    check_not_forked()
    with Workspace(given, *request.other_tables.values()) as work:
        source = _open(work, given, request)
        if isinstance(source, SavedCounts):
            work.check_unchanged()
            return _Outcome(
                tallies.as_requested(merge(source.tallies), request), Merge(str(source))
            )
        if is_paired:
            request.check_paired()

        def alone(files: Sequence[str]) -> None:
            if not isinstance(some := _open(work, files, request), SavedCounts):
                _carry_out(some, request)

        def at_fault(error: BaseException) -> str:
            work.check_unchanged()
            is_shared = isinstance(error, OverLimit) or request.other_tables
            return "" if is_shared else culprit(source.files, alone)

        with reading(work, at_fault):
            outcome = _carry_out(source, request)
        work.check_unchanged()
        return outcome


def _open(work: Workspace, given: Any, request: Request) -> Source:
    def opened(given: Any, format: str | None) -> Source:
        [name] = paths if len(paths := several(given)) == 1 else [None]
        with reading(work, name if isinstance(name, str) and name != "-" else ""):
            return open_source(work, given, request, format)

    source = opened(given, request.format)
    if request.other_tables and not isinstance(source, SavedCounts):
        sides = {"predictions" if request.candidate_from is None else "baseline": source}
        for role, other in request.other_tables.items():
            sides[role] = source if other is given else opened(other, None)
            if isinstance(sides[role], SavedCounts):
                raise HitmissError(f"The {role} table holds counts, which have no keys to join on.")
        source = Joined(sides, several(request.on), ignore_case=bool(request.ignore_case))
    if request.nulls and not (source.is_text or isinstance(source, SavedCounts)):
        raise HitmissError("nulls (--null) is for files without types. Here, only null is missing.")
    return source


def _carry_out(source: Source, request: Request) -> _Outcome:
    source, roles, where = bind(request, source)
    outcome = _measured(source, roles, where, request)
    if request.candidate_from is None:
        return outcome
    return outcome._replace(unmatched=_unmatched(source, roles, where, request))


def _unmatched(source: Source, roles: Roles, where: str | None, request: Request) -> pl.DataFrame:
    """Who has a row is counted as if it were a label, so that the groups are the tally's."""
    flags = Roles(presence("baseline"), {"prediction": presence("candidate")}, roles.by)
    plain = Request(matrix=True, max_distinct=request.max_distinct)
    cells = _measured(source, flags, where, plain).tally.cells.lazy()
    before, after = (pl.col(x).cast(pl.Int8) for x in ("truth", "prediction"))
    kinds = {"only_baseline": before > after, "only_candidate": after > before}
    sums = {name: pl.col("rows").filter(x).sum() for name, x in kinds.items()}
    return aggregate(cells, roles.keys, **sums).collect()


def _measured(source: Source, roles: Roles, where: str | None, request: Request) -> _Outcome:
    plan, ranker = planner.make_plan(request, source, roles, where), None
    if plan.ranking == "as the rows are counted":
        cells, ranker = scores.count_and_read(source, plan, request)
        plan = plan._replace(counted_by=plan.route)
    else:
        cells, plan = planner.count(source, plan)
    tally, spellings, undecided = tallies.under_rules(cells, source, plan, request)
    _check_own_names(tally, plan, request)
    if not plan.ranking:
        return _Outcome(tally, plan, None, undecided)
    ranker = ranker or scores.read_again(source, plan, request, tally, spellings)
    return _Outcome(tally, plan, scores.score_tables_of(ranker, request, tally), undecided)


def _check_own_names(tally: Tally, plan: Plan, request: Request) -> None:
    """Refuse score columns that were taken for the classes, unless every truth has one."""
    for given in (request.score, *request.predictions.values()):
        if names := own_names(given):
            classes = {tally.named(x, ignore_case=bool(request.ignore_case)) for x in names}
            if not classes.issuperset(tally.true_classes):
                raise HitmissError(unscored_class(quoted(plan.roles.truth), names))
