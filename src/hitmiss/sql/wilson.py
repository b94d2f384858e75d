"""Wilson's interval under sampling weights, in stages that each name their result.

As one expression it would repeat each count hundreds of times. The stages' SQL has a hole for the
proportion's name.
"""

from __future__ import annotations

from hitmiss.metrics.proportions import Bound, Share
from hitmiss.sql.ops import OPS, Sql

_WEIGHTS = Share(Sql("hits_of_{0}"), Sql("rows_of_{0}"))
_SQUARES = Share(Sql("hit_squares_of_{0}"), Sql("row_squares_of_{0}"))
_ROW_WEIGHT = Sql("row_weight_of_{0}")
_EFFECTIVE = Share(Sql("effective_hits_of_{0}"), Sql("effective_rows_of_{0}"))


def parts(name: str, weights: Share[Sql], squares: Share[Sql]) -> list[tuple[str, str]]:
    """The names and the SQL of the columns that the stages start from."""
    columns = zip((*_WEIGHTS, *_SQUARES), (*weights, *squares), strict=True)
    return [(str(column).format(name), str(x)) for column, x in columns]


def stages() -> dict[str, dict[str, str]]:
    effective = zip(_EFFECTIVE, _WEIGHTS.in_rows(_ROW_WEIGHT, OPS), strict=True)
    # It is NULL where the weights are too large to square.
    row_weight = f"CASE WHEN {_SQUARES.rows} < 1e300 THEN {_WEIGHTS.row_weight(_SQUARES, OPS)} END"
    return {
        "row_weights": {str(_ROW_WEIGHT): row_weight},
        "effective": {str(column): str(x) for column, x in effective},
    }


def bound(name: str, which: Bound, z: Sql | float) -> str:
    """On the result of the last stage."""
    return str(Share(*(Sql(str(x).format(name)) for x in _EFFECTIVE)).bound(which, z, OPS))
