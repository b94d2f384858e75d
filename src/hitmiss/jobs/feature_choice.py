"""Which columns a slice search uses, and why it leaves the others out."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import cast

import polars as pl

from hitmiss.engines.feature_rows import type_in
from hitmiss.errors import HitmissError, listing
from hitmiss.fields import Bucket, Field, Roles, Scan, quoted
from hitmiss.frames.labels import is_text
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.naming import find, find_group, lookup, type_of
from hitmiss.sources.source import Source, Table
from hitmiss.stats.features import FINENESS, Feature, Kind

_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row))$|[a-z](Id|ID)$")
_SCORE = re.compile(r"(?i)score|prob|conf(idence|$)|pred|^p([\W_\d]|$)|softmax|likelihood")
_LOGIT = re.compile(r"(?i)logit|log_?(prob|odds)")
# With fewer values than this, a column is no id, even if none of them is repeated.
_FEW_VALUES = 20


class Choice:
    """The columns that are still in, each with the unit of its cuts if one was named."""

    def __init__(self, source: Source, request: Request) -> None:
        self._schema, self._is_named = source.schema, request.features is not None
        self._left_out: dict[str, list[str]] = {}
        self.fields: dict[Field, str | None] = {}
        for name in several(request.features):
            if not isinstance(name, str):
                raise HitmissError(
                    "A slice is an SQL condition on the source, so `features` takes the names of "
                    "columns. Add a computed one to the table first."
                )
            found = find_group(name, source.schema)
            self.fields |= {found.field: found.unit} if isinstance(found, Bucket) else {found: None}
        if not self._is_named:
            self.fields = dict.fromkeys(Field((name,)) for name in source.schema)
        elif not self.fields:
            raise HitmissError("`features` is empty. Leave it out to use the columns that fit.")
        for field in list(self.fields):
            dtype = type_of(field, source.schema) or pl.Unknown()
            if not self._is_named and field.name in source.repeated:
                self._drop(field, "the name of two columns")
            elif dtype != pl.Unknown or not (self._is_named or source.home == "warehouse"):
                self._kind(field, dtype)

    def without_roles(self, roles: Roles, request: Request) -> None:
        """A column that was named stays, so that the truth can be a feature."""
        given: dict[str, Sequence[object]] = {
            "the truth": [roles.truth, request.truth],
            "a score": [*roles.scores.values(), *request.scores.values()],
            "the prediction": [*roles.predictions["prediction"].inputs, request.prediction],
            "the weight": [roles.weight, request.weight],
            "a group": [x for x in roles.by if isinstance(x, Field)],
            "a join's key": [lookup(x, self._schema) for x in several(request.on)],
        }
        for role, columns in () if self._is_named else given.items():
            for x in columns:
                for field in self._fields_of(x):
                    self._drop(field, role)

    @property
    def aliases(self) -> dict[Field, str]:
        """The column that each will have among the rows."""
        return {field: f"hm_feature_{i}" for i, field in enumerate(self.fields)}

    def scan(self, roles: Roles, where: str | None) -> Scan:
        return roles._replace(by=[*roles.by, *self.fields]).scan(where)

    def typed(self, rows: Table) -> list[Feature]:
        """Those that can be features, by the types that their `aliases` have there."""
        features = []
        for field, alias in self.aliases.items():
            if kind := self._kind(field, dtype := type_in(rows, alias)):
                features.append(Feature(field, alias, kind, dtype, self.fields[field]))
        return features

    def fitting(self, samples: Mapping[Feature, pl.DataFrame]) -> dict[Feature, pl.DataFrame]:
        """Those that are worth a search, judged by each one's values and their rows."""
        for feature, counts in () if self._is_named else samples.items():
            if why := _misfit(feature, counts):
                self._drop(feature.field, why)
        return {x: counts for x, counts in samples.items() if x.field in self.fields}

    def check_any(self) -> None:
        if not self.fields:
            raise HitmissError(" ".join(["No column can be a feature.", *self.notes()]))

    def notes(self) -> list[str]:
        parts = [f"{listing(names)} ({why})" for why, names in self._left_out.items()]
        advice = "To choose the columns yourself, give `features` (--features)."
        return [f"Left out of the search: {'; '.join(parts)}. {advice}"] if parts else []

    def _fields_of(self, column: object) -> list[Field]:
        if isinstance(column, pl.Expr):
            return [find(name, self._schema) for name in column.meta.root_names()]
        found = lookup(column.name, self._schema) if isinstance(column, Field) else None
        return [found] if found else []

    def _kind(self, field: Field, dtype: pl.DataType) -> Kind | None:
        if isinstance(dtype, pl.Datetime | pl.Date):
            return "time"
        if self.fields[field] and not is_text(dtype):
            raise HitmissError(
                f"Column {quoted(field)} holds {dtype}, but only a time has buckets."
            )
        if dtype == pl.Boolean:
            return "boolean"
        if dtype.is_numeric():
            return "number"
        if dtype == pl.Null or (is_text(dtype) and dtype != pl.Binary):
            return "text"
        if self._is_named:
            raise HitmissError(
                f"The feature {quoted(field)} holds {dtype.base_type()}, not text, numbers, "
                "booleans or times. Cast it or, of a struct, name a field, as in meta.region."
            )
        self._drop(field, "nested" if dtype.is_nested() else f"of the type {dtype.base_type()}")
        return None

    def _drop(self, field: Field, why: str) -> None:
        if field in self.fields:
            del self.fields[field]
            self._left_out.setdefault(why, []).append(quoted(field))


def _misfit(feature: Feature, counts: pl.DataFrame) -> str | None:
    values, name = counts["value"], feature.field.name
    if len(values) + (feature.has_nulls or feature.has_nan) < 2:
        return "constant, or nearly"
    is_varied = len(values) > max(_FEW_VALUES, counts["rows"].sum() / 2)
    is_called_id = bool(_ID.search(name)) and (is_varied or len(values) > FINENESS[1].words)
    if feature.kind == "text":
        is_prose = is_varied and values.str.contains(" ").sum() > len(values) / 2
        return "free text" if is_prose else "an id" if is_varied or is_called_id else None
    if feature.kind != "number" or values.is_empty():
        return None
    if (values == values.floor()).all():
        is_serial = len(values) == counts["rows"].sum() == values[-1] - values[0] + 1
        return "an id" if is_called_id or (is_varied and is_serial) else None
    are_shares = cast(float, values.min()) >= 0 and cast(float, values.max()) <= 1
    is_score = _LOGIT.search(name) or (are_shares and _SCORE.search(name))
    return "like a model's score" if is_score else None
