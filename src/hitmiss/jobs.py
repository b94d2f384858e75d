"""One pass over a source: open it, find the columns, count, and name the file if it fails."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hitmiss.engines.limits import OverLimit
from hitmiss.engines.planner import Cells, Method, count_cells
from hitmiss.errors import HitmissError
from hitmiss.fields import ArgMax, Passes, Value, split_unit
from hitmiss.options import DEFAULT_CONFIDENCE, Label, several
from hitmiss.request import DEFAULT_THRESHOLD, Request
from hitmiss.results.evaluation import Evaluation
from hitmiss.sources import counts_files
from hitmiss.sources.failures import culprit, reading
from hitmiss.sources.opening import Access, open_source
from hitmiss.sources.parquet import ParquetFiles
from hitmiss.sources.plan import Plan, conventional, find, find_group
from hitmiss.sources.source import Source
from hitmiss.sources.tables import with_expressions
from hitmiss.sources.workspace import Workspace
from hitmiss.tally.counts import Tally, merge
from hitmiss.tally.storage import Cutoff, HowCounted

if TYPE_CHECKING:
    from hitmiss.results.comparison import Comparison

_COMPARED = ("accuracy", "precision_macro", "recall_macro", "f1_macro")


def count(source: Any, request: Request) -> Tally:
    if request.positive is not None and request.score is None:
        raise HitmissError("Counts are of every class. Give `positive` where they are scored.")
    with Job(source, request) as job:
        pairs = False if request.matrix == "few" else request.matrix
        tally = job.open() or _tally(
            job, job.count(job.method(pairs=pairs)), request.positive, request.negative
        )
    return tally if request.matrix or tally.how.cutoff else tally.by_class()


def evaluate(source: Any, request: Request) -> Evaluation:
    ignore_case, scores = bool(request.ignore_case), None
    matrix = False if request.matrix == "few" else request.matrix
    with Job(source, request) as job:
        if not (tally := job.open()):
            method = job.method(pairs=True if request.confidence else matrix)
            cells = job.count(method)
            tally = _tally(job, cells, request.positive, request.negative)
        if request.needs_score_tables:
            from hitmiss.engines.scores import score_tables

            classes = [tally.named(label, ignore_case=ignore_case) for label in job.plan.scores]

            def attempt(source: Any) -> Any:
                return score_tables(source, job.plan, classes, cells, method, request)

            with job.blaming(attempt):
                scores = attempt(job.source)
    return Evaluation(
        tally,
        request.of_labels,
        request.resampling,
        scores,
        ignore_case=ignore_case,
        with_matrix=bool(matrix),
    )


def compare(source: Any, request: Request) -> Comparison:
    from hitmiss.results.comparison import Comparison

    if request.baseline is None or request.candidate is None:
        raise HitmissError("Name the two prediction columns, with --baseline and --candidate.")
    chosen = () if request.positive is None else ("precision", "recall", "f1")
    request = replace(
        request,
        labels=request.of_labels.labels,
        metrics=[*_COMPARED, *chosen] if request.metrics is None else request.metrics,
        confidence=request.confidence or DEFAULT_CONFIDENCE,
    )
    with Job(source, request) as job:
        if job.open():
            raise HitmissError("A comparison needs both predictions of each row, not saved counts.")
        cells = job.count(job.method(pairs=True)).table
    names = [job.plan.truth.name, *(x.name for x in job.plan.predictions.values())]
    spell = {"inferred": job.source.is_text, "ignore_case": bool(request.ignore_case)}
    groups = [group.name for group in job.plan.by]
    return Comparison(
        cells, groups, names, request.of_labels, request.resampling, spell, tuple(job.source.files)
    )


def _tally(job: Job, cells: Cells, positive: Label | None, negative: Label | None) -> Tally:
    plan, prediction = job.plan, job.plan.predictions["prediction"]
    how = HowCounted(
        by=tuple(group.name for group in plan.by),
        truth=plan.truth.name,
        prediction=prediction.name,
        layout="classes" if "label" in cells.table else "pairs",
        weighted=plan.weight is not None,
        weight=plan.weight and plan.weight.name,
        from_text=job.source.is_text,
    )
    tally = Tally(cells.table, how, tuple(job.source.files))
    if not isinstance(prediction, Passes):
        return tally
    assert positive is not None
    ignore_case = job.method(pairs=None).ignore_case
    yes, no = (
        x if x is None else tally.named(x, ignore_case=ignore_case) for x in (positive, negative)
    )
    assert yes is not None
    return Tally(
        cells.table, how._replace(cutoff=Cutoff(prediction.threshold, yes, no)), tally.inputs
    )


class Job(Workspace):
    """A context manager, which holds scratch files until the caller is done with `source`."""

    def __init__(self, given: Any, request: Request) -> None:
        super().__init__()
        self._given, self._request = given, request
        paths = [x for x in (*several(given), request.truth_from) if isinstance(x, str)]
        self._urls = [path for path in paths if "://" in path]
        self._name = paths[0] if len(paths) == 1 and paths[0] != "-" else ""
        self._access = Access(
            wanted=request.named_columns,
            format=self._request.format,
            table=self._request.table,
            encoding=self._request.encoding,
            nulls=several(self._request.nulls),
            connection=self._request.connection,
            dialect=self._request.dialect,
        )
        self.source: Source
        self.plan: Plan

    def open(self) -> Tally | None:
        """Open the source. If it holds counts and not rows, return them."""
        parts = several(self._given) if isinstance(self._given, list | tuple | Tally) else []
        if any(isinstance(part, Tally) for part in parts):
            if not all(isinstance(part, Tally) for part in parts):
                raise HitmissError(
                    "Counts cannot be mixed with rows or paths. Use hm.count on those."
                )
            return self._counts(merge(parts))
        with reading(self, self._name, self._urls):
            self.source = source = open_source(self, self._given, self._access)
        if isinstance(source, ParquetFiles):
            with reading(self, self._first, self._urls):
                is_counts = counts_files.holds_counts(source)
            with reading(self, "", self._urls):
                if is_counts:
                    return self._counts(counts_files.read_counts(source))
        if (truths := self._request.truth_from) is not None:
            self.source = self._joined(truths)
        if self._access.nulls and not self.source.is_text:
            raise HitmissError(
                "nulls (--null) is for files without types. Here, only null is missing."
            )
        with reading(self, self._first, self._urls):
            self.plan = self._plan()
        return None

    def method(self, *, pairs: bool | None) -> Method:
        return Method(
            self._request.engine,
            pairs,
            self._request.max_distinct,
            bool(self._request.ignore_case),
        )

    def count(self, method: Method) -> Cells:
        with self.blaming(lambda source: count_cells(source, self.plan, method)):
            return count_cells(self.source, self.plan, method)

    def blaming(self, attempt: Callable[[Source], object]) -> AbstractContextManager[None]:
        """On failure, try `attempt` on fewer and fewer files, to name the one that is at fault."""

        def name(error: BaseException) -> str:
            files = self.source.files
            if isinstance(error, OverLimit) or self._request.truth_from is not None:
                return ""
            if len(files) < 2:
                return self._first(error)
            return culprit(files, lambda some: attempt(open_source(self, some, self._access)))

        return reading(self, name, self._urls)

    def _first(self, error: BaseException) -> str:
        return self.source.files[0] if self.source.files else ""

    def _counts(self, tally: Tally) -> Tally:
        wanted = self._request
        for name in ("where", "truth_from", "nulls"):
            if getattr(self._request, name) is not None:
                raise HitmissError(
                    f"These are counts, not rows: `{name}` belongs where they are counted."
                )
        if wanted.scores or (wanted.weight is not None and not tally.how.weighted):
            raise HitmissError(
                "These are counts, not rows: give the weight or score where they are counted."
            )
        asked = (wanted.truth, wanted.predictions.get("prediction"), wanted.weight)
        counted = (tally.how.truth, tally.how.prediction, tally.how.weight)
        for given, saved in zip(asked, counted, strict=True):
            if isinstance(given, str) and saved and given.casefold() != saved.casefold():
                raise HitmissError(f'These are counts of "{saved}", not of "{given}".')
        if self._request.ignore_case:
            tally = tally.lower_cased()
        if wanted.by is None:
            return tally
        return tally.roll_up(
            ["_".join(filter(None, split_unit(str(x)))) for x in several(wanted.by)]
        )

    def _joined(self, truths: Any) -> Source:
        from hitmiss.sources.join import Joined

        with reading(self, truths if isinstance(truths, str) else "", self._urls):
            other = open_source(self, truths, self._access._replace(format=None))
            other.schema  # noqa: B018 (fail here, under this file's name)
        return Joined(self.source, other, several(self._request.on))

    def _plan(self) -> Plan:
        wanted, where = self._request, self._request.where
        columns = {"truth": wanted.truth, **wanted.predictions, "weight": wanted.weight}
        columns |= {f"score {i}": x for i, x in enumerate(wanted.scores.values())}
        original = self.source
        self.source, names, by = with_expressions(original, columns, several(wanted.by), where)
        schema = self.source.schema
        scores = {label: find(names[f"score {i}"], schema) for i, label in enumerate(wanted.scores)}

        truth = find(names.get("truth") or conventional("truth", schema, names.values()), schema)
        predictions: dict[str, Value] = {}
        for role in wanted.predictions:
            if role in names:
                predictions[role] = find(names[role], schema)
            elif wanted.may_cut:
                threshold = (
                    DEFAULT_THRESHOLD if wanted.threshold is None else float(wanted.threshold)
                )
                predictions[role] = Passes(next(iter(scores.values())), threshold)
            elif scores:
                predictions[role] = ArgMax(dict(enumerate(scores.values())))
            else:
                predictions[role] = find(conventional(role, schema, [truth.name]), schema)
        return Plan(
            truth,
            predictions,
            tuple(find_group(name, schema) for name in by),
            find(names["weight"], schema) if "weight" in names else None,
            scores,
            where if isinstance(where, str) and self.source is original else None,
        )
