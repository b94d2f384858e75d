"""The AUC's standard error and bounds, as sums over the steps, then stages that name results."""

from __future__ import annotations

from hitmiss.metrics.algebra import Step
from hitmiss.metrics.delong import AUC, Estimate, Placements, delong, placements
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.ops import OPS, Sql
from hitmiss.sql.stages import Stages

ERROR = Sql(f"{AUC}_error")
# A step's sums of squared weights, and the rows that each takes.
SQUARES = {"positive_squares": "actual = 1", "negative_squares": "actual = 0"}
_SUMS = [
    Placements(*(Sql(f"{side}_{x}_sum") for x in Placements._fields))
    for side in ("positive", "negative")
]


def sums(d: Dialect, *, squares: bool) -> dict[str, str]:
    """Aggregates of the ranked steps, which with `squares` also have `SQUARES`."""
    step = Step(*map(Sql, Step._fields))
    of_positives, of_negatives = map(Sql, SQUARES) if squares else step[:2]
    terms = placements(
        step, (of_positives, of_negatives), (Sql("all_positives"), Sql("all_negatives")), OPS
    )
    return {
        str(name): d("double", f"SUM({term})")
        for names, side in zip(_SUMS, terms, strict=True)
        for name, term in zip(names, side, strict=True)
    }


def stages(z: Sql | float, error: Sql | None) -> list[dict[str, str]]:
    """From the AUC and `sums` to the interval."""
    staged = Stages("auc_{}", *(side.squares for side in _SUMS))
    found = delong(Sql(AUC), _SUMS[0], _SUMS[1], OPS)
    variance = staged.add("variance", found.variance)
    row_share = staged.add("row_share", found.row_share)
    interval = Estimate(found.value, variance, row_share).interval(z, OPS, error, staged.add)
    return [*staged.selects, {name: str(x) for name, x in interval.items()}]
