"""Notes on classes that move a macro average far more than their rows would."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from hitmiss.frames.ops import OPS, aggregate, at_once, per_group
from hitmiss.frames.tables import as_doubles
from hitmiss.jobs.doubts import some
from hitmiss.jobs.notes.model import DIGITS, Model, Row
from hitmiss.metrics.algebra import Classes, Counts, true_negatives
from hitmiss.metrics.outputs import Group, Output
from hitmiss.report import shown

# A tiny class has less than this part of the rows of the average class.
_TINY = 0.1
_LEAST_DRAG, _LEAST_SHOWN = 0.02, 0.0001
_COUNTS = as_doubles(Counts(*map(pl.col, ("tp", "fp", "fn", "tn", "fn_abstained"))))
_label, _size, _is_true = pl.col("label"), pl.col("size"), pl.col("rows") > 0
_all, _true, _kept = map(pl.col, ("all", "true", "kept"))


def strays(model: Model) -> str | None:
    if model.how.cutoff or model.options.truth_only or not _macros(model):
        return None
    if (found := model.pooled.filter(~_is_true)["label"]).is_empty():
        return None
    is_stray = _label.is_in(found.implode())
    for column, groups in _averages(model, model.decided.with_columns(is_suspect=is_stray)):
        change = (_true - _all).abs()
        if (moved := groups.filter(change >= _LEAST_SHOWN)).is_empty():
            continue
        worst = model.worst(moved, change)[0]
        what = "1 class is" if len(found) == 1 else f"{len(found):,} classes are"
        return (
            f"{what} predicted but never true ({some(found.sort())}), and macro averages count "
            'each like any other. To count such an answer only as a miss, give labels="truth" '
            f"(--labels truth). That takes {_change(model, column, worst, 'true')}."
        )
    return None


def tiny_classes(model: Model) -> str | None:
    """Tiny in a group, and in all together: chance leaves some group short of any class."""
    if not _macros(model):
        return None
    if (rare := model.pooled.filter(_is_tiny([]))["label"]).is_empty():
        return None
    is_tiny = _is_tiny(model.keys) & _label.is_in(rare.implode())
    classes = model.decided.with_columns(
        is_suspect=is_tiny & ~model.among(model.options.named_classes)
    )
    for column, groups in _averages(model, classes):
        drag = ((_kept - _true) * (1 if column.metric.higher_is_better else -1)).round(DIGITS)
        if (dragged := groups.filter(drag >= _LEAST_DRAG, pl.col("others") > 1)).is_empty():
            continue
        worst = model.worst(dragged, drag)[0]
        labels, rows = pl.Series(worst["suspects"]).sort(), worst["suspect_rows"]
        what = "1 tiny class" if len(labels) == 1 else f"{len(labels):,} tiny classes"
        more = f" It drags in {len(dragged):,} of {len(model.groups):,} groups." * bool(model.keys)
        return (
            f"A macro average counts {what} ({some(labels)}), with {rows:,} of the "
            f"{worst['rows']:,} rows, like any other. Giving only the other {worst['others']:,} "
            f"true classes as `labels` (--labels) takes {_change(model, column, worst, 'kept')}."
            f"{more}"
        )
    return None


def _macros(model: Model) -> list[Output]:
    """The macro averages that are shown, F1's first, unless the caller chose their classes."""
    found = [x for x in model.judged if x.average == "macro" and not model.options.labels]
    return sorted(found, key=lambda x: x.name != "f1_macro")


def _is_tiny(keys: list[str]) -> pl.Expr:
    mean = per_group(pl.when(_is_true).then(_size).mean(), keys)
    return _is_true & ((_size / mean).round(DIGITS) < _TINY)


def _averages(model: Model, classes: pl.DataFrame) -> Iterator[tuple[Output, pl.DataFrame]]:
    """In each group with a suspect class, each average three ways.

    It is over `all` the classes that the result has, the `true` ones, and those `kept` of these.
    """
    keys, calculator, is_suspect = model.keys, model.options.calculator(OPS), pl.col("is_suspect")
    tn = true_negatives(
        _COUNTS, lambda x: per_group(x.sum(), keys), OPS, weighted=model.how.weighted
    )
    table = classes.lazy().filter(per_group(is_suspect.any(), keys)).with_columns(tn=tn)
    is_kept = _is_true & ~is_suspect
    ways = {"all": _is_true | (not model.options.truth_only), "true": _is_true, "kept": is_kept}
    facts = {
        "rows": pl.sum("rows"),
        "others": is_kept.sum(),
        "suspects": _label.filter(is_suspect).implode(),
        "suspect_rows": (pl.col("rows") * is_suspect).sum(),
    }

    def average(column: Output, among: pl.Expr) -> pl.Expr:
        listed = Classes(OPS, [_COUNTS], lambda x: pl.when(among).then(x).sum())
        return calculator.of_group(column, Group(listed, listed, listed)).fill_nan(None)

    for column in _macros(model):
        values = {name: average(column, among) for name, among in ways.items()}
        yield column, at_once(aggregate(table, keys, **values, **facts))


def _change(model: Model, column: Output, group: Row, to: str) -> str:
    where = f" in {model.group_name(group)}, where it matters most" * bool(model.keys)
    return f"{column.name} from {shown.number(group['all'])} to {shown.number(group[to])}{where}"
