"""Reading the files that `Tally.save` writes."""

from __future__ import annotations

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.sources.failures import reading
from hitmiss.sources.parquet import ParquetFiles
from hitmiss.tally.counts import Tally, merge, stored
from hitmiss.tally.storage import METADATA_KEY, HowCounted


def holds_counts(source: ParquetFiles) -> bool:
    return METADATA_KEY in pl.read_parquet_metadata(source.files[0])


def read_counts(source: ParquetFiles) -> Tally:
    """Files with the same options and types are read in one scan."""
    alike: dict[tuple[str, str], list[str]] = {}
    for file in source.files:
        with reading(source.work, file):
            metadata = pl.read_parquet_metadata(file)
            if METADATA_KEY not in metadata:
                raise HitmissError(
                    "This file holds rows, but others hold counts. Run `hitmiss count` on it."
                )
            kind = metadata[METADATA_KEY], metadata.get("ARROW:schema", file)
            alike.setdefault(kind, []).append(file)

    parts = []
    for (options, _), files in alike.items():
        with reading(source.work, files[0]):
            how = HowCounted.from_json(options)
        parts.append(stored(source.scan(files).collect(), how, files))
    return merge(parts)
