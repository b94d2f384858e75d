"""Arrays that were passed in the place of column names, gathered into a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.options import several
from hitmiss.score_classes import checked_classes
from hitmiss.sources.arrays import as_series, columns_of, is_array, side_by_side
from hitmiss.sources.kinds import datasets

_LABELS = ("truth", "prediction", "baseline", "candidate")
_SINGLE = (*_LABELS, "baseline_score", "candidate_score", "weight", "cluster")
_ANSWERS = ("prediction", "predictions", "score", "baseline", "baseline_score")
_MAY_BE_LISTS = ("score", "baseline_score", "candidate_score", "predictions")
# These take several columns. One with no name of its own is called this.
_SEVERAL = {"by": "group", "predictions": "model", "features": "feature"}
_ONE_HOT = "For one-hot labels, pass y.argmax(axis=1). A score for each class goes in `score`."
_ONE_COLUMN = "Pass one of its columns, such as x[:, 1]."


def gathered(source: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A job's source, and its arguments with a name for each column."""
    if source is not None:
        _refuse_arrays(given)
        if datasets.is_dataset(source) and given.get("classes") is None:
            scores = [x for role in _MAY_BE_LISTS for x in several(given.get(role))]
            names = datasets.default_classes(source, given["truth"], scores)
            given = given | {"classes": names} if names else given
        return source, given
    roles = {role for role, x in given.items() if x is not None}
    for lacked, any_of in {"truth": ("truth", "truth_from"), "prediction": _ANSWERS}.items():
        if roles.isdisjoint(any_of):
            raise HitmissError(
                f"There is no source, and no {lacked}. Give a source, or else arrays, as in "
                f"{_example(given)}."
            )
    if "model" in roles:
        raise HitmissError(
            "`model` and `on` name columns. Pass the arrays in a dict, as the source."
        )
    table, named = _Table(given), dict(given)
    for role in _SINGLE:
        if role in roles:
            named[role] = table.add(role, role, given[role])
    if "score" in roles:
        named |= table.add_scores(given["score"])
    for role in _SEVERAL:
        if role in roles:
            named[role] = table.add_several(role, given[role])
    rows = side_by_side(list(table.columns.values()))
    if named.get("classes") is None and any(x.is_nested() for x in rows.dtypes):
        named["classes"] = table.names
    return rows, named


class _Table:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self.columns: dict[str, pl.Series] = {}
        self._given = given
        self.names = datasets.names_of(given["truth"])

    def add(self, role: str, name: str, values: Any) -> str:
        if isinstance(values, str | pl.Expr):
            raise HitmissError(
                f"`{role}` names a column, but there is no source. Pass the table first, or give "
                f"the values themselves, as in {_example(self._given)}."
            )
        if name in self.columns:
            raise HitmissError(
                f'Two columns are called "{name}". Name them in a dict for `{role}`.'
            )
        is_wide = len(getattr(values, "columns", ())) > 1
        series = None if is_wide else as_series(name, datasets.unwrapped(values))
        if series is None or (series.dtype.is_nested() and role not in _MAY_BE_LISTS):
            advice = _ONE_HOT if role in _LABELS else _ONE_COLUMN
            raise HitmissError(
                f'Column "{name}" has several values in a row, and must have one. {advice}'
            )
        are_scores = series.dtype.is_float() or series.dtype.is_nested()
        is_label = role in _LABELS or (role == "predictions" and not are_scores)
        self.columns[name] = (
            datasets.named(series, self.names) if self.names and is_label else series
        )
        return name

    def add_scores(self, values: Any) -> dict[str, Any]:
        """The arguments that stand for them."""
        if isinstance(values, Mapping):
            return {"score": {k: self.add("score", f"score_{k}", x) for k, x in values.items()}}
        classes = self._given.get("classes")
        if frame := columns_of(values):
            classes = checked_classes(classes) or (list(frame) if len(frame) > 1 else None)
            # Where `classes` are its columns' names, each still means its own column.
            names = classes if classes and set(classes) == set(frame) else frame
            scores = [as_series(str(name), frame[name]) for name in names]
            values = side_by_side(scores).select(pl.concat_arr(pl.all())).to_series()
        return {"score": self.add("score", "score", values), "classes": classes}

    def add_several(self, role: str, values: Any) -> list[str]:
        named = values if isinstance(values, Mapping) else columns_of(values)
        if not named:
            are_columns = isinstance(values, list | tuple) and all(map(is_array, values))
            columns = values if are_columns else [values]
            names = [_own_name(x) for x in columns]
            if not all(names) or len({*names, *self.columns}) < len(names) + len(self.columns):
                stem = _SEVERAL[role]
                names = [f"{stem}_{i + 1}" if names[1:] else stem for i in range(len(names))]
            named = dict(zip(names, columns, strict=True))
        return [self.add(role, str(name), x) for name, x in named.items()]


def _own_name(values: Any) -> str:
    name = getattr(values, "name", None) or getattr(values, "column_name", None)
    return name if isinstance(name, str) else ""


def _refuse_arrays(given: Mapping[str, Any]) -> None:
    for role in (*_SINGLE, "score", *_SEVERAL):
        values = given.get(role)
        listed = list(values.values()) if isinstance(values, Mapping) else values
        if role not in _SINGLE and isinstance(listed, list | tuple):
            is_data = not all(isinstance(x, str | pl.Expr) for x in listed)
        else:
            is_data = is_array(values)
        if is_data:
            raise HitmissError(
                f"`{role}` holds values, but the first argument is a source, so it must name a "
                f"column of that. To score arrays, give each by keyword: {_example(given)}."
            )


def _example(given: Mapping[str, Any]) -> str:
    if "predictions" in given:
        return 'hm.leaderboard(truth=y, predictions={"old": p, "new": q})'
    if "prediction" not in given:
        return "hm.compare(truth=y, baseline=p, candidate=q)"
    return "hm.evaluate(truth=y, prediction=p)"
