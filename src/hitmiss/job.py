"""One pass over a source: open it, find the columns, count, and name the file if it fails."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypedDict

import polars as pl

from hitmiss.engines.limits import MAX_DISTINCT, OverLimit
from hitmiss.engines.planner import Cells, Engine, Method, count_cells
from hitmiss.errors import HitmissError, unknown
from hitmiss.fields import ArgMax, Passes, Value, split_unit
from hitmiss.frames.columns import By, IntoColumn
from hitmiss.options import Label, one_of, several
from hitmiss.sources import counts_files
from hitmiss.sources.failures import culprit, reading
from hitmiss.sources.opening import Access, open_source
from hitmiss.sources.parquet import ParquetFiles
from hitmiss.sources.paths import Format
from hitmiss.sources.plan import Plan, conventional, find, find_group
from hitmiss.sources.source import Source
from hitmiss.sources.tables import with_expressions
from hitmiss.sources.workspace import Workspace
from hitmiss.tally.counts import Tally, merge


class Reading(TypedDict, total=False):
    """How to read a source. docs/sources.md explains each."""

    engine: Engine
    where: str | pl.Expr | None
    format: Format | None
    table: str | None
    encoding: str | None
    nulls: Sequence[str] | None
    ignore_case: bool
    truth_from: Any
    on: str | Sequence[str] | None
    connection: Any
    dialect: str | None
    max_distinct: int


class Wanted(NamedTuple):
    """The caller's columns. With no prediction, `threshold` or `scores` makes one."""

    truth: IntoColumn | None
    predictions: Mapping[str, IntoColumn | None]
    by: By = None
    weight: IntoColumn | None = None
    scores: Mapping[Label, IntoColumn] = {}
    threshold: float | None = None

    @property
    def names(self) -> list[str]:
        given = (self.truth, *self.predictions.values(), self.weight, *self.scores.values())
        groups = (split_unit(x)[0] for x in several(self.by) if isinstance(x, str))
        return [*(x for x in given if isinstance(x, str)), *groups]


class Job(Workspace):
    """A context manager, which holds scratch files until the caller is done with `source`."""

    def __init__(self, given: Any, wanted: Wanted, options: Reading) -> None:
        for name in options:
            if name not in Reading.__annotations__:
                raise unknown("option", name, Reading.__annotations__)
        one_of("engine", options.get("engine", "auto"), ("auto", "polars", "duckdb"))
        super().__init__()
        self._given, self._wanted, self._options = given, wanted, options
        paths = [x for x in (*several(given), options.get("truth_from")) if isinstance(x, str)]
        self._urls = [path for path in paths if "://" in path]
        self._name = paths[0] if len(paths) == 1 and paths[0] != "-" else ""
        self._access = Access(
            wanted=[*wanted.names, *several(options.get("on"))],
            format=options.get("format"),
            table=options.get("table"),
            encoding=options.get("encoding"),
            nulls=several(options.get("nulls")),
            connection=options.get("connection"),
            dialect=options.get("dialect"),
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
        if (truths := self._options.get("truth_from")) is not None:
            self.source = self._joined(truths)
        elif self._options.get("on"):
            raise HitmissError("--on joins a second table. Name it with --truth-from.")
        if self._access.nulls and not self.source.is_text:
            raise HitmissError(
                "nulls (--null) is for files without types. Here, only null is missing."
            )
        with reading(self, self._first, self._urls):
            self.plan = self._plan()
        return None

    def method(self, *, pairs: bool | None) -> Method:
        return Method(
            self._options.get("engine", "auto"),
            pairs,
            self._options.get("max_distinct", MAX_DISTINCT),
            self._options.get("ignore_case", False),
        )

    def count(self, method: Method) -> Cells:
        with self.blaming(lambda source: count_cells(source, self.plan, method)):
            return count_cells(self.source, self.plan, method)

    def blaming(self, attempt: Callable[[Source], object]) -> AbstractContextManager[None]:
        """On failure, try `attempt` on fewer and fewer files, to name the one that is at fault."""

        def name(error: BaseException) -> str:
            files = self.source.files
            if isinstance(error, OverLimit) or self._options.get("truth_from") is not None:
                return ""
            if len(files) < 2:
                return self._first(error)
            return culprit(files, lambda some: attempt(open_source(self, some, self._access)))

        return reading(self, name, self._urls)

    def _first(self, error: BaseException) -> str:
        return self.source.files[0] if self.source.files else ""

    def _counts(self, tally: Tally) -> Tally:
        wanted = self._wanted
        for name in ("where", "truth_from", "nulls"):
            if self._options.get(name) is not None:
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
        if self._options.get("ignore_case"):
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
        return Joined(self.source, other, several(self._options.get("on")))

    def _plan(self) -> Plan:
        wanted, where = self._wanted, self._options.get("where")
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
            elif wanted.threshold is not None:
                predictions[role] = Passes(next(iter(scores.values())), wanted.threshold)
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
