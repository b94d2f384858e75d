"""The errors hitmiss raises, and the wording that every engine shares."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Sequence
from itertools import takewhile
from types import ModuleType

from hitmiss.redaction import masked, redacted

_MOST_CHOICES = 30
MAX_THRESHOLDS = 1_000_000
MAX_EXAMPLES = 10_000
# What each option must be. SQL that runs without Python checks the same, in the same words.
RULES = {
    "beta": "beta must be a finite number, 0 or more",
    "class": "A class is text, a whole number or a boolean",
    "labels": "labels must name at least one class, all as text or all as numbers",
    "order": "order must name each class once, in a list, all as text or all as numbers",
    "classes": "classes must list the class of each position in a list of scores, each once",
    "pairs": 'costs maps (truth, prediction) pairs to prices, like {("sick", "well"): 50}',
    "prices": "costs gives each (truth, prediction) pair a price that is finite, and 0 or more",
    "no_scale": (
        "Classes that are text have no distances, which an ordinal metric or another metric of "
        "pairs needs. List them from lowest to highest in `order`"
    ),
    "off_scale": (
        "A class is a number of 2^53 or more in size, too large to measure distances from. If it "
        "stands for no answer, make it null. Or list the classes from lowest to highest in `order`"
    ),
    "every_pair": 'A confusion matrix has every pair, so its labels can only be "truth"',
    "no_costs": "mean_cost needs `costs`: the price of each (truth, prediction) pair",
    "negative": "Give `negative`, the class to predict below the threshold, other than `positive`",
    "threshold": "A threshold cannot be NaN",
    "one_grid": "Give bins or thresholds, not both",
    "grid": f"Use 1 to {MAX_THRESHOLDS:,} bins or thresholds",
    "k": "k must be a whole number, 1 or more",
    "n": f"n must be a whole number from 1 to {MAX_EXAMPLES:,}",
    "floors": "min_precision and min_recall must be from 0 to 1",
    "budget": "max_flagged must be 0 or more, and max_flagged_share and max_fpr from 0 to 1",
    "both_costs": "For the least cost give both fp_cost and fn_cost, and no metric",
    "costs": "fp_cost and fn_cost must be finite, and 0 or more",
    "quoted": 'In a macro, write a column without single quotes: y or "y"',
    "weight_kind": "`weight_kind` says what the weights mean. Give a `weight` too",
    "no_proportion": (
        "Here only proportions, such as accuracy and one class's recall, have an interval. "
        "For the others, use hm.evaluate or hitmiss report"
    ),
    "no_auc": (
        "Here only the roc_auc of one class has an interval. Use evaluate for the others, "
        "and for averages over classes"
    ),
}


class HitmissError(ValueError):
    """Bad input or usage. The message says what is wrong and what to do, and holds no password."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


def broken(rule: str, *given: object) -> HitmissError:
    """The error for an option that breaks one of the `RULES`."""
    return HitmissError(RULES[rule] + "".join(f", not {x!r}" for x in given) + ".")


def unknown(what: str, name: object, choices: Iterable[object]) -> HitmissError:
    """The error for a name that is not one of `choices`, with the closest as a hint."""
    from difflib import get_close_matches

    names = [str(choice) for choice in choices if choice is not None]
    folded = {choice.casefold(): choice for choice in names}
    close = get_close_matches(str(name).casefold(), folded, n=1)
    hint = f' Did you mean "{folded[close[0]]}"?' if close else ""
    return HitmissError(
        f'There is no {what} "{masked(str(name))}".{hint} Choose from: {listing(names)}.'
    )


def no_room(cause: str | None) -> HitmissError:
    import tempfile

    return HitmissError(
        f"Cannot write scratch files in {tempfile.gettempdir()}: {cause}. "
        "Set TMPDIR to a folder with more room."
    )


def listing(names: list[str]) -> str:
    more = len(names) - _MOST_CHOICES
    return ", ".join(names[:_MOST_CHOICES]) + (f" and {more:,} more" if more > 0 else "")


