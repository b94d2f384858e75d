"""How counts were made, and how that is stored beside them in a Parquet file."""

from __future__ import annotations

import io
import json
import math
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args

import polars as pl

from hitmiss.errors import HitmissError, listing
from hitmiss.frames.counting import OUTCOMES, SQUARES, Weights, weight_columns
from hitmiss.frames.labels import label_type
from hitmiss.options import Label, WeightKind, key_names

FORMAT_VERSION = 2
METADATA_KEY = "hitmiss"
_LABELS = {
    "pairs": ("truth", "prediction"),
    "classes": ("label",),
    "paired": ("truth", "baseline", "candidate"),
}
_SINCE_VERSION_2 = ("baseline", "weight_kind", "has_squares", "cluster")
# These are stored only where they are set.
_OPTIONAL = ("scores", "undecided")
SCORES, TENTHS = "scores", 10
_FEW_A_BIN = 16


class Cutoff(NamedTuple):
    """The threshold that made the predictions, which are then true where a score passed it."""

    threshold: float
    positive: Label
    negative: Label | None


class SavedScores(NamedTuple):
    """Whose scores the histograms hold. Unless `per_class`, the one class is the positive one.

    `are_whole` says whether each row's scores of the classes added up to 1.
    """

    columns: tuple[str, ...]
    classes: tuple[Label, ...]
    per_class: bool
    logits: bool
    are_whole: bool = True

    def is_sound(self) -> bool:
        return (
            all(isinstance(x, bool) for x in (self.per_class, self.logits, self.are_whole))
            and all(isinstance(x, str) for x in self.columns)
            and all(isinstance(x, Label) for x in self.classes)
            and 0 < len(self.columns) == len(self.classes)
            and (self.per_class or len(self.classes) == 1)
        )


