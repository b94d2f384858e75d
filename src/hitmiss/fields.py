"""Columns of a table, and values computed from them, described for any engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss.options import Label

IntoColumn = str | pl.Expr
By = IntoColumn | Sequence[IntoColumn] | None
ClassScores = Mapping[Label, IntoColumn] | Sequence[str]
UNITS = ("hour", "day", "week", "month")


class Field(NamedTuple):
    """A column, or a field inside a struct column."""

    path: tuple[str, ...]

    @property
    def name(self) -> str:
        return ".".join(self.path)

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
    """Whether a score reaches a threshold; null where there is no score."""

    field: Field
    threshold: float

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


def split_unit(name: str) -> tuple[str, str | None]:
    """Split "created:day" into the column and the unit."""
    column, _, unit = name.rpartition(":")
    return (column, unit) if column and unit in UNITS else (name, None)
