"""The parts of a history that are the present's own, and would hide a change."""

from __future__ import annotations

import os
from typing import Any

import polars as pl

from hitmiss.jobs.doubts import some
from hitmiss.options import several
from hitmiss.results.evaluation import Evaluation
from hitmiss.sources.joins import Joined
from hitmiss.sources.kinds.counts import SavedCounts, read_counts
from hitmiss.sources.source import Source
from hitmiss.tally.counts import Tally

# A file, or counts in memory.
type Part = str | Tally


def is_in_memory(history: Any) -> bool:
    """Whether it is counts, whose files are not read now, and whose filter is not known."""
    return any(isinstance(x, Tally | Evaluation) for x in several(history))


def parts_of(history: Any, past: Source) -> list[Part]:
    if isinstance(past, SavedCounts) and is_in_memory(history):
        return [*past.tallies]
    return [*_paths(past)]


def read_by(source: Source, parts: list[Part]) -> list[Part]:
    """Those of the parts that this source reads too."""
    own = {*_files(source), *(source.tallies if isinstance(source, SavedCounts) else ())}
    return [x for x in parts if (os.path.realpath(x) if isinstance(x, str) else x) in own]


def counted_from(present: Tally, parts: list[Part], past: SavedCounts) -> list[Part]:
    """The one part that has the present's very counts. Several would be of a fixed test set."""
    rows = present.cells["rows"].sum()
    if isinstance(parts[0], Tally):
        found: dict[Part, Tally] = {x: x for x in past.tallies if x.cells["rows"].sum() == rows}
    else:
        files = (file for x in past.tallies for file in _files_of_size(x, rows))
        named = past.work.aliases
        found = {named.get(x, x): read_counts(past.work, [x]).tallies[0] for x in files}
    twins = [part for part, counts in found.items() if are_twins(present, counts)]
    return twins if len(twins) == 1 else []


def are_twins(one: Tally, other: Tally) -> bool:
    """Sums of weights differ in their last digits from one engine to the next."""
    ours, theirs = (x.roll_up().by_class().table for x in (one, other))
    rounded = pl.col(pl.Float64).round_sig_figs(9)
    return ours.with_columns(rounded).equals(theirs.with_columns(rounded))


def share_files(one: Source, other: Source) -> bool:
    return not _files(one).isdisjoint(_files(other))


def left_out(parts: list[Part]) -> str:
    names = some(parts) if isinstance(parts[0], str) else "some counts in memory"
    return f"The history leaves out what the present has too: {names}."


def _files_of_size(counts: Tally, rows: object) -> pl.Series:
    file = "file" + "_" * max(map(len, counts.how.saved_names.values()))
    cells = pl.scan_parquet(
        list(counts.inputs), glob=False, hive_partitioning=False, include_file_paths=file
    )
    return cells.group_by(file).agg(pl.sum("rows")).filter(rows=rows).collect()[file]


def _paths(source: Source) -> list[str]:
    """Not those of scratch copies, nor of a table of truths, which two sides may well share."""
    own = source.sides["predictions"] if isinstance(source, Joined) else source
    return [source.work.aliases.get(x, x) for x in own.files]


def _files(source: Source) -> set[str]:
    return set(map(os.path.realpath, _paths(source)))
