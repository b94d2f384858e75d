"""Working through batches on several threads. NumPy lets the others run while it computes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import polars as pl

# Each thread holds a batch, and more would mostly wait for the interpreter.
_MOST_THREADS = 8
_REUSED_BYTES = 30 << 20


class Workers[T, R](ThreadPoolExecutor):
    """Threads that `work` on what they are given. Leaving the context waits for the few items left.

    The work must not call Polars, whose own threads may all be waiting for it.
    """

    def __init__(self, work: Callable[[T], R]) -> None:
        # Once this much has been freed, glibc reuses smaller arrays' memory, with no page faults.
        np.empty(_REUSED_BYTES, np.uint8)
        super().__init__(threads := min(pl.thread_pool_size(), _MOST_THREADS))
        self._work, self._most_waiting = work, threads + 1
        self._results: list[R] = []
        self._busy: deque[Future[R]] = deque()

    def give(self, item: T) -> None:
        """Waits while the threads are busy, and raises if one of them did."""
        if len(self._busy) >= self._most_waiting:
            self._results.append(self._busy.popleft().result())
        self._busy.append(self.submit(self._run, item))

    def finish(self, last: T) -> list[R]:
        """All the results in order. This thread does the `last` item, as it would only wait."""
        own = self._run(last)
        return [*self._results, *(x.result() for x in self._busy), own]

    def _run(self, item: T) -> R:
        with np.errstate(all="ignore"):  # NaN stands for null
            return self._work(item)


def each[R](work: Callable[[int], R], count: int) -> list[R]:
    """The results of `work` on each number below `count`, which is at least 1."""
    with Workers(work) as workers:
        for number in range(count - 1):
            workers.give(number)
        return workers.finish(count - 1)
