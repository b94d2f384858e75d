"""Rows to counts, in Polars' streaming engine.

Counts come in two layouts, each after the group keys:

- pairs: `truth, prediction, rows` and, if weighted, `weight`;
- classes: `label, rows, abstained, tp, fp, fn, fn_abstained`. The first two are numbers of rows
  with that truth, and the rest are weighted. A null label holds the unlabelled rows.

Sums of squared weights, where they are counted, are `squares`, or `tp_squares` and so on.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

import polars as pl

from hitmiss.fields import By, IntoColumn
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import Selection, described, select
from hitmiss.frames.ops import byte
from hitmiss.frames.sizing import cheaper
from hitmiss.options import Label
from hitmiss.score_classes import own_names

# Those of the columns "weight" and "squares" that are added up beside the rows.
Weights = tuple[str, ...]
OUTCOMES = ("tp", "fp", "fn", "fn_abstained")
SQUARES = tuple(f"{name}_squares" for name in OUTCOMES)
_FEW_CLASSES = 64
_HIT, _MISTAKE, _UNANSWERED, _FALSE_ALARM, _NOTHING = range(5)
_truth, _prediction, _rows, _weight = map(pl.col, ("truth", "prediction", "rows", "weight"))
_label, _kind, _wrong = map(pl.col, ("label", "kind", "wrong"))
_WRONG = (_truth != _prediction).alias("wrong")  # null if either label is missing


class Labelled(NamedTuple):
    """Counts of rows (1 for a plain row) whose label columns share the type `dtype`.

    `fractional` has the label columns that could hold fractions, as errors call them, and
    `weight` is the name of the weight column, if any. `only` has the classes that the truth must
    keep to, and its name.
    """

    rows: pl.LazyFrame
    by: list[str]
    keys: list[str]
    dtype: pl.DataType
    fractional: dict[str, str]
    weight: str | None
    only: tuple[Sequence[str], str] | None = None
    has_squares: bool = False

    @property
    def weights(self) -> Weights:
        return weight_columns(weighted=bool(self.weight), squares=self.has_squares)

    def with_squares(self) -> Labelled:
        """Of plain rows: these, and the square of each one's weight."""
        return self._replace(rows=squared(self.rows), has_squares=True)

    def guards(self, **columns: pl.Expr) -> list[pl.Expr]:
        """The checks on counts, given the expression that stands for each original column."""
        checks = [
            rules.whole_labels(rules.is_fraction(columns.get(role, pl.col(role))), name)
            for role, name in self.fractional.items()
        ]
        if self.only:
            checks.append(rules.among(columns.get("truth", _truth), *self.only))
        if self.weight:
            checks.append(rules.sound_weights(columns["weight"], self.weight))
        return checks


def labelled(
    selection: Selection, names: Mapping[str, str], weight: str | None, named: Sequence[Label] = ()
) -> Labelled:
    """Apply the label rules. `names` has each label column's role, and its name in errors."""
    schema = selection.schema
    dtype = rules.label_type({name: schema[role] for role, name in names.items()}, named)
    columns = {role: rules.as_label(pl.col(role), schema[role], dtype) for role in names}
    fractional = {r: name for r, name in names.items() if rules.can_hold_fractions(schema[r])}
    rows = selection.rows.with_columns(**columns, **amounts(schema, weight))
    has_squares = "squares" in schema
    return Labelled(
        rows, selection.by, selection.keys, dtype, fractional, weight, None, has_squares
    )


def weight_columns(*, weighted: bool, squares: bool) -> Weights:
    return ("weight",) * weighted + ("squares",) * squares


def squared(rows: pl.LazyFrame) -> pl.LazyFrame:
    weight = _weight.cast(pl.Float64)
    return rows.with_columns(squares=weight * weight)


def amounts(schema: pl.Schema, weight: str | None) -> dict[str, pl.Expr]:
    """The columns to add up. Rows are summed, because `pl.len()` is 32 bits wide."""
    columns = {} if "rows" in schema else {"rows": byte(1)}
    return columns | (
        {"weight": rules.as_weight(_weight, schema["weight"], weight)} if weight else {}
    )


def labelled_rows(
    frame: pl.DataFrame | pl.LazyFrame,
    truth: IntoColumn,
    prediction: IntoColumn,
    by: By,
    weight: IntoColumn | None,
    named: Sequence[Label] = (),
) -> Labelled:
    selection = select(frame, by, truth=truth, prediction=prediction, weight=weight)
    names = {"truth": described(truth), "prediction": described(prediction)}
    rows = labelled(selection, names, None if weight is None else described(weight), named)
    classes = own_names(prediction)
    return rows._replace(only=(classes, names["truth"])) if classes else rows


def add_up(table: pl.LazyFrame, keys: Sequence[str], weights: Weights) -> pl.LazyFrame:
    """The rows, and their weight, for each combination of `keys` that occurs."""
    return table.group_by(keys).agg(_rows.sum(), *(pl.sum(name) for name in weights))


