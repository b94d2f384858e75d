"""Renaming and merging classes. Like the rules of spelling, it runs on distinct values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames.labels import is_text
from hitmiss.options import Label
from hitmiss.tally import spelling

_SAME_VALUE = {"true": "1", "false": "0", "1": "true", "0": "false"}


class Respelling(NamedTuple):
    """How raw labels become classes. Those `from_text` are cells, in which `nulls` are missing."""

    from_text: bool
    nulls: Sequence[str]
    ignore_case: bool
    relabel: Mapping[Any, Label | None] | None

    def of(self, table: pl.DataFrame, names: Mapping[str, str]) -> spelling.Spellings:
        """For the label columns that change. `names` has each one's name in errors."""
        if self.relabel:
            return self._relabelled({role: table[role].unique() for role in names}, names)
        found = spelling.read_labels(table, names, self.nulls) if self.from_text else {}
        return spelling.lower_case(table, list(names), found) if self.ignore_case else found

    def unused(self, columns: Sequence[pl.Series]) -> list[Any]:
        """The old classes of `relabel` that none of these raw columns has."""
        olds, used = list(self.relabel or ()), set[int | None]()
        for values in columns if olds else ():
            places, text = self._places(values.dtype), self._text(values)
            used.update(map(places.get, text.filter(text.is_in(list(places)))))
        return [old for i, old in enumerate(olds) if i not in used]

    def new_name(self, label: Label) -> Label | None:
        values = pl.Series([label])
        place = self._places(values.dtype).get(self._text(values)[0])
        return label if place is None else list((self.relabel or {}).values())[place]

    def successor(self, label: Label) -> Label | None:
        """What a class becomes, if no row is left with its name."""
        new, names = self.new_name(label), [label, *(self.relabel or {}).values()]
        own, *news = self._written(names, is_exact=False)
        return None if new is label or own in news else new

    def _relabelled(
        self, raw: Mapping[str, pl.Series], names: Mapping[str, str]
    ) -> spelling.Spellings:
        given = list((self.relabel or {}).values())
        # In a source with types, Python's "1" is text, and the shell's 1 is whatever fits.
        words = (x for x in given if isinstance(x, str) and not isinstance(x, spelling.Spelled))
        is_exact = not self.from_text and any(True for _ in words)
        news = self._written(given, is_exact=is_exact)
        spelled = {role: self._text(x) for role, x in raw.items()}
        if self.from_text:
            spelled = spelling.without_gaps(spelled, kept=list(self._places(pl.String())))
        exact = [role for role, x in raw.items() if self._is_exact(x.dtype)]
        for role, x in spelled.items():  # scores are scores, even if 0 and 1 get names
            kept = x.filter(~x.is_in(list(self._places(raw[role].dtype))))
            spelling.check_comparable({role: kept}, names, exact)
        spelled = {role: self._renamed(x, raw[role].dtype, news) for role, x in spelled.items()}
        if self.from_text:
            spelled = spelling.without_gaps(spelled)
        spelling.check_comparable(spelled, names, exact)

        # The new classes have a say in the type, so that shards which lack some agree on it.
        read = pl.concat([*spelled.values(), news])
        read = read if is_exact else spelling.typed(read)
        first, *others = {x.dtype for x in raw.values()}
        if isinstance(first, pl.Enum) and not others and is_text(read.dtype):
            scale = self._renamed(self._text(first.categories), first, news)
            read = read.cast(pl.Enum(scale.drop_nulls().unique(maintain_order=True)), strict=False)
        return spelling.shared_out(raw, read)

    def _renamed(self, text: pl.Series, dtype: pl.DataType, news: pl.Series) -> pl.Series:
        places = self._places(dtype)
        return text.replace(pl.Series(list(places), dtype=pl.String), news[list(places.values())])

    def _places(self, dtype: pl.DataType) -> dict[str, int]:
        """Each old class as a column of this type would write it, and its place in `relabel`."""
        relabel, is_exact = self.relabel or {}, self._is_exact(dtype)
        news, places = list(relabel.values()), dict[str, int]()
        for i, old in enumerate(self._written(list(relabel), is_exact=is_exact)):
            if news[places.setdefault(old, i)] != news[i]:
                raise HitmissError(f'relabel gives the class "{old}" two new names.')
        same = {_SAME_VALUE[x]: i for x, i in places.items() if x in _SAME_VALUE and not is_exact}
        return same | places

    def _is_exact(self, dtype: pl.DataType) -> bool:
        return is_text(dtype) and not self.from_text

    def _text(self, values: pl.Series) -> pl.Series:
        is_exact = self._is_exact(values.dtype)
        text = values.cast(pl.String) if is_exact else spelling.as_read(values, self.nulls)
        return spelling.folded(text) if self.ignore_case else text

    def _written(self, labels: Sequence[Any], *, is_exact: bool) -> pl.Series:
        """The caller's classes as `_text` has the data's."""
        text = pl.Series([None if x is None else str(x) for x in labels], dtype=pl.String)
        is_kept = pl.Series([is_exact and isinstance(x, str) for x in labels])
        text = text.zip_with(is_kept, spelling.as_read(text).fill_null(text))
        return spelling.folded(text) if self.ignore_case else text
