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
from hitmiss.frames.ops import aggregate, joined
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import Label, checked_min_rows
from hitmiss.tally.counts import Tally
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
# A gate on one of these is there to catch a lack of rows, so `min_rows` excuses no group from it.
_OF_MISSING_ROWS = ("rows", "unlabelled", "only_baseline", "only_candidate")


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


class Evidence(NamedTuple):
    """What a gate is checked on: each row of `table`.

    `groups` has each group's `rows`, and `sizes` what `min_rows` is held against, in that order.
    A class in brackets is `spelled` as in the table. Without that, the table has no classes.
    """

    table: pl.DataFrame
    groups: pl.DataFrame
    by: Sequence[str]
    sizes: pl.Series
    spelled: Callable[[Spelled], Any] | None = None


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

    @property
    def one_class(self) -> Spelled | None:
        return None if self.label == EVERY_CLASS else self.label

    @property
    def dropped(self) -> str | None:
        """The metric whose drop this gate is on, if it is on one."""
        return self.metric.removesuffix("_drop") if self.metric.endswith("_drop") else None

    def with_drop(self, table: pl.DataFrame, *, higher_is_better: bool) -> pl.DataFrame:
        """A table of differences, with this gate's column: how much worse the metric has got."""
        sign = -1 if higher_is_better else 1
        # Where a drop is minus the difference, its high bound comes from the difference's low one.
        end = "difference_high" if (self.bound == "high") == (sign > 0) else "difference_low"
        drop = sign * pl.col(end if self.bound else "difference") + 0.0
        return table.with_columns(drop.alias(self.column))

    def failures(self, evidence: Evidence, min_rows: int) -> list[str]:
        table, groups, by, sizes, spelled = evidence
        has_classes = spelled is not None and self.label is not None
        judged = ("rows", "unlabelled") if self.column == "unlabelled" else ("rows",)
        if table.is_empty() or not any(groups[name].sum() for name in judged):
            return [f"{self.text} failed: there are no scored rows"]
        if spelled and self.one_class is not None:
            classes = table["label"].unique(maintain_order=True).to_list()
            if (label := spelled(self.one_class)) not in classes:
                raise unknown("class", self.label, classes)
            table = table.filter(pl.Series([x == label for x in table["label"]]))
        if has_classes:  # a group with no classes fails as a null
            unscored = groups.filter(pl.col("rows") == 0).select(map(column, by))
            table = pl.concat([table, unscored], how="diagonal") if by else table
        if "rows" in table and not has_classes and self.column not in judged:
            table = table.with_columns(pl.when(pl.col("rows") > 0).then(column(self.column)))
        if min_rows and self.column not in _OF_MISSING_ROWS:
            table = _within(table, groups.filter(sizes >= min_rows), by)
            if table.is_empty():
                return [f"{self.text} failed: {_nothing_left(evidence, min_rows)}"]
        return self._broken_in(table, [*by, *["label"] * has_classes])

    def _broken_in(self, table: pl.DataFrame, places: Sequence[str]) -> list[str]:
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


def _within(table: pl.DataFrame, groups: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    if not by:
        return table if len(groups) else table.clear()
    keys = list(map(column, by))
    return table.join(groups, keys, "semi", nulls_equal=True, maintain_order="left")


def _nothing_left(evidence: Evidence, min_rows: int) -> str:
    most = max(evidence.sizes)
    if most >= min_rows:
        return f"the class is in no group with {min_rows:,} scored rows (min_rows)"
    found = "the largest group has" if evidence.by else "there are"
    return f"min_rows is {min_rows:,}, but {found} only {most:,.10g} scored rows to judge"


class Judge:
    """Checks a result's gates. `min_rows` is that of the latest check, at first the default."""

    def __init__(self, min_rows: int | None) -> None:
        self._default = self.min_rows = min_rows or 0

    def require(
        self,
        gates: Iterable[str | Iterable[str]],
        min_rows: int | None,
        evidence: Callable[[Gate], Evidence],
        notes: Callable[[], Sequence[str]],
    ) -> None:
        """Every gate is checked before any failure is raised, so a misspelt one is never missed.

        If a gate fails on a null, the result's `notes` may say why there is no value.
        """
        self.min_rows = least = self._default if min_rows is None else checked_min_rows(min_rows)
        parsed = [Gate.parse(text) for x in gates for text in ([x] if isinstance(x, str) else x)]
        failures = [line for gate in parsed for line in gate.failures(evidence(gate), least)]
        if failures:
            has_null = any("failed: null" in x for x in failures)
            raise GateFailure(failures, notes() if has_null else ())

    def notes(self, sizes: pl.Series, where: str = "", gate: str = "gate") -> list[str]:
        """On the groups, of these `sizes`, that are too small."""
        if not (small := int((sizes < self.min_rows).sum())):
            return []
        fewer = f"fewer than {self.min_rows:,} scored rows{where} (min_rows)"
        if len(sizes) == 1:
            return [f"There are {fewer}, so a {gate} has nothing to judge."]
        have, them = ("has", "it") if small == 1 else ("have", "them")
        return [f"{small:,} of {len(sizes):,} groups {have} {fewer}, so no {gate} judges {them}."]


def sizes_of(groups: pl.DataFrame, counts: Tally, by: Sequence[str]) -> pl.Series:
    """The scored rows of a table that starts with these groups, or the rows that they stand for."""
    if counts.how.weight_kind != "frequency":
        return groups["rows"]
    counts = counts.roll_up(by)
    keys, is_by_class = counts.how.keys, counts.how.layout == "classes"
    weight = pl.col("tp") + pl.col("fn") if is_by_class else pl.col("weight")
    scored = counts.cells.lazy().drop_nulls(counts.how.labels[0])
    sizes = aggregate(scored, keys, size=weight.sum()).collect()
    if not keys:
        return pl.repeat(sizes.item(), len(groups), eager=True)
    named = pl.DataFrame({key: groups[:, i] for i, key in enumerate(keys)})
    return joined(named, sizes, keys)["size"].fill_null(0)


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
