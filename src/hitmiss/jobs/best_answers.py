"""One column with the answer of each group's best model, to compare every model with at once."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from hitmiss.engines.polars import standard_rows
from hitmiss.fields import Field, Roles, quoted
from hitmiss.frames.columns import column
from hitmiss.frames.labels import label_type
from hitmiss.sources.copies import copied
from hitmiss.sources.source import Source
from hitmiss.tally import spelling

BEST = Field(("the best model's answer",))


def with_best_answers(
    source: Source,
    roles: Roles,
    models: Mapping[str, Field],
    groups: pl.DataFrame,
    spellings: spelling.Spellings,
) -> Source:
    """A copy of the rows of `groups`, with the column `BEST`.

    `groups` has each one's keys as a tally has them, and its best model's name in `hm_best`.
    """
    shared = roles._replace(predictions={}, scores={}).scan()
    scan = shared._replace(fields=tuple(dict.fromkeys([*shared.fields, *models.values()])))
    kept = {name: Field((name,)) for name in scan.columns}
    keys = {f"hm_{key}": group for key, group in roles.groups.items()}
    bests = {f"hm_answer_{i}": name for i, name in enumerate(groups["hm_best"].unique())}
    answers = {alias: models[name] for alias, name in bests.items()}
    rows = standard_rows(source.frame(scan), {**kept, **keys, **answers})
    types = rows.collect_schema()

    respelled = spelling.apply({f"hm_{k}": x for k, x in spellings.items() if k in roles.keys})
    known = (pl.col(key).fill_nan(None) for key in keys if types[key].is_float())
    groups = groups.rename(dict(zip(roles.keys, keys, strict=True)))
    rows = rows.with_columns(*respelled, *known).join(groups.lazy(), list(keys), nulls_equal=True)

    dtype = label_type({quoted(field): types[alias] for alias, field in answers.items()})
    best = pl.coalesce(
        pl.when(pl.col("hm_best") == name).then(pl.col(alias).cast(dtype))
        for alias, name in bests.items()
    )
    return copied(source, rows.select(*map(column, kept), best.alias(BEST.name)))
