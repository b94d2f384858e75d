"""Workers, signals and full disks."""

import os
import pickle
import resource
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import hitmiss as hm
from tests.oracle import spelled

WORKERS = """
import multiprocessing, sys
import polars as pl

def accuracy(_):
    import hitmiss as hm
    try:
        return hm.evaluate("t.parquet").summary["accuracy"].item()
    except hm.HitmissError as error:
        return error

if __name__ == "__main__":
    exec(sys.argv[2])
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(pool.map_async(accuracy, [0]).get(60))
"""


def test_a_gate_failure_crosses_processes_whole():
    with pytest.raises(hm.GateFailure) as caught:
        hm.evaluate(spelled("ab", "ba")).require("recall[*]>0")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.failures) == (str(caught.value), caught.value.failures)


@pytest.mark.parametrize(
    ("method", "before", "expected"),
    [
        ("spawn", "accuracy(0)", "0.5"),
        ("forkserver", "accuracy(0)", "0.5"),
        ("fork", "import hitmiss", "0.5"),
        ("fork", "accuracy(0)", "Spawn the workers"),
        ("fork", "pl.read_parquet('t.parquet')", "Spawn the workers"),
    ],
)
def test_a_worker_works_or_says_to_spawn(tmp_path, method, before, expected):
    spelled("ab", "aa").write_parquet(tmp_path / "t.parquet")
    (tmp_path / "job.py").write_text(WORKERS)
    command = [sys.executable, "job.py", method, before]
    assert expected in subprocess.check_output(command, cwd=tmp_path, text=True)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_leaves_no_scratch_files(process, tmp_path, number):
    (scratch := tmp_path / "scratch").mkdir()
    default = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # noqa: E731
    run = process(
        "report", "-", stdin=subprocess.PIPE, env={"TMPDIR": str(scratch)}, preexec_fn=default
    )
    while not any(scratch.glob("*/*")) and run.poll() is None:
        time.sleep(0.02)
    run.send_signal(number)
    run.wait(20)
    assert run.communicate()[1] == "Interrupted.\n"
    assert not any(scratch.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ["t.csv", "--encoding", "cp1252"],
        ["t.csv", "--engine", "polars"],
        ["t.arrow", "--engine", "duckdb", "--by", "w"],
    ],
)
def test_a_full_scratch_disk_is_named(process, tmp_path, arguments):
    (scratch := tmp_path / "scratch").mkdir()
    ids = pl.int_range(50_000)
    frame = pl.select(y=ids.hash() % 1000, p=ids.hash(1) % 1000, w=ids)
    frame.write_csv(tmp_path / "t.csv")
    frame.write_ipc(tmp_path / "t.arrow")
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    run = process("report", *arguments, env={"TMPDIR": str(scratch)}, preexec_fn=full)
    assert "Set TMPDIR" in run.communicate()[1]
    assert run.returncode == 2
    assert not any(scratch.iterdir())


SPILLING = """
import os, signal, sys, polars as pl, hitmiss as hm
from hitmiss.ranking import runs, scratch

scratch.MOST_BYTES_IN_MEMORY, runs.RUN_STEPS = 0, 1000
rows = pl.select(y=pl.int_range(50_000) % 2, s=pl.int_range(50_000) / 50_000)

@hm.metric(needs="ranking")
def signalling(step, all_negatives, ops):
    os.kill(os.getpid(), int(sys.argv[2]))
    return step.tp

eval(sys.argv[1])
"""
SCORE_JOBS = [
    "hm.evaluate(rows, score='s', positive=1, metrics=[signalling])",
    "hm.score_summary(rows, 'y', 's', positive=1, metrics=[signalling])",
    "hm.score_summary(rows.lazy(), 'y', 's', positive=1, metrics=[signalling]).collect()",
]


@pytest.mark.parametrize("job", SCORE_JOBS)
@pytest.mark.parametrize(
    ("number", "most_bytes", "message"),
    [
        (0, 20_000, "Set TMPDIR"),
        (signal.SIGINT, resource.RLIM_INFINITY, "KeyboardInterrupt"),
        (signal.SIGKILL, resource.RLIM_INFINITY, ""),
    ],
)
def test_sorting_on_disk_leaves_nothing_behind(tmp_path, job, number, most_bytes, message):
    def prepare():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    run = subprocess.run(
        [sys.executable, "-B", "-c", SPILLING, job, str(int(number))],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        preexec_fn=prepare,
        timeout=60,
    )
    assert run.returncode == (-number or 1)
    assert message in run.stderr
    assert not any(tmp_path.iterdir())


NESTED = """
import polars as pl, hitmiss as hm
from hitmiss.ranking import runs

runs.RUN_STEPS, ids = 1000, pl.int_range(20_000)
rows = pl.select(y=ids % 2, s=ids % 2 / 2, g=ids % 3, t=(ids % 5).cast(pl.String), w=ids)
options = {"positive": 1, "by": "t", "weight": "w"}
verb = lambda x: hm.score_summary(x, "y", "s", **options).select("roc_auc")
lazy = lambda x: verb(x.lazy()).collect()
job = lambda x: hm.evaluate(x, score="s", **options).summary.select("roc_auc")

def streamed(f):
    return rows.lazy().map_batches(f, schema={"roc_auc": pl.Float64}, streamable=True).collect()

def grouped(f):
    one = lambda x: f(x.struct.unnest())["roc_auc"].min()
    columns = pl.struct("y", "s", "t", "w")
    return rows.group_by("g").agg(roc_auc=columns.map_batches(one, pl.Float64, returns_scalar=True))

tables = [*map(streamed, (verb, lazy, job)), *map(grouped, (verb, job))]
print({x["roc_auc"].min() for x in tables})
"""


def test_scores_are_ranked_inside_a_function_that_polars_calls():
    one_thread = os.environ | {"POLARS_MAX_THREADS": "1"}
    command = [sys.executable, "-c", NESTED]
    assert subprocess.check_output(command, text=True, env=one_thread, timeout=30) == "{1.0}\n"
