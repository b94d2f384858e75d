"""What will be done for a request: which engine counts, and which parts of a tally are kept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

import polars as pl

from hitmiss.fields import ArgMax, Passes, Roles, Scan, Value
from hitmiss.frames.counting import Weights
from hitmiss.tally.cells import most_pairs_in

if TYPE_CHECKING:
    from hitmiss.tally.arrays import Codes
    from hitmiss.tally.clusters import Clusters

EngineName = Literal["native", "polars", "sql"]
# Where scores are put in order. A second read is for labels whose meaning only the counts can tell.
Ranking = Literal[
    "as the rows are counted", "in a second read", "in the warehouse", "by the query that counts"
]


class CodedCounts(NamedTuple):
    """Raw counts of pairs, and what an engine has worked out beside them.

    `by_bin` has the same counts for each bin of the score.
    """

    cells: pl.DataFrame
    codes: Codes | None = None
    clusters: Clusters | None = None
    by_bin: pl.DataFrame | None = None

    @classmethod
    def of(cls, counts: RawCounts) -> CodedCounts:
        return counts if isinstance(counts, CodedCounts) else cls(counts)


RawCounts = pl.DataFrame | CodedCounts


class Route(NamedTuple):
    """An engine, and why it was chosen.

    It counts `pairs`, `classes`, or `either`: pairs for as long as they may be few enough to keep.
    """

    engine: EngineName
    reason: str
    layout: Literal["pairs", "classes", "either"]
    scan: Scan


class Plan(NamedTuple):
    """Decided once, from the request and the source's metadata. It prints as `--explain` does.

    The `fallback` runs only if the first `route` declines. Pairs are kept up to `most_pairs`, or
    all if it is None. After the run, `counted_by` says which route did the work.
    """

    source: str
    roles: Roles
    route: Route
    fallback: Route | None
    most_pairs: int | None
    max_distinct: int
    ranking: Ranking | None
    dialect: str
    # The sums to make beside that of the rows.
    weights: Weights
    # Whether the prediction's threshold is to be each group's best. Until then every score passes.
    chooses_threshold: bool = False
    # Whether the scores are measured, and not only kept in histograms.
    ranks: bool = False
    # How many bins the histograms of the scores may fill, if the tally keeps any.
    most_bins: int = 0
    counted_by: Route | None = None

    @property
    def taken(self) -> Route:
        """The route that counted or, before the run, the one that will try first."""
        return self.counted_by or self.route

    @property
    def engine(self) -> EngineName:
        return self.taken.engine

    def drops_pairs(self, cells: pl.DataFrame) -> bool:
        """Whether these checked counts are of more pairs than are kept."""
        route, most = self.taken, self.most_pairs
        is_settled = route.engine == "native" and route.layout == "either"  # as it counted
        if most is None or is_settled or "label" in cells or cells["rows"].sum() <= most:
            return False
        whole = len(cells) - cells["truth"].null_count() - cells["prediction"].null_count()
        return whole > most or most_pairs_in(cells, self.roles.keys) > most

    def __repr__(self) -> str:
        fallback = self.fallback
        lines = {
            "source": self.source,
            "columns": columns_of(self.roles, is_chosen=self.chooses_threshold),
            "filter": self.route.scan.where,
            "engine": self._shown(self.taken),
            "declined": self.counted_by
            and self.counted_by is fallback
            and self._named(self.route.engine),
            "fallback": fallback and not self.counted_by and self._shown(fallback),
            "tally": self._kept(),
            "scores": self.ranking and f"{'ranked' if self.ranks else 'binned'} {self.ranking}",
        }
        return as_lines(lines)

    def _kept(self) -> str:
        if self.most_pairs is None:
            return "pair counts" + ", for each cluster" * bool(self.roles.cluster)
        pairs = f", and pair counts if there can be no more than {self.most_pairs:,}"
        return "class counts" + pairs * bool(self.most_pairs)

    def _shown(self, route: Route) -> str:
        return f"{self._named(route.engine)}: {route.reason}"

    def _named(self, engine: EngineName) -> str:
        return f"sql ({self.dialect})" if engine == "sql" else engine


class Merge(NamedTuple):
    """The plan for saved counts, which need no engine."""

    source: str
    engine: str = "none"

    def __repr__(self) -> str:
        return (
            f"source   {self.source}\nengine   {self.engine}: counts are merged, and no row is read"
        )


def as_lines(lines: Mapping[str, object]) -> str:
    return "\n".join(f"{name:9}{text}" for name, text in lines.items() if text)


def columns_of(roles: Roles, *, is_chosen: bool = False) -> str:
    columns = {"truth": roles.truth, **roles.predictions, "weight": roles.weight}
    columns["cluster"] = roles.cluster
    parts = [f"{role} {_described(x, is_chosen=is_chosen)}" for role, x in columns.items() if x]
    return "; ".join(parts + [f"by {', '.join(x.name for x in roles.by)}"] * bool(roles.by))


def _described(value: Value, *, is_chosen: bool) -> str:
    if isinstance(value, ArgMax):
        return f"the highest of {len(value.scores):,} scores"
    if isinstance(value, Passes):
        return f"{value.name} >= " + ("its best threshold" if is_chosen else f"{value.threshold:g}")
    return value.name
