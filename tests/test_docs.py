"""The examples in the README and docs/ run, each page from top to bottom."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def examples(page, language):
    """Each block, with the output that is shown right after it."""
    pattern = rf"(?ms)^```{language}\n(.*?)^```(?:\s*```text\n(.*?)^```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"))


def assert_printed(shown, output):
    printed = [x.rstrip() for x in output.splitlines()]
    assert [x for x in shown.splitlines() if x.rstrip() not in ("...", *printed)] == []


def having(language):
    return pytest.mark.parametrize(
        "page", [x for x in PAGES if blocks(x, language)], ids=lambda x: x.name
    )


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)


@having("python")
def test_python(page, capsys):
    """They print the lines shown after them."""
    names = {}
    for code, shown in examples(page, "python"):
        exec(code, names)
        assert_printed(shown, capsys.readouterr().out)


@having("sql")
def test_sql(page):
    db = duckdb.connect()
    db.execute((ROOT / "sql/duckdb/hitmiss.sql").read_text(encoding="utf-8"))
    for statement in db.extract_statements(
        re.sub(r"(?m)^\.read .*", "", "".join(blocks(page, "sql")))
    ):
        assert db.execute(statement).fetchall()


@having("sh")
def test_commands(page):
    """They print the lines shown after them. What installs or tests is left to .ci/run."""
    assert "hitmiss " in "".join(blocks(page, "sh"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for commands, shown in examples(page, "sh"):
        printed = ""
        for line in re.findall(r"(?m)(?:^|\.venv/bin/)(hitmiss .*)", commands):
            env = os.environ | {"PATH": path}
            run = subprocess.run(line, shell=True, env=env, capture_output=True, encoding="utf-8")
            assert run.returncode == 0, run.stderr
            printed += run.stdout
        assert_printed(shown, printed)


def test_the_plan_that_is_shown_is_the_one_that_prints():
    page = ROOT / "docs/engines.md"
    [command], [shown] = blocks(page, "sh"), blocks(page, "text")
    arguments = [sys.executable, "-m", *shlex.split(command)]
    assert subprocess.check_output(arguments, text=True) == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [x for x in targets if not (page.parent / x).exists()] == []
