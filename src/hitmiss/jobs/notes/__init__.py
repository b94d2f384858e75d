"""The notes on a result: what would mislead a reader of its metrics. docs/notes.md lists them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from hitmiss.errors import listing
from hitmiss.jobs.doubts import MOST_SHOWN, Doubts
from hitmiss.jobs.notes import of_answers, of_averages, of_rows
from hitmiss.jobs.notes.model import Model
from hitmiss.jobs.steps import Outcome
from hitmiss.report import shown
from hitmiss.request import Request

_CHECKS = (
    of_answers.reversed_scores,
    of_answers.no_better,
    of_answers.never_predicted,
    of_averages.strays,
    of_averages.tiny_classes,
    of_rows.unanswered,
    of_rows.unlabelled,
    of_rows.uneven_weights,
)


class Notes:
    """Iterating gives the `first` notes, then those on the `models`, which are made only then."""

    def __init__(self, first: Iterable[str], models: Mapping[str, Model]) -> None:
        self._first, self._models = first, models

    @classmethod
    def of(cls, found: Outcome, request: Request, doubts: Doubts) -> Notes:
        """Those of an evaluation or a comparison."""
        how = found.tally.how
        if how.layout != "paired":
            return cls(doubts, {how.prediction: Model(found, request, doubts)})
        roles = zip((how.baseline, how.prediction), how.answers, strict=True)
        return cls(
            doubts, {f"{x} ({role})": Model(found, request, doubts, role) for x, role in roles}
        )

    def __iter__(self) -> Iterator[str]:
        return iter([*self._first, *self._found])

    @cached_property
    def _found(self) -> list[str]:
        kinds: list[dict[str, list[str]]] = [{} for _ in _CHECKS]
        for name, model in self._models.items():
            for check, notes in zip(_CHECKS, kinds, strict=True):
                if note := check(model):
                    notes.setdefault(note, []).append(name)
        return [note for notes in kinds for note in self._of_a_kind(notes)]

    def _of_a_kind(self, notes: dict[str, list[str]]) -> list[str]:
        """The first few in full. The last of them names the models of the rest."""
        found = attributed(notes, list(self._models))[:MOST_SHOWN]
        if others := [name for names in list(notes.values())[MOST_SHOWN:] for name in names]:
            found[-1] += f" Likewise, with other figures: {_names(others)}."
        return found


def attributed(notes: Mapping[str, Sequence[str]], models: Iterable[str]) -> list[str]:
    """Each note starts with the models that it is about, unless it is about them all."""
    return [
        note if set(names).issuperset(models) else f"{_names(names)}: {note}"
        for note, names in notes.items()
    ]


def _names(models: Sequence[str]) -> str:
    return listing([shown.name(x) for x in dict.fromkeys(models)])
