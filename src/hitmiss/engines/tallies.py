"""The tally that a request asks for: from an engine's counts, or from saved ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from hitmiss.engines.plan import CodedCounts, Plan, RawCounts
from hitmiss.fields import Passes
from hitmiss.request import Request
from hitmiss.sources.source import Source
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally
from hitmiss.tally.renames import Respelling
from hitmiss.tally.rules import LabelRules, as_passed
from hitmiss.tally.storage import HowCounted

ONE_PREDICTION = (
    "A comparison needs both predictions of each row, but these saved counts have one. "
    "Count with --baseline and --candidate."
)
TWO_PREDICTIONS = "These are counts of a baseline and a candidate. Give them to `compare`."
_MOST_WEIGHT = 1e140


class Counted(NamedTuple):
    """`undecided` says why the tally's predictions mean nothing, if they do not."""

    tally: Tally
    spellings: spelling.Spellings
    undecided: str | None
    # The old classes in `relabel` that no row has.
    unused: list[Any]


def under_rules(raw: RawCounts, source: Source, plan: Plan, request: Request) -> Counted:
    """From an engine's raw counts."""
    respelling = Respelling(
        source.is_text, source.nulls, bool(request.ignore_case), request.relabel
    )
    roles, (cells, codes, clusters, _) = plan.roles, CodedCounts.of(raw)
    if roles.cluster and not clusters:
        from hitmiss.tally.clusters import split

        cells, clusters = split(cells, list(roles.cell))
    cells = cells.with_row_index("place") if clusters else cells
    cells, spellings = (
        (cells, {}) if "label" in cells else LabelRules(roles, respelling).applied(cells)
    )
    cells, undecided = as_passed(cells, roles)
    labels = [role for role in spellings if role not in roles.keys]
    from_text = source.is_text or spelling.were_typed(spellings, labels)
    how = _how(cells, plan, request, from_text=from_text)._replace(undecided=bool(undecided))
    tally = Tally(cells, how, tuple(source.files), codes=codes)
    if clusters and roles.cluster:
        cells = cells.sort("place").drop("place")
        clusters = clusters.read_as_text(source.nulls) if source.is_text else clusters
        clusters.check_known(cells, roles.cluster.name)
        tally = replace(tally, cells=cells, clusters=clusters).summed()
    if tally.how.has_squares and not _are_squares_sound(tally):
        tally = tally.without_squares()
    unused = respelling.unused([spellings[role][0] for role in labels])
    return Counted(_as_kept(tally, plan, request), spellings, undecided, unused)


def _how(cells: pl.DataFrame, plan: Plan, request: Request, *, from_text: bool) -> HowCounted:
    roles = plan.roles
    *baseline, prediction = roles.predictions.values()
    return HowCounted(
        by=tuple(group.name for group in roles.by),
        truth=roles.truth.name,
        prediction=prediction.name,
        baseline=baseline[0].name if baseline else None,
        layout="paired" if baseline else "classes" if "label" in cells else "pairs",
        weighted=roles.weight is not None,
        weight=roles.weight and roles.weight.name,
        from_text=from_text,
        weight_kind=(request.weight_kind or "sampling") if roles.weight else None,
        has_squares="squares" in plan.weights,
        cluster=roles.cluster and roles.cluster.name,
    )


def _are_squares_sound(tally: Tally) -> bool:
    """The squares of weights beyond about 1e150, either way, do not fit in a float."""
    weights = ("tp", "fn") if tally.how.layout == "classes" else ("weight",)
    total = sum(float(tally.cells[name].sum()) for name in weights)
    return total == 0 or 1 / _MOST_WEIGHT < total < _MOST_WEIGHT


def _as_kept(tally: Tally, plan: Plan, request: Request) -> Tally:
    *_, prediction = plan.roles.predictions.values()
    if isinstance(prediction, Passes):
        return tally.cut_at(
            prediction.threshold,
            request.positive,
            request.negative,
            ignore_case=bool(request.ignore_case),
        )
    return tally.by_class() if plan.drops_pairs(tally.cells) else tally
