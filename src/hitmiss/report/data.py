"""The report for other programs: every row and every digit, as JSON or CSV."""

from __future__ import annotations

import json
import math

import polars as pl

from hitmiss.frames.columns import column
from hitmiss.frames.labels import is_text
from hitmiss.report.findings import Findings

# A spreadsheet runs a cell that starts like this. A leading apostrophe keeps it text.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"


def as_json(findings: Findings) -> str:
    def strict(value: object) -> object:
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        if isinstance(value, dict):
            return {key: strict(x) for key, x in value.items()}
        return list(map(strict, value)) if isinstance(value, list) else value

    tables = {name: strict(table.to_dicts()) for name, table in findings.listed.items()}
    notes = {"notes": findings.notes} if findings.notes else {}
    return json.dumps({**tables, **notes}, allow_nan=False, default=str) + "\n"


def as_csv(findings: Findings) -> str:
    """All the tables in one, told apart by the first column."""
    source = "table" + "_" * ("table" in findings.by)
    note = "note" + "_" * ("note" in findings.by)
    notes = {"notes": pl.DataFrame({note: findings.notes})} if findings.notes else {}
    tables = {**findings.listed, **notes}
    parts = (x.select(pl.lit(name).alias(source), pl.all()) for name, x in tables.items())
    table = pl.concat(parts, how="diagonal_relaxed")
    text = [name for name, dtype in table.schema.items() if is_text(dtype)]
    table = table.with_columns(_inert(column(name).cast(pl.String)) for name in text)
    table.columns = pl.select(_inert(pl.lit(pl.Series(table.columns)))).to_series().to_list()
    # Quoted, or a spreadsheet that splits on semicolons would find a formula inside a label.
    risky = any(
        table[:, i].str.contains("[;\t]").any() for i, t in enumerate(table.dtypes) if is_text(t)
    )
    return table.write_csv(quote_style="non_numeric" if risky else "necessary")


def _inert(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(_CONTROL, "\ufffd").str.replace(_FORMULA, "'$1")
