"""Working through batches on several threads. NumPy lets the others run while it computes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import polars as pl

T = TypeVar("T")
R = TypeVar("R")
# Each thread holds a batch, and more would mostly wait for the interpreter.
_MOST_THREADS = 8
_REUSED_BYTES = 30 << 20


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in order. A thread takes its next item only when it is done with the last."""
    # Once this much has been freed, glibc reuses the memory of smaller arrays, with no page faults.
    np.empty(_REUSED_BYTES, np.uint8)
    items = iter(items)
    first = list(islice(items, 2))
    is_shared = len(first) > 1
    numbered = enumerate(chain((first.pop(0) for _ in range(len(first))), items))
    results: dict[int, R] = {}
    lock, stop = threading.Lock(), threading.Event()

    def take() -> tuple[int, T] | None:
        with lock:
            return None if stop.is_set() else next(numbered, None)

    def run() -> None:
        try:
            with np.errstate(all="ignore"):  # NaN stands for null
                for number, item in iter(take, None):
                    results[number] = work(item)
        except BaseException:
            stop.set()
            raise

    others = (min(pl.thread_pool_size(), _MOST_THREADS) - 1) * is_shared
    with ThreadPoolExecutor(max(others, 1)) as pool:
        try:
            helpers = [pool.submit(run) for _ in range(others)]
            run()
            for helper in helpers:
                helper.result()
        finally:
            stop.set()
    return [results[number] for number in range(len(results))]
