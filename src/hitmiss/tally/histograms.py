"""The histograms of scores that counts may hold, as a table and as one column of their file.

The table has the groups' keys, and the lists that `HowCounted.score_lists` names. A group may have
several rows, which add up. A file's rows of nulls stay, since dropping them copies the rest.
"""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from hitmiss.metrics.bins import BEYOND
from hitmiss.options import Label
from hitmiss.tally.spelling import resolve
from hitmiss.tally.storage import SCORES, TENTHS, HowCounted, damaged


def beside(counts: pl.DataFrame, table: pl.DataFrame, how: HowCounted) -> pl.DataFrame:
    """A file's `counts`, with each group's one row of `table` on the group's first row."""
    keys = (counts[name].alias(key) for name, key in zip(how.by, how.keys, strict=True))
    is_first = pl.struct(how.keys).is_first_distinct() if how.by else pl.first() == 0
    rows = pl.DataFrame([pl.int_range(len(counts), eager=True).alias("row"), *keys])
    own = table.select(*how.keys, pl.struct(list(how.score_lists)).alias(SCORES), first=True)
    found = rows.with_columns(first=is_first).join(
        own, [*how.keys, "first"], "left", nulls_equal=True, maintain_order="left"
    )
    return counts.with_columns(found[SCORES].alias(how.saved_names[SCORES]))


def taken_from(stored: pl.DataFrame, how: HowCounted) -> pl.DataFrame:
    """The table in a file's rows, which have their standard names."""
    assert how.scores
    lists, dtype = how.score_lists, stored.schema[SCORES]
    if dtype != pl.Struct({name: pl.List(item) for name, item in lists.items()}):
        raise damaged(f'"{SCORES}" does not have the lists {", ".join(lists)}')
    table = stored[[*how.keys, SCORES]].unnest(SCORES)
    sizes = dict.fromkeys(how.bin_lists, table["bins"].list.len())
    for name in lists:
        expected = TENTHS if name == "score_sums" else len(how.scores.classes)
        is_right = (table[name].list.len() == sizes.get(name, expected)).fill_null(False)
        if not (is_right | stored[SCORES].is_null()).all():
            raise damaged(f'a list of "{name}" has the wrong length')
    return table


def are_probabilities(table: pl.DataFrame) -> bool:
    bins = table["bins"].list
    return bool(((bins.min() >= -BEYOND) & (bins.max() < BEYOND)).all())


def renamed_classes(
    how: HowCounted,
    truths: pl.Series,
    raw: pl.Series,
    read: pl.Series,
    new_name: Callable[[Label], Label | None],
) -> tuple[Label, ...] | None:
    """The scores' classes once `raw` labels are `read` anew, unless some row changes its side."""
    assert how.scores
    known, classes = set(truths), list[Label]()
    moved = {old: new for old, new in zip(raw, read, strict=True) if old in known}
    for label in how.scores.classes:
        old = resolve(label, raw.dtype, inferred=how.from_text)
        if (name := new_name(old)) is None:
            return None
        new = moved.get(old, resolve(name, read.dtype, inferred=how.from_text))
        if new in classes or any(x is None or x == new for k, x in moved.items() if k != old):
            return None
        classes.append(new)
    return tuple(classes)
