"""What a result hands to the report writers, and the methods that it gets in return."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import polars as pl

from hitmiss.errors import HitmissError, extra
from hitmiss.options import one_of
from hitmiss.writing import write_whole

if TYPE_CHECKING:
    import altair as alt

Format = Literal["table", "json", "csv", "markdown", "html"]
_WRITERS = {
    "table": "terminal",
    "json": "data",
    "csv": "data",
    "markdown": "markdown",
    "html": "page",
}
_ENDINGS: dict[str, Format] = {
    ".txt": "table",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
}


class Findings(NamedTuple):
    """`matrix` and `slices` are called only by the writers that show them."""

    title: str
    by: Sequence[str]
    confidence: float | None
    tables: Mapping[str, pl.DataFrame]
    matrix: Callable[[], pl.DataFrame] | None = None
    slices: Callable[[], tuple[pl.DataFrame, pl.DataFrame]] | None = None
    inputs: Sequence[str] = ()
    lists_matrix: bool = False

    @property
    def listed(self) -> Mapping[str, pl.DataFrame]:
        """The tables for other programs, with the confusion matrix if it was asked for."""
        more = {"confusion_matrix": self.matrix()} if self.lists_matrix and self.matrix else {}
        return {**self.tables, **more}

    @property
    def is_comparison(self) -> bool:
        return "changes" in self.tables


def format_of(path: str | os.PathLike[str]) -> Format:
    if found := _ENDINGS.get(Path(path).suffix.lower()):
        return found
    raise HitmissError(
        f"No format goes by the name {path}. Use {', '.join(_ENDINGS)}, or give --format."
    )


def write(findings: Findings, kind: Format) -> str:
    one_of("format", kind, get_args(Format))
    text: str = getattr(import_module(f"hitmiss.report.{_WRITERS[kind]}"), f"as_{kind}")(findings)
    return text


class Reportable:
    def findings(self) -> Findings:
        raise NotImplementedError

    def report(self, format: Format = "table") -> str:
        """The report as a "table", or as "json", "csv", "markdown" or "html"."""
        return write(self.findings(), format)

    def save(self, path: str | os.PathLike[str], format: Format | None = None) -> None:
        """Write the report, whole or not at all, in the format that the file's ending names."""
        findings = self.findings()
        write_whole(path, write(findings, format or format_of(path)).encode(), findings.inputs)

    def charts(self) -> dict[str, alt.TopLevelMixin]:
        """The Altair charts of the HTML report, by title."""
        extra("altair", "html")
        from hitmiss.report.charts import charts

        return charts(self.findings())

    def __repr__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        from hitmiss.report.page import as_fragment

        return as_fragment(self.findings())
