"""The classes that the options name, held against those that were counted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from hitmiss import errors, gates
from hitmiss.errors import HitmissError
from hitmiss.frames.labels import label_type
from hitmiss.frames.scales import position
from hitmiss.options import Label, MetricOptions
from hitmiss.tally.counts import Tally

_UNPRICED = (
    "costs has no price for {rows:,} of the mistakes, such as {prediction} for "
    "{truth}, so they cost 0."
)


def as_named(tally: Tally, options: MetricOptions) -> Tally:
    """The counts, with labels of a type that also holds the classes that `options` name."""
    named: Sequence[Label] = options.named_classes
    if (options.needs_pairs or options.order) and not tally.scored_rows:  # so any type would do
        named = named or options.order or options.priced_classes or [0]
        tally = replace(tally, cells=tally.cells.with_columns(**dict.fromkeys(tally.how.labels)))
    return tally.as_type(label_type({f'"{tally.how.truth}"': tally.dtype}, named))


def check_named(tally: Tally, options: MetricOptions) -> None:
    """Refuse a class that `order` lacks, and a price for a class that may be misspelt."""
    if options.order and tally.scored_rows:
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
