"""Labels that are likely a mistake. A result has a note on each, and a command stops on some."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from hitmiss.errors import HitmissError
from hitmiss.frames.labels import is_text
from hitmiss.report import shown
from hitmiss.request import Request
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally

MOST_SHOWN = 3
_TOTALS = r"(?i)(^| )(sub)?totals?:?$"


class _Doubt(NamedTuple):
    note: str
    # What a command says as it stops, if it does.
    refusal: str | None = None


class Doubts:
    """Iterating gives the notes. They are looked for only then, since classes may be millions.

    `unused` has the old classes of `relabel` that no row has, and `notes` are the source's.
    A shard may be too small to judge.
    """

    def __init__(
        self,
        tally: Tally,
        request: Request,
        unused: Sequence[Any] = (),
        notes: Sequence[str] = (),
        *,
        is_shard: bool = False,
    ) -> None:
        self._tally, self._is_shard = tally, is_shard
        self._options, self._ignore_case = request.of_labels, request.ignore_case
        self._given = [*notes, *unused_notes(unused, request)]

    def __iter__(self) -> Iterator[str]:
        return iter([*(x.note for x in self._found), *self._of_na(), *self._given])

    def refuse(self) -> None:
        for doubt in self._found:
            if doubt.refusal:
                raise HitmissError(" ".join([doubt.refusal, *self._given]))

    @cached_property
    def _found(self) -> list[_Doubt]:
        return [*self._of_totals(_totals(self._tally)), *self.of_classes]

    @cached_property
    def of_classes(self) -> list[_Doubt]:
        """Those on classes that look like one another's, or like nobody's."""
        tally, how = self._tally, self._tally.how
        twins = [] if self._ignore_case is False else _twins(tally.classes)
        if twins:
            return [self._of_twins(twins)]
        if how.cutoff:
            return []
        columns = [x for x in (how.baseline, how.prediction) if x is not None]
        true, predicted = tally.true_classes, _predicted(tally)
        return [
            self._of_strangers(name, true, x)
            for name, x in zip(columns, predicted, strict=True)
            if len(x) and not x.is_in(true.implode()).any()
        ]

    def _of_na(self) -> list[str]:
        """R writes a missing word as NA too, but among words that may be a region."""
        classes = self._tally.classes
        is_class = self._tally.how.from_text and is_text(classes.dtype) and "NA" in classes
        note = '"NA" counts as a class. If it means missing, give nulls="NA" (--null NA).'
        return [note] if is_class and "NA" not in self._options.named_classes else []

    def _of_twins(self, twins: list[str]) -> _Doubt:
        true = self._tally.true_classes.cast(pl.String)
        kept, other, *_ = sorted(twins, key=lambda x: (x not in true, len(x)))
        is_folded = bool(spelling.case_twins(pl.Series([kept, other])))
        first, second = (some([x]) for x in sorted([kept, other]))
        how = "by letter case" if kept.lower() == other.lower() else "in how they are written"
        fact = f"The labels {first} and {second} differ only {how}."
        option, flag = (
            ("ignore_case=True", "--ignore-case")
            if is_folded
            else (f"relabel={ {other: kept}!r}", _relabel_flag(other, kept))
        )
        apart = "give one a new name" if self._ignore_case else "--match-case"
        return _Doubt(
            f"{fact} They count as two classes. If they are one, give {option}.",
            f"{fact} Add {flag} if they are one class, or {apart} if they are two.",
        )

    def _of_strangers(self, column: str, true: pl.Series, predicted: pl.Series) -> _Doubt:
        """Predictions of which none is a true class. With one true class, that may well be so."""
        fact = (
            f'The truth "{self._tally.how.truth}" ({some(true)}) and the prediction "{column}" '
            f"({some(predicted)}) have no class in common, so every answer is wrong."
        )
        note = f"{fact} If they name the same classes, say which is which with `relabel`."
        if self._may_be_meant(predicted) or len(true) == 1:
            return _Doubt(note)
        pairs = zip(predicted[:MOST_SHOWN], true, strict=False)
        flags = " ".join(_relabel_flag(*pair) for pair in pairs)
        return _Doubt(
            note,
            f"{fact} If they name the same classes, say which is which, as in: {flags}. "
            "That example only pairs them in sorted order. If they are other classes, "
            f"{self._way_to_insist}.",
        )

    def _of_totals(self, totals: list[str]) -> list[_Doubt]:
        if not totals:
            return []
        fact = f"The rows whose truth is {some(totals)} have no prediction, and count as misses."
        advice = f"{fact} If they are a table's totals, delete them, or leave them unscored with"
        note = f"{advice} relabel={ {totals[0]: None}!r}."
        refusal = f"{advice} {_relabel_flag(totals[0], '')}. Or else {self._way_to_insist}."
        return [_Doubt(note, None if self._may_be_meant(totals) else refusal)]

    def _may_be_meant(self, classes: Iterable[Any]) -> bool:
        options = self._options
        listed = {str(x).lower() for x in (*options.named_classes, *(options.order or ()))}
        is_listed = any(str(x).lower() in listed for x in classes)
        return is_listed or self._ignore_case is False or self._is_shard

    @property
    def _way_to_insist(self) -> str:
        return "list them all in --labels" if self._ignore_case else "add --match-case"


# What a job hands its doubts to, before it makes a result of them.
Review = Callable[[Doubts], None]


def accept(doubts: Doubts) -> None:
    """Python's review: the notes are enough."""


