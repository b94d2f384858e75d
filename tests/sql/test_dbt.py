"""The dbt package, built for real on DuckDB and PostgreSQL."""

import os
import shutil
import subprocess
from urllib.parse import urlsplit

import duckdb
import polars as pl
import pytest

import hitmiss as hm
from tests import oracle
from tests.conftest import ROOT
from tests.databases import Database
from tests.oracle import assert_same

pytestmark = pytest.mark.service
FRAME = oracle.predictions(0, text=True).with_columns(
    pl.col("y", "p").replace("2c", "it's\\"), pl.col("w").round(3)
)
ORDER = ["8c", "it's\\", "-4c", "{0}", "5c", "-1c"]
ORDINAL = ["kappa_linear", "kappa_quadratic", "mean_absolute_error", "within_one"]
COSTS = {("-4c", "-1c"): 2.5, ("-4c", "it's\\"): 7, ("-1c", None): 1, ("-1c", "-4c"): 3}
MODELS = {
    "a": ("summary", {}),
    "b": (
        "summary",
        {"by": ["g", "h"], "weight": "w", "metrics": ["mcc", "kappa", "fbeta", "tn"], "beta": 2},
    ),
    "c": (
        "summary",
        {
            "by": "g",
            "positive": "it's\\",
            "labels": ["5c", "zz"],
            "zero_division": 1,
            "confidence": 0.9,
        },
    ),
    "d": ("per_class", {"by": "g", "labels": ["5c", "it's\\", "zz"], "zero_division": "skip"}),
    "e": ("per_class", {"metrics": ["npv"], "confidence": 0.95}),
    "f": ("confusion_matrix", {"by": "h", "weight": "w", "normalize": "prediction"}),
    "g": ("summary", {"by": "g", "weight": "w", "positive": "it's\\", "confidence": 0.9}),
    "h": ("summary", {"weight": "w", "metrics": ["mcc", "accuracy_low"]}),
    "i": ("per_class", {"by": "h", "weight": "w", "metrics": ["npv", "f1"], "confidence": 0.95}),
    "j": ("per_class", {"weight": "w", "weight_kind": "frequency", "confidence": 0.95}),
    "k": (
        "summary",
        {"by": "g", "weight": "w", "order": ORDER, "metrics": ORDINAL, "costs": COSTS},
    ),
    "l": ("summary", {"by": "h", "order": ORDER, "metrics": ["within_one_low"], "weight": "w"}),
    "m": ("per_class", {"by": ["g", "h"], "order": ORDER, "labels": "truth"}),
    "n": ("confusion_matrix", {"order": ORDER, "labels": "truth"}),
    "o": ("summary", {"by": ["g", "h"], "labels": "truth", "costs": COSTS}),
}


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "sql/dbt/example", tmp_path / "project")
    shutil.copytree(ROOT / "sql/dbt", tmp_path / "repository/sql/dbt")
    return tmp_path / "project"


def dbt(project, *arguments, **env):
    command = [os.environ.get("DBT", "dbt"), "--no-version-check", *arguments]
    return subprocess.run(
        command, cwd=project, env=os.environ | env, capture_output=True, text=True
    )


@pytest.mark.parametrize("target", ["duckdb", "postgres"])
def test_build(request, project, target):
    env, repository = {}, project.parent / "repository"
    if target == "postgres":
        url = urlsplit(request.getfixturevalue("postgres_url"))
        env = {"PGPORT": str(url.port), "PGUSER": url.username, "PGPASSWORD": url.password}
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m", "Package"]):
            subprocess.run(["git", *step], cwd=repository, check=True, capture_output=True)
        package = f"{{git: '{repository.as_uri()}', subdirectory: sql/dbt, revision: main}}"
    else:
        package = f"{{local: '{repository}/sql/dbt'}}"
    (project / "packages.yml").write_text(f"packages: [{package}]")
    FRAME.write_csv(project / "seeds/predictions.csv")
    for name, (verb, options) in MODELS.items():
        given = "".join(f", {key}={value!r}" for key, value in options.items())
        (project / f"models/{name}.sql").write_text(
            f"{{{{ hitmiss.{verb}(ref('predictions'), 'y', 'p'{given}) }}}}"
        )

    assert (run := dbt(project, "deps")).returncode == 0, run.stdout
    assert (run := dbt(project, "build", "--target", target, **env)).returncode == 0, run.stdout
    strict = dbt(project, "build", "--target", target, "--vars", "{f1_floor: 0.85}", **env)
    assert strict.returncode == 1
    assert "FAIL 1 good_in_every_region" in strict.stdout

    if target == "postgres":
        database, schema = request.getfixturevalue("postgres"), "hitmiss_example"
    else:
        database, schema = Database(duckdb.connect(project / "example.duckdb"), project), "main"
    for name, (verb, options) in MODELS.items():
        assert_same(
            database.query(f"SELECT * FROM {schema}.{name}"),
            getattr(hm, verb)(FRAME, "y", "p", **options),
        )


