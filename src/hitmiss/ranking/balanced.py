"""Ranking with every class weighing the same, which takes their totals and so a second pass.

One class against the rest is then the mean of that class against each other one. So a mean over
all pairs of classes takes a sort for each class, and not for each pair.
"""

from __future__ import annotations

from collections.abc import Sequence

from hitmiss.metrics import Metric
from hitmiss.metrics.arrays import OPS, Array
from hitmiss.metrics.outputs import Output
from hitmiss.ranking.rows import Rows
from hitmiss.ranking.scratch import Scratch, Stored
from hitmiss.ranking.sorter import Sorter
from hitmiss.ranking.tables import Columns, Tables
from hitmiss.ranking.threads import each
from hitmiss.score_options import ScoreOptions


class Balanced:
    """Batches put aside as they go by. A batch's `score` has each of so many `classes` in turn."""

    def __init__(self, scratch: Scratch, metrics: Sequence[Metric], classes: int) -> None:
        self._scratch, self._metrics, self._classes = scratch, metrics, classes
        self._batches: list[list[Stored]] = []

    def add(self, group: Array, place: Array, score: Array, weight: Array | None) -> None:
        if self._metrics and len(score):
            arrays = (x for x in (group, place, score, weight) if x is not None)
            self._batches.append(list(map(self._scratch.put, arrays)))

    def of_lanes(self, support: Array) -> Columns:
        """Each metric of each lane, given the amount of the lane's own class."""
        if not self._metrics:
            return {}
        ranked = tuple(Output(x._replace(needs="ranking")) for x in self._metrics)
        asked = {"score_summary": ScoreOptions(ranked)}
        sorter = Sorter(self._scratch, asked, "float64", weighted=True)

        def sort(batch: list[Stored]) -> None:
            group, place, score, *weight = map(self._scratch.get, batch)
            whole = support[group.astype(int) * self._classes + place]
            share = OPS.fill(OPS.ratio(weight[0] if weight else 1, whole), 0)
            sorter.add(Rows.of_classes(group, place, score, share))

        if self._batches:
            each(lambda i: sort(self._batches[i]), len(self._batches))
        found = Tables(sorter, asked, len(support)).of("score_summary")
        return {x.name: found[x.name] for x in self._metrics}
