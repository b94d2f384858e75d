"""The tables of a source's scores: their metrics, curve and calibration, from either engine."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import polars as pl

from hitmiss.engines.batch_counts import BatchCounts
from hitmiss.engines.plan import Plan
from hitmiss.engines.polars import standard_rows
from hitmiss.errors import HitmissError
from hitmiss.fields import Roles, Value
from hitmiss.frames import score_tables
from hitmiss.frames.columns import Selection
from hitmiss.frames.ops import aggregate, joined
from hitmiss.frames.predictions import score_roles
from hitmiss.frames.score_rows import of_selection
from hitmiss.metrics import Metric
from hitmiss.metrics.outputs import Output
from hitmiss.options import ROW_COLUMNS, Label, MetricOptions
from hitmiss.request import Request
from hitmiss.score_options import CALIBRATION_BINS, Asked, Grid, ScoreOptions, are_probabilities
from hitmiss.sources.kinds.frames import InMemory
from hitmiss.sources.source import Source, Table
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally

_CURVE_BINS = 100


class ScoreTables(NamedTuple):
    """Each table has the groups under their standard names, `key_1` and so on."""

    metrics: list[Metric]
    summary: pl.DataFrame
    per_class: pl.DataFrame | None = None
    curve: pl.DataFrame | None = None
    calibration: pl.DataFrame | None = None
    best_threshold: pl.DataFrame | None = None


class Ranker(Protocol):
    @property
    def extent(self) -> tuple[float, float]:
        """The lowest and highest score of the labelled rows."""

    def tables(self, asked: Asked) -> dict[str, pl.DataFrame]:
        """The verbs' tables, which start with the groups."""


def count_and_read(source: Source, plan: Plan, request: Request) -> tuple[pl.DataFrame, Ranker]:
    """The raw counts and the scores, in one read of a source whose labels need no respelling."""
    roles = plan.roles
    rows = _rows(source, plan, roles.counted)
    counts, dtype = BatchCounts(rows.collect_schema(), plan), rows.collect_schema()["truth"]
    named = partial(spelling.resolve, dtype=dtype, inferred=False)
    ranker = _read(source, rows, _with_classes(roles, named), request, counts.add)
    return counts.cells(), ranker


def read_again(
    source: Source, plan: Plan, request: Request, tally: Tally, spellings: spelling.Spellings
) -> Ranker:
    """`tally` and `spellings` are what counting found: they say how the classes are spelled."""
    roles = _with_classes(plan.roles, partial(tally.named, ignore_case=bool(request.ignore_case)))
    if plan.ranking == "in the warehouse" and not spellings:
        return _InSql(source.table(plan.taken.scan), roles)
    values = {**roles.groups, "truth": roles.truth}
    respelled = spelling.apply({name: x for name, x in spellings.items() if name in values})
    return _read(source, _rows(source, plan, values).with_columns(respelled), roles, request)


def score_tables_of(ranker: Ranker, request: Request, tally: Tally) -> ScoreTables:
    keys, low, high = tally.how.keys, *ranker.extent
    options, tables = _of_summary(request, low, high), {}
    for verb, found in ranker.tables(_asked(request, low, high)).items():
        found = found.rename(dict(zip(found.columns, keys, strict=False)))
        tables[verb] = found.cast({key: tally.cells.schema[key] for key in keys})
    if options.per_class:
        named = partial(tally.named, ignore_case=bool(request.ignore_case))
        return _of_each_class(tables, options, keys, request.of_labels.resolved(named))
    if tables["score_summary"]["rows"].sum() != tally.scored_rows:
        raise HitmissError("The source changed between one reading and the next. Run again.")
    return ScoreTables(
        options.metrics,
        tables["score_summary"].drop(ROW_COLUMNS),
        curve=tables["threshold_curve"],
        calibration=tables.get("calibration"),
        best_threshold=tables.get("best_threshold"),
    )


def _of_summary(request: Request, low: float, high: float) -> ScoreOptions:
    per_class = request.has_class_scores
    options = ScoreOptions.of(request.score_metrics, request.bins, per_class=per_class)
    if request.metrics is not None or are_probabilities(low, high):
        return options
    return options._replace(outputs=tuple(x for x in options.outputs if x.metric.needs != "losses"))


