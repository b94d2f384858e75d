"""Labels that arrive as text: from CSV, JSON Lines, spreadsheets, folder names and the shell.

The rules run on a column's distinct values, after counting. So a type is true of the whole
input, not of a sample, and costs nothing per row.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from hitmiss import errors
from hitmiss.errors import HitmissError
from hitmiss.frames.labels import is_text
from hitmiss.options import Label

# A leading zero makes a code, such as 01, and not a number. Nor is 1,000 taken for 1.
_WHOLE = r"^(?:\+|(-))?(0|[1-9]\d*)(?:\.0+|,00?|,0{4,})?$"
_NUMBER = r"^[+-]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d+)?$"
_NAN = ["NaN", "nan", "NAN"]
_BOOLEANS = ["false", "true"]
# These are labels like any other, but one of them does not make a column of scores into labels.
_MISSING_WORDS = ["na", "n/a", "nan", "none", "null"]

# For each column, its distinct raw values and what each stands for.
Spellings = dict[str, tuple[pl.Series, pl.Series]]


class Spelled(str):
    """A class as a user typed it, to be read as whatever type the labels turn out to have."""

    __slots__ = ()


def resolve(
    label: Label, dtype: pl.DataType, *, inferred: bool, ignore_case: bool = False
) -> Label:
    """A class that the caller named, spelled as the data's labels are."""
    if not (isinstance(label, Spelled) or inferred):
        return label.lower() if ignore_case and isinstance(label, str) else label
    text = str(label).lower() if ignore_case else str(label)
    if is_text(dtype) and not inferred:
        return text
    spelled = canonical(pl.Series([text]))
    value: Label = (spelled if is_text(dtype) else _typed(spelled)).item()
    return value


def read_labels(
    table: pl.DataFrame, names: Mapping[str, str], nulls: Sequence[str] = ()
) -> Spellings:
    """One type for all the label columns. `names` has each one's name in errors."""
    raw = {role: table[role].unique() for role in names}
    spelled = {role: canonical(_cleaned(_as_text(x), nulls)) for role, x in raw.items()}
    if _has_nan_among_numbers(pl.concat(spelled.values())):
        spelled = {role: _without_nan(values) for role, values in spelled.items()}
    numeric, wordy = [], []
    for role, values in spelled.items():
        present = values.drop_nulls()
        is_number = present.str.contains(_NUMBER)
        only_numbers = (is_number | present.str.to_lowercase().is_in(_MISSING_WORDS)).all()
        if only_numbers and present.filter(is_number).str.contains(r"[.,eE]").any():
            raise HitmissError(errors.fractional_labels(names[role]))
        if len(present) and is_number.all():
            numeric.append(role)
        elif len(present) > 1 and not (is_number | present.is_in(_BOOLEANS)).any():
            wordy.append(role)
    if numeric and wordy and spelled[numeric[0]].drop_nulls().n_unique() > 1:
        raise HitmissError(errors.text_against_numbers(names[wordy[0]], names[numeric[0]]))

    typed, start, spellings = _typed(pl.concat(spelled.values())), 0, {}
    for role, values in raw.items():
        spellings[role] = (values, typed.slice(start, len(values)))
        start += len(values)
    return spellings


def read_group(values: pl.Series, nulls: Sequence[str] = ()) -> tuple[pl.Series, pl.Series]:
    """The distinct values, and the groups that they stand for. A lone 1.0 stays as written."""
    raw = values.unique()
    return raw, _as_integers(unified(_present(raw, nulls)))


def as_cluster(values: pl.Series, nulls: Sequence[str]) -> pl.Series:
    """For ids, which may be read a batch at a time: 7.0 is always 7."""
    return _as_integers(without_point(_present(values, nulls)))


def without_point(text: pl.Series) -> pl.Series:
    """7 for 7.0, which is how pandas writes integers once one is missing."""
    has_point = text.str.contains(".", literal=True).any()
    return text.str.replace(r"^(-?\d+)\.0+$", "${1}") if has_point else text