def unused_notes(unused: Sequence[Any], request: Request) -> list[str]:
    """Only of the classes that the caller named."""
    named = [x for x in unused if x in (request.relabel or ())]
    return [f"No row has {some(named)}, so `relabel` changed nothing there."] if named else []


def _twins(classes: pl.Series) -> list[str]:
    """The first classes that a text file, read without regard to case, would have as one."""
    if not is_text(classes.dtype):
        return []
    text = classes.cast(pl.String)
    plain = spelling.as_read(spelling.folded(text)).fill_null("")
    twice = plain.filter(plain.is_duplicated())
    return text.filter(plain == twice[0]).to_list() if len(twice) else []


def _totals(tally: Tally) -> list[str]:
    """The true classes that are named like a spreadsheet's totals, and have no answer at all."""
    if not (tally.how.from_text and is_text(tally.dtype)):
        return []
    true = tally.true_classes.cast(pl.String)
    if (named := true.filter(true.str.contains(_TOTALS))).is_empty():
        return []
    if tally.how.layout == "classes":
        has_answers = pl.col("abstained") < pl.col("rows")
    else:
        has_answers = pl.any_horizontal(pl.col(tally.how.answers).is_not_null())
    answered = tally.cells.filter(has_answers)[tally.how.labels[0]].cast(pl.String)
    return named.filter(~named.is_in(answered.implode())).to_list()


def _predicted(tally: Tally) -> list[pl.Series]:
    """The classes of each prediction column, on scored rows."""
    cells, (truth, *predictions) = tally.cells, tally.how.labels
    if tally.how.layout == "classes":
        cells = cells.filter((pl.col("tp") + pl.col("fp") > 0) | (pl.col("rows") == 0))
    scored = cells.drop_nulls(truth)
    return [scored[x].drop_nulls().unique().sort() for x in predictions or [truth]]


def some(classes: Sequence[Any] | pl.Series) -> str:
    names = (x if x == "" else shown.name(x) for x in classes[:MOST_SHOWN])
    return ", ".join(f'"{x}"' for x in names) + and_more(len(classes))


def and_more(count: int) -> str:
    """What follows the first few of this many."""
    return f" and {count - MOST_SHOWN:,} more" * (count > MOST_SHOWN)


def _relabel_flag(old: object, new: object) -> str:
    import shlex

    return f"--relabel {shlex.quote(f'{old}={new}')}"
