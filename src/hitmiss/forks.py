"""Polars' threads do not survive a fork, and a query would wait for them for ever."""

from __future__ import annotations

import os
import sys
import threading
from functools import cache

import polars as pl

from hitmiss.errors import HitmissError

_FIRST_PROCESS = os.getpid()
_PATIENCE_SECONDS = 3


def check_not_forked() -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    is_child = os.getpid() != _FIRST_PROCESS or (
        multiprocessing and multiprocessing.parent_process()
    )
    if is_child and not _polars_answers(os.getpid()):
        raise HitmissError(
            "This process was forked from one that had used Polars, which cannot run here. Spawn "
            'the workers instead, as in multiprocessing.get_context("spawn").Pool().'
        )


@cache
def _polars_answers(process: int) -> bool:
    query = pl.LazyFrame({"x": [1, 2]}).select(pl.first() + 1).group_by("x").len()
    thread = threading.Thread(target=query.collect, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    return not thread.is_alive()