def _asked(request: Request, low: float = 0, high: float = 1) -> Asked:
    """The tables to make of scores from `low` to `high`. Probabilities have the most."""
    summary = _of_summary(request, low, high)
    if summary.per_class:
        asked = {"score_per_class": summary._replace(outputs=tuple(map(Output, summary.metrics)))}
        top = {"top_k_accuracy": ScoreOptions(k=request.top_k, per_class=True)}
        return asked | top if request.top_k else asked
    span = [low + (high - low) * i / _CURVE_BINS for i in range(_CURVE_BINS + 1)]
    is_even = are_probabilities(low, high) or not all(map(math.isfinite, span))
    steps = Grid(_CURVE_BINS) if is_even else Grid.of(None, span)
    of_curve = MetricOptions(zero_division=request.zero_division, beta=request.of_labels.beta)
    grid = request.curve_grid
    asked = {
        "score_summary": summary,
        "threshold_curve": ScoreOptions((), grid if any(grid) else steps, of_curve),
    }
    if are_probabilities(low, high):
        asked["calibration"] = ScoreOptions(grid=Grid(CALIBRATION_BINS))
    if request.goal:
        asked["best_threshold"] = ScoreOptions((), grid, of_curve, request.goal)
    return asked


def _of_each_class(
    tables: dict[str, pl.DataFrame], options: ScoreOptions, keys: list[str], named: MetricOptions
) -> ScoreTables:
    per_class = tables["score_per_class"]

    def among(labels: Sequence[Label]) -> pl.DataFrame:
        return per_class.filter(
            pl.Series([x in labels for x in per_class["label"]], dtype=pl.Boolean)
        )

    classes = among(named.labels) if named.labels else per_class
    totals = classes.lazy().with_columns(**dict.fromkeys(ROW_COLUMNS, 0))
    summary = score_tables.averages(totals, keys, options).drop(ROW_COLUMNS).collect()
    if named.positive is not None and (bare := [x.name for x in options.outputs if not x.average]):
        own = aggregate(among([named.positive]).lazy(), keys, pl.col(bare).first())
        summary = joined(summary, own.collect(), keys)
    if "top_k_accuracy" in tables:
        summary = joined(summary, tables["top_k_accuracy"], keys)
    return ScoreTables(options.metrics, summary, per_class.drop("support", "abstained"))


def _with_classes(roles: Roles, named: Callable[[Label], Label]) -> Roles:
    return roles._replace(scores={named(label): x for label, x in roles.scores.items()})


def _rows(source: Source, plan: Plan, values: Mapping[str, Value]) -> pl.LazyFrame:
    roles = plan.roles
    scores = score_roles(roles.scores)
    weight = {"weight": roles.weight} if roles.weight else {}
    return standard_rows(source.frame(plan.taken.scan), {**values, **scores, **weight})


def _read(
    source: Source,
    rows: pl.LazyFrame,
    roles: Roles,
    request: Request,
    also: Callable[[pl.DataFrame], object] | None = None,
) -> Ranker:
    from hitmiss.frames.score_reader import ScoreReader
    from hitmiss.ranking.scratch import Scratch

    scored = of_selection(
        Selection.of(rows, rows.collect_schema(), roles.keys),
        roles.truth.name,
        {label: field.name for label, field in roles.scores.items()},
        roles.weight and roles.weight.name,
        per_class=request.has_class_scores,
    )
    reader = ScoreReader(source.work.enter_context(Scratch()), scored, _asked(request))
    reader.read(also, in_memory=isinstance(source, InMemory))
    return reader


class _InSql(NamedTuple):
    """A query for each table."""

    table: Table
    roles: Roles

    @property
    def extent(self) -> tuple[float, float]:
        ends = [x for x in self._run("extent", ScoreOptions()).row(0) if x is not None] or [0]
        return min(ends), max(ends)

    def tables(self, asked: Asked) -> dict[str, pl.DataFrame]:
        return {verb: self._run(verb, options) for verb, options in asked.items()}

    def _run(self, verb: str, options: ScoreOptions) -> pl.DataFrame:
        from hitmiss.sql import score_queries
        from hitmiss.sql.query import Query

        query = Query(self.table.dialect, self.table.source, self.roles)
        found = self.table.run(score_queries.TABLES[verb](query, options))
        return found.cast({pl.Null: pl.Float64})  # a driver gives nulls no type
