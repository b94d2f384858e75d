"""The tables of a source's scores: their metrics, curve and calibration, from either engine."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import polars as pl

from hitmiss.engines.batch_counts import BatchCounts
from hitmiss.engines.limits import OverLimit
from hitmiss.engines.plan import Plan
from hitmiss.engines.polars import standard_rows
from hitmiss.engines.score_sql import InSql
from hitmiss.fields import Roles, Value
from hitmiss.frames import score_tables
from hitmiss.frames.columns import Selection
from hitmiss.frames.ops import aggregate, joined
from hitmiss.frames.predictions import score_roles
from hitmiss.frames.score_rows import of_selection
from hitmiss.metrics import Metric, needing
from hitmiss.metrics.outputs import Output
from hitmiss.options import ROW_COLUMNS, Label, MetricOptions
from hitmiss.request import Request
from hitmiss.score_classes import needs_positive
from hitmiss.score_options import (
    CALIBRATION_BINS,
    Asked,
    Grid,
    ScoreOptions,
    are_probabilities,
    saved_losses,
)
from hitmiss.sources.kinds.frames import InMemory
from hitmiss.sources.source import Source
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally

if TYPE_CHECKING:
    from hitmiss.engines.histograms import Found
    from hitmiss.frames.score_reader import ScoreReader

_CURVE_BINS = 100
_NOT_WHOLE = (
    "Some rows' scores do not add up to 1. The multiclass log_loss and brier take them as they "
    "are, and so can flatter the model."
)


class ScoreTables(NamedTuple):
    """Each table has the groups under their standard names, `key_1` and so on.

    A comparison has only a `summary`, with a row for each group and metric.
    """

    metrics: list[Metric]
    summary: pl.DataFrame
    per_class: pl.DataFrame | None = None
    make_curve: Callable[[], pl.DataFrame] | None = None
    calibration: pl.DataFrame | None = None
    best_threshold: pl.DataFrame | None = None
    notes: Sequence[str] = ()

    @property
    def curve(self) -> pl.DataFrame | None:
        return self.make_curve() if self.make_curve else None


class Ranker(Protocol):
    @property
    def extent(self) -> tuple[float, float]:
        """The lowest and highest score of the labelled rows."""

    @property
    def are_whole(self) -> bool:
        """Whether each row's scores of the classes add up to 1, as far as is known."""

    def tables(self, asked: Asked) -> dict[str, pl.DataFrame]:
        """The verbs' tables, which start with the groups."""

    def histograms(self) -> Found | None:
        """Those that a tally keeps, unless they fill too many bins."""

    def with_rows(self) -> ScoreReader | str:
        """What has read the rows themselves, or the reason why nothing has."""


def count_and_read(source: Source, plan: Plan, request: Request) -> tuple[pl.DataFrame, Ranker]:
    """The raw counts and the scores, in one read of a source whose labels need no respelling."""
    roles = plan.roles
    rows = _rows(source, plan, roles.counted)
    counts, dtype = BatchCounts(rows.collect_schema(), plan), rows.collect_schema()["truth"]
    named = partial(spelling.resolve, dtype=dtype, inferred=False)
    ranker = _read(source, plan, request, named, rows, counts.add)
    return counts.cells(), ranker


def read_again(
    source: Source, plan: Plan, request: Request, tally: Tally, spellings: spelling.Spellings
) -> Ranker:
    """`tally` and `spellings` are what counting found: they say how the classes are spelled."""
    roles, named = plan.roles, partial(tally.named, ignore_case=bool(request.ignore_case))
    values = {name: x for name, x in roles.counted.items() if name not in roles.predictions}
    respelled = spelling.apply({name: x for name, x in spellings.items() if name in values})
    if roles.cluster and source.is_text:
        as_text = pl.col("cluster").cast(pl.String)
        respelled.append(as_text.map_batches(_as_cluster, pl.String, is_elementwise=True))

    def read(rows: pl.LazyFrame) -> ScoreReader:
        return _read(source, plan, request, named, rows.with_columns(respelled))

    if plan.ranking == "in the warehouse" and (request.paired_scores or not spellings):
        table, classes = source.table(plan.taken.scan), _with_classes(roles, request, named)
        rows = int(tally.cells["rows"].sum())
        ranker = InSql(table, plan._replace(roles=classes), rows, read, request.has_class_scores)
        if not (balanced := _balanced(request)):
            return ranker
        if isinstance(reader := ranker.with_rows(), str):
            raise OverLimit(f"{balanced[0].name} needs every row, but {reader}.")
        return reader
    return read(_rows(source, plan, values))


