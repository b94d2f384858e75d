"""Opening a job's source, with the tables that are joined to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from hitmiss.engines.limits import OverLimit
from hitmiss.errors import HitmissError
from hitmiss.forks import check_not_forked
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.failures import culprit, reading
from hitmiss.sources.joins import Joined
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.kinds.delimited import check_header
from hitmiss.sources.opening import open_source
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace


@contextmanager
def opened(given: Any, request: Request) -> Iterator[Source]:
    """The request's source, whose files must stay as they are for as long as it is open."""
    check_not_forked()
    if isinstance(given, Source):  # which whoever opened it will close
        yield given
        return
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
                raise HitmissError(f"The {role} table holds counts, which have no rows to join.")
        source = Joined(sides, request)
    parts = list(source.sides.values()) if isinstance(source, Joined) else [source]
    check_header(parts, request)
    if request.table is not None and not any(x.takes_table for x in parts):
        raise HitmissError(
            "table (--table) chooses among the tables of a DuckDB file or a PostgreSQL URL, or "
            "the sheets of a workbook. Name any other table as the source itself."
        )
    if request.nulls and not (source.is_text or isinstance(source, SavedCounts)):
        raise HitmissError("nulls (--null) is for files without types. Here, only null is missing.")
    return source
