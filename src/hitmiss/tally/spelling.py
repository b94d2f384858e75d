"""Labels that arrive as text: from CSV, JSON Lines, spreadsheets, folder names and the shell.

The rules run on a column's distinct values, after counting. So a type is true of the whole
input, not of a sample, and costs nothing per row.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from hitmiss import errors
from hitmiss.errors import HitmissError
from hitmiss.frames.labels import is_text
from hitmiss.options import Label

# A leading zero makes a code, such as 01, and not a number. Nor is 1,000 taken for 1.
_WHOLE = r"^(?:\+|(-))?(0|[1-9]\d*)(?:\.0+|,00?|,0{4,})?$"
_NUMBER = r"^[+-]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d+)?$"
# As NumPy and R write some whole numbers. With no plus sign, 1e5 may be a code.
_SCIENTIFIC = r"^-?\d(?:\.\d+)?e\+(?:0\d|1[0-4])$"
# A float's NaN, and R's missing value. Among words they are words.
GAPS = ["NaN", "nan", "NAN", "NA"]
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
    value: Label = (spelled if is_text(dtype) else typed(spelled)).item()
    return value


def read_labels(
    table: pl.DataFrame, names: Mapping[str, str], nulls: Sequence[str] = ()
) -> Spellings:
    """One type for all the label columns. `names` has each one's name in errors."""
    raw = {role: table[role].unique() for role in names}
    spelled = without_gaps({role: as_read(x, nulls) for role, x in raw.items()})
    check_comparable(spelled, names)
    return shared_out(raw, typed(pl.concat(spelled.values())))


def as_read(values: pl.Series, nulls: Sequence[str] = ()) -> pl.Series:
    """Labels of any type as text, with one spelling for each."""
    return canonical(_cleaned(_as_text(values), nulls))


def without_gaps(spelled: dict[str, pl.Series], kept: Collection[str] = ()) -> dict[str, pl.Series]:
    """Label columns with null for the `GAPS` that stand among numbers, but for those `kept`."""
    having = [x for x in spelled.values() if x.is_in(GAPS).any()]
    if not having:
        return spelled
    near = pl.concat(having)
    near = near if near.replace(GAPS, None).count() else pl.concat(spelled.values())
    gaps = [x for x in GAPS if x not in kept and are_numbers(near)]
    return {role: x.replace(dict.fromkeys(gaps)) for role, x in spelled.items()}


def check_comparable(
    spelled: Mapping[str, pl.Series], names: Mapping[str, str], exact: Collection[str] = ()
) -> None:
    """Refuse scores, and words against numbers. In the `exact` columns, 0.5 is a word."""
    numeric, wordy = [], []
    for role, values in spelled.items():
        present = values.drop_nulls()
        is_number = present.str.contains(_NUMBER)
        only_numbers = (is_number | present.str.to_lowercase().is_in(_MISSING_WORDS)).all()
        may_be_scores = only_numbers and role not in exact
        if may_be_scores and present.filter(is_number).str.contains(r"[.,eE]").any():
            raise HitmissError(errors.fractional_labels(names[role]))
        if len(present) and is_number.all() and role not in exact:
            numeric.append(role)
        elif len(present) > 1 and not (is_number | present.is_in(_BOOLEANS)).any():
            wordy.append(role)
    if numeric and wordy and spelled[numeric[0]].drop_nulls().n_unique() > 1:
        raise HitmissError(errors.text_against_numbers(names[wordy[0]], names[numeric[0]]))


def shared_out(raw: Mapping[str, pl.Series], read: pl.Series) -> Spellings:
    """`read` has what the `raw` values stand for, one column after another."""
    start, spellings = 0, {}
    for role, values in raw.items():
        spellings[role] = (values, read.slice(start, len(values)))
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
            spellings[role] = (raw, folded(read))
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
    plain = folded(text)
    twice = plain.filter(plain.is_duplicated())
    return text.filter(plain == twice[0]).to_list() if len(twice) else []


def canonical(text: pl.Series) -> pl.Series:
    """One spelling for 1, +1 and 1.0, and one for True and TRUE."""
    x = pl.first()
    if text.str.contains("e+", literal=True).any():
        number = text.cast(pl.Float64, strict=False)
        is_whole = text.str.contains(_SCIENTIFIC) & (number == number.floor())
        text = number.cast(pl.Int64, strict=False).cast(pl.String).zip_with(is_whole, text)
    lower = x.str.to_lowercase()
    whole = x.str.replace(_WHOLE, "${1}${2}").replace("-0", "0")
    return (
        text.to_frame()
        .select(pl.when(lower.is_in(_BOOLEANS)).then(lower).otherwise(whole))
        .to_series()
    )


def folded(text: pl.Series) -> pl.Series:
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
    return text.replace(GAPS, None) if has_gaps(text) else text


def _as_integers(text: pl.Series) -> pl.Series:
    """If that loses nothing."""
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if text.count() and numbers.cast(pl.String).equals(text) else text


def has_gaps(text: pl.Series) -> bool:
    return text.is_in(GAPS).any() and are_numbers(text)


def are_numbers(text: pl.Series) -> bool:
    """Whether there are values beside the `GAPS`, and all are numbers or booleans."""
    others = text.replace(GAPS, None).drop_nulls().str.to_lowercase()
    return len(others) > 0 and (others.str.contains(_NUMBER) | others.is_in(_BOOLEANS)).all()


def were_typed(spellings: Spellings, roles: Collection[str]) -> bool:
    """Whether one of these columns' text became numbers, or some of its numbers their own text."""
    return any(
        is_text(raw.dtype) or (as_read(raw) == read).any()
        for raw, read in (spellings[role] for role in roles if role in spellings)
        if is_text(raw.dtype) != is_text(read.dtype)
    )


def typed(spelled: pl.Series) -> pl.Series:
    """Booleans if all are; integers if all are whole numbers or booleans; otherwise text."""
    present = spelled.drop_nulls()
    if len(present) and present.is_in(_BOOLEANS).all():
        return spelled == "true"
    digits = spelled.replace(_BOOLEANS, ["0", "1"])
    numbers = digits.cast(pl.Int64, strict=False)
    return numbers if len(present) and numbers.cast(pl.String).equals(digits) else spelled
