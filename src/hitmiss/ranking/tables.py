"""Every table of scores, from one walk along the steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hitmiss.metrics import needing
from hitmiss.metrics.algebra import Step
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.cuts import Bin, Cut, cost
from hitmiss.metrics.delong import AUC, Placements, delong, placements
from hitmiss.metrics.outputs import Output
from hitmiss.options import normal_quantile
from hitmiss.ranking import step_spreads
from hitmiss.ranking.edges import Edges, rounded
from hitmiss.ranking.influence import Spread
from hitmiss.ranking.sorter import Sorter
from hitmiss.ranking.steps import (
    BELOW,
    OWN,
    PIECE,
    SIDES,
    SQUARES,
    Steps,
    changes,
    end_to_end,
    merged,
)
from hitmiss.score_options import Asked, Goal, Grid, ScoreOptions

# A table's columns, among them the `lane` of each row. NaN stands for null.
Columns = dict[str, Array]


class _Found(NamedTuple):
    """What a walk along every score leaves of some steps."""

    binned: Steps
    of_verb: dict[str, list[Steps]]


class Tables:
    """The tables that were `asked` for, of the rows that `sorter` has put in so many `lanes`."""

    def __init__(self, sorter: Sorter, asked: Asked, lanes: int) -> None:
        self._sorter, self._asked, self._size = sorter, asked, lanes
        self._edges, self._abstained = sorter.edges(asked), self._total("abstained")
        self._unscored = {side: self._total(f"{side}_unscored") for side in SIDES}
        self._found = sorter.measured(self._walk)
        self._binned = merged([*(x.binned for x in self._found), sorter.binned()])
        self._rows = self._by_lane(self._binned, self._binned.rows) + self._abstained
        self._lanes = np.flatnonzero(self._rows)
        self._all = {
            side: self._by_lane(self._binned, self._binned.sums[side]) + unscored
            for side, unscored in self._unscored.items()
        }

    def of(self, verb: str) -> Columns:
        """The summaries have every lane, whether or not it has rows."""
        if verb == "top_k_accuracy":
            hits, support = self._total("hits"), self._all["positives"]
            return {"lane": np.arange(self._size), "hits": hits, "support": support}
        table = {
            "threshold_curve": self._threshold_curve,
            "best_threshold": self._best_threshold,
            "calibration": self._calibration,
        }.get(verb, self._summary)
        with np.errstate(all="ignore"):
            return table(self._asked[verb], self._walked(verb))

    def spreads(self) -> dict[str, Spread]:
        """Those of the summary's `spread_metrics`, by name."""
        options, found, last = self._asked["score_summary"], {}, self._unscored_steps()
        summary, amount = self.of("score_summary"), self._all["positives"] + self._all["negatives"]
        for x in options.spread_metrics:
            if x.needs == "losses":
                found[x.name] = step_spreads.of_loss(x, summary[x.name], amount, self._total)
            else:
                lowest = step_spreads.part(x, last, self._all["negatives"])
                parts = [lowest, *self._walked(f"{x.name} spread")]
                found[x.name] = step_spreads.of_ranking(x, parts, self._all)
        return found

    def _summary(self, options: ScoreOptions, walked: list[Steps]) -> Columns:
        columns = {
            "lane": np.arange(self._size),
            "rows": self._rows,
            "unlabelled": self._total("unlabelled"),
            "abstained": self._abstained,
            "support": self._all["positives"],
        }
        amount = np.where(self._abstained, 0, self._all["positives"] + self._all["negatives"])
        for loss in needing(options.metrics, "losses"):
            columns[loss.name] = OPS.ratio(self._total(f"{loss.name}_sum"), amount)
        return columns | self._ranking(options, walked)

    def _threshold_curve(self, options: ScoreOptions, walked: list[Steps]) -> Columns:
        if any(options.grid):
            return self._curve(self._at(options.grid.values), options)
        return self._curve(end_to_end(walked or [self._at([])]), options)

    def _best_threshold(self, options: ScoreOptions, walked: list[Steps]) -> Columns:
        """A lane in which no threshold is allowed has nulls."""
        listed = [*options.grid.values, *[math.inf] * (not options.grid.thresholds)]
        winners = [*walked, self._best(self._at(listed), options)]
        steps = end_to_end(winners)
        best = self._best(steps[np.argsort(steps.lane, kind="stable")], options)
        columns = {}
        for name, x in self._curve(best, options).items():
            columns[name] = np.full(len(self._lanes), np.nan)
            columns[name][self._lanes.searchsorted(best.lane)] = x
        return columns | {"lane": self._lanes}

    def _calibration(self, options: ScoreOptions, walked: list[Steps]) -> Columns:
        edges = np.array(options.grid.values)
        inner = rounded(options.grid.values[1:-1], self._sorter.precision)
        place = inner.searchsorted(self._binned.score, "right")
        starts = changes(self._binned.lane, place)
        bins, place = self._binned.added(starts), place[starts]
        sums = Bin(*(bins.sums[name].astype(np.float64) for name in Bin._fields))
        ece = sums.ece(lambda x: self._by_lane(bins, x), OPS)
        return {
            "lane": bins.lane,
            "low": edges[place],
            "high": edges[place + 1],
            "rows": bins.rows,
            "mean_score": sums.mean_score(OPS),
            "observed": sums.observed(OPS),
            "abstained": self._abstained[bins.lane],
            "ece": np.where(self._abstained, np.nan, ece)[bins.lane],
        }

    def _walk(self, block: Steps) -> _Found:
        binned, block = (
            self._edges.of_steps(block.only([*OWN, "expected"])),
            block.without("expected"),
        )
        pieces = [block[i : i + PIECE] for i in range(0, len(block), PIECE)]
        of_verb = {}
        for verb, options in self._asked.items():
            if options.exact_metrics:
                of_verb[verb] = [self._terms(x, options) for x in pieces]
                for metric in needing(options.spread_metrics, "ranking"):
                    of_verb[f"{metric.name} spread"] = [
                        step_spreads.part(metric, x, self._whole(x, "negatives")) for x in pieces
                    ]
            elif verb == "best_threshold" and not any(options.grid):
                of_verb[verb] = [self._best(x, options) for x in pieces]
            elif verb == "threshold_curve" and not any(options.grid):
                of_verb[verb] = [block]
        return _Found(binned, of_verb)

    def _walked(self, verb: str) -> list[Steps]:
        return [steps for found in self._found for steps in found.of_verb.get(verb, ())]

    def _ranking(self, options: ScoreOptions, parts: list[Steps]) -> Columns:
        if not (metrics := needing(options.metrics, "ranking")):
            return {}
        if options.grid.bins:
            binned = Edges([options.grid], self._sorter.precision).of_steps(self._binned)
            parts = [self._terms(binned.running(), options)]
        steps = end_to_end([_terms(self._unscored_steps(), options, self._all.__getitem__), *parts])
        sums = {name: self._by_lane(steps, x) for name, x in steps.sums.items()}
        positives = np.where(self._all["negatives"] > 0, sums["positives"], 0)
        columns = {x.name: OPS.ratio(sums[f"{x.name} sum"], positives) for x in metrics}
        if options.has_auc_interval:
            both = (Placements(*(sums[f"{s} {x}"] for x in Placements._fields)) for s in SIDES)
            fits = np.isfinite(np.square(sum(self._all.values())))
            estimate = delong(np.where(fits, columns[AUC], np.nan), next(both), next(both), OPS)
            error = columns.get(f"{AUC}_error")
            columns |= estimate.interval(normal_quantile(options.confidence), OPS, error)
        return columns

    def _unscored_steps(self) -> Steps:
        """In each lane, the rows with no score are one more step, below all the others."""
        sides = [*SIDES, *(SQUARES.values() if self._sorter.sampled else ())]
        own = {name: self._total(f"{name}_unscored") for name in sides}
        own |= {above: self._all[side] for side, above in SIDES.items()}
        return Steps(np.arange(self._size), np.zeros(self._size), own)

    def _terms(self, steps: Steps, options: ScoreOptions) -> Steps:
        return _terms(steps, options, partial(self._whole, steps))

    def _whole(self, steps: Steps, side: str) -> Array:
        """At each step, the total of a side in its lane."""
        below = steps.sums[BELOW[side]] + steps.of_lanes(self._unscored[side])
        return np.asarray(steps.sums[SIDES[side]] + below)

    def _at(self, thresholds: Sequence[float]) -> Steps:
        """The running sums at each of the `thresholds`, in every lane that has rows."""
        edges = Edges([Grid(thresholds=tuple(thresholds))], self._sorter.precision)
        steps = edges.filled(self._binned.without("expected"), self._lanes).running()
        places = edges.place(rounded(thresholds, self._sorter.precision))
        steps = steps[(steps.starts[:, None] + places).ravel()]
        return Steps(steps.lane, np.tile(np.array(thresholds), len(self._lanes)), steps.sums)

    def _curve(self, steps: Steps, options: ScoreOptions) -> Columns:
        columns = {"lane": steps.lane, "threshold": steps.score}
        columns["abstained"] = self._abstained[steps.lane]
        return columns | self._metrics(steps, options.curve_columns, options)

    def _metrics(self, steps: Steps, outputs: Iterable[Output], options: ScoreOptions) -> Columns:
        unscored = (steps.of_lanes(x) for x in self._unscored.values())
        cut = Cut(*(steps.sums[name] for name in (*SIDES.values(), *BELOW.values())), *unscored)
        calculator, group = options.of_curve.calculator(OPS), cut.group(OPS)
        columns = {x.name: calculator.of_group(x, group) for x in outputs}
        if options.goal and options.goal.costs:
            positive, _ = cut.classes()
            columns["cost"] = cost(positive.fp, positive.fn, *options.goal.costs)
        return {name: np.broadcast_to(x, len(steps)) for name, x in columns.items()}

    def _best(self, steps: Steps, options: ScoreOptions) -> Steps:
        """The best step of each lane in which one is allowed."""
        goal = options.goal or Goal.of()
        columns = self._metrics(steps, [*goal.columns, *dict(goal.caps)], options)
        merit = columns[goal.target] if goal.higher_is_better else -columns[goal.target]
        for column, floor in goal.floors:
            merit = np.where(columns[column.name] >= floor, merit, np.nan)
        for column, cap in goal.caps:
            merit = np.where(columns[column.name] <= cap, merit, np.nan)
        tied = np.flatnonzero(merit == steps.spread(np.fmax.reduceat(merit, steps.starts)))
        lowest = changes(steps.lane[tied])
        highest = np.append(lowest, len(tied))[1:] - 1
        return steps[tied[lowest if goal.prefer_lowest else highest]]

    def _total(self, name: str) -> Array:
        return self._sorter.total(name, self._size)

    def _by_lane(self, steps: Steps, x: Array) -> Array:
        return np.bincount(steps.lane, x, self._size)


def _terms(steps: Steps, options: ScoreOptions, total: Callable[[str], Array]) -> Steps:
    """For each lane among `steps`, what its ranking metrics add up. `total` is that of a side.

    A ranking metric is the mean of its formula over the positive rows.
    """
    step = Step(*(np.asarray(steps.sums[name], np.float64) for name in Step._fields))
    terms, all_negatives = {"positives": step.positives}, total("negatives")
    for x in needing(options.metrics, "ranking"):
        terms[f"{x.name} sum"] = OPS.fill(step.positives * x.formula(step, all_negatives, OPS), 0)
    if options.has_auc_interval:
        both = placements(step, steps.squares, (total("positives"), all_negatives), OPS)
        for side, sums in zip(SIDES, both, strict=True):
            terms |= {f"{side} {k}": x.astype(np.float64) for k, x in sums._asdict().items()}
    return Steps(steps.lane, steps.score, terms).added(steps.starts)
