"""The rules for labels and groups, applied to the raw counts of whichever engine made them."""

from __future__ import annotations

import math
from typing import NamedTuple, cast

import polars as pl

from hitmiss.errors import HitmissError, no_threshold
from hitmiss.fields import IMPROBABLE, ArgMax, Field, Passes, Roles, quoted
from hitmiss.frames import counting
from hitmiss.frames.columns import Selection
from hitmiss.frames.labels import can_hold_fractions, label_type
from hitmiss.tally import spelling
from hitmiss.tally.choice import collected
from hitmiss.tally.renames import Respelling


class LabelRules(NamedTuple):
    roles: Roles
    respelling: Respelling

    def applied(self, raw: pl.DataFrame) -> tuple[pl.DataFrame, spelling.Spellings]:
        """Checked counts of pairs, and what each raw value turned out to mean.

        Counts that differ in any further column stay apart.
        """
        roles = self.roles
        names = {"truth": quoted(roles.truth)}
        names |= {role: quoted(x) for role, x in roles.predictions.items() if isinstance(x, Field)}
        spellings = self._spellings(raw, names)
        table = raw.with_columns(spelling.apply(spellings)) if spellings else raw

        for role, value in roles.predictions.items():
            if isinstance(value, ArgMax):  # counted as places in the list of classes
                inferred = self.respelling.from_text or spelling.were_typed(spellings, ["truth"])
                how = {"inferred": inferred, "ignore_case": self.respelling.ignore_case}
                classes = [spelling.resolve(x, table["truth"].dtype, **how) for x in roles.scores]
                table = table.with_columns(
                    pl.Series(role, classes).gather(table[role].cast(pl.Int64))
                )
                names[role] = "the classes of the score columns"

        schema = table.schema
        # Two raw values may have become one.
        is_merged = (
            spellings
            or any(can_hold_fractions(schema[role]) for role in names)
            or any(schema[key].is_float() for key in roles.keys)
        )
        dtype = label_type({name: schema[role] for role, name in names.items()})
        is_typed = all(schema[role] == dtype for role in names)
        if is_typed and not is_merged and (not roles.weight or _has_final_weights(table)):
            return table, spellings
        rows = counting.labelled(
            Selection.of(table.lazy(), schema, roles.keys), names, roles.weight_name
        )
        pairs = counting.add_up(rows.rows, _cell(raw), rows.weights) if is_merged else rows.rows
        return collected(counting.checked_pairs(rows, pairs), len(table)), spellings

    def _spellings(self, raw: pl.DataFrame, names: dict[str, str]) -> spelling.Spellings:
        how = self.respelling
        if not how.from_text:
            return how.of(raw, names)
        _refuse_repeated_header(raw, self.roles)
        groups = (key for key in self.roles.keys if raw.schema[key] == pl.String)
        return how.of(raw, names) | {x: spelling.read_group(raw[x], how.nulls) for x in groups}


def _cell(pairs: pl.DataFrame) -> list[str]:
    return [name for name in pairs.columns if name not in ("rows", "weight", "squares")]


def _has_final_weights(pairs: pl.DataFrame) -> bool:
    """Whether the checks would neither refuse a weight nor change one."""
    weight = pairs["weight"]
    if weight.dtype != pl.Float64 or weight.has_nulls() or pairs["truth"].has_nulls():
        return False
    return math.isfinite(weight.sum()) and cast(float, weight.min() or 0) >= 0


def as_passed(cells: pl.DataFrame, roles: Roles) -> tuple[pl.DataFrame, str | None]:
    """Counts at an assumed threshold with booleans for predictions, and why it fails if it does."""
    cut = roles.predictions.get("prediction")
    if not (isinstance(cut, Passes) and cut.is_assumed):
        return cells, None
    fails = IMPROBABLE in cells.drop_nulls("truth")["prediction"]
    passed = cells.with_columns(pl.col("prediction") == 1).group_by(_cell(cells)).sum()
    return passed, no_threshold(quoted(cut)) if fails else None


def _refuse_repeated_header(raw: pl.DataFrame, roles: Roles) -> None:
    """Refuse a truth and a prediction that spell their columns' names, and meet nothing else."""
    labels = {"truth": roles.truth, **roles.predictions}
    if any(x.name.isdigit() for x in labels.values()):  # as pandas names a lone column
        return
    is_name = [pl.col(role).cast(pl.String).eq_missing(x.name) for role, x in labels.items()]
    suspects = raw.filter(pl.any_horizontal(is_name))
    if len(suspects) and len(raw) > 1 and len(suspects.filter(is_name)) == len(suspects):
        raise HitmissError(
            "The header appears again among the rows, as when files are joined end to end. "
            "Pass the files separately."
        )
