"""A job from end to end: open the source, make the plan, run it, and wrap up the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hitmiss.engines import planner, scores, tallies
from hitmiss.engines.binding import bind
from hitmiss.engines.limits import OverLimit
from hitmiss.engines.plan import Merge, Plan
from hitmiss.errors import HitmissError, unscored_class
from hitmiss.fields import quoted
from hitmiss.forks import check_not_forked
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.results.evaluation import Evaluation
from hitmiss.score_options import own_names
from hitmiss.sources.failures import culprit, reading
from hitmiss.sources.join import Joined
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


def evaluate(given: Any, request: Request) -> Evaluation:
    tally, plan, ranked, undecided = _run(given, request)
    return Evaluation(tally, request, plan, ranked, undecided)


def count(given: Any, request: Request) -> Tally:
    if request.positive is not None and request.score is None:
        raise HitmissError("Counts are of every class. Give `positive` where they are scored.")
    tally, _, _, undecided = _run(given, request)
    if undecided:
        raise HitmissError(undecided)
    return tally.by_class() if request.matrix is False and not tally.how.cutoff else tally


def compare(given: Any, request: Request) -> Comparison:
    from hitmiss.results.comparison import Comparison

    labels = [x for x in (request.baseline, request.candidate) if x is not None]
    if {len(labels), len(request.paired_scores)} - {0} != {2}:
        raise HitmissError(
            "Name the two prediction columns, with --baseline and --candidate, or the two score "
            "columns, with --baseline-score and --candidate-score."
        )
    tally, plan, ranked, _ = _run(given, request)
    return Comparison(tally, request, plan, ranked, None)


def explain(given: Any, request: Request) -> Plan | Merge:
    """The plan alone. Nothing is counted."""
    with Workspace(given, request.truth_from) as work:
        source = _open(work, given, request)
        if isinstance(source, SavedCounts):
            return Merge(str(source))
        with reading(work, source.files[0] if source.files else ""):
            return planner.make_plan(request, *bind(request, source))


def _run(given: Any, request: Request) -> _Outcome:
    check_not_forked()
    with Workspace(given, request.truth_from) as work:
        source = _open(work, given, request)
        if isinstance(source, SavedCounts):
            work.check_unchanged()
            return _Outcome(
                tallies.as_requested(merge(source.tallies), request), Merge(str(source))
            )

        def alone(files: Sequence[str]) -> None:
            if not isinstance(some := _open(work, files, request), SavedCounts):
                _carry_out(some, request)

        def at_fault(error: BaseException) -> str:
            work.check_unchanged()
            is_shared = isinstance(error, OverLimit) or request.truth_from is not None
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
    if request.truth_from is not None and not isinstance(source, SavedCounts):
        source = Joined(source, opened(request.truth_from, None), several(request.on))
    if request.nulls and not (source.is_text or isinstance(source, SavedCounts)):
        raise HitmissError("nulls (--null) is for files without types. Here, only null is missing.")
    return source


def _carry_out(source: Source, request: Request) -> _Outcome:
    source, roles, where = bind(request, source)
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
