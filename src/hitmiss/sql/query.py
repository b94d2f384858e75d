"""What every query has: a table, its columns as SQL, and a template to render."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2

from hitmiss import errors
from hitmiss.fields import IMPROBABLE, ArgMax, Bucket, Field, Passes, Roles, Value, quoted
from hitmiss.options import Label, MetricOptions, check_group_names
from hitmiss.sql.dialects import Dialect

Context = dict[str, Any]
_NO_OPTIONS = MetricOptions()
_LARGEST_SINGLE = 3.4028234663852886e38


@cache
def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("hitmiss.sql"),
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, macro: str, context: Context) -> str:
    """Run one macro of a template.

    Templates indent what they nest, and a line break inside a name or a label must not be
    indented, so such breaks travel as private-use characters.
    """
    text = re.sub(r"\n\s*\n", "\n", str(_macro(template, macro)(_recode(context, _HIDE)))).strip()
    return text.translate(_SHOW)


def _macro(template: str, name: str) -> Any:
    return getattr(environment().get_template(f"{template}.sql.jinja").module, name)


_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_HIDE = {ord(c): 0x10FF00 + i for i, c in enumerate(_BREAKS)}
_SHOW = {hidden: plain for plain, hidden in _HIDE.items()}


def _recode(value: Any, table: Mapping[int, int]) -> Any:
    if isinstance(value, dict):
        return {_recode(k, table): _recode(v, table) for k, v in value.items()}
    if isinstance(value, list):
        return [_recode(item, table) for item in value]
    return value.translate(table) if isinstance(value, str) else value


class Query(NamedTuple):
    """A table and its columns. `source` is SQL, and may end in a WHERE.

    If its scores came in a list, `list_classes` are those of the positions.
    """

    dialect: Dialect
    source: str
    roles: Roles
    list_classes: Sequence[Label] = ()

    def context(
        self,
        inputs: Mapping[str, str],
        named: Sequence[Label] = (),
        options: MetricOptions = _NO_OPTIONS,
    ) -> Context:
        """The template's view of the query, with `inputs` read from the table beside the truth."""
        d, keys, truth = self.dialect, self.roles.keys, quoted(self.roles.truth)
        weight, order = self.roles.weight_name, options.order or ()
        if order and not options.truth_only and (left_out := [x for x in named if x not in order]):
            raise errors.HitmissError(errors.not_in_order(f'"{left_out[0]}"'))
        spelled = (*named[:1], *order, *options.priced_classes, *self.list_classes)
        faults = {
            "truth": label_faults(d, truth),
            "weight": d.literal(errors.bad_weight(weight)) if weight else "",
            "named": d.literal(errors.text_against_numbers(truth, "the classes that were named")),
            "unscored": d.literal(errors.unscored_class(truth)),
            "unlisted": d.literal(errors.unlisted_class(truth, self.list_classes)),
            "order": d.literal(errors.not_in_order()),
            **{x: d.literal(str(errors.broken(x))) for x in ("no_scale", "off_scale")},
        }
        return {
            "d": dict(d.fragments),
            "source": self.source,
            "group_keys": keys,
            "by": [d.identifier(group.name) for group in self.roles.by],
            "inputs": {
                **{key: as_sql(d, group) for key, group in zip(keys, self.roles.by, strict=True)},
                "truth": as_sql(d, self.roles.truth),
                **inputs,
            },
            "weight": self.roles.weight and as_sql(d, self.roles.weight),
            "named": [d.literal(label) for label in named],
            "order": [d.literal(label) for label in order],
            "list_classes": [d.literal(label) for label in self.list_classes],
            "truth_only": options.truth_only,
            "named_as_text": sorted({isinstance(x, str) for x in spelled}),
            "faults": faults,
        }

    def finish(self, template: str, verb: str, context: Context, columns: Mapping[str, str]) -> str:
        check_group_names([group.name for group in self.roles.by], columns)
        named = {self.dialect.identifier(name): value for name, value in columns.items()}
        body = render(template, verb, {**context, "columns": named})
        return f"{body}\n{self.dialect('ending')}".strip()


def label_faults(dialect: Dialect, column: str) -> dict[str, str]:
    return {
        "nested": dialect.literal(errors.not_labels(column)),
        "fraction": dialect.literal(errors.fractional_labels(column)),
    }


def as_sql(d: Dialect, value: Value) -> str:
    match value:
        case Field(path):
            return d.identifier(*path)
        case Bucket(field, unit):
            return d(unit, d("utc", as_sql(d, field)))
        case Passes(field):
            score = as_score(d, column := as_sql(d, field))
            return passes(d, value, score, d("is_single", column))
        case ArgMax(scores):
            values = [as_score(d, as_sql(d, field)) for field in scores.values()]
            floor = f"-{d('infinity')}"
            best = ", ".join([floor, *(f"COALESCE({x}, {floor})" for x in values)])
            cases = (f"WHEN {x} THEN {d.literal(k)}" for k, x in zip(scores, values, strict=True))
            return f"CASE GREATEST({best}) {' '.join(cases)} END"


def passes(d: Dialect, cut: Passes, score: str, is_single: str) -> str:
    limit = in_precision(d, cut.threshold, is_single)
    if not cut.is_assumed:
        return f"({score} >= {limit})"
    improbable = f"WHEN {score} NOT BETWEEN 0 AND 1 THEN {IMPROBABLE}"
    return f"CASE {improbable} WHEN {score} >= {limit} THEN 1 WHEN {score} >= 0 THEN 0 END"


def as_score(d: Dialect, column: str) -> str:
    """A score as a double, with NaN as NULL."""
    score = d("double", column)
    return f"CASE WHEN {d('not_nan', score)} THEN {score} END"


def as_label(d: Dialect, value: str) -> str:
    """A value of any type, with NaN as NULL."""
    return str(_macro("labels", "label")(dict(d.fragments), value))


def squared(d: Dialect, weight: str) -> str:
    return str(_macro("labels", "squared")(dict(d.fragments), weight))


def in_precision(d: Dialect, threshold: float, is_single: str) -> str:
    """A threshold, rounded to 32 bits if the score has 32 bits."""
    in_range = abs(threshold) <= _LARGEST_SINGLE
    rounded = struct.unpack("f", struct.pack("f", threshold))[0] if in_range else threshold
    if rounded == threshold:
        return d.double(threshold)
    return f"CASE WHEN {is_single} THEN {d.double(rounded)} ELSE {d.double(threshold)} END"
