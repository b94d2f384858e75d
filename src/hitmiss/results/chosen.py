"""Thresholds that were chosen on the very rows that they are then judged on."""

from __future__ import annotations

import polars as pl

_FLATTERS = (
    "{} chosen on these rows, which flatters the label metrics and their intervals. To check {}, "
    "give it as `threshold` (--threshold) on other rows."
)
_NONE = (
    "No threshold meets the criterion{}, so the label metrics are null{}. A floor is too high, a "
    "metric is 0/0, as recall is where no row is positive, or infinite scores exceed a budget."
)
_NO_COUNTS = (
    "Counts are of one threshold, but these groups do not share one. See `best_threshold` and "
    "`confusion_matrix`, or count with a `threshold`."
)


class Chosen:
    """`best` has each group's threshold, or null."""

    def __init__(self, best: pl.DataFrame, keys: list[str]) -> None:
        self._keys, self._groups = keys, len(best)
        self._thresholds = best["threshold"].unique()
        self._lacking = best.filter(pl.col("threshold").is_null()).select(*keys, lacks=True)

    @property
    def undecided(self) -> str | None:
        """Why there are no predictions at all, if there are none."""
        return None if self._thresholds.count() else _NONE.format("", "")

    @property
    def no_counts(self) -> str | None:
        """Why the counts cannot be saved or merged, if they cannot."""
        return _NO_COUNTS if len(self._thresholds) > 1 else None

    @property
    def notes(self) -> list[str]:
        if self.undecided:
            return []
        words = ("Each group's threshold was", "one") if self._keys else ("The threshold was", "it")
        some = f" in {len(self._lacking):,} of the {self._groups:,} groups"
        return [_FLATTERS.format(*words), *[_NONE.format(some, " there")] * self._has_gaps]

    @property
    def _has_gaps(self) -> bool:
        return self._thresholds.has_nulls()

    def lacks(self, table: pl.DataFrame, keys: list[str]) -> pl.Expr:
        """Whether each row of a table with these groups rests on a group with no threshold."""
        if not (self._has_gaps and keys):
            return pl.lit(self._has_gaps)
        found = table[keys].join(
            self._lacking, keys, "left", nulls_equal=True, maintain_order="left"
        )
        return pl.lit(found["lacks"].is_not_null())
