"""Fixtures that run one test body through every interface and engine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hitmiss.engines import planner
from tests import databases, doors, servers

ROOT = Path(__file__).parent.parent
WAREHOUSES = ("postgres", "spark", "clickhouse")


def _params(*names):
    def marks(name):
        return [pytest.mark.service] if name.rpartition("-")[2] in WAREHOUSES else []

    return [pytest.param(name, marks=marks(name)) for name in names]


_SELECTS = [f"select-{name}" for name in ("duckdb", *WAREHOUSES)]
_VERBS = ["eager", "lazy", "table_macro", *_SELECTS]
_BATCH = ["batch-polars", "batch-duckdb", "batch-native", *(f"batch-{x}" for x in WAREHOUSES)]
_TABLES = [*_VERBS, *_BATCH, "command_line"]
_AGGREGATES = ["expression", "aggregate_macro"]


@pytest.fixture(scope="session")
def duck(tmp_path_factory):
    return databases.DuckDB(tmp_path_factory.mktemp("duckdb"))


@pytest.fixture(scope="session")
def postgres_url():
    with servers.postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def postgres(postgres_url, tmp_path_factory):
    import psycopg

    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield databases.Postgres(connection, tmp_path_factory.mktemp("postgres"))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with servers.spark_session() as session:
        yield databases.Spark(session, tmp_path_factory.mktemp("spark"))


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    from chdb import dbapi

    connection = dbapi.connect()
    yield databases.ClickHouse(connection, tmp_path_factory.mktemp("clickhouse"))
    connection.close()


@pytest.fixture
def as_if_big(monkeypatch):
    """Send even tiny Parquet files down the route that big ones take."""
    monkeypatch.setattr("hitmiss.sources.kinds.parquet.FEW_ROWS", -1)


def _database(request, name):
    return request.getfixturevalue("duck" if name == "duckdb" else name)


def _source(request, engine):
    """A function from a frame to the arguments that make a batch job count it with `engine`.

    The test fails if another engine counts any of its files, unless it is marked `not_native`.
    """
    if engine in WAREHOUSES:
        return _database(request, engine).source
    duck, count = request.getfixturevalue("duck"), planner.count
    expected = {engine.replace("duckdb", "sql")}
    if engine == "native":
        request.getfixturevalue("as_if_big")
        expected |= {"polars", "sql"} if request.node.get_closest_marker("not_native") else set()

    def checked(source, plan):  # here, since `hm.count` does not return its plan
        cells, plan = count(source, plan)
        if source.files and source.files[0].startswith(str(duck.folder)) and len(cells):
            ran.add(plan.engine)
        return cells, plan

    def verify():
        assert ran <= expected

    ran = set()
    request.getfixturevalue("monkeypatch").setattr(planner, "count", checked)
    request.addfinalizer(verify)
    return lambda frame: {"source": duck.parquet(frame), "engine": engine.replace("native", "auto")}


def _door(request):
    kind, _, engine = request.param.partition("-")
    if kind == "batch":
        return doors.batch(_source(request, engine))
    if kind in ("eager", "lazy", "expression"):
        return getattr(doors, kind)
    return getattr(doors, kind)(_database(request, engine or "duckdb"))


door = pytest.fixture(_door, name="door", params=_params(*_TABLES, *_AGGREGATES))
tables = pytest.fixture(_door, name="tables", params=_params(*_TABLES))
verbs = pytest.fixture(_door, name="verbs", params=_params(*_VERBS))
ranker = pytest.fixture(_door, name="ranker", params=_params(*_VERBS, "parquet_macro", *_BATCH))
scorer = pytest.fixture(_door, name="scorer", params=_params(*_VERBS, *_AGGREGATES))


@pytest.fixture(params=_params(*_BATCH))
def source(request):
    return _source(request, request.param.partition("-")[2])


@pytest.fixture(params=_params("duckdb", *WAREHOUSES))
def database(request):
    return _database(request, request.param)


@pytest.fixture(params=["auto", "polars", "duckdb"])
def engine(request):
    return request.param


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder."""
    from typer.testing import CliRunner

    from hitmiss.cli import app

    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: CliRunner().invoke(
        app, list(map(str, arguments)), **options
    )


@pytest.fixture
def process(tmp_path):
    """Start the command as a process of its own."""

    def start(*arguments, env=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "hitmiss", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | dict(env), **pipes | options
        )

    return start


def pytest_sessionfinish(session):
    """A skipped service test would hide an engine that is no longer tested."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", ()) if reporter else ()
    if any("service" in x.keywords and "test_published" not in x.nodeid for x in skipped):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
