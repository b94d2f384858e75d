"""Sorting more scores than fit in memory.

Each batch is sorted into a run and put aside. A sample of the runs then cuts the whole order into
blocks that fit in memory, and each block is merged from its slice of every run.
"""

from __future__ import annotations

import threading
from collections.abc import Callable

import numpy as np

from hitmiss.metrics.arrays import Array
from hitmiss.ranking.scratch import InFile, Scratch
from hitmiss.ranking.steps import BELOW, SIDES, Steps, in_order, merged
from hitmiss.ranking.threads import each

# NumPy puts this many in order within the processor's cache.
RUN_STEPS = 1 << 19
_SAMPLES = 1 << 10


class Runs:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._lock = scratch, threading.Lock()
        self._runs: list[Steps | InFile] = []
        self._lengths: list[int] = []
        self._samples: list[Steps] = []
        self._stride = max(RUN_STEPS // _SAMPLES, 1)

    def add(self, run: Steps) -> None:
        kept = self._scratch.keep(run)
        with self._lock:
            # A fixed start would put every run's samples at the same ranks: a prime moves it about.
            places = np.arange(len(self._runs) * 389 % self._stride, len(run), self._stride)
            ones = {"samples": np.ones(len(places), np.int8)}
            self._samples.append(Steps(run.lane[places], run.score[places], ones))
            self._runs.append(kept)
            self._lengths.append(len(run))

    def measured[R](self, measure: Callable[[Steps], R]) -> list[R]:
        """`measure` of each block in order. A block's `running` sums are those of whole lanes."""
        if not self._runs:
            return []
        bounds = self._bounds()
        places, outside = self._divided(bounds)

        def of_block(i: int) -> R:
            parts = zip(self._runs, places[:, i].tolist(), places[:, i + 1].tolist(), strict=True)
            slices = [(run, start, stop) for run, start, stop in parts if start < stop]
            block = self._scratch.fetch(slices)
            block = (in_order(block) if len(slices) > 1 else block).running()
            # Its first and last lanes may go on in other blocks.
            if i:
                first_lane = slice(block.lane.searchsorted(bounds.lane[i - 1], "right"))
                for name in BELOW.values():
                    block.sums[name][first_lane] += outside[name][i - 1]
            if i < len(bounds):
                last_lane = slice(block.lane.searchsorted(bounds.lane[i]), None)
                for name in SIDES.values():
                    block.sums[name][last_lane] += outside[name][i]
            return measure(block)

        return each(of_block, len(bounds) + 1)

    def _bounds(self) -> Steps:
        """The first step of each block but the first."""
        samples = merged(self._samples)
        size = _block_steps(len(self._runs)) // self._stride
        block = samples.sums["samples"].cumsum(dtype=np.int64) // size
        return samples[np.flatnonzero(np.diff(block)[:-1]) + 1]

    def _divided(self, bounds: Steps) -> tuple[Array, dict[str, Array]]:
        """Where the blocks start in each run, and the running sums at each of the `bounds`."""
        if not len(bounds):
            return np.array([[0, length] for length in self._lengths]), {}
        near = {(side, way): np.zeros(len(bounds)) for side in SIDES for way in ("down", "up")}

        def divide(i: int) -> Array:
            run = self._scratch.fetch([(self._runs[i], 0, self._lengths[i])])
            lows, highs = (run.lane.searchsorted(bounds.lane, x) for x in ("left", "right"))
            at = _bisected(run.score, bounds.score, lows, highs)
            places = np.concatenate([[0], at, [len(run)]])
            # A bound's own lane, from it down to the bound before and up to the next.
            spans = {
                "down": (np.maximum(lows, places[:-2]), at),
                "up": (at, np.minimum(highs, places[2:])),
            }
            sums = {(side, way): _sums(run.sums[side], *spans[way]) for side, way in near}
            with self._lock:
                for name, x in sums.items():
                    near[name] += x
            return places.astype(np.int32)

        places, outside = np.array(each(divide, len(self._runs))), {}
        down, up = (
            Steps(bounds.lane, bounds.score, {side: near[side, way] for side in SIDES}).running()
            for way in ("down", "up")
        )
        for side, above in SIDES.items():
            outside[BELOW[side]] = down.sums[BELOW[side]] + down.sums[side]
            outside[above] = up.sums[above]
        return places, outside


def _block_steps(runs: int) -> int:
    """Blocks grow with the runs, or each run's slice would be too short to repay a read.

    Then they stay as they are, for the sake of memory, until the slices are down to a page.
    """
    return max(RUN_STEPS // 2, RUN_STEPS * min(runs, 160) // 128, RUN_STEPS * runs // 2048)


def _bisected(ordered: Array, sought: Array, low: Array, high: Array) -> Array:
    """The first place of each `sought` score, within its own span of `ordered`."""
    while (is_open := low < high).any():
        middle = (low + high) // 2
        is_after = is_open & (ordered[np.minimum(middle, len(ordered) - 1)] < sought)
        low, high = np.where(is_after, middle + 1, low), np.where(is_after, high, middle)
    return low


def _sums(x: Array, starts: Array, stops: Array) -> Array:
    """The sum of each span. The spans are in order, and do not overlap."""
    ends = np.column_stack([starts, stops]).ravel()
    sums = np.add.reduceat(np.append(x, x[:1]), ends)[::2]
    return np.where(starts < stops, sums, 0)
