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
from hitmiss.jobs.history_filter import Filter, carried_over, schema_of
from hitmiss.jobs.opening import opened
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.results.change import History
from hitmiss.results.evaluation import Evaluation
from hitmiss.results.matching import are_times, places
from hitmiss.results.scored import Scored
from hitmiss.score_options import BUDGETS
from hitmiss.sources.joins import Joined
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.listing import list_files
from hitmiss.sources.naming import matching
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace
from hitmiss.stats.needs import lacks_squares
from hitmiss.tally import shards
from hitmiss.tally.counts import Tally
from hitmiss.tally.storage import HowCounted

type Evaluate = Callable[[Source, Request], Evaluation]
# How to read a source that does not say so itself.
_READING = ("format", "table", "encoding", "header", "nulls", "connection", "dialect")
_CRITERIA = ("optimize", "min_precision", "min_recall", "fp_cost", "fn_cost", *BUDGETS)
# What is asked of counts. The rest is settled where they are counted.
_SCORING = ("labels", "order", "zero_division", "beta", "resamples", "seed", "ignore_case")
_OWN_PAST = "Choose the earlier rows with `against_where` (--against-where)."
_CHOSEN = (
    "A threshold that is chosen on the present rows would flatter them against a history. Choose "
    "it on the history, and give it as `threshold` (--threshold)."
)


def evaluate_against(given: Any, asked: Request, evaluate: Evaluate) -> Evaluation:
    history, request = asked.against, replace(asked, against=None, against_where=None)
    earlier = history.scored if isinstance(history, Evaluation) else None
    if request.goal and request.may_cut and request.threshold is None:
        raise HitmissError(_CHOSEN)
    with ExitStack() as stack:
        source = past = stack.enter_context(opened(given, request))
        if not _is_same(given, history):
            with _in_the_history():
                rows = earlier.counts if earlier else history
                past = stack.enter_context(opened(rows, _to_open(rows, request)))
        result = evaluate(source, request)
        where, notes = _filter(asked, source, past, is_shared=not _is_in_memory(history))
        now, (groups, times) = result.scored, _groups(result, request, past)
        with _in_the_history():
            if earlier and earlier.chosen and earlier.chosen.no_counts:
                raise HitmissError(earlier.chosen.no_counts)
            alike = replace(
                _alike(request, now, past, earlier), where=where, by=groups, histogram=False
            )
            found = evaluate(past, alike)
        then = found.scored
        _check_comparable(now, then, where)
        if _is_in_memory(history) and _files(source) & _files(past) and _are_twins(now, then):
            raise HitmissError(f"The history was counted from the present's own rows. {_OWN_PAST}")
        if earlier:
            then.inherit(earlier, is_filtered=where is not None)
        notes += _shared_times(result, times, past, alike, evaluate)
    notes += [f"In the history: {x}" for x in found.doubts if x not in result.doubts]
    return result.beside(History(then, str(past), past.files, notes))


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


def _is_in_memory(history: Any) -> bool:
    """Whether it is counts, whose files are not read now, and whose filter is not known."""
    return any(isinstance(x, Tally | Evaluation) for x in several(history))


def _files(source: Source) -> set[str]:
    own = source.sides["predictions"] if isinstance(source, Joined) else source
    return set(map(os.path.realpath, own.files))


def _to_open(history: Any, request: Request) -> Request:
    """Parquet and tables in memory need none of the options that the present may."""
    paths = [os.fspath(x) for x in several(history) if isinstance(x, str | os.PathLike)]
    is_typed = not paths
    if paths and "-" not in paths and any(getattr(request, x) is not None for x in _READING):
        with Workspace(paths) as work, suppress(HitmissError):
            is_typed = list_files(work, paths, None)[1] == "parquet"
    return _without(request, *_READING) if is_typed else request


def _without(request: Request, *names: str) -> Request:
    return replace(request, **dict.fromkeys(names))  # type: ignore[arg-type]


def _filter(
    asked: Request, source: Source, past: Source, *, is_shared: bool
) -> tuple[Filter, list[str]]:
    """`is_shared` says whether a file that both have gives both the same rows."""
    where, notes = asked.against_where, list[str]()
    if where is None:
        where, notes = carried_over(asked.where, source, past)
    shared = _files(source) & _files(past) if is_shared else set()
    is_itself = past is source or (bool(shared) and _files(source) == _files(past))
    if is_itself and _is_same_filter(where, asked.where):
        raise HitmissError(f"The history is the source itself, so nothing can change. {_OWN_PAST}")
    if asked.against_where is None and (is_itself or shared):
        notes.append(f"The history holds rows of the present, which hides a change. {_OWN_PAST}")
    return where, notes


