"""Which class each score points to: one column, a column for each class, or a place in a list."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hitmiss.errors import HitmissError, broken, no_list, unknown
from hitmiss.options import Label, checked_labels, checked_sequence, several

OWN_NAMES = "hitmiss_classes"
_TRUTH_VALUES = {"false": "0", "true": "1"}
_NOT_A_NAME = re.compile(r"[+-]?\d+(\.0+)?|true|false", re.IGNORECASE)


def class_scores[T](scores: Mapping[Any, T] | Sequence[T]) -> dict[Label, T]:
    """A score column for each class. In a plain list, each column is named after its class."""
    named = dict(scores) if isinstance(scores, Mapping) else {s: s for s in several(scores)}
    return dict(zip(checked_labels(named), named.values(), strict=True))


def own_names(score: object) -> list[str]:
    """The columns, if they are a plain list and so are also the classes.

    The prediction of `argmax` remembers that list, so that it can be held against the truth.
    """
    if isinstance(score, list | tuple):
        return [name for name in score if isinstance(name, str)]
    return list(getattr(score, "__dict__", {}).get(OWN_NAMES, ()))


def has_class_scores(score: object) -> bool:
    return isinstance(score, Mapping | list | tuple)


def score_columns(score: Any, positive: Label | None) -> dict[Label, Any]:
    """One score column for the `positive` class, one for each class, or one of them all."""
    if not has_class_scores(score):
        return {"scores" if positive is None else needs_positive(positive): score}
    if positive is not None:
        raise HitmissError("With a score column for each class, leave `positive` out.")
    return class_scores(score)


def checked_classes(classes: Iterable[Label] | None) -> tuple[Label, ...] | None:
    """The class of each position in a list of scores."""
    return None if classes is None else checked_sequence("classes", classes)


def list_classes(
    name: str, width: int | None, classes: Sequence[Label] | None, positive: Label | None
) -> Sequence[Label]:
    """Those of a column whose first list has that `width`, if it has a list."""
    if width == 0:
        raise HitmissError(f"Column {name} has an empty list. A row with no scores takes a null.")
    if classes and width not in (None, len(classes)):
        raise HitmissError(
            f"`classes` names {len(classes)}, but the first list in column {name} has {width} "
            "scores. Name the class of each position, in order."
        )
    return classes or range(width or max(2, positive + 1 if isinstance(positive, int) else 0))


def list_places(
    name: str, classes: Sequence[Label], positive: Label | None, *, ignore_case: bool = False
) -> dict[Label, int]:
    """Each class's place in a list, or only the `positive` one's. A lone score is that class's."""
    if len(classes) == 1:
        return {needs_positive(positive): 0}
    if positive is None:
        return {label: place for place, label in enumerate(classes)}

    def spelled(label: Label) -> str:
        text = str(int(label)) if not isinstance(label, str) else label
        return _TRUTH_VALUES.get(text.lower(), text.lower() if ignore_case else text)

    if (wanted := spelled(positive := needs_positive(positive))) not in map(spelled, classes):
        raise HitmissError(
            f"{unknown('class', positive, classes)} Those are the classes of the list of scores in "
            f'column {name}. To name them, give classes=["cat", "dog"] or --classes cat,dog.'
        )
    return {positive: list(map(spelled, classes)).index(wanted)}


def are_names(classes: Sequence[Label] | None) -> bool:
    """Whether labels that are whole numbers can only be positions among these classes."""
    return any(isinstance(x, str) and not _NOT_A_NAME.fullmatch(x) for x in classes or ())


def check_columns(
    score: object, positive: Label | None, classes: Sequence[Label] | None, name: str
) -> None:
    """For scores that have turned out not to be in a list. The first column has that `name`."""
    if classes:
        raise HitmissError(no_list(name))
    if not has_class_scores(score):
        needs_positive(positive)


def needs_positive(positive: Label | None) -> Label:
    if positive is None:
        raise HitmissError("A score column needs `positive`: the class that high scores point to.")
    return checked_labels([positive])[0]


def two_classes(positive: Label | None, negative: Label | None) -> tuple[Label, ...]:
    """What a threshold predicts. The opposite of a boolean, a 0 or a 1 need not be given."""
    positive = needs_positive(positive)
    if negative is None and positive in (0, 1):
        negative = type(positive)(not positive)
    if negative is None or negative == positive:
        raise broken("negative")
    return checked_labels([positive, negative])
