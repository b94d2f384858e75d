"""Reports show the numbers, and labels stay text in each of them."""

import csv
import io
import json
import os
import re
import shutil
import sys

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

import hitmiss as hm
from tests import oracle
from tests.conftest import ROOT

HOSTILE = [
    *("\x1b[31mred", "[bold]x[/bold]", ":smile:", "=1+1", "@team", "a|b", "`c`", "**d**", "e\nf"),
    *("</script><script>window.hacked=1</script>", "<img src=x onerror=window.hacked=1>"),
]
NASTY = pl.DataFrame({"y": HOSTILE, "p": HOSTILE[::-1], "<i>": HOSTILE})


def many(classes):
    frame = oracle.predictions(0, 100 * classes, classes)
    days = pl.datetime(2027, 1, 1) + pl.duration(hours=pl.int_range(pl.len()) % 240)
    return frame.with_columns(t=days, s=pl.col("w") / 6 + 0.4 * (pl.col("y") == -4))


def test_terminal():
    text = hm.evaluate(NASTY, by="<i>", matrix=True).report()
    assert "\x1b" not in text
    assert all(x in text for x in ("\\x1b[31mred", "[bold]x[/bold]", ":smile:", "e\\nf"))


def test_many_classes_show_the_most_confused_pairs():
    text = str(hm.evaluate(many(200), matrix=True))
    assert "Most confused pairs" in text
    assert "Confusion matrix" not in text
    assert max(map(len, text.splitlines())) <= 120


def test_markdown():
    page = (
        MarkdownIt()
        .enable("table")
        .render(hm.evaluate(NASTY, by="<i>", matrix=True).report("markdown"))
    )
    assert not any(tag in page for tag in ("<script", "<img", "<strong", "<i>"))
    assert all(f"<code>{x}</code>" in page for x in ("a|b", "`c`", "@team", "**d**"))
    assert len(hm.evaluate(many(1000), by="g", matrix=True).report("markdown")) < 65_536


def test_csv_has_no_formulas():
    rows = list(csv.DictReader(io.StringIO(hm.evaluate(NASTY, metrics="mcc").report("csv"))))
    assert {"'=1+1", "'@team", "e\nf"} <= {row["label"] for row in rows}
    assert not any("\x1b" in row["label"] for row in rows)
    assert float(rows[0]["mcc"]) == pytest.approx(0)


def test_json_is_strict():
    frame = pl.DataFrame({"y": [1, 0], "s": [0.1, 0.9], "g": [np.nan, np.nan]})
    text = hm.evaluate(frame, "y", score="s", positive=1, by="g", fp_cost=9, fn_cost=1).report(
        "json"
    )
    [best] = json.loads(text, parse_constant=pytest.fail)["best_threshold"]
    assert (best["g"], best["threshold"], best["precision"]) == (None, "inf", None)


def test_a_notebook_gets_escaped_tables():
    html = hm.evaluate(NASTY)._repr_html_()
    assert "&lt;img src=x" in html
    assert "<script" not in html


def test_charts_in_python():
    result = hm.evaluate(
        many(2).drop("p"), "y", score="s", positive=-4, by="t:day", confidence=0.95
    )
    charts = result.charts()
    assert list(charts) == [
        "Confusion: all groups",
        "Worst groups",
        "Trend",
        "ROC curve",
        "Precision and recall",
        "Calibration",
    ]
    assert all("vega-lite" in chart.to_dict()["$schema"] for chart in charts.values())


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "altair", None)
    with pytest.raises(hm.HitmissError, match=r'pip install "hitmiss\[html\]"'):
        hm.evaluate(NASTY).report("html")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        )


RESULTS = {
    "2 classes": lambda: hm.evaluate(
        many(2).drop("p"), "y", score="s", positive=-4, by="t:day", confidence=0.95
    ),
    "10 classes": lambda: hm.evaluate(ROOT / "data/digits.parquet", confidence=0.95),
    "1000 classes": lambda: hm.evaluate(many(1000), confidence=0.95, resamples=100),
    "hostile": lambda: hm.evaluate(NASTY, by="<i>", matrix=True),
    "comparison": lambda: hm.compare_in_detail(
        ROOT / "data/digits_side_by_side.parquet", "label", "naive_bayes", "logistic"
    ),
}


@pytest.mark.service
@pytest.mark.parametrize("name", RESULTS)
def test_the_page_works_offline(browser, tmp_path, name):
    result, path, trouble = RESULTS[name](), tmp_path / "report.html", []
    result.save(path)
    assert path.stat().st_size < 3_000_000
    page = browser.new_page(offline=True)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith("file:") or trouble.append(request.url)
    )
    page.goto(path.as_uri())
    page.wait_for_selector(f".chart svg.marks >> nth={len(result.charts()) - 1}")
    assert trouble == []
    assert page.evaluate("window.hacked") is None

    table = page.locator("table", has=page.locator("th", has_text=re.compile("^label$"))).first
    table.locator("th").nth(-2).click()
    cells = table.locator("td:nth-last-child(2)").all_inner_texts()
    values = [float(x.split()[0]) for x in cells if x != "-"]
    assert len(values) > 5
    assert values == sorted(values)
