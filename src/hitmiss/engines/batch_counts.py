"""Counting in Polars a batch at a time, for rows that are being read for their scores."""

from __future__ import annotations

import polars as pl

from hitmiss.engines import limits
from hitmiss.engines.plan import Plan
from hitmiss.engines.polars import HOT_KEYS, has_more_pairs, labelled, pairs
from hitmiss.frames import counting


class BatchCounts:
    """Pairs, for as long as they may be kept, and then classes."""

    def __init__(self, schema: pl.Schema, plan: Plan) -> None:
        self._plan = plan
        self._pairs = [pairs(pl.LazyFrame(schema=schema), plan).collect(engine="in-memory")]
        self._classes: list[pl.DataFrame] = []

    def add(self, batch: pl.DataFrame) -> None:
        from hitmiss.frames.group_numbers import counted

        is_plain = len(batch) and not self._plan.weights
        found = counted(batch[list(self._plan.roles.counted)]) if is_plain else None
        if found is None:
            found = pairs(batch.lazy(), self._plan).collect()
        self._pairs.append(found.cast({"rows": self._pairs[0].schema["rows"]}))
        if sum(map(len, self._pairs)) > 2 * len(self._pairs[0]) + HOT_KEYS:
            self.cells()

    def cells(self) -> pl.DataFrame:
        """The counts so far, as an engine gives them."""
        plan = self._plan
        cells = pl.concat(self._pairs).group_by(list(plan.roles.counted)).sum()
        self._pairs = [cells]
        if plan.route.layout == "either" and (self._classes or len(cells) > HOT_KEYS):
            rows = labelled(cells.lazy(), plan)
            if self._classes or has_more_pairs(rows, plan.most_pairs or 0):
                self._classes.append(counting.count_classes(rows, "pairs").collect())
                self._pairs = [cells.clear()]
                cells = pl.concat(self._classes).group_by(*plan.roles.keys, "label").sum()
                self._classes = [cells]
        limits.check(cells, plan)
        return cells
