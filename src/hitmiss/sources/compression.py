"""Compressed text, unpacked by PyArrow, which checks the checksums that DuckDB skips."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

from hitmiss.sources.workspace import Workspace

ENDINGS = ("gz", "bz2", "zst", "lz4")
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_CODECS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}


def unpacking(path: str) -> BinaryIO:
    """The file's bytes or, if it is compressed, those inside it."""
    if (codec := _codec(path)) is None:
        return Path(path).open("rb")
    import pyarrow as pa

    stream: BinaryIO = pa.input_stream(path, compression=codec)
    return stream


def unpacked(work: Workspace, path: str) -> str:
    if _codec(path) is None:
        return path
    with unpacking(path) as stream:
        return work.copied(stream, path)


def _codec(path: str) -> str | None:
    with Path(path).open("rb") as file:
        head = file.read(8)
    return next((codec for start, codec in _CODECS.items() if head.startswith(start)), None)
