"""How counts were made, and how that is stored beside them in a Parquet file."""

from __future__ import annotations

import json
import math
from typing import Any, Literal, NamedTuple

import polars as pl

from hitmiss.errors import HitmissError, listing
from hitmiss.frames.labels import label_type
from hitmiss.options import Label, key_names

FORMAT_VERSION = 1
METADATA_KEY = "hitmiss"
_LABELS = {
    "pairs": ("truth", "prediction"),
    "classes": ("label",),
    "paired": ("truth", "baseline", "candidate"),
}


class Cutoff(NamedTuple):
    """The threshold that made the predictions, which are then true where a score passed it."""

    threshold: float
    positive: Label
    negative: Label | None


class HowCounted(NamedTuple):
    """How counts were made. `from_text` says that types were read off text, such as a CSV's.

    The layout "paired", which is never saved, has a `baseline` and a candidate `prediction`.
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

    @property
    def keys(self) -> list[str]:
        return key_names(len(self.by))

    @property
    def labels(self) -> list[str]:
        """The columns that hold classes."""
        return ["truth"] if self.cutoff else list(_LABELS[self.layout])

    @property
    def cell(self) -> list[str]:
        """The columns that identify a row of counts."""
        return [*self.keys, *_LABELS[self.layout]]

    @property
    def amounts(self) -> dict[str, bool]:
        """The columns that add up, and whether each holds weights."""
        if self.layout != "classes":
            return {"rows": False} | ({"weight": True} if self.weighted else {})
        weights = dict.fromkeys(("tp", "fp", "fn", "fn_abstained"), self.weighted)
        return {"rows": False, "abstained": False, **weights}

    def to_json(self) -> str:
        cutoff = self.cutoff and self.cutoff._asdict() | {"threshold": str(self.cutoff.threshold)}
        stored = {name: x for name, x in self._asdict().items() if name != "baseline"}
        return json.dumps({"version": FORMAT_VERSION, **stored, "cutoff": cutoff})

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
        cutoff, by = self.cutoff, self.by
        return {
            "by": isinstance(by, list) and all(isinstance(name, str) for name in by),
            "truth": isinstance(self.truth, str),
            "prediction": isinstance(self.prediction, str),
            "layout": self.layout in ("pairs", "classes"),
            "weighted": isinstance(self.weighted, bool),
            "from_text": isinstance(self.from_text, bool),
            "weight": isinstance(self.weight, str | None),
            "cutoff": cutoff is None
            or (
                isinstance(cutoff, Cutoff)
                and self.layout == "pairs"
                and isinstance(cutoff.positive, Label)
                and isinstance(cutoff.negative, Label | None)
            ),
        }

    def check(self, table: pl.DataFrame) -> None:
        """Refuse a table that is not what this metadata describes."""
        amounts = self.amounts
        if sorted(table.columns) != sorted(expected := [*self.by, *_LABELS[self.layout], *amounts]):
            raise _damaged(f"their columns are not {listing(expected)}")
        for name, is_weight in amounts.items():
            x = table[name]
            is_number = x.dtype.is_integer() or (x.dtype.is_numeric() and is_weight)
            if not is_number or x.has_nulls() or not x.is_between(0, math.inf, "left").all():
                raise _damaged(f'"{name}" does not hold counts')
        label_type({f'"{name}"': table.schema[name] for name in self.labels})
        types = {table.schema[name] for name in self.labels}
        if len(types) > 1 or (self.cutoff and table.schema["prediction"] != pl.Boolean):
            raise _damaged("their predictions are of the wrong type")


def _damaged(how: str) -> HitmissError:
    return HitmissError(f"These counts are damaged: {how}.")
