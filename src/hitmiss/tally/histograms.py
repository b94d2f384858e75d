"""The histograms of scores that counts may hold, as a table and as one column of their file.

The table has the groups' keys, and the lists that `HowCounted.score_lists` names. A group may have
several rows, which add up.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import polars as pl

from hitmiss.options import Label
from hitmiss.tally.spelling import resolve
from hitmiss.tally.storage import SCORES, TENTHS, HowCounted, Scored, damaged


class Holder(Protocol):
    @property
    def how(self) -> HowCounted: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def lost_scores(self) -> str | None: ...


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
    table = stored.select(*how.keys, SCORES).drop_nulls(SCORES).unnest(SCORES)
    sizes = dict.fromkeys(how.bin_lists, table["bins"].list.len())
    for name in lists:
        expected = TENTHS if name == "score_sums" else len(how.scores.classes)
        if not table[name].list.len().eq_missing(sizes.get(name, expected)).all():
            raise damaged(f'a list of "{name}" has the wrong length')
    return table


def why_apart(parts: Sequence[Holder]) -> str | None:
    """Why these counts have no histograms in common, if any of them has or had one."""

    def origin(part: Holder) -> str:
        return part.inputs[0] if part.inputs else "some counts in memory"

    def traits(x: Scored) -> object:
        return [str(name).casefold() for name in (*x.columns, *x.classes)], x.per_class, x.logits

    if lost := next(filter(None, (part.lost_scores for part in parts)), None):
        return lost
    if not (having := [(part, part.how.scores) for part in parts if part.how.scores]):
        return None
    if lacking := [part for part in parts if not part.how.scores]:
        return f"they were merged with {origin(lacking[0])}, where no scores were saved"
    (first, own), *others = having
    for part, scored in others:
        if traits(scored) != traits(own):
            return f"{origin(first)} and {origin(part)} differ in their score columns or classes"
    return None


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
