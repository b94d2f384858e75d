"""The caller's column names, found among a source's columns."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from hitmiss.errors import HitmissError, listing, unknown
from hitmiss.fields import Bucket, Field, split_unit

Schema = Mapping[str, pl.DataType]

_TRUTH_NAMES = (
    *("y_true", "ytrue", "y", "truth", "true", "true_label", "true_class", "ground_truth"),
    *("label", "actual", "target", "expected", "gold", "obs"),
)
_PREDICTION_NAMES = (
    *("y_pred", "ypred", "y_hat", "yhat", "p", "pred", "prediction", "predicted"),
    *("pred_label", "predicted_label", "predicted_class"),
)
CONVENTIONAL_NAMES = (*_TRUTH_NAMES, *_PREDICTION_NAMES)
# These count only where no column has one of those, and whatever their punctuation.
_RARER_TRUTH_NAMES = (
    *("labels", "labelids", "truelabels", "truths", "targets", "actuals", "class", "outcome"),
    *("actuallabel", "actualclass", "goldlabel", "gt", "observed", "reference", "references"),
    *("ytest", "yval", "yactual"),
)
_RARER_PREDICTION_NAMES = (
    *("predictions", "preds", "predict", "predclass", "predlabels", "predictedlabels"),
    *("predictionlabel", "scoredlabels", "response", "ypreds", "ypredict", "ypredicted"),
)


def matching(name: str, names: Mapping[str, object]) -> str | None:
    """The column of that name or else the only one that differs from it just in case or padding."""
    if name in names:
        return name
    alike = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def lookup(name: str, schema: Schema) -> Field | None:
    """A column, or a struct's field written as "struct.field"."""
    if found := matching(name, schema):
        return Field((found,))
    for dot in (i for i, character in enumerate(name) if character == "."):
        parent = matching(name[:dot], schema)
        is_struct = parent and isinstance(inner := schema[parent], pl.Struct)
        if parent and is_struct and (child := lookup(name[dot + 1 :], _fields(inner))):
            return Field((parent, *child.path))
    return None


def find(name: str, schema: Schema) -> Field:
    if found := lookup(name, schema):
        return found
    raise unknown("column", name, _names(schema))


def find_group(name: str, schema: Schema) -> Field | Bucket:
    column, unit = split_unit(name)
    if unit and not lookup(name, schema):
        return Bucket(find(column, schema), unit)
    return find(name, schema)


def type_of(field: Field, schema: Schema) -> pl.DataType | None:
    dtype = schema.get(field.path[0])
    if len(field.path) == 1:
        return dtype
    return type_of(Field(field.path[1:]), _fields(dtype)) if isinstance(dtype, pl.Struct) else None


def usual_names(role: str, schema: Schema, taken: Collection[str]) -> list[str]:
    """The columns with a conventional name for the truth, or for the prediction."""
    common, rarer = _named_like(role, [x for x in schema if x not in taken])
    return common or (rarer if len(rarer) == 1 else [])


def is_usual(name: str, roles: Sequence[str] = ("truth", "prediction")) -> bool:
    return any(any(_named_like(role, [name])) for role in roles)


def _named_like(role: str, columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns with one of a role's common names, and those with any of its names."""
    names = _TRUTH_NAMES if role == "truth" else _PREDICTION_NAMES
    rarer = _RARER_TRUTH_NAMES if role == "truth" else _RARER_PREDICTION_NAMES
    bare = {*rarer, *(x.replace("_", "") for x in names)}
    return (
        [x for x in columns if x.strip().casefold().replace(" ", "_") in names],
        [x for x in columns if re.sub(r"[\s._-]", "", x.casefold()) in bare],
    )


def conventional(role: str, schema: Schema, taken: Collection[str]) -> str:
    common, rarer = _named_like(role, [x for x in schema if x not in taken])
    if len(found := common or rarer) == 1:
        return found[0]
    reason = f"it could be {' or '.join(found)}" if found else "no column has a usual name for it"
    raise HitmissError(
        f"Name the {role} column (--{role}): {reason}. The columns are: {listing(_names(schema))}."
    )


def _fields(struct: pl.DataType) -> Schema:
    assert isinstance(struct, pl.Struct)
    return pl.Schema(struct.to_schema())


def reached(path: Sequence[str], schema: Schema) -> Field:
    """As much of `path` as names a column and the fields inside it."""
    if not (path and (name := matching(path[0], schema))):
        return Field(())
    inner = _fields(dtype) if path[1:] and isinstance(dtype := schema[name], pl.Struct) else {}
    return Field((name, *reached(path[1:], inner).path))


def leaves_under(field: Field, schema: Schema) -> list[Field]:
    """The field itself or, of a struct or the whole table, all that are inside it."""
    dtype = type_of(field, schema) if field.path else None
    if field.path and not isinstance(dtype, pl.Struct):
        return [field]
    inner = (Field((*field.path, name)) for name in (_fields(dtype) if dtype else schema))
    return [leaf for x in inner for leaf in leaves_under(x, schema)]


def _names(schema: Schema) -> list[str]:
    return [field.name for field in leaves_under(Field(()), schema)]