def _is_same_filter(one: Filter, other: Filter) -> bool:
    if isinstance(one, pl.Expr) and isinstance(other, pl.Expr):
        return one.meta.eq(other)
    return str(one).split() == str(other).split()


def _are_twins(now: Scored, then: Scored) -> bool:
    ours, theirs = (x.counts.roll_up().by_class().table for x in (now, then))
    return ours.equals(theirs)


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


def _alike(request: Request, now: Scored, past: Source, earlier: Scored | None) -> Request:
    """The request that scores a history as the present was scored."""
    how = now.counts.how
    positive = how.cutoff.positive if how.cutoff and request.positive is None else request.positive
    if not isinstance(past, SavedCounts):
        return replace(_without(request, *_CRITERIA), positive=positive, **_columns(request, now))
    theirs = past.tallies[0].how
    _check_counted_alike(how, theirs)
    if (
        earlier
        and now.scores
        and earlier.scores
        and earlier.options.positive != now.options.positive
    ):
        raise HitmissError(
            "Its scores are for another `positive` class. Evaluate it with this one."
        )
    has_pairs = all(x.how.layout != "classes" for x in past.tallies)
    has_bounds = has_pairs and not any(lacks_squares(x.how) for x in past.tallies)
    has_bounds &= bool(theirs.cluster or not how.cluster)
    relabel = None if earlier and earlier.is_relabelled else request.relabel
    if any(new != old and new in (relabel or {}) for old, new in (relabel or {}).items()):
        raise HitmissError(
            "`relabel` would move these counts' classes twice if they were counted with it. Pass "
            "hm.evaluate(history, relabel=...), with {} if they were, or pass its rows."
        )
    is_frequency = how.weight_kind == "frequency" and not theirs.weight_kind
    return Request(
        **{name: getattr(request, name) for name in _SCORING},
        positive=positive,
        relabel=relabel,
        costs=request.costs if has_pairs else None,
        confidence=now.options.confidence if has_bounds else None,
        weight_kind="frequency" if is_frequency else None,
    )


def _columns(request: Request, now: Scored) -> dict[str, Any]:
    """Where the present is counts, the columns that they were made from."""
    if not now.is_merged:
        return {}
    how = now.counts.how
    columns = {"truth": how.truth, "weight": how.weight, "cluster": how.cluster}
    answers: dict[str, Any] = {"prediction": how.prediction}
    if how.cutoff:
        answers = {"prediction": None, "score": how.prediction, "negative": how.cutoff.negative}
        answers["threshold"] = how.cutoff.threshold
    return columns | answers | {"weight_kind": how.weight_kind}


def _check_counted_alike(now: HowCounted, then: HowCounted) -> None:
    def made(how: HowCounted) -> str:
        if not how.cutoff:
            return "a column of predicted labels"
        return f'"{how.cutoff.positive}" at a threshold of {how.cutoff.threshold!r}'

    if made(now).lower() != made(then).lower():
        raise HitmissError(
            f"Its predictions are {made(then)}, but the present's are {made(now)}. Make both with "
            "the same `positive` class and `threshold`, or from predicted labels."
        )
    if now.weighted != then.weighted:
        raise HitmissError(
            f"It has {'weights' if then.weighted else 'no weights'}, unlike the present. Give "
            "`weight` for both, or for neither."
        )


def _check_comparable(now: Scored, then: Scored, where: Filter) -> None:
    if not then.counts.scored_rows:
        why = "has no scored row. Give one with true labels"
        if where is not None:
            why = f"has no scored row that meets {where}. Give it its own filter, `against_where`"
        raise HitmissError(f"The history {why}.")
    with _in_the_history():
        _check_counted_alike(now.counts.how, then.counts.how)
        sides = {"the present": now.counts, "the history": then.counts}
        parts = [Tally(x.classes.to_frame("truth"), x.how, (name,)) for name, x in sides.items()]
        shards.common_type(parts, ["truth"], now.counts.how.truth, labels=True)


def _shared_times(
    result: Evaluation, times: dict[str, Any], past: Source, alike: Request, evaluate: Evaluate
) -> list[str]:
    """A note on the time buckets in which both sides have rows."""
    if not times:
        return []
    plain = _without(alike, "confidence", "top_k", "cluster", "costs", "bins", "thresholds")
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
