"""The verbs as methods: `frame.hm.summary(...)` is `hm.summary(frame, ...)`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import polars as pl

from hitmiss.frames.curves import best_threshold, calibration, threshold_curve
from hitmiss.frames.score_verbs import score_per_class, score_summary
from hitmiss.frames.verbs import confusion_matrix, per_class, summary


def _method(verb: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(verb)
    def method(self: Verbs, *args: Any, **options: Any) -> Any:
        return verb(self._frame, *args, **options)

    return method


@pl.api.register_dataframe_namespace("hm")
@pl.api.register_lazyframe_namespace("hm")
class Verbs:
    """Type checkers cannot see a namespace. They do check `frame.pipe(hm.summary, ...)`."""

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame

    per_class = _method(per_class)
    summary = _method(summary)
    confusion_matrix = _method(confusion_matrix)
    threshold_curve = _method(threshold_curve)
    best_threshold = _method(best_threshold)
    calibration = _method(calibration)
    score_summary = _method(score_summary)
    score_per_class = _method(score_per_class)

    def mistakes(self, *args: Any, **options: Any) -> Any:
        """`hm.mistakes` of this frame."""
        from hitmiss.api import mistakes

        return mistakes(self._frame, *args, **options)
