"""Renaming classes, and labels that nearly match."""

import json
import shlex

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import hitmiss as hm
from tests.conformance.routes import stored

NAMES = {0: "cat", 1: "dog", 2: "bird"}


@pytest.fixture(scope="module")
def pets():
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 300)
    p, q = (np.where(random.random(300) < x, y, random.integers(0, 3, 300)) for x in (0.7, 0.5))
    more = {"w": random.random(300), "user": np.arange(300) % 40, "g": np.arange(300) % 2}
    return pl.DataFrame({"y": y, "p": p, "q": q, "s": (random.random(300) + (y == 1)) / 2, **more})


def named(frame, *columns, names=NAMES):
    return frame.with_columns(pl.col(*columns).replace_strict(names))


def csv(tmp_path, rows, header="y,p", name="rows.csv"):
    (tmp_path / name).write_text("\n".join([header, *rows.split()]) + "\n")
    return tmp_path / name


def same(one, other, *tables):
    for name in tables or ("summary", "per_class", "confusion_matrix"):
        assert_frame_equal(getattr(one, name), getattr(other, name))


def test_classes_merge_swap_and_go_missing(source, pets):
    frame = named(pets, "y", "p", names={0: "a", 1: "b", 2: "c"})
    frame[0, "y"], frame[1, "p"] = "?", "?"
    relabel = {"a": "b", "b": "a", "c": "a", "?": None}
    options = {"by": "g", "weight": "w", "cluster": "user", "confidence": 0.9}
    found = hm.evaluate(**source(frame), relabel=relabel, **options)
    clean = frame.with_columns(pl.col("y", "p").replace(relabel))
    same(found, hm.evaluate(clean, **options))
    assert (found.summary["unlabelled"].sum(), found.summary["abstained"].sum()) == (1, 1)
    assert found.notes == []


@pytest.mark.not_native
def test_names_meet_ids(source, pets):
    found = hm.evaluate(**source(named(pets, "y")), relabel=NAMES, positive="dog")
    assert found.summary["f1_macro"][0] == pytest.approx(
        sk.f1_score(pets["y"], pets["p"], average="macro")
    )
    assert found.per_class["label"].to_list() == ["bird", "cat", "dog"]


def test_ids_become_names(source, pets):
    found = hm.evaluate(**source(pets), relabel={0: "cat", 1: "dog"})
    assert found.per_class["label"].to_list() == ["2", "cat", "dog"]


@pytest.mark.parametrize("kind", ["frame", "pyarrow", "csv", "jsonl"])
@pytest.mark.parametrize("truth", [[1, 2, 5, 5], ["1", "2", "5", "N/A"], [1.0, 2.0, 5.0, None]])
def test_grades_are_integers_once_the_words_are_gone(tmp_path, kind, truth):
    frame = pl.DataFrame({"y": truth, "p": ["1", "N/A", "4", "5"]})
    rows = stored(frame, kind, tmp_path / "rows")
    found = hm.evaluate(rows, relabel={"N/A": None}, positive=5)
    assert found.per_class["label"].to_list() == [1, 2, 4, 5]
    assert found.summary["abstained"][0] == 1


def test_an_enum_keeps_its_order():
    scale = pl.Enum(["low", "mid", "high", "top"])
    frame = pl.DataFrame({"y": ["low", "top", "mid"], "p": ["high", "high", "mid"]}).cast(scale)
    found = hm.evaluate(frame, relabel={"top": "high", "low": "poor"})
    assert found.per_class["label"].to_list() == ["poor", "mid", "high"]
    assert found.per_class["label"].dtype == pl.Enum(["poor", "mid", "high"])


