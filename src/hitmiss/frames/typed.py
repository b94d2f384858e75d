"""An expression's columns, once Polars knows their types."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import cast

import polars as pl

from hitmiss.fields import IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import column, described
from hitmiss.frames.ops import amount
from hitmiss.metrics.algebra import Counts
from hitmiss.options import Label
from hitmiss.score_classes import own_names

Typed = Mapping[str, tuple[pl.Expr, pl.DataType]]


def with_types(build: Callable[[Typed], pl.Expr], **inputs: IntoColumn | None) -> pl.Expr:
    """Build an expression while Polars plans the query, when its inputs' types are known."""
    given = {role: column(x) for role, x in inputs.items() if x is not None}
    return pl.pipe_with_dtype(
        list(given.values()), lambda typed: build(dict(zip(given, typed, strict=True)))
    )


def by_context(build: Callable[[bool], pl.Expr]) -> pl.Expr:
    """Build an expression knowing whether it is in a group-by, whose keys `pl.all()` leaves out.

    This misses computed keys and `over`, so both answers must give the same result.
    """

    def choose(typed: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        every, free = ({f.name for f in cast(pl.Struct, dtype).fields} for _, dtype in typed)
        return build(bool(every - free))

    columns = pl.selectors.by_index(range(1024), require_all=False), pl.all()
    # A struct cannot be empty, and the prefix keeps the filler's name free.
    return pl.pipe_with_dtype([pl.struct(x.name.prefix("_"), filler=0) for x in columns], choose)


class Rows:
    """An expression's label and weight columns, under the label rules."""

    def __init__(
        self,
        typed: Typed,
        names: Mapping[str, IntoColumn],
        weight: IntoColumn | None,
        named: Sequence[Label],
    ) -> None:
        self._names = {role: described(name) for role, name in names.items()}
        self._typed, self._weight_name = typed, "" if weight is None else described(weight)
        self._classes = own_names(names.get("prediction"))
        self.dtype = rules.label_type({n: typed[r][1] for r, n in self._names.items()}, named)
        self.labels = {role: rules.as_label(*typed[role], self.dtype) for role in names}
        self.scored = self.labels["truth"].is_not_null()
        self.weight = (
            None if weight is None else rules.as_weight(*typed["weight"], self._weight_name)
        )

    def amount(self, condition: pl.Expr) -> pl.Expr:
        return amount(condition, self.weight)

    def checked_rows(self, x: pl.Expr) -> pl.Expr:
        """A value for each row, once that row's labels are checked."""
        checks = self._label_checks(lambda fault: fault)
        return pl.when(*checks).then(x) if checks else x

    def _label_checks(self, gather: Callable[[pl.Expr], pl.Expr]) -> list[pl.Expr]:
        checks = [
            rules.whole_labels(gather(rules.is_fraction(self.labels[role]) & self.scored), name)
            for role, name in self._names.items()
            if rules.can_hold_fractions(self._typed[role][1])
        ]
        if self._classes:
            among = rules.among(self.labels["truth"], self._classes, self._names["truth"])
            checks.append(~gather(~among))
        return checks

    def checked(self, value: pl.Expr, *more: pl.Expr) -> pl.Expr:
        checks = self._label_checks(pl.Expr.any)
        if self.weight is not None:
            checks.append(rules.sound_weights(self.amount(self.scored), self._weight_name))
        return pl.when(*checks, *more).then(value) if checks or more else value

    def sums_of(self, label: Label | None) -> Counts[pl.Expr]:
        """What to aggregate for one class, or for all classes as one. `counts` finishes it."""
        truth, prediction = self.labels["truth"], self.labels["prediction"]
        if label is None:
            actual, given, others = self.scored, truth.eq_missing(prediction), pl.lit(False)
        else:
            value = rules.literal(label, self.dtype)
            actual, given = truth == value, prediction.eq_missing(value)  # null if unlabelled
            others = ~actual
        if self.weight is None:  # margins take fewer comparisons than cells
            cells = (given & self.scored, actual, self.scored)
        else:  # but differences of weights would not be exact
            cells = (others & given, actual & ~given, others & ~given)
        return Counts(*map(self.amount, (actual & given, *cells, actual & prediction.is_null())))

    def counts(self, sums: Counts[pl.Expr]) -> Counts[pl.Expr]:
        if self.weight is not None:
            return sums
        tp, predicted, support, rows, abstained = sums
        return Counts(tp, predicted - tp, support - tp, rows - support - predicted + tp, abstained)
