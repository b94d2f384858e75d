"""The counts of classes that are not known beforehand, inside one aggregate expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from hitmiss.frames import labels as rules
from hitmiss.frames.ops import OPS, field
from hitmiss.frames.pair_codes import PairCodes
from hitmiss.frames.typed import Rows, by_context
from hitmiss.metrics.algebra import Counts, true_negatives
from hitmiss.options import Label

_SUMS = ("tp", "fp", "fn", "abstained", "pairs")


def over_classes(
    rows: Rows,
    named: Sequence[Label],
    formula: Callable[[pl.DataType], pl.Expr],
    *,
    needs_rows: bool,
) -> pl.Expr:
    """Evaluate a formula on a group's classes: structs with `label` and the fields of `Counts`.

    The formula is given the type of `label`. The `named` classes are there even without rows.
    With `needs_rows`, a group with no labelled row gives null. The checks are in the same
    pipeline as the counting, because Polars would buffer rows for a second one.
    """
    codes, weighted = PairCodes(rows.dtype), rows.weight is not None

    def score(pairs: pl.Expr) -> pl.Expr:
        classes = _classes(pairs, codes, named, weighted=weighted)
        value = formula(codes.dtype)
        if needs_rows:
            value = pl.when(field("pairs").sum() > 0).then(value)
        return classes.list.eval(value).list.first()

    if rows.weight is not None:
        labels = (x.alias(role) for role, x in rows.labels.items())
        each = pl.struct(*labels, amount=rows.weight).implode(maintain_order=False)
        coded = pl.struct(field("amount"), code=codes.encode(*map(field, rows.labels)))
        return rows.checked(score(each.list.eval(coded).list.eval(_totals("code", ["amount"]))))
    code = rows.checked_rows(codes.encode(*rows.labels.values()).alias("code"))
    return by_context(lambda grouped: _kept(code, score) if grouped else _streamed(code, score))


def _kept(code: pl.Expr, score: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """In a group-by, `value_counts` would hold whole columns. This holds only the codes."""
    counts = pl.element().value_counts(name="amount").struct.rename_fields(["code", "amount"])
    return score(code.implode(maintain_order=False).list.eval(counts))


def _streamed(code: pl.Expr, score: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """Whatever `implode` is given leaves the streaming engine, unless it is a struct's field."""
    # Used once: it gives a different order each time. The null stands in for an empty table.
    counts = code.value_counts(name="amount").append(pl.lit(None))
    # Without the inner `first`, each pair would get a copy of the list of pairs.
    scored = pl.struct(pair=counts).struct.eval(value=score(pl.field("pair").implode()).first())
    # Here `first` fails in `over`, and `struct.field` fails if there is no group at all.
    return pl.list([scored.get(0)]).list.eval(field("value")).list.first()


def _classes(
    pairs: pl.Expr, codes: PairCodes, named: Sequence[Label], *, weighted: bool
) -> pl.Expr:
    dtype = pl.Float64 if weighted else pl.Int64
    truth, prediction = codes.decode(field("code"))
    pair = pl.struct(truth=truth, prediction=prediction, amount=field("amount").cast(dtype))
    pairs = pairs.list.eval(pair.filter(field("code").is_not_null()))

    truth, prediction, amount = map(field, ("truth", "prediction", "amount"))
    hit, none = truth.eq_missing(prediction), amount * 0
    sides = pl.struct(
        label=truth,
        tp=amount * hit,
        fp=none,
        fn=amount * ~hit,
        abstained=amount * prediction.is_null(),
        pairs=none + 1,
    ).append(
        pl.struct(label=prediction, tp=none, fp=amount * ~hit, fn=none, abstained=none, pairs=none)
    )
    entries = pairs.list.eval(sides)
    if named:
        zeros = (pl.lit(0, dtype).alias(name) for name in _SUMS)
        empty = rules.series(named, codes.dtype).to_frame().select(pl.struct("label", *zeros))
        entries = entries.list.concat(pl.lit(empty.to_series().implode()).first())

    tn = true_negatives(Counts(*map(field, Counts._fields)), pl.Expr.sum, OPS, weighted=weighted)
    classes = entries.list.eval(_totals("label", _SUMS))
    return classes.list.eval(pl.struct(*map(field, ("label", *_SUMS)), tn=tn))


def _totals(key: str, amounts: Sequence[str]) -> pl.Expr:
    """A group-by inside `list.eval`, without the null key."""
    sums = pl.struct(field(key), *(field(name).sum().over(field(key)) for name in amounts))
    return sums.filter(field(key).is_first_distinct() & field(key).is_not_null())
