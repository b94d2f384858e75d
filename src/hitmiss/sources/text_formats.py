"""CSV, JSON Lines and spreadsheets: finding each file's columns, and the SQL that reads them."""

from __future__ import annotations

import csv
import gzip
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field
from hitmiss.sources.paths import exactly, is_gzipped
from hitmiss.sources.plan import CONVENTIONAL_NAMES, Schema, lookup
from hitmiss.sources.text import TextFile
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

# The header is looked for in this many rows, and the separator in this many after it.
HEADER_ROWS = 100
_JSON_SAMPLE = 1000
_OBJECTS_AS_STRUCTS = "map_inference_threshold = -1, field_appearance_threshold = 0"
_STRAY_QUOTE = (
    "A cell that starts with a quote runs on over tabs and line ends, and would swallow rows. "
    "Remove the stray quote, or save the file as CSV."
)


def has_untidy_lines(path: str) -> bool:
    """Whether a file starts with what DuckDB refuses: mixed line ends, or lines of spaces."""
    lines = _first_lines(path)
    ends = {line[len(line.rstrip("\r\n")) :] for line in lines[:-1]}
    return len(ends) > 1 or any(line.isspace() and line.strip("\r\n") for line in lines)


def tidied(work: Workspace, path: str, encoding: str) -> str:
    """A copy in UTF-8, with one kind of line end and no lines of spaces."""
    copy = work.path(".txt")
    try:
        with (
            _open(path, encoding) as text,
            Path(copy).open("w", encoding="utf-8", newline="") as out,
        ):
            out.writelines("\n" if line.isspace() else line.rstrip("\r\n") + "\n" for line in text)
    except LookupError:
        raise HitmissError(f'There is no encoding "{encoding}". Try cp1252 or utf-16.') from None
    work.aliases[copy] = path
    return copy


class Csv(TextFile):
    keeps_empty_rows = True

    def __init__(
        self, work: Workspace, path: str, wanted: Collection[str], like: Csv | None
    ) -> None:
        super().__init__(path)
        lines = _first_lines(path)
        if not any(line.strip() for line in lines):
            raise HitmissError("The file is empty: it has no header.")
        skip = _header_row(lines[:HEADER_ROWS], wanted)
        self._header, self._gzipped = (skip, lines[skip]), is_gzipped(path)
        same = like is not None and like._header == self._header
        self._dialect: tuple[str, str] = (
            like._dialect if like and same else _sniff(work, lines[skip:])
        )
        separator = self._dialect[0]
        cells = next(csv.reader(lines[skip:], delimiter=separator, skipinitialspace=True))
        self._names = [cell.strip() for cell in cells]
        self.schema = dict.fromkeys(filter(None, self._names), pl.String())
        self.decimal_comma = separator != ","
        self.layout = (self._header, self._dialect, self._gzipped)

    def select(self, paths: Sequence[str], fields: Mapping[str, Field]) -> str:
        for field in fields.values():
            if self._names.count(field.name) > 1:
                raise HitmissError(f'{self.path}: Two columns are called "{field.name}".')
        cells = [f"c{i}" for i in range(len(self._names))]
        separator, escape = map(DUCKDB.literal, self._dialect)
        types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
        options = (
            f"auto_detect = false, header = true, skip = {self._header[0]}, delim = {separator}, "
            f"quote = '\"', escape = {escape}, comment = '', columns = {{{types}}}"
        )
        picked = {x: self._names.index(field.name) for x, field in fields.items()}
        items = ", ".join(f"c{i} AS {x}" for x, i in picked.items())
        filled = "true" if self.keeps_empty_rows else f"trim(concat({', '.join(cells)})) <> ''"
        if self._dialect[0] == "\t":  # often written with no quoting, where a quote is just text
            swallowed = " OR ".join(
                f"contains({x}, chr(10)) AND contains({x}, chr(9))" for x in cells
            )
            fault = f"error({DUCKDB.literal(_STRAY_QUOTE)})"
            filled = f"CASE WHEN {swallowed} THEN {fault} ELSE {filled} END"
        scan = _scan("read_csv", paths, options, gzipped=self._gzipped)
        return f"SELECT {items}, hm_file FROM {scan} WHERE {filled}"


