"""What a result hands to the report writers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from hitmiss.options import Label


class Findings(NamedTuple):
    """`matrix`, `slices` and `curve` are called only by the writers that show them."""

    title: str
    by: Sequence[str]
    confidence: float | None
    tables: Mapping[str, pl.DataFrame]
    matrix: Callable[[], pl.DataFrame] | None = None
    slices: Callable[[], tuple[pl.DataFrame, pl.DataFrame]] | None = None
    curve: Callable[[], pl.DataFrame | None] = lambda: None
    inputs: Sequence[str] = ()
    notes: Sequence[str] = ()
    lists_matrix: bool = False
    # The metric, if the summary is a leaderboard.
    ranked_by: str | None = None
    order: Sequence[Label] | None = None
    # What the table "change" is measured from.
    history: str | None = None
    # For a report that holds no metrics: its line of facts, and its sections up to some size.
    outline: tuple[str, Callable[[int], list[Any]]] | None = None

    @property
    def listed(self) -> Mapping[str, pl.DataFrame]:
        """The tables for other programs, with the confusion matrix if it was asked for."""
        more = {"confusion_matrix": self.matrix()} if self.lists_matrix and self.matrix else {}
        scores = {"curve": self.curve(), "calibration": self.tables.get("calibration")}
        others = {name: x for name, x in self.tables.items() if name not in scores}
        return others | {name: x for name, x in scores.items() if x is not None} | more

    @property
    def is_comparison(self) -> bool:
        return "changes" in self.tables

    @property
    def is_search(self) -> bool:
        """Whether the summary has the slices that a search found."""
        return "searched" in self.tables
