"""Making the plan, and carrying it out with its one fallback."""

from __future__ import annotations

import math
from importlib import import_module
from typing import Protocol, cast

import polars as pl

from hitmiss.engines import limits
from hitmiss.engines.plan import CodedCounts, EngineName, Plan, Ranking, RawCounts, Route
from hitmiss.errors import HitmissError
from hitmiss.fields import Bucket, Field, Passes, Roles, Scan
from hitmiss.frames.counting import weight_columns
from hitmiss.frames.labels import check_weight_kind, is_text
from hitmiss.request import Request
from hitmiss.sources.naming import type_of
from hitmiss.sources.source import Declined, Source
from hitmiss.tally.cells import most_pairs_in

# For each value of `matrix` but True, how many pairs may be kept.
_MOST_PAIRS = {False: 0, "few": 20_000, None: limits.FEW_PAIRS}
# How many bins may be kept by the way, and how many if they were asked for.
_MOST_BINS = {False: 4_000_000, True: 100_000_000}


class Engine(Protocol):
    def count(self, source: Source, plan: Plan, route: Route) -> RawCounts:
        """Counts in either layout of `frames.counting`. Pairs are of raw values, unchecked."""


def make_plan(request: Request, source: Source, roles: Roles, where: str | None) -> Plan:
    if source.home == "warehouse" and request.engine != "auto":
        raise HitmissError(f'A warehouse counts its own rows. Leave out engine="{request.engine}".')
    check_weight_kind(request.weight_kind, weighted=bool(roles.weight))
    prediction, chooses = roles.predictions.get("prediction"), False
    if isinstance(prediction, Passes) and prediction.is_assumed and request.goal:
        everything = Passes(prediction.field, -math.inf)
        roles, chooses = roles._replace(predictions={"prediction": everything}), True
    # Counts at a threshold are small, and keep their pairs so that shards can merge.
    needs_pairs = request.needs_pairs or prediction is None or isinstance(prediction, Passes)
    needs_pairs |= bool(roles.cluster)
    most_pairs = None if needs_pairs else _MOST_PAIRS[request.matrix]
    # Otherwise the labels are not known until their raw values have been counted.
    are_final = isinstance(prediction, Field) and not _is_respelled(request, source)
    may_fold = are_final and not needs_pairs

    scan = roles.scan(where)
    ranking = _ranking(request, source, roles, where)
    is_one_read = ranking in ("as the rows are counted", "by the query that counts")
    may_choose = request.engine == "auto" and not is_one_read
    is_native = may_choose and _suits_native(source, roles, where)
    if is_native and request.relabel:  # its label columns share one book of codes
        labels = cast(list[Field], [roles.truth, *roles.predictions.values()])
        is_native = len({is_text(type_of(x, source.schema) or pl.Null()) for x in labels}) == 1
    # Behind the native engine, only Polars can go over to classes without one more fallback.
    many_pairs = not may_fold or (request.matrix is None and not is_native)
    many_pairs &= not roles.cluster  # whose counts take the room that Polars would
    engine, reason = _general_engine(request, source, scan, many_pairs=many_pairs)
    if ranking == "by the query that counts":
        engine, reason, may_fold = "sql", "it bins the scores too", False
    elif ranking == "as the rows are counted" and request.engine == "auto":
        engine, reason = "polars", "it reads the scores too"
    route = Route(engine, reason, "either" if may_fold else "pairs", scan)
    fallback = None
    if is_native:
        reason = "the columns can be counted as small codes"
        fallback = route._replace(reason="it takes what the native engine cannot")
        route = route._replace(engine="native", reason=reason)
    elif source.may_have_empty_rows:
        fallback = route._replace(reason="it reads every column, to find the rows that are empty")
        route = route._replace(scan=scan._replace(whole_rows=False))
    elif engine == "sql" and may_fold and source.home != "warehouse":
        fallback = Route("polars", "it counts by class where pairs are too many", "classes", scan)

    return Plan(
        str(source),
        roles,
        route,
        fallback,
        most_pairs,
        request.max_distinct,
        ranking,
        source.dialect.name,
        weight_columns(weighted=bool(roles.weight), squares=request.of_labels.sampled),
        chooses,
        request.needs_score_tables,
        _MOST_BINS[request.is_for_counts or bool(request.histogram)] * request.keeps_histogram,
    )


