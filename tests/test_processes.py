"""Workers, signals and full disks."""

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
