"""The steps that every job takes: opening its source, and counting and ranking the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import polars as pl

from hitmiss.engines import planner, scores, tallies
from hitmiss.engines.limits import OverLimit
from hitmiss.engines.plan import Merge, Plan, RawCounts
from hitmiss.errors import HitmissError, unscored_class
from hitmiss.fields import Roles, quoted
from hitmiss.forks import check_not_forked
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.score_options import own_names
from hitmiss.sources.failures import culprit, reading
from hitmiss.sources.join import Joined
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.opening import open_source
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace
from hitmiss.tally.counts import Tally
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


@contextmanager
def opened(given: Any, request: Request) -> Iterator[Source]:
    """The request's source, whose files must stay as they are for as long as it is open."""
    check_not_forked()
    with Workspace(given, *request.other_tables.values()) as work:
        yield _open(work, given, request)
        work.check_unchanged()


def blaming(
    source: Source, request: Request, job: Callable[[Source, Request], object]
) -> AbstractContextManager[None]:
    """A failure inside names the first of the source's files on which `job` fails by itself."""
    work = source.work

    def alone(files: Sequence[str]) -> None:
        if not isinstance(some := _open(work, files, request), SavedCounts):
            job(some, request)

    def at_fault(error: BaseException) -> str:
        work.check_unchanged()
        is_shared = isinstance(error, OverLimit) or (request.on and len(source.files) > 1)
        return "" if is_shared or request.other_tables else culprit(source.files, alone)

    return reading(work, at_fault)


def _open(work: Workspace, given: Any, request: Request) -> Source:
    def one(given: Any, format: str | None) -> Source:
        [name] = paths if len(paths := several(given)) == 1 else [None]
        with reading(work, name if isinstance(name, str) and name != "-" else ""):
            return open_source(work, given, request, format)

    source = one(given, request.format)
    if request.other_tables and not isinstance(source, SavedCounts):
        sides = {"predictions" if request.candidate_from is None else "baseline": source}
        for role, other in request.other_tables.items():
            sides[role] = source if other is given else one(other, None)
            if isinstance(sides[role], SavedCounts):
                raise HitmissError(f"The {role} table holds counts, which have no keys to join on.")
        how = {"ignore_case": bool(request.ignore_case), "may_repeat": request.model is not None}
        source = Joined(sides, several(request.on), **how)
    if request.nulls and not (source.is_text or isinstance(source, SavedCounts)):
        raise HitmissError("nulls (--null) is for files without types. Here, only null is missing.")
    return source


def measured(source: Source, roles: Roles, where: str | None, request: Request) -> Outcome:
    plan, ranker = planner.make_plan(request, source, roles, where), None
    cells: RawCounts
    if plan.ranking == "as the rows are counted":
        cells, ranker = scores.count_and_read(source, plan, request)
        plan = plan._replace(counted_by=plan.route)
    else:
        cells, plan = planner.count(source, plan)
    tally, spellings, undecided = tallies.under_rules(cells, source, plan, request)
    _check_own_names(tally, plan, request)
    if not plan.ranking:
        return Outcome(tally, plan, None, undecided, spellings)
    ranker = ranker or scores.read_again(source, plan, request, tally, spellings)
    return Outcome(
        tally, plan, scores.score_tables_of(ranker, request, tally), undecided, spellings
    )


def _check_own_names(tally: Tally, plan: Plan, request: Request) -> None:
    """Refuse score columns that were taken for the classes, unless every truth has one."""
    for given in (request.score, *request.predictions.values()):
        if names := own_names(given):
            classes = {tally.named(x, ignore_case=bool(request.ignore_case)) for x in names}
            if not classes.issuperset(tally.true_classes):
                raise HitmissError(unscored_class(quoted(plan.roles.truth), names))