def count(source: Source, plan: Plan) -> tuple[RawCounts, Plan]:
    """The raw counts, and the plan with the route that made them."""
    try:
        return _by_route(source, plan, plan.route)
    except Declined:
        assert plan.fallback
        return _by_route(source, plan, plan.fallback)


def _by_route(source: Source, plan: Plan, route: Route) -> tuple[RawCounts, Plan]:
    engine = cast(Engine, import_module(f"hitmiss.engines.{route.engine}"))
    counts = engine.count(source, plan, route)
    cells = CodedCounts.of(counts).cells
    limits.check(counts, plan)
    if plan.fallback and route is plan.route and _is_incomplete(cells, plan):
        raise Declined
    for name, value in plan.roles.counted.items():
        for field in value.inputs if name in cells and cells[name].has_nulls() else ():
            source.check_missing(field)
    return counts, plan._replace(counted_by=route)


def _general_engine(
    request: Request, source: Source, scan: Scan, *, many_pairs: bool
) -> tuple[EngineName, str]:
    if request.engine != "auto":
        return "sql" if request.engine == "duckdb" else "polars", "it was asked for"
    if request.needs_score_tables and source.home != "warehouse":
        return "polars", "it reads the scores too"
    if source.home != "polars":
        return "sql", "it reads the rows"
    if scan.where:
        return "sql", "it runs the filter"
    if many_pairs and source.suits_duckdb and not source.is_small:
        return "sql", "it counts many pairs in flat memory"
    return "polars", "the source is small" if source.is_small else "it streams the rows"


def _suits_native(source: Source, roles: Roles, where: str | None) -> bool:
    given = (*roles.counted.values(), roles.weight)
    values = [x.field if isinstance(x, Bucket) else x for x in given if x]
    are_columns = all(isinstance(x, Field) and len(x.path) == 1 for x in values)
    return (
        are_columns
        and not where
        and not source.is_small
        and source.has_batches(roles.counted_scan())
    )


def _ranking(request: Request, source: Source, roles: Roles, where: str | None) -> Ranking | None:
    if not (request.needs_score_tables or request.keeps_histogram):
        return None
    if not request.needs_score_tables and _bins_in_sql(request, source, roles, where):
        return "by the query that counts"
    if source.home == "warehouse":
        return "in the warehouse"
    waits = _is_respelled(request, source) or request.engine == "duckdb"
    return "in a second read" if waits else "as the rows are counted"


def _bins_in_sql(request: Request, source: Source, roles: Roles, where: str | None) -> bool:
    """Whether SQL has the rows anyway, and its counts stay few when each is split by bin."""
    [score, *_] = roles.scores.values()
    is_wide = request.has_class_scores or roles.cluster or request.matrix is False
    is_there = source.home != "polars" or bool(where)
    is_in_sql = is_there if request.engine == "auto" else request.engine == "duckdb"
    # DuckDB widens a Float16, and so cannot round the edges to match.
    return is_in_sql and not is_wide and type_of(score, source.schema) != pl.Float16


def _is_respelled(request: Request, source: Source) -> bool:
    return bool(source.is_text or request.ignore_case or request.relabel)


def _is_incomplete(cells: pl.DataFrame, plan: Plan) -> bool:
    if "label" in cells:  # the engine went over to classes, but the pairs may have been few
        most = plan.most_pairs or 0
        return len(cells) <= 2 * most and most_pairs_in(cells, plan.roles.keys) <= most
    if plan.route.scan.whole_rows:
        return False
    # A cell that is all blank may hold rows that are empty, and not only unlabelled.
    counted = (pl.col(name).cast(pl.String).str.strip_chars() for name in plan.roles.counted)
    return not cells.filter(x.fill_null("") == "" for x in counted).is_empty()
