"""Rows kept whole, for bounds that must add up what a row or a cluster does to several lanes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hitmiss.metrics.arrays import Array
from hitmiss.ranking.scratch import Scratch, Stored

# Ranking one column of them takes about 40 bytes a row.
MOST_ROWS = 200_000_000


def too_many() -> str:
    return f"no more than {MOST_ROWS:,} rows are kept. Take a sample with `where`"


class KeptRows:
    """Columns of the labelled rows, put aside a batch at a time. Past `MOST_ROWS` it is full."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._rows = scratch, 0
        self._columns: dict[str, list[Stored]] = defaultdict(list)

    def __len__(self) -> int:
        return self._rows

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    @property
    def is_full(self) -> bool:
        return self._rows > MOST_ROWS

    def add(self, rows: int, **columns: Array | None) -> None:
        if not rows:
            return
        self._rows += rows
        for name, x in columns.items():
            if x is not None and not self.is_full:
                self._columns[name].append(self._scratch.put(x))

    def column(self, name: str, least: type = np.int8) -> Array:
        """A new array, whose type holds the `least` one too."""
        parts: Sequence[Stored] = self._columns.get(name, ())
        whole, start = np.empty(self._rows, np.result_type(least, *{x.dtype for x in parts})), 0
        for part in parts:
            whole[start : start + part.size] = self._scratch.get(part)
            start += part.size
        return whole
