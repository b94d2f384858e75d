"""Errors that depend on the data, raised from inside a native Polars plan.

Polars has no expression that raises, so a guard casts its message to a number. The cast fails
and Polars quotes the message.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from hitmiss.errors import HitmissError

# Where a message shows a value. Unlike braces, it is in no name that the message quotes.
HOLE = "\0"
_MESSAGE = re.compile(r'values: \["hitmiss: (.*?) \(end\)"', re.DOTALL)


def guard(fault: pl.Expr, message: str, value: pl.Expr | None = None) -> pl.Expr:
    """True, but fails the query with `message` where `fault` holds. `value` fills its `HOLE`."""
    filled = pl.lit(text := f"hitmiss: {message} (end)")
    if value is not None:
        before, _, after = map(pl.lit, text.partition(HOLE))
        filled = pl.concat_str(before, pl.when(fault).then(value), after)
    return pl.when(fault).then(filled).cast(pl.Int8).is_null()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a guard's failure into a `HitmissError` that holds only the message."""
    try:
        yield
    except pl.exceptions.InvalidOperationError as error:
        if found := _MESSAGE.search(str(error)):
            raise HitmissError(found[1]) from None
        raise