@pytest.mark.parametrize(
    ("relabel", "message"),
    [
        ({0: "a", 1: "b"}, "holds fractions"),
        ({0.5: 1}, "one is text and the other is numbers"),
        (["a"], "maps old classes to new ones"),
        ({"a": 0.5}, "A class is text"),
    ],
)
def test_what_is_still_refused(relabel, message):
    with pytest.raises(hm.HitmissError, match=message):
        hm.evaluate(pl.DataFrame({"y": [*"aab"], "p": [0.0, 0.5, 1.0]}), relabel=relabel)


def test_booleans_are_found_by_value():
    frame = pl.DataFrame({"y": [True, False], "p": [1.0, 0.0]})
    assert hm.evaluate(frame, relabel={1: "yes", False: "no"}).summary["accuracy"][0] == 1


def test_text_stays_text_if_the_new_class_is_text():
    frame = pl.DataFrame({"y": ["1", "Y"], "p": ["1.0", "1"]})
    found = hm.evaluate(frame, relabel={"Y": "1", "1.0": "1"})
    assert found.per_class["label"].to_list() == ["1"]


def test_with_case_ignored_and_nulls(tmp_path):
    path = csv(tmp_path, "Y,yes y,YES n,? N,No")
    found = hm.evaluate(path, relabel={"Y": "Yes", "n": "no"}, ignore_case=True, nulls="?")
    assert found.per_class.select("label", "tp").rows() == [("no", 1), ("yes", 2)]
    with pytest.raises(hm.HitmissError, match='"y" two new names'):
        hm.evaluate(path, relabel={"Y": "yes", "y": "no"}, ignore_case=True)


@pytest.mark.not_native
def test_scores_use_the_new_names(source, pets):
    options = {"score": "s", "positive": "dog", "threshold": 0.4, "confidence": 0.9}
    names = {0: "other", 1: "dog", 2: "other"}
    found = hm.evaluate(**source(pets), relabel=names, **options)
    same(found, hm.evaluate(named(pets, "y", names=names), **options))
    assert found.summary["roc_auc"][0] == pytest.approx(sk.roc_auc_score(pets["y"] == 1, pets["s"]))
    found.require("recall[dog]>0.5")


@pytest.mark.parametrize(
    ("scores", "relabel"),
    [
        ({"score": {0: "a", 1: "b", 2: "c"}}, {2: 1}),
        ({"score": "all"}, {2: 1}),
        ({"score": "all"}, NAMES),
        ({"score": "all", "positive": 1, "threshold": 0.5}, {2: 1}),
        ({"score": "all", "classes": [*NAMES.values()]}, {"bird": "dog"}),
    ],
)
def test_a_class_with_a_score_is_not_given_away(scores, relabel):
    frame = pl.DataFrame(np.eye(3), schema=list("abc"))
    frame = frame.with_columns(y=pl.int_range(3), all=pl.concat_list("a", "b", "c"))
    with pytest.raises(hm.HitmissError, match="has a score, and scores are not renamed or merged"):
        hm.evaluate(frame, "y", relabel=relabel, **scores)


@pytest.mark.parametrize("named", [{"positive": 1}, {"positive": "1"}, {"labels": [0, 1]}])
def test_numbers_still_name_their_classes_beside_a_new_word(pets, named):
    found = hm.evaluate(pets, "y", "p", relabel={2: "other"}, **named)
    plain = {k: 1 if x == "1" else x for k, x in named.items()}
    same(found, hm.evaluate(pets, "y", "p", **plain), "summary")


def test_ids_may_move_to_the_positions_of_their_scores():
    found = hm.evaluate(truth=[1, 2, 3], score=np.eye(3), relabel={1: 0, 2: 1, 3: 2})
    assert found.summary["accuracy"][0] == 1


@pytest.mark.not_native
def test_class_scores_use_the_new_names(source):
    frame = pl.DataFrame({"y": [0, 1, 1, 9], "a": [0.8, 0.3, 0.6, 0.5], "b": [0.2, 0.7, 0.4, 0.5]})
    relabel = {0: "cat", 1: "dog", 9: None}
    found = hm.evaluate(**source(frame), score={"cat": "a", "dog": "b"}, relabel=relabel).summary
    assert found.select("rows", "accuracy", "roc_auc_macro").row(0) == (3, 2 / 3, 1)


