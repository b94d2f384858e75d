"""The tables of a source's scores: their metrics, curve and calibration, from either engine."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss.engines.plan import Plan
from hitmiss.engines.polars import standard_rows
from hitmiss.errors import HitmissError
from hitmiss.fields import Field, Roles
from hitmiss.frames import score_tables, score_verbs
from hitmiss.frames.ops import aggregate, joined
from hitmiss.frames.score_rows import ScoredFrame
from hitmiss.metrics import Metric
from hitmiss.metrics.outputs import Output
from hitmiss.options import ROW_COLUMNS, Label, MetricOptions
from hitmiss.request import Request
from hitmiss.score_options import CALIBRATION_BINS, Grid, ScoreOptions
from hitmiss.sources.source import Source, Table, spilled
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally

# One table of `frames.score_tables` or `sql.score_queries`, by its verb.
TableOf = Callable[[str, ScoreOptions], pl.DataFrame]
_CURVE_BINS = 100


class ScoreTables(NamedTuple):
    """Each table has the groups under their standard names, `key_1` and so on."""

    metrics: list[Metric]
    summary: pl.DataFrame
    per_class: pl.DataFrame | None = None
    curve: pl.DataFrame | None = None
    calibration: pl.DataFrame | None = None
    best_threshold: pl.DataFrame | None = None


def rank(
    source: Source, plan: Plan, request: Request, tally: Tally, spellings: spelling.Spellings
) -> ScoreTables:
    """`tally` and `spellings` are what counting found: they say how the classes are spelled."""
    ignore_case, keys = bool(request.ignore_case), plan.roles.keys
    scores = {tally.named(k, ignore_case=ignore_case): x for k, x in plan.roles.scores.items()}
    run = _engine(source, plan, plan.roles._replace(scores=scores), spellings)

    def table(verb: str, options: ScoreOptions) -> pl.DataFrame:
        found = run(verb, options)
        found = found.rename(dict(zip(found.columns, keys, strict=False)))
        if verb == "score_summary" and found["rows"].sum() != tally.scored_rows:
            raise HitmissError("The source changed between one reading and the next. Run again.")
        return found.cast({key: tally.cells.schema[key] for key in keys})

    ends = [x for x in run("extent", ScoreOptions()).row(0) if x is not None] or [0]
    low, high = min(ends), max(ends)
    options = ScoreOptions.of(
        request.score_metrics, request.bins, per_class=request.has_class_scores
    )
    if request.metrics is None and not 0 <= low <= high <= 1:
        ranked = tuple(x for x in options.outputs if x.metric.needs != "losses")
        options = options._replace(outputs=ranked)
    if options.per_class:
        named = request.of_labels.resolved(lambda x: tally.named(x, ignore_case=ignore_case))
        return _of_each_class(table, request, options, keys, named)
    return _of_one_score(table, request, options, low, high)


def _of_one_score(
    table: TableOf, request: Request, options: ScoreOptions, low: float, high: float
) -> ScoreTables:
    are_probabilities = 0 <= low <= high <= 1
    span = [low + (high - low) * i / _CURVE_BINS for i in range(_CURVE_BINS + 1)]
    is_even = are_probabilities or not all(map(math.isfinite, span))
    steps = Grid(_CURVE_BINS) if is_even else Grid.of(None, span)
    of_curve = MetricOptions(zero_division=request.zero_division, beta=request.of_labels.beta)
    curve = ScoreOptions((), request.curve_grid, of_curve, request.goal)
    bins = ScoreOptions(grid=Grid(CALIBRATION_BINS))
    return ScoreTables(
        options.metrics,
        table("score_summary", options).drop(ROW_COLUMNS),
        curve=table("threshold_curve", curve if any(curve.grid) else curve._replace(grid=steps)),
        calibration=table("calibration", bins) if are_probabilities else None,
        best_threshold=table("best_threshold", curve) if curve.goal else None,
    )


def _of_each_class(
    table: TableOf, request: Request, options: ScoreOptions, keys: list[str], named: MetricOptions
) -> ScoreTables:
    per_class = table(
        "score_per_class", options._replace(outputs=tuple(map(Output, options.metrics)))
    )

    def among(labels: Sequence[Label]) -> pl.DataFrame:
        return per_class.filter(
            pl.Series([x in labels for x in per_class["label"]], dtype=pl.Boolean)
        )

    classes = among(named.labels) if named.labels else per_class
    totals = classes.lazy().with_columns(**dict.fromkeys(ROW_COLUMNS, 0))
    summary = score_verbs.averages(totals, keys, options).drop(ROW_COLUMNS).collect()
    if named.positive is not None and (bare := [x.name for x in options.outputs if not x.average]):
        own = aggregate(among([named.positive]).lazy(), keys, pl.col(bare).first())
        summary = joined(summary, own.collect(), keys)
    if request.top_k:
        top = table("top_k_accuracy", ScoreOptions(k=request.top_k, per_class=True))
        summary = joined(summary, top, keys)
    return ScoreTables(options.metrics, summary, per_class.drop("support", "abstained"))


def _engine(source: Source, plan: Plan, roles: Roles, spellings: spelling.Spellings) -> TableOf:
    assert plan.counted_by
    scan, in_sql = plan.counted_by.scan, plan.ranked_by == "sql"
    if in_sql and not spellings:
        return _in_sql(source.table(scan), roles)

    columns = roles.groups | ({"weight": roles.weight} if roles.weight else {})

    taken = set(columns)

    def own_name(field: Field) -> str:
        """The truth and the scores keep their names, for the sake of error messages."""
        name = field.name
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        columns[name] = field
        return name

    truth, names = own_name(roles.truth), {k: own_name(x) for k, x in roles.scores.items()}
    spellings = {
        truth if k == "truth" else k: x for k, x in spellings.items() if k in ("truth", *roles.keys)
    }
    rows = standard_rows(source.frame(scan), columns).with_columns(spelling.apply(spellings))
    if in_sql:
        fields = {name: Field((name,)) for name in columns}
        by, scores = [fields[x] for x in roles.keys], {k: fields[x] for k, x in names.items()}
        respelled = Roles(fields[truth], {}, by, roles.weight and fields["weight"], scores)
        return _in_sql(spilled(source.work, rows), respelled)
    scored = ScoredFrame(rows, truth, names, roles.keys, "weight" if roles.weight else None)
    return lambda verb, options: score_tables.TABLES[verb](scored, options).collect()


def _in_sql(table: Table, roles: Roles) -> TableOf:
    from hitmiss.sql import score_queries
    from hitmiss.sql.query import Query

    def run(verb: str, options: ScoreOptions) -> pl.DataFrame:
        sql = score_queries.TABLES[verb](Query(table.dialect, table.source, roles), options)
        return table.run(sql).cast({pl.Null: pl.Float64})  # a driver gives nulls no type

    return run
