"""How each metric has moved from a history to the present. The two are independent samples."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl

from hitmiss import gates
from hitmiss.errors import HitmissError, listing
from hitmiss.frames.columns import renamed
from hitmiss.metrics import METRICS
from hitmiss.metrics.outputs import Output, every_output
from hitmiss.metrics.proportions import BOUNDS
from hitmiss.options import check_group_names, key_names
from hitmiss.report import shown
from hitmiss.results.label_tables import NO_PAIRS
from hitmiss.results.matching import places
from hitmiss.results.score_origins import likeness
from hitmiss.results.scored import BINNING_ERRORS, Scored, Tables
from hitmiss.score_options import SAVED_METRICS
from hitmiss.stats.needs import NO_SQUARES, lacks_squares

_VALUES = ("then", "now", "difference", "difference_low", "difference_high")
_NO_CLUSTERS = "It was counted without `cluster`, so its intervals would be too narrow."
_OF_HISTOGRAMS = {x.name for x in every_output(METRICS[name] for name in SAVED_METRICS)}
# An AUC from bins that may be further off than this has a note.
_NOTABLE_ERROR = 0.005


class History(NamedTuple):
    """Its groups are the present's, without those of time."""

    scored: Scored
    name: str
    inputs: Sequence[str]
    notes: Iterable[str]
    is_evaluation: bool