def test_comparisons_and_leaderboards(pets):
    mixed = named(pets, "y", "q").with_columns(r=pl.col("p").reverse(), g=pl.col("user") // 2)
    clean = named(mixed, "p", "r")
    found = hm.compare_in_detail(mixed, "y", "p", "q", relabel=NAMES)
    same(found, hm.compare_in_detail(clean, "y", "p", "q"), "summary", "per_class")
    models = {"predictions": ["p", "q", "r"], "by": "g"}
    board = hm.leaderboard_in_detail(mixed, "y", relabel=NAMES | {7: "fish"}, **models)
    same(board, hm.leaderboard_in_detail(clean, "y", **models), "summary")
    assert [x for x in board.notes if "relabel" in x] == [
        'No row has "7", so `relabel` changed nothing there.'
    ]


def test_saved_counts(pets, tmp_path):
    options = {"by": "g", "weight": "w", "cluster": "user"}
    relabel = {0: None, 2: 1, 1: 5}
    hm.count(pets, **options).save(tmp_path / "counts.parquet")
    found = hm.evaluate(tmp_path / "counts.parquet", relabel=relabel, confidence=0.9)
    direct = hm.evaluate(pets, relabel=relabel, confidence=0.9, **options)
    same(found, direct)
    assert_frame_equal(found.counts.table, direct.counts.table)


def test_class_counts_can_be_renamed_but_not_merged(pets):
    counts = hm.count(pets, matrix=False)
    same(hm.evaluate(counts, relabel=NAMES), hm.evaluate(named(pets, "y", "p")), "per_class")
    for relabel in ({0: 1}, {0: None}):
        with pytest.raises(hm.HitmissError, match="needs counts of pairs"):
            hm.evaluate(counts, relabel=relabel)


def test_counts_at_a_threshold_rename_their_positive_class(pets):
    counts = hm.count(pets, score="s", positive=1, threshold=0.4)
    names = {0: "other", 1: "dog", 2: "other"}
    direct = hm.evaluate(pets, score="s", positive="dog", threshold=0.4, relabel=names)
    same(hm.evaluate(counts, relabel=names), direct, "per_class")
    with pytest.raises(hm.HitmissError, match="must keep that class"):
        hm.evaluate(counts, relabel={1: None})


def test_shards_that_lack_a_class_still_merge():
    shards = [pl.DataFrame({"y": [x], "p": [x]}) for x in ("1", "N/A", "other")]
    total = sum(hm.count(x, relabel={"N/A": None}) for x in shards)
    assert hm.evaluate(total).per_class["label"].to_list() == ["1", "other"]


def test_the_command_line(cli, tmp_path):
    path = csv(tmp_path, "cat,0 dog,1 dog,NA cat,?")
    flags = ["--relabel=0=cat", "--relabel=1=dog", "--relabel=?=", "--relabel=2=bird"]
    found = json.loads(cli("report", path, *flags, "--null=NA", "--format=json").stdout)
    assert (found["summary"][0]["abstained"], found["summary"][0]["accuracy"]) == (2, 0.5)
    assert found["notes"] == ['No row has "2", so `relabel` changed nothing there.']
    counted = cli("count", path, *flags, "--null=NA", "-o", "counts.parquet")
    assert (counted.exit_code, counted.stderr) == (0, f"Note: {found['notes'][0]}\n")


@pytest.mark.parametrize(
    ("true", "other", "flag"),
    [
        ("yes", " yes", "--relabel ' yes=yes'"),
        ("1", "1.0", "--relabel 1.0=1"),
        ("cat", "Cat", "--ignore-case"),
        ("café", "cafe\u0301", "--ignore-case"),
    ],
)
def test_labels_that_nearly_match(cli, tmp_path, true, other, flag):
    frame = pl.DataFrame({"y": [true, "2"], "p": [other, "2"], "q": [true, "2"]})
    frame.write_parquet(tmp_path / "rows.parquet")
    for command in (
        ["report"],
        ["count", "-o", "counts.parquet"],
        ["compare", "--baseline=q", "--candidate=p"],
        ["leaderboard", "--prediction=q", "--prediction=p"],
    ):
        stopped = cli(*command, "rows.parquet")
        assert stopped.exit_code == 2
        assert f"Add {flag} if they are one class, or --match-case" in stopped.stderr
    for flags, accuracy in ((shlex.split(flag), 1), (["--match-case"], 0.5)):
        found = cli("report", "rows.parquet", "--format=json", *flags)
        assert json.loads(found.stdout)["summary"][0]["accuracy"] == accuracy
    for result in (
        hm.evaluate(frame),
        hm.evaluate(frame, matrix=False),
        hm.compare_in_detail(frame, "y", "q", "p"),
        hm.leaderboard_in_detail(frame, "y", ["q", "p"]),
    ):
        assert sum("They count as two classes" in x for x in result.notes) == 1


def test_no_class_in_common(cli, tmp_path):
    path = csv(tmp_path, "cat,LABEL_0,cat dog,LABEL_1,cat", "y,p,q")
    for command in (
        ["report"],
        ["report", "--no-matrix"],
        ["compare", "--baseline=q", "--candidate=p"],
    ):
        stopped = cli(*command, path)
        assert stopped.exit_code == 2
        assert "--relabel LABEL_0=cat --relabel LABEL_1=dog" in stopped.stderr
    assert "only pairs them in sorted order" in stopped.stderr
    for way in ("--match-case", "--labels=cat,dog,LABEL_0,LABEL_1"):
        assert "no class in common" in cli("report", path, way).stdout
    counted = cli("count", path, "-o", "counts.parquet")
    assert (counted.exit_code, "no class in common" in counted.stderr) == (0, True)
    mended = cli(
        "report",
        "counts.parquet",
        "--relabel=LABEL_0=cat",
        "--relabel=LABEL_1=dog",
        "--require=accuracy>=1",
    )
    assert mended.exit_code == 0
    [note] = hm.evaluate(path).notes
    assert "no class in common" in note
    assert any(
        x.startswith("p: The truth") for x in hm.leaderboard_in_detail(path, "y", ["p", "q"]).notes
    )


def test_a_model_that_misses_the_only_class_fails_its_gate(cli, tmp_path):
    assert cli("report", csv(tmp_path, "1,0 1,0"), "--require=accuracy>0").exit_code == 1


@pytest.mark.parametrize("word", ["Total", "Grand Total", "cat total", "TOTALS:"])
def test_a_row_of_totals_is_not_silently_a_class(cli, tmp_path, word):
    path = tmp_path / "pivot.csv"
    path.write_text(f"y,p,q,s,n\ncat,cat,cat,0.9,3\ndog,cat,dog,0.6,1\n{word},,,,4\n")
    for command in (
        ["report"],
        ["report", "--no-matrix"],
        ["report", "--score=s", "--positive=cat", "--threshold=0.5"],
        ["compare", "--baseline=q", "--candidate=p"],
    ):
        stopped = cli(*command, path, "--weight=n")
        assert (stopped.exit_code, "a table's totals" in stopped.stderr) == (2, True)
    assert cli("report", path, "--match-case").exit_code == 0
    assert any(f'truth is "{word}"' in x for x in hm.evaluate(path).notes)
    assert shlex.quote(f"{word}=") in stopped.stderr
    assert cli("report", path, f"--relabel={word}=").exit_code == 0
    mended = hm.evaluate(path, weight="n", relabel={word: None})
    assert (mended.summary["accuracy"].item(), mended.notes) == (0.75, [])


@pytest.mark.parametrize("matrix", [True, False])
def test_a_class_called_total_is_a_class(tmp_path, matrix):
    path = csv(tmp_path, "total,tax total, tax,tax teetotal,")
    assert hm.evaluate(path, matrix=matrix).notes == []


@pytest.mark.parametrize("models", ["pq", "qp"])
def test_so_it_is_if_one_of_two_models_answers(tmp_path, models):
    path = csv(tmp_path, "total,total, tax,tax,tax", "y,p,q")
    assert not any("totals" in x for x in hm.compare_in_detail(path, "y", *models).notes)


def test_totals_hide_no_other_doubt(cli, tmp_path):
    path = csv(tmp_path, "cat,LABEL_0 dog,LABEL_1 Total,")
    assert "no class in common" in cli("report", path, "--labels=cat,dog,Total").stderr


def test_stray_answers():
    frame = pl.DataFrame({"y": ["a", "b", "b", None], "p": ["a", "b", "maybe", "x"], "q": "a"})
    for result in (
        hm.evaluate(frame),
        hm.evaluate(frame, matrix=False),
        hm.compare_in_detail(frame, "y", "q", "p"),
        hm.leaderboard_in_detail(frame, "y", ["q", "p"], metric="f1_macro"),
    ):
        [note] = [x for x in result.notes if 'labels="truth"' in x]
        assert '1 class is predicted but never true ("maybe")' in note
    for options in ({"labels": "truth"}, {"labels": ["a", "b"]}, {"metrics": "accuracy"}):
        assert hm.evaluate(frame, **options).notes == []


@pytest.mark.parametrize(
    ("rows", "relabel", "classes", "missing"),
    [
        ("1,1 NA,0 0,NA", None, [0, 1], (1, 1)),
        ("TRUE,TRUE NA,FALSE FALSE,NA", None, [False, True], (1, 1)),
        ("EU,EU NA,NA", None, ["EU", "NA"], (0, 0)),
        ("1,1 NA,2 2,unsure", None, ["1", "2", "unsure"], (1, 0)),
        ("a,0 b,1 b,NA", {0: "a", 1: "b"}, ["a", "b"], (0, 1)),
        ("1,1 NA,? 2,NA", {"?": None}, [1, 2], (1, 1)),
        ("1,1 NA,NA", {"NA": 0}, [0, 1], (0, 0)),
        ("1.000000000000000000e+00,1 1e+05,100000", None, [1, 100_000], (0, 0)),
    ],
)
def test_na_is_missing_among_numbers(tmp_path, rows, relabel, classes, missing):
    found = hm.evaluate(csv(tmp_path, rows), relabel=relabel)
    assert found.per_class["label"].to_list() == classes
    assert found.summary.select("unlabelled", "abstained").row(0) == missing


@pytest.mark.parametrize("matrix", [True, False])
@pytest.mark.parametrize("known", ["1,0,7,2 0,0,8,1", "TRUE,FALSE,TRUE,2", "EU,EU,EU,2"])
def test_a_shard_of_nothing_but_na_merges_as_its_rows_would(tmp_path, known, matrix):
    paths = [csv(tmp_path, x, "y,p,g,w", f"{i}.csv") for i, x in enumerate(["NA,NA,NA,3", known])]
    options = {"by": "g", "weight": "w", "matrix": matrix}
    total = sum(hm.count(path, **options) for path in paths)
    same(hm.evaluate(total), hm.evaluate(paths, **options), "summary", "per_class")


def test_na_is_no_cluster_among_numbers(tmp_path):
    paths = [csv(tmp_path, x, "y,p,c", f"{i}.csv") for i, x in enumerate(["1,1,NA", "0,0,7"])]
    with pytest.raises(hm.HitmissError, match="needs its cluster"):
        hm.count(paths, cluster="c")
    with pytest.raises(hm.HitmissError, match="needs its cluster"):
        sum(hm.count(path, cluster="c") for path in paths)