def unified(text: pl.Series) -> pl.Series:
    """One spelling for a whole number or a boolean that has several here."""
    lower = text.str.to_lowercase()
    plain = lower.zip_with(lower.is_in(_BOOLEANS), without_point(text))
    if plain.equals(text):
        return text
    has_several = pl.col("text").n_unique().over("plain") > 1
    chosen = pl.when(has_several).then("plain").otherwise("text").alias(text.name)
    return pl.DataFrame({"text": text, "plain": plain}).select(chosen).to_series()


def lower_case(table: pl.DataFrame, roles: Sequence[str], earlier: Spellings) -> Spellings:
    """`earlier`, with the text labels in lower case."""
    spellings = dict(earlier)
    for role in roles:
        raw, read = earlier.get(role) or (table[role].unique(),) * 2
        if is_text(read.dtype):
            spellings[role] = (raw, _folded(read))
    return spellings


def apply(spellings: Spellings) -> list[pl.Expr]:
    return [
        pl.col(name).replace_strict(raw, read, return_dtype=read.dtype)
        if len(raw)
        else pl.col(name).cast(read.dtype)
        for name, (raw, read) in spellings.items()
    ]


def case_twins(labels: pl.Series) -> list[str]:
    """The first labels that differ only by letter case, if there are any."""
    if not is_text(labels.dtype):
        return []
    text = labels.drop_nulls().unique().cast(pl.String).sort()
    folded = _folded(text)
    twice = folded.filter(folded.is_duplicated())
    return text.filter(folded == twice[0]).to_list() if len(twice) else []


def canonical(text: pl.Series) -> pl.Series:
    """One spelling for 1, +1 and 1.0, and one for True and TRUE."""
    x = pl.first()
    lower = x.str.to_lowercase()
    whole = x.str.replace(_WHOLE, "${1}${2}").replace("-0", "0")
    return (
        text.to_frame()
        .select(pl.when(lower.is_in(_BOOLEANS)).then(lower).otherwise(whole))
        .to_series()
    )


def _folded(text: pl.Series) -> pl.Series:
    """Without differences of case, or of width as in East Asian full-width letters."""
    return text.cast(pl.String).str.normalize("NFKC").str.to_lowercase()


def _as_text(values: pl.Series) -> pl.Series:
    return (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String)


def _cleaned(text: pl.Series, nulls: Sequence[str]) -> pl.Series:
    return (
        text.str.strip_chars().str.normalize("NFC").replace(list(dict.fromkeys(["", *nulls])), None)
    )


def _present(values: pl.Series, nulls: Sequence[str]) -> pl.Series:
    text = _cleaned(values, nulls)
    return _without_nan(text) if _has_nan_among_numbers(text) else text


def _as_integers(text: pl.Series) -> pl.Series:
    """If that loses nothing."""
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if text.count() and numbers.cast(pl.String).equals(text) else text


def _has_nan_among_numbers(text: pl.Series) -> bool:
    """That is how a float's NaN is written. Among words it is a word."""
    if not text.is_in(_NAN).any():
        return False
    others = _without_nan(text).drop_nulls()
    return len(others) > 0 and bool(others.str.contains(_NUMBER).all())


def _without_nan(text: pl.Series) -> pl.Series:
    return text.replace(_NAN, None)


def _typed(spelled: pl.Series) -> pl.Series:
    """Booleans if all are; integers if all are whole numbers or booleans; otherwise text."""
    present = spelled.drop_nulls()
    if len(present) and present.is_in(_BOOLEANS).all():
        return spelled == "true"
    digits = spelled.replace(_BOOLEANS, ["0", "1"])
    numbers = digits.cast(pl.Int64, strict=False)
    return numbers if len(present) and numbers.cast(pl.String).equals(digits) else spelled
