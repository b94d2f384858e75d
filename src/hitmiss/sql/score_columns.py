"""Lists of scores, and logits, as plain score columns. `frames.score_columns` does it in Polars."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from hitmiss import errors
from hitmiss.fields import Field, Recipe, quoted
from hitmiss.options import Label
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.query import as_score, as_sql

# PostgreSQL raises where others round to 0: below this power of e, when a score is squared.
_LEAST_POWER = -350


def with_scores(
    d: Dialect, source: str, recipes: Sequence[Recipe], also: Mapping[str, str] | None = None
) -> str:
    """The rows of `source`, which is the text after a FROM, with the columns that are made."""
    if not (stages := stages_of(d, recipes, also)):
        return source
    steps = []
    for number, columns in enumerate(stages, 1):
        items = "".join(f",\n        {x} AS {d.identifier(name)}" for name, x in columns.items())
        select = f"SELECT *{items}\n      FROM {source}{d('fence')}"
        steps.append(f"{(source := f'hitmiss_scores_{number}')} AS (\n      {select}\n    )")
    return "(\n    WITH " + ",\n    ".join(steps) + f"\n    SELECT * FROM {source}\n  ) AS scored"


def stages_of(
    d: Dialect, recipes: Sequence[Recipe], also: Mapping[str, str] | None
) -> list[dict[str, str]]:
    stages = [x for recipe in recipes for x in _stages(d, recipe)]
    return [*stages[:-1], {**stages[-1], **(also or {})}] if stages else []


def without_lists(d: Dialect, source: str, score: Field) -> str:
    """`source`, which raises if its `score` is a list. In other dialects that does not compile."""
    if d.name != "duckdb":
        return source
    is_list, message = d("is_nested", as_sql(d, score)), errors.unknown_length(quoted(score))
    check = f"CASE WHEN {is_list} THEN {d('fail', d.literal(message))} ELSE TRUE END"
    return f"(SELECT * FROM {source} WHERE {check}) AS scores"


def by_name(d: Dialect, truth: Field, classes: Sequence[Label]) -> str:
    """A truth as text, where a number is a position among the `classes`."""
    column = as_sql(d, truth)
    is_text, place = d("is_text", column) or d("no_scale", column), d("place", column)
    names = " ".join(f"WHEN {i} THEN {d.literal(x)}" for i, x in enumerate(classes))
    no_class = d.literal(f"beyond {max(map(str, classes), key=len)}")
    named = f"WHEN {d('not_nan', place)} THEN CASE {place} {names} ELSE {no_class} END"
    return f"CASE WHEN {is_text} THEN {d('text', column)} {named} END"


def _stages(d: Dialect, recipe: Recipe) -> Iterator[dict[str, str]]:
    """Columns to add, each stage from those before it, so that no formula is repeated."""
    scores = [as_sql(d, field) for field in recipe.stored]
    names = {place: field.path[0] for place, field in recipe.made.items()}
    stem = next(iter(names.values()))
    if recipe.width is not None:
        yield {f"{stem}_is_even": _is_even(d, recipe)}
        items = (d("item", scores[0], place + 1) for place in range(recipe.width))
        scores = [f"CASE WHEN {d.identifier(f'{stem}_is_even')} THEN {x} END" for x in items]
    if not recipe.logits:
        yield {name: scores[place] for place, name in names.items()}
        return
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


def _is_even(d: Dialect, recipe: Recipe) -> str:
    """A condition that is true, or raises, unless the row has no list."""
    length = d("length", as_sql(d, recipe.stored[0]))
    fault = f"({length} <> {recipe.width})"
    message = d.literal(errors.uneven(quoted(recipe.stored[0]), recipe.width))
    return f"CASE WHEN {fault} THEN {d('fail', message, length, fault)} ELSE {length} > 0 END"


def _sum(terms: Sequence[str]) -> str:
    """In halves, since engines limit how deep an expression may be."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])} + {_sum(terms[half:])})" if half else terms[0]