class Change:
    def __init__(self, now: Scored, history: History) -> None:
        check_group_names(now.by, ("metric", *_VALUES))
        self._now, self._then, self.history = now, history.scored, history
        self._from_text = now.counts.how.from_text or self._then.counts.how.from_text
        self._gaps = self._unmatched()
        self._scores = likeness(now, self._then, is_evaluation=history.is_evaluation)

    @property
    def _outputs(self) -> list[Output]:
        return _rates(self._now.options.summary_columns())

    @property
    def _names(self) -> list[str]:
        return [x.name for x in self._outputs] + _score_metrics(self._now)

    @cached_property
    def summary(self) -> pl.DataFrame:
        return self._table(self._names, *(x.summary for x in self._sides))

    @cached_property
    def per_class(self) -> pl.DataFrame:
        rates = _rates(self._now.options.class_columns(strict=False))
        names = [x.name for x in rates] + _score_metrics(self._now)
        return self._table(names, *(x.per_class for x in self._sides))

    def notes(self, judge: gates.Judge, sizes: pl.Series) -> list[str]:
        """`sizes` are those of the present's groups."""
        causes: dict[str, list[str]] = {}
        for name in self._names:
            if why := self._why_absent(name):
                causes.setdefault(f"The change leaves out {{}}: the history {why}", []).append(name)
        for output in (x for x in self._outputs if not self._why_absent(x.name)):
            for side, word in ((self._now, "present"), (self._then, "history")):
                if why := self._why_unbounded(side, output):
                    note = f"The {word} gives no interval for the change in {{}}. {why}"
                    causes.setdefault(note, []).append(output.name)
        found = [note.replace("{}", listing(names), 1) for note, names in causes.items()]
        found += filter(None, [self._scores.note, *self._of_bins()])
        _ = self._sides  # whose bounds may bring notes
        found += [f"In the history: {x}" for x in self._then.notes if x not in self._now.notes]
        earlier = self._sizes_then(self._now.tables.summary, self._now.by)
        earlier = earlier.zip_with(sizes >= judge.min_rows, sizes.clip(judge.min_rows).cast(float))
        small = judge.notes(earlier, " in the history", "_drop gate")
        return [*self.history.notes, *self._gaps, *found, *small]

    def evidence(self, gate: gates.Gate, plain: gates.Gate, now: gates.Evidence) -> gates.Evidence:
        """For a gate on a drop, from what the present has for the `plain` gate on its metric."""
        name, by = plain.metric, list(now.by)
        output = None if self._now.is_of_scores(name) else self._now.options.output_named(name)
        is_measured = output or name in self._now.score_names  # else counts may yet give it
        if why := self._why_absent(name) if is_measured else self._scores.obstacle:
            raise HitmissError(f"Cannot gate on {gate.text}: for {name}, the history {why}")
        if output.metric.is_count if output else not _is_metric(name, self._now):
            raise HitmissError(f"Cannot gate on {gate.text}: {name} is not a rate. Gate on one.")
        try:
            if why := gate.bound and self._why_unbounded(self._then, output):
                raise HitmissError(why)
            then = self._then.holding(plain, self._matched(by), self._now.level())
        except HitmissError as error:
            raise HitmissError(f"In the history: {error}") from None
        earlier = then.summary if gate.label is None else then.per_class
        table = self._differences(now.table, earlier, [name], by)
        higher = output.metric.higher_is_better if output else self._now.is_better_higher(name)
        table = renamed(gate.with_drop(table, higher_is_better=higher), by)
        both = [now.sizes.cast(float), self._sizes_then(now.groups, by)]
        sizes = pl.select(pl.min_horizontal(both[0].alias("now"), both[1].alias("then")))
        return now._replace(table=table, sizes=sizes.to_series())

    def _table(self, names: list[str], now: pl.DataFrame, then: pl.DataFrame) -> pl.DataFrame:
        names = [x for x in names if x in now and x in then and not self._why_absent(x)]
        return renamed(self._differences(now, then, names, self._now.by), self._now.by)

    @cached_property
    def _sides(self) -> tuple[Tables, Tables]:
        return self._with_bounds(self._now), self._with_bounds(self._then)

    def _with_bounds(self, side: Scored) -> Tables:
        """A side's tables of the present's metrics, with every interval that it can give."""
        if side.options.confidence and side.options.metrics == self._now.options.metrics:
            return side.tables
        wanted = [x for x in self._outputs if not self._why_absent(x.name)]
        bounded = [x for x in wanted if not self._why_unbounded(side, x)]
        if bounded == wanted and wanted:
            return side.with_scores(side.of_labels(wanted, side.by, self._now.level()), bounds=True)
        tables = side.of_labels(wanted, side.by, None)
        if bounded:  # the rows are in the same order
            bounds = side.of_labels(bounded, side.by, self._now.level())
            tables = Tables(*(x.with_columns(y) for x, y in zip(tables, bounds, strict=True)))
        return side.with_scores(tables, bounds=True)

    def _why_absent(self, name: str) -> str | None:
        if self._now.is_of_scores(name):
            if self._scores.obstacle or name in self._then.score_names:
                return self._scores.obstacle
            if name in _OF_HISTOGRAMS:
                return "has scores that are not probabilities, or was evaluated without it."
            return "holds its scores in bins, and that needs its rows."
        needs_pairs = self._now.options.output_named(name).metric.needs == "pairs"
        return NO_PAIRS if needs_pairs and self._then.counts.how.layout == "classes" else None

    def _of_bins(self) -> Iterator[str]:
        """A note on each side whose scores are too crowded for their bins."""
        if self._scores.obstacle or not self._now.scores:
            return
        for side, word in ((self._now, "present"), (self._then, "history")):
            errors = (x for x in side.tables.summary if x.name in BINNING_ERRORS.values())
            most = max((x for column in errors for x in column.drop_nulls()), default=0)
            if most > _NOTABLE_ERROR:
                yield (
                    f"The {word}'s roc_auc is from bins, and may be off by up to {most:.3f}. The "
                    "change's interval allows for that, but the difference does not."
                )

    def _why_unbounded(self, side: Scored, output: Output | None) -> str | None:
        """None stands for a metric of scores."""
        how = side.counts.how
        if lacks_squares(how):
            return NO_SQUARES
        if self._now.counts.how.cluster and not how.cluster:
            return _NO_CLUSTERS
        if (
            output
            and how.layout == "classes"
            and not (output.is_proportion or output.is_of_one_class)
        ):
            return f"That {NO_PAIRS}"
        return None

    def _matched(self, by: Sequence[str]) -> list[str]:
        return self._then.by if by else []

    def _keys(self, now: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
        """Those of the present's groups that the history has too."""
        own = [x.casefold() for x in by]
        at = [by.index(x) if x in by else own.index(x.casefold()) for x in self._matched(by)]
        return pl.DataFrame(height=len(now)).with_columns(now.to_series(i) for i in at)

    def _places(self, now: pl.DataFrame, then: pl.DataFrame, by: Sequence[str]) -> pl.Series:
        """The history's row for each of the present's."""
        names, label = self._matched(by), ["label"] * ("label" in now.columns[len(by) :])
        ours = self._keys(now, by).with_columns(now[x].alias(" ") for x in label)
        theirs = then.select(*key_names(len(names)), *label)
        return places(ours, theirs, [*names, *label], from_text=self._from_text or bool(label))

    def _sizes_then(self, groups: pl.DataFrame, by: Sequence[str]) -> pl.Series:
        side, matched = self._then, self._matched(by)
        then = side.tables.summary if matched == side.by else side.of_labels([], [], None).summary
        sizes = gates.sizes_of(then, side.counts, matched).cast(float)
        return sizes.gather(self._places(groups, then, by)).fill_null(0)

    def _differences(
        self, now: pl.DataFrame, then: pl.DataFrame, names: Sequence[str], by: Sequence[str]
    ) -> pl.DataFrame:
        """A row for each of `now` and each metric.

        The interval adds each side's distances to its own bounds in quadrature, as Newcombe's does.
        """
        at, keys = self._places(now, then, by), key_names(len(by))
        then = then.select(pl.all().gather(at))
        where = pl.DataFrame(height=len(now)).with_columns(**dict(zip(keys, now, strict=False)))
        where = where.with_columns(now[x] for x in {"label"} & set(now.columns[len(by) :]))
        parts = []
        for name in names or [""]:
            (new, under, over), (old, below, above) = _reach(now, name), _reach(then, name)
            low, high = (under**2 + above**2).sqrt(), (over**2 + below**2).sqrt()
            values = (old, new, new - old, new - old - low, new - old + high)
            columns = {k: x.fill_nan(None) for k, x in zip(_VALUES, values, strict=True)}
            parts.append(where.with_columns(metric=pl.lit(name), **columns).with_row_index("place"))
        table = pl.concat(parts).sort("place", maintain_order=True).drop("place")
        return table if names else table.clear()

    def _unmatched(self) -> list[str]:
        """Notes on the groups, and the true classes, that only one side has."""
        names = self._then.by
        now, then = (x.tables.summary.filter(pl.col("rows") > 0) for x in (self._now, self._then))
        groups = self._keys(now, self._now.by).unique(maintain_order=True), then[:, : len(names)]
        ours, theirs = (x.decided.true_classes.to_frame() for x in (self._now, self._then))
        new = self._lacking(ours, theirs, ["label"], from_text=True)
        if len(new) == len(ours) > 1 and len(theirs) > 1:
            raise HitmissError(
                f"The history has none of the present's classes ({listing(new)}). If it has other "
                "names for them, say which is which with `relabel`."
            )
        gone = self._lacking(theirs, ours, ["label"], from_text=True)
        found = {
            "These classes are new, so an average is over other classes than before": new,
            "These classes are true only in the history, so no _drop gate can see them fall": gone,
        }
        if names and len(now):
            new, gone = (
                self._lacking(*x, names, from_text=self._from_text) for x in (groups, groups[::-1])
            )
            found["These groups have no history, so their change is null"] = new
            found["These groups are only in the history, so no gate judges them"] = gone
        return [f"{note}: {listing(some)}." for note, some in found.items() if some]

    @staticmethod
    def _lacking(
        rows: pl.DataFrame, among: pl.DataFrame, names: Sequence[str], *, from_text: bool
    ) -> list[str]:
        lacking = rows.filter(places(rows, among, names, from_text=from_text).is_null())
        return ["/".join(map(shown.name, row)) for row in lacking.rows()]


def _rates(outputs: list[Output]) -> list[Output]:
    """A count is left out, since it grows with the rows."""
    return [x for x in outputs if not (x.bound or x.metric.is_count)]


def _score_metrics(side: Scored) -> list[str]:
    return [x for x in dict.fromkeys(side.score_names) if _is_metric(x, side)]


def _is_metric(column: str, side: Scored) -> bool:
    """Of a table of scores, as opposed to a key, a bound or an error."""
    others = (*side.counts.how.keys, "label", *BINNING_ERRORS.values())
    return column not in others and column.rpartition("_")[2] not in (*BOUNDS, "se")


def _reach(table: pl.DataFrame, name: str) -> tuple[pl.Series, pl.Series, pl.Series]:
    """A metric, and how far its interval reaches below and above it."""
    unknown = pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
    value, low, high = (
        table.get_column(x, default=unknown).cast(float)
        for x in (name, f"{name}_low", f"{name}_high")
    )
    return value, value - low, high - value
