"""The one sorted form of scores: a step for each distinct score, with the sums of its rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hitmiss.metrics.arrays import Array
from hitmiss.ranking.order import Order

# For each side, the name of its sum at or above a step, and of its sum below.
SIDES = {"positives": "tp", "negatives": "fp"}
BELOW = {side: f"{side}_below" for side in SIDES}
SQUARES = {side: f"{side}_squares" for side in SIDES}
# The sums of a step's own rows.
OWN = (*SIDES, *SQUARES.values(), "rows")
# Formulas run on this many steps or rows at a time, which stay in the processor's cache.
PIECE = 1 << 16
_LONG_LANE = 128


@dataclass(frozen=True)
class Steps:
    """In ascending order of lane, and then of score.

    `sums` has the `positives` and `negatives`: integers for rows, and floats for their weights.
    With weights it also has `rows`, and for bounds of sampling weights their `SQUARES`.
    """

    lane: Array
    score: Array
    sums: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, which: slice | Array) -> Steps:
        sums = {name: x[which] for name, x in self.sums.items()}
        return Steps(self.lane[which], self.score[which], sums)

    def with_sums(self, **sums: Array) -> Steps:
        return Steps(self.lane, self.score, {**self.sums, **sums})

    def only(self, names: Collection[str]) -> Steps:
        return Steps(self.lane, self.score, {k: x for k, x in self.sums.items() if k in names})

    def without(self, *names: str) -> Steps:
        return self.only(self.sums.keys() - names)

    @property
    def rows(self) -> Array:
        sums = self.sums
        return sums["rows"] if "rows" in sums else np.add(*(sums[x] for x in SIDES), dtype=np.int64)

    @property
    def amount(self) -> Array:
        """The rows, or their weight."""
        positives, negatives = (self.sums[x].astype(np.float64, copy=False) for x in SIDES)
        return positives + negatives

    @property
    def is_sampled(self) -> bool:
        return SQUARES["positives"] in self.sums

    @property
    def squares(self) -> tuple[Array, Array]:
        """How much each side counts in a variance."""
        positives, negatives = (self.sums.get(x, self.sums[side]) for side, x in SQUARES.items())
        return positives, negatives

    @cached_property
    def starts(self) -> Array:
        """Where each lane starts."""
        is_one = len(self) and self.lane[0] == self.lane[-1]
        return np.zeros(1, np.intp) if is_one else changes(self.lane)

    def spread(self, values: Array) -> Any:
        """A value for each step, from one for each of `starts`."""
        if len(values) == 1:
            return values[0]
        return values.repeat(np.diff(self.starts, append=len(self)))

    def of_lanes(self, values: Array) -> Any:
        """A value for each step, from one for every lane that there is."""
        return self.spread(values[self.lane[self.starts]])

    def added(self, starts: Array) -> Steps:
        """The steps from each of `starts` to the next, as one at the lowest of their scores."""
        if len(starts) == len(self):
            return self
        sums = {name: _added(x, starts) for name, x in self.sums.items()}
        return Steps(self.lane[starts], self.score[starts], sums)

    def running(self) -> Steps:
        """Adds each side's sum at or above the step, and its sum below, as floats."""
        sums = {}
        for side, above in SIDES.items():
            sums[above], sums[BELOW[side]] = self._running(self.sums[side])
        return self.with_sums(**sums)

    def _running(self, x: Array) -> tuple[Array, Array]:
        if x.dtype.kind == "f":  # a difference of weights would not be exact
            below = np.empty_like(x)
            below[1:], below[self.starts] = x[:-1], 0
            lengths = np.diff(self.starts, append=len(x))
            return _accumulate(x[::-1].copy(), lengths[::-1])[::-1], _accumulate(below, lengths)
        before = _before(x).astype(np.float64)
        ends, before = before[np.append(self.starts, len(x))], before[:-1]
        above = self.spread(ends[1:]) - before
        return above, before - self.spread(ends[:-1]) if len(self.starts) > 1 else before


def in_order(steps: Steps) -> Steps:
    """From rows, or from other steps, that are in any order."""
    if not len(steps):
        return steps
    order = Order(steps.lane, steps.score)
    if order.has_room_for_a_flag and _are_single_rows(steps):
        lane, score, positives = order.with_flags(steps.sums["positives"])
        sums = {"positives": positives, "negatives": 1 - positives}
    else:
        lane, score, places = order.with_places()
        sums = {name: x.take(places, mode="wrap") for name, x in steps.sums.items()}
    steps = Steps(lane, score, sums)
    has_ties = (score[1:] == score[:-1]).any()
    return steps.added(changes(lane, score)) if has_ties else steps


def end_to_end(parts: Sequence[Steps]) -> Steps:
    if len(parts) == 1:
        return parts[0]
    sums = {name: np.concatenate([x.sums[name] for x in parts]) for name in parts[0].sums}
    lane, score = np.concatenate([x.lane for x in parts]), np.concatenate([x.score for x in parts])
    return Steps(lane, score, sums)


def merged(parts: Sequence[Steps]) -> Steps:
    """The steps of all their rows together."""
    parts = [x for x in parts if len(x)] or parts[:1]
    return parts[0] if len(parts) == 1 else in_order(end_to_end(parts))


def changes(*columns: Array) -> Array:
    """The first place, and each one where a column differs from the place before."""
    is_new = np.zeros(len(columns[0]), np.bool_)
    is_new[:1] = True
    for x in columns:
        is_new[1:] |= x[1:] != x[:-1]
    return np.flatnonzero(is_new)


def narrowest(most: int) -> np.dtype[Any]:
    """The smallest signed type for numbers up to `most`."""
    return np.min_scalar_type(-1 - most)


def narrowed(integers: Array) -> Array:
    return integers.astype(narrowest(int(integers.max(initial=0))), copy=False)


def _are_single_rows(steps: Steps) -> bool:
    if [x.dtype for x in steps.sums.values()] != [np.int8] * len(SIDES):
        return False
    return bool((steps.sums["positives"] + steps.sums["negatives"] == 1).all())


def _added(x: Array, starts: Array) -> Array:
    if x.dtype.kind == "f":
        return np.add.reduceat(x, starts)
    if len(starts) < len(x) // 32:  # each one costs a call
        return narrowed(np.add.reduceat(x, starts, dtype=np.int64))
    return narrowed(np.diff(_before(x)[np.append(starts, len(x))]))


def _before(counts: Array) -> Array:
    """The sum before each place, and then the sum of all."""
    sums = np.empty(len(counts) + 1, np.int64)
    sums[0], sums[1:] = 0, counts
    return sums.cumsum(out=sums)


def _accumulate(x: Array, lengths: Array) -> Array:
    """Running sums in place, afresh in each lane: long lanes in turn, and the rest side by side."""
    stops, is_long = lengths.cumsum(), lengths >= _LONG_LANE
    for start, stop in zip((stops - lengths)[is_long], stops[is_long], strict=True):
        x[start:stop].cumsum(out=x[start:stop])
    at, stops = (stops - lengths)[~is_long], stops[~is_long]
    while (goes_on := at + 1 < stops).any():
        at, stops = at[goes_on] + 1, stops[goes_on]
        x[at] += x[at - 1]
    return x
