"""CSV, TSV and files of one label a line: the SQL that reads their cells."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.fields import Field
from hitmiss.request import Request
from hitmiss.sources import text_layout
from hitmiss.sources.failures import reading
from hitmiss.sources.naming import is_usual
from hitmiss.sources.plain_text import (
    first_lines,
    has_line,
    plain_text,
    tidied,
    unaligned,
    without_blank_end,
)
from hitmiss.sources.registry import reads_files
from hitmiss.sources.source import Source, named_twice
from hitmiss.sources.text import IF_EMPTY, TextFile, TextFiles, reader
from hitmiss.sources.text_layout import HEADER_ROWS, NUMBERED, WHOLE_LINE, Layout
from hitmiss.sources.workspace import Workspace
from hitmiss.sql.dialects import DUCKDB

_STRAY_QUOTE = (
    "A cell that starts with a quote runs on over tabs and line ends, and would swallow rows. "
    "Remove the stray quote, or save the file as CSV."
)
_ROW_NAMES = (
    "The rows have one more cell than the header, so the first was taken for a row's name. If it "
    "is the last that has no name, every column is read from its neighbour: mend the header."
)
# A comma that cannot be between thousands, in a cell of a comma-separated file.
_QUOTED_DECIMAL = re.compile(r'"-?(0,\d+|\d[\d.\s]*,(\d\d?|\d{4,}))"')
_QUOTED_WORDS = re.compile(r'(?<!\S)"[^"\s][^"\n]*"(?!\S)')
# Where a line is always a row, a quote is text, unless the cell is quoted whole.
_UNQUOTED = """if(regexp_full_match({0}, '"([^"]|"")*"'), replace({0}[2:-2], '""', '"'), {0})"""


@reads_files("csv", "tsv", "tab", "txt")
def _open(work: Workspace, files: list[str], request: Request) -> Source:
    def tidy(file: str) -> str:
        path = plain_text(work, file, request.encoding)
        return tidied(work, path, "utf-8-sig") if _has_untidy_lines(path) else path

    return open_delimited(work, files, request, tidy)


def open_delimited(
    work: Workspace, files: list[str], request: Request, as_csv: Callable[[str], str]
) -> Source:
    opened: list[Csv] = []
    sniff = cache(partial(_sniff, work))
    for file in files:
        with reading(work, file):
            opened.append(
                Csv(work, as_csv(file), request, sniff, is_txt=".txt" in Path(file).suffixes)
            )
    return TextFiles(work, files, opened, request)


def check_header(sources: Iterable[Source], request: Request) -> None:
    """Refuse `header` where no file could have one or lack it."""
    if request.header is not None and not any(x.kind == Csv.kind for x in sources):
        raise HitmissError("header (--header, --no-header) is for CSV, other text and sheets.")


class Csv(TextFile):
    kind = "CSV"

    def __init__(
        self,
        work: Workspace,
        path: str,
        request: Request,
        sniff: Callable[..., str],
        *,
        is_txt: bool,
    ) -> None:
        lines = first_lines(path, 2 * HEADER_ROWS)
        if not any(line.strip() for line in lines):
            raise HitmissError(f"The file is empty: it has no header, and no rows. {IF_EMPTY}")
        lines = text_layout.records(lines)
        self._layout = layout = _layout(path, lines, request, sniff, is_txt=is_txt)
        if layout.is_guessed:
            work.notes.add(_ROW_NAMES)
        is_one_column = layout.separator == WHOLE_LINE
        if text_layout.is_padded(lines, layout):
            path = unaligned(work, path)
        # In the only column, a blank line is a missing value, and keeps later rows in their places.
        self.may_have_empty_rows = not is_one_column
        super().__init__(without_blank_end(work, path) if is_one_column else path)
        text = "".join(lines[layout.skip :])
        is_words = layout.separator == " " and not _QUOTED_WORDS.search(text)
        self._quote = "" if is_words or (is_one_column and is_txt) else '"'
        is_escaped = '\\"' in text and sniff("Escape", text, layout.separator) == "\\"
        self._escape = self._quote and ("\\" if is_escaped else '"')
        self.schema = dict.fromkeys(filter(None, layout.names), pl.String())
        self.decimal_comma = layout.separator != "," or bool(_QUOTED_DECIMAL.search(text))
        self.layout = (layout, self._quote, self._escape, self.decimal_comma)

    def select(self, paths: Sequence[str], fields: Mapping[str, Field], *, whole_rows: bool) -> str:
        skip, has_header, separator, names, _ = self._layout
        for field in fields.values():
            if names.count(field.name) > 1:
                raise HitmissError(f"{self.path}: {named_twice(field.name)}")
        cells = [f"c{i}" for i in range(len(names))]
        types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
        marks = {"delim": separator, "quote": self._quote, "escape": self._escape, "comment": ""}
        options = (
            f"auto_detect = false, header = {has_header}, skip = {skip}, columns = {{{types}}}, "
        ) + ", ".join(f"{name} = {DUCKDB.literal(mark)}" for name, mark in marks.items())
        values = cells if self._quote else list(map(_UNQUOTED.format, cells))
        items = ", ".join(f"{values[names.index(f.name)]} AS {x}" for x, f in fields.items())
        drops_empty = whole_rows and self.may_have_empty_rows
        filled = f"trim(concat({', '.join(cells)})) <> ''" if drops_empty else "true"
        if separator == "\t":  # often written with no quoting, where a quote is just text
            swallowed = " OR ".join(
                f"contains({x}, chr(10)) AND contains({x}, chr(9))" for x in cells
            )
            fault = f"error({DUCKDB.literal(_STRAY_QUOTE)})"
            filled = f"CASE WHEN {swallowed} THEN {fault} ELSE {filled} END"
        scan = reader("read_csv", paths, options)
        return f"SELECT {items}, hm_file FROM {scan} WHERE {filled}"


def _has_untidy_lines(path: str) -> bool:
    """Whether a file starts with what DuckDB refuses: mixed line ends, or lines of spaces.

    After a BOM it also misses the quote that opens a cell of several lines.
    """
    lines = first_lines(path, 2 * HEADER_ROWS)
    if lines and lines[0].startswith('"') and lines[0].count('"') % 2:
        return True
    ends = {line[len(line.rstrip("\r\n")) :] for line in lines[:-1]}
    return len(ends) > 1 or any(line.isspace() and line.strip("\r\n") for line in lines)


def _layout(
    path: str, lines: Sequence[str], request: Request, sniff: Callable[..., str], *, is_txt: bool
) -> Layout:
    wanted = request.named_columns
    if request.header is False:
        # Of two joined files, one may have a header all the same, if it is known by a name in it.
        named = [x for x in wanted if request.other_tables and not NUMBERED.fullmatch(x)]
        if not named or text_layout.named_row(lines, named, usual=False) is None:
            return text_layout.without_header(lines, wanted, has_keys=bool(request.on))
    layout = text_layout.with_header(lines, wanted, partial(sniff, "Delimiter"))
    is_named = {x.casefold() for x in wanted} & {x.casefold() for x in layout.names}
    is_one_column = layout.separator == WHOLE_LINE
    if request.header is None and (is_one_column or not is_named):
        is_doubtful = not (is_named or any(map(is_usual, layout.names))) and (
            (is_txt and all(layout.names) and text_layout.has_lone_cells(lines, layout))
            or any(map(NUMBERED.fullmatch, wanted))
            or (is_one_column and has_line(path, lines[layout.skip], layout.skip + 1))
        )
        text_layout.check_is_header(lines, layout, is_doubtful=is_doubtful)
    return layout


def _sniff(work: Workspace, what: str, text: str, separator: str = "") -> str:
    """What DuckDB's sniffer says of some `text` that starts at the header."""
    Path(sample := work.path(".csv")).write_text(text, encoding="utf-8", newline="")
    options = "header = true, skip = 0, comment = '', ignore_errors = true, quote = '\"'"
    options += f", delim = {DUCKDB.literal(separator)}" if separator else ""
    query = f"SELECT {what} FROM sniff_csv({DUCKDB.literal(sample)}, {options})"
    return str(work.duckdb.execute(query).fetchall()[0][0])
