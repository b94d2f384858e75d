"""The ways in which one table can be stored, as the arguments of a batch job."""

import duckdb
import polars as pl
import pyarrow.parquet as pq


def _by_pyarrow(**options):
    return lambda frame, path: pq.write_table(frame.to_arrow(), path, **options)


def _by_duckdb(options):
    def write(frame, path):
        with duckdb.connect() as db:
            db.register("rows", frame.to_arrow())
            db.execute(f"COPY rows TO '{path}' (FORMAT parquet{options})")

    return write


# DuckDB always writes statistics, and Polars decides on dictionaries by itself.
PARQUET = {
    "pyarrow": _by_pyarrow(),
    "pyarrow, no statistics": _by_pyarrow(write_statistics=False),
    "pyarrow, no dictionaries": _by_pyarrow(use_dictionary=False),
    "pyarrow, neither": _by_pyarrow(write_statistics=False, use_dictionary=False),
    "pyarrow, small row groups": _by_pyarrow(row_group_size=37, write_page_index=True),
    "polars": pl.DataFrame.write_parquet,
    "polars, no statistics": lambda frame, path: frame.write_parquet(path, statistics=False),
    "duckdb": _by_duckdb(""),
    "duckdb, no dictionaries": _by_duckdb(", DICTIONARY_SIZE_LIMIT 0"),
}
FILES = PARQUET | {
    "arrow": pl.DataFrame.write_ipc,
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
}
IN_MEMORY = {
    "frame": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "pandas": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "stream": lambda frame: frame.to_arrow().to_reader(),
    "relation": lambda frame: duckdb.connect().from_arrow(frame.to_arrow()),
}


def stored(frame, kind, folder, files=1):
    if kind in IN_MEMORY:
        return IN_MEMORY[kind](frame)
    folder.mkdir(exist_ok=True)
    for i in range(files):
        part = frame[i * len(frame) // files : (i + 1) * len(frame) // files]
        FILES[kind](part, folder / f"{i:02}.{'parquet' if kind in PARQUET else kind}")
    return folder
