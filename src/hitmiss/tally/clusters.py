"""How the rows of each cell are shared among clusters, such as users."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.metrics.arrays import Array
from hitmiss.tally import spelling
from hitmiss.tally.ranks import Ranks, added, by_sorting, ranked, ranked_rows, taken

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Clusters:
    """Entries that each add some `amounts` to one `cluster` and one `cell`. They may repeat.

    A cluster is a place among the `ids`, which are distinct and in order, with null last. A cell
    is a place in `cell_rows`, which has its row in a table of counts. So when that table is
    regrouped, the entries stay as they are.
    """

    ids: pl.Series
    cluster: Array
    cell: Array
    cell_rows: Array
    amounts: dict[str, Array]

    def units(self, cells: pl.DataFrame, keys: Sequence[str]) -> csr_array:
        """See `Tally.units`."""
        from scipy.sparse import csr_array

        unit, cell, size = self.cluster, _mapped(self.cell, self.cell_rows), len(self.ids)
        amount = self.amounts.get("weight", self.amounts["rows"])
        if cells["truth"].has_nulls():
            is_scored = cells["truth"].is_not_null().to_numpy()[cell]
            unit, cell, amount = unit[is_scored], cell[is_scored], amount[is_scored]
        if keys:
            groups, _ = _ranked(cells[list(keys)])
            (unit, size), _ = Ranks(unit, size).within(groups.at(cell)).packed()
        found = csr_array((amount, (unit, cell)), shape=(size, len(cells)))
        starts = np.append(found.indptr[:1], found.indptr[1:][np.diff(found.indptr) > 0])
        data = found.data.astype(np.float64, copy=False)
        return csr_array((data, found.indices, starts), shape=(len(starts) - 1, len(cells)))

    def count(self, cells: pl.DataFrame) -> int:
        """Of those with a scored row."""
        is_scored = cells["truth"].is_not_null().to_numpy()[self.cell_rows]
        is_used = np.zeros(len(self.ids), bool)
        is_used[self.cluster if is_scored.all() else self.cluster[is_scored[self.cell]]] = True
        return int(np.count_nonzero(is_used))

    def table(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A row for each cluster of each of these `cells`, in order."""
        order, _ = _ranked(cells)
        of_cells = Ranks(order.places[self.cell_rows][self.cell], order.size)
        entries, examples = Ranks(self.cluster, len(self.ids)).within(of_cells).packed()
        named = cells[self.cell_rows[self.cell[examples]]]
        sums = {name: pl.Series(added(x, *entries)) for name, x in self.amounts.items()}
        table = named.with_columns(cluster=taken(self.ids, self.cluster[examples]), **sums)
        weights, is_scored = sums.keys() - {"rows"}, pl.col("truth").is_not_null()
        return table.with_columns(pl.when(is_scored).then(x).otherwise(0) for x in weights)

    def with_cells_summed(
        self, cells: pl.DataFrame, names: Sequence[str]
    ) -> tuple[pl.DataFrame, Clusters]:
        """`cells` with each combination of the `names` once, and these clusters for that table."""
        summed, places = _summed(cells, names)
        return summed, replace(self, cell_rows=places[self.cell_rows])

    def with_amounts(self, names: Iterable[str]) -> Clusters:
        return replace(self, amounts={name: self.amounts[name] for name in names})

    def with_ids(self, ids: pl.Series) -> Clusters:
        """Under other names, some of which may be the same."""
        ids, places = _distinct(
            ids, by_sorting if ids.dtype == pl.String and ids.count() else ranked
        )
        return replace(self, ids=ids, cluster=_mapped(self.cluster, places))

    def read_as_text(self, nulls: Sequence[str]) -> Clusters:
        """With ids read as those of a text file: 7.0 is 7, and 007 is not."""
        if self.ids.dtype != pl.String:
            return self
        return self.with_ids(spelling.as_cluster(self.ids, nulls))

    def check_known(self, cells: pl.DataFrame, name: str) -> None:
        """Refuse a scored row that has no cluster."""
        if self.ids.has_nulls():
            nameless = self.cell_rows[self.cell[self.cluster == len(self.ids) - 1]]
            if taken(cells["truth"], nameless).count():
                raise HitmissError(
                    f'Column "{name}" is missing on a row that has a truth, but each such row '
                    "needs its cluster. Fill it in, or leave those rows out with `where`."
                )


def split(counts: pl.DataFrame, names: Sequence[str]) -> tuple[pl.DataFrame, Clusters]:
    """Counts by `names` and "cluster", as counts by `names` alone and their clusters."""
    ids, cluster = _distinct(counts["cluster"])
    cells, cell = _summed(counts.drop("cluster"), names)
    amounts = {x: _amounts(counts[x]) for x in cells.columns if x not in names}
    return cells, Clusters(ids, cluster, cell, np.arange(len(cells)), amounts)


def stacked(
    parts: Sequence[Clusters], sizes: Sequence[int], dtype: pl.DataType, *, from_text: bool
) -> Clusters:
    """The clusters of tables of these `sizes`, once those are stacked. Ids get the type `dtype`."""

    def joined(places: Iterable[Array], lengths: Iterable[int]) -> Array:
        starts = np.cumsum([0, *lengths])
        return np.concatenate([x + start for x, start in zip(places, starts, strict=False)])

    ids = pl.concat(part.ids.cast(dtype) for part in parts)
    if from_text and dtype == pl.String:
        ids = (
            spelling.as_cluster(ids, ()) if spelling.has_gaps(ids) else spelling.without_point(ids)
        )
    return Clusters(
        ids,
        joined((x.cluster for x in parts), (len(x.ids) for x in parts)),
        joined((x.cell for x in parts), (len(x.cell_rows) for x in parts)),
        joined((x.cell_rows for x in parts), sizes),
        {name: np.concatenate([x.amounts[name] for x in parts]) for name in parts[0].amounts},
    ).with_ids(ids)


def _mapped(places: Array, to: Array) -> Array:
    return places if np.array_equal(to, np.arange(len(to))) else to.astype(np.int32)[places]


def _ranked(table: pl.DataFrame) -> tuple[Ranks, Array]:
    return ranked_rows(table.get_columns(), len(table))


def _distinct(
    ids: pl.Series, rank: Callable[[pl.Series], Ranks] = ranked
) -> tuple[pl.Series, Array]:
    """The ids in order, and each one's place among them. NaN is missing."""
    ids = ids.fill_nan(None) if ids.dtype.is_float() else ids
    ranks, examples = rank(ids).packed()
    return taken(ids, examples), ranks.places.astype(np.int32)


def _summed(counts: pl.DataFrame, names: Sequence[str]) -> tuple[pl.DataFrame, Array]:
    """A row for each combination of the `names`, in order, and the one that each row went to."""
    ranks, examples = _ranked(counts[list(names)])
    sums = {
        x: pl.Series(added(_amounts(counts[x]), *ranks)) for x in counts.columns if x not in names
    }
    return counts[list(names)][examples].with_columns(**sums), ranks.places.astype(np.int32)


def _amounts(column: pl.Series) -> Array:
    """A sum of weights that is null becomes NaN, which the rules refuse."""
    return column.cast(pl.Int64 if column.name == "rows" else pl.Float64).to_numpy()
