"""An evaluation beside its history, which is scored in the same way."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import split_unit
from hitmiss.jobs import history_overlap as overlap
from hitmiss.jobs.history_filter import Filter, carried_over, chooses_a_time, schema_of, spoken
from hitmiss.jobs.history_request import alike, check_counted_alike, with_change_level, without
from hitmiss.jobs.opening import opened
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.results.change import History
from hitmiss.results.evaluation import Evaluation
from hitmiss.results.matching import are_times, places
from hitmiss.results.scored import Scored
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.listing import list_files
from hitmiss.sources.naming import matching
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace
from hitmiss.tally import shards
from hitmiss.tally.counts import Tally

type Evaluate = Callable[[Source, Request], Evaluation]
# How to read a source that does not say so itself.
_READING = ("format", "table", "encoding", "header", "nulls", "connection", "dialect")
_OWN_PAST = "Choose the earlier rows with `against_where` (--against-where)."
_ITSELF = f"The history is the source itself, or a part of it, which hides a change. {_OWN_PAST}"
_CHOSEN = (
    "A threshold that is chosen on the present rows would flatter them against a history. Choose "
    "it on the history, and give it as `threshold` (--threshold)."
)


def evaluate_against(given: Any, asked: Request, evaluate: Evaluate) -> Evaluation:
    history, request = asked.against, without(asked, "against", "against_where")
    earlier = history.scored if isinstance(history, Evaluation) else None
    if request.goal and request.may_cut and request.threshold is None:
        raise HitmissError(_CHOSEN)
    with ExitStack() as stack:

        def open_history(rows: Any) -> Source:
            with _in_the_history():
                if earlier and earlier.chosen and earlier.chosen.no_counts:
                    raise HitmissError(earlier.chosen.no_counts)
                return stack.enter_context(opened(rows, _to_open(rows, request)))

        source = past = stack.enter_context(opened(given, request))
        if not _is_same(given, history):
            past = open_history(earlier.counts if earlier else history)
        result = evaluate(source, with_change_level(request, source))
        now, inputs, parts = result.scored, past.files, overlap.parts_of(history, past)
        own, notes = overlap.read_by(source, parts), list[str]()
        is_shared = past is source or bool(own)
        if not is_shared and isinstance(past, SavedCounts) and len(parts) > 1:
            own = overlap.counted_from(now.counts, parts, past)
        if 0 < len(own) < len(parts) and not (is_shared and chooses_a_time(asked.where, source)):
            past, is_shared = open_history([x for x in parts if x not in own]), False
            notes.append(overlap.left_out(own))
        where, on_filter = _filter(asked, source, past, is_shared=is_shared)
        groups, times = _groups(result, request, past)
        with _in_the_history():
            scoring = alike(request, now, past, earlier)
            scoring = replace(scoring, where=where, by=groups, histogram=False)
            found = evaluate(past, scoring)
        then = found.scored
        _check_comparable(now, then, where)
        may_be_own = overlap.is_in_memory(history) and overlap.share_files(source, past)
        if may_be_own and overlap.are_twins(now.counts, then.counts):
            raise HitmissError(f"The history was counted from the present's own rows. {_OWN_PAST}")
        if earlier:
            then.inherit(earlier, now, is_filtered=where is not None)
        notes += on_filter + _shared_times(result, times, past, scoring, evaluate)
    notes += [f"In the history: {x}" for x in found.doubts if x not in result.doubts]
    name = str(past) if where is None else f"{past}, where {spoken(where)}"
    return result.beside(History(then, name, inputs, notes, is_evaluation=bool(earlier)))


@contextmanager
def _in_the_history() -> Iterator[None]:
    try:
        yield
    except HitmissError as error:
        raise HitmissError(f"In the history: {error}") from None


def _is_same(one: Any, other: Any) -> bool:
    ours, theirs = several(one), several(other)
    pairs = zip(ours, theirs, strict=False)
    are_alike = (a is b or (isinstance(a, str) and isinstance(b, str) and a == b) for a, b in pairs)
    return len(ours) == len(theirs) and all(are_alike)


def _to_open(history: Any, request: Request) -> Request:
    """Parquet and tables in memory need none of the options that the present may."""
    paths = [os.fspath(x) for x in several(history) if isinstance(x, str | os.PathLike)]
    is_typed = not paths
    if paths and "-" not in paths and any(getattr(request, x) is not None for x in _READING):
        with Workspace(paths) as work, suppress(HitmissError):
            is_typed = list_files(work, paths, None)[1] == "parquet"
    return without(request, *_READING) if is_typed else request


def _filter(
    asked: Request, source: Source, past: Source, *, is_shared: bool
) -> tuple[Filter, list[str]]:
    """`is_shared` says that the history has rows of the present's source."""
    if asked.against_where is None:
        if is_shared and not chooses_a_time(asked.where, source):
            raise HitmissError(_ITSELF)
        return carried_over(asked.where, source, past, is_shared=is_shared)
    if is_shared and _is_same_filter(asked.against_where, asked.where):
        raise HitmissError(_ITSELF)
    note = "The present holds rows of the history, which hides a change. Choose it with `where`."
    return asked.against_where, [note] * (is_shared and asked.where is None)


