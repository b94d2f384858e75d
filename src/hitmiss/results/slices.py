"""Where does a model do worse than elsewhere?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from hitmiss.engines.plan import as_lines, columns_of
from hitmiss.errors import listing
from hitmiss.fields import Roles
from hitmiss.frames.columns import renamed
from hitmiss.options import several
from hitmiss.report.findings import Findings
from hitmiss.request import Request
from hitmiss.results.reportable import Reportable


def columns_of_slices(metric: str) -> list[str]:
    return [
        "slice",
        "rows",
        metric,
        f"{metric}_low",
        f"{metric}_high",
        "excess_errors",
        "p_adjusted",
    ]


class SearchPlan(NamedTuple):
    """A slice search's plan. It prints as `--explain` does.

    Before the run, `features` still has those that only their values can rule out, such as ids.
    """

    source: str
    roles: Roles
    where: str | None
    features: list[str]
    depth: int
    engine: str

    def __repr__(self) -> str:
        how = (
            "DuckDB reads the rows, and NumPy counts them"
            if self.engine == "native"
            else "the warehouse counts its rows"
        )
        lines = {
            "source": self.source,
            "columns": columns_of(self.roles),
            "filter": self.where,
            "features": listing(self.features),
            "depth": self.depth,
            "engine": f"{self.engine}: {how} in each bin",
        }
        return as_lines(lines)


class Slices(Reportable):
    """What `hm.find_slices_in_detail` returns.

    `summary` has the slices, worst first. `searched` has each group's metric in all of its rows,
    and how many slices were tried there. `notes` has a sentence on each thing that could mislead.
    """

    def __init__(
        self,
        slices: pl.DataFrame,
        whole: pl.DataFrame,
        tried: int,
        request: Request,
        plan: SearchPlan,
        notes: list[str],
        inputs: Sequence[str],
    ) -> None:
        self.by, self._metric = [x.name for x in plan.roles.by], several(request.metrics)[0].name
        columns = columns_of_slices(self._metric)
        self.summary = renamed(slices.select(*plan.roles.keys, *columns), self.by)
        self.searched = renamed(whole.with_columns(slices_tried=pl.lit(tried, pl.Int64)), self.by)
        self.plan, self.notes = plan, notes
        self._confidence, self._inputs = request.of_labels.confidence, inputs

    def findings(self) -> Findings:
        count, tried = len(self.summary), self.searched["slices_tried"].sum()
        found = f"{count:,} slices stand" if count > 1 else f"{count or 'No'} slice stands"
        return Findings(
            title=f"{found} out for {self._metric}, of {tried:,} tried",
            by=self.by,
            confidence=self._confidence,
            tables={"summary": self.summary, "searched": self.searched},
            inputs=self._inputs,
            notes=self.notes,
        )