def test_bad_options_and_a_misspelt_class_stop_the_build(project):
    (project / "packages.yml").write_text(f"packages: [{{local: '{ROOT}/sql/dbt'}}]")
    assert dbt(project, "deps").returncode == 0
    messages = {
        "beta=-1": "beta must be",
        "labels='a'": "labels must name",
        "order=['a', 'a']": "order must name each class once",
        "costs={('a', 'b'): -1}": "finite, and 0 or more",
        "metrics=['mean_cost']": "mean_cost needs `costs`",
        "weight_kind='frequency'": "Give a `weight` too",
        "weight='w', weight_kind='survey'": 'no weight_kind "survey"',
    }
    for options, message in messages.items():
        query = f"{{{{ hitmiss.summary('t', 'y', 'p', {options}) }}}}"
        assert message in dbt(project, "compile", "--inline", query).stdout

    def gate(positive):
        arguments = f"ref('tickets'), 'topic', 'predicted', 'specificity', 0, positive='{positive}'"
        (project / "tests").mkdir(exist_ok=True)
        (project / "tests/gate.sql").write_text(
            f"{{{{ hitmiss.test_metric_at_least({arguments}) }}}}"
        )
        return dbt(project, "build", "--select", "tickets", "gate").stdout

    topic = pl.read_csv(project / "seeds/tickets.csv")["topic"][0]
    assert "PASS gate" in gate(topic)
    assert "FAIL 1 gate" in gate(topic.upper())


def test_a_gate_on_a_bound_knows_the_kind_of_weight(project):
    (project / "packages.yml").write_text(f"packages: [{{local: '{ROOT}/sql/dbt'}}]")
    assert dbt(project, "deps").returncode == 0
    tickets = pl.read_csv(project / "seeds/tickets.csv")
    low = hm.summary(tickets, "topic", "predicted", confidence=0.95)["accuracy_low"].item()
    gates = {
        "under": f"{low - 0.001}",
        "over": f"{low + 0.001}",
        "less_sure": f"{low + 0.001}, confidence=0.8",
        "repeated": f"{low + 0.001}, weight_kind='frequency'",
    }
    (project / "tests").mkdir()
    for name, options in gates.items():
        arguments = f"ref('tickets'), 'topic', 'predicted', 'accuracy_low', {options}, weight='50'"
        gate = f"{{{{ hitmiss.test_metric_at_least({arguments}) }}}}"
        (project / f"tests/{name}.sql").write_text(gate)
    found = dbt(project, "build", "--select", "tickets", *gates).stdout
    for outcome in ("PASS under", "FAIL 1 over", "PASS less_sure", "PASS repeated"):
        assert outcome in found


def test_small_groups_are_not_judged(project):
    (project / "packages.yml").write_text(f"packages: [{{local: '{ROOT}/sql/dbt'}}]")
    assert dbt(project, "deps").returncode == 0
    gates = {  # north has 5 scored rows and 4 right, and south 4 and 3
        "FAIL 1 both_judged": "min_rows=4",
        "PASS only_north": "min_rows=5",
        "FAIL 1 none_left": "min_rows=6",
        "PASS repeated": "min_rows=50, weight='10', weight_kind='frequency'",
    }
    names = [outcome.split()[-1] for outcome in gates]
    (project / "tests").mkdir()
    for name, options in zip(names, gates.values(), strict=True):
        arguments = f"ref('tickets'), 'topic', 'predicted', 'accuracy', 0.78, 'region', {options}"
        gate = f"{{{{ hitmiss.test_metric_at_least({arguments}) }}}}"
        (project / f"tests/{name}.sql").write_text(gate)
    found = dbt(project, "build", "--select", "tickets", *names).stdout
    assert [outcome for outcome in gates if outcome not in found] == []
