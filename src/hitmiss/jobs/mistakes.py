"""Example mistakes of any source: count to learn what its labels mean, then fetch the rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hitmiss.engines.binding import bind, with_plain_scores
from hitmiss.engines.mistakes import Search
from hitmiss.errors import HitmissError, unknown, unscored_class
from hitmiss.fields import Field, Passes, Roles, Scan, quoted
from hitmiss.frames.labels import label_type
from hitmiss.jobs.doubts import Doubts, Review, accept
from hitmiss.jobs.opening import blaming, opened
from hitmiss.jobs.steps import measured
from hitmiss.options import Label
from hitmiss.report import mistakes as report
from hitmiss.report.findings import Findings
from hitmiss.report.formats import Format
from hitmiss.request import Request
from hitmiss.score_classes import has_class_scores
from hitmiss.sources.joins import Joined
from hitmiss.sources.kinds.counts import SavedCounts
from hitmiss.sources.kinds.frames import ArrowStream, InMemory
from hitmiss.sources.naming import leaves_under, lookup
from hitmiss.sources.score_lists import holds_lists
from hitmiss.sources.source import Source
from hitmiss.sources.typed_files import TypedFiles
from hitmiss.tally.counts import Tally


def find(
    given: Any, request: Request, review: Review = accept, columns: Sequence[str] = ()
) -> report.Mistakes:
    """The rows have the source's `columns`: all of them, unless some are named."""
    job = partial(_carry_out, review=review, names=columns)
    with opened(given, replace(request, metrics=[], matrix=True)) as source:
        if isinstance(source, SavedCounts):
            raise HitmissError(
                "These are saved counts, which keep no rows. Give the predictions that were "
                "counted, or see each pair's count in the confusion matrix."
            )
        with blaming(source, request, job):
            return job(source, request)


def findings(given: Any, request: Request, kind: Format) -> Findings:
    """For a command, which stops on labels that are likely a mistake."""
    return report.findings(find(given, request, Doubts.refuse), kind)


def _carry_out(
    source: Source, request: Request, *, review: Review, names: Sequence[str]
) -> report.Mistakes:
    request = replace(request, metrics=[], matrix=True)
    columns = {name: Field((name,)) for name in names or source.schema}
    if source.home == "polars" and isinstance(request.where, str):  # for an expression's rows
        source.work.duckdb.execute("SET preserve_insertion_order = true")
    if isinstance(origin := source, ArrowStream):  # which keeps only what is first asked for
        origin.read(Scan(tuple(columns.values())))
    source, roles, where = bind(request, source, list(columns.values()))
    if isinstance(origin, Joined) and not names:
        columns |= _hidden_truth(origin, roles.truth)
    is_lone = _is_lone(source, roles, request)
    if not is_lone:
        is_given = isinstance(roles.predictions["prediction"], Field)
        source, roles, request = with_plain_scores(
            source, roles, where, request, is_for_one=is_given
        )
    scan = roles.scan(where)
    fields = [*_as_read(columns.values(), source), *scan.fields]
    scan = scan._replace(fields=tuple(dict.fromkeys(fields)))
    if isinstance(origin, Joined):
        source.table(scan)  # the one join, which then serves the counting too

    counted = measured(source, roles, where, request)
    if counted.undecided:
        raise HitmissError(counted.undecided)
    tally = counted.tally
    review(doubts := Doubts(tally, request, counted.unused, sorted(source.work.notes)))
    classes = [] if is_lone else _scored_classes(tally, roles, request)
    if isinstance(cut := roles.predictions["prediction"], Passes):  # which the counts bore out
        roles = roles._replace(predictions={"prediction": cut._replace(is_assumed=False)})
    search = Search(source, scan, roles, classes, request.n, tally, counted.spellings or {})
    stored = [field.path[0] for field in columns.values()]
    if source.home != "polars" or where or request.engine == "duckdb":
        examples, rows = search.in_sql(stored)
    else:
        can_skip = isinstance(origin, InMemory) or (
            isinstance(origin, TypedFiles) and not roles.scores
        )
        examples, rows = search.in_polars(stored, can_skip=can_skip)
    rows.columns = list(columns)
    return report.Mistakes(
        rows,
        examples,
        tally.decided().cells,
        tally.how,
        _ranking(roles, request, is_lone=is_lone),
        tally.inputs,
        doubts,
    )


def _hidden_truth(join: Joined, truth: Field) -> dict[str, Field]:
    """The truth, if the predictions' table has a column of its name."""
    is_hidden = "truth" in join.sides and lookup(truth.name, join.sides["predictions"].schema)
    return {f"{truth.name}_truth": join.pinned("truth", truth.name)} if is_hidden else {}


def _as_read(columns: Iterable[Field], source: Source) -> list[Field]:
    """A file without types hands over an object by its fields."""
    return [
        field
        for x in columns
        for field in (leaves_under(x, source.schema) if source.is_text else [x])
    ]


def _is_lone(source: Source, roles: Roles, request: Request) -> bool:
    """Whether there is one score for no class: the confidence in whatever was predicted."""
    is_for_classes = has_class_scores(request.score) or request.class_names
    if not roles.scores or is_for_classes or request.positive is not None:
        return False
    [score], prediction = roles.scores.values(), roles.predictions["prediction"]
    return isinstance(prediction, Field) and not holds_lists(source, score, if_empty=False)


def _scored_classes(tally: Tally, roles: Roles, request: Request) -> list[Label]:
    """As the counts spell them. A misspelt one would turn the ranking round, or leave none."""
    named = partial(tally.named, ignore_case=bool(request.ignore_case))
    classes = list(map(named, roles.scores))
    if len(classes) > 1 and not set(classes).issuperset(tally.true_classes):
        raise HitmissError(unscored_class(quoted(roles.truth)))
    if len(classes) == 1 and tally.scored_rows:
        for label in (*classes, *([] if request.negative is None else [named(request.negative)])):
            if label not in list(tally.classes):
                label_type({"the labels": tally.dtype}, [label])  # which refuses 1 for "1"
                raise unknown("class", label, tally.classes)
    return classes


def _ranking(roles: Roles, request: Request, *, is_lone: bool) -> str:
    """What a report says about the order of a pair's examples."""
    if not roles.scores:
        return ""
    (label, score), *others = roles.scores.items()
    if is_lone:
        return (
            f"The highest {quoted(score)} comes first, as the confidence in the prediction. If it "
            "points to one class, name that with --positive."
        )
    if others:
        return "The highest score of the predicted class comes first."
    return f'First comes the highest {quoted(score)} if "{label}" is predicted, or else the lowest.'
