"""Values as text that is safe to show."""

from __future__ import annotations

import datetime as dt

_LONGEST = 48


def printable(text: str) -> str:
    """Control and direction characters spelled out, so that they cannot act on a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def name(value: object) -> str:
    """A label or a group key. A long one keeps its start and its end."""
    if value is None:
        return "(none)"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, dt.datetime):
        value = value.isoformat(" ").removesuffix(":00")
    text = printable(str(value)) or '""'
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}"


def number(value: float | None, column: str = "") -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if column == "threshold":  # in full, so that applying it gives the same scores
        return repr(value)
    if column.startswith("p_"):
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column.endswith("_se") and 0 < value < 1e-3:
        return f"{value:.6f}"
    if abs(value) >= 100:
        return f"{value:,.1f}"
    return f"{value:+.4f}" if column == "difference" else f"{value:.4f}"
