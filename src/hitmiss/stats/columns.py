"""Working through the columns of a summary: each statistic once, and large ones on threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hitmiss.metrics import METRICS
from hitmiss.metrics.arrays import Array
from hitmiss.metrics.outputs import Output
from hitmiss.ranking.threads import each
from hitmiss.stats.cells import ABSTENTION, Cells

Work = Callable[[Output], Array]
_MANY_CELLS = 100_000
_ACCURACY = Output(METRICS["accuracy"])
_AS_ACCURACY = {"recall_weighted", *(f"{x}_micro" for x in ("precision", "recall", "f1", "fbeta"))}


def for_each(cells: Cells, columns: Sequence[Output], work: Work) -> dict[Output, Array]:
    """`work` gives an array whose last axis is the groups. Accuracy's stands for its aliases."""
    aliases = {x: where for x in columns if (where := _is_accuracy(cells, x)).any()}
    own = [x for x in columns if x not in aliases or not aliases[x].all()]
    own = list(dict.fromkeys([*own, *[_ACCURACY] * bool(aliases)]))
    found = dict(zip(own, _on_threads(cells, own, work), strict=True))
    for column, where in aliases.items():
        found[column] = np.where(where, found[_ACCURACY], found.get(column, np.nan))
    return {column: found[column] for column in columns}


def _is_accuracy(cells: Cells, column: Output) -> Array:
    """In each group, or in all. Abstentions set precision apart from it."""
    is_built_in = METRICS.get(column.metric.name) is column.metric
    if (
        cells.options.labels
        or cells.options.truth_only
        or not is_built_in
        or column.name not in _AS_ACCURACY
    ):
        return np.array(False)
    if column.metric.name == "recall":
        return np.array(True)
    return np.asarray(sum(cells.total(x.amounts[ABSTENTION]) for x in cells.tables) == 0)


def _on_threads(cells: Cells, columns: list[Output], work: Work) -> list[Array]:
    has_cells = len(columns) > 1 and cells.tally.how.layout != "classes"
    calls_polars = any(x.metric.needs == "pairs" for x in columns)  # which these threads must not
    if not has_cells or calls_polars or len(cells.sums.amounts) < _MANY_CELLS:
        return list(map(work, columns))
    return each(lambda i: work(columns[i]), len(columns))
