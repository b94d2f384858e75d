"""The first mistakes of each confused pair, kept while the rows stream by.

Beside its groups and labels, a row has a `confidence` if there is a score, and may have `row`,
which stands for the whole of it. Otherwise its number becomes `row`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames.columns import column, described
from hitmiss.frames.counting import Labelled
from hitmiss.frames.guards import plain_errors
from hitmiss.frames.ops import at_once
from hitmiss.frames.predictions import score_at
from hitmiss.frames.scales import position
from hitmiss.options import Label

# From an expression for `row`, if any, to the examples.
type Choose = Callable[[pl.Expr | None], pl.DataFrame]
# The examples, and their whole rows.
type Found = tuple[pl.DataFrame, pl.DataFrame]

_BATCH_ROWS = 1 << 17
# Rows that lie further apart are fetched by a read each.
_GAP = 1 << 20
_truth, _prediction, _confidence, _row = map(pl.col, ("truth", "prediction", "confidence", "row"))
_rank = pl.col("rank")
IS_MISTAKE = _truth.is_not_null() & _truth.ne_missing(_prediction)


def confidence(
    scores: Sequence[pl.Expr], classes: Sequence[Label], prediction: pl.Expr, dtype: pl.DataType
) -> pl.Expr:
    """How sure a `prediction` was, by the `scores` of some `classes`, or by one score for none."""
    if not classes:
        return scores[0]
    place = position(prediction, dtype, classes)
    if len(classes) > 1:
        return score_at(place, [x.cast(pl.Float64) for x in scores])
    return (
        pl.when(place.is_not_null()).then(scores[0]).when(prediction.is_not_null()).then(-scores[0])
    )


def examples(source: Labelled, n: int, *checks: pl.Expr, most: int | None = None) -> pl.DataFrame:
    """Up to `n` mistakes of each pair: the most confident and, among equals, the first.

    Polars would hold every mistake to find them in a group-by. Every scored row is checked,
    unless counts have told the `most` examples that there can be, which may end the search early.
    """
    scored, is_mistake = _truth.is_not_null(), IS_MISTAKE
    if source.weight:
        is_mistake &= pl.col("weight") > 0
    of_scored = {x: pl.when(scored).then(x) for x in (*source.fractional, "weight")}
    if guards := [*source.guards(**of_scored), *checks]:
        is_mistake = pl.when(*guards).then(is_mistake)
    pair = [*source.keys, "truth", "prediction"]
    # Beside the expression `pl.row_index()`, the other columns would pile up in memory.
    rows = (
        source.rows if "row" in source.rows.collect_schema() else source.rows.with_row_index("row")
    )
    mistakes = rows.filter(is_mistake).select(*pair, pl.col("^(confidence|row)$"))
    best = _Best(mistakes.collect_schema(), pair, n, most)
    with plain_errors():
        mistakes.sink_batches(best.add, chunk_size=_BATCH_ROWS)
    return best.settled().sort(pair, nulls_last=True, maintain_order=True)


class _Best:
    """It takes rows in their order, and sorts only those that beat a pair's last example."""

    def __init__(self, schema: pl.Schema, pair: list[str], n: int, most: int | None) -> None:
        self._pair, self._n, self._most = pair, n, most
        self._is_ranked = "confidence" in schema
        self._kept = pl.DataFrame(schema=schema)
        self._last = self._kept.drop("row")  # of the pairs that have all their examples
        self._waiting: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> bool:
        """Whether no later row can be an example."""
        if self._is_ranked and self._is_full and not self._last["confidence"].has_nulls():
            rows = _copied(rows.filter(rows["confidence"] > self._last["confidence"].min()))
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= len(self._kept):  # so that many pairs stay cheap
            self.settled()
        return self._is_full and not (self._is_ranked and len(self._last))

    @property
    def _is_full(self) -> bool:
        """Whether a row can only get in by taking another's place."""
        return len(self._kept) == self._most

    def settled(self) -> pl.DataFrame:
        if self._waiting and len(new := self._contenders(pl.concat(self._waiting))):
            rows = pl.concat([self._kept, new]).lazy()
            if self._is_ranked:
                rows = rows.sort(_confidence, descending=True, nulls_last=True, maintain_order=True)
            rank = pl.int_range(1, pl.len() + 1).over(self._pair)
            ranked = _copied(at_once(rows.with_columns(rank=rank).filter(_rank <= self._n)))
            self._kept = ranked.drop("rank")
            self._last = ranked.filter(rank=self._n).drop("rank", "row")
        self._waiting.clear()
        return self._kept

    def _contenders(self, rows: pl.DataFrame) -> pl.DataFrame:
        last = self._last.lazy().with_columns(is_full=True)
        beside = rows.lazy().drop("row")
        beside = beside.join(last, self._pair, "left", nulls_equal=True, maintain_order="left")
        contends = pl.col("is_full").is_null()
        if self._is_ranked:
            contends |= (_confidence > pl.col("confidence_right")).fill_null(
                _confidence.is_not_null()
            )
        return rows.filter(at_once(beside.select(contends)).to_series())


def in_one_read(choose: Choose, schema: pl.Schema) -> Found:
    """The examples, and the columns of their rows that are in the `schema`."""
    if objects := [name for name, dtype in schema.items() if dtype.is_object()]:
        raise HitmissError(
            f"Column {described(objects[0])} holds Python objects, which a query cannot carry "
            "along. Drop it, or collect the frame first."
        )
    found = choose(pl.struct(map(column, schema)))
    return found, found["row"].struct.unnest()


def in_two_reads(choose: Choose, frame: pl.LazyFrame) -> Found:
    """The same, for a `frame` that gives the same rows again, and can skip to one of them."""
    found = choose(None)
    places = found["row"].sort()
    runs = places.to_frame().with_columns(run=(_row.diff() > _GAP).fill_null(False).cum_sum())
    parts = [frame.clear(), *(_at(frame, x["row"]) for x in runs.partition_by("run"))]
    return found, pl.concat(x.collect() for x in parts)[places.search_sorted(found["row"])]


def _at(frame: pl.LazyFrame, places: pl.Series) -> pl.LazyFrame:
    span = frame.slice(places[0], places[-1] - places[0] + 1)
    place = max(frame.collect_schema(), key=len) + "_"  # which is no column's name
    is_wanted = pl.col(place).is_in((places - places[0]).implode())
    wanted = span.with_row_index(place).filter(is_wanted).drop(place)
    return wanted.map_batches(_copied, streamable=True, predicate_pushdown=False)


def _copied(rows: pl.DataFrame) -> pl.DataFrame:
    """A cell of text is a view, which would keep the text of all its batch in memory."""
    if any(dtype.is_object() for dtype in rows.dtypes):
        return rows
    copy = rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
    return pl.read_ipc_stream(copy.getvalue())
