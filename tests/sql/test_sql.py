"""What is particular to SQL: installing, quoting, plans and credentials."""

import json
import re
import subprocess

import duckdb
import polars as pl
import pytest
import sqlglot

import hitmiss as hm
from hitmiss import generate
from tests import oracle
from tests.conftest import ROOT
from tests.oracle import assert_rows, assert_same, spelled
from tests.servers import PASSWORD

FRAME = oracle.predictions(0)
DIALECTS = ["duckdb", "postgres", "spark", "clickhouse", "bigquery", "snowflake", "trino"]


@pytest.mark.parametrize(("name", "content"), generate.files().items(), ids=generate.files())
def test_generated_files_are_fresh(name, content):
    assert (ROOT / name).read_text(encoding="utf-8") == content, "run python -m hitmiss.generate"


def test_install_on_a_read_only_database(tmp_path):
    with duckdb.connect(path := tmp_path / "t.duckdb") as db:
        db.from_arrow(FRAME.to_arrow()).create("pairs")
    with duckdb.connect(path, read_only=True) as db:
        hm.install(db)
        assert_same(db.sql("FROM hm_summary('pairs', y, p)").pl(), hm.summary(FRAME, "y", "p"))


@pytest.mark.service
def test_the_plain_shell():
    query = (
        "SELECT model, hm_f1(label, predicted, average := 'macro') AS f1_macro "
        "FROM 'data/digits.parquet' GROUP BY 1 ORDER BY 1"
    )
    out = subprocess.check_output(
        ["duckdb", "-json", "-c", ".read sql/duckdb/hitmiss.sql", "-c", query], cwd=ROOT
    )
    assert_rows(hm.evaluate(ROOT / "data/digits.parquet", by="model").summary, json.loads(out))


def test_macros_are_not_confused_by_the_callers_columns(duck):
    decoys = {
        name: pl.struct(tp=pl.lit(9), key=pl.lit(9))
        for name in ("c", "e", "classes", "options", "step")
    }
    frame = (
        spelled("aab", "abb", x=[0.9, 0.8, 0.1], s=[0.1, 0.2, 0.9])
        .with_columns(**decoys)
        .rename({"y": "i"})
    )
    calls = (
        "hm_f1(i, p, average := 'macro'), hm_mcc(i, p), hm_roc_auc(i, s, 'b'), "
        "hm_top_k_accuracy(i, [x, s], ['a', 'b'], 1)"
    )
    assert duck.query(f"SELECT {calls} FROM {duck.load(frame)}").row(0) == (2 / 3, 0.5, 1, 1)


def test_macros_compare_booleans_with_numbers(duck):
    table = duck.load(pl.DataFrame({"y": [False, True, True], "p": [0.0, 1.0, 0.0]}))
    assert duck.query(f"SELECT hm_f1(y, p, average := 'macro') FROM {table}").item() == 2 / 3
    assert duck.query(f"FROM hm_summary({table}, y, p)")["f1_macro"].item() == 2 / 3


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "verb", ["summary", "per_class", "threshold_curve", "best_threshold", "score_summary"]
)
def test_one_select_with_one_scan_in_which_text_stays_text(dialect, verb):
    name, label = "a\"b`c'; --", "x'); \\' DROP TABLE t; --\\"
    options = (
        {"labels": [label]}
        if verb == "per_class"
        else {"positive": label, "bins": 4 if "score" in verb else None}
    )
    sql = hm.to_sql(
        verb,
        "shop.predictions",
        name,
        "p",
        by=["g", "t:week"],
        weight="w",
        dialect=dialect,
        **options,
    )
    [query] = sqlglot.parse(sql, dialect)
    assert isinstance(query, sqlglot.exp.Select)
    assert [
        table.db for table in query.find_all(sqlglot.exp.Table) if table.name == "predictions"
    ] == ["shop"]
    assert name in {column.name for column in query.find_all(sqlglot.exp.Column)}
    assert label in {text.this for text in query.find_all(sqlglot.exp.Literal)}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("verb", ["summary", "per_class", "score_summary", "score_per_class"])
def test_an_interval_adds_no_scan_and_no_endless_line(dialect, verb):
    second = ["a", "b"] if verb == "score_per_class" else "p"
    options = {"positive": 1} if "summary" in verb else {}
    options |= {"by": "g", "weight": "w", "confidence": 0.95}
    sql = hm.to_sql(verb, "t", "y", second, dialect=dialect, **options)
    [query] = sqlglot.parse(sql, dialect)
    assert [table.name for table in query.find_all(sqlglot.exp.Table)].count("t") == 1
    assert max(map(len, sql.splitlines())) < 2000


def test_macros_take_their_options_by_position(duck):
    frame = FRAME.with_columns(s=pl.col("w") / 3)
    calls = {
        "summary('{}', y, p, g, w, NULL, NULL, ['accuracy'], NULL, 1, 0.9)": "accuracy_high",
        "per_class('{}', y, p, g, w, NULL, ['recall'], NULL, 1, 0.9)": "recall_high",
        "score_summary('{}', y, s, -4, g, w, ['roc_auc'], 4)": "roc_auc_error",
    }
    for call, last in calls.items():
        assert duck.query(f"FROM hm_{call.format(duck.load(frame))}").columns[-1] == last


@pytest.mark.parametrize("table", ["t; DROP TABLE t", "t WHERE 1 = 1", "SELECT 1; SELECT 2", ""])
def test_a_table_is_a_name_or_one_query(table):
    with pytest.raises(hm.HitmissError, match="neither a table's name nor a single query"):
        hm.to_sql("summary", table, "y", "p")


def test_an_option_of_another_verb_is_refused():
    with pytest.raises(hm.HitmissError, match="summary does not take normalize"):
        hm.to_sql("summary", "t", "y", "p", normalize="all")


def test_a_filter_runs_in_the_database(database):
    found = hm.evaluate(**database.source(FRAME), where="h = 1 -- only these")
    assert_same(found.summary, hm.summary(FRAME.filter(h=1), "y", "p"))


@pytest.mark.service
def test_spark_aggregates_before_the_shuffle(spark):
    sql = hm.to_sql("summary", spark.load(FRAME), "y", "p", dialect="spark")
    plan = spark.connection.sql(f"EXPLAIN {sql}").first()[0]
    assert plan.count("FileScan") == 1
    above_the_scan = re.findall(r"Exchange|partial_count|Python", plan[: plan.index("FileScan")])
    assert above_the_scan[-2:] == ["Exchange", "partial_count"]
    assert "Python" not in plan


@pytest.mark.service
def test_spark_keeps_the_callers_cache(spark):
    frame = spark.source(FRAME)["source"].cache()
    views = len(spark.connection.catalog.listTables())
    hm.evaluate(frame)
    assert frame.storageLevel.useMemory
    assert len(spark.connection.catalog.listTables()) == views


@pytest.mark.service
def test_a_postgres_url_on_the_command_line(postgres, postgres_url, cli):
    table = postgres.load(FRAME)
    assert (
        cli("count", postgres_url, "--table", f"public.{table}", "-o", "counts.parquet").exit_code
        == 0
    )
    assert_same(hm.evaluate("counts.parquet").summary, hm.summary(FRAME, "y", "p"))
    for password, name in [(PASSWORD, "absent"), ("wrong-pass", table), ("bad%zzpass", table)]:
        result = cli("report", postgres_url.replace(PASSWORD, password), "--table", name)
        assert result.exit_code == 2
        assert password not in result.output
        assert "Traceback" not in result.output
