"""Class counts as NumPy arrays, in the order of the tables that are made from them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from hitmiss.frames.counting import OUTCOMES, SQUARES
from hitmiss.frames.labels import series
from hitmiss.metrics.arrays import Array
from hitmiss.options import Label
from hitmiss.tally.ranks import Ranks, ranked, ranked_rows, taken
from hitmiss.tally.storage import HowCounted


class ClassArrays:
    """A row for each class of each group, sorted, with the `amounts` of `frames.counting`.

    Each row has the rank of its `group` and of its `label`, which is `nobody` if null. Every
    group with a scored row lists the `named` classes.
    """

    @np.errstate(over="ignore")  # as Polars adds weights
    def __init__(self, cells: pl.DataFrame, how: HowCounted, named: Sequence[Label] = ()) -> None:
        self._keys, size = [cells[key] for key in how.keys], len(cells)
        groups, self._of_groups = ranked_rows(self._keys, size)
        columns = [cells[name] for name in how.labels]
        columns += [series(named, columns[0].dtype)] if named else []
        self._labels = pl.concat(columns).alias("label")
        labels, self._of_labels = ranked(self._labels).packed()
        self.group_count, self.nobody = groups.size, labels.size - self._labels.has_nulls()
        truth, prediction = labels.places[:size], labels.places[size : 2 * size]
        listed = labels.places[len(how.labels) * size :]
        self._named = dict(zip(named, listed.tolist(), strict=True))

        # Each entry is a class in a group: a cell's own, one given by mistake, or a named one.
        entries = [(groups.places, truth)]
        if how.layout == "pairs":
            prediction = np.where(truth == self.nobody, truth, prediction)  # never looked at
            hits, alarms, misses, silences = outcomes(truth, prediction, self.nobody)
            entries.append((groups.places[alarms], prediction[alarms]))
        if named:
            scored = np.bincount(groups.places[truth != self.nobody]).nonzero()[0]
            entries.append((scored.repeat(len(listed)), np.tile(listed, len(scored))))
        group, label = (
            map(np.concatenate, zip(*entries, strict=True)) if entries[1:] else entries[0]
        )
        order = Ranks(label, labels.size).within(Ranks(group, groups.size))
        given = {name: cells[name].to_numpy() for name in how.amounts}
        if not entries[1:] and (order.places[1:] > order.places[:-1]).all():
            self.group, self.label, self.amounts = group, label, given
            return
        rows, of_rows = order.packed()
        self.group, self.label = group[of_rows], label[of_rows]

        def added(amounts: Array, start: int = 0) -> Array:
            sums = np.zeros(rows.size, amounts.dtype)
            np.add.at(sums, rows.places[start : start + len(amounts)], amounts)
            return sums

        if how.layout == "pairs":
            self.amounts = {
                "rows": added(given["rows"]),
                "abstained": added(given["rows"] * silences),
            }
            for names, name in zip((OUTCOMES, SQUARES), how.weights or ["rows"], strict=False):
                x = given[name]
                sums = (
                    added(x * hits),
                    added(x[alarms], size),
                    added(x * misses),
                    added(x * silences),
                )
                self.amounts |= dict(zip(names, sums, strict=True))
        else:
            self.amounts = {name: added(x) if named else x[of_rows] for name, x in given.items()}

    def is_among(self, named: Sequence[Label]) -> Array:
        """Whether each row is of one of these classes, which the caller named."""
        is_named = np.zeros(self.nobody + 1, bool)
        is_named[[self._named[label] for label in named]] = True
        return is_named.take(self.label)

    def groups(self) -> list[pl.Series]:
        """The keys of each group."""
        return [taken(key, self._of_groups) for key in self._keys]

    def names(self, rows: Array | slice = slice(None)) -> list[pl.Series]:
        """The keys and the label of these rows."""
        keys = (taken(key, self._of_groups[self.group[rows]]) for key in self._keys)
        return [*keys, taken(self._labels, self._of_labels[self.label[rows]])]

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([*self.names(), *(pl.Series(*x) for x in self.amounts.items())])


def outcomes(truth: Array, prediction: Array, nobody: int) -> tuple[Array, Array, Array, Array]:
    """Which pairs count as tp, fp, fn and abstained. An fp alone counts for the predicted class."""
    is_wrong, is_true, is_given = truth != prediction, truth != nobody, prediction != nobody
    return is_true & ~is_wrong, is_wrong & is_given, is_wrong & is_true, is_true & ~is_given