def score_tables_of(
    ranker: Ranker, request: Request, tally: Tally, later: Sequence[str] = ()
) -> ScoreTables:
    """The caller makes the tables that are for `later`."""
    if request.paired_scores:
        return _compared(ranker, request, tally)
    keys, low, high = tally.how.keys, *ranker.extent
    options = _of_summary(request, low, high)
    asked = {k: x for k, x in asked_tables(request, low, high).items() if k not in later}
    tables = {k: keyed(x, tally) for k, x in ranker.tables(asked).items()}
    named = partial(tally.named, ignore_case=bool(request.ignore_case))
    classes = request.of_labels.resolved(named)
    if options.per_class:
        found = _of_each_class(tables, options, keys, classes)
    else:
        tally.check_unchanged(int(tables["score_summary"]["rows"].sum()))
        found = ScoreTables(
            options.metrics,
            tables["score_summary"].drop(ROW_COLUMNS),
            make_curve=partial(tables.__getitem__, "threshold_curve"),
            calibration=tables.get("calibration"),
            best_threshold=tables.get("best_threshold"),
        )
    if request.of_labels.confidence or (options.confidence and _has_sums(ranker, options)):
        found = _with_bounds(found, ranker, options._replace(k=request.top_k), tally, classes)
    if needing(options.parts, "losses") and not ranker.are_whole:
        found = found._replace(notes=[*found.notes, _NOT_WHOLE])
    return _with_positive(found, options, keys, classes.positive)


def _has_sums(ranker: Ranker, options: ScoreOptions) -> bool:
    return options.has_spreads and not isinstance(ranker, InSql)


def _with_bounds(
    found: ScoreTables, ranker: Ranker, options: ScoreOptions, tally: Tally, classes: MetricOptions
) -> ScoreTables:
    from hitmiss.engines import score_bounds
    from hitmiss.frames.score_reader import ScoreReader

    of_classes, of_groups, notes, keys = None, None, [], tally.how.keys
    if options.has_spreads and isinstance(ranker, ScoreReader):
        of_classes = keyed(score_bounds.from_sums(ranker, options), tally)
    elif options.spread_metrics or not options.has_spreads:
        if not isinstance(reader := ranker.with_rows(), str):
            tally.check_unchanged(len(reader.kept))
            both = score_bounds.from_rows(reader, options, classes.labels)
            of_classes, of_groups = (keyed(x, tally) for x in both)
        elif tally.how.cluster:
            raise _refusal(reader)
        else:
            notes = [f"Of the scores' metrics, only one class's roc_auc has bounds: {reader}."]
    bounds = score_bounds.Bounds(options, keys, notes)
    if found.per_class is None:
        return found._replace(summary=bounds.added(found.summary, of_classes), notes=bounds.notes)
    summary = bounds.added(found.summary, of_groups)
    per_class = bounds.added(found.per_class, of_classes)
    return found._replace(summary=summary, per_class=per_class, notes=bounds.notes)


def _compared(ranker: Ranker, request: Request, tally: Tally) -> ScoreTables:
    from hitmiss.engines import score_bounds

    if isinstance(reader := ranker.with_rows(), str):
        raise _refusal(reader)
    tally.check_unchanged(len(reader.kept))
    options = _of_summary(request, *reader.extent)
    if needing(options.metrics, "losses"):
        reader.check_probabilities()
    summary, notes = score_bounds.compared(reader, options)
    return ScoreTables(options.metrics, keyed(summary, tally), notes=notes)


def _balanced(request: Request) -> list[Metric]:
    """The metrics that SQL does not give."""
    return needing((x.metric for x in request.score_metrics or ()), "balanced")


def _refusal(reason: str) -> OverLimit:
    return OverLimit(f"Clusters and paired tests of scores need every row, but {reason}.")


