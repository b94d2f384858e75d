"""Notes on what would mislead a reader of a result. A clean one has none."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier

import hitmiss as hm

DATA = Path(__file__).parent.parent / "data"
NO_BETTER, TINY, STRAY = "no better than", "tiny class", "never true"


def table(*cells, columns="y p"):
    """Each cell is a row's values, and how many times it occurs."""
    rows = [row for *row, times in cells for _ in range(times)]
    return pl.DataFrame(rows, columns.split(), orient="row", infer_schema_length=None)


def about(words, result):
    return [x for x in result.notes if words in x]


def decent(random, rows, classes, accuracy=0.85):
    y = random.permutation(np.arange(rows) % classes)
    wrong = (y + random.integers(1, classes, rows)) % classes
    return pl.DataFrame({"y": y, "p": np.where(random.random(rows) < accuracy, y, wrong)})


LAZY = table(("ok", "ok", 88), ("ok", "fraud", 2), ("fraud", "ok", 9), ("fraud", "fraud", 1))
LONG_TAIL = table(
    *[(x, x, 90) for x in "abc"], ("a", "b", 10), ("b", "c", 10), ("d", "a", 2), ("e", "b", 1)
)


@pytest.fixture(scope="module")
def messy():
    """Every note on labels is due."""
    random = np.random.default_rng(0)
    y = random.choice([*"abcde", None], 2000, p=[0.5, 0.15, 0.08, 0.005, 0.005, 0.26])
    p = np.where((random.random(2000) < 0.5) & np.isin(y, ["a", "b"]), y, "a")
    p = np.where(random.random(2000) < 0.25, random.choice(["?", None, None, None], 2000), p)
    more = {"w": random.random(2000) + 0.5, "g": random.choice([*"uvwxy"], 2000)}
    return pl.DataFrame({"y": y.tolist(), "p": p.tolist(), **more})


def test_the_real_models_have_none():
    digits, cancer = DATA / "digits.parquet", DATA / "breast_cancer.csv"
    for result in (
        hm.evaluate(digits),
        hm.evaluate(digits, by=["model", "fold"]),
        hm.evaluate(cancer, by="fold", score="prob_malignant", positive="malignant"),
        hm.evaluate(DATA / "routing.parquet", by="ts:day"),
        hm.compare_in_detail(
            DATA / "digits_side_by_side.parquet", "label", "logistic", "naive_bayes"
        ),
        hm.leaderboard_in_detail(
            DATA / "breast_cancer_scores.csv",
            "label",
            ["tree", "forest"],
            metric="roc_auc",
            positive="malignant",
        ),
    ):
        assert result.notes == []


@pytest.mark.parametrize("rows", [2, 3, 5, 12, 30, 100, 5000])
def test_nor_have_decent_or_perfect_ones(rows):
    random = np.random.default_rng(rows)
    for classes in (x for x in (2, 3, 10, 500) if x <= rows):
        for accuracy in (0.85, 0.9, 1):
            frame = decent(random, rows, classes, accuracy)
            assert hm.evaluate(frame).notes == []


