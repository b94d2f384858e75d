"""Columns of a table, and values computed from them, described for any engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss.options import Label, key_names

IntoColumn = str | pl.Expr
By = IntoColumn | Sequence[IntoColumn] | None
ClassScores = Mapping[Label, IntoColumn] | Sequence[str]
IMPROBABLE = 2
UNITS = ("hour", "day", "week", "month")


class Field(NamedTuple):
    """A column, or a field inside a struct column. `alias` is the name that it goes by."""

    path: tuple[str, ...]
    alias: str | None = None

    @property
    def name(self) -> str:
        return self.alias or ".".join(self.path)

    @property
    def inputs(self) -> list[Field]:
        return [self]


class Bucket(NamedTuple):
    """The start of a timestamp's hour, day, week (from Monday) or month, in UTC."""

    field: Field
    unit: str

    @property
    def name(self) -> str:
        return f"{self.field.name}_{self.unit}"

    @property
    def inputs(self) -> list[Field]:
        return [self.field]


class Passes(NamedTuple):
    """Whether a score reaches a threshold; null where there is no score.

    A threshold that `is_assumed` holds only for probabilities. The value is then 0 or 1 in place
    of a boolean, and `IMPROBABLE` for a score outside 0 to 1.
    """

    field: Field
    threshold: float
    is_assumed: bool = False

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def inputs(self) -> list[Field]:
        return [self.field]


class ArgMax(NamedTuple):
    """The class with the highest score."""

    scores: dict[Label, Field]

    @property
    def name(self) -> str:
        return "the highest score"

    @property
    def inputs(self) -> list[Field]:
        return list(self.scores.values())


Value = Field | Bucket | Passes | ArgMax


class Recipe(NamedTuple):
    """How plain score columns are `made`, by their places among the `stored` scores.

    Those are in a column each or, if there is a `width`, in one list of that length.
    """

    stored: tuple[Field, ...]
    made: Mapping[int, Field]
    width: int | None
    logits: bool

    @property
    def size(self) -> int:
        return self.width or len(self.stored)


class Scan(NamedTuple):
    """What to read from a source. Text is parsed for `numbers` and `times`.

    A join takes the `truth` from one table, and the `predicted` fields from the other. Without
    `whole_rows`, a source need not look at the other columns to find rows that are empty.
    """

    fields: tuple[Field, ...]
    numbers: tuple[Field, ...] = ()
    times: tuple[Field, ...] = ()
    truth: Field | None = None
    predicted: tuple[Field, ...] = ()
    where: str | None = None
    whole_rows: bool = True
    cluster: Field | None = None

    @property
    def columns(self) -> list[str]:
        """The top-level columns."""
        return list(dict.fromkeys(field.path[0] for field in self.fields))

    @property
    def groups(self) -> list[Field]:
        return [x for x in self.fields if x not in (self.truth, *self.predicted, *self.numbers)]


class Roles(NamedTuple):
    """The part that each of a table's fields plays. `scores` is by class, or else by role.

    `predictions` has "prediction", or else "baseline" and "candidate".
    """

    truth: Field
    predictions: Mapping[str, Value] = {}
    by: Sequence[Field | Bucket] = ()
    weight: Field | None = None
    scores: Mapping[Label, Field] = {}
    cluster: Field | None = None

    @property
    def keys(self) -> list[str]:
        return key_names(len(self.by))

    @property
    def groups(self) -> dict[str, Value]:
        return dict(zip(self.keys, self.by, strict=True))

    @property
    def cell(self) -> dict[str, Value]:
        """The groups and the labels, under their standard names."""
        return {**self.groups, "truth": self.truth, **self.predictions}

    @property
    def counted(self) -> dict[str, Value]:
        """What rows are counted by: their cell, and any cluster."""
        return self.cell | ({"cluster": self.cluster} if self.cluster else {})

    @property
    def weight_name(self) -> str | None:
        return quoted(self.weight) if self.weight else None

    def counted_scan(self) -> Scan:
        """Of plain predictions: their columns without the scores."""
        return self._replace(scores={}).scan()

    def scan(self, where: str | None = None) -> Scan:
        numbers = (*self.scores.values(), *([self.weight] if self.weight else []))
        inputs = (field for value in self.counted.values() for field in value.inputs)
        return Scan(
            fields=tuple(dict.fromkeys([*inputs, *numbers])),
            numbers=numbers,
            times=tuple(x.field for x in self.by if isinstance(x, Bucket)),
            truth=self.truth,
            predicted=tuple(field for x in self.predictions.values() for field in x.inputs),
            where=where,
            cluster=self.cluster,
        )


def quoted(value: Value) -> str:
    """A value as error messages call it."""
    return f'"{value.name}"'


def split_unit(name: str) -> tuple[str, str | None]:
    """Split "created:day" into the column and the unit."""
    column, _, unit = name.rpartition(":")
    return (column, unit) if column and unit in UNITS else (name, None)
