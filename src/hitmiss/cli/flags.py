"""Flags, made from the fields of `Request`, and how their text becomes an option's value."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from inspect import Parameter
from typing import Annotated, Any, Literal, NamedTuple, get_args

from typer import Option

from hitmiss.errors import HitmissError
from hitmiss.fields import By, ClassScores, IntoColumn
from hitmiss.options import Costs, Label, Labels, MetricLike, Metrics, ZeroDivision
from hitmiss.request import Flag, History, Matrix, Names, Renames, Request
from hitmiss.tally.spelling import Spelled

Spell = Callable[[str], Any]


class _Kind(NamedTuple):
    """How one type of option is typed in a shell. `read` also gets a way to read a class."""

    typed_as: Any
    metavar: str | None = None
    hint: str = ""
    read: Callable[[Any, Spell], Any] = lambda value, spell: value


def _metrics(values: list[str], spell: Spell) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _classes(values: list[str], spell: Spell) -> list[Any]:
    return [spell(x) for x in (values[0].split(",") if len(values) == 1 else values)]


def _labels(values: list[str], spell: Spell) -> object:
    return "truth" if values == ["truth"] else _classes(values, spell)


def _renames(values: list[str], spell: Spell) -> dict[Any, Any]:
    renames: dict[Any, Any] = {}
    for value in values:
        old, sign, new = value.rpartition("=")
        if not sign or spell(old) in renames:
            raise HitmissError(f'Give --relabel OLD=NEW, once for each OLD, not "{value}".')
        renames[spell(old)] = spell(new) if new else None
    return renames


def _costs(values: list[str], spell: Spell) -> dict[Any, float]:
    costs: dict[Any, float] = {}
    for value in values:
        pair, _, price = value.rpartition("=")
        try:
            truth, prediction = next(csv.reader([pair], delimiter=":"))
            key = spell(truth), spell(prediction) if prediction else None
            if costs.setdefault(key, cost := float(price)) is not cost:
                raise ValueError
        except ValueError:
            raise HitmissError(
                f'Give --costs TRUTH:PREDICTION=PRICE, once for each pair, not "{value}". '
                "Put a class that holds a colon in double quotes."
            ) from None
    return costs


def _numbers(text: str, spell: Spell) -> list[float]:
    try:
        return [float(x) for x in text.split(",")]
    except ValueError:
        raise HitmissError(f'Give numbers with commas between, not "{text}".') from None


def _scores(values: list[str], spell: Spell) -> object:
    if len(values) == 1:
        return values[0]
    if not any("=" in value for value in values):
        return list(map(Spelled, values))
    pairs = (value.partition("=") for value in values)
    return {spell(label): name or label for label, _, name in pairs}


_REPEATS, _COMMAS = " Repeatable.", " Separate with commas."
_KINDS: dict[Any, _Kind] = {
    IntoColumn | None: _Kind(str, "COLUMN"),
    By: _Kind(list[str], "COLUMN", _REPEATS),
    IntoColumn | ClassScores | None: _Kind(list[str], "COLUMN", _REPEATS, _scores),
    Names: _Kind(list[str], None, _REPEATS),
    object: _Kind(str, "FILE"),
    History: _Kind(list[str], "FILES", _REPEATS),
    Label | None: _Kind(str, "CLASS", read=lambda text, spell: spell(text)),
    Iterable[Label] | None: _Kind(list[str], "CLASS", _COMMAS, _classes),
    Labels | None: _Kind(list[str], "CLASS", _COMMAS, _labels),
    Renames | None: _Kind(list[str], "OLD=NEW", _REPEATS, _renames),
    Costs | None: _Kind(list[str], "TRUTH:PREDICTION=PRICE", _REPEATS, _costs),
    Iterable[float] | None: _Kind(str, "NUMBERS", _COMMAS, _numbers),
    MetricLike | None: _Kind(str, "METRIC"),
    Metrics | None: _Kind(list[str], "METRIC", _COMMAS, _metrics),
    ZeroDivision: _Kind(Literal["0", "1", "skip"], read=lambda x, _: x if x == "skip" else int(x)),
    Matrix: _Kind(bool),
}


@cache
def _flags() -> dict[str, tuple[Flag, _Kind]]:
    hints: dict[str, Any] = Request.__annotations__
    declared = {name: get_args(x) for name, x in hints.items() if hasattr(x, "__metadata__")}
    return {name: (flag, _KINDS.get(x) or _Kind(x)) for name, (x, flag) in declared.items()}


def parameters(names: Iterable[str]) -> list[Parameter]:
    """The flags of these options, for Typer. Their prefix keeps them apart from a command's own."""
    wanted = set(names)
    return [_parameter(name, *declared) for name, declared in _flags().items() if name in wanted]


@cache
def _parameter(name: str, flag: Flag, kind: _Kind) -> Parameter:
    default = getattr(Request, name)
    option = Option(
        flag.spelled or f"--{name.replace('_', '-')}",
        help=flag.help + kind.hint,
        rich_help_panel=flag.panel,
        metavar=flag.metavar or kind.metavar,
        show_default=f"{default:,}" if type(default) in (int, float) else False,
    )
    hint = Annotated[kind.typed_as | None, option]  # type: ignore[name-defined]
    return Parameter(f"of_{name}", Parameter.KEYWORD_ONLY, default=None, annotation=hint)


def options(given: Mapping[str, Any], spell: Spell = Spelled) -> dict[str, Any]:
    """The options that the flags in `given` stand for."""
    return {name: _flags()[name][1].read(value, spell) for name, value in given.items()}
