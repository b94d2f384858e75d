"""Example mistakes for the report writers: a table for each confused pair, or all the rows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from hitmiss.frames.examples import IS_MISTAKE
from hitmiss.frames.ops import joined
from hitmiss.report import shown
from hitmiss.report.findings import Findings
from hitmiss.report.formats import Format
from hitmiss.report.outline import Section
from hitmiss.tally.storage import HowCounted

_LONGEST = 100
# A terminal's table, and the gap between two of its columns.
_WIDTH, _GAP = 120, 2


class Mistakes(NamedTuple):
    """`examples` has the group and the pair of each of the `rows`, and `cells` each pair's count.

    `ranking` says how a score has put them in order.
    """

    rows: pl.DataFrame
    examples: pl.DataFrame
    cells: pl.DataFrame
    how: HowCounted
    ranking: str
    inputs: Sequence[str]
    notes: Iterable[str]


def findings(found: Mistakes, kind: Format) -> Findings:
    scored = found.cells.drop_nulls("truth")
    wrong = scored.filter(IS_MISTAKE)
    facts = (
        f"{scored['rows'].sum():,} rows scored, {wrong['rows'].sum():,} wrong, "
        f"{len(found.rows):,} chosen"
    )
    rows = pl.DataFrame(_writable(x, is_flat=kind != "json") for x in found.rows)
    return Findings(
        f"Mistakes: {found.how.truth} against {found.how.prediction}",
        rows.columns,
        None,
        {"mistakes": rows},
        inputs=found.inputs,
        notes=[
            *[found.ranking] * (bool(found.ranking) and kind not in ("json", "csv")),
            *found.notes,
        ],
        outline=(facts, partial(_sections, found._replace(rows=rows), has_width=kind == "table")),
    )


def _writable(cells: pl.Series, *, is_flat: bool) -> pl.Series:
    """As text, if the format has no place for the column's type."""
    dtype = cells.dtype
    if dtype == pl.Binary:
        return cells.bin.encode("hex")
    if dtype.is_nested() and is_flat:
        write = partial(json.dumps, default=str, ensure_ascii=False)
    elif dtype.is_object() or dtype == pl.Duration:
        write = partial(str)
    else:
        return cells
    return pl.Series(cells.name, [x if x is None else write(x) for x in cells.to_list()], pl.String)


def _sections(found: Mistakes, most: int, *, has_width: bool) -> list[Section]:
    """The commonest pair first, and no more than the `most`."""
    cell = [*found.how.keys, "truth", "prediction"]
    spans = found.examples.select(cell).with_row_index("first").group_by(cell, maintain_order=True)
    pairs = joined(spans.agg(pl.first("first"), size=pl.len()), found.cells, cell)
    common = pairs.sort("rows", descending=True, maintain_order=True).head(most)
    sections = [
        part
        for pair in common.iter_rows(named=True)
        for part in _tables(
            _title(pair, found.how),
            found.rows.slice(pair["first"], pair["size"]),
            _WIDTH if has_width else float("inf"),
        )
    ]
    if len(pairs) > most:
        note = f"The {most} commonest of {len(pairs):,} pairs. JSON and CSV have them all."
        sections[-1] = sections[-1]._replace(note=note)
    return sections


def _title(pair: dict[str, Any], how: HowCounted) -> str:
    groups = "".join(
        f"{shown.name(name)} = {shown.name(pair[key])}, "
        for name, key in zip(how.by, how.keys, strict=True)
    )
    answer = pair["prediction"]
    said = "with no answer" if answer is None else f"predicted as {shown.name(answer)}"
    return f"{groups}{shown.name(pair['truth'])} {said}: {pair['size']:,} of {pair['rows']:,}"


def _tables(title: str, rows: pl.DataFrame, width: float) -> Iterator[Section]:
    """Every column is a key, since the writers take the others for numbers, and trust them."""
    parts, room = list[list[list[str]]](), 0.0
    for cells in rows:
        texts = [shown.name(cells.name), *_texts(cells)]
        if (needed := max(map(len, texts)) + _GAP) > room:
            parts.append([])
            room = width
        parts[-1].append(texts)
        room -= needed
    for i, columns in enumerate(parts):
        header, *lines = map(list, zip(*columns, strict=True))
        yield Section(f"{title}, continued" if i else title, header, lines, len(header))


def _texts(cells: pl.Series) -> list[str]:
    """Text keeps more of its length than a label does, and a Float32 its own digits."""
    if cells.dtype != pl.String and not cells.dtype.is_float():
        return list(map(shown.name, cells))
    texts = (
        shown.name(x) if not x else shown.printable(x[: _LONGEST + 1])
        for x in cells.cast(pl.String)
    )
    return [x if len(x) <= _LONGEST else f"{x[: _LONGEST - 1]}…" for x in texts]
