"""Which rows count against a metric, as SQL.

Counting has found what each raw label means, so the rules for labels are not written again here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hitmiss.engines.feature_rows import type_in
from hitmiss.engines.sql import rounded
from hitmiss.errors import HitmissError
from hitmiss.fields import ArgMax, Passes, Roles, Value
from hitmiss.frames.labels import is_text
from hitmiss.metrics import METRICS, Metric
from hitmiss.metrics.algebra import Counts
from hitmiss.metrics.arrays import OPS
from hitmiss.metrics.outputs import Output
from hitmiss.options import Label, MetricOptions
from hitmiss.sources.naming import Schema
from hitmiss.sources.source import Table
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.query import as_sql
from hitmiss.tally.counts import Tally
from hitmiss.tally.spelling import Spellings

WRONG = "hm_wrong"
# One row of each kind: found, abstained on, otherwise missed, a false alarm, and rightly kept out.
_KINDS = Counts(
    tp=np.array([1, 0, 0, 0, 0]),
    abstained=np.array([0, 1, 0, 0, 0]),
    fn=np.array([0, 1, 1, 0, 0]),
    fp=np.array([0, 0, 0, 1, 0]),
    tn=np.array([0, 0, 0, 0, 1]),
)


def check_metric(output: Output, positive: Label | None) -> None:
    metric = output.metric
    is_of_a_class = metric.needs == "class" and output.is_proportion and not output.bound
    if output != Output(METRICS["accuracy"]) and not (is_of_a_class and _verdicts(metric)):
        fit = (x.name for x in METRICS.values() if x.proportion and x.needs == "class")
        raise HitmissError(
            f"Slices are found by counting errors, which {output.name} does not do. Use accuracy "
            f"or, with `positive`, one of: {', '.join(fit)}."
        )
    if is_of_a_class and positive is None:
        raise HitmissError(f"{output.name} is a per-class metric. Give `positive` (--positive).")


def _verdicts(metric: Metric) -> list[str]:
    """What `WRONG` is for each of the `_KINDS`. It is empty unless each is one row or none."""
    hits, rows = MetricOptions().calculator(OPS).share(metric, _KINDS)
    if not {*zip(hits, rows, strict=True)} <= {(0, 0), (0, 1), (1, 1)}:
        return []
    wrong = rows - hits if metric.higher_is_better else hits
    return [str(int(x)) if counts else "NULL" for x, counts in zip(wrong, rows, strict=True)]


class _Labels(NamedTuple):
    """The column `name`, made by `sql`. `raw` has each class's literals, and None the missing."""

    name: str
    sql: str
    raw: dict[Any, list[str]]
    dtype: pl.DataType

    def is_of(self, label: object) -> str:
        return f"{self.name} IN ({', '.join(self.raw[label])})" if label in self.raw else "1 = 0"

    def is_missing(self, d: Dialect) -> str:
        nan = [f"NOT ({d('not_nan', self.name)})"] * self.dtype.is_float()
        return f"({' OR '.join([f'{self.name} IS NULL', *nan, self.is_of(None)])})"


class Judge(NamedTuple):
    """What counting found. `named` spells a class as the tally does."""

    roles: Roles
    tally: Tally
    spellings: Spellings
    named: Callable[[Label], Label]

    def marked(self, table: Table, types: Schema, metric: Metric, positive: Label | None) -> Table:
        """With `WRONG`: 1 or 0, or null in a row that the metric leaves out."""
        d, answer = table.dialect, rounded(self.roles.predictions["prediction"], types)
        truth = self._labels(table, "truth", self.roles.truth)
        prediction = self._labels(table, "prediction", answer)
        cases = [(truth.is_missing(d), "NULL")]
        if metric.overall:
            *tests, otherwise = [*self._hits(truth, prediction), "1"]
            cases += [(test, "0") for test in tests]
        else:
            assert positive is not None
            is_true, is_said = (x.is_of(self.named(positive)) for x in (truth, prediction))
            tests = [f"{is_true} AND {x}" for x in (is_said, prediction.is_missing(d))]
            *verdicts, otherwise = _verdicts(metric)
            cases += zip([*tests, is_true, is_said], verdicts, strict=True)
        wrong = " ".join(f"WHEN {test} THEN {x}" for test, x in cases)
        labels = ", ".join(f"{x.sql} AS {x.name}" for x in (truth, prediction))
        rows = f"(SELECT *, {labels} FROM {table.source}) AS labelled"
        item = f"CASE {wrong} ELSE {otherwise} END AS {WRONG}"
        return table._replace(source=f"(SELECT *, {item} FROM {rows}) AS judged")

    def _hits(self, truth: _Labels, prediction: _Labels) -> list[str]:
        """Equal values are one class, which leaves only the classes with several spellings."""
        classes = [x for x in truth.raw if x is not None and x in prediction.raw]
        tests, is_plain = [], not isinstance(self.roles.predictions["prediction"], ArgMax)
        if cutoff := self.tally.how.cutoff:
            if cutoff.negative is None:
                tests.append(f"{prediction.name} = 0 AND NOT ({truth.is_of(cutoff.positive)})")
        elif classes and is_plain and is_text(truth.dtype) == is_text(prediction.dtype):
            tests.append(f"{truth.name} = {prediction.name}")
            classes = [x for x in classes if len({*truth.raw[x], *prediction.raw[x]}) > 1]
        return tests + [f"{truth.is_of(x)} AND {prediction.is_of(x)}" for x in classes]

    def _labels(self, table: Table, role: str, value: Value) -> _Labels:
        d, cutoff = table.dialect, self.tally.how.cutoff
        pairs: Sequence[tuple[Any, Any]]
        dtype: pl.DataType
        if isinstance(value, Passes):
            assert cutoff
            sql, dtype = as_sql(d, value._replace(is_assumed=False)), pl.Boolean()
            pairs = [
                (i, x) for i, x in enumerate([cutoff.negative, cutoff.positive]) if x is not None
            ]
        elif isinstance(value, ArgMax):
            sql, dtype = as_sql(d, value), pl.Int64()
            pairs = list(enumerate(map(self.named, self.roles.scores)))
        else:
            dtype = type_in(table, sql := as_sql(d, value))
            raw, read = self.spellings.get(role) or (self.tally.cells[role].unique(),) * 2
            raw = raw.cast(pl.String) if is_text(raw.dtype) else raw
            pairs = [x for x in zip(raw, read, strict=True) if x[0] is not None and x[0] == x[0]]
        literals: dict[Any, list[str]] = {}
        for x, label in sorted(pairs, key=lambda pair: pair[0]):
            literals.setdefault(label, []).append(_literal(d, x))
        sql = d("flag", sql) if dtype == pl.Boolean else d("text", sql) if is_text(dtype) else sql
        return _Labels(f"hm_judged_{role}", sql, literals, dtype)


def _literal(d: Dialect, raw: Any) -> str:
    """Booleans are compared as numbers, and `relabel` may have named a fraction."""
    return d.literal(raw) if isinstance(raw, str) else str(raw if raw % 1 else int(raw))
