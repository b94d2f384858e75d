"""Choosing an engine, and counting a source's rows with it."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import polars as pl

from hitmiss.engines import limits
from hitmiss.errors import HitmissError, not_labels
from hitmiss.fields import ArgMax, Bucket, Field, Passes, Value
from hitmiss.frames import counting
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import Selection, column
from hitmiss.request import Engine
from hitmiss.sources.parquet import ParquetFiles
from hitmiss.sources.plan import Plan, type_of
from hitmiss.sources.source import Source, bucket_type, check_types, standard_rows
from hitmiss.tally import spelling

# Polars counts text in memory, Categorical too, quicker than it could hand it over.
_CODED_TYPES = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Boolean, pl.Date),
)


class Method(NamedTuple):
    """`pairs` is True if they are needed, False if not, and None to keep them if they are few."""

    engine: Engine = "auto"
    pairs: bool | None = False
    max_distinct: int = limits.MAX_DISTINCT
    ignore_case: bool = False


class Cells(NamedTuple):
    """Checked counts, and what the raw values of a text source turned out to mean."""

    table: pl.DataFrame
    spellings: spelling.Spellings


def count_cells(source: Source, plan: Plan, method: Method) -> Cells:
    if source.engine == "warehouse" and method.engine != "auto":
        raise HitmissError(f'A warehouse counts its own rows. Leave out engine="{method.engine}".')
    if not source.is_text:
        check_types(plan, source.schema)
    plain = [isinstance(x, Field) for x in plan.predictions.values()] == [True]
    if source.is_text or method.ignore_case or not plain:
        method = method._replace(pairs=True)  # labels are not final until they are counted

    table = _by_codes(source, plan, method)
    if (
        table is None
        and isinstance(source, ParquetFiles)
        and _can_skip_footers(source, plan, method)
    ):
        with suppress(pl.exceptions.PolarsError):  # a file differs from the first
            table = _by_engine(source.assumed_alike(), plan, method)
    if table is None:
        table = _by_engine(source, plan, method)
    limits.check(table, plan, method.max_distinct)
    return Cells(table, {}) if "label" in table else _under_rules(table, source, plan, method)


def _can_skip_footers(source: ParquetFiles, plan: Plan, method: Method) -> bool:
    """Reading them first would double the time. DuckDB, unlike Polars, casts a file in silence."""
    return source.are_many and not plan.scores and not _uses_sql(source, plan, method)


def _by_engine(source: Source, plan: Plan, method: Method) -> pl.DataFrame:
    has_few_pairs = limits.probe(source, plan, method.max_distinct)
    table = _pairs(source, plan, method)
    if table is None:
        return _classes(source, plan, via_pairs=has_few_pairs)
    if source.is_text and _has_blanks(table, plan) and source.skip_empty_rows():
        return _by_engine(source, plan, method)
    for name, value in plan.counted.items():
        for field in value.inputs if table[name].has_nulls() else ():
            source.check_missing(field)
    return table


def _uses_sql(source: Source, plan: Plan, method: Method) -> bool:
    if method.engine != "auto":
        return method.engine == "duckdb"
    if source.engine != "polars" or plan.where:
        return True
    # With many distinct pairs, Polars' memory grows with the rows. DuckDB's does not.
    is_big_parquet = (
        isinstance(source, ParquetFiles) and not source.is_small and source.suits_duckdb
    )
    return is_big_parquet and method.pairs is not False


def _by_codes(source: Source, plan: Plan, method: Method) -> pl.DataFrame | None:
    values = [x for x in (*plan.counted.values(), plan.weight) if x]
    is_plain = all(isinstance(x, Field) and len(x.path) == 1 for x in values)
    if method.engine != "auto" or plan.where or not is_plain or source.is_small:
        return None
    rows: ParquetFiles | pl.DataFrame
    if isinstance(source, ParquetFiles):
        labels = (plan.truth, *plan.predictions.values(), plan.weight)
        if not source.is_local or any(x.name not in source.stored for x in labels if x):
            return None
        rows = source
    elif source.is_in_memory:
        rows = source.frame(plan).select(map(column, plan.columns)).collect(engine="in-memory")
        check_types(plan, rows.schema)  # a pandas frame's types are known only now
        if not all(dtype in _CODED_TYPES for dtype in rows.dtypes):
            return None
    else:
        return None
    from hitmiss.engines.native.counter import count_codes

    table = count_codes(rows, plan, keep_pairs=method.pairs is not False)
    if table is not None and "label" in table and plan.weight:
        return table.filter(rules.sound_weights(pl.col("tp") + pl.col("fn"), _name(plan.weight)))
    return table


def _pairs(source: Source, plan: Plan, method: Method) -> pl.DataFrame | None:
    """Counts of raw values, or None if counting by class is the better way."""
    most = limits.MAX_PAIRS if method.pairs or source.engine == "warehouse" else limits.FEW_PAIRS
    if _uses_sql(source, plan, method):
        from hitmiss.sql.label_queries import cells

        table = source.table(plan)
        counts = table.run(cells(table.query(plan), plan.predictions, limit=most + 1))
        for role, value in plan.counted.items():
            if f"{role}_is_nested" in counts and counts[f"{role}_is_nested"].cast(pl.Int8).max():
                raise HitmissError(not_labels(_name(value)))
        weight = {"weight": pl.col("amount").cast(pl.Float64)} if plan.weight else {}
        counts = counts.select(*plan.counted, rows=pl.col("n").cast(pl.Int64), **weight)
        counts = counts.with_columns(
            counts[k].cast(t) for k, t in _source_types(counts, source, plan).items()
        )
    elif method.pairs is False:
        return None
    else:
        rows = _rows(source, plan)
        rows = rows.with_columns(
            **counting.amounts(rows.collect_schema(), plan.weight and _name(plan.weight))
        )
        counts = counting.add_up(rows, list(plan.counted), weighted=bool(plan.weight)).collect()
    if len(counts) <= most:
        return counts
    if most == limits.MAX_PAIRS:
        raise limits.too_many_pairs()
    return None


def _has_blanks(raw: pl.DataFrame, plan: Plan) -> bool:
    blank = (
        pl.col(name).cast(pl.String).str.strip_chars().fill_null("") == "" for name in plan.counted
    )
    return not raw.filter(blank).is_empty()


def _classes(source: Source, plan: Plan, *, via_pairs: bool) -> pl.DataFrame:
    names = {"truth": _name(plan.truth), "prediction": _name(plan.predictions["prediction"])}
    rows = _labelled(_rows(source, plan), plan, names)
    return counting.count_classes(rows, via_pairs=via_pairs).collect()


def _rows(source: Source, plan: Plan) -> pl.LazyFrame:
    weight = {"weight": plan.weight} if plan.weight else {}
    return standard_rows(source.frame(plan), plan.counted | weight)


def _labelled(rows: pl.LazyFrame, plan: Plan, names: dict[str, str]) -> counting.Labelled:
    selection = Selection(rows, rows.collect_schema(), [group.name for group in plan.by])
    return counting.labelled(selection, names, plan.weight and _name(plan.weight))


def _name(value: Value) -> str:
    return f'"{value.name}"'


def _source_types(counts: pl.DataFrame, source: Source, plan: Plan) -> dict[str, pl.DataType]:
    """The types that a trip through SQL loses."""
    types: dict[str, pl.DataType] = {}
    for name, value in plan.counted.items():
        if isinstance(value, Bucket):
            types[name] = bucket_type(value.unit)
        elif isinstance(value, Passes):
            types[name] = pl.Boolean()
        elif isinstance(value, Field):
            dtype, found = type_of(value, source.schema), counts[name]
            if found.dtype.is_decimal() and dtype and (dtype.is_integer() or dtype == pl.Null):
                types[name] = pl.Int128()  # signed in one file and unsigned in another
            elif isinstance(dtype, pl.Enum | pl.Categorical | pl.Datetime):
                if found.cast(dtype, strict=False).count() == found.count():
                    types[name] = dtype
            elif isinstance(dtype, pl.Null) and not found.count():
                types[name] = dtype
    return types


def _under_rules(raw: pl.DataFrame, source: Source, plan: Plan, method: Method) -> Cells:
    """Apply the label rules to counts of raw values."""
    names = {"truth": _name(plan.truth)}
    names |= {role: _name(x) for role, x in plan.predictions.items() if isinstance(x, Field)}
    spellings: spelling.Spellings = {}
    if source.is_text:
        _refuse_repeated_header(raw, plan)
        spellings = spelling.read_labels(raw, names, source.nulls)
        groups = (key for key in plan.keys if raw.schema[key] == pl.String)
        spellings |= {key: spelling.read_group(raw[key], source.nulls) for key in groups}
    if method.ignore_case:
        spellings = spelling.lower_case(raw, list(names), spellings)
    table = raw.with_columns(spelling.apply(spellings)) if spellings else raw

    for role, value in plan.predictions.items():
        if isinstance(value, ArgMax):  # counted as places in the list of classes
            classes = [
                spelling.resolve(
                    x,
                    table.schema["truth"],
                    inferred=source.is_text,
                    ignore_case=method.ignore_case,
                )
                for x in plan.scores
            ]
            table = table.with_columns(pl.Series(role, classes).gather(table[role].cast(pl.Int64)))
            names[role] = "the classes of the score columns"

    rows = _labelled(table.lazy(), plan, names)
    pairs = rows.rows
    if spellings or rows.fractional:  # two raw values may have become one
        pairs = counting.add_up(pairs, list(plan.counted), weighted=bool(plan.weight))
    return Cells(counting.checked_pairs(rows, pairs).collect(), spellings)


def _refuse_repeated_header(raw: pl.DataFrame, plan: Plan) -> None:
    """Refuse a truth and a prediction that spell their columns' names, and meet nothing else."""
    labels = {"truth": plan.truth, **plan.predictions}
    is_name = [pl.col(role).cast(pl.String).eq_missing(x.name) for role, x in labels.items()]
    suspects = raw.filter(pl.any_horizontal(is_name))
    if len(suspects) and len(raw) > 1 and len(suspects.filter(is_name)) == len(suspects):
        raise HitmissError(
            "The header appears again among the rows, as when files are joined end to end. "
            "Pass the files separately."
        )
