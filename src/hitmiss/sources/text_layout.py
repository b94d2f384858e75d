"""Where a delimited file's rows start, what separates its cells, and what its columns are called.

All of it is worked out from the file's first lines. The rest must then fit, or it is an error.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from hitmiss.errors import HitmissError
from hitmiss.sources.naming import is_usual

# The header is looked for in this many rows, and the separator in this many after it.
HEADER_ROWS = 100
# The separator of a file with one column, whose labels may hold any of the usual ones.
WHOLE_LINE = "\x1f"
NUMBERED = re.compile(r"(?i)column_\d+")
# The likeliest to be inside a cell comes last.
_SEPARATORS = "\t;|,"
_ANY_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
_NUMBER = re.compile(r"[+-]?\d[\d.,]*(e[+-]?\d+)?")
# As in "Paris, France" and in 0,25.
_INNER_COMMA = re.compile(r", |^-?\d,(?=\d\d+\s*$)")
_FIRST_ROW_NAME = re.compile(f'"1"([{_SEPARATORS} ])')
_QUOTED_CELL = rf'(?<![^\r\n{_SEPARATORS}])"(?:[^"]|"")*+"(?![^\r\n{_SEPARATORS}])'
_RECORD = re.compile(rf"(?s)(?=.)(?:{_QUOTED_CELL}|[^\r\n])*+\r?\n?")
_KEY = re.compile(r"(?i).*id|index|row|no?")


class Layout(NamedTuple):
    """`skip` lines stand above the header or, with none, the rows. A column may be unnamed."""

    skip: int
    has_header: bool
    separator: str
    names: tuple[str, ...]
    # Whether the header is a cell short, and nothing shows that it is the first that it leaves out.
    is_guessed: bool = False


def records(lines: Sequence[str]) -> list[str]:
    """The lines as DuckDB counts them, for which a line break in a quoted cell ends none."""
    return _RECORD.findall("".join(lines))


def without_header(lines: Sequence[str], wanted: Collection[str], *, has_keys: bool) -> Layout:
    """Columns are numbered. There is one, unless all lines split alike or more are asked for."""
    has_more = has_keys or any(NUMBERED.fullmatch(x) and x[-2:] != "_1" for x in wanted)
    if has_more or _are_numbered_rows(_rows(lines, " ")):
        separator = _shared(lines, _SEPARATORS + " ", share=0.5)
    else:
        separator = _shared([_INNER_COMMA.sub(" ", line) for line in lines], _SEPARATORS)
    rows = _rows(lines, separator)
    widths = list(map(len, rows))
    names = [f"column_{i + 1}" for i in range(max(widths, key=widths.count))]
    if not (has_more or any(row[-1] for row in rows)) and len(names) > 1:
        names[-1] = ""  # each line ends in a separator
    return Layout(0, False, separator, tuple(names))


def with_header(
    lines: Sequence[str], wanted: Collection[str], sniff: Callable[[str], str]
) -> Layout:
    """`sniff` finds the separator in a header, which has no decimal commas to mislead it."""
    if not any(name.startswith("#") for name in wanted):  # as NumPy starts a header
        lines = [lines[0].removeprefix("# "), *lines[1:]]
    skip, vector = named_row(lines, wanted), _FIRST_ROW_NAME.match("".join(lines[1:2]))
    if vector and skip != 1 and len(_words(lines[0])) == 1:
        return _headed(lines, 0, vector[1])
    if skip is None:
        skip = next(i for i, line in enumerate(lines) if line.strip())
        if _is_spaced(lines[skip:], wanted):
            return _headed(lines, skip, " ")
        is_title = _ANY_SEPARATOR.search(lines[skip]) or (
            len(lines) > skip + 2 and _shared(lines[len(lines) // 2 :], _SEPARATORS) != WHOLE_LINE
        )
        if is_title and _words(lines[skip])[0]:  # an empty first cell is above row names
            skip = next((i for i, x in enumerate(lines) if sum(map(bool, _words(x))) > 1), skip)
    has_several = _ANY_SEPARATOR.search(lines[skip])
    return _headed(lines, skip, sniff(lines[skip]) if has_several else WHOLE_LINE)


def named_row(lines: Sequence[str], wanted: Collection[str], *, usual: bool = True) -> int | None:
    """The first line with the most names that we are looking for. Titles may stand above it."""

    def merit(line: str) -> tuple[int, bool, bool]:
        cells = _words(line)
        if len(cells) == 1 and lines.count(line) > 1:  # which is a label
            return 0, False, False
        asked = sum(name.casefold() in cells for name in wanted)
        has_usual = usual and len(wanted) < 2 and _usual(cells) > 1
        return asked, has_usual, sum(map(bool, cells)) > 1

    best = (len(wanted), usual and len(wanted) < 2, True)
    merits = [best] if merit(lines[0]) == best else list(map(merit, lines[:HEADER_ROWS]))
    return merits.index(max(merits)) if any(max(merits)[:2]) else None


def check_is_header(lines: Sequence[str], layout: Layout, *, is_doubtful: bool) -> None:
    """Refuse to take for a header what is plainly a row, and would be lost."""
    first, *rows = _rows(lines[layout.skip :], layout.separator)
    looks_like_values = all(
        _NUMBER.fullmatch(cell) or any(row[i : i + 1] == [cell] for row in rows)
        for i, cell in enumerate(first)
    )
    if is_doubtful or (looks_like_values and all(layout.names)):
        raise HitmissError(
            f'The first line, "{lines[layout.skip].strip()[:60]}", may be a row. Give '
            "--no-header if it is one, or --header if it names the columns."
        )


def has_lone_cells(lines: Sequence[str], layout: Layout) -> bool:
    return any(len(row) == 1 for row in _rows(lines[layout.skip :], layout.separator))


def is_padded(lines: Sequence[str], layout: Layout) -> bool:
    """Whether some line has more spaces than it takes to separate its cells."""
    bare = (re.sub(r'"[^"]*"', "x", line) for line in lines[layout.skip :])
    return layout.separator == " " and any(x.count(" ") >= len(layout.names) for x in bare)


def _are_numbered_rows(rows: Sequence[Sequence[str]]) -> bool:
    """Whether each starts with a number of its own, unlike labels such as "5 stars"."""
    firsts = {row[0] for row in rows if len(row) > 1 and _NUMBER.fullmatch(row[0])}
    return len(firsts) == len(rows) > 2


def _headed(lines: Sequence[str], skip: int, separator: str) -> Layout:
    names, *rows = _rows([line.replace('\\"', "'") for line in lines[skip:]], separator)
    if _has_row_names(names, rows, separator):
        is_from_r = all(line.startswith('"') for line in lines[skip : skip + 2])
        return Layout(skip, True, separator, ("", *names), is_guessed=not is_from_r)
    return Layout(skip, True, separator if len(names) > 1 else WHOLE_LINE, tuple(names))


def _has_row_names(names: Sequence[str], rows: Sequence[Sequence[str]], separator: str) -> bool:
    """Whether each row starts with a name of its own that the header leaves out, as from R."""

    def is_unique(i: int) -> bool:
        return len({row[i] for row in rows}) == len(rows)

    rows = rows[:-1] if len(rows) > HEADER_ROWS else rows  # the last may be cut short
    if not rows or any(len(row) != len(names) + 1 for row in rows):
        return False
    # Or else the header's own key is first, and the cell too many comes from a stray separator.
    is_shifted = is_unique(1) or not _KEY.fullmatch(names[0])
    is_row_name = is_unique(0) and is_shifted and any(row[-1] for row in rows)
    return is_row_name and not (separator == "," and _has_split_decimals(rows))


def _has_split_decimals(rows: Sequence[Sequence[str]]) -> bool:
    """Whether two columns of digits, the second mostly different, look like 0,25 and 0,731."""
    _, *columns = zip(*rows, strict=True)
    return any(
        all(map(str.isdigit, (*whole, *part))) and len({x for x in part if x[1:]}) >= len(part) / 4
        for whole, part in pairwise(columns)
    )


def _is_spaced(lines: Sequence[str], wanted: Collection[str]) -> bool:
    """Whether spaces separate the cells, and are not just part of a name such as "true label"."""
    if len(_words(lines[0])) > 1 or is_usual(lines[0].strip()):
        return False
    names, *rows = _rows(lines, " ")
    is_quoted = lines[0].startswith('"') and '" "' in lines[0]
    is_named = any(x.casefold() in map(str.casefold, names) for x in wanted) or _usual(names) > 1
    return (is_quoted or is_named) and all(len(row) >= len(names) for row in rows[:1])


def _shared(lines: Sequence[str], separators: str, share: float = 1) -> str:
    """The first separator that splits this share of the lines into as many cells."""
    for separator in separators:
        widths = [len(row) for row in _rows(lines, separator)]
        usual = max(widths, key=widths.count)
        if usual > 1 and widths.count(usual) >= share * len(widths):
            return separator
    return WHOLE_LINE


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    filled = (line for line in lines if line.strip())
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a cell too long for this reader ends the sample
        for row in csv.reader(filled, delimiter=separator, skipinitialspace=True):
            rows.append([cell.strip() for cell in row])
    return rows or [[""]]


def _words(line: str) -> list[str]:
    return [cell.strip(" \"'\r\n\xa0").casefold() for cell in _ANY_SEPARATOR.split(line)]


def _usual(cells: Sequence[str]) -> int:
    return sum(is_usual(cell) for cell in set(cells) if not cell[:1].isdigit())
