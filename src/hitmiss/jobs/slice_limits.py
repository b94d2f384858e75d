"""How large a slice search may be."""

from __future__ import annotations

import math

from hitmiss.engines.limits import OverLimit
from hitmiss.stats.slice_search import Search

MOST_CROSSES, MOST_CELLS, MOST_SLICES = 5_000, 10_000_000, 1_000_000_000
_NARROWING = "Name fewer `features` (--features), or lower `depth` (--depth)"


def check_combinations(features: int, depth: int) -> None:
    if (crosses := sum(math.comb(features, size + 1) for size in range(depth))) > MOST_CROSSES:
        raise OverLimit(
            f"{features:,} features at depth {depth} make {crosses:,} combinations, and a search "
            f"takes up to {MOST_CROSSES:,}. {_NARROWING}."
        )


def check_size(search: Search, groups: int) -> None:
    slices, cells = search.slices * groups, search.cells * groups
    if slices > MOST_SLICES or cells > MOST_CELLS:
        fewer_groups = f", or use fewer groups than the {groups:,} found so far" * (groups > 1)
        raise OverLimit(
            f"This search would try {slices:,} slices on {cells:,} counts, or more, and one takes "
            f"up to {MOST_SLICES:,} on {MOST_CELLS:,}. {_NARROWING}{fewer_groups}."
        )
