"""Counts that were made apart: whether they may be merged, and the types that they then share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames import labels as rules
from hitmiss.tally import spelling
from hitmiss.tally.storage import HowCounted, SavedScores


class Shard(Protocol):
    @property
    def cells(self) -> pl.DataFrame: ...
    @property
    def how(self) -> HowCounted: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def lost_scores(self) -> str | None: ...


def _origin(shard: Shard) -> str:
    return shard.inputs[0] if shard.inputs else "counts in memory"


def check_compatible(one: Shard, other: Shard) -> None:
    are_named = one.how.weight and other.how.weight
    have_kinds = one.how.weight_kind and other.how.weight_kind

    def traits(how: HowCounted) -> dict[str, object]:
        cutoff = how.cutoff and tuple(str(x).lower() for x in how.cutoff)
        return {
            "groups": sorted(how.by),
            "baseline": how.baseline and how.baseline.casefold(),
            "cluster": how.cluster and how.cluster.casefold(),
            "weighting": how.weighted,
            "kind of weights": how.weight_kind if have_kinds else None,
            "threshold": cutoff,
            "weight column": how.weight.casefold() if are_named and how.weight else None,
            "columns": (how.truth.casefold(), how.prediction.casefold()),
        }

    ours, theirs = traits(one.how), traits(other.how)
    for trait, value in ours.items():
        if value != theirs[trait]:
            raise HitmissError(
                f"Cannot merge {_origin(one)} with {_origin(other)}: they differ in {trait} "
                f"({value} against {theirs[trait]}). Count them with the same options."
            )


def why_scores_differ(parts: Sequence[Shard]) -> str | None:
    """Why these counts have no histograms in common, if any of them has or had one."""

    def traits(x: SavedScores) -> object:
        # A text file's 1 or true may be a number in one shard, and text in another.
        classes = [{"true": "1", "false": "0"}.get(str(c).lower(), str(c)) for c in x.classes]
        return [name.casefold() for name in x.columns], classes, x.per_class, x.logits

    if lost := next(filter(None, (part.lost_scores for part in parts)), None):
        return lost
    if not (having := [(part, part.how.scores) for part in parts if part.how.scores]):
        return None
    if lacking := [part for part in parts if not part.how.scores]:
        return f"they were merged with {_origin(lacking[0])}, where no scores were saved"
    (first, own), *others = having
    for part, scored in others:
        if traits(scored) != traits(own):
            origins = " and ".join(dict.fromkeys(map(_origin, (first, part))))
            return f"{origins} differ in their score columns or classes, or in `logits`"
    return None


def common_type(parts: Sequence[Shard], keys: list[str], name: str, *, labels: bool) -> pl.DataType:
    filled = [p for p in parts if any(p.cells[k].null_count() < len(p.cells) for k in keys)]
    types = {part.cells.schema[keys[0]]: part for part in filled or parts[:1]}
    if len(types) == 1:
        return next(iter(types))
    # A shard of a text file may hold only numbers where the whole has words too.
    certain = [p for p in filled if not (p.how.from_text or rules.is_text(p.cells.schema[keys[0]]))]
    if any(map(rules.is_text, types)) and not certain:
        return pl.String()
    if labels or all(map(rules.is_number, types)):
        return rules.label_type({f'"{name}" ({t}) of {_origin(p)}': t for t, p in types.items()})
    (one, first), (other, second), *_ = types.items()
    raise HitmissError(
        f'Cannot merge {_origin(first)} with {_origin(second)}: "{name}" is {one} in one and '
        f"{other} in the other."
    )


def unified_groups(cells: pl.DataFrame, keys: Sequence[str]) -> list[pl.Expr]:
    """One shard's 7 may be another's 7.0, and its NA may stand among another's numbers."""
    texts = (cells[key].unique() for key in keys if cells[key].dtype == pl.String)
    odd = (x for x in texts if spelling.has_gaps(x) or not spelling.unified(x).equals(x))
    return spelling.apply({x.name: spelling.read_group(x) for x in odd})
