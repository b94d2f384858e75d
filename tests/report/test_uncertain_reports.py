"""Reports and commands with scores, weights, clusters, notes and missing bounds."""

import json
from pathlib import Path

import polars as pl
import pytest

import hitmiss as hm

DATA = Path(__file__).parents[2] / "data"
CANCER, SCORES = DATA / "breast_cancer.csv", DATA / "breast_cancer_scores.csv"
USERS = pl.read_csv(SCORES).with_columns(
    (pl.col("logistic", "tree") > 0.5)
    .replace_strict({True: "malignant", False: "benign"})
    .name.suffix("_label"),
    user=pl.col("id") // 3,
    w=pl.col("id") % 2 + 1,
    tiny=pl.col("id") // 9,
    day=pl.date(2027, 1, 1 + pl.col("id") // 20),
)
PAIR = {"baseline_score": "tree", "candidate_score": "logistic", "positive": "malignant"}
SCORED = {"score": "logistic", "positive": "malignant", "confidence": 0.95}
MODELS = ["tree_label", "logistic_label"]
FEW_USERS = {"cluster": "user", "by": "day"}
RESULTS = {
    "scores alone": lambda: hm.compare_in_detail(USERS, **PAIR),
    "scores of one class": lambda: hm.compare_in_detail(USERS, by="tiny", **PAIR),
    "few users, compared": lambda: hm.compare_in_detail(USERS, "label", *MODELS, **FEW_USERS),
    "few users, scored": lambda: hm.evaluate(USERS, **SCORED, **FEW_USERS),
    "few users, ranked": lambda: hm.leaderboard_in_detail(USERS, "label", MODELS, **FEW_USERS),
    "no rows, compared": lambda: hm.compare_in_detail(USERS[:0], by="fold", **PAIR),
    "no rows, ranked": lambda: hm.leaderboard_in_detail(USERS[:0], "label", MODELS, by="fold"),
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_format_has_the_notes_and_no_stray_null(name):
    result = RESULTS[name]()
    assert result.notes or not name.startswith("few users")
    shown = [result.report("table"), result.report("markdown"), result._repr_html_()]
    assert not any(x in text for text in shown for x in ("None", "nan,", "nan]"))
    assert all(("Note:" in text) == bool(result.notes) for text in shown)
    assert json.loads(result.report("json")).get("notes", []) == result.notes
    assert pl.read_csv(result.report("csv").encode(), infer_schema=False).width
    assert all(chart.to_dict() for chart in result.charts().values())


def test_a_comparison_of_scores_alone_fixes_and_breaks_nothing():
    result = RESULTS["scores alone"]()
    assert "fixed" not in result.report() + result.report("markdown")
    assert list(result.charts()) == ["Candidate minus baseline"]
    assert "<td>+0.0442 [" in result.report("html")


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ("roc_auc_low>=0.9", 0),
        ("roc_auc_se<=0.01", 0),
        ("roc_auc_se<=0.001", 1),
        ("brier_high<1", 0),
    ],
)
def test_a_gate_on_a_score_s_interval_asks_for_it(cli, gate, status):
    result = cli(
        "report", CANCER, "--score=prob_malignant", "--positive=malignant", "--require", gate
    )
    assert result.exit_code == status
    assert "roc_auc_se" in result.stdout


def test_the_commands_take_weights_clusters_and_scores(cli):
    USERS.write_parquet("users.parquet")
    design = {"weight": "w", "weight_kind": "frequency", "cluster": "user"}

    def summary(command, *more, source="users.parquet", **options):
        flags = (f"--{name.replace('_', '-')}={x}" for name, x in options.items())
        result = cli(command, source, *flags, *more, "--format=json")
        return pytest.approx(json.loads(result.stdout)["summary"][-1])

    def last(result):
        return result.summary.row(-1, named=True)

    one = {"prediction": "tree_label", "confidence": 0.95}
    assert summary("report", **one, **design) == last(hm.evaluate(USERS, **one, **design))
    flags = ("--weight=w", "--weight-kind=frequency", "--cluster=user", "--prediction=tree_label")
    assert cli("count", "users.parquet", *flags, "-o", "counts.parquet").exit_code == 0
    assert summary("report", source="counts.parquet", **one) == last(
        hm.evaluate(USERS, **one, **design)
    )
    assert summary("compare", **PAIR, **design) == last(
        hm.compare_in_detail(USERS, **PAIR, **design)
    )
    ranked = hm.leaderboard_in_detail(USERS, "label", MODELS, **design)
    assert summary("leaderboard", *(f"--prediction={x}" for x in MODELS), **design) == last(ranked)
