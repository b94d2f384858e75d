"""The decorator that lets a verb take any kind of frame, and return the kind it was given."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import polars as pl

P = ParamSpec("P")


class _HasColumns(Protocol):
    @property
    def columns(self) -> object: ...


AnyFrame = TypeVar("AnyFrame", bound=_HasColumns)


class Verb(Protocol[P]):
    def __call__(self, frame: AnyFrame, *args: P.args, **options: P.kwargs) -> AnyFrame: ...


def on_any_frame(verb: Callable[Concatenate[pl.DataFrame, P], pl.DataFrame]) -> Verb[P]:
    @wraps(verb)
    def call(frame: Any, *args: P.args, **options: P.kwargs) -> Any:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return verb(frame, *args, **options)  # type: ignore[arg-type]
        from hitmiss.other_frames import run

        return run(verb, frame, *args, **options)

    return call
