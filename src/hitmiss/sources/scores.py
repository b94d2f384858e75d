"""The metrics, curve and calibration of a source's scores, in the engine that suits its size."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss import spelling
from hitmiss.fields import Field
from hitmiss.frames import curves, predictions, score_verbs
from hitmiss.frames.columns import column
from hitmiss.frames.labels import as_label
from hitmiss.frames.ops import aggregate, joined
from hitmiss.frames.score_rows import score_rows
from hitmiss.metrics.of_scores import LOSSES, SCORE_METRICS
from hitmiss.options import ROW_COLUMNS, Label, MetricOptions
from hitmiss.score_options import CALIBRATION_BINS, Goal, Grid, ScoreRequest, score_metrics
from hitmiss.sources.engines import Cells, Method
from hitmiss.sources.parquet import ParquetFiles
from hitmiss.sources.plan import Plan
from hitmiss.sources.source import Source, Table, spilled, standard_rows
from hitmiss.sql import score_queries
from hitmiss.sql.query import Query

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
    asked: ScoreRequest,
) -> ScoreTables:
    engine = _engine(source, plan, classes, cells, method)
    low, high = engine.extent()
    are_probabilities = low >= 0 and high <= 1
    names = score_metrics(asked.metrics, asked.bins)
    if asked.metrics is None and not are_probabilities:
        names = [name for name in names if name not in LOSSES]
    names = [name for name in names if name in SCORE_METRICS]

    def typed(table: pl.DataFrame) -> pl.DataFrame:
        table = table.rename(dict(zip(table.columns, plan.keys, strict=False)))
        return table.cast({key: cells.table.schema[key] for key in plan.keys})

    if not asked.per_class:
        span = [low + (high - low) * i / _CURVE_BINS for i in range(_CURVE_BINS + 1)]
        is_even = are_probabilities or not all(map(math.isfinite, span))
        grid = Grid(_CURVE_BINS) if is_even else Grid.of(None, span)
        chosen = Grid(thresholds=asked.thresholds) if asked.thresholds else Grid(asked.bins)
        return ScoreTables(
            typed(engine.summary(names, asked.bins)).drop(ROW_COLUMNS),
            curve=typed(engine.curve(chosen if any(chosen) else grid, asked.of_curve)),
            calibration=typed(engine.calibration()) if are_probabilities else None,
            best_threshold=typed(engine.best(chosen, asked.goal, asked.of_curve))
            if asked.goal
            else None,
        )

    per_class = typed(engine.per_class(names, asked.bins))
    columns = score_metrics(names, asked.bins)
    totals = per_class.lazy().with_columns(**dict.fromkeys(ROW_COLUMNS, 0))
    summary = score_verbs.averages(totals, plan.keys, columns).drop(ROW_COLUMNS).collect()
    if asked.top_k:
        summary = joined(summary, typed(engine.top_k(asked.top_k)), plan.keys)
    per_class = per_class.drop("support", "abstained")
    return ScoreTables(summary, per_class)


class _InPolars:
    def __init__(
        self, rows: pl.LazyFrame, keys: list[str], scores: Mapping[Label, str], weight: str | None
    ) -> None:
        self._rows, self._keys, self._scores, self._weight = rows, keys, scores, weight
        self._positive, self._score = next(iter(scores.items()))

    def extent(self) -> tuple[float, float]:
        scores = [column(name).cast(pl.Float64) for name in self._scores.values()]
        dtype = self._rows.collect_schema()["truth"]
        ends = self._rows.filter(as_label(pl.col("truth"), dtype, dtype).is_not_null()).select(
            low=pl.min_horizontal(x.min() for x in scores),
            high=pl.max_horizontal(x.max() for x in scores),
        )
        low, high = ends.collect().row(0)
        return low or 0, high or 0

    def summary(self, names: list[str], bins: int | None) -> pl.DataFrame:
        return self._run(
            score_verbs.score_summary,
            self._score,
            positive=self._positive,
            metrics=names,
            bins=bins,
        )

    def per_class(self, names: list[str], bins: int | None) -> pl.DataFrame:
        return self._run(score_verbs.score_per_class, self._scores, metrics=names, bins=bins)

    def curve(self, grid: Grid, options: MetricOptions) -> pl.DataFrame:
        return self._run(
            curves.threshold_curve,
            self._score,
            positive=self._positive,
            zero_division=options.zero_division,
            **grid._asdict(),
        )

    def best(self, grid: Grid, goal: Goal, options: MetricOptions) -> pl.DataFrame:
        rows = score_rows(self._rows, "truth", self._scores, self._keys, self._weight)
        return curves.best_row(rows, options, grid, goal).collect()

    def calibration(self) -> pl.DataFrame:
        return self._run(curves.calibration, self._score, positive=self._positive)

    def top_k(self, k: int) -> pl.DataFrame:
        accuracy = predictions.top_k_accuracy("truth", self._scores, k=k, weight=self._weight)
        return aggregate(self._rows, self._keys, accuracy).collect()

    def _run(
        self, verb: Callable[..., pl.LazyFrame], score: object, **options: object
    ) -> pl.DataFrame:
        return verb(
            self._rows, "truth", score, by=self._keys, weight=self._weight, **options
        ).collect()


class _InSql:
    def __init__(self, table: Table, query: Query, scores: Mapping[Label, Field]) -> None:
        self._run, self._query, self._scores = table.run, query, scores

    def extent(self) -> tuple[float, float]:
        ends = self._run(score_queries.score_extent(self._query, self._scores)).row(0)
        found = [x for x in ends if x is not None] or [0]
        return min(found), max(found)

    def summary(self, names: list[str], bins: int | None) -> pl.DataFrame:
        columns = score_metrics(names, bins)
        return self._doubles(
            score_queries.score_summary(
                self._query, self._scores, columns, Grid(bins), per_class=False
            )
        )

    def per_class(self, names: list[str], bins: int | None) -> pl.DataFrame:
        columns = score_metrics(names, bins)
        return self._doubles(
            score_queries.score_per_class(self._query, self._scores, columns, Grid(bins))
        )

    def curve(self, grid: Grid, options: MetricOptions) -> pl.DataFrame:
        return self._doubles(
            score_queries.threshold_curve(self._query, self._scores, options, grid)
        )

    def best(self, grid: Grid, goal: Goal, options: MetricOptions) -> pl.DataFrame:
        return self._doubles(
            score_queries.best_threshold(self._query, self._scores, options, grid, goal)
        )

    def calibration(self) -> pl.DataFrame:
        return self._doubles(
            score_queries.calibration(self._query, self._scores, Grid(CALIBRATION_BINS))
        )

    def top_k(self, k: int) -> pl.DataFrame:
        return self._doubles(score_queries.top_k_accuracy(self._query, self._scores, k))

    def _doubles(self, sql: str) -> pl.DataFrame:
        """A driver gives a column of nulls no type."""
        return self._run(sql).cast({pl.Null: pl.Float64})


def _engine(
    source: Source, plan: Plan, classes: Sequence[Label], cells: Cells, method: Method
) -> _InPolars | _InSql:
    is_big = cells.table["rows"].sum() * len(classes) > MOST_SCORES_IN_MEMORY
    in_sql = method.engine == "duckdb" or (method.engine == "auto" and is_big)
    is_at_hand = (
        source.engine != "polars" or plan.where or (in_sql and isinstance(source, ParquetFiles))
    )
    if method.engine != "polars" and is_at_hand and not cells.spellings:
        table = source.table(plan)
        return _InSql(
            table, table.query(plan), dict(zip(classes, plan.scores.values(), strict=True))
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
        return _InPolars(rows, plan.keys, dict(zip(classes, names, strict=True)), weight)
    table = spilled(source.work, rows)
    keys = [Field((key,)) for key in plan.keys]
    query = Query(
        table.dialect, table.source, Field(("truth",)), keys, Field((weight,)) if weight else None
    )
    return _InSql(
        table, query, {label: Field((x,)) for label, x in zip(classes, names, strict=True)}
    )
