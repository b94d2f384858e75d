"""The metrics, curve and calibration of a source's scores, in the engine that suits its size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss.engines.planner import Cells, Method
from hitmiss.fields import Field
from hitmiss.frames import score_verbs
from hitmiss.frames.ops import joined
from hitmiss.frames.score_rows import ScoredFrame
from hitmiss.frames.score_tables import TABLES
from hitmiss.metrics.outputs import Output
from hitmiss.options import ROW_COLUMNS, Label, MetricOptions
from hitmiss.request import Request
from hitmiss.score_options import CALIBRATION_BINS, Grid, ScoreOptions
from hitmiss.sources.parquet import ParquetFiles
from hitmiss.sources.plan import Plan
from hitmiss.sources.source import Source, Table, spilled, standard_rows
from hitmiss.sql import score_queries
from hitmiss.sql.query import Query
from hitmiss.tally import spelling

# Exact ranking in Polars holds the scores in memory. Beyond this many, DuckDB sorts on disk.
MOST_SCORES_IN_MEMORY = 25_000_000
_CURVE_BINS = 100


class ScoreTables(NamedTuple):
    """Each table has the groups under their standard names, `key_1` and so on."""

    summary: pl.DataFrame
    per_class: pl.DataFrame | None = None
    curve: pl.DataFrame | None = None
    calibration: pl.DataFrame | None = None
    best_threshold: pl.DataFrame | None = None


def score_tables(
    source: Source,
    plan: Plan,
    classes: Sequence[Label],
    cells: Cells,
    method: Method,
    asked: Request,
) -> ScoreTables:
    table_of = _engine(source, plan, classes, cells, method)

    def table(verb: str, options: ScoreOptions) -> pl.DataFrame:
        found = table_of(verb, options)
        found = found.rename(dict(zip(found.columns, plan.keys, strict=False)))
        return found.cast({key: cells.table.schema[key] for key in plan.keys})

    ends = [x for x in table_of("extent", ScoreOptions()).row(0) if x is not None] or [0]
    low, high = min(ends), max(ends)
    are_probabilities = low >= 0 and high <= 1
    options = ScoreOptions.of(asked.score_metrics, asked.bins, per_class=asked.has_class_scores)
    if asked.score_metrics is None and not are_probabilities:
        options = options._replace(
            outputs=tuple(x for x in options.outputs if x.metric.needs != "losses")
        )

    if not asked.has_class_scores:
        span = [low + (high - low) * i / _CURVE_BINS for i in range(_CURVE_BINS + 1)]
        is_even = are_probabilities or not all(map(math.isfinite, span))
        grid = Grid(_CURVE_BINS) if is_even else Grid.of(None, span)
        chosen = asked.curve_grid
        curve = ScoreOptions(
            (),
            chosen,
            MetricOptions(zero_division=asked.zero_division, beta=asked.of_labels.beta),
            asked.goal,
        )
        return ScoreTables(
            table("score_summary", options).drop(ROW_COLUMNS),
            curve=table("threshold_curve", curve if any(chosen) else curve._replace(grid=grid)),
            calibration=table("calibration", ScoreOptions(grid=Grid(CALIBRATION_BINS)))
            if are_probabilities
            else None,
            best_threshold=table("best_threshold", curve) if asked.goal else None,
        )

    per_class = table(
        "score_per_class", options._replace(outputs=tuple(map(Output, options.metrics)))
    )
    totals = per_class.lazy().with_columns(**dict.fromkeys(ROW_COLUMNS, 0))
    summary = score_verbs.averages(totals, plan.keys, options).drop(ROW_COLUMNS).collect()
    if asked.top_k:
        summary = joined(
            summary, table("top_k_accuracy", ScoreOptions(k=asked.top_k, per_class=True)), plan.keys
        )
    return ScoreTables(summary, per_class.drop("support", "abstained"))


def _in_sql(table: Table, query: Query) -> Callable[[str, ScoreOptions], pl.DataFrame]:
    """A driver gives a column of nulls no type."""
    return lambda verb, options: table.run(score_queries.TABLES[verb](query, options)).cast(
        {pl.Null: pl.Float64}
    )


def _engine(
    source: Source, plan: Plan, classes: Sequence[Label], cells: Cells, method: Method
) -> Callable[[str, ScoreOptions], pl.DataFrame]:
    is_big = cells.table["rows"].sum() * len(classes) > MOST_SCORES_IN_MEMORY
    in_sql = method.engine == "duckdb" or (method.engine == "auto" and is_big)
    is_at_hand = (
        source.engine != "polars" or plan.where or (in_sql and isinstance(source, ParquetFiles))
    )
    if method.engine != "polars" and is_at_hand and not cells.spellings:
        table = source.table(plan)
        return _in_sql(
            table,
            table.query(plan)._replace(
                scores=dict(zip(classes, plan.scores.values(), strict=True))
            ),
        )

    # Scores keep their own names, for the sake of error messages.
    taken = {*plan.keys, "truth", "weight"}
    names = [x.name + "_" * (x.name in taken) for x in plan.scores.values()]
    columns = dict(zip(plan.keys, plan.by, strict=True)) | {"truth": plan.truth}
    columns |= dict(zip(names, plan.scores.values(), strict=True))
    columns |= {"weight": plan.weight} if plan.weight else {}
    rows = standard_rows(source.frame(plan), columns)
    rows = rows.with_columns(
        spelling.apply({k: v for k, v in cells.spellings.items() if k in columns})
    )
    weight = "weight" if plan.weight else None
    if not in_sql:
        scored = ScoredFrame(
            rows, "truth", dict(zip(classes, names, strict=True)), plan.keys, weight
        )
        return lambda verb, options: TABLES[verb](scored, options).collect()
    table = spilled(source.work, rows)
    keys = [Field((key,)) for key in plan.keys]
    query = Query(
        table.dialect, table.source, Field(("truth",)), keys, Field((weight,)) if weight else None
    )
    return _in_sql(
        table,
        query._replace(
            scores={label: Field((x,)) for label, x in zip(classes, names, strict=True)}
        ),
    )
