"""Which of many models is the best, and which are really behind it?"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from hitmiss import gates
from hitmiss.engines.plan import as_lines, columns_of
from hitmiss.errors import HitmissError, listing, unknown
from hitmiss.fields import Roles
from hitmiss.frames.columns import renamed
from hitmiss.report.findings import Findings
from hitmiss.request import Request
from hitmiss.results.reportable import Reportable
from hitmiss.stats.leaderboard import settled
from hitmiss.tally.counts import Tally


class Rounds(NamedTuple):
    """A leaderboard's plan. It prints as `--explain` does.

    After the run, `engines` has the engine of each evaluation and comparison.
    """

    source: str
    roles: Roles
    where: str | None
    pairing: Sequence[str]
    is_copied: bool
    engines: Sequence[str] = ()

    def __repr__(self) -> str:
        roles = self.roles
        models = listing([x.name for x in (roles.scores or roles.predictions).values()])
        if self.pairing:
            models += f" for each {self.pairing[0]}, paired on {', '.join(self.pairing[1:])}"
        lines = {
            "source": self.source,
            "columns": columns_of(roles._replace(predictions={})),
            "models": models,
            "filter": self.where,
            "rows": "read once, into a scratch file" if self.is_copied else "read where they are",
            "jobs": "each model is evaluated, and then compared with the best",
            "engine": ", ".join(dict.fromkeys(self.engines)),
        }
        return as_lines(lines)


class Leaderboard(Reportable):
    """What `hm.leaderboard_in_detail` returns.

    `summary` is the leaderboard, with each model's row counts and its uncorrected `p_value`.
    `notes` has a sentence on each thing that could mislead.
    """

    def __init__(
        self,
        table: pl.DataFrame,
        request: Request,
        plan: Rounds,
        classes: pl.Series,
        notes: Iterable[str],
        inputs: Sequence[str],
        counts: Tally,
    ) -> None:
        """`counts` are any one model's: they all have the same rows."""
        self.by = [group.name for group in plan.roles.by]
        self.summary = renamed(table, self.by)
        self._gated = renamed(settled(table, plan.roles.keys), self.by)
        self.plan, self.classes, self._notes = plan, classes, notes
        self._request, self._inputs, self._judge = request, inputs, gates.Judge(request.min_rows)
        self._sizes = gates.sizes_of(table, counts, counts.how.by)

    @property
    def notes(self) -> list[str]:
        of_one_model = self.summary["model"].eq_missing(self.summary["model"].first())
        return [*self._notes, *self._judge.notes(self._sizes.filter(of_one_model))]

    def require(self, *conditions: str | Sequence[str], min_rows: int | None = None) -> None:
        """Raise `GateFailure` unless each condition on a column holds in every group.

        A bracket names a model, as in "rank[new]<=1", and without one it holds for them all.
        Groups with fewer scored rows than `min_rows` are not judged.
        """
        self._judge.require(conditions, min_rows, self._evidence, lambda: self.notes)

    def _evidence(self, gate: gates.Gate) -> gates.Evidence:
        names, table = [*self.by, "model"], self._gated
        if gate.overall and self.by:
            raise HitmissError("Models are ranked within groups. For `overall`, leave out `by`.")
        if gate.column not in (columns := table.columns[len(names) :]):
            raise unknown("column of the leaderboard", gate.column, columns)
        gates.check_labels(self.classes, self._request.of_labels.labels or ())
        table = table.cast({"tied_with_best": pl.Int8})
        if gate.one_class is not None:
            if len(table) and gate.label not in table["model"]:
                raise unknown("model", gate.label, table["model"].unique(maintain_order=True))
            table = table.filter(model=str(gate.label))
        return gates.Evidence(table, self._gated, names, self._sizes)

    def findings(self) -> Findings:
        metric, count = self._request.ranked_by.name, self.summary["model"].n_unique()
        return Findings(
            title=f"{count} model{'s' * (count != 1)} by {metric}, "
            f"on {self.plan.roles.truth.name} (truth)",
            by=self.by,
            confidence=self._request.of_labels.confidence,
            tables={"summary": self.summary},
            inputs=self._inputs,
            notes=self.notes,
            ranked_by=metric,
        )
