"""Counts that can be added, rolled up, saved and scored later."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from hitmiss.errors import HitmissError, unknown
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import Selection, renamed
from hitmiss.frames.counting import fold
from hitmiss.options import Label, check_group_names
from hitmiss.tally import histograms, shards, spelling
from hitmiss.tally.cells import either, scored_cells, unlabelled_cleared, with_types
from hitmiss.tally.choice import collected, suits_arrays
from hitmiss.tally.renames import Respelling
from hitmiss.tally.storage import SCORES, Cutoff, HowCounted, as_parquet
from hitmiss.writing import write_whole

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from hitmiss.tally.arrays import ClassArrays, Codes
    from hitmiss.tally.clusters import Clusters


@dataclass(frozen=True, eq=False, repr=False)
class Tally:
    """The counts behind every score. Get one from `hm.count`, and score it with `hm.evaluate`.

    >>> days = [pl.DataFrame({"y": [0, 1], "p": [0, 1]}), pl.DataFrame({"y": [1], "p": [0]})]
    >>> total = sum(hm.count(day, "y", "p") for day in days)
    >>> total.table.rows()
    [(0, 0, 1), (1, 0, 1), (1, 1, 1)]
    """

    cells: pl.DataFrame
    how: HowCounted
    inputs: tuple[str, ...] = ()
    # They point to rows of `cells`, so only the methods below may reorder or drop those.
    clusters: Clusters | None = None
    codes: Codes | None = None
    # The table of `tally.histograms`, if `how` has scores. If it had, `lost_scores` says why not.
    histograms: pl.DataFrame | None = None
    lost_scores: str | None = None
    _arrays: dict[tuple[Label, ...], ClassArrays] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.codes and self.codes.cells is not self.cells:
            object.__setattr__(self, "codes", None)

    def __repr__(self) -> str:
        return f"Tally of {self.cells['rows'].sum():,} rows\n{self.table}"

    def __add__(self, other: Tally) -> Tally:
        if not isinstance(other, Tally):
            return NotImplemented
        return merge([self, other])._with_groups_once()

    def __radd__(self, other: int) -> Tally:
        return self if other == 0 else NotImplemented

    @property
    def table(self) -> pl.DataFrame:
        """The counts as they are saved, but for any histograms of scores."""
        how = self.how
        if self.clusters:
            table = self.clusters.table(self.cells[how.cell])
        else:
            table = self.cells.sort(how.cell, nulls_last=True)
        own = {k: saved for k, saved in how.saved_names.items() if k not in (*how.keys, SCORES)}
        return renamed(
            table.select(*how.keys, *(pl.col(x).alias(saved) for x, saved in own.items())), how.by
        )

    @property
    def dtype(self) -> pl.DataType:
        return self.cells[self.how.labels[0]].dtype

    @property
    def classes(self) -> pl.Series:
        """The classes of the scored rows, in order."""
        if self.codes:
            return self.arrays().classes().alias("truth")
        return rules.classes_in(scored_cells(self.cells), self.how.labels)

    @property
    def true_classes(self) -> pl.Series:
        return rules.classes_in(self.cells.filter(pl.col("rows") > 0), self.how.labels[:1])

    @property
    def scored_class(self) -> Label | None:
        """The class that the one saved score points to, unless only others have rows."""
        if not (scored := self.how.scores) or scored.per_class:
            return None
        classes = self.classes.to_list()
        return (
            scored.classes[0] if self.named(scored.classes[0]) in classes or not classes else None
        )

    @property
    def scored_rows(self) -> int:
        return int(self.cells.drop_nulls(self.how.labels[0])["rows"].sum())

    @property
    def scored_clusters(self) -> int:
        """How many clusters have a scored row, in any group."""
        return self.clusters.count(self.cells) if self.clusters else 0

    def check_unchanged(self, rows: int) -> None:
        """`rows` is how many a second read of the source has scored."""
        if rows != self.scored_rows:
            raise HitmissError("The source changed between one reading and the next. Run again.")

    def arrays(self, named: Sequence[Label] = ()) -> ClassArrays:
        """The classes of each group, and the `named` ones, worked out once. Do not change them."""
        if (named := tuple(named)) not in self._arrays:
            from hitmiss.tally.arrays import ClassArrays

            self._arrays[named] = ClassArrays(self.cells, self.how, named, self.codes)
        return self._arrays[named]

    def units(self) -> csr_array:
        """With clusters: a row for each cluster of each group, and a column for each of `cells`.

        It holds the scored rows, or their weights, as floats. Rows are in the order of group and
        cluster, and none is empty, though it may weigh 0. No entry occurs twice.
        """
        assert self.clusters
        return self.clusters.units(self.cells, self.how.keys)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Parquet file, whole or not at all. `hm.evaluate` reads one or many back."""
        if self.how.cutoff and self.how.layout == "paired":
            raise HitmissError("A comparison of scores alone has no counts to save.")
        table = self.table
        if (scores := self._with_groups_once().histograms) is not None:
            table = histograms.beside(table, scores, self.how)
        write_whole(path, as_parquet(table, self.how), self.inputs)

    def in_order(self) -> Tally:
        """With the cells sorted, as those of clusters always are."""
        if self.clusters:
            return self
        return replace(self, cells=self.cells.sort(self.how.cell, nulls_last=True))

    def roll_up(self, by: Sequence[str] = ()) -> Tally:
        """The same counts with fewer group columns."""
        for name in by:
            if name not in self.how.by:
                raise unknown("counted group", name, self.how.by or ["(none were counted)"])
        if tuple(by) == self.how.by:
            return self
        check_group_names(by, ())
        return self.regrouped({name: pl.col(self.how.keys[self.how.by.index(name)]) for name in by})

    def regrouped(self, groups: Mapping[str, pl.Expr]) -> Tally:
        """The same counts in these groups, which are made of the present keys."""
        how = self.how._replace(by=tuple(groups))
        keys = [x.alias(key) for x, key in zip(groups.values(), how.keys, strict=True)]
        rekeyed = self._changed(lambda table: table.select(*keys, pl.exclude(self.how.keys)))
        return replace(rekeyed, how=how).summed()

    def among(self, groups: pl.DataFrame) -> Tally:
        """The counts of these groups, which have the standard names."""

        def kept(table: pl.DataFrame) -> pl.DataFrame:
            return table.join(
                groups, groups.columns, "semi", nulls_equal=True, maintain_order="left"
            )

        if not self.clusters:
            return self._changed(kept)
        from hitmiss.tally.clusters import split

        cells, clusters = split(kept(self.clusters.table(self.cells[self.how.cell])), self.how.cell)
        return replace(self._changed(kept), cells=cells, clusters=clusters).summed()

    def _changed(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Tally:
        """With a `change` to both tables that have the groups' keys."""
        scores = None if self.histograms is None else change(self.histograms)
        return replace(self, cells=change(self.cells), histograms=scores)

    def _with_groups_once(self) -> Tally:
        """Histograms are added up only when they must be, since scoring them does so anyway."""
        if (table := self.histograms) is None or len(table) < 2:
            return self
        if self.how.keys and table.n_unique(self.how.keys) == len(table):
            return self
        from hitmiss.tally.histogram_arrays import HistogramArrays

        return replace(self, histograms=HistogramArrays(table, self.how).table())

    def without_scores(self, why: str | None = None) -> Tally:
        return replace(self, how=self.how._replace(scores=None), histograms=None, lost_scores=why)

    def named(self, label: Label, *, ignore_case: bool = False) -> Label:
        """A class that the caller named, spelled as these counts spell it."""
        text = self.how.from_text
        return spelling.resolve(label, self.dtype, inferred=text, ignore_case=ignore_case)

    def cut_at(
        self, threshold: float, positive: Any, negative: Label | None, *, ignore_case: bool
    ) -> Tally:
        """These counts, whose predictions say whether a score passed, with what that stands for."""
        no = None if negative is None else self.named(negative, ignore_case=ignore_case)
        cutoff = Cutoff(threshold, self.named(positive, ignore_case=ignore_case), no)
        return replace(self, how=self.how._replace(cutoff=cutoff))

    def as_type(self, dtype: pl.DataType) -> Tally:
        cells = with_types(self.cells, dict.fromkeys(self.how.labels, dtype))
        return self if cells is self.cells else replace(self, cells=cells)

    def without_squares(self) -> Tally:
        how = self.how._replace(has_squares=False)
        clusters = self.clusters and self.clusters.with_amounts(how.amounts)
        scores = None if self.histograms is None else self.histograms[[*how.keys, *how.score_lists]]
        cells = self.cells.drop(self.how.squares)
        return replace(self, cells=cells, how=how, clusters=clusters, histograms=scores)

    def lower_cased(self) -> Tally:
        if self.how.layout == "classes":
            raise HitmissError("Ignoring case needs counts of pairs. Count again with the matrix.")
        spellings = spelling.lower_case(self.cells, self.how.labels, {})
        cutoff = self.how.cutoff and Cutoff(
            *(x.lower() if isinstance(x, str) else x for x in self.how.cutoff)  # type: ignore[arg-type]
        )
        own = self._with_scores_renamed(spellings, lambda x: x.lower() if isinstance(x, str) else x)
        cells = self.cells.with_columns(spelling.apply(spellings))
        return own._summed(cells, own.how._replace(cutoff=cutoff))

    def _with_scores_renamed(
        self, spellings: spelling.Spellings, new_name: Callable[[Label], Label | None]
    ) -> Tally:
        if not ((scored := self.how.scores) and (pair := spellings.get(self.how.labels[0]))):
            return self
        if classes := histograms.renamed_classes(self.how, self.true_classes, *pair, new_name):
            return replace(self, how=self.how._replace(scores=scored._replace(classes=classes)))
        return self.without_scores(
            "a class that has a score was merged with another, or a class was made missing, after "
            "the rows were counted"
        )

    def relabelled(self, respelling: Respelling) -> Tally:
        how = self.how
        spellings = respelling.of(self.cells, dict.fromkeys(how.labels, f'"{how.truth}"'))
        raw, read = spellings[how.labels[0]]
        if how.layout == "classes" and read.drop_nulls().n_unique() < raw.count():
            raise HitmissError(
                "Merging classes, or making one missing, needs counts of pairs. Count again with "
                "the matrix, or with `relabel`."
            )
        if cutoff := how.cutoff:
            yes, no = (None if x is None else respelling.new_name(x) for x in cutoff[1:])
            if yes is None or yes == no:
                raise HitmissError(
                    f'These counts predict "{cutoff.positive}" above a threshold, so `relabel` '
                    "must keep that class, and keep it apart from the negative one."
                )
            how = how._replace(cutoff=Cutoff(cutoff.threshold, yes, no))
        from_text = how.from_text or spelling.were_typed(spellings, how.labels)
        cells = unlabelled_cleared(self.cells.with_columns(spelling.apply(spellings)), how)
        own = self._with_scores_renamed(spellings, respelling.new_name)
        return own._summed(cells, how._replace(from_text=from_text, scores=own.how.scores))

    def decided(self) -> Tally:
        """Counts at a threshold, with classes for predictions.

        Below the threshold is the only other class in the truth. If there is not exactly one,
        everything else becomes the class "not <positive>".
        """
        if not (cutoff := self.how.cutoff) or self.how.layout == "paired":
            return self
        positive, truth = self.named(cutoff.positive), pl.col("truth")
        negative = None if cutoff.negative is None else self.named(cutoff.negative)
        named = [label for label in (positive, negative) if label is not None]
        dtype = rules.label_type({f'"{self.how.truth}"': self.dtype}, named)
        others = [x for x in self.cells["truth"].drop_nulls().unique() if x != positive]
        if negative is None and len(others) == 1:
            negative = others[0]
        elif negative is None and not others and positive in (0, 1):
            negative = not positive
        elif negative is None:
            is_positive = truth.cast(dtype) == rules.literal(positive, dtype)
            positive, negative, dtype = str(positive), f"not {positive}", pl.String()
            truth = either(is_positive, positive, negative, dtype)
        prediction = either(pl.col("prediction"), positive, negative, dtype)
        cells = self.cells.with_columns(truth=truth.cast(dtype), prediction=prediction)
        return self._summed(cells, self.how._replace(cutoff=None))

    def by_class(self) -> Tally:
        """The same counts in the layout with a row per class, which has no clusters."""
        if self.how.layout == "classes":
            return self
        if self.how.layout == "paired":
            raise HitmissError("Counts of two predictions keep their pairs. Leave out --no-matrix.")
        pairs = self.decided()
        if pairs.codes or () in pairs._arrays or suits_arrays(pairs.cells, pairs.how):
            cells = pairs.arrays().frame()
        else:
            classes = fold(pairs.cells.lazy(), self.how.keys, self.how.weights)
            cells = collected(classes, len(pairs.cells))
        how = pairs.how._replace(layout="classes", cluster=None)
        return replace(self, cells=cells, how=how, clusters=None)

    def summed(self) -> Tally:
        """These counts, with each cell once."""
        if not self.clusters:
            return replace(self, cells=self.cells.group_by(self.how.cell).sum())
        cells, clusters = self.clusters.with_cells_summed(self.cells, self.how.cell)
        return replace(self, cells=cells, clusters=clusters)

    def _summed(self, cells: pl.DataFrame, how: HowCounted) -> Tally:
        """`cells` has a row for each of the present ones, in their order."""
        return replace(self, cells=cells, how=how).summed()


def stored(table: pl.DataFrame, how: HowCounted, inputs: Sequence[str]) -> Tally:
    """Counts as read from files. A cell may occur more than once until they are merged."""
    cells = how.checked(table)
    cells = Selection.of(cells.lazy(), cells.schema, how.keys).rows.collect()
    scores = histograms.taken_from(cells, how) if how.scores else None
    tally = Tally(cells.drop([SCORES] * bool(how.scores)), how, tuple(inputs), histograms=scores)
    if not how.cluster:
        return tally
    from hitmiss.tally.clusters import split

    cells, clusters = split(tally.cells, how.cell)
    clusters.check_known(cells, how.cluster)
    return replace(tally, cells=cells, clusters=clusters)


def merge(tallies: Iterable[Tally]) -> Tally:
    """Add counts up. The result is what one pass over all their rows would give."""
    parts = list(tallies)
    first = parts[0]
    # Counts of version 1 go with either kind of weights, but cannot reconcile the two.
    of_a_kind = next((part for part in parts if part.how.weight_kind), first)
    for part in parts[1:]:
        shards.check_compatible(first, part)
        shards.check_compatible(of_a_kind, part)
    if lost := shards.why_scores_differ(parts):
        parts = [part.without_scores() for part in parts]
    if not all(part.how.has_squares for part in parts):
        parts = [part.without_squares() if part.how.has_squares else part for part in parts]
    parts = _without_gaps([part.roll_up(first.how.by) for part in parts])
    if any(part.how.layout == "classes" for part in parts):
        parts = [part.by_class() for part in parts]
    from_text = any(part.how.from_text for part in parts)
    how = parts[0].how._replace(from_text=from_text, weight_kind=of_a_kind.how.weight_kind)
    how = how._replace(undecided=any(part.how.undecided for part in parts))
    if how.scores and not all(part.how.scores and part.how.scores.are_whole for part in parts):
        how = how._replace(scores=how.scores._replace(are_whole=False))
    names = dict(zip(how.keys, how.by, strict=True)) | dict.fromkeys(how.labels, how.truth)
    types = {}
    for key, name in names.items():
        together = how.labels if key in how.labels else [key]
        types[key] = shards.common_type(parts, together, name, labels=key in how.labels)
    cells = pl.concat(
        with_types(part.cells, types).select(parts[0].cells.columns) for part in parts
    )
    of_keys = {key: types[key] for key in how.keys}
    scores = [with_types(x.histograms, of_keys) for x in parts if x.histograms is not None]
    total = Tally(cells, how, histograms=pl.concat(scores) if scores else None, lost_scores=lost)
    if from_text and (unified := shards.unified_groups(cells, how.keys)):
        total = total._changed(lambda table: table.with_columns(unified))
    inputs = dict.fromkeys(name for part in parts for name in part.inputs)
    clusters = _all_clusters(parts, from_text=from_text)
    if clusters and from_text:
        clusters.check_known(total.cells, str(how.cluster))
    return replace(total, inputs=tuple(inputs), clusters=clusters).summed()


def _without_gaps(parts: list[Tally]) -> list[Tally]:
    """A shard with no label but NA took it for a word. Beside shards of numbers it is missing."""

    def classes(part: Tally) -> pl.Series:
        return pl.concat(part.cells[x].drop_nulls().cast(pl.String) for x in part.how.labels)

    def cleared(part: Tally) -> Tally:
        cells = part.cells.with_columns(**dict.fromkeys(part.how.labels, pl.lit(None, pl.String)))
        scores = None if part.histograms is None else part.histograms.clear()
        return replace(part, cells=unlabelled_cleared(cells, part.how), histograms=scores)

    texts = (x for x in parts if x.how.from_text and x.dtype == pl.String and len(parts) > 1)
    bare = [x for x in texts if classes(x).is_in(spelling.GAPS).all()]
    if not (bare and spelling.are_numbers(pl.concat(map(classes, parts)))):
        return parts
    return [cleared(part) if part in bare else part for part in parts]


def _all_clusters(parts: list[Tally], *, from_text: bool) -> Clusters | None:
    """Those of these counts, once their cells are stacked."""
    first, *others = found = [part.clusters for part in parts]
    if not (first and others):
        return first
    from hitmiss.tally.clusters import stacked

    clusters = [x for x in found if x]
    ids = [replace(p, cells=x.ids.to_frame("id")) for p, x in zip(parts, clusters, strict=True)]
    dtype = shards.common_type(ids, ["id"], str(parts[0].how.cluster), labels=False)
    return stacked(clusters, [len(part.cells) for part in parts], dtype, from_text=from_text)
