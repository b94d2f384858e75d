"""Parquet and Arrow IPC files, which have types, and may differ in column order and width."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, groupby
from pathlib import Path

import polars as pl

from hitmiss.errors import HitmissError, unknown
from hitmiss.frames import labels as rules
from hitmiss.frames.columns import column
from hitmiss.sources.paths import exactly, is_url, partitions
from hitmiss.sources.plan import Plan, Schema, type_of
from hitmiss.sources.source import Source, Table
from hitmiss.sql.dialects import DUCKDB
from hitmiss.tally.spelling import case_twins
from hitmiss.tally.storage import METADATA_KEY

# Up to this many rows, Polars is done before the tuned path has loaded PyArrow.
FEW_ROWS = 200_000
COUNTS_AMONG_ROWS = (
    "This file holds counts, but others hold rows. Run `hitmiss count` on those too."
)


class TypedFiles(Source):
    are_alike = False

    def scan(self, files: Sequence[str]) -> pl.LazyFrame:
        """Files of one schema."""
        raise NotImplementedError

    @cached_property
    def partitions(self) -> pl.DataFrame:
        """Hive partition keys. A column stored in the files outranks a folder of its name."""
        found = partitions(self.files)
        return found.select(column(name) for name in found.columns if name not in self.stored)

    @cached_property
    def stored(self) -> pl.Schema:
        return self.scan(self.files[:1]).collect_schema()

    @property
    def schema(self) -> Schema:
        return {**self.stored, **self.partitions.schema}

    @cached_property
    def is_local(self) -> bool:
        return not any(map(is_url, self.files))

    def read(self, plan: Plan) -> pl.LazyFrame:
        """Each column is widened to a type that holds every file's."""
        names = self.needed(plan)
        schemas = self.checked_schemas(plan, names)
        keys = self.partitions.select(column(name) for name in names if name in self.partitions)
        values = keys.rows() if keys.width else [()] * len(self.files)
        parts = []
        for (_, row), run in groupby(
            enumerate(self.files), lambda x: (schemas[x[1]], values[x[0]])
        ):
            constants = (
                pl.lit(value, dtype).alias(name)
                for value, (name, dtype) in zip(row, keys.schema.items(), strict=True)
            )
            scan = self.scan([file for _, file in run]).with_columns(constants)
            parts.append(scan.select(map(column, names)))
        unlike = [schema for schema in schemas.values() if schema is not self.stored]
        as_text = [
            name
            for name in names
            if name in self.stored
            and _needs_text({x[name] for x in (self.stored, *unlike) if name in x})
        ]
        if as_text:
            parts = [
                x.with_columns(column(name).cast(pl.String) for name in as_text) for x in parts
            ]
        return pl.concat(parts, how="vertical_relaxed")

    def checked_schemas(self, plan: Plan, names: Sequence[str]) -> dict[str, pl.Schema]:
        """Each file's schema, once it is known to have `names`, in types that go together."""
        schemas = dict.fromkeys(self.files if self.are_alike else self.files[:1], self.stored)
        # Each field's type, and the first file in which it has one.
        typed = {x: (t, self.files[0]) for x in plan.fields if (t := type_of(x, self.stored))}
        for file in self.files:
            if file in schemas:
                continue
            schemas[file] = schema = self.scan([file]).collect_schema()
            if schema != self.stored or "rows" in schema:
                self.check_rows(file)
            if schema == self.stored:
                continue
            for name in names:
                if name not in schema and name not in self.partitions:
                    raise HitmissError(f"{file}: {unknown('column', name, schema)}")
            for field, (first, origin) in typed.items():
                if (here := type_of(field, schema)) is None or not go_together(first, here):
                    raise HitmissError(
                        f'{file}: Column "{field.name}" is {here or "missing"} here, but {first} '
                        f"in {origin}."
                    )
                if first == pl.Null:
                    typed[field] = here, file
        return schemas

    def check_rows(self, file: str) -> None:
        """Refuse a file that holds something other than rows."""


def _needs_text(types: set[pl.DataType]) -> bool:
    """Whether these are different kinds of text, which only String can hold."""
    return len(types - {pl.Null()}) > 1 and any(map(rules.is_text, types))


def go_together(one: pl.DataType, other: pl.DataType) -> bool:
    if isinstance(one, pl.Datetime) and isinstance(other, pl.Datetime):
        return one.time_zone == other.time_zone
    if pl.Null in (one, other) or one.base_type() == other.base_type():
        return True
    return any(kind(one) and kind(other) for kind in (rules.is_text, rules.is_number))


class ParquetFiles(TypedFiles):
    def scan(self, files: Sequence[str]) -> pl.LazyFrame:
        return pl.scan_parquet(list(files), glob=False, hive_partitioning=False)

    def assumed_alike(self) -> ParquetFiles:
        """These files, taken to have the first one's schema unless they might hold counts."""
        alike = ParquetFiles(self.work, self.files)
        alike.are_alike = "rows" not in self.stored
        return alike

    @cached_property
    def is_small(self) -> bool:
        totals = accumulate(map(self._rows_in, self.files))
        return not self.are_many and all(rows <= FEW_ROWS for rows in totals)

    @property
    def are_many(self) -> bool:
        """Whether a look at each file's footer would be felt."""
        return len(self.files) > 16

    def _rows_in(self, file: str) -> int:
        return int(self.scan([file]).select(pl.len()).collect(engine="in-memory").item())

    def check_rows(self, file: str) -> None:
        if METADATA_KEY in pl.read_parquet_metadata(file):
            raise HitmissError(f"{file}: {COUNTS_AMONG_ROWS}")

    @cached_property
    def suits_duckdb(self) -> bool:
        """DuckDB needs an extension for URLs, and takes the columns y and Y for one."""
        return self.is_local and not case_twins(pl.Series(list(self.schema)))

    def open_table(self, plan: Plan) -> Table:
        if not self.suits_duckdb:
            return super().open_table(plan)
        schemas = self.checked_schemas(plan, self.needed(plan))
        paths = ", ".join(DUCKDB.literal(exactly(file)) for file in self.files)
        mixed = any(schema != self.stored for schema in schemas.values())
        options = f"hive_partitioning = false, union_by_name = {mixed}"
        if not self.partitions.width:
            return self.in_duckdb(f"read_parquet([{paths}], {options})", plan.where)
        rows = f"read_parquet([{paths}], {options}, filename = 'hm_file')"
        return self.in_duckdb(self.with_partitions(rows, self.partitions, self.files), plan.where)


class ArrowFiles(TypedFiles):
    def scan(self, files: Sequence[str]) -> pl.LazyFrame:
        return pl.scan_ipc(
            [self._seekable(file) for file in files], glob=False, hive_partitioning=False
        )

    def _seekable(self, file: str) -> str:
        """The file itself or, for the streaming format, a copy that has a footer."""
        if is_url(file):
            return file
        for copy, original in self.work.aliases.items():
            if original == file:
                return copy
        with Path(file).open("rb") as stream:
            if stream.read(6) == b"ARROW1":
                return file
        import pyarrow as pa

        copy = self.work.path(".arrow")
        with pa.ipc.open_stream(file) as batches:
            pl.scan_arrow_c_stream(batches).sink_ipc(copy)
        self.work.aliases[copy] = file
        return copy
