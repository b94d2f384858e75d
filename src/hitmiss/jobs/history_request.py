"""The request that scores a history as the present was scored."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hitmiss.errors import HitmissError
from hitmiss.fields import ArgMax
from hitmiss.metrics.outputs import Output
from hitmiss.options import DEFAULT_CONFIDENCE
from hitmiss.request import Request
from hitmiss.results.scored import Scored
from hitmiss.score_options import BUDGETS, SAVED_METRICS
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.naming import lookup
from hitmiss.sources.source import Source
from hitmiss.stats.needs import lacks_squares
from hitmiss.tally.shards import why_scores_differ
from hitmiss.tally.storage import HowCounted

_CRITERIA = ("optimize", "min_precision", "min_recall", "fp_cost", "fn_cost", *BUDGETS)
# What is asked of counts. The rest is settled where they are counted.
_SCORING = ("labels", "order", "zero_division", "beta", "resamples", "seed", "ignore_case")


def alike(request: Request, now: Scored, past: Source, earlier: Scored | None) -> Request:
    """`earlier` is the evaluation that the history's counts came from, if any."""
    how = now.counts.how
    if how.cutoff and request.positive is None:
        request = replace(request, positive=how.cutoff.positive)
    elif how.scores and not how.scores.per_class and request.positive is None:
        request = replace(request, positive=how.scores.classes[0])
    if isinstance(past, SavedCounts):
        request = _of_counts(request, now, past, earlier)
    else:
        columns = _columns(now, past) if now.is_merged else {}
        if columns and columns["score"] is None:
            columns |= {"metrics": _metrics(request, has_pairs=True, has_scores=False)}
            columns |= {"bins": None, "thresholds": None}
        request = replace(without(request, *_CRITERIA), **columns)
    return (
        with_change_level(request, past, now.level()) if now.scores and not how.cluster else request
    )


def with_change_level(
    request: Request, source: Source, level: float = DEFAULT_CONFIDENCE
) -> Request:
    """Also asking for the bounds of scores that cost little, if this source gives them."""
    tallies = source.tallies if isinstance(source, SavedCounts) else []
    if request.cluster is not None or any(x.how.cluster or lacks_squares(x.how) for x in tallies):
        return request
    return replace(request, change_level=level)


def without(request: Request, *names: str) -> Request:
    return replace(request, **dict.fromkeys(names))  # type: ignore[arg-type]


def _of_counts(request: Request, now: Scored, past: SavedCounts, earlier: Scored | None) -> Request:
    how, theirs = now.counts.how, past.tallies[0].how
    check_counted_alike(how, theirs)
    has_pairs = all(x.how.layout != "classes" for x in past.tallies)
    has_bounds = has_pairs and not any(lacks_squares(x.how) for x in past.tallies)
    has_bounds &= bool(theirs.cluster or not how.cluster)
    has_scores = bool(theirs.scores) and not why_scores_differ(past.tallies)
    relabel = None if earlier and earlier.is_relabelled else request.relabel
    if any(new != old and new in (relabel or {}) for old, new in (relabel or {}).items()):
        raise HitmissError(
            "`relabel` would move these counts' classes twice if they were counted with it. Pass "
            "hm.evaluate(history, relabel=...), with {} if they were, or pass its rows."
        )
    is_frequency = how.weight_kind == "frequency" and not theirs.weight_kind
    return Request(
        **{name: getattr(request, name) for name in _SCORING},
        metrics=_metrics(request, has_pairs=has_pairs, has_scores=has_scores),
        positive=request.positive,
        relabel=relabel,
        costs=request.costs if has_pairs else None,
        confidence=now.options.confidence if has_bounds else None,
        weight_kind="frequency" if is_frequency else None,
    )


def _metrics(request: Request, *, has_pairs: bool, has_scores: bool) -> list[Output] | None:
    """Those of the present's that counts give."""
    if request.metrics is None:
        return None
    of_labels = [
        x for x in request.of_labels.metrics or () if has_pairs or x.metric.needs != "pairs"
    ]
    of_scores = [x for x in request.score_metrics or () if x.metric.name in SAVED_METRICS]
    return [x._replace(bound=None) for x in of_labels + of_scores * has_scores]


def _columns(now: Scored, past: Source) -> dict[str, Any]:
    """Those that the present's counts were made from."""
    how, scored = now.counts.how, now.counts.how.scores
    found: dict[str, Any] = {"truth": how.truth, "prediction": how.prediction, "score": None}
    found |= {"weight": how.weight, "weight_kind": how.weight_kind, "cluster": how.cluster}
    found |= {"logits": False, "classes": None}
    if how.cutoff:
        found |= {"prediction": None, "score": how.prediction, "negative": how.cutoff.negative}
        found["threshold"] = None if how.undecided else how.cutoff.threshold
    if not (scored and all(lookup(x, past.schema) for x in scored.columns)):
        return found
    found |= {"score": scored.columns[0], "logits": scored.logits}
    if not scored.per_class:
        return found | {"positive": scored.classes[0]}
    columns = dict(zip(scored.classes, scored.columns, strict=True))
    if how.prediction == ArgMax({}).name:
        found["prediction"] = None
    is_list = len(set(scored.columns)) == 1
    return found | ({"classes": scored.classes} if is_list else {"score": columns})


def check_counted_alike(now: HowCounted, then: HowCounted) -> None:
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
