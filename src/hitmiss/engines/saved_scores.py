"""The tables of scores, from the histograms that counts hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from hitmiss.engines.scores import ScoreTables, asked_tables, keyed, score_tables_of
from hitmiss.errors import HitmissError
from hitmiss.frames.columns import Selection
from hitmiss.frames.predictions import score_roles
from hitmiss.frames.score_reader import ScoreReader
from hitmiss.frames.score_rows import of_selection
from hitmiss.metrics import METRICS
from hitmiss.options import Label
from hitmiss.ranking.bins import at_edges, lower_edges
from hitmiss.ranking.scratch import Scratch
from hitmiss.ranking.steps import SQUARES, Steps
from hitmiss.request import Request
from hitmiss.score_options import SAVED_METRICS, Asked, Grid
from hitmiss.stats.needs import lacks_squares
from hitmiss.tally.counts import Tally
from hitmiss.tally.histogram_arrays import HistogramArrays

_CURVE = "threshold_curve"
_NO_ROWS = "the others need the rows, and these are counts"
_CLUSTERS = "The scores' metrics have no bounds: counts do not keep each cluster's scores apart."
_OWN_THRESHOLD = (
    "The best threshold is shown beside the metrics of labels, which are of the predictions that "
    "were counted."
)


def tables_of(tally: Tally, request: Request) -> ScoreTables:
    """The tally has histograms, and of the request's `positive` class."""
    how, scored = tally.how, tally.how.scores
    assert scored
    _check(request)
    has_bounds = not (how.cluster or lacks_squares(how))
    columns = dict(zip(scored.classes, scored.columns, strict=True))
    outputs = [x if has_bounds else x._replace(bound=None) for x in request.score_metrics or ()]
    own = replace(
        request,
        score=columns if scored.per_class else scored.columns[0],
        positive=request.positive if scored.per_class else scored.classes[0],
        weight=(how.weight or "weight") if how.weighted else None,
        weight_kind=how.weight_kind,
        metrics=None if request.metrics is None else outputs,
        confidence=request.of_labels.confidence if has_bounds else None,
        cluster=None,
        has_saved_scores=True,
    )
    found = score_tables_of(_Histograms(tally, own), own, tally, later=[_CURVE])
    if found.make_curve:
        found = found._replace(make_curve=partial(_curve, tally, own))
    notes = [_CLUSTERS] * bool(how.cluster and request.of_labels.confidence)
    return found._replace(notes=[*found.notes, *notes, *[_OWN_THRESHOLD] * bool(request.goal)])


def _curve(tally: Tally, request: Request) -> pl.DataFrame:
    """By far the largest table, and most reports do not show it."""
    histograms = _Histograms(tally, request)
    asked = {_CURVE: asked_tables(request, *histograms.extent)[_CURVE]}
    return keyed(histograms.tables(asked)[_CURVE], tally)


def _check(request: Request) -> None:
    given = [METRICS[name] for name in SAVED_METRICS]
    given += [x.binning_error for x in given if x.binning_error]
    others = [x.name for x in request.score_metrics or () if x.metric not in given]
    others += [f"top_{request.top_k}_accuracy"] * bool(request.top_k)
    if others:
        raise HitmissError(
            f"Counts hold their scores in bins, which give {', '.join(SAVED_METRICS)}, but not "
            f"{others[0]}. For that, evaluate the rows."
        )


class _Histograms(ScoreReader):
    """A reader that has no rows to read, and takes each bin for scores at its lower edge."""

    def __init__(self, tally: Tally, request: Request) -> None:
        how, scored = tally.how, tally.how.scores
        assert scored
        assert tally.histograms is not None
        self._arrays = arrays = HistogramArrays(tally.histograms, how)
        scores: dict[Label, str] = dict(
            zip(map(tally.named, scored.classes), scored.columns, strict=True)
        )
        schema = {key: tally.cells.schema[key] for key in how.keys} | {"truth": tally.dtype}
        schema |= dict.fromkeys([*score_roles(scores), "weight"], pl.Float64())
        rows = of_selection(
            Selection.of(pl.LazyFrame(schema=schema), pl.Schema(schema), how.keys),
            how.truth,
            scores,
            request.weight,
            per_class=scored.per_class,
        )
        super().__init__(Scratch(), rows, asked_tables(request))
        self.are_whole, self._groups.groups = scored.are_whole, arrays.groups
        ends = () if arrays.ends[0] is None else lower_edges(np.array(arrays.ends))
        self._sorter.restore(self, arrays.totals, ends)

    def tables(self, asked: Asked) -> dict[str, pl.DataFrame]:
        """A threshold inside a bin moves down to its edge, so that the counts at it are exact."""
        self._asked, moved = asked, dict(asked)
        for verb in {_CURVE, "best_threshold"}.intersection(asked):
            if (grid := asked[verb].grid).values and at_edges(grid.values) != grid.values:
                moved[verb] = asked[verb]._replace(grid=Grid(thresholds=at_edges(grid.values)))
        return super().tables(moved)

    def measured[R](self, measure: Callable[[Steps], R]) -> list[R]:
        def of_block(steps: Steps) -> R:
            steps = self._arrays.with_expected(steps) if "calibration" in self._asked else steps
            steps = steps if self._sorter.sampled else steps.without(*SQUARES.values())
            steps = Steps(steps.lane, lower_edges(steps.score), steps.sums)
            if "score_summary" in self._asked:
                self._sorter.add_loss_spreads(steps)
            return measure(steps.running())

        return self._arrays.measured(of_block)

    def with_rows(self) -> str:
        return _NO_ROWS
