"""Counts that were made earlier: in memory, or in the files that `Tally.save` writes."""

from __future__ import annotations

from typing import Any

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.request import Request
from hitmiss.sources.failures import reading
from hitmiss.sources.registry import reads
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace
from hitmiss.tally.counts import Tally, stored
from hitmiss.tally.storage import METADATA_KEY, HowCounted


class SavedCounts(Source):
    """It has no rows to hand over, only `tallies` to merge."""

    kind = "counts"

    def __init__(self, work: Workspace, tallies: list[Tally]) -> None:
        super().__init__(work, [file for tally in tallies for file in tally.inputs])
        self.tallies = tallies


def _items(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


@reads(lambda given: any(isinstance(item, Tally) for item in _items(given)))
def _open(work: Workspace, given: Any, request: Request) -> Source:
    if not all(isinstance(item, Tally) for item in _items(given)):
        raise HitmissError("Counts cannot be mixed with rows or paths. Use hm.count on those.")
    return SavedCounts(work, _items(given))


def read_counts(work: Workspace, files: list[str]) -> SavedCounts:
    """Files with the same options and types are read in one scan."""
    alike: dict[tuple[str, str], list[str]] = {}
    for file in files:
        with reading(work, file):
            metadata = pl.read_parquet_metadata(file)
            if METADATA_KEY not in metadata:
                raise HitmissError(
                    "This file holds rows, but others hold counts. Run `hitmiss count` on it."
                )
            kind = metadata[METADATA_KEY], metadata.get("ARROW:schema", file)
            alike.setdefault(kind, []).append(file)

    tallies = []
    for (options, _), some in alike.items():
        with reading(work, some[0]):
            how = HowCounted.from_json(options)
            table = pl.read_parquet(some, glob=False, hive_partitioning=False)
            tallies.append(stored(table, how, some))
    return SavedCounts(work, tallies)
