"""Saved counts, with those of a request's options that still apply to them."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from hitmiss.engines.polars import as_polars
from hitmiss.engines.tallies import ONE_PREDICTION, Counted
from hitmiss.errors import HitmissError, listing, no_threshold, unknown
from hitmiss.fields import UNITS, Bucket, Field, split_unit
from hitmiss.frames.columns import renamed
from hitmiss.frames.labels import check_weight_kind, is_text
from hitmiss.options import check_group_names, several
from hitmiss.request import Request
from hitmiss.sources.groups import as_times, passing
from hitmiss.sources.naming import matching
from hitmiss.sources.workspace import Workspace
from hitmiss.tally.counts import Tally
from hitmiss.tally.histograms import are_probabilities
from hitmiss.tally.renames import Respelling

# The buckets that each is made of. A week may lie in two months.
_FINER = dict(zip(UNITS, [(), ("hour",), ("day", "hour"), ("day", "hour")], strict=True))


def as_requested(tally: Tally, request: Request, work: Workspace) -> Counted:
    _check(tally, request)
    how = tally.how
    if request.where is not None:
        tally = _filtered(tally, request.where, work)
    if request.weight_kind:
        tally = replace(tally, how=tally.how._replace(weight_kind=request.weight_kind))
    if request.ignore_case:
        tally = tally.lower_cased()
    unused = []
    if request.relabel:
        respelling = Respelling(how.from_text, (), bool(request.ignore_case), request.relabel)
        unused = respelling.unused([tally.cells[role].unique() for role in how.labels])
        tally = tally.relabelled(respelling)
    if request.by is not None:
        groups = [_group(tally, str(x), work) for x in several(request.by)]
        check_group_names(names := [name for name, _ in groups], ())
        tally = tally if tuple(names) == how.by else tally.regrouped(dict(groups))
    undecided = no_threshold(f'"{how.prediction}"') if tally.how.undecided else None
    return Counted(tally, {}, undecided, unused)


def why_no_scores(tally: Tally, request: Request) -> str | None:
    """Why these counts give the request no metrics of scores, if they do not."""
    start, scored = "These counts give no AUC, losses or curves", tally.how.scores
    if tally.lost_scores:
        return f"{start}: {tally.lost_scores}."
    if not scored:
        return (
            f"{start}: they hold no scores, like those of format version 1 and any that were "
            "merged with them. Count the rows again, with `score`."
        )
    if scored.per_class:
        others = set(tally.true_classes).difference(map(tally.named, scored.classes))
        return f'{start}: the true class "{min(others)}" has no score.' if others else None
    if request.positive is None:
        return None
    asked = tally.named(request.positive, ignore_case=bool(request.ignore_case))
    if asked == (own := tally.named(scored.classes[0])):
        return None
    return f'{start} for the class "{asked}": their score points to "{own}".'


def _check(tally: Tally, request: Request) -> None:
    how, scored = tally.how, tally.how.scores
    if "baseline" in request.predictions and how.layout != "paired":
        raise HitmissError(ONE_PREDICTION)
    for name in ("truth_from", "candidate_from", "nulls"):
        if getattr(request, name) is not None:
            raise HitmissError(
                f"These are counts, not rows: `{name}` belongs where they are counted."
            )
    if (request.scores and not scored) or (request.weight is not None and not how.weighted):
        raise HitmissError(
            "These are counts, not rows: give the weight or score where they are counted."
        )
    cut = (request.threshold, request.negative)
    if any(x is not None for x in cut) and cut != (how.cutoff and how.cutoff.threshold, None):
        raise HitmissError(
            "These are counts, not rows: `threshold` and `negative` belong where they are counted."
        )
    if scored and request.logits and not scored.logits:
        raise HitmissError("These are counts, not rows: `logits` belongs where they are counted.")
    if request.cluster is not None and not how.cluster:
        raise HitmissError("These counts have no clusters: give `cluster` where they are counted.")
    check_weight_kind(request.weight_kind, weighted=how.weighted)
    for given, saved in (
        (request.truth, how.truth),
        (request.prediction, how.prediction),
        (request.baseline, how.baseline),
        (request.candidate, how.prediction),
        (request.weight, how.weight),
        (request.cluster, how.cluster),
        *zip(request.scores.values(), scored.columns if scored else (), strict=False),
    ):
        if isinstance(given, str) and saved and given.casefold() != saved.casefold():
            raise HitmissError(f'These are counts of "{saved}", not of "{given}".')


def _filtered(tally: Tally, where: str | pl.Expr, work: Workspace) -> Tally:
    how = tally.how
    if not how.by:
        raise HitmissError(
            "These are counts, not rows, and they have no groups to choose among: `where` belongs "
            "where they are counted."
        )
    groups = tally.cells[how.keys].unique()
    tally = tally.among(groups.filter(passing(renamed(groups, how.by), where, work, how.from_text)))
    if how.undecided and tally.histograms is not None and are_probabilities(tally.histograms):
        return replace(tally, how=how._replace(undecided=False))
    return tally


def _group(tally: Tally, asked: str, work: Workspace) -> tuple[str, pl.Expr]:
    """Its name, and how it follows from the counted groups."""
    keys = dict(zip(tally.how.by, tally.how.keys, strict=True))
    column, unit = split_unit(asked)
    if own := matching(asked, keys) or (unit and matching(f"{column}_{unit}", keys)):
        return own, pl.col(keys[own])
    for suffix in ("", *(f"_{x}" for x in _FINER[unit])) if unit else ():
        if unit and (name := matching(f"{column}{suffix}", keys)):
            times = _times(tally.cells[keys[name]], name, work, tally.how.from_text)
            return f"{name[: len(name) - len(suffix)]}_{unit}", _buckets(times, unit)
    if coarser := [x for x in UNITS if unit and matching(f"{column}_{x}", keys)]:
        raise HitmissError(
            f'These counts have "{column}" by the {listing(coarser)}, and a {coarser[0]} does not '
            f"lie within one {unit}. Count by {column}:{'hour' if unit == 'hour' else 'day'}."
        )
    raise unknown("counted group", asked, tally.how.by or ["(none were counted)"])


def _times(key: pl.Series, name: str, work: Workspace, from_text: bool) -> pl.DataFrame:
    """A key's distinct values, and the `time` that each stands for."""
    values = key.unique()
    times = as_times(values.alias(name), work) if from_text and is_text(key.dtype) else values
    if not isinstance(times.dtype, pl.Datetime | pl.Date | pl.Null):
        raise HitmissError(f'Column "{name}" holds {key.dtype}, but only a timestamp has buckets.')
    return pl.DataFrame([values, times.alias("time")])


def _buckets(times: pl.DataFrame, unit: str) -> pl.Expr:
    starts = times.select(as_polars(Bucket(Field(("time",)), unit), times.schema)).to_series()
    key = pl.col((values := times.to_series()).name)
    return key.replace_strict(values, starts) if len(values) else key.cast(starts.dtype)
