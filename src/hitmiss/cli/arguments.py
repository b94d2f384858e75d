"""Hiding passwords from the parser, whose own errors quote the arguments."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typer.core import TyperGroup

from hitmiss.redaction import masked


class MaskingGroup(TyperGroup):
    """It parses masked arguments. The context's `obj` has the original of each that differs."""

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        originals: dict[str, str] = {}

        def mask(argument: str) -> str:
            value = re.sub(r"^--[\w-]+=", "", argument)
            if (shown := masked(value)) != value:
                while originals.setdefault(shown, value) != value:
                    shown += "*"
            return argument.removesuffix(value) + shown

        given = sys.argv[1:] if args is None else args
        return super().main(list(map(mask, given)), *more, obj=originals, **options)


def unmasked(value: Any, originals: Mapping[str, str]) -> Any:
    if isinstance(value, list | tuple):
        return [unmasked(item, originals) for item in value]
    if isinstance(value, Path):
        return Path(originals.get(str(value), value))
    return originals.get(value, value) if isinstance(value, str) else value
