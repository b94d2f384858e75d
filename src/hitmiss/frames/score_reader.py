"""One read of the rows, a batch at a time, for all the tables of scores that are wanted."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import polars as pl

from hitmiss.errors import HitmissError, not_probabilities
from hitmiss.frames.group_numbers import GroupNumbers
from hitmiss.frames.guards import plain_errors
from hitmiss.frames.morsels import WIDE, morsels_of
from hitmiss.frames.predictions import is_in_top, score_at
from hitmiss.frames.score_rows import ScoreRows
from hitmiss.frames.score_tables import finished, schema_of
from hitmiss.metrics import needing
from hitmiss.metrics.arrays import Array
from hitmiss.ranking import runs
from hitmiss.ranking.balanced import Balanced
from hitmiss.ranking.histograms import Binned, Saving
from hitmiss.ranking.influence import Spread
from hitmiss.ranking.kept import KeptRows, too_many
from hitmiss.ranking.row_influence import RowSample
from hitmiss.ranking.rows import Rows, lanes_of
from hitmiss.ranking.scratch import Scratch
from hitmiss.ranking.sorter import Sorter
from hitmiss.ranking.steps import narrowed
from hitmiss.ranking.tables import Columns, Tables
from hitmiss.ranking.threads import Workers
from hitmiss.score_options import Asked, are_probabilities

# How far from 1 a row's probabilities may add up, if they were written with few decimals.
_ROUNDING = 0.02


class Keeping(NamedTuple):
    """How to keep rows. Too many raise the `refusal` of that reason, if there is one."""

    has_clusters: bool
    top_k: int | None
    refusal: Callable[[str], HitmissError] | None


class ScoreReader:
    """Lanes run through the classes of the first group, then those of the next.

    It sorts the scores if a table is `asked` for, and keeps the rows whole if it is `keeping` them.
    If it is `saving`, it makes their `histograms`. `are_whole` says whether each row's scores of
    the classes have added up to 1.
    """

    def __init__(
        self,
        scratch: Scratch,
        source: ScoreRows,
        asked: Asked,
        keeping: Keeping | None = None,
        saving: Saving | None = None,
    ) -> None:
        for verb, options in asked.items():
            schema_of(source, verb, options)  # which refuses bad names before a row is read
        self._source, self._groups = source, GroupNumbers(source.keys)
        precision = str(source.dtype).lower()
        self._sorter = Sorter(scratch, asked, precision, saving, weighted=source.weighted)
        self._top_k = asked["top_k_accuracy"].k if "top_k_accuracy" in asked else None
        self._sorts, self._keeping, self.kept = bool(asked or saving), keeping, KeptRows(scratch)
        self._clusters, self.classes = None, source.classes.to_list()
        balanced = [x for options in asked.values() for x in needing(options.metrics, "balanced")]
        self._balanced, self.are_whole = Balanced(scratch, balanced, len(self.classes)), True
        if keeping:
            self._top_k = keeping.top_k
        if keeping and keeping.has_clusters:
            cluster = source.rows.collect_schema()["cluster"]
            self._clusters = GroupNumbers(pl.Schema({**source.keys, "cluster": cluster}))

    @property
    def extent(self) -> tuple[float, float]:
        """The lowest and highest score of the labelled rows."""
        low, high = self._sorter.low, self._sorter.high
        return (low, high) if low <= high else (0, 0)

    def read(self, also: Callable[[pl.DataFrame], object] | None, *, in_memory: bool) -> None:
        """`also` sees each batch, with all its columns. Rows `in_memory` need not be streamed."""
        source, rows = self._source, self._source.rows
        if self._top_k:
            scores = [pl.col(name).fill_nan(None) for name in source.scores]
            rows = rows.with_columns(own=score_at(place := pl.col("place"), scores))
            rows = rows.with_columns(hit=is_in_top(pl.col("own"), place, scores, self._top_k))
        size = max(runs.RUN_STEPS // len(source.scores), 1)
        latest: list[pl.DataFrame] = []

        def prepared() -> Rows | None:
            if also:
                also(latest[0])
            return self._rows(latest.pop(0))

        def take(batch: pl.DataFrame) -> None:
            if latest:
                workers.give(prepared())
            latest.append(batch)

        with plain_errors(), Workers(self._sort) as workers:
            if in_memory:
                for batch in rows.collect(engine="in-memory").iter_slices(size):
                    take(batch)
            else:  # inside a function that Polars calls, `collect_batches` would wait for ever
                with morsels_of(size) if len(source.scores) >= WIDE else nullcontext():
                    rows.sink_batches(take, chunk_size=size, maintain_order=False)
            if latest:
                workers.finish(prepared())

    def tables(self, asked: Asked) -> dict[str, pl.DataFrame]:
        """Those that were read for, or fewer. If every score was kept, a grid may differ too."""
        losses = (x for options in asked.values() for x in needing(options.metrics, "losses"))
        if "calibration" in asked or any(losses):
            self.check_probabilities()
        self._tables = tables = Tables(self._sorter, asked, len(self._groups) * len(self.classes))
        ranks, found = self._groups.ranks(), {}
        for verb, options in asked.items():
            columns = tables.of(verb)
            if options.parts:
                columns |= self._balanced.of_lanes(columns["support"])
            found[verb] = finished(self._keyed(columns, ranks), self._source, verb, options)
        return found

    def histograms(self) -> tuple[pl.DataFrame, Binned] | None:
        """With the keys of their groups."""
        binned = self._sorter.histograms(len(self._groups) * len(self.classes))
        return binned and (self._groups.groups, binned)

    def with_rows(self) -> ScoreReader | str:
        return too_many() if self.kept.is_full else self

    def check_probabilities(self) -> None:
        if not are_probabilities(*self.extent):
            raise HitmissError(not_probabilities(self._source.name))

    def spreads(self) -> dict[str, Spread]:
        """Those of the summary among the last `tables`."""
        return self._tables.spreads()

    def sample(self, *, sampled: bool) -> RowSample:
        return RowSample(self.kept, len(self._groups), sampled=sampled)

    def by_group(self, columns: Columns) -> pl.DataFrame:
        """The groups' keys, and columns that have a value for each group."""
        return pl.DataFrame([*self._groups.groups, *_series(columns).values()])

    def by_class(self, columns: Columns) -> pl.DataFrame:
        """The same with a `label`, for columns that have a value for each lane."""
        lanes = {"lane": np.arange(len(self._groups) * len(self.classes))}
        return pl.DataFrame(self._keyed(lanes | columns, self._groups.ranks(), has_labels=True))

    def _sort(self, rows: Rows | None) -> None:
        if rows:
            self._sorter.add(rows)

    def _rows(self, batch: pl.DataFrame) -> Rows | None:
        """The labelled rows, once for each class. The others are only counted."""
        if self._source.checks:
            batch.select(pl.all_horizontal(self._source.checks))
        group, names = self._groups.of(batch), self._source.scores
        if batch["label"].has_nulls():
            is_labelled = batch["label"].is_not_null()
            lanes = lanes_of(group[~is_labelled.to_numpy()], len(names))
            self._sorter.add_totals(lanes, unlabelled=None)
            batch, group = batch.filter(is_labelled), group[is_labelled.to_numpy()]
        place = batch["place"].to_numpy()
        weight = batch["weight"].to_numpy() if self._source.weighted else None
        if self._keeping:
            self._keep(batch, self._keeping, group=group, place=narrowed(place), weight=weight)
        if not self._sorts or batch.is_empty():
            return None
        if self._top_k:
            hits = batch["hit"].to_numpy() * (1.0 if weight is None else weight)
            self._sorter.add_totals(group * np.int64(len(names)), hits=hits)
        if len(names) == 1:
            score = batch[names[0]].to_numpy()
        else:
            table = batch[names].to_numpy(order="fortran")
            self.are_whole &= not (abs(table.sum(1, np.float64) - 1) > _ROUNDING).any()
            score = table.ravel("F")
        self._balanced.add(group, place, score, weight)
        return Rows.of_classes(group, place, score, weight, self._sorter.sampled)

    def _keep(self, batch: pl.DataFrame, how: Keeping, **columns: Array | None) -> None:
        if self.kept.is_full or batch.is_empty():
            return
        scores = {name: batch[name].to_numpy() for name in self._source.scores}
        for x in () if self._sorts else scores.values():
            self._sorter.widen(
                np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)
            )
        columns["hit"] = batch["hit"].to_numpy() if self._top_k else None
        columns["cluster"] = None if self._clusters is None else self._clusters.of(batch)
        self.kept.add(len(batch), **columns, **scores)
        if self.kept.is_full and how.refusal:
            raise how.refusal(too_many())

    def _keyed(
        self, columns: Columns, ranks: Array, *, has_labels: bool = False
    ) -> dict[str, pl.Series]:
        """In the order of the groups, with their keys and maybe a `label` in place of the lane."""
        classes = self._source.classes
        rank = ranks[columns["lane"] // np.int32(len(classes))]
        if (rank[1:] < rank[:-1]).any():
            order = rank.argsort(kind="stable")
            columns = {name: x[order] for name, x in columns.items()}
        group, place = np.divmod(columns.pop("lane"), np.int32(len(classes)))
        keys = {x.name: x.gather(group) for x in self._groups.groups}
        label = {"label": classes.gather(place)} if has_labels or "support" in columns else {}
        return keys | label | _series(columns)


def _series(columns: Columns) -> dict[str, pl.Series]:
    return {name: pl.Series(name, x, nan_to_null=True) for name, x in columns.items()}
