"""Example mistakes as SQL: whole rows of a table whose columns need not be known."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hitmiss.errors import HitmissError
from hitmiss.fields import Field
from hitmiss.options import Label, MetricOptions
from hitmiss.sql import label_queries
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.label_queries import Predicted
from hitmiss.sql.query import Context, Query, as_label, as_score, as_sql, render

type Stages = Sequence[Mapping[str, str]]

_ROW, _RANK = "hitmiss_row", "hitmiss_rank"
_OURS = re.compile(
    r"hitmiss_(source|row|key_\d+|truth|prediction|doubt|amount|rank)", re.IGNORECASE
)


class Confidence(NamedTuple):
    """Which score says how sure a prediction was.

    That is `own`, by the value of the prediction, or else low values of `against`. A `lone` score
    says so for every prediction.
    """

    own: Mapping[Label, Field | None] = {}
    against: Field | None = None
    lone: Field | None = None

    def doubt(self, d: Dialect, prediction: str) -> dict[str, str]:
        """The column to sort by, if there is a score."""

        def score(field: Field | None) -> str:
            return as_score(d, as_sql(d, field)) if field else d("double", "NULL")

        if not any(self):
            return {}
        if self.lone:
            return {"hitmiss_doubt": f"-{score(self.lone)}"}
        other = score(self.against)
        if self.against:
            other = f"CASE WHEN {as_label(d, prediction)} IS NOT NULL THEN {other} END"
        cases = " ".join(f"WHEN {d.literal(k)} THEN -{score(x)}" for k, x in self.own.items())
        return {"hitmiss_doubt": f"CASE {prediction} {cases} ELSE {other} END" if cases else other}


def mistakes(
    query: Query, stages: Stages, prediction: Predicted, confidence: Confidence, n: int
) -> str:
    """The `stages` add the columns that the query's roles name, and its table lacks."""
    d, weight = query.dialect, query.roles.weight
    options = MetricOptions(labels=tuple(confidence.own) or None)
    added = confidence.doubt(d, prediction.sql)
    added |= {"hitmiss_amount": d("double", as_sql(d, weight))} if weight else {}
    context = label_queries.label_context(query, prediction, options)
    return render("mistakes", "mistakes", context | _context(query, added, n, stages))


def candidates(query: Query, may_be_wrong: str, confidence: Confidence, n: int) -> str:
    """Up to `n` rows for each combination of raw values, which are taken as they are, unchecked.

    They come in the order that settles ties. After the table's columns are the keys, truth,
    prediction and doubt, each with the prefix `hitmiss_`.
    """
    d, roles = query.dialect, query.roles
    added = {f"hitmiss_{role}": as_sql(d, x) for role, x in roles.cell.items()}
    added |= confidence.doubt(d, added["hitmiss_prediction"])
    conditions = ["hitmiss_truth IS NOT NULL", f"({may_be_wrong})"]
    if roles.weight:
        added["hitmiss_amount"] = d("double", as_sql(d, roles.weight))
        conditions.append("hitmiss_amount > 0")
    context = _context(query, added, n) | {"condition": " AND ".join(conditions)}
    return render("mistakes", "candidates", context)


def check_names(columns: Iterable[str]) -> None:
    """Refuse a table's column that `candidates` would take for one of its own."""
    if name := next(filter(_OURS.fullmatch, columns), None):
        raise HitmissError(f'The query needs the name "{name}" for itself. Rename that column.')


def _context(query: Query, added: dict[str, str], n: int, stages: Stages = ()) -> Context:
    d = query.dialect
    pair = [f"hitmiss_{x}" for x in (*query.roles.keys, "truth", "prediction")]
    steps = [{_ROW: d("row", "hitmiss_source")}]
    steps += ({d.identifier(name): x for name, x in stage.items()} for stage in stages)
    ours = dict.fromkeys([*(name for x in steps for name in x), *pair, *added, _RANK])
    return {
        "d": dict(d.fragments),
        "source": query.source,
        "steps": steps,
        "added": added,
        "pair": pair,
        "n": n,
        "is_duckdb": d.name == "duckdb",
        "is_ranked": "hitmiss_doubt" in added,
        "whole_row": d("columns", _ROW, ", ".join(ours)),
    }
