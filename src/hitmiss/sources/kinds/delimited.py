"""CSV and TSV: finding a file's header and separator, and the SQL that reads its cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field
from hitmiss.options import several
from hitmiss.request import Request
from hitmiss.sources.failures import reading
from hitmiss.sources.naming import CONVENTIONAL_NAMES
from hitmiss.sources.plain_text import first_lines, plain_text, tidied
from hitmiss.sources.registry import reads_files
from hitmiss.sources.source import Source
from hitmiss.sources.text import TextFile, TextFiles, reader
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

# The header is looked for in this many rows, and the separator in this many after it.
HEADER_ROWS = 100
_STRAY_QUOTE = (
    "A cell that starts with a quote runs on over tabs and line ends, and would swallow rows. "
    "Remove the stray quote, or save the file as CSV."
)


@reads_files("csv", "tsv", "tab", "txt")
def _open(work: Workspace, files: list[str], request: Request) -> Source:
    def tidy(file: str) -> str:
        path = plain_text(work, file, request.encoding)
        return tidied(work, path, "utf-8") if _has_untidy_lines(path) else path

    return open_delimited(work, files, request, tidy)


def open_delimited(
    work: Workspace, files: list[str], request: Request, as_csv: Callable[[str], str]
) -> Source:
    opened: list[Csv] = []
    for file in files:
        with reading(work, file):
            opened.append(
                Csv(work, as_csv(file), request.named_columns, opened[-1] if opened else None)
            )
    return TextFiles(work, files, opened, several(request.nulls))


class Csv(TextFile):
    kind, may_have_empty_rows = "CSV", True

    def __init__(
        self, work: Workspace, path: str, wanted: Collection[str], like: Csv | None
    ) -> None:
        super().__init__(path)
        lines = first_lines(path, 2 * HEADER_ROWS)
        if not any(line.strip() for line in lines):
            raise HitmissError("The file is empty: it has no header.")
        skip = _header_row(lines[:HEADER_ROWS], wanted)
        self._header = (skip, lines[skip])
        same = like is not None and like._header == self._header
        self._dialect: tuple[str, str] = (
            like._dialect if like and same else _sniff(work, lines[skip:])
        )
        separator = self._dialect[0]
        cells = next(csv.reader(lines[skip:], delimiter=separator, skipinitialspace=True))
        self._names = [cell.strip() for cell in cells]
        self.schema = dict.fromkeys(filter(None, self._names), pl.String())
        self.decimal_comma = separator != ","
        self.layout = (self._header, self._dialect)

    def select(self, paths: Sequence[str], fields: Mapping[str, Field], *, whole_rows: bool) -> str:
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
        filled = f"trim(concat({', '.join(cells)})) <> ''" if whole_rows else "true"
        if self._dialect[0] == "\t":  # often written with no quoting, where a quote is just text
            swallowed = " OR ".join(
                f"contains({x}, chr(10)) AND contains({x}, chr(9))" for x in cells
            )
            fault = f"error({DUCKDB.literal(_STRAY_QUOTE)})"
            filled = f"CASE WHEN {swallowed} THEN {fault} ELSE {filled} END"
        scan = reader("read_csv", paths, options)
        return f"SELECT {items}, hm_file FROM {scan} WHERE {filled}"


def _has_untidy_lines(path: str) -> bool:
    """Whether a file starts with what DuckDB refuses: mixed line ends, or lines of spaces."""
    lines = first_lines(path, 2 * HEADER_ROWS)
    ends = {line[len(line.rstrip("\r\n")) :] for line in lines[:-1]}
    return len(ends) > 1 or any(line.isspace() and line.strip("\r\n") for line in lines)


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
