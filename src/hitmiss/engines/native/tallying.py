"""What the native engine does with each batch, and with all its threads' counts at the end."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from hitmiss.engines import limits
from hitmiss.engines.native.codebooks import Codebook, Coded
from hitmiss.engines.native.dense import DenseCounts
from hitmiss.engines.native.ids import Ids
from hitmiss.engines.native.sparse import Keyed, SparseCounts
from hitmiss.engines.plan import Plan
from hitmiss.sources.batches import Batch
from hitmiss.sources.buffers import Floats, Ints, pooled, validity, values_of
from hitmiss.sources.source import Declined
from hitmiss.tally.clusters import Clusters
from hitmiss.tally.ranks import added, packed_together

# Beyond this many cells, sorting the mistakes is quicker.
_MOST_DENSE = 1 << 20


class Entries(NamedTuple):
    """The cells that are not empty, in a layout of `frames.counting`, with codes for values."""

    places: dict[str, Ints]
    sums: dict[str, NDArray[Any]]
    clusters: Clusters | None = None


class _Counts:
    """A batch is added by a thread whose `turn` it is."""

    def __init__(self, plan: Plan, turn: threading.Semaphore) -> None:
        self._plan, self._turn = plan, turn
        self.books = [Codebook(of_labels=False) for _ in plan.roles.by]
        self.books += [Codebook(of_labels=True)] * (1 + len(plan.roles.predictions))

    def _coded(self, batch: Batch) -> list[Coded]:
        return [book.code(x) for book, x in zip(self.books, batch, strict=False)]

    def _weights(self, batch: Batch) -> list[Floats]:
        if not self._plan.weights:
            return []
        weights = _as_weights(batch[-1])
        if "squares" not in self._plan.weights:
            return [weights]
        return [weights, np.square(weights, out=pooled(len(weights), np.float64))]

    def _of_pairs(self, places: Sequence[Ints], sums: Sequence[NDArray[Any]]) -> Entries:
        return Entries(
            dict(zip(self._plan.roles.cell, places, strict=True)),
            dict(zip(("rows", *self._plan.weights), sums, strict=True)),
        )


class ByCell(_Counts):
    """Each thread counts in a dense array. If there may be more than `most_pairs`, it is by class.

    Where all pairs are kept and they outgrow the array, it takes only the rows on which the truth
    and every prediction agree. With a useful model those are most, and the others are sorted.
    """

    def __init__(self, plan: Plan, turn: threading.Semaphore, most_pairs: int | None) -> None:
        super().__init__(plan, turn)
        self._most, self._truth = most_pairs, len(plan.roles.by)
        self._dense: list[DenseCounts] = []
        self._agreed: list[DenseCounts] = []
        self._others = SparseCounts(self.books, partial(limits.check_size, plan=plan))

    def adder(self) -> Callable[[Batch], None]:
        """For one thread."""
        self._dense.append(dense := DenseCounts(self.books, self._plan.weights, self._most))
        self._agreed.append(
            agreed := DenseCounts(self.books[: self._truth + 1], self._plan.weights)
        )

        def add(batch: Batch) -> None:
            weights = self._weights(batch)
            with self._turn:
                columns = self._coded(batch)
                try:
                    if not self._is_outgrown():
                        return dense.add(columns, weights)
                except Declined:
                    if not self._is_outgrown():  # another thread may have added codes meanwhile
                        raise
                return self._add_apart(agreed, [x.row_codes() for x in columns], weights)

        return add

    def entries(self) -> Entries:
        total, *others = self._dense
        if self._is_outgrown():
            return self._sorted_entries()
        for other in others:
            total.absorb(other)
        total.fold_if_many()
        if total.is_by_class:
            places, sums = total.classes()
            return Entries(dict(zip([*self._plan.roles.keys, "label"], places, strict=True)), sums)
        return self._of_pairs(*total.cells())

    def _is_outgrown(self) -> bool:
        return self._most is None and math.prod(x.size for x in self.books) > _MOST_DENSE

    def _add_apart(self, agreed: DenseCounts, codes: list[Ints], weights: list[Floats]) -> None:
        """In the `agreed` array, the rows that are sorted fall to the null class."""
        groups, (truth, *predictions) = codes[: self._truth], codes[self._truth :]
        agrees = truth != 0
        for prediction in predictions:
            agrees &= truth == prediction
        agreed.add_codes([*groups, truth * agrees.view(np.uint8)], weights)
        self._others.add(codes, weights, ~pl.Series(agrees))

    def _sorted_entries(self) -> Entries:
        for dense in self._dense:
            self._others.add_counts(*dense.cells())
        for agreed in self._agreed:
            places, sums = agreed.cells()
            places += places[-1:] * len(self._plan.roles.predictions)
            kept = places[-1].nonzero()
            self._others.add_counts([x[kept] for x in places], [x[kept] for x in sums])
        counts = self._others.counts()
        return self._of_pairs(counts.codes(), counts.amounts)


class ByCluster(_Counts):
    """Every row is sorted, by its cluster and then its cell."""

    def __init__(self, plan: Plan, turn: threading.Semaphore) -> None:
        super().__init__(plan, turn)
        self._ids = Ids()
        self._counts = SparseCounts([self._ids, *self.books], partial(limits.check_size, plan=plan))

    def adder(self) -> Callable[[Batch], None]:
        return self._add

    def entries(self) -> Entries:
        keys, (id_bits, *bits), amounts = self._counts.counts()
        cluster, cell = Keyed(keys, (id_bits, sum(bits)), []).codes()
        is_new = np.ones(len(keys), bool)
        np.not_equal(cluster[1:], cluster[:-1], out=is_new[1:])
        ids, is_new[0] = self._ids.values(cluster[is_new]), False
        cluster = np.cumsum(is_new, dtype=np.int32, out=pooled(len(keys), np.int32))
        used, [cell] = packed_together([cell], 1 << sum(bits), np.int32)
        places = Keyed(used, tuple(bits), []).codes()
        found = self._of_pairs(places, [added(x, cell, len(used)) for x in amounts])
        shares = dict(zip(found.sums, amounts, strict=True))
        return found._replace(clusters=Clusters(ids, cluster, cell, np.arange(len(used)), shares))

    def _add(self, batch: Batch) -> None:
        cluster, weights = self._ids.code(batch[len(self.books)]), self._weights(batch)
        with self._turn:
            codes = [x.row_codes() for x in self._coded(batch)]
            self._counts.add([cluster, *codes], weights)


def _as_weights(array: pa.Array) -> Floats:
    """As `frames.labels.as_weight`: a bad weight becomes NaN."""
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    weights = values_of(array, np.float64)
    if not weights.min() >= 0:  # the least of NaN and anything is NaN
        weights = np.where(weights >= 0, weights, np.nan)
    return weights if (valid := validity(array)) is None else np.where(valid, weights, np.nan)