def keyed(table: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    keys = tally.how.keys
    table = table.rename(dict(zip(table.columns, keys, strict=False)))
    return table.cast({key: tally.cells.schema[key] for key in keys})


def _of_summary(request: Request, low: float = 0, high: float = 1) -> ScoreOptions:
    options = ScoreOptions.of(
        request.score_metrics,
        request.bins,
        per_class=request.has_class_scores,
        confidence=request.of_labels.confidence or request.change_level,
        weighted=request.weight is not None,
        weight_kind=request.weight_kind,
        is_binned=request.has_saved_scores,
    )
    options = options._replace(has_spreads=not options.per_class and request.cluster is None)
    if request.metrics is None and not are_probabilities(low, high):
        ranked = (x for x in options.outputs if x.metric.needs != "losses")
        options = options._replace(outputs=tuple(ranked))
    options = options.with_parts(len(request.scores))
    if request.positive is None:
        return options
    # A bare loss is then that class's own.
    return options._replace(parts={k: x for k, x in options.parts.items() if k.overall})


def asked_tables(request: Request, low: float = 0, high: float = 1) -> Asked:
    """The tables to make of scores from `low` to `high`. Probabilities have the most."""
    summary = _of_summary(request, low, high)
    if summary.per_class:
        each = (Output(x.metric) for x in summary.outputs if not x.metric.overall)
        asked = {"score_per_class": summary._replace(outputs=tuple(each))}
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
    is_listed = _is_among(per_class, named.labels) if named.labels else True
    totals = per_class.with_columns(**dict.fromkeys(ROW_COLUMNS, 0), hm_listed=is_listed).lazy()
    means = score_tables.averages(totals, keys, options, pl.col("hm_listed"))
    summary = means.drop(ROW_COLUMNS).collect()
    if "top_k_accuracy" in tables:
        summary = joined(summary, tables["top_k_accuracy"], keys)
    per_class = per_class.drop("support", "abstained", *(x.name for x in options.parts.values()))
    return ScoreTables([x.metric for x in options.outputs], summary, per_class)


def _with_positive(
    found: ScoreTables, options: ScoreOptions, keys: list[str], positive: Label | None
) -> ScoreTables:
    """A summary over classes also shows the positive class's own values, before top-k accuracy."""
    bare = [x.name for x in options.outputs if x.is_of_one_class]
    if found.per_class is None or positive is None or not bare:
        return found
    names = {f"{name}{end}" for name in bare for end in ("", "_se", "_low", "_high")}
    columns = pl.col([name for name in found.per_class.columns if name in names])
    own = aggregate(
        found.per_class.filter(_is_among(found.per_class, [positive])).lazy(), keys, columns.first()
    )
    summary, top = joined(found.summary, own.collect(), keys), r"^top_\d+_accuracy.*$"
    return found._replace(summary=summary.select(pl.exclude(top), top))


def _is_among(per_class: pl.DataFrame, labels: Sequence[Label]) -> pl.Series:
    return pl.Series([x in labels for x in per_class["label"]], dtype=pl.Boolean)


def _with_classes(roles: Roles, request: Request, named: Callable[[Label], Label]) -> Roles:
    if request.paired_scores:
        return roles
    return roles._replace(scores={named(label): x for label, x in roles.scores.items()})


def _as_cluster(text: pl.Series) -> pl.Series:
    return spelling.as_cluster(text, ()).cast(pl.String)


def _rows(source: Source, plan: Plan, values: Mapping[str, Value]) -> pl.LazyFrame:
    roles = plan.roles
    scores = score_roles(roles.scores)
    weight = {"weight": roles.weight} if roles.weight else {}
    return standard_rows(source.frame(plan.taken.scan), {**values, **scores, **weight})


def _read(
    source: Source,
    plan: Plan,
    request: Request,
    named: Callable[[Label], Label],
    rows: pl.LazyFrame,
    also: Callable[[pl.DataFrame], object] | None = None,
) -> ScoreReader:
    from hitmiss.frames.score_reader import Keeping, ScoreReader
    from hitmiss.ranking.histograms import Saving
    from hitmiss.ranking.scratch import Scratch

    roles = plan.roles
    is_paired, is_fetched = bool(request.paired_scores), source.home == "warehouse"
    scores = _with_classes(roles, request, named).scores
    scored = of_selection(
        Selection.of(rows, rows.collect_schema(), roles.keys),
        roles.truth.name,
        {label: field.name for label, field in scores.items()},
        roles.weight and roles.weight.name,
        per_class=request.has_class_scores,
        positive=named(needs_positive(request.positive)) if is_paired else None,
        listed=list(map(named, request.class_names or ())),
        may_lack_scores=request.is_for_counts,
    )
    options, keeping = _of_summary(request), None
    if is_paired:
        options.names()  # which refuses an average before a row is read
    if request.of_labels.confidence and (is_paired or is_fetched or not options.has_spreads):
        refusal = _refusal if is_paired or roles.cluster else None
        keeping = Keeping(roles.cluster is not None, request.top_k, refusal)
    is_alone = not (is_paired or (is_fetched and not _balanced(request)))
    asked, saving = asked_tables(request) if is_alone and plan.ranks else {}, None
    if is_alone and plan.most_bins:
        losses = saved_losses(len(scores), per_class=options.per_class)
        saving = Saving(plan.most_bins, losses, not options.per_class, "squares" in plan.weights)
    reader = ScoreReader(source.work.enter_context(Scratch()), scored, asked, keeping, saving)
    reader.read(also, in_memory=is_fetched or isinstance(source, InMemory))
    return reader
