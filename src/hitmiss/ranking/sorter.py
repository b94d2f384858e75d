"""What is kept of the rows as they go by: sums for each lane, and sorted or binned steps."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import numpy as np

from hitmiss.metrics import needing
from hitmiss.metrics.algebra import Outcome
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.ranking import runs
from hitmiss.ranking.edges import Edges
from hitmiss.ranking.histograms import Binned, Binner, Saving
from hitmiss.ranking.rows import Rows
from hitmiss.ranking.scratch import Scratch
from hitmiss.ranking.step_spreads import loss_terms
from hitmiss.ranking.steps import OWN, SIDES, Steps, merged
from hitmiss.score_options import Asked, Grid, are_probabilities, needs_every_score


class Ordered(Protocol):
    def measured[R](self, measure: Callable[[Steps], R]) -> list[R]:
        """`measure` of each block of steps in order, which have their `running` sums."""


class Sorter:
    """Several threads may `add` at once. `precision` is the type that the scores came in."""

    def __init__(
        self,
        scratch: Scratch,
        asked: Asked,
        precision: str,
        saving: Saving | None = None,
        *,
        weighted: bool,
    ) -> None:
        self.precision, self.low, self.high = precision, math.inf, -math.inf
        self._runs = runs.Runs(scratch) if needs_every_score(asked) else None
        self._ordered: Ordered | None = self._runs
        self._is_asked, self._histograms = bool(asked), saving and Binner(precision, saving)
        losses = [x for options in asked.values() for x in needing(options.metrics, "losses")]
        self._losses = {x.name: x for x in (*(saving.losses if saving else ()), *losses)}
        self._spread = [x for options in asked.values() for x in options.spread_metrics]
        self._edges, self._adding = self.edges(asked), threading.Lock()
        self._totals: dict[str, Array] = {}
        self.sampled = any(options.needs_squares for options in asked.values())
        self.sampled |= bool(saving and saving.sampled)
        none = np.empty(0)
        weight = none if weighted else None
        empty = Rows(none.astype(np.int8), none, none.astype(np.bool_), weight, self.sampled)
        self._binned = [self._edges.of_steps(empty.in_order())]
        if self._histograms:
            self._histograms.add_rows(empty)

    def edges(self, asked: Asked) -> Edges:
        grids = [options.grid for options in asked.values()]
        if "best_threshold" in asked and not any(asked["best_threshold"].grid):
            grids.append(Grid(thresholds=(math.inf,)))  # which an infinite score passes
        return Edges(grids, self.precision, expected="calibration" in asked)

    def add(self, rows: Rows) -> None:
        if math.isnan(rows.low):
            is_missing = np.isnan(rows.score)
            missing, rows = rows[np.flatnonzero(is_missing)], rows[np.flatnonzero(~is_missing)]
            sides = {f"{side}_unscored": x for side, x in missing.sides().items()}
            self.add_totals(missing.lane, abstained=None, **sides)
        if not len(rows.score):
            return None
        self.widen(rows.low, rows.high)
        # Saved groups may be scored later without those that hold other scores.
        if self._losses and (self._histograms or are_probabilities(self.low, self.high)):
            for piece in rows.pieces():
                self._add_losses(piece)
        if self._runs:
            return self._runs.add(rows.in_order())
        if self._is_asked:
            self._add_binned(self._edges.of_rows(rows))
        if self._histograms:
            self._histograms.add_rows(rows)

    def _add_losses(self, rows: Rows) -> None:
        outcome = Outcome(rows.actual.astype(np.float64), rows.score)
        for name, metric in self._losses.items():
            loss = np.broadcast_to(metric.formula(outcome, OPS), len(rows.score))
            self.add_totals(rows.lane, **{f"{name}_sum": rows.weighed(loss)})
            if metric in self._spread:
                amount = rows.weighed(np.ones(len(loss)))
                squares = rows.weighed(amount) if rows.sampled else None
                self.add_totals(rows.lane, **loss_terms(metric, outcome, loss, amount, squares))

    def add_loss_spreads(self, steps: Steps) -> None:
        """What the bounds of losses need, from steps in place of their rows."""
        for metric in needing(self._spread, "losses"):
            for side, squares in zip(SIDES, steps.squares, strict=True):
                outcome = Outcome(np.full(len(steps), float(side == "positives")), steps.score)
                sums = steps.sums[side].astype(np.float64), squares if self.sampled else None
                loss = metric.formula(outcome, OPS)
                self.add_totals(steps.lane, **loss_terms(metric, outcome, loss, *sums))

    def measured[R](self, measure: Callable[[Steps], R]) -> list[R]:
        """As `Ordered` does, if every score was kept. This one walk also fills the histograms."""

        def of_block(block: Steps) -> R:
            if self._histograms:
                self._histograms.add_steps(block.only(OWN))
            return measure(block)

        return self._ordered.measured(of_block) if self._ordered else []

    def histograms(self, lanes: int) -> Binned | None:
        """Unless there were too many bins."""
        steps = self._histograms.steps() if self._histograms else None
        totals = {name: self.total(name, lanes) for name in self._totals}
        return None if steps is None else Binned(steps, totals)

    def restore(self, ordered: Ordered, totals: Mapping[str, Array], ends: Iterable[float]) -> None:
        """Go on from what another has kept. `ends` are its lowest and highest score."""
        self._ordered, self._totals = ordered, dict(totals)
        for x in ends:
            self.widen(float(x), float(x))

    def widen(self, low: float, high: float) -> None:
        with self._adding:
            self.low, self.high = min(self.low, low), max(self.high, high)

    def _add_binned(self, binned: Steps) -> None:
        with self._adding:
            self._binned.append(binned)
            if sum(map(len, self._binned)) > 2 * len(self._binned[0]) + runs.RUN_STEPS:
                self._binned = [merged(self._binned)]

    def add_totals(self, lane: Array, **amounts: Array | None) -> None:
        """Add to sums that each lane has. None counts the rows, and NaN counts as nothing."""
        is_one = not lane.any()
        for name, x in amounts.items():
            sums = _by_lane(lane, x, is_one=is_one)
            if x is not None and np.isnan(sums).any():
                sums = _by_lane(lane, OPS.fill(x, 0), is_one=is_one)
            with self._adding:
                before = self._totals.get(name, sums[:0])
                size = max(len(sums), len(before))
                self._totals[name] = _padded(sums, size) + _padded(before, size)

    def total(self, name: str, lanes: int) -> Array:
        return _padded(self._totals.get(name, np.empty(0)), lanes)

    def binned(self) -> Steps:
        """The steps between the edges, unless every score was kept in `runs`."""
        return merged(self._binned)


def _by_lane(lane: Array, x: Array | None, *, is_one: bool) -> Array:
    if is_one:
        return np.array([len(lane) if x is None else x.sum(dtype=np.float64)])
    return np.bincount(lane, x)


def _padded(x: Array, size: int) -> Array:
    return np.concatenate([x, np.zeros(size - len(x))])