def test_nor_have_many_small_groups_of_which_some_look_bad_by_chance():
    random = np.random.default_rng(0)
    frame = decent(random, 60_000, 2, 0.77).with_columns(g=pl.int_range(60_000) // 30)
    frame = frame.with_columns(s=pl.col("y") + random.normal(size=60_000))
    result = hm.evaluate(frame, "y", "p", by="g", score="s", positive=1)
    assert result.summary["accuracy"].min() <= 0.5
    assert result.notes == []


@pytest.mark.parametrize("weighted", [False, True])
def test_no_better_than_the_commonest_class(weighted):
    frame = LAZY.with_columns(
        w=pl.when(y="fraud", p="ok").then(20.0 if weighted else 1).otherwise(1)
    )
    y, p, w = frame
    constant = DummyClassifier().fit(y, y, sample_weight=w).predict(y)
    own, other = (sk.accuracy_score(y, x, sample_weight=w) for x in (p, constant))
    [note] = hm.evaluate(frame, weight="w" if weighted else None).notes
    assert f'{own:.4f} against {other:.4f} for "{constant[0]}"' in note
    assert constant[0] == ("fraud" if weighted else "ok")


def test_but_only_where_accuracy_is_shown_and_is_the_aim():
    assert hm.evaluate(LAZY, metrics=["mcc", "f1_macro"]).notes == []
    assert hm.evaluate(LAZY.filter(y="ok"), labels="truth").notes == []
    alerts = {"source": DATA / "alerts.parquet", "score": "risk", "positive": "fraud"}
    chosen = hm.evaluate(**alerts, min_recall=0.99)
    given = hm.evaluate(**alerts, threshold=chosen.best_threshold["threshold"].item())
    assert (len(about(NO_BETTER, chosen)), len(about(NO_BETTER, given))) == (0, 1)


def test_a_tie_is_no_better_whatever_the_weights_round_to():
    frame = table(("a", "a", 0.1, 300), ("b", "a", 0.3, 100), columns="y p w")
    [note] = about(NO_BETTER, hm.evaluate(frame, weight="w"))
    assert '0.5000 against 0.5000 for "a"' in note


def test_frequencies_are_the_rows_that_they_stand_for():
    for frame in (LAZY, LONG_TAIL):
        counted = hm.evaluate(frame.group_by("y", "p").len(), weight="len", weight_kind="frequency")
        figures = (
            re.findall(r"\d\.\d{4}", " ".join(x.notes)) for x in (counted, hm.evaluate(frame))
        )
        assert next(figures) == next(figures) != []


def test_the_worst_groups_are_named_and_the_rest_counted():
    random = np.random.default_rng(0)
    accuracies = [0.9] * 30 + [0.4, 0.1, 0.3, 0.2, 0.35]
    frame = pl.concat(decent(random, 400, 2, x).with_columns(g=i) for i, x in enumerate(accuracies))
    [note] = hm.evaluate(frame, by="g").notes
    assert re.search(r"in 5 of 35 groups: g = 31 .*; g = 33 .*; g = 32 .* and 2 more\.", note)


def test_small_groups_do_not_hide_a_constant_answer():
    frame = pl.DataFrame({"y": np.arange(200) % 10 == 0, "p": False, "g": np.arange(200) // 10})
    assert "in 20 of 20 groups" in about(NO_BETTER, hm.evaluate(frame, by="g"))[0]


@pytest.mark.parametrize("options", [{}, {"metrics": "recall_macro"}, {"labels": "truth"}])
def test_tiny_classes(options):
    y, p = frame = pl.concat([LONG_TAIL, table(("c", "?", 1))])
    score = sk.recall_score if "metrics" in options else sk.f1_score
    listed = [*"abcde"] if "labels" in options else None
    shown, rest = (
        score(y, p, labels=x, average="macro", zero_division=0) for x in (listed, [*"abc"])
    )
    [note] = about(TINY, hm.evaluate(frame, **options))
    assert f'2 tiny classes ("d", "e"), with 3 of the {len(frame)} rows' in note
    assert f"from {shown:.4f} to {rest:.4f}" in note


def test_tiny_classes_that_drag_nothing_that_is_shown():
    assert hm.evaluate(LONG_TAIL, metrics=["accuracy", "f1_weighted"]).notes == []
    assert hm.evaluate(LONG_TAIL, labels=[*"abcd"]).notes == []
    assert hm.evaluate(LONG_TAIL, metrics="precision_macro", zero_division="skip").notes == []
    assert hm.evaluate(LONG_TAIL.with_columns(p="y")).notes == []
    assert hm.evaluate(table(("ok", "ok", 500), ("bad", "bad", 3), ("bad", "ok", 3))).notes == []


def test_strays_say_by_how_much():
    y, p = frame = table(("a", "a", 40), ("b", "b", 40), ("b", "?", 1))
    shown, rest = (sk.f1_score(y, p, labels=x, average="macro") for x in (None, ["a", "b"]))
    [note] = hm.evaluate(frame).notes
    assert f"f1_macro from {shown:.4f} to {rest:.4f}" in note
    assert hm.evaluate(frame, metrics="recall_macro", zero_division="skip").notes == []


def test_averages_are_those_of_the_group_that_is_named(messy):
    result = hm.evaluate(messy, by="g", weight="w")
    for words, labels in ((STRAY, "truth"), (TINY, [*"abc"])):
        [note] = about(words, result)
        *figures, group = re.search(r"from (\S+) to (\S+) in g = (\w)", note).groups()
        tables = result.summary, hm.summary(messy, "y", "p", by="g", weight="w", labels=labels)
        assert figures == [f"{x.filter(g=group)['f1_macro'].item():.4f}" for x in tables]


def test_a_class_that_is_never_predicted():
    frame = table(("a", "a", 50), ("b", "b", 50), ("c", "a", 20))
    [note] = hm.evaluate(frame).notes
    assert note.startswith('"c" is never predicted, so all its 20 rows')
    assert hm.evaluate(frame, metrics="f1", positive="c").notes == [note]
    assert hm.evaluate(frame, metrics="f1", positive="a").notes == []


def test_many_unlabelled_rows():
    labelled = [("a", "a", 0, 400), ("b", "b", 0, 400), ("a", "a", 1, 10)]
    late = table(*labelled, (None, "a", 1, 40), columns="y p g")
    assert hm.evaluate(late).notes == []
    assert "in 1 of 2 groups: g = 1 (40 of 50, or 80%)" in hm.evaluate(late, by="g").notes[0]
    assert "no truth (40 of 50, or 80%)" in hm.evaluate(late, where="g = 1").notes[0]


def test_many_unanswered_rows():
    cells = ("a", "a", 1, 45), ("b", "b", 1, 27), ("b", "a", 1, 8), ("a", None, 0.1, 20)
    frame = table(*cells, columns="y p w")
    [note] = hm.evaluate(frame).notes
    assert "no answer (20 of 100, or 20%)" in note
    assert f"accuracy is {sk.accuracy_score(*frame.drop_nulls()['y', 'p']):.4f}" in note
    assert hm.evaluate(frame, weight="w").notes == []


def test_scores_of_the_other_class_and_rows_with_none():
    frame = pl.read_csv(DATA / "breast_cancer_scores.csv")
    frame = frame.with_columns(
        other=1 - pl.col("tree"), some=pl.when(pl.col("fold") > 1).then("tree")
    )
    auc = sk.roc_auc_score(frame["label"] == "malignant", frame["other"])
    models = {"baseline_score": "other", "candidate_score": "some"}
    options = {"source": frame, "truth": "label", "positive": "malignant"}
    [low] = hm.evaluate(**options, score="other", metrics="roc_auc").notes
    [lacking] = hm.evaluate(**options, score="some", metrics="roc_auc").notes
    assert f"well under 0.5 ({auc:.4f})" in low
    assert f"no score ({frame['some'].null_count()} of {len(frame)}," in lacking
    compared = hm.compare_in_detail(**options, **models, metrics="roc_auc")
    assert compared.notes == [f"other (baseline): {low}", f"some (candidate): {lacking}"]


def test_a_few_rows_with_most_of_the_weight():
    frame = decent(np.random.default_rng(0), 1000, 2, 1)
    w = np.where(np.arange(1000) < 5, 1000.0, 1)
    [note] = hm.evaluate(frame.with_columns(w=w), weight="w").notes
    assert f"1,000 rows tell as much as {w.sum() ** 2 / (w @ w):.0f} of" in note
    assert hm.evaluate(frame.with_columns(w=w), weight="w", weight_kind="frequency").notes == []


@pytest.mark.parametrize("options", [{}, {"by": "g", "weight": "w"}])
def test_they_are_the_same_on_every_engine_and_for_saved_counts(source, messy, options, tmp_path):
    backwards = messy.cast({"y": pl.Enum([*"edcba"]), "g": pl.Enum([*"yxwvu"])})
    expected = hm.evaluate(backwards, "y", "p", **options).notes
    assert len(expected) == 6
    for matrix in (True, False):
        given = {"truth": "y", "prediction": "p", "matrix": matrix, **source(messy), **options}
        hm.count(**given).save(path := tmp_path / f"{matrix}.parquet")
        assert hm.evaluate(**given).notes == hm.evaluate(path).notes == expected


def test_two_models_are_named_unless_a_note_is_of_both(messy, tmp_path):
    frame = messy.with_columns(q=pl.col("y").fill_null("a"))
    *own, shared = hm.evaluate(frame, "y", "p").notes
    compared = hm.compare_in_detail(frame, "y", "q", "p")
    assert compared.notes == [*(f"p (candidate): {x}" for x in own), shared]
    compared.counts.save(tmp_path / "counts.parquet")
    assert hm.compare_in_detail(tmp_path / "counts.parquet").notes == compared.notes


def test_a_leaderboard_is_not_flooded():
    random = np.random.default_rng(0)
    y = np.arange(200) % 10 == 0
    models = {f"m{i}": y ^ (random.permutation(200) < 30 + i) for i in range(6)}
    frame = pl.DataFrame({"y": y, "good": y, **models})
    board = hm.leaderboard_in_detail(frame, "y", ["good", *reversed(models)])
    notes = board.notes
    assert [x.partition(":")[0] for x in notes] == ["m0", "m1", "m2"]
    assert notes[-1].endswith("m3, m4, m5.")


def test_names_are_short_and_inert():
    name = "\x1b[31m" + "x" * 500
    frame = pl.concat([table((name, name, 90), ("b", name, 10))] * 2).with_columns(g=pl.lit(name))
    notes = hm.evaluate(frame, by="g").notes
    assert notes
    assert all(x.isprintable() and len(x) < 400 for x in notes)


def test_a_report_has_them_and_a_shard_has_none(cli, messy):
    messy.write_parquet("rows.parquet")
    counted = cli("count", "rows.parquet", "-o", "counts.parquet")
    assert (counted.exit_code, counted.stderr) == (0, "")
    report = cli("report", "counts.parquet", "--format=json")
    assert json.loads(report.stdout)["notes"] == hm.evaluate(messy).notes != []