def checked_pairs(source: Labelled, pairs: pl.LazyFrame) -> pl.LazyFrame:
    """Run the checks on pair counts. Nothing else about an unlabelled row is looked at."""
    scored = _truth.is_not_null()
    if source.weight:
        pairs = pairs.with_columns(pl.when(scored).then(x).otherwise(0) for x in source.weights)
    labels = {role: pl.when(scored).then(pl.col(role)) for role in source.fractional}
    checks = source.guards(**labels, weight=_weight)
    return guarded(pairs, checks, "rows")


def count_pairs(source: Labelled) -> pl.LazyFrame:
    keys = [*source.keys, "truth", "prediction"]
    return checked_pairs(source, add_up(source.rows, keys, source.weights))


def count_classes(
    source: Labelled, via: Literal["pairs", "sides", "the cheaper"] = "sides"
) -> pl.LazyFrame:
    """Class counts, in flat memory up to some tens of thousands of classes in groups.

    Counting pairs first is up to twice as quick, but with many of them Polars' memory grows with
    the rows. For `the cheaper`, the table's size or its first rows decide.
    """
    rows, keys, weights, dtype = source.rows, source.keys, source.weights, source.dtype
    is_few = isinstance(dtype, pl.Enum) and len(dtype.categories) <= _FEW_CLASSES

    def by_pairs(rows: pl.LazyFrame) -> pl.LazyFrame:
        pairs = add_up(rows, [*keys, "truth", "prediction"], weights)
        return fold(pairs, keys, weights)

    def flat(rows: pl.LazyFrame) -> pl.LazyFrame:
        sides = _sides(rows, keys, weights)
        if not keys:  # quicker on text, but with three times the keys
            sides = add_up(sides, ["label", "kind"], weights)
        return _by_class(sides, keys, weights)

    if via == "pairs" or is_few or dtype == pl.Boolean:
        classes = by_pairs(rows)
    else:
        classes = flat(rows) if via == "sides" else cheaper(rows, keys, by_pairs, flat)
    checks = source.guards(
        truth=pl.when(_rows > 0).then(_label),
        prediction=pl.when(_rows == 0).then(_label),
        weight=pl.col("tp") + pl.col("fn"),
    )
    return guarded(classes, checks, "tp")


def fold(pairs: pl.LazyFrame, keys: list[str], weights: Weights) -> pl.LazyFrame:
    """Class counts from pair counts."""
    carried, (truth, prediction) = _carried(keys, weights), _each_side()
    pairs = pairs.with_columns(_WRONG).cache()
    mistakes = _filter_counts(pairs, _wrong, "weight" if weights else "rows")
    sides = [pairs.select(*carried, *truth), mistakes.select(*carried, *prediction)]
    return _by_class(pl.union(sides), keys, weights)


def _sides(rows: pl.LazyFrame, keys: list[str], weights: Weights) -> pl.LazyFrame:
    """What `fold` stacks, in one pipeline: given two, Polars would hold rows for the second."""
    carried, (truth, prediction) = _carried(keys, weights), _each_side()
    return (
        rows.with_columns(_WRONG)
        .select(*carried, truth=pl.struct(truth), prediction=pl.struct(prediction))
        .unpivot(index=carried)
        .unnest("value")
        .filter(_kind != _NOTHING)
    )


def _carried(keys: list[str], weights: Weights) -> list[str]:
    return [*keys, "rows", *weights]


def _by_class(sides: pl.LazyFrame, keys: list[str], weights: Weights) -> pl.LazyFrame:
    return sides.select(*keys, _label, *_class_amounts(weights)).group_by(*keys, _label).sum()


# On a small table, building these expressions takes longer than running them.
@cache
def _each_side() -> list[list[pl.Expr]]:
    """A pair counts for its true class and, if it is a mistake, against the predicted one."""
    answered = pl.when(_wrong).then(byte(_MISTAKE)).when(~_wrong).then(byte(_HIT))
    alarm = pl.when(_wrong).then(byte(_FALSE_ALARM))
    return [
        [_truth.alias("label"), answered.otherwise(byte(_UNANSWERED)).alias("kind")],
        [_prediction.alias("label"), alarm.otherwise(byte(_NOTHING)).alias("kind")],
    ]


@cache
def _class_amounts(weights: Weights) -> list[pl.Expr]:
    abstained = (_kind == _UNANSWERED) & _label.is_not_null()
    outcomes = _kind == _HIT, _kind == _FALSE_ALARM, (_kind == _MISTAKE) | abstained, abstained
    parts = {"rows": (_kind != _FALSE_ALARM, _rows), "abstained": (abstained, _rows)}
    for names, amount in zip((OUTCOMES, SQUARES), weights or ["rows"], strict=False):
        parts |= {name: (x, pl.col(amount)) for name, x in zip(names, outcomes, strict=True)}
    return [pl.when(c).then(x).otherwise(byte(0)).alias(name) for name, (c, x) in parts.items()]


def guarded(counts: pl.LazyFrame, checks: list[pl.Expr], total: str) -> pl.LazyFrame:
    return _filter_counts(counts, pl.all_horizontal(checks), total) if checks else counts


def _filter_counts(counts: pl.LazyFrame, condition: pl.Expr, total: str) -> pl.LazyFrame:
    """Naming a total keeps the optimiser from moving the filter down to the uncounted rows."""
    return counts.filter(condition | (pl.col(total) < 0))
