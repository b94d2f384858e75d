"""Hugging Face datasets, with the names of their classes."""

from __future__ import annotations

from typing import Any

import polars as pl

from hitmiss.errors import HitmissError, listing
from hitmiss.frames.labels import is_number
from hitmiss.request import Request
from hitmiss.sources.arrays import as_series
from hitmiss.sources.kinds.frames import Columns
from hitmiss.sources.naming import matching, usual_names
from hitmiss.sources.registry import made_by, reads
from hitmiss.sources.source import Source
from hitmiss.sources.workspace import Workspace

is_dataset = made_by("datasets", "cast_column")
_UNLABELLED = -1


@reads(is_dataset)
def _open(work: Workspace, dataset: Any, request: Request) -> Source:
    if isinstance(dataset, dict):
        splits = list(map(str, dataset))
        raise HitmissError(f'Choose a split, as in dataset["test"]. There are: {listing(splits)}.')
    if not hasattr(dataset, "num_rows"):
        raise HitmissError(
            "An IterableDataset cannot be read by column. Keep the columns that matter with "
            "select_columns, and pass datasets.Dataset.from_list(list(it), it.features)."
        )
    if dataset.format["type"] == "custom":
        raise HitmissError(
            "This Dataset has a transform, which runs only as rows are fetched. Apply it with "
            "map, or pass dataset.with_format(None) to score the stored values."
        )
    features = dataset.features
    labels = _columns(features, "truth", request.truth)
    for given in request.predictions.values():
        labels += _columns(features, "prediction", given)
    shared = next(filter(None, (_names(features[x]) for x in labels)), None)

    def values(name: str) -> pl.Series:
        stored = _stored(dataset, name)
        return named(stored, shared) if shared and name in labels else stored

    return Columns(work, features, values, len(dataset))


def default_classes(dataset: Any, truth: object, scores: list[object]) -> list[str] | None:
    """The truth's names, if one of the `scores` is a list column."""
    features = getattr(dataset, "features", None) or {}
    columns = (name for x in scores for name in _columns(features, "score", x))
    has_list = any(hasattr(features[name], "feature") for name in columns)
    truths = _columns(features, "truth", truth)
    return _names(features[truths[0]]) if has_list and truths else None


def named(labels: pl.Series, names: list[str] | None) -> pl.Series:
    """Labels that are numbers, as a ClassLabel with these names means them."""
    if not is_number(labels.dtype):
        return labels
    codes = labels.cast(pl.Float64).fill_nan(None).replace(_UNLABELLED, None)
    if not names:
        return codes.cast(labels.dtype)
    if len(strays := labels.filter(~codes.is_in(list(map(float, range(len(names))))))):
        raise HitmissError(
            f'Column "{labels.name}" holds {strays[0]}, but the {len(names):,} class names stand '
            f"for 0 to {len(names) - 1:,}."
        )
    return pl.Series(labels.name, names, pl.Enum(names)).gather(codes.cast(pl.UInt32))


def names_of(column: Any) -> list[str] | None:
    """The class names of `dataset["label"]`."""
    return _names(column.features) if _is_column(column) else None


def unwrapped(values: Any) -> Any:
    """The values of `dataset["label"]`, which itself hands them over one by one."""
    return _stored(values.source, values.column_name) if _is_column(values) else values


def _is_column(values: Any) -> bool:
    source: Any = getattr(values, "source", None)
    return is_dataset(source) and hasattr(source, "format") and source.format["type"] != "custom"


def _columns(features: Any, role: str, given: object) -> list[str]:
    """Those that may have the role."""
    if given is None:
        return usual_names(role, features, ())
    return [found] if isinstance(given, str) and (found := matching(given, features)) else []


def _names(feature: Any) -> list[str] | None:
    """None too for a ClassLabel that was given only a number of classes."""
    names = getattr(feature, "names", None) or []
    return None if names == list(map(str, range(len(names)))) else list(names)


def _stored(dataset: Any, name: str) -> pl.Series:
    series = as_series(name, dataset.data.column(name))
    # After select, filter or shuffle. The public ways to these rows gather them one by one.
    if dataset._indices is not None:
        series = series.gather(pl.Series(dataset._indices.column(0)))
    feature = dataset.features[name]
    return named(series, _names(feature)) if hasattr(feature, "names") else series
