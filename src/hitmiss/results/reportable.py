"""What every result can do: print, save itself as a report, and draw charts."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from hitmiss.errors import extra
from hitmiss.report.findings import Findings
from hitmiss.report.formats import Format, format_of, write
from hitmiss.writing import write_whole

if TYPE_CHECKING:
    import altair as alt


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
