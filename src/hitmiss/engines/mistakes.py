"""Fetching a source's example mistakes, once its counts have told what each raw label means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from hitmiss.engines.polars import as_polars
from hitmiss.engines.sql import as_read, with_rounded_thresholds
from hitmiss.fields import ArgMax, Field, Passes, Roles, Scan, Value, quoted
from hitmiss.frames.columns import Selection, column
from hitmiss.frames.counting import Labelled, labelled
from hitmiss.frames.examples import (
    IS_MISTAKE,
    Found,
    confidence,
    examples,
    in_one_read,
    in_two_reads,
)
from hitmiss.frames.labels import as_label, is_text, literal
from hitmiss.frames.predictions import score_roles
from hitmiss.frames.scales import position
from hitmiss.frames.score_columns import as_score
from hitmiss.options import Label
from hitmiss.sources.naming import Schema, type_of
from hitmiss.sources.source import Source, restored
from hitmiss.sql.dialects import Dialect
from hitmiss.sql.mistake_queries import Confidence, candidates, check_names
from hitmiss.sql.query import Query
from hitmiss.tally import spelling
from hitmiss.tally.counts import Tally

_LABELS = ("truth", "prediction")
_truth, _prediction = map(pl.col, _LABELS)


class Search(NamedTuple):
    """Polars streams the rows that it holds. An SQL engine sends a few of each raw pair instead.

    `classes` are those of the scores, as the tally spells them. A score for no class has none.
    """

    source: Source
    scan: Scan
    roles: Roles
    classes: Sequence[Label]
    n: int
    tally: Tally
    spellings: spelling.Spellings

    def in_polars(self, names: Sequence[str], *, can_skip: bool) -> Found:
        """Each example's group and pair, and the columns of its row that have these `names`."""
        frame, roles = self.source.frame(self.scan), self.roles
        scores = score_roles(roles.scores)
        values: dict[str, Value] = {**roles.cell, **scores}
        values |= {"weight": roles.weight} if roles.weight else {}

        wrong = self.tally.decided().cells.filter(IS_MISTAKE)
        most = int(wrong["rows"].clip(upper_bound=self.n).sum())

        def choose(row: pl.Expr | None) -> pl.DataFrame:
            own = {role: as_polars(x, frame.collect_schema()) for role, x in values.items()}
            rows = self._labelled(frame.select(**own, **{} if row is None else {"row": row}))
            schema = rows.rows.collect_schema()
            if each := [as_score(pl.col(x), schema[x], "") for x in scores]:
                sureness = confidence(each, self._decided_classes(), _prediction, rows.dtype)
                rows = rows._replace(rows=rows.rows.with_columns(confidence=sureness))
            return examples(rows, self.n, most=most)

        whole = frame.select(map(column, names))
        if can_skip:
            return in_two_reads(choose, whole)
        return in_one_read(choose, whole.collect_schema())

    def in_sql(self, names: Sequence[str]) -> Found:
        """The same, by one query."""
        check_names(names)
        table, types = self.source.table(self.scan), self.source.types(self.scan)
        query = Query(table.dialect, table.source, with_rounded_thresholds(self.roles, types))
        may_be_wrong = self._may_be_wrong(table.dialect, types)
        found = table.run(candidates(query, may_be_wrong, self._raw_confidence(), self.n))
        cell = {role: pl.col(f"hitmiss_{role}") for role in self.roles.cell}
        ranked = {"confidence": -pl.col("hitmiss_doubt").cast(pl.Float64)}
        ranked = ranked if "hitmiss_doubt" in found else {}
        raw = found.lazy().select(**cell, **ranked)
        chosen = examples(self._labelled(as_read(raw, self.roles, types)), self.n)
        rows = found.select(map(column, names))[chosen["row"]]
        return chosen, restored(rows.lazy(), {x: types.get(x) for x in names}).collect()

    def _labelled(self, raw: pl.LazyFrame) -> Labelled:
        """With the groups and classes of the counts in place of raw values."""
        rows, predicted = raw.with_columns(spelling.apply(self.spellings)), self._predicted
        if isinstance(predicted, ArgMax):
            places = range(len(self.classes))
            rows = rows.with_columns(_prediction.replace_strict(places, self.classes, default=None))
        elif isinstance(predicted, Passes):
            rows = rows.with_columns(self._decided(rows.collect_schema()["truth"]))
        names = {role: quoted(self.roles.cell[role]) for role in _LABELS}
        selection = Selection.of(rows, schema := rows.collect_schema(), self.roles.keys)
        return labelled(selection, names, self.roles.weight_name if "weight" in schema else None)

    @property
    def _predicted(self) -> Value:
        return self.roles.predictions["prediction"]

    def _decided_classes(self) -> Sequence[Label]:
        return self._sides()[:1] if self.tally.how.cutoff else self.classes

    def _sides(self) -> list[Any]:
        """The classes above and below the threshold, as `Tally.decided` names them."""
        cutoff = self.tally.how.cutoff
        assert cutoff
        decided, yes = self.tally.decided(), cutoff.positive
        yes = str(yes) if is_text(decided.dtype) else yes
        others = (x for x in decided.classes if x != yes)
        return [yes, next(others, None) if cutoff.negative is None else cutoff.negative]

    def _decided(self, truth_type: pl.DataType) -> list[pl.Expr]:
        cutoff, dtype = self.tally.how.cutoff, self.tally.decided().dtype
        yes, no = (literal(x, dtype) for x in self._sides())
        truth = as_label(_truth, truth_type, self.tally.dtype)
        if cutoff and cutoff.negative is None:
            is_positive = position(truth, self.tally.dtype, self.classes).is_not_null()
            truth = pl.when(is_positive).then(yes).when(truth.is_not_null()).then(no)
        prediction = pl.when(_prediction).then(yes).when(~_prediction).then(no)
        return [truth.cast(dtype).alias("truth"), prediction.alias("prediction")]

    def _raw_values(self, role: str) -> list[tuple[Any, Any]]:
        """Each value of a column of labels that SQL can spell, and its class."""
        raw, read = self.spellings.get(role) or (self.tally.cells[role].unique(),) * 2
        can_spell = (raw.is_finite() if raw.dtype.is_float() else raw.is_not_null()).fill_null(
            False
        )
        return list(zip(raw.filter(can_spell), read.filter(can_spell), strict=True))

    def _raw_confidence(self) -> Confidence:
        scores = list(self.roles.scores.values())
        if not self.classes:
            return Confidence(lone=next(iter(scores), None))
        against = scores[0] if len(scores) == 1 else None
        if isinstance(self._predicted, Passes):
            return Confidence({True: scores[0]}, against)
        if isinstance(self._predicted, ArgMax):
            return Confidence(dict(enumerate(scores)))
        # An abstention, however it is spelled, has no score.
        of_class: dict[Any, Field | None] = {
            None: None,
            **dict(zip(self.classes, scores, strict=True)),
        }
        raw = self._raw_values("prediction")
        return Confidence({x: of_class[label] for x, label in raw if label in of_class}, against)

    def _may_be_wrong(self, d: Dialect, types: Schema) -> str:
        """A cheap condition that leaves out most right answers, and never a wrong one."""
        truth, prediction = "hitmiss_truth", "hitmiss_prediction"
        if isinstance(self._predicted, Field):
            raw_types = {self.spellings[x][0].dtype for x in _LABELS if x in self.spellings}
            if len(raw_types) > 1:  # where "1" and 1 may have different new names
                return "TRUE"
            one, other = (type_of(x, types) for x in (self.roles.truth, self._predicted))
            if one is None or one != other:
                truth, prediction = d("text", truth), d("text", prediction)
            return f"hitmiss_prediction IS NULL OR {truth} <> {prediction}"
        spelled = {label: x for x, label in self._raw_values("truth")}
        meant: dict[Label, Any] = dict(enumerate(self.classes))
        if cutoff := self.tally.how.cutoff:
            meant = {True: cutoff.positive, False: self._sides()[1]}
        cases = " ".join(
            f"WHEN {d.literal(x)} THEN {truth} <> {d.literal(spelled[label])}"
            for x, label in meant.items()
            if label is not None and label in spelled
        )
        return f"CASE {prediction} {cases} ELSE TRUE END" if cases else "TRUE"
