"""Models in order of merit, and the correction for having picked the best from the same rows."""

from __future__ import annotations

import polars as pl

from hitmiss.frames.ops import per_group
from hitmiss.stats.paired import holm

# Values that are equal in exact arithmetic may differ by rounding.
_DIGITS = 12


def ranked(table: pl.DataFrame, keys: list[str], metric: str, *, higher: bool) -> pl.DataFrame:
    """Each group's models, best first, with their `rank`. Equals share one, in the given order."""
    rank = pl.col(metric).round_sig_figs(_DIGITS).rank("min", descending=higher)
    table = table.with_columns(rank=per_group(rank, keys).cast(pl.Int64))
    return table.sort(*keys, "rank", nulls_last=True, maintain_order=True)


def against(keys: list[str]) -> pl.Expr:
    """In a `ranked` table, the best model for each other one that has a rank."""
    model = pl.col("model")
    best = per_group(model.first(), keys)
    return pl.when(pl.col("rank").is_not_null(), model != best).then(best)


def corrected(table: pl.DataFrame, keys: list[str], confidence: float) -> pl.DataFrame:
    """A `ranked` table that has `p_value`, with `p_adjusted` and `tied_with_best`.

    Any of k models might have come first, so the family is all k(k-1)/2 pairs of every group.
    Each of the k-1 tests stands for k/2 of them.
    """
    p, has_rank = pl.col("p_value"), pl.col("rank").is_not_null()
    pairs = (p.is_not_null() * per_group(has_rank.sum(), keys) / 2).sum()
    is_best = has_rank & against(keys).is_null()
    is_tied = pl.when(is_best).then(True).otherwise(pl.col("p_adjusted") >= 1 - confidence)
    return table.with_columns(p_adjusted=holm(p, pairs)).with_columns(tied_with_best=is_tied)


def settled(table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A `corrected` table with no verdicts in a group whose unranked model may be its best."""
    is_known = per_group(pl.col("rank").null_count() == 0, keys)
    return table.with_columns(pl.when(is_known).then(x) for x in ("rank", "tied_with_best"))
