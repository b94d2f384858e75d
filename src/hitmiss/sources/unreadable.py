"""Files that are not read, each with a way to get at its rows."""

from __future__ import annotations

from typing import NamedTuple

from hitmiss.errors import HitmissError


class _Kind(NamedTuple):
    name: str
    endings: tuple[str, ...]
    starts: tuple[bytes, ...]
    way: str


_KINDS = (
    _Kind(
        "in R's own format",
        ("rdata", "rda", "rds"),
        (b"RDX2\n", b"RDX3\n", b"X\n\0\0"),
        'In R, load() or readRDS() it, and write.csv(rows, "rows.csv", na = "").',
    ),
    _Kind(
        "in NumPy's format",
        ("npy", "npz"),
        (b"\x93NUMPY",),
        "In Python, np.load it and pass the arrays: hm.evaluate(truth=y, prediction=p). Or write "
        'each with np.savetxt(path, y, fmt="%s"), and pair them with --by-position --no-header.',
    ),
    _Kind(
        "in Weka's ARFF",
        ("arff",),
        (b"@relatio", b"@RELATIO"),
        "Its lines after @data are CSV. Save just those, and give --no-header --null '?' and the "
        "columns by number, as in --truth column_1.",
    ),
    _Kind(
        "a pickle, which can run any code as it is loaded",
        ("pkl", "pickle", "joblib", "pt", "pth"),
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        "If you trust it, load it in Python, and pass the frame or the arrays to hm.evaluate.",
    ),
    _Kind(
        "a kind of spreadsheet that is not read",
        ("xls", "xlsb", "ods", "numbers"),
        (b"\xd0\xcf\x11\xe0",),
        "Save it as .xlsx, with no password, or as CSV.",
    ),
    _Kind(
        "in a format that is not read",
        ("dta", "sav", "sas7bdat", "h5", "hdf5", "mat", "orc", "avro", "sqlite", "sqlite3"),
        (b"\x89HDF", b"Obj\x01", b"SQLite f"),
        "Export it as Parquet or CSV, or read it in Python and pass the frame to hm.evaluate.",
    ),
    _Kind("an archive", ("zip", "tar", "tgz", "7z", "xz"), (b"\xfd7zXZ",), "Unpack it first."),
)


def refuse_unreadable(name: str, head: bytes) -> None:
    """Refuse a file by its ending, or else by its first bytes."""
    ending = name.lower().rpartition(".")[2]
    found = [x for x in _KINDS if ending in x.endings] or [
        x for x in _KINDS if head.startswith(x.starts)
    ]
    if found:
        raise HitmissError(f"{name} is {found[0].name}. {found[0].way}")
