"""Class counts as NumPy arrays, in the order of the tables that are made from them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from hitmiss.frames.counting import OUTCOMES, SQUARES
from hitmiss.frames.labels import series
from hitmiss.metrics.arrays import Array
from hitmiss.options import Label
from hitmiss.tally.ranks import added, combined, packed_together, ranked, taken
from hitmiss.tally.storage import HowCounted

_HIT, _MISTAKE, _SILENCE = _KINDS = range(3)


class Codes(NamedTuple):
    """The groups and labels of these very `cells`, each column as `places` in a list of `values`.

    The label columns share one list, which has null in it. Whoever counted in codes hands them
    on, so that a million labels need not be hashed again.
    """

    cells: pl.DataFrame
    values: dict[str, pl.Series]
    places: dict[str, Array]


class ClassArrays:
    """A row for each class of each group, sorted, with the `amounts` of `frames.counting`.

    Each row has the rank of its `group` and of its `label`, which is `nobody` if null. Every
    group with a scored row lists the `named` classes. Two predictions have no `amounts`.

    Of pairs, `rows_of` has for each label column the row of each cell's class. An abstention's is
    one past the last row, and the predictions of an unlabelled cell have the row of its truth.
    """

    def __init__(
        self,
        cells: pl.DataFrame,
        how: HowCounted,
        named: Sequence[Label] = (),
        codes: Codes | None = None,
    ) -> None:
        self._keys, size = [cells[key] for key in how.keys], len(cells)
        keys = [ranked(codes.values[x]).at(codes.places[x]) for x in how.keys] if codes else None
        groups, self._of_groups = combined(keys or list(map(ranked, self._keys)), size)
        columns = [codes.values["truth"]] if codes else [cells[name] for name in how.labels]
        columns += [series(named, columns[0].dtype)] if named else []
        self._labels = pl.concat(columns).alias("label")
        labels, self._of_labels = ranked(self._labels).packed()
        self.group_count, self.nobody = groups.size, labels.size - self._labels.has_nulls()
        listed = labels.places[len(labels.places) - len(named) :]
        self._named = dict(zip(named, listed.tolist(), strict=True))
        truth, *predictions = (
            labels.at(codes.places[name]).places if codes else labels.places[i * size :][:size]
            for i, name in enumerate(how.labels)
        )

        # Each entry is a class in a group: a cell's own, one that was predicted, or a named one.
        silences = [
            self._mute(x, truth, cells, role)
            for role, x in zip(how.labels[1:], predictions, strict=True)
        ]
        entries = [truth, *predictions]
        if how.by:
            starts = groups.places * labels.size
            entries = [starts + x for x in entries]
        if named:
            scored = np.bincount(groups.places[truth != self.nobody]).nonzero()[0]
            entries.append(np.add.outer(scored * labels.size, listed).ravel())
        given = {name: cells[name].to_numpy() for name in how.amounts}
        self.rows_of: dict[str, Array] = {}
        self._counted: list[Array] | None = None
        if len(entries) == 1 and (entries[0][1:] > entries[0][:-1]).all():
            self.group, self.label, self.amounts = groups.places, truth, given
            return
        used, rows = packed_together(entries, groups.size * labels.size)
        self.group, self.label = np.divmod(used, labels.size)
        self._counted = rows[:-1] if named else None
        if how.layout == "classes":
            self.amounts = {name: added(x, rows[0], len(used)) for name, x in given.items()}
            return
        self.rows_of = dict(zip(how.labels, rows, strict=False))
        for of_prediction, silent in zip(rows[1:], silences, strict=False):
            of_prediction[silent] = len(used)
        self.amounts = self._folded(given, how, silences[0]) if how.layout == "pairs" else {}

    def _mute(self, prediction: Array, truth: Array, cells: pl.DataFrame, role: str) -> Array:
        """Put the truth in place of a prediction that names no class. Gives the abstentions."""
        if cells["truth"].has_nulls():
            prediction[truth == self.nobody] = self.nobody
        silent = np.flatnonzero(prediction == self.nobody if cells[role].has_nulls() else ())
        prediction[silent] = truth[silent]
        return silent.compress(truth[silent] != self.nobody)

    @np.errstate(over="ignore")  # as Polars adds weights
    def _folded(self, given: dict[str, Array], how: HowCounted, silent: Array) -> dict[str, Array]:
        (truth, prediction), size = self.rows_of.values(), len(self.label)
        is_wrong = truth != prediction
        own = is_wrong * size + truth
        own[silent] += size
        sums = {
            name: added(x, own, len(_KINDS) * size).reshape(len(_KINDS), size)
            for name, x in given.items()
        }
        amounts = {"rows": sums["rows"].sum(0), "abstained": sums["rows"][_SILENCE]}
        for names, name in zip((OUTCOMES, SQUARES), how.weights or ["rows"], strict=False):
            x, alarms = sums[name], added(given[name] * is_wrong, prediction, size + 1)[:-1]
            hits = x[_HIT] * (self.label != self.nobody)
            outcomes = hits, alarms, x[_MISTAKE] + x[_SILENCE], x[_SILENCE]
            amounts |= dict(zip(names, outcomes, strict=True))
        return amounts

    @cached_property
    def occurs(self) -> Array:
        """Whether each row is of a class that its group has, and not one that was only named."""
        found = np.full(len(self.label) + 1, self._counted is None)
        for rows in self._counted or ():
            found[rows] = True
        return np.asarray(found[:-1] & (self.label != self.nobody))

    def classes(self) -> pl.Series:
        """Those of all the groups, in order."""
        used = np.bincount(self.label)[: self.nobody].nonzero()[0]
        return taken(self._labels, self._of_labels[used])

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