class JsonLines(TextFile):
    def __init__(self, work: Workspace, path: str, wanted: Collection[str]) -> None:
        super().__init__(path)
        self._gzipped = is_gzipped(path)
        for sample in (_JSON_SAMPLE, -1):  # a key may first appear far down the file
            options = f"sample_size = {sample}, {_OBJECTS_AS_STRUCTS}"
            scan = _scan("read_json", [path], options, gzipped=self._gzipped)
            found = pl.DataFrame(work.duckdb.sql(f"SELECT * EXCLUDE (hm_file) FROM {scan} LIMIT 0"))
            self.schema = _as_text(found.schema)
            if all(lookup(name, self.schema) for name in wanted):
                break
        self.layout = (str(self.schema), self._gzipped)

    def select(self, paths: Sequence[str], fields: Mapping[str, Field]) -> str:
        def struct(paths: Sequence[tuple[str, ...]]) -> str:
            members = (f"{DUCKDB.identifier(name)} {kind}" for name, kind in shape(paths).items())
            return f"STRUCT({', '.join(members)})"

        def shape(level: Sequence[tuple[str, ...]]) -> dict[str, str]:
            inner = {path[0]: [p[1:] for p in level if p[0] == path[0] and p[1:]] for path in level}
            return {name: struct(rest) if rest else "VARCHAR" for name, rest in inner.items()}

        types = shape([field.path for field in fields.values()])
        columns = ", ".join(f"{DUCKDB.literal(k)}: {DUCKDB.literal(t)}" for k, t in types.items())
        scan = _scan("read_json", paths, f"columns = {{{columns}}}", gzipped=self._gzipped)
        items = (f"{'.'.join(map(DUCKDB.identifier, f.path))} AS {x}" for x, f in fields.items())
        return f"SELECT {', '.join(items)}, hm_file FROM {scan}"

    def other_spelling(self, work: Workspace, field: Field) -> str | None:
        *parents, name = field.path
        pointer = "".join("/" + x.replace("~", "~0").replace("/", "~1") for x in parents)
        scan = _scan("read_json_objects", [self.path], "format = 'auto'", gzipped=self._gzipped)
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


def _first_lines(path: str) -> list[str]:
    with _open(path, "utf-8-sig") as text:
        return list(islice(text, 2 * HEADER_ROWS))


def _open(path: str, encoding: str) -> IO[str]:
    opener: Any = gzip.open if is_gzipped(path) else open
    stream: IO[str] = opener(path, "rt", encoding=encoding, newline="")
    return stream


def _scan(function: str, paths: Iterable[str], options: str, *, gzipped: bool) -> str:
    files = ", ".join(DUCKDB.literal(exactly(path)) for path in paths)
    compression = "gzip" if gzipped else "uncompressed"
    shared = f"compression = '{compression}', hive_partitioning = false, filename = 'hm_file'"
    return f"{function}([{files}], {options}, {shared})"


def _header_row(lines: Sequence[str], wanted: Collection[str]) -> int:
    """The first line with the most names that we are looking for. Titles may stand above it."""

    def merit(line: str) -> tuple[int, int, bool]:
        cells = [cell.strip(" \"'\r\n\xa0").casefold() for cell in re.split(r"[,;\t|]", line)]
        asked = sum(name.casefold() in cells for name in wanted)
        usual = sum(name in cells for name in CONVENTIONAL_NAMES) if len(wanted) < 2 else 0
        return asked, usual > 1, sum(map(bool, cells)) > 1

    return max(range(len(lines)), key=lambda i: merit(lines[i]))


def _sniff(work: Workspace, lines: Sequence[str]) -> tuple[str, str]:
    """The separator and the escape, by DuckDB's sniffer. `lines` starts at the header."""

    def sniff(what: str, text: str, more: str = "") -> str:
        Path(sample := work.path(".csv")).write_text(text, encoding="utf-8", newline="")
        options = f"header = true, skip = 0, comment = '', ignore_errors = true, quote = '\"'{more}"
        query = f"SELECT {what} FROM sniff_csv({DUCKDB.literal(sample)}, {options})"
        return str(work.duckdb.execute(query).fetchall()[0][0])

    # From the header alone, which has no decimal commas and no broken rows to mislead it.
    separator, text = sniff("Delimiter", lines[0]), "".join(lines)
    escaped = '\\"' in text and sniff("Escape", text, f", delim = {DUCKDB.literal(separator)}")
    return separator, "\\" if escaped == "\\" else '"'


def _as_text(schema: Mapping[str, Any]) -> Schema:
    def text(dtype: pl.DataType) -> pl.DataType:
        if isinstance(dtype, pl.Struct):
            return pl.Struct(_as_text(dtype.to_schema()))
        return dtype if dtype.is_nested() else pl.String()

    return {name: text(dtype) for name, dtype in schema.items()}
