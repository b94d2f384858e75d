"""The classes that `order` and `costs` name, held against those that were counted."""

from __future__ import annotations

import polars as pl

from hitmiss import errors, gates
from hitmiss.errors import HitmissError
from hitmiss.frames.scales import position
from hitmiss.options import MetricOptions
from hitmiss.tally.counts import Tally

_UNPRICED = (
    "costs has no price for {rows:,} of the mistakes, such as {prediction} for "
    "{truth}, so they cost 0."
)


def check_named(tally: Tally, options: MetricOptions) -> None:
    """Refuse a class that `order` lacks, and a price for a class that may be misspelt."""
    if options.order:
        judged = tally.true_classes if options.truth_only else tally.classes
        place = position(pl.col("label"), tally.dtype, options.order)
        strays = judged.to_frame("label").filter(place.is_null())
        listed = (x for x in options.named_classes if x not in options.order)
        for label in (*strays["label"].head(1), *listed):
            raise HitmissError(errors.not_in_order(f'"{label}"'))
    for label in options.priced_classes:
        gates.check_class(tally.classes, label, (*(options.labels or ()), *(options.order or ())))


def unpriced(tally: Tally, options: MetricOptions) -> list[str]:
    """A note on the mistakes that `costs` does not list."""
    if not options.prices:
        return []
    wrong = pl.concat(
        tally.cells.select("truth", "rows", prediction=role) for role in tally.how.labels[1:]
    ).filter(pl.col("truth").is_not_null(), pl.col("truth").ne_missing(pl.col("prediction")))
    pairs = wrong.group_by("truth", "prediction").agg(pl.sum("rows"))
    pairs, costs = pairs.sort(-pl.col("rows"), "truth", "prediction"), options.costs
    if not (free := [x for x in pairs.iter_rows() if x[:2] not in costs]):
        return []
    truth, prediction, _ = free[0]
    answer = "no answer" if prediction is None else f'"{prediction}"'
    return [_UNPRICED.format(rows=sum(x[2] for x in free), prediction=answer, truth=f'"{truth}"')]
