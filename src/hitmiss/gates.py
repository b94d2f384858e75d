"""Quality gates: conditions on scores, such as "f1_macro>=0.9" or "recall_low[spam]>0.8"."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import polars as pl

from hitmiss.errors import HitmissError, text_against_numbers, unknown
from hitmiss.frames.columns import column
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import Label
from hitmiss.tally.spelling import Spelled

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_GATE = re.compile(
    r"\s*(?P<overall>overall\s+)?(?P<name>\w+)\s*(?:\[(?P<label>.*)\])?\s*"
    r"(?P<operator>[<>]=?)\s*(?P<limit>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*",
    re.DOTALL,
)
# A score that equals its limit in exact arithmetic may miss it by rounding.
_ROUNDING = 1e-12
_MOST_SHOWN = 20
EVERY_CLASS = "*"


class GateFailure(AssertionError):
    """Raised by `require`. `failures` has a line for each place where a gate failed."""

    def __init__(self, failures: Sequence[str], notes: Sequence[str] = ()) -> None:
        more = len(failures) - _MOST_SHOWN
        super().__init__(
            "\n".join([*failures[:_MOST_SHOWN], *([f"and {more:,} more"] * (more > 0)), *notes])
        )
        self.failures, self.notes = list(failures), list(notes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.failures, self.notes), vars(self)


class Gate(NamedTuple):
    text: str
    overall: bool
    metric: str
    bound: str | None
    label: Spelled | None
    operator: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Gate:
        if not (found := _GATE.fullmatch(text)):
            raise HitmissError(
                f'Cannot read the gate "{text}". Write it like "f1_macro>=0.9", "recall[a]>0.8", '
                '"recall[*]>=0.5", "accuracy_low>=0.9" or "overall accuracy>=0.9", in quotes.'
            )
        stem, _, ending = found["name"].rpartition("_")
        metric, bound = (stem, ending) if ending in BOUNDS else (found["name"], None)
        label = None if found["label"] is None else Spelled(found["label"])
        return cls(
            text,
            bool(found["overall"]),
            metric,
            bound,
            label,
            found["operator"],
            float(found["limit"]),
        )

    @property
    def column(self) -> str:
        return f"{self.metric}_{self.bound}" if self.bound else self.metric

    def failures(
        self,
        table: pl.DataFrame,
        groups: pl.DataFrame,
        by: Sequence[str],
        spelled: Callable[[Spelled], Any],
    ) -> list[str]:
        """Check `self.column` on each row of `table`. `groups` has each group's `rows`."""
        judged = ("rows", "unlabelled") if self.column == "unlabelled" else ("rows",)
        if table.is_empty() or not any(groups[name].sum() for name in judged):
            return [f"{self.text} failed: there are no scored rows"]
        if self.label is not None and self.label != EVERY_CLASS:
            classes = table["label"].unique(maintain_order=True).to_list()
            if (label := spelled(self.label)) not in classes:
                raise unknown("class", self.label, classes)
            table = table.filter(pl.Series([x == label for x in table["label"]]))
        if self.label is not None:  # a group with no classes fails as a null
            unscored = groups.filter(pl.col("rows") == 0).select(map(column, by))
            table = pl.concat([table, unscored], how="diagonal") if by else table
        if "rows" in table and self.label is None and self.column not in judged:
            table = table.with_columns(pl.when(pl.col("rows") > 0).then(column(self.column)))
        places = [*by, *([] if self.label is None else ["label"])]
        found = []
        for value, *place in zip(*(table[name] for name in (self.column, *places)), strict=True):
            near = value is not None and abs(value - self.limit) <= _ROUNDING
            if value is None or not _OPERATORS[self.operator](
                self.limit if near else value, self.limit
            ):
                where = ", ".join(f"{name}={x}" for name, x in zip(places, place, strict=True))
                shown = "null" if value is None else f"{value:.6g}"
                found.append(f"{self.text} failed: {shown}" + (f" for {where}" if where else ""))
        return found


def require(
    gates: Iterable[str | Iterable[str]],
    check: Callable[[Gate], list[str]],
    notes: Callable[[], Sequence[str]] = tuple,
) -> None:
    """Every gate is checked before any failure is raised, so a misspelt one is never missed.

    If a gate fails on a null, the result's `notes` may say why there is no value.
    """
    texts = [text for x in gates for text in ([x] if isinstance(x, str) else x)]
    failures = [line for gate in list(map(Gate.parse, texts)) for line in check(gate)]
    if failures:
        raise GateFailure(failures, notes() if any("failed: null" in x for x in failures) else ())


def check_class(classes: pl.Series, named: Label, labels: Sequence[Label] | None) -> None:
    """Refuse a class that no row has: it may be misspelt, and makes no mistakes."""
    if len(classes) and named not in [*classes, *(labels or ())]:
        if str(named) in map(str, classes):
            raise HitmissError(text_against_numbers("the labels", f"the class {named!r}"))
        hint = "If it is right that no row has it, also list it in labels."
        raise HitmissError(f"{unknown('class', named, classes)} {hint}")


def check_labels(classes: pl.Series, labels: Sequence[Label]) -> None:
    """A listed class may be absent, so a gate refuses it only if an unlisted one resembles it."""
    seen = classes.to_list() if labels else []
    others = [x.casefold() for x in set(seen) - set(labels) if isinstance(x, str)]
    for label in sorted(set(labels) - set(seen)):
        if isinstance(label, str) and get_close_matches(label.casefold(), others, 1, 0.7):
            raise unknown("class", label, seen)
