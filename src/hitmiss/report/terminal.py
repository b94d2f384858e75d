"""The report for a terminal."""

from __future__ import annotations

import io
from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hitmiss.report.findings import Findings
from hitmiss.report.outline import Section, facts, sections
from hitmiss.report.shown import printable

WIDTH = 120  # where there is no terminal to ask
_MOST_ROWS = 40
_GAP = 2


def as_table(findings: Findings) -> str:
    text = io.StringIO()
    show(findings, Console(file=text, width=WIDTH, color_system=None, force_jupyter=False))
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def show(findings: Findings, console: Console) -> None:
    """Everything goes through `Text`, in which brackets and colons are not markup."""
    console.print(Text(printable(findings.title), "bold"))
    console.print(Text(facts(findings)))
    for note in findings.notes:
        console.print(Text(f"Note: {printable(note)}", "yellow"))
    for section in sections(findings, _MOST_ROWS):
        console.print()
        console.print(Text(section.title, "bold cyan"))
        for i, columns in enumerate(_fitting(section, console.width)):
            if i:
                console.print()
            console.print(_table(section, columns))
        if section.note:
            console.print(Text(section.note, "dim"))


def _fitting(section: Section, width: int) -> Iterator[list[int]]:
    """The columns, in as many tables as it takes not to cut a number. Each repeats the keys."""
    widths = [max(map(cell_len, x)) + _GAP for x in zip(section.header, *section.rows, strict=True)]
    keys = list(range(section.keys))
    columns = keys.copy()
    for i in range(section.keys, len(widths)):
        if columns != keys and sum(widths[j] for j in (*columns, i)) > width:
            yield columns
            columns = keys.copy()
        columns.append(i)
    yield columns


def _table(section: Section, columns: list[int]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for i in columns:
        is_key = i < section.keys
        table.add_column(
            Text(section.header[i]),
            justify="left" if is_key else "right",
            no_wrap=not is_key,
            overflow="fold",
        )
    for r, row in enumerate(section.rows):
        table.add_row(*(Text(row[i], _style(section, r, i)) for i in columns))
    return table


def _style(section: Section, row: int, column: int) -> str:
    if not section.is_matrix:
        return ""
    if section.rows[row][column] == "·":
        return "dim"
    return "bold" if column == 0 else "green" if column == row + 1 else "red"
