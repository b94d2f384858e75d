"""Lists of scores, and logits, as plain score columns. `frames.score_columns` does it in Polars."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hitmiss import errors
from hitmiss.fields import Recipe, quoted
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.query import as_score, as_sql

# PostgreSQL raises where others round to 0: below this power of e, when a score is squared.
_LEAST_POWER = -350


def with_scores(d: Dialect, source: str, recipes: Sequence[Recipe]) -> str:
    """The rows of `source`, which is the text after a FROM, with the columns that are made."""
    for recipe in recipes:
        for columns in _stages(d, recipe):
            items = ", ".join(f"{x} AS {d.identifier(name)}" for name, x in columns.items())
            source = f"(SELECT *, {items} FROM {source}{d('fence')}) AS scored"
    return source


def _stages(d: Dialect, recipe: Recipe) -> Iterator[dict[str, str]]:
    """Columns to add, each stage from those before it, so that no formula is repeated."""
    scores = _stored(d, recipe)
    names = {place: field.path[0] for place, field in recipe.made.items()}
    if not recipe.logits:
        yield {name: scores[place] for place, name in names.items()}
        return
    stem = next(iter(names.values()))
    # A sigmoid is the softmax of a logit and 0.
    logits = [as_score(d, x) for x in scores] + [d.double(0)] * (recipe.size == 1)
    yield (columns := {f"{stem}_logit_{i}": x for i, x in enumerate(logits)})
    logits, top = list(map(d.identifier, columns)), d.identifier(f"{stem}_top")
    yield {f"{stem}_top": f"NULLIF(GREATEST({', '.join(logits)}), -{d('infinity')})"}
    powers = (
        f"CASE WHEN {x} = {top} THEN {d.double(1)} WHEN {x} - {top} < {_LEAST_POWER} THEN 0 "
        f"ELSE EXP({x} - {top}) END"
        for x in logits
    )
    yield (columns := {f"{stem}_power_{i}": x for i, x in enumerate(powers)})
    each = list(map(d.identifier, columns))
    yield {f"{stem}_total": _sum(each)}
    total = d.identifier(f"{stem}_total")
    yield {name: f"{each[place]} / {total}" for place, name in names.items()}


def _stored(d: Dialect, recipe: Recipe) -> list[str]:
    first, *others = (as_sql(d, field) for field in recipe.stored)
    if recipe.width is None:
        return [first, *others]
    items = [d("item", first, place + 1) for place in range(recipe.width)]
    fault = f"({(length := d('length', first))} <> {recipe.width})"
    message = d.literal(errors.uneven(quoted(recipe.stored[0]), recipe.width))
    is_even = f"CASE WHEN {fault} THEN {d('fail', message, length, fault)} ELSE {length} > 0 END"
    return [f"CASE WHEN {is_even} THEN {x} END" for x in items]


def _sum(terms: Sequence[str]) -> str:
    """In halves, since engines limit how deep an expression may be."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])} + {_sum(terms[half:])})" if half else terms[0]
