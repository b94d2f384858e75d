"""Refusing an id column passed as a label or a group, before it fills the memory."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from hitmiss.engines.plan import CodedCounts, Plan, RawCounts
from hitmiss.errors import HitmissError
from hitmiss.fields import quoted

# The most combinations of group, truth and prediction that are ever brought into memory,
# and the most that are kept when nothing needs them.
MAX_PAIRS = 20_000_000
FEW_PAIRS = 5_000_000
# The most combinations of those and a cluster.
MAX_CLUSTERED = 200_000_000
_FIRST_PROBE = 1 << 14


class OverLimit(HitmissError):
    """The input as a whole is too varied; no one file is to blame."""


def probe(distinct: Callable[[int], pl.DataFrame], plan: Plan) -> dict[str, int]:
    """Look at ever more of the first rows, for as long as new values keep turning up.

    `distinct` gives the number of values of each counted column in that many rows.
    """
    rows, before = _FIRST_PROBE, 0
    while True:
        found = distinct(rows).row(0, named=True)
        _refuse(found, plan)
        most = max(found.values())
        if most <= rows // 128 or most < 2 * before:
            return found
        rows, before = rows * 4, most


def most_counts(plan: Plan) -> int:
    return MAX_CLUSTERED if plan.roles.cluster else MAX_PAIRS


def check(counts: RawCounts, plan: Plan) -> None:
    cells, codes, *_ = CodedCounts.of(counts)
    if (max(map(len, codes.values.values())) if codes else len(cells)) > plan.max_distinct:
        names = (name for name in (*plan.roles.cell, "label") if name in cells)
        _refuse({name: cells[name].n_unique() for name in names}, plan)
    if "label" not in cells:
        check_size(len(cells), plan)


def check_size(combinations: int, plan: Plan) -> None:
    if combinations <= most_counts(plan):
        return
    if plan.roles.cluster:
        raise OverLimit(
            f"There are more than {MAX_CLUSTERED:,} combinations of cluster, group, truth and "
            f"prediction. Take a sample of the values of {quoted(plan.roles.cluster)}."
        )
    raise OverLimit(
        f"There are more than {MAX_PAIRS:,} combinations of group, truth and prediction. Group "
        "by fewer columns or, for Parquet, leave out intervals and the matrix (--no-matrix)."
    )


def too_many_bins(plan: Plan) -> OverLimit:
    return OverLimit(
        f"Over all groups, the scores fill more than {plan.most_bins:,} bins. Group by fewer "
        "columns, or count without the scores' histograms (--no-histogram)."
    )


def _refuse(found: dict[str, int], plan: Plan) -> None:
    roles, limit = plan.roles, plan.max_distinct
    for role, distinct in found.items():
        if distinct > limit:
            labels = [roles.truth, *roles.predictions.values()]
            names = " or ".join(map(quoted, labels if role == "label" else [roles.counted[role]]))
            raise OverLimit(
                f"Column {names} has more than {limit:,} distinct values, so it looks like an id "
                "or a score, not a class or a group. If it is one, raise --max-distinct."
            )
