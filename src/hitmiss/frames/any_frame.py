"""The decorator that lets a verb take any kind of frame, and return the kind it was given."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Protocol

import polars as pl


class _HasColumns(Protocol):
    @property
    def columns(self) -> object: ...


class Verb[**P](Protocol):
    def __call__[F: _HasColumns](self, frame: F, *args: P.args, **options: P.kwargs) -> F: ...


def on_any_frame[**P](verb: Callable[Concatenate[pl.DataFrame, P], pl.DataFrame]) -> Verb[P]:
    @wraps(verb)
    def call(frame: Any, *args: P.args, **options: P.kwargs) -> Any:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return verb(frame, *args, **options)  # type: ignore[arg-type]
        from hitmiss.other_frames import run

        return run(verb, frame, *args, **options)

    return call
