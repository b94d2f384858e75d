"""Wilson's interval under sampling weights, in stages that each name their result.

As one expression it would repeat each count hundreds of times. The stages' SQL has a hole for the
proportion's name.
"""

from __future__ import annotations

from hitmiss.metrics.proportions import Bound, Share, Weighed
from hitmiss.sql.ops import OPS, Sql
from hitmiss.sql.stages import Stages

_WEIGHED = Weighed(*(Sql(f"{name}_of_{{0}}") for name in Weighed._fields))
_EFFECTIVE = Share(Sql("effective_hits_of_{0}"), Sql("effective_rows_of_{0}"))


def parts(name: str, weighed: Weighed[Sql]) -> list[tuple[str, str]]:
    """The names and the SQL of the columns that the stages start from."""
    columns = zip(_WEIGHED, weighed, strict=True)
    return [(str(column).format(name), str(x)) for column, x in columns]


def stages(sampled: str | None = None) -> list[dict[str, str]]:
    """From `parts` to the proportion in effective rows. Unless `sampled`, they are its rows."""
    staged = Stages("{}_of_{{0}}", _WEIGHED.row_squares)
    row_weight = _WEIGHED.row_weight(OPS, staged.add)
    if sampled:
        row_weight = Sql(f"CASE WHEN {sampled} THEN {row_weight} ELSE 1 END")
    effective = _WEIGHED.share.in_rows(staged.add("row_weight", row_weight), OPS)
    return [*staged.selects, {str(k): str(x) for k, x in zip(_EFFECTIVE, effective, strict=True)}]


def bound(name: str, which: Bound, z: Sql | float) -> str:
    """On the result of the last stage."""
    return str(Share(*(Sql(str(x).format(name)) for x in _EFFECTIVE)).bound(which, z, OPS))
