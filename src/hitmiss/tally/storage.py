"""How counts were made, and how that is stored beside them in a Parquet file."""

from __future__ import annotations

import json
from typing import Any, Literal, NamedTuple

from hitmiss.errors import HitmissError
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
            stored["by"] = tuple(stored["by"])
            return cls(**stored)
        except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
            raise HitmissError(f"The metadata of these counts is damaged: {error}.") from error
