"""Plain score columns in place of lists and logits, and the recipes that make them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from hitmiss.errors import HitmissError
from hitmiss.fields import ArgMax, Bucket, Field, Passes, Recipe, Roles, Value, quoted
from hitmiss.options import Label
from hitmiss.request import Request
from hitmiss.score_classes import check_columns, has_class_scores, list_classes, list_places

Unpacked = tuple[Roles, Request, list[Recipe]]


def unpacked(
    asked: Request, roles: Roles, widths: Mapping[Field, int | None], *, is_for_one: bool = False
) -> Unpacked:
    """`widths` has the length of the first list in each column of lists.

    With `positive`, a list gives that class's score if it is one of two, or one score is needed, as
    `is_for_one` says.
    """
    if has_class_scores(asked.score):
        return _of_columns(asked, roles)
    is_highest = isinstance(roles.predictions.get("prediction"), ArgMax)
    names_an_average = any(not x.is_of_one_class for x in asked.score_metrics or ())
    needs_all = asked.top_k or is_highest or names_an_average
    needs_one = is_for_one or asked.score is None or asked.needs_one_score

    width = _one_width(widths)
    request, recipes, scores = asked, [], dict[Label, Field]()
    for role, field in roles.scores.items():
        name = quoted(field)
        if field not in widths:
            _check_one_score(asked, is_highest=is_highest)
            check_columns(asked.score, asked.positive, asked.class_names, name)
            scores[role] = _made(field, len(scores)) if asked.logits else field
            recipes += [Recipe((field,), {0: scores[role]}, None, logits=True)] * asked.logits
            continue
        classes = list_classes(name, width, asked.class_names, asked.positive)
        positive = asked.positive if needs_one or (len(classes) <= 2 and not needs_all) else None
        places = list_places(name, classes, positive, ignore_case=bool(asked.ignore_case))
        made = {x: _made(field, len(scores) + i) for i, x in enumerate(places.values())}
        recipes.append(Recipe((field,), made, len(classes), asked.logits))
        if len(made) > 1:
            scores = dict(zip(places, made.values(), strict=True))
            request = replace(request, score=dict.fromkeys(places, field.name))
        else:
            _check_one_score(asked, is_highest=is_highest)
            [scores[role]] = made.values()
        request = replace(request, classes=classes if len(classes) > 1 else None)
    return _with_scores(roles, scores, per_class=request.has_class_scores), request, recipes


def _of_columns(request: Request, roles: Roles) -> Unpacked:
    """A column for each class needs a recipe only if they hold logits."""
    stored = tuple(roles.scores.values())
    check_columns(request.score, None, request.class_names, quoted(stored[0]))
    if not request.logits:
        return roles, request, []
    made = {i: _made(x, i) for i, x in enumerate(stored)}
    scores = dict(zip(roles.scores, made.values(), strict=True))
    return _with_scores(roles, scores), request, [Recipe(stored, made, None, logits=True)]


def _one_width(widths: Mapping[Field, int | None]) -> int | None:
    """Models are held against the same classes."""
    known = {width: quoted(field) for field, width in widths.items() if width is not None}
    if len(known) > 1:
        lengths = " and ".join(f"{name} has {width}" for width, name in known.items())
        raise HitmissError(f"Each model's list needs a score for every class, but {lengths}.")
    return next(iter(known), None)


def _check_one_score(request: Request, *, is_highest: bool) -> None:
    if request.top_k or (is_highest and request.positive is not None):
        what = "top_k" if request.top_k else "argmax"
        raise HitmissError(f"{what} needs a score column for each class, or a list of scores.")


def _made(stored: Field, number: int) -> Field:
    return Field((f"hm_score_{number}",), stored.name)


def _with_scores(roles: Roles, scores: dict[Label, Field], *, per_class: bool = True) -> Roles:
    """Predictions that were made from the old scores are made from these."""
    renewed = dict(zip(roles.scores.values(), scores.values(), strict=False))

    def predicted(value: Value) -> Value:
        if isinstance(value, Field | Bucket):
            return value
        if isinstance(value, Passes) and not per_class:
            return value._replace(field=renewed[value.field])
        return ArgMax(dict(enumerate(scores.values())))

    predictions = {role: predicted(x) for role, x in roles.predictions.items()}
    return roles._replace(scores=scores, predictions=predictions)
