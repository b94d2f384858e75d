"""The arguments before they are parsed: with passwords hidden, and a history's files together."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typer.core import TyperGroup

from hitmiss.cli.running import exit_status
from hitmiss.errors import HitmissError
from hitmiss.redaction import masked

_AGAINST = "--against"


class MaskingGroup(TyperGroup):
    """It parses masked arguments, since the parser's own errors quote them.

    The context's `obj` has the original of each that differs.
    """

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        originals: dict[str, str] = {}

        def mask(argument: str) -> str:
            value = re.sub(r"^--[\w-]+=", "", argument)
            if (shown := masked(value)) != value:
                while originals.setdefault(shown, value) != value:
                    shown += "*"
            return argument.removesuffix(value) + shown

        given = sys.argv[1:] if args is None else args
        if _AGAINST in given and (command := self.commands.get(given[0])):
            valued = (x for x in command.params if not getattr(x, "is_flag", True))
            with exit_status(()):
                given = _with_whole_history(given, {name for x in valued for name in x.opts})
        return super().main(list(map(mask, given)), *more, obj=originals, **options)


def _with_whole_history(arguments: Sequence[str], valued: set[str]) -> list[str]:
    """A shell expands the glob after --against, so the files that follow it are history too.

    `valued` has the flags that take a value.
    """
    flag, is_value, present, trailing = "", False, 0, set[int]()
    for place, argument in enumerate(arguments[1:], 1):
        if is_value:
            is_value = False
        elif argument.startswith("-") and argument != "-" and flag != "--":
            flag, is_value = argument, argument in valued
        elif flag == _AGAINST:
            trailing.add(place)
        else:
            present += 1
    if present:
        return [x for i, own in enumerate(arguments) for x in (*[_AGAINST] * (i in trailing), own)]
    if len(trailing) > 1:
        raise HitmissError(
            "Cannot tell which of the files after --against are the history. Name the present "
            "first, as in: hitmiss report new.parquet --against counts/*.parquet"
        )
    return list(arguments)


def unmasked(value: Any, originals: Mapping[str, str]) -> Any:
    if isinstance(value, list | tuple):
        return [unmasked(item, originals) for item in value]
    if isinstance(value, Path):
        return Path(originals.get(str(value), value))
    return originals.get(value, value) if isinstance(value, str) else value