class HowCounted(NamedTuple):
    """How counts were made. `from_text` says that types were read off text, such as a CSV's.

    The layout "paired" has a `baseline` and a candidate `prediction`. `weight_kind` is None without
    weights, and for those from a file of version 1, which does not say. Counts are `undecided` if
    their threshold was assumed, and a score turned out not to be a probability.
    """

    by: tuple[str, ...]
    truth: str
    prediction: str
    layout: Literal["pairs", "classes", "paired"]
    weighted: bool
    from_text: bool = False
    cutoff: Cutoff | None = None
    weight: str | None = None
    baseline: str | None = None
    weight_kind: WeightKind | None = None
    has_squares: bool = False
    cluster: str | None = None
    scores: SavedScores | None = None
    undecided: bool = False

    @property
    def keys(self) -> list[str]:
        return key_names(len(self.by))

    @property
    def labels(self) -> list[str]:
        """The columns that hold classes."""
        return ["truth"] if self.cutoff else list(_LABELS[self.layout])

    @property
    def answers(self) -> list[str]:
        """The columns that hold what was predicted. Counts by class have none."""
        return list(_LABELS[self.layout][1:])

    @property
    def cell(self) -> list[str]:
        """The columns that identify a row of counts."""
        return [*self.keys, *_LABELS[self.layout]]

    @property
    def weights(self) -> Weights:
        """The sums that counts of pairs have beside their rows."""
        return weight_columns(weighted=self.weighted, squares=self.has_squares)

    @property
    def squares(self) -> tuple[str, ...]:
        """The columns that hold sums of squared weights."""
        return SQUARES * self.has_squares if self.layout == "classes" else self.weights[1:]

    @property
    def amounts(self) -> dict[str, bool]:
        """The columns that add up, and whether each holds weights."""
        if self.layout != "classes":
            return {"rows": False} | dict.fromkeys(self.weights, True)
        weights = dict.fromkeys((*OUTCOMES, *self.squares), self.weighted)
        return {"rows": False, "abstained": False, **weights}

    @property
    def _sides(self) -> dict[str, type[pl.DataType]]:
        """What a histogram adds up of positive rows and of negative ones."""
        sums = dict.fromkeys(("positives", "negatives"), pl.Float64 if self.weighted else pl.Int64)
        return sums | {f"{side}_squares": pl.Float64 for side in sums if self.has_squares}

    @property
    def bin_lists(self) -> list[str]:
        """Those of the `score_lists` that have an item for each bin."""
        positions = ["positions"] if self.scores and self.scores.per_class else []
        return [*positions, "bins", *self._sides, *["bin_rows"] * self.weighted]

    @property
    def score_lists(self) -> dict[str, type[pl.DataType]]:
        """The lists of a group's histograms, and the type of their items."""
        assert self.scores
        types = self._sides | {"positions": pl.Int32, "bins": pl.Int32, "bin_rows": pl.Int64}
        sums = ["log_loss_sum", "brier_sum"]
        sums += ["log_loss_part_sum", "brier_part_sum"] if self.scores.per_class else ["score_sums"]
        return {
            **{name: types[name] for name in self.bin_lists},
            "abstained": pl.Int64,
            **{f"{name}_unscored": dtype for name, dtype in self._sides.items()},
            **dict.fromkeys(sums, pl.Float64),
        }

    @property
    def saved_names(self) -> dict[str, str]:
        """What each column is called in a file. Those of version 2 give way to a group's name."""
        own = [*_LABELS[self.layout], *["cluster"] * bool(self.cluster), *self.amounts]
        own += [SCORES] * bool(self.scores)
        names = dict(zip(self.keys, self.by, strict=True)) | {name: name for name in own}
        groups = {name.casefold() for name in self.by}
        for name in {"baseline", "candidate", "cluster", SCORES, *self.squares} & set(own):
            while names[name] in groups:
                names[name] = f"_{names[name]}"
        return names

    def to_json(self) -> str:
        """In the oldest version that can hold it."""
        cutoff = self.cutoff and self.cutoff._asdict() | {"threshold": str(self.cutoff.threshold)}
        stored = self._asdict() | {
            "cutoff": cutoff,
            "scores": self.scores and self.scores._asdict(),
        }
        stored = {name: x for name, x in stored.items() if x or name not in _OPTIONAL}
        newer = (self.baseline, self.has_squares, self.cluster, self.scores, self.undecided)
        if any(newer) or self.weight_kind == "frequency":
            return json.dumps({"version": 2, **stored})
        older = {name: x for name, x in stored.items() if name not in _SINCE_VERSION_2}
        return json.dumps({"version": 1, **older})

    @classmethod
    def from_json(cls, text: str) -> HowCounted:
        try:
            stored: dict[str, Any] = json.loads(text)
            if (version := stored.pop("version")) > FORMAT_VERSION:
                raise HitmissError(
                    f"These counts have format version {version}, but this hitmiss reads up to "
                    f"version {FORMAT_VERSION}. Upgrade hitmiss."
                )
            if cutoff := stored["cutoff"]:
                stored["cutoff"] = Cutoff(**cutoff | {"threshold": float(cutoff["threshold"])})
            if scores := stored.get("scores"):
                lists = {name: tuple(scores[name]) for name in ("columns", "classes")}
                stored["scores"] = SavedScores(**scores | lists)
            how = cls(**stored)
        except HitmissError:
            raise
        except (
            KeyError,
            TypeError,
            AttributeError,
            ValueError,
            OverflowError,
            RecursionError,
        ) as error:
            raise damaged(f"their metadata does not parse ({error})") from error
        if wrong := [name for name, is_right in how._checks().items() if not is_right]:
            raise damaged(f'their metadata has a wrong "{wrong[0]}"')
        return how._replace(by=tuple(how.by))

    def _checks(self) -> dict[str, bool]:
        cutoff, by, weighted = self.cutoff, self.by, self.weighted is True
        return {
            "by": isinstance(by, list) and all(isinstance(name, str) for name in by),
            "truth": isinstance(self.truth, str),
            "prediction": isinstance(self.prediction, str),
            "layout": self.layout in tuple(_LABELS),
            "baseline": isinstance(self.baseline, str if self.layout == "paired" else NoneType),
            "weighted": isinstance(self.weighted, bool),
            "from_text": isinstance(self.from_text, bool),
            "weight": isinstance(self.weight, str | None),
            "weight_kind": self.weight_kind in (None, *(get_args(WeightKind) if weighted else ())),
            "has_squares": self.has_squares is False or (self.has_squares is True and weighted),
            "cluster": self.cluster is None
            or (isinstance(self.cluster, str) and self.layout != "classes"),
            "scores": self.scores is None
            or (isinstance(self.scores, SavedScores) and self.scores.is_sound()),
            "undecided": isinstance(self.undecided, bool),
            "cutoff": cutoff is None
            or (
                isinstance(cutoff, Cutoff)
                and self.layout == "pairs"
                and isinstance(cutoff.positive, Label)
                and isinstance(cutoff.negative, Label | None)
            ),
        }

    def checked(self, table: pl.DataFrame) -> pl.DataFrame:
        """A file's table under the standard names, if it is what this metadata describes."""
        names = self.saved_names
        if sorted(table.columns) != sorted(expected := list(names.values())):
            raise damaged(f"their columns are not {listing(expected)}")
        table = pl.DataFrame({name: table[saved] for name, saved in names.items()})
        for name, is_weight in self.amounts.items():
            x = table[name]
            is_number = x.dtype.is_integer() or (x.dtype.is_numeric() and is_weight)
            if not is_number or x.has_nulls() or not x.is_between(0, math.inf, "left").all():
                raise damaged(f'"{name}" does not hold counts')
        label_type({f'"{name}"': table.schema[name] for name in self.labels})
        types = {table.schema[name] for name in self.labels}
        if len(types) > 1 or (self.cutoff and table.schema["prediction"] != pl.Boolean):
            raise damaged("their predictions are of the wrong type")
        return table


def as_parquet(table: pl.DataFrame, how: HowCounted) -> bytes:
    buffer, metadata = io.BytesIO(), {METADATA_KEY: how.to_json()}
    if not how.scores or {pl.Int128, pl.UInt128} & set(table.dtypes):  # which Arrow lacks
        table.write_parquet(buffer, metadata=metadata)
        return buffer.getvalue()
    import pyarrow.parquet as pq

    # Differences, which Polars does not write, take the least room. But a dictionary is far quicker
    # to read, and as small while a bin has few rows.
    name = how.saved_names[SCORES]
    is_thin = table["rows"].sum() < _FEW_A_BIN * table[name].struct["bins"].list.len().sum()
    encodings = {
        f"{name}.{x}.list.element": "BYTE_STREAM_SPLIT"
        if dtype.is_float()
        else "DELTA_BINARY_PACKED"
        for x, dtype in how.score_lists.items()
        if not (is_thin and dtype == pl.Int64)
    }
    counts = [f"{name}.{x}.list.element" for x in how.score_lists]
    pq.write_table(
        table.to_arrow().replace_schema_metadata(metadata),
        buffer,
        compression="zstd",
        use_dictionary=[x for x in counts if x not in encodings],
        column_encoding=encodings,
    )
    return buffer.getvalue()


def damaged(how: str) -> HitmissError:
    return HitmissError(f"These counts are damaged: {how}.")
