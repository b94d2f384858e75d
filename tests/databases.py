"""Each SQL engine behind the same two calls: load a frame, and run a query."""

import datetime as dt
from itertools import count

import duckdb
import polars as pl

import hitmiss as hm

_numbers = count()


class Database:
    def __init__(self, connection, folder):
        self.connection, self.folder = connection, folder

    def parquet(self, frame):
        path = self.folder / f"t{next(_numbers)}.parquet"
        frame.write_parquet(path)
        return path

    def query(self, sql):
        cursor = self.connection.cursor()
        cursor.execute(sql)
        names = [column[0] for column in cursor.description or ()]
        return pl.DataFrame(list(cursor.fetchall()), names, orient="row", infer_schema_length=None)

    def source(self, frame):
        """The arguments that make `hm.evaluate` count here."""
        return {"source": self.load(frame), "connection": self.connection}


class DuckDB(Database):
    dialect = "duckdb"

    def __init__(self, folder):
        super().__init__(duckdb.connect(), folder)
        self.connection.execute("SET TimeZone = 'Pacific/Auckland'")
        hm.install(self.connection)

    def load(self, frame):
        name = f"t{next(_numbers)}"
        self.connection.from_arrow(frame.to_arrow()).create(name)
        return name

    def query(self, sql):
        return pl.DataFrame(self.connection.sql(sql))


class Postgres(Database):
    dialect = "postgres"

    def load(self, frame):
        from psycopg import sql

        def type_name(dtype):
            if dtype.is_integer():
                return "bigint"
            if dtype == pl.Datetime:
                return "timestamptz" if dtype.time_zone else "timestamp"
            if dtype.base_type() in (pl.List, pl.Array):
                return f"{type_name(dtype.inner)}[]"
            names = {pl.Float64: "float8", pl.Float32: "real", pl.Boolean: "bool", pl.Date: "date"}
            return names.get(dtype.base_type(), "text")

        name = f"t{next(_numbers)}"
        columns = (
            f"{sql.Identifier(k).as_string()} {type_name(t)}" for k, t in frame.schema.items()
        )
        self.connection.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
        with self.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        return name


class ClickHouse(Database):
    dialect = "clickhouse"

    def load(self, frame):
        return f"SELECT * FROM file('{self.parquet(frame)}')"


class Spark(Database):
    dialect = "spark"

    def load(self, frame):
        path = self.parquet(frame)
        self.connection.read.parquet(str(path)).createTempView(path.stem)
        return path.stem

    def query(self, sql):
        return pl.DataFrame(self.connection.sql(sql).toArrow())

    def source(self, frame):
        return {"source": self.connection.table(self.load(frame))}


def utc(text):
    return dt.datetime.fromisoformat(text).replace(tzinfo=dt.UTC)
