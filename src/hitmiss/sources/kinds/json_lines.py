"""JSON Lines: finding a file's keys, and the SQL that reads them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field
from hitmiss.request import Request
from hitmiss.sources.failures import reading
from hitmiss.sources.naming import Schema, lookup
from hitmiss.sources.plain_text import plain_text
from hitmiss.sources.registry import reads_files
from hitmiss.sources.source import Source
from hitmiss.sources.text import IF_EMPTY, TextFile, TextFiles, reader
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

_JSON_SAMPLE = 1000
_OBJECTS_AS_STRUCTS = "map_inference_threshold = -1, field_appearance_threshold = 0"


@reads_files("jsonl", "ndjson", "json", starts=(b"{",))
def _open(work: Workspace, files: list[str], request: Request) -> Source:
    def opened(file: str) -> JsonLines:
        with reading(work, file):
            return JsonLines(work, plain_text(work, file, request.encoding), request.named_columns)

    return TextFiles(work, files, list(map(opened, files)), request)


class JsonLines(TextFile):
    kind = "JSON Lines"
    nulls = ("NaN",)  # which is how Python writes a float NaN into JSON

    def __init__(self, work: Workspace, path: str, wanted: Collection[str]) -> None:
        super().__init__(path)
        for sample in (_JSON_SAMPLE, -1):  # a key may first appear far down the file
            options = f"sample_size = {sample}, {_OBJECTS_AS_STRUCTS}"
            scan = reader("read_json", [path], options)
            found = pl.DataFrame(work.duckdb.sql(f"SELECT * EXCLUDE (hm_file) FROM {scan} LIMIT 0"))
            self.schema = _as_text(found.schema)
            if all(lookup(name, self.schema) for name in wanted):
                break
        # With no objects to take keys from, DuckDB makes up this column.
        if list(self.schema) == ["json"] and not work.duckdb.sql(f"FROM {scan} LIMIT 1").fetchall():
            raise HitmissError(f"The file is empty: it has no rows. {IF_EMPTY}")
        if (
            all(map(_is_whole_column, self.schema.values()))
            and not work.duckdb.sql(f"FROM {scan} LIMIT 1 OFFSET 1").fetchall()
        ):
            raise HitmissError(
                "The file holds whole columns, not an object for each row. Load it with "
                "pandas.read_json, and pass that frame or save it as Parquet or CSV. Multilabel "
                "lists are out of scope."
            )
        self.layout = str(self.schema)

    def select(self, paths: Sequence[str], fields: Mapping[str, Field], *, whole_rows: bool) -> str:
        def struct(paths: Sequence[tuple[str, ...]]) -> str:
            members = (f"{DUCKDB.identifier(name)} {kind}" for name, kind in shape(paths).items())
            return f"STRUCT({', '.join(members)})"

        def shape(level: Sequence[tuple[str, ...]]) -> dict[str, str]:
            inner = {path[0]: [p[1:] for p in level if p[0] == path[0] and p[1:]] for path in level}
            return {name: struct(rest) if rest else "VARCHAR" for name, rest in inner.items()}

        types = shape([field.path for field in fields.values()])
        columns = ", ".join(f"{DUCKDB.literal(k)}: {DUCKDB.literal(t)}" for k, t in types.items())
        scan = reader("read_json", paths, f"columns = {{{columns}}}")
        items = (f"{DUCKDB.identifier(*f.path)} AS {x}" for x, f in fields.items())
        return f"SELECT {', '.join(items)}, hm_file FROM {scan}"

    def other_spelling(self, work: Workspace, field: Field) -> str | None:
        *parents, name = field.path
        pointer = "".join("/" + x.replace("~", "~0").replace("/", "~1") for x in parents)
        scan = reader("read_json_objects", [self.path], "format = 'auto'")
        query = f"""
            FROM (
              SELECT unnest(json_keys(json, $pointer)) AS key
              FROM {scan} WHERE NOT contains(json, $usual)
            )
            WHERE key <> $name AND lower(trim(key)) = lower(trim($name)) LIMIT 1
        """
        given = {"pointer": pointer or "$", "name": name, "usual": f'"{name}":'}
        found = work.duckdb.execute(query, given).fetchall()
        return found[0][0] if found else None


def _is_whole_column(dtype: pl.DataType) -> bool:
    """As a dict of lists is saved, or a pandas frame by default."""
    return dtype.fields[0].name.isdigit() if isinstance(dtype, pl.Struct) else dtype.is_nested()


def _as_text(schema: Mapping[str, Any]) -> Schema:
    def text(dtype: pl.DataType) -> pl.DataType:
        if isinstance(dtype, pl.Struct):
            return pl.Struct(_as_text(dtype.to_schema()))
        return dtype if dtype.is_nested() else pl.String()

    return {name: text(dtype) for name, dtype in schema.items()}
