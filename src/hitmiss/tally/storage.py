"""How counts were made, and how that is stored beside them in a Parquet file."""

from __future__ import annotations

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


class Cutoff(NamedTuple):
    """The threshold that made the predictions, which are then true where a score passed it."""

    threshold: float
    positive: Label
    negative: Label | None


class HowCounted(NamedTuple):
    """How counts were made. `from_text` says that types were read off text, such as a CSV's.

    The layout "paired" has a `baseline` and a candidate `prediction`. `weight_kind` is None without
    weights, and for those from a file of version 1, which does not say.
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
    def saved_names(self) -> dict[str, str]:
        """What each column is called in a file. Those of version 2 give way to a group's name."""
        own = [*_LABELS[self.layout], *["cluster"] * bool(self.cluster), *self.amounts]
        names = dict(zip(self.keys, self.by, strict=True)) | {name: name for name in own}
        groups = {name.casefold() for name in self.by}
        for name in {"baseline", "candidate", "cluster", *self.squares} & set(own):
            while names[name] in groups:
                names[name] = f"_{names[name]}"
        return names

    def to_json(self) -> str:
        """In the oldest version that can hold it."""
        cutoff = self.cutoff and self.cutoff._asdict() | {"threshold": str(self.cutoff.threshold)}
        stored = self._asdict() | {"cutoff": cutoff}
        if self.baseline or self.has_squares or self.cluster or self.weight_kind == "frequency":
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
            raise _damaged(f"their metadata does not parse ({error})") from error
        if wrong := [name for name, is_right in how._checks().items() if not is_right]:
            raise _damaged(f'their metadata has a wrong "{wrong[0]}"')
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
            raise _damaged(f"their columns are not {listing(expected)}")
        table = pl.DataFrame({name: table[saved] for name, saved in names.items()})
        for name, is_weight in self.amounts.items():
            x = table[name]
            is_number = x.dtype.is_integer() or (x.dtype.is_numeric() and is_weight)
            if not is_number or x.has_nulls() or not x.is_between(0, math.inf, "left").all():
                raise _damaged(f'"{name}" does not hold counts')
        label_type({f'"{name}"': table.schema[name] for name in self.labels})
        types = {table.schema[name] for name in self.labels}
        if len(types) > 1 or (self.cutoff and table.schema["prediction"] != pl.Boolean):
            raise _damaged("their predictions are of the wrong type")
        return table


def _damaged(how: str) -> HitmissError:
    return HitmissError(f"These counts are damaged: {how}.")