def _is_same_filter(one: Filter, other: Filter) -> bool:
    if isinstance(one, pl.Expr) and isinstance(other, pl.Expr):
        return one.meta.eq(other)
    return str(one).split() == str(other).split()


def _groups(result: Evaluation, request: Request, past: Source) -> tuple[list[Any], dict[str, Any]]:
    """The groups to match and, by their names, those of time, as the history is asked for them."""
    is_counted, given = isinstance(past, SavedCounts), dict[str, Any]()
    for x in several(request.by):
        if isinstance(x, str):
            given["_".join(filter(None, split_unit(x)))] = x
        elif not (is_counted or x.meta.has_multiple_outputs()):
            given[x.meta.output_name()] = x
    times = {x: given.get(x, x) for x in result.by if are_times(result.summary[x])}
    names = [name for name in result.by if name not in times]
    if not is_counted:
        return [given.get(name, name) for name in names], times
    for name in (x for x in names if not matching(x, schema_of(past))):
        raise HitmissError(
            f'The history\'s counts have no group "{name}". Count it with that group, or leave the '
            "group out."
        )
    return [matching(name, schema_of(past)) for name in names], times


def _check_comparable(now: Scored, then: Scored, where: Filter) -> None:
    if not then.counts.scored_rows:
        why = "has no scored row. Give one with true labels"
        if where is not None:
            why = f"has no scored row that meets {spoken(where)}"
            why += ". Give it its own filter, `against_where`"
        raise HitmissError(f"The history {why}.")
    with _in_the_history():
        check_counted_alike(now.counts.how, then.counts.how)
        sides = {"the present": now.counts, "the history": then.counts}
        parts = [Tally(x.classes.to_frame("truth"), x.how, (name,)) for name, x in sides.items()]
        shards.common_type(parts, ["truth"], now.counts.how.truth, labels=True)


def _shared_times(
    result: Evaluation, times: dict[str, Any], past: Source, scoring: Request, evaluate: Evaluate
) -> list[str]:
    """A note on the time buckets in which both sides have rows."""
    if not times:
        return []
    plain = without(scoring, "confidence", "top_k", "cluster", "costs", "bins", "thresholds")
    try:
        then = evaluate(past, replace(plain, by=list(times.values()), metrics=[], gated=())).summary
        ours, theirs = (x.filter(pl.col("rows") > 0) for x in (result.summary, then))
        ours = pl.DataFrame([ours[x] for x in times]).drop_nulls().unique()
        shared = places(ours, theirs[:, : len(times)], list(times), from_text=True).count()
    except HitmissError:  # a history need not say when its rows are from
        return []
    note = (
        f"The history also has rows in {shared:,} of the present's {len(ours):,} time buckets. If "
        f"they are the same rows, that hides a change. {_OWN_PAST}"
    )
    return [note] if shared else []
