"""The report as Markdown, short enough for a pull-request comment."""

from __future__ import annotations

import re

from hitmiss.report.findings import Findings
from hitmiss.report.outline import Section, facts, sections
from hitmiss.report.shown import printable

_MOST_ROWS = 25
_MOST_CHARACTERS = 65_000  # GitHub takes 65,536
_HARMLESS = re.compile(r"(?!.*www\.)(?:[^\W_]|(?<=[^\W_])[_:.](?=[^\W_])|[ ,;()%·-]|[.:](?= |$))*")


def as_markdown(findings: Findings) -> str:
    text = f"### {_text(printable(findings.title))}\n\n{facts(findings)}\n"
    text += "".join(f"\nNote: {_text(printable(note))}\n" for note in findings.notes)
    for block in map(_block, sections(findings, _MOST_ROWS)):
        fits = len(text) + len(block) <= _MOST_CHARACTERS
        text += block if fits else "\nA table is left out here, because it is too long.\n"
    return text


def _text(text: str) -> str:
    """Anything that could be markup, a link or a mention goes in a code span."""
    if _HARMLESS.fullmatch(text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def _block(section: Section) -> str:
    def line(names: list[str], numbers: list[str]) -> str:
        escaped = (_text(name).replace("|", "\\|") for name in names)
        return f"| {' | '.join([*escaped, *(x.strip() for x in numbers)])} |\n"

    keys = section.keys
    rule = "|" + ":--|" * keys + "--:|" * (len(section.header) - keys) + "\n"
    rows = "".join(line(row[:keys], row[keys:]) for row in section.rows)
    note = section.note
    return f"\n#### {_text(section.title)}\n\n{line(section.header, [])}{rule}{rows}" + (
        f"\n{_text(note)}\n" if note else ""
    )
