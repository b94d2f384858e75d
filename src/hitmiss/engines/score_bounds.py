"""The intervals and paired tests of scores, as tables that start with the groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from hitmiss.frames.ops import joined
from hitmiss.frames.score_reader import ScoreReader
from hitmiss.metrics import METRICS, Metric, needing
from hitmiss.metrics.arrays import Array
from hitmiss.metrics.delong import AUC, AUC_INTERVAL
from hitmiss.metrics.outputs import every_output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import Label
from hitmiss.ranking import spreads
from hitmiss.ranking.influence import Spread
from hitmiss.ranking.row_influence import RowSample
from hitmiss.score_options import ScoreOptions
from hitmiss.stats import score_bounds
from hitmiss.stats.needs import LEAST_CLUSTERS

# A column that says where a group has too few clusters, which the result has its own note for.
_FEW_CLUSTERS = "few clusters"


@np.errstate(all="ignore")
def from_sums(reader: ScoreReader, options: ScoreOptions) -> pl.DataFrame:
    """The bounds of one score column, but for the AUC's, which its summary has."""
    metrics = {x.name: x for x in options.spread_metrics}
    return reader.by_group(_bounds(metrics, reader.spreads(), options, clustered=False))


@np.errstate(all="ignore")
def from_rows(
    reader: ScoreReader, options: ScoreOptions, labels: Sequence[Label] | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The bounds of each class that has a score column, and those of averages over `labels`."""
    sample = reader.sample(sampled=options.sampled)
    averages = [x for x in options.averages() if options.per_class and x.metric in options.bounded]
    is_listed = [not labels or x in labels for x in reader.classes]
    of_lanes, of_groups = spreads.of_classes(sample, options.bounded, averages, is_listed)
    clustered = sample.cluster is not None
    lanes = _bounds({x.name: x for x in options.bounded}, of_lanes, options, clustered=clustered)
    groups = _bounds({x.name: x.metric for x in averages}, of_groups, options, clustered=clustered)
    for whole, part in options.parts.items():
        if whole.needs == "losses":
            spread = spreads.of_loss_parts(sample, part, of_lanes[whole.name], len(is_listed))
            # A row that is wrong is so about two classes.
            twice = whole._replace(range=(whole.range[0], 2 * whole.range[1]))
            metric = {whole.name: twice if len(is_listed) > 2 else whole}
            groups |= _bounds(metric, {whole.name: spread}, options, clustered=clustered)
    if options.k and options.confidence:
        hits = spreads.of_hits(sample)
        ends = score_bounds.of_hits(hits, options.confidence, is_plain=sample.is_plain)
        groups |= _named(f"top_{options.k}_accuracy", *ends)
    lanes = _if_enough_clusters(lanes, sample, len(is_listed))
    return reader.by_class(lanes), reader.by_group(_if_enough_clusters(groups, sample))


@np.errstate(all="ignore")
def compared(reader: ScoreReader, options: ScoreOptions) -> tuple[pl.DataFrame, list[str]]:
    """A row for each metric and group, and the notes."""
    assert options.confidence
    sample, tables, lacking = reader.sample(sampled=options.sampled), [], []
    found = spreads.of_pair(sample, options.metrics)
    for metric in options.metrics:
        columns = score_bounds.compared(
            metric, found[metric.name], options.confidence, is_plain=sample.is_plain
        )
        tests = {name: columns[name] for name in ("difference_low", "difference_high", "p_value")}
        table = reader.by_group(columns | _if_enough_clusters(tests, sample))
        lacking += [metric.name] * _lacks(table, "difference", metric)
        named = pl.lit(metric.name).alias("metric")
        tables.append(table.select(pl.exclude(*columns, _FEW_CLUSTERS), named, *columns))
    return pl.concat(tables), _too_few(lacking)


class Bounds:
    """Puts bounds beside their metrics, and notes why some are null unless it has a `reason`."""

    def __init__(self, options: ScoreOptions, keys: list[str], reason: list[str]) -> None:
        self._keys, self._reason, self._lacking = keys, reason, list[str]()
        self._unbounded = needing(options.parts, "balanced")
        shown = every_output([*options.bounded, *self._unbounded])
        self._metrics = {x.name: x.metric for x in shown}
        self._metrics[f"top_{options.k}_accuracy"] = METRICS["accuracy"]

    @property
    def notes(self) -> list[str]:
        unbounded = (f"{x.name} has no interval, so its bounds are null." for x in self._unbounded)
        return [*(self._reason or _too_few(self._lacking)), *unbounded]

    def added(self, table: pl.DataFrame, bounds: pl.DataFrame | None) -> pl.DataFrame:
        """The AUC's interval in `table` stands, unless there are clusters."""
        names = [name for name in table.columns if name not in AUC_INTERVAL]
        if bounds is not None:
            on = [*self._keys, *{"label"}.intersection(names)]
            bounds = bounds.drop({"label"}.difference(on), strict=False)
            if _FEW_CLUSTERS in bounds:
                table = table[names]
            fresh = bounds.drop(set(table.columns).difference(on), strict=False)
            table = joined(table, fresh, on) if fresh.width and len(table) else table
        columns = []
        for name in names:
            columns.append(value := pl.col(name))
            if metric := self._metrics.get(name):
                ends = AUC_INTERVAL if name == AUC else [f"{name}_{x}" for x in BOUNDS]
                nulls = {x: pl.lit(None, pl.Float64) for x in ends if x not in table}
                table = table.with_columns(**nulls)
                *error, low, high = map(pl.col, ends)
                columns += [*error, low.clip(upper_bound=value), high.clip(lower_bound=value)]
                self._lacking += [metric.name] * (
                    _lacks(table, name, metric) and metric not in self._unbounded
                )
        return table.select(columns)


def _lacks(table: pl.DataFrame, name: str, metric: Metric) -> bool:
    """Whether a bound is null for want of rows. A loss is also null if a row has no score."""
    lacks = table[f"{name}_low"].is_null()
    lacks &= table[name].is_not_null() | (metric.needs == "ranking")
    return (lacks & ~table[_FEW_CLUSTERS] if _FEW_CLUSTERS in table else lacks).any()


def _too_few(names: Sequence[str]) -> list[str]:
    note = (
        f"Some bounds of {', '.join(dict.fromkeys(names))} are null, for want of rows. A ranking "
        "needs two positive and two negative rows, or clusters, and an average needs that in two "
        "thirds of its classes. A loss needs two rows."
    )
    return [note] if names else []


def _bounds(
    metrics: Mapping[str, Metric],
    found: Mapping[str, Spread],
    options: ScoreOptions,
    *,
    clustered: bool,
) -> dict[str, Array]:
    assert options.confidence
    columns = {f"{AUC}_se": np.sqrt(found[AUC].variance)} if AUC in metrics else {}
    for name, metric in metrics.items():
        ends = score_bounds.bounds(metric, found[name], options.confidence, clustered=clustered)
        columns |= _named(name, *ends)
    return columns


def _named(name: str, low: Array, high: Array) -> dict[str, Array]:
    return {f"{name}_low": low, f"{name}_high": high}


def _if_enough_clusters(
    columns: dict[str, Array], sample: RowSample, lanes_each: int = 1
) -> dict[str, Array]:
    if sample.clusters is None:
        return columns
    are_few = (sample.clusters < LEAST_CLUSTERS).repeat(lanes_each)
    return {k: np.where(are_few, np.nan, x) for k, x in columns.items()} | {_FEW_CLUSTERS: are_few}