def extra(module: str, name: str) -> ModuleType:
    """Import a module that comes with the extra `name`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise HitmissError(f'This needs {module}. Run: pip install "hitmiss[{name}]"') from error


def fractional_labels(column: str) -> str:
    return (
        f"Column {column} holds fractions, which look like scores, not class labels. "
        "To turn scores into labels, use hm.at_threshold (hm_at_threshold in SQL) "
        "or --score COLUMN --positive LABEL --threshold 0.5."
    )


def not_labels(column: str) -> str:
    return (
        f"Column {column} does not hold class labels: use text, whole numbers or booleans. "
        "Multilabel lists are out of scope; for a struct, name one of its fields."
    )


def text_against_numbers(one: str, other: str) -> str:
    return (
        f"Cannot compare {one} with {other}: one is text and the other is numbers. "
        "Cast one of them, so that both spell the classes alike, or in a batch job give `relabel` "
        "(--relabel OLD=NEW). "
        "The positions in a list of scores take their names from `classes`."
    )


def bad_weight(column: str) -> str:
    return (
        f"Column {column} has a null, NaN, infinite or negative weight on a scored row. "
        "Fill those weights or filter the rows out."
    )


def not_probabilities(column: str | None) -> str:
    subject = f"Column {column} has" if column else "There are"
    return (
        f"{subject} scores outside 0 to 1, but log loss, Brier and calibration need "
        "probabilities. If they are logits, give logits=True (--logits). Or ask only for roc_auc "
        "and average_precision, which take any score."
    )


def no_threshold(column: str) -> str:
    return (
        f"Column {column} has scores outside 0 to 1, so no threshold is assumed, and there are no "
        "predicted labels to measure. Give a threshold (--threshold), or a prediction column. If "
        "they are logits, give logits=True (--logits)."
    )


def _common_start(names: Sequence[str]) -> int:
    """The number of characters that all the names begin with."""
    places = (len(set(x)) == 1 for x in zip(*names, strict=False))
    return sum(takewhile(bool, places))


def unscored_class(column: str, names: Sequence[str] = ()) -> str:
    """Given the `names` of columns that were taken for classes, it guesses at the mapping."""
    if not names:
        return f"Column {column} holds a class that has no score column. Give one for every class."
    start = _common_start(names)
    end = _common_start([name[start:][::-1] for name in names])
    guesses = {name[start : len(name) - end] or "CLASS": name for name in names[:3]}
    mapping = ", ".join(
        [*(f"{k!r}: {x!r}" for k, x in guesses.items()), *["..."] * (len(names) > 3)]
    )
    flags = " ".join(f"--score {label}={name}" for label, name in guesses.items())
    return (
        f"Column {column} holds a class that has no score column of its name. Say which class "
        f"each column is for, as in {{{mapping}}} or {flags}."
    )


def uneven(column: str, width: int | None) -> str:
    cause = f", or not as long as `classes`: each must hold {width} scores," if width else ": give"
    return (
        f"The lists in column {column} are of uneven length{cause} one for each class. "
        "A row with no scores takes a null in place of a list."
    )


def no_list(column: str) -> str:
    return (
        f"`classes` names the positions in a list of scores, but column {column} holds no list. "
        "Leave it out or, with a column for each class, map each class to its column."
    )


def unknown_length(column: str) -> str:
    return (
        f"Column {column} holds lists, whose length is not known until they are read. "
        "Give `classes`: the class of each position, such as range(10)."
    )


def unlisted_class(column: str, classes: Sequence[object], label: object = None) -> str:
    what = "a class that" if label is None else f'"{label}", which'
    return (
        f"Column {column} holds {what} has no place in the list of scores, whose classes are "
        f"{listing(list(map(str, classes)))}. Name the class of each position, in order, as in "
        'classes=["cat", "dog"] or --classes cat,dog.'
    )


def no_position(column: str, count: int, value: str) -> str:
    return (
        f"Column {column} holds {value}, but whole numbers are read as positions in `classes`, "
        f"from 0 to {count - 1}. If it marks rows to skip, as -100 often does, make it missing: in "
        "a batch job, `relabel` it to None (--relabel=-100=)."
    )


def not_in_order(label: str = "") -> str:
    return (
        f"{f'The class {label}' if label else 'A class'} is not in `order`. List every class or, "
        'if it is a stray prediction, give labels="truth" (--labels truth) to count it as a miss.'
    )


def name_taken(column: str) -> str:
    return f"The group column {column} has the name of another output column. Rename it."
