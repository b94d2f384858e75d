"""The command line as a nightly job sees it: output, exit status and files."""

import json
import os
import pty
import resource
import signal
import time

import polars as pl
import pytest

import hitmiss as hm
from tests.conftest import ROOT
from tests.oracle import assert_rows, spelled

DIGITS = ROOT / "data/digits.parquet"
SIDE_BY_SIDE = ROOT / "data/digits_side_by_side.parquet"


def test_the_main_job(cli):
    result = cli("report", DIGITS, "--truth", "label", "--prediction", "predicted", "--by", "model")
    assert (result.exit_code, result.stderr) == (0, "")
    for text in (
        "3,594 rows scored, 0 unlabelled, 0 abstained",
        "Per class",
        "Confusion matrix: logistic",
        "0.9694",
    ):
        assert text in result.stdout


def test_count_then_report(cli):
    for fold in (1, 2):
        assert (
            cli(
                "count",
                DIGITS,
                "--by",
                "model",
                "--by",
                "fold",
                "--where",
                f"fold = {fold}",
                "-o",
                f"{fold}.parquet",
            ).exit_code
            == 0
        )
    found = json.loads(
        cli("report", "1.parquet", "2.parquet", "--by", "model", "--format", "json").stdout
    )
    rows = pl.read_parquet(DIGITS).filter(pl.col("fold") <= 2)
    assert list(found) == ["summary", "per_class"]
    assert_rows(hm.per_class(rows, "label", "predicted", by="model"), found["per_class"])
    assert "1,440 rows" in cli("report", "1.parquet", "2.parquet", "--overall").stdout


def test_scores(cli):
    columns = [*(f"--score={i}=prob_{i}" for i in range(10)), "--prediction=argmax"]
    found = json.loads(
        cli("report", DIGITS, "--truth", "label", *columns, "--top-k", 1, "--format", "json").stdout
    )
    assert found["summary"][0]["top_1_accuracy"] == found["summary"][0]["accuracy"] > 0.9
    binary = (
        "report",
        ROOT / "data/breast_cancer.csv",
        "--score",
        "prob_malignant",
        "--positive",
        "malignant",
    )
    [best] = json.loads(cli(*binary, "--min-recall", 0.99, "--format", "json").stdout)[
        "best_threshold"
    ]
    [applied] = json.loads(
        cli(*binary, "--threshold", best["threshold"], "--format", "json").stdout
    )["summary"]
    assert (applied["precision"], applied["recall"]) == (best["precision"], best["recall"])


def test_sql(cli, duck):
    result = cli(
        "sql",
        "summary",
        f"'{DIGITS}'",
        "--truth",
        "label",
        "--prediction",
        "predicted",
        "--positive",
        3,
        "--metrics",
        "tp,f1",
    )
    assert_rows(
        duck.query(result.stdout),
        hm.summary(
            pl.read_parquet(DIGITS), "label", "predicted", positive=3, metrics=["tp", "f1"]
        ).to_dicts(),
    )


@pytest.mark.parametrize(
    ("gate", "status", "message"),
    [
        ("recall[8]>=0.8", 0, ""),
        ("recall[2]>=0.9", 1, "for model=naive_bayes, label=2"),
        ("recall[11]>=0", 2, 'no class "11"'),
        ("recal>=0", 2, '"recall"'),
    ],
)
def test_gates_set_the_exit_status(cli, tmp_path, gate, status, message):
    result = cli("report", DIGITS, "--by", "model", "--require", gate, "-o", "out.md")
    assert result.exit_code == status
    assert message in result.stderr
    assert (tmp_path / "out.md").exists() == (status < 2)


def test_compare(cli):
    arguments = ("compare", SIDE_BY_SIDE, "--require", "f1_macro_drop<=0.01")
    better = cli(*arguments, "--baseline", "naive_bayes", "--candidate", "logistic")
    assert better.exit_code == 0
    assert "224 fixed, 11 broken" in better.stdout
    assert cli(*arguments, "--baseline", "logistic", "--candidate", "naive_bayes").exit_code == 1


def test_labels_that_differ_by_case_need_a_decision(cli):
    spelled("aA", "aa").write_csv("t.csv")
    stopped = cli("report", "t.csv")
    assert stopped.exit_code == 2
    assert all(x in stopped.stderr for x in ('"A" and "a"', "--ignore-case", "--match-case"))
    for flag, accuracy in {"--ignore-case": 1, "--match-case": 0.5}.items():
        assert (
            json.loads(cli("report", "t.csv", flag, "--format", "json").stdout)["summary"][0][
                "accuracy"
            ]
            == accuracy
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["*.pq"], "No file matches *.pq"),
        (["absent.csv"], "absent.csv does not exist"),
        (["cut.parquet"], "cut.parquet"),
        (["cut.xlsx"], "cut.xlsx"),
        (["cut.arrow"], "cut.arrow"),
        (["cut.duckdb"], "cut.duckdb"),
        (["t.csv", "cut.parquet"], "mix"),
        (["t.csv", "--truth", "z"], 't.csv: There is no column "z"'),
        (["t.csv", "--where", "z >"], "syntax error"),
        (["t.csv", "--positive", "c"], 'no class "c"'),
        (["t.csv", "--output", "t.csv"], "one of the inputs"),
        (["*.csv", "--output", "./t.csv"], "one of the inputs"),
        (["t.csv", "--output", "no/out.json"], "folder that exists"),
        (["t.csv", "--output", "/dev/full", "--format", "json"], "No space left"),
    ],
)
def test_bad_input_is_a_short_message_and_status_2(cli, tmp_path, arguments, message):
    spelled("ab", "ab").write_csv("t.csv")
    for kind in ("parquet", "xlsx", "arrow", "duckdb"):
        (tmp_path / f"cut.{kind}").write_bytes(DIGITS.read_bytes()[:999])
    result = cli("report", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert (tmp_path / "t.csv").read_text() == "y,p\na,a\nb,b\n"


def test_a_write_that_fails_leaves_the_old_file(process, tmp_path):
    (tmp_path / "out.json").write_text("old")
    run = process(
        "report",
        DIGITS,
        "-o",
        "out.json",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert "Cannot write out.json" in run.communicate()[1]
    assert run.returncode == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.json": "old"}


def test_a_long_run_shows_progress_on_a_terminal_and_stops_on_ctrl_c(process, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    spelled("ab", "ab").write_csv(tmp_path / "t.csv")
    endless = "(SELECT count(*) FROM range(100000000000000) WHERE hash(range) = 1) = 0"
    screen, terminal = pty.openpty()
    run = process(
        "report",
        "t.csv",
        "--where",
        endless,
        "-o",
        "out.json",
        stderr=terminal,
        env={"TMPDIR": str(scratch), "TERM": "xterm"},
    )
    os.close(terminal)
    try:
        shown = b""
        while b"Counting" not in shown:
            shown += os.read(screen, 1000)
        run.send_signal(signal.SIGINT)
        run.communicate(timeout=20)
    finally:
        run.kill()
        os.close(screen)
    assert run.returncode == 130
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["scratch", "t.csv"]


def test_a_long_run_writes_nothing_to_a_log(process):
    run = process("report", "-", "--format", "json", stdin=-1)
    time.sleep(2)  # longer than a terminal waits for its progress bar
    assert run.communicate("y,p\n1,1\n")[1] == ""
