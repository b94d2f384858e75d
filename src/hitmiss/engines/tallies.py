"""The tally that a request asks for: from an engine's counts, or from saved ones."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from hitmiss.engines.plan import Plan
from hitmiss.errors import HitmissError
from hitmiss.fields import Passes, split_unit
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.source import Source
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally
from hitmiss.tally.rules import LabelRules, as_passed
from hitmiss.tally.storage import HowCounted


class Counted(NamedTuple):
    """`undecided` says why the tally's predictions mean nothing, if they do not."""

    tally: Tally
    spellings: spelling.Spellings
    undecided: str | None


def under_rules(cells: pl.DataFrame, source: Source, plan: Plan, request: Request) -> Counted:
    """From an engine's raw counts."""
    rules = LabelRules(plan.roles, source.is_text, source.nulls, bool(request.ignore_case))
    cells, spellings = (cells, {}) if "label" in cells else rules.applied(cells)
    cells, undecided = as_passed(cells, plan.roles)
    return Counted(_tally(cells, source, plan, request), spellings, undecided)


def _tally(cells: pl.DataFrame, source: Source, plan: Plan, request: Request) -> Tally:
    roles = plan.roles
    *baseline, prediction = roles.predictions.values()
    how = HowCounted(
        by=tuple(group.name for group in roles.by),
        truth=roles.truth.name,
        prediction=prediction.name,
        baseline=baseline[0].name if baseline else None,
        layout="paired" if baseline else "classes" if "label" in cells else "pairs",
        weighted=roles.weight is not None,
        weight=roles.weight and roles.weight.name,
        from_text=source.is_text,
    )
    tally = Tally(cells, how, tuple(source.files))
    if isinstance(prediction, Passes):
        return tally.cut_at(
            prediction.threshold,
            request.positive,
            request.negative,
            ignore_case=bool(request.ignore_case),
        )
    return tally.by_class() if plan.drops_pairs(cells) else tally


def as_requested(tally: Tally, request: Request) -> Tally:
    """Saved counts, with those of the request's options that still apply to them."""
    if "baseline" in request.predictions:
        raise HitmissError("A comparison needs both predictions of each row, not saved counts.")
    for name in ("where", "truth_from", "nulls"):
        if getattr(request, name) is not None:
            raise HitmissError(
                f"These are counts, not rows: `{name}` belongs where they are counted."
            )
    if request.scores or (request.weight is not None and not tally.how.weighted):
        raise HitmissError(
            "These are counts, not rows: give the weight or score where they are counted."
        )
    asked = (request.truth, request.prediction, request.weight)
    counted = (tally.how.truth, tally.how.prediction, tally.how.weight)
    for given, saved in zip(asked, counted, strict=True):
        if isinstance(given, str) and saved and given.casefold() != saved.casefold():
            raise HitmissError(f'These are counts of "{saved}", not of "{given}".')
    if request.ignore_case:
        tally = tally.lower_cased()
    if request.by is None:
        return tally
    return tally.roll_up(["_".join(filter(None, split_unit(str(x)))) for x in several(request.by)])
