"""Whether a history's scores are the present's, as far as their names and classes tell."""

from __future__ import annotations

from typing import NamedTuple

from hitmiss.results.scored import Scored
from hitmiss.tally import storage


class Likeness(NamedTuple):
    # Why the scores are not compared, as it goes on from "the history".
    obstacle: str | None = None
    # On a difference that stops nothing which is shown.
    note: str | None = None


def likeness(now: Scored, then: Scored, *, is_evaluation: bool) -> Likeness:
    """An evaluation is the caller's word that one column stands for another."""
    ours, theirs = now.origin, then.origin
    if ours and theirs:
        own, other = _described(ours), _described(theirs)
    elif then.counts.how.cutoff:
        own, other = (f'the score "{x.counts.how.prediction}"' for x in (now, then))
    else:
        own = other = ""
    difference = f"has {other}, but the present has {own}."
    note = None if own.casefold() == other.casefold() else f"The history {difference}"
    if not theirs:
        lost = then.counts.lost_scores
        remedy = "Give its rows, or counts that were made with the same `score`."
        return Likeness(
            f"has lost its scores: {lost}." if lost else f"holds no scores. {remedy}", note
        )
    if not (ours and note):
        return Likeness(None, note)
    if not (ours.per_class and theirs.per_class) and _folded(ours) != _folded(theirs):
        obstacle = f"{difference} Make both for the same class."
    elif is_evaluation:
        return Likeness(None, note)
    else:
        obstacle = f"{difference} If they are the same score, pass hm.evaluate of the history."
    return Likeness(obstacle, None if now.scores else note)


def _classes(scores: storage.SavedScores) -> list[str]:
    """As they would be read from text, since the sides may hold them in different types."""
    return [str(x).removesuffix(".0") for x in scores.classes]


def _folded(scores: storage.SavedScores) -> list[str]:
    return [x.casefold() for x in _classes(scores)]


def _described(scores: storage.SavedScores) -> str:
    pairs = sorted(zip(_classes(scores), scores.columns, strict=True))
    kind = "logit" if scores.logits else "score"
    return f"the {kind}{'s' * scores.per_class} " + ", ".join(f'"{x}" for "{y}"' for y, x in pairs)
