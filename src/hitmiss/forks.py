"""Polars' threads do not survive a fork, and a query would wait for them for ever."""

from __future__ import annotations

import os
import sys
import threading

import polars as pl

from hitmiss.errors import HitmissError

_FIRST_PROCESS = os.getpid()
_PATIENCE_SECONDS = 3
_probed: set[int] = set()


def check_not_forked() -> None:
    if os.getpid() in _probed or not _may_be_forked():
        return
    query = pl.LazyFrame({"x": [1, 2]}).select(pl.first() + 1).group_by("x").len()
    thread = threading.Thread(target=query.collect, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    if thread.is_alive():
        raise HitmissError(
            "This process was forked from one that had used Polars, which cannot run here. Spawn "
            'the workers instead, as in multiprocessing.get_context("spawn").Pool().'
        )
    _probed.add(os.getpid())


def _may_be_forked() -> bool:
    """A worker may have been forked before this module was imported."""
    workers = sys.modules.get("multiprocessing")
    is_worker = workers and workers.parent_process() and workers.get_start_method() != "spawn"
    return os.getpid() != _FIRST_PROCESS or bool(is_worker)
