"""Which group columns name the models of a long table, and which only describe its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from hitmiss.errors import HitmissError
from hitmiss.sources.joins.checks import DuplicateKey
from hitmiss.sources.joins.keys import Keys
from hitmiss.sources.joins.sides import Side
from hitmiss.sources.workspace import Workspace

# Models answer the same keys. Groups that share fewer than this only have duplicates in common.
_LEAST_SHARED = 0.25


def choosers(
    side: Side, keys: Keys, rows: str, groups: Mapping[str, str], *, is_owed: bool
) -> list[str]:
    """The `groups`, columns of `rows`, that name the models. With unique keys there are none.

    `groups` has what each is called. Of the sets of columns that would do, the one that makes the
    fewest models is taken. It must be beyond doubt only if every truth `is_owed`.
    """
    work, rows = side.source.work, f"(FROM {rows} WHERE {keys.known})"
    varying = differing(work, rows, list(groups), keys.listed)
    if twice := keys.repeated(rows, *varying):
        within = " and ".join(f"{groups[x]} = {y}" for x, y in zip(varying, twice[1:], strict=True))
        if within:
            raise DuplicateKey(side, twice[0], f"It occurs twice with {within}.")
        raise DuplicateKey(side, twice[0])
    if not varying:
        return []

    cells = work.stored(f"(SELECT DISTINCT {', '.join(varying)} FROM {rows})")
    models = {
        some: _one(work, f"SELECT count(DISTINCT row({', '.join(some)})) FROM {cells}")
        for size in range(len(varying))
        for some in combinations(varying, size + 1)
    }

    def fitting(sets: Sequence[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
        return (x for x in sets if len(x) == len(varying) or not keys.repeated(rows, *x))

    def called(some: Sequence[str]) -> str:
        return " and ".join(f'"{groups[x]}"' for x in some)

    best = next(fitting(sorted(models, key=models.__getitem__)))
    if not is_owed:
        return list(best)
    rivals = [
        some
        for some, count in models.items()
        if count == models[best] < models[tuple(x for x in varying if x in best + some)]
    ]
    if rival := next(fitting(rivals), None):
        raise HitmissError(
            f"In {side}, a key's rows differ both in {called(best)} and in {called(rival)}, so it "
            "is not clear which are the models, that each owe every truth. Group by one of them, "
            "or score only the rows that are there, with --unanswered ignore."
        )
    if not _share_keys(work, keys, rows, ", ".join(best)):
        [key] = keys.first(f"{rows} GROUP BY {keys.listed} ORDER BY count(*) DESC, {keys.listed}")
        raise DuplicateKey(
            side,
            key,
            f"Its rows differ in {called(best)}, but those groups have too few keys in common to "
            "be models. Remove the duplicates, choose among them with --where, or score each group "
            "on its own rows with --unanswered ignore.",
        )
    return list(best)


def differing(
    work: Workspace, rows: str, values: Sequence[str], within: str = "hm_here"
) -> list[str]:
    """The values that differ among some rows that are alike `within`. Null is a value here.

    A few of the keys are usually enough to show that one does.
    """
    same = list(values)
    for some in (f"hash({within}) % 64 = 0", "true"):
        if same:
            tests = ", ".join(f"min(hash({x})) <> max(hash({x}))" for x in same)
            each = f"SELECT {tests} FROM {rows} GROUP BY {within} HAVING {some}"
            [found] = work.duckdb.execute(f"SELECT bool_or(COLUMNS(*)) FROM ({each})").fetchall()
            same = [x for x, differs in zip(same, found, strict=True) if not differs]
    return [x for x in values if x not in same]


def _share_keys(work: Workspace, keys: Keys, rows: str, model: str) -> bool:
    """Whether each model has enough of its keys in common with the one that has most."""
    largest = f"SELECT {model} FROM {rows} GROUP BY ALL ORDER BY count(*) DESC, {model} LIMIT 1"
    its_keys = f"""(
        SELECT {keys.listed}, true AS is_shared FROM {rows}
        WHERE row({model}) IS NOT DISTINCT FROM (SELECT row({model}) FROM ({largest}))
    )"""
    shares = f"""
        SELECT count(is_shared) / count(*) AS share
        FROM {rows} LEFT JOIN {its_keys} USING ({keys.listed}) GROUP BY {model}
    """
    return _one(work, f"SELECT min(share) FROM ({shares})") >= _LEAST_SHARED


def _one(work: Workspace, query: str) -> float:
    return float(work.duckdb.execute(query).fetchall()[0][0])
