"""A list of scores is the same scores in columns, and logits are their probabilities."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit, softmax
from sklearn import metrics as sk

import hitmiss as hm
from tests import doors

NAMES = ["neg", "neu", "pos"]
COLUMNS = {name: f"p_{name}" for name in NAMES}
VERBS = pytest.mark.parametrize("verb", [doors.eager, doors.lazy])


def table(rows=60, classes=NAMES):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, len(classes), rows)
    logits = rng.normal(size=(rows, len(classes))) + 1.5 * np.eye(len(classes))[ids]
    probs = softmax(logits, 1)
    return pl.DataFrame(
        {
            "key": range(rows),
            "ids": ids,
            "y": np.array(classes)[ids],
            "g": rng.integers(0, 2, rows),
            "w": rng.integers(1, 4, rows) / 2,
            "probs": probs.tolist(),
            "logits": logits.tolist(),
            **{f"p_{x}": probs[:, i] for i, x in enumerate(classes)},
            **{f"z_{x}": logits[:, i] for i, x in enumerate(classes)},
        }
    )


ROWS, BINARY = table(), table(classes=["ham", "spam"])


def assert_same(found, expected, names=("summary", "per_class")):
    for name in names:
        assert_frame_equal(getattr(found, name), getattr(expected, name), check_dtypes=False)


def without(frame, row, *columns):
    return frame.with_columns(pl.when(pl.col("key") != row).then(pl.col(columns)).name.keep())


def uneven(frame):
    is_last = pl.col("key") == len(frame) - 1
    return frame.with_columns(
        probs=pl.when(is_last).then(pl.col("probs").list.head(2)).otherwise("probs")
    )


@pytest.mark.not_native
def test_lists_and_logits_on_every_engine(source):
    frame, how = (
        without(ROWS, 0, "^(p_|z_|probs|logits).*$"),
        {"by": "g", "weight": "w", "top_k": 2},
    )
    expected, given = hm.evaluate(frame, "y", score=COLUMNS, **how), source(frame) | how
    for truth, score in [
        ("y", {"score": "probs", "classes": NAMES}),
        ("ids", {"score": "logits", "classes": np.array(NAMES), "logits": True}),
        ("y", {"score": {x: f"z_{x}" for x in NAMES}, "logits": True}),
    ]:
        assert_same(hm.evaluate(truth=truth, **score, **given), expected)
    assert expected.summary["abstained"].sum() == 1


def test_one_score_from_a_list_or_a_logit_on_every_engine(source):
    frame = BINARY.with_columns(margin=pl.col("z_spam") - pl.col("z_ham"))
    how = {"positive": 1, "truth": "ids", "max_flagged": 9}
    expected, given = hm.evaluate(frame, score="p_spam", **how), source(frame) | how
    for score in ({"score": "probs"}, {"score": "margin", "logits": True}):
        found = hm.evaluate(**score, **given)
        assert_same(found, expected, ("summary", "curve", "calibration", "best_threshold"))


def test_faults_on_every_engine(source):
    given = source(uneven(ROWS)) | {"score": "probs"}
    for options, message in [
        ({"truth": "ids"}, "uneven length"),
        ({"truth": "ids", "classes": [0, 1]}, "`classes` names 2, but the first list .* has 3"),
    ]:
        with pytest.raises(hm.HitmissError, match=message):
            hm.evaluate(**given, **options)


def written(frame, path, cell):
    frame = frame.select("key", "y", "ids", "g", "probs")
    if path.suffix == ".jsonl":
        frame.write_ndjson(path)
    else:
        cells = [None if x is None else cell(x) for x in frame["probs"].to_list()]
        frame.with_columns(probs=pl.Series(cells)).write_csv(path)
    return path


def as_numpy(values):
    return np.array2string(np.array(values), precision=17, max_line_width=30)


SOURCES = {
    "array": lambda x, _: x.cast({"probs": pl.Array(pl.Float64, 3)}),
    "lazy": lambda x, _: x.lazy(),
    "arrow": lambda x, _: x.to_arrow(),
    "stream": lambda x, _: x.to_arrow().to_reader(),
    "pandas": lambda x, _: x.to_pandas(),
    "relation": lambda x, _: duckdb.connect().from_arrow(x.to_arrow()),
    "jsonl": lambda x, folder: written(x, folder / "t.jsonl", None),
    "csv": lambda x, folder: written(x, folder / "t.csv", str),
    "csv of arrays": lambda x, folder: written(x, folder / "t.csv", as_numpy),
    "csv of scalars": lambda x, folder: written(x, folder / "t.csv", lambda x: str([*np.array(x)])),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_lists_in_every_source(kind, tmp_path):
    frame = without(ROWS, 0, "^(p_|probs).*$")
    how, truths = {"score": "probs", "classes": NAMES}, frame.select("key", truth="y")
    for options in ({"truth": "ids"}, {"truth_from": truths, "on": "key", "where": "g = 1"}):
        expected = hm.evaluate(frame, "y", score=COLUMNS, where=options.get("where"))
        options = {"truth": "truth"} | options
        assert_same(hm.evaluate(SOURCES[kind](frame, tmp_path), **how, **options), expected)
    if kind != "array":
        with pytest.raises(hm.HitmissError, match="uneven length"):
            hm.evaluate(SOURCES[kind](uneven(ROWS), tmp_path), "y", **how)
    with pytest.raises(hm.HitmissError, match=r"classes are 0, 1, 2\. .* --classes"):
        hm.evaluate(SOURCES[kind](frame, tmp_path), "y", score="probs")


def test_the_filter_chooses_the_length(engine):
    both = pl.concat([BINARY.select("ids", "probs", task=1), ROWS.select("ids", "probs", task=2)])
    found = hm.evaluate(both, "ids", score="probs", where="task = 2", engine=engine)
    assert_same(found, hm.evaluate(ROWS, "ids", score="probs"))


def test_positions_are_named_before_they_are_relabelled():
    how = {"score": "probs", "classes": NAMES, "relabel": {"neu": None}}
    assert_same(hm.evaluate(ROWS, "ids", **how), hm.evaluate(ROWS, "y", **how))


def test_cells_with_no_scores(tmp_path):
    (path := tmp_path / "t.tsv").write_text("y\ts\n1\tnan\n0\t[0.7, None]\n1\t{0.2,0.8}\n1\t\n")
    assert hm.evaluate(path, score="s", positive=1).summary["abstained"].item() == 3
    path.write_text("y\ts\n1\t\n")
    assert hm.evaluate(path, score="s", classes=[0, 1]).summary["abstained"].item() == 1


def test_a_cell_that_is_no_list_of_numbers(tmp_path):
    path = written(ROWS, tmp_path / "t.csv", lambda x: "[0.1 ... 0.9]")
    with pytest.raises(hm.HitmissError, match=r'holds "\.\.\.", .* cut short'):
        hm.evaluate(path, "ids", score="probs")


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_the_command_line(cli, tmp_path, name):
    frame = ROWS.select("logits", label="ids", pred=pl.col("logits").list.arg_max().cast(int))
    (frame.write_parquet if name == "t.parquet" else frame.write_ndjson)(tmp_path / name)
    command = f"report {name} --score logits --logits --format json --classes"
    expected = hm.evaluate(ROWS, "y", score=COLUMNS).per_class["roc_auc"].to_list()
    for classes, labels in (("neg,neu,pos", NAMES), ("0,1,2", [0, 1, 2])):
        found = pl.DataFrame(json.loads(cli(*command.split(), classes).stdout)["per_class"])
        assert found["label"].to_list() == labels
        assert found["roc_auc"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("column", ["ids", "pred"])
@pytest.mark.parametrize("value", [-100, 3])
def test_a_position_out_of_range(column, value):
    frame = ROWS.with_columns(pred="ids").with_columns(pl.col(column).replace(1, value))
    how = {"truth": "ids", "score": "probs", "classes": NAMES}
    with pytest.raises(hm.HitmissError, match=f'"{column}" holds {value}, .* 0 to 2.*relabel'):
        hm.evaluate(frame, **how)
    result = hm.evaluate(frame, **how, relabel={value: None})
    assert result.summary["unlabelled" if column == "ids" else "abstained"].item() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "p_neg"}, "needs `positive`"),
        ({"score": "p_neg", "positive": 0, "classes": [0, 1]}, "holds no list"),
        ({"score": ["p_neg", "p_neu"], "classes": [0, 1]}, "holds no list"),
        ({"score": "probs", "classes": ["a", "b", "a"]}, "each once"),
        ({"score": "probs", "classes": {"a", "b", "c"}}, "each position"),
        ({"score": "probs", "classes": [1, 2, 3]}, '"0", which has no place in the list'),
        ({"score": "probs", "classes": [1, 2, 3], "positive": 1, "threshold": 0.5}, "no place"),
        ({"score": "probs", "positive": 7, "threshold": 0.5}, 'no class "7"'),
        ({"score": "probs", "threshold": 0.5}, "needs `positive`"),
        ({"score": "z_neg", "positive": 0, "metrics": "brier"}, "logits=True"),
        ({"prediction": "g", "logits": True}, "no `score`"),
        ({"prediction": "g", "classes": NAMES}, "no `score`"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(hm.HitmissError, match=message):
        hm.evaluate(ROWS, "ids", **options)


def test_positive_among_three_classes_is_as_with_columns():
    how = {"truth": "y", "positive": "neu"}
    listed = {"score": "probs", "classes": iter(NAMES), "labels": iter(NAMES)}
    assert_same(hm.evaluate(ROWS, **listed, **how), hm.evaluate(ROWS, score=COLUMNS, **how))
    found = hm.evaluate(ROWS, score="probs", classes=NAMES, threshold=0.4, **how)
    assert_same(found, hm.evaluate(ROWS, score="p_neu", threshold=0.4, **how))


def test_a_list_of_one_logit_is_one_score():
    frame = BINARY.with_columns(one=pl.concat_list("z_spam"), q=expit(BINARY["z_spam"].to_numpy()))
    found = hm.evaluate(frame, "y", score="one", positive="spam", logits=True)
    assert_same(found, hm.evaluate(frame, "y", score="q", positive="spam"))


def test_a_narrow_float_passes_its_own_threshold(engine):
    frame = pl.DataFrame({"y": [0, 1], "s": np.array([[0.9, 0.1], [0.3, 0.7]], np.float32)})
    found = hm.evaluate(frame, score="s", positive=1, threshold=0.7, engine=engine)
    assert found.summary["accuracy"].item() == 1


def test_extreme_logits(source):
    inf, nan = float("inf"), float("nan")
    sure = [[1000.0, 0.0], [-inf, -5000.0], [inf, 3.0], [1e4, 1e4], [-400.0, 0.0]]
    frame = pl.DataFrame({"y": [0, 1, 0, 1, 1, 1, 1], "s": [*sure, [nan, 1.0], [-inf, -inf]]})
    frame = frame.with_columns(g=pl.int_range(pl.len()) >= len(sure))
    found = hm.evaluate(**source(frame), score="s", positive=1, logits=True, by="g").summary
    assert found["abstained"].to_list() == [0, 2]
    assert found["brier"].to_list() == [pytest.approx(0.25 / 5), None]


@pytest.mark.parametrize("layout", ["wide", "long", "long, joined"])
@pytest.mark.parametrize("kind", ["frame", "parquet", "ndjson"])
def test_a_leaderboard_of_lists(layout, kind, tmp_path):
    """Each model is the best of some group."""
    rng, ids, group = np.random.default_rng(1), ROWS["ids"].to_numpy(), ROWS["key"].to_numpy() % 3
    logits = {
        name: rng.normal(size=(len(ids), 3)) + 3 * np.eye(3)[ids] * (group == i)[:, None]
        for i, name in enumerate("abc")
    }
    how = {"metric": "log_loss", "positive": "neu"}
    plain = {name: softmax(x, 1)[:, 1] for name, x in logits.items()}
    expected = hm.leaderboard(truth=ROWS["y"], predictions=plain, by={"g": group}, **how)
    how |= {"classes": NAMES, "logits": True}
    found = hm.leaderboard(truth=ids, predictions=logits, by={"g": group}, **how)
    assert_frame_equal(found, expected)

    rows = ROWS.select(
        "key", "ids", g=group, **{k: pl.Series(x.tolist()) for k, x in logits.items()}
    )
    how |= {"truth": "ids", "by": "g", "predictions": list(logits)}
    if layout != "wide":
        rows = rows.unpivot(list(logits), index=["key", "ids", "g"])
        how |= {"predictions": "value", "model": "variable", "on": "key"}
    if layout == "long, joined":
        rows, how = rows.drop("ids"), how | {"truth_from": ROWS.select("key", "ids")}
    if kind != "frame":
        getattr(rows, f"write_{kind}")(rows := tmp_path / f"rows.{kind}")
    assert_frame_equal(hm.leaderboard(rows, **how), expected, check_dtypes=False)
    assert not any(
        "relabel" in x for x in hm.leaderboard_in_detail(rows, **how | {"where": "ids < 2"}).notes
    )
    with pytest.raises(hm.HitmissError, match="`classes` names 2"):
        hm.leaderboard(rows, **how | {"classes": NAMES[:2]})


@pytest.mark.parametrize("order", [1, -1])
def test_models_lists_have_one_width_whichever_is_first(order):
    frame = ROWS.with_columns(two=pl.col("probs").list.head(2), none=pl.when(False).then("probs"))
    how = {"truth": "ids", "positive": 1}
    one, other = models = ["probs", "two"][::order]
    with pytest.raises(hm.HitmissError, match='"two" has 2'):
        hm.leaderboard(frame, predictions=models, metric="roc_auc", **how)
    with pytest.raises(hm.HitmissError, match='"two" has 2'):
        hm.compare(frame, baseline_score=one, candidate_score=other, **how)
    board = hm.leaderboard(frame, predictions=["probs", "none"][::order], metric="roc_auc", **how)
    assert board["model"].to_list() == ["probs", "none"]


def test_compare_and_leaderboard_take_logits_and_lists():
    frame = BINARY.with_columns(
        a=expit(BINARY["z_spam"].to_numpy()),
        b=expit(BINARY["z_ham"].to_numpy()),
        other=pl.col("probs").list.reverse(),
    )
    how = {"truth": "ids", "positive": 1}
    for given, plain, options in [
        (["z_spam", "z_ham"], ["a", "b"], {"logits": True}),
        (["probs", "other"], ["p_spam", "p_ham"], {}),
    ]:
        sides = ((given, how | options), (plain, how))
        pairs = (hm.compare(frame, baseline_score=a, candidate_score=b, **x) for (a, b), x in sides)
        assert_frame_equal(*pairs)
        boards = (hm.leaderboard(frame, predictions=m, metric="log_loss", **x) for m, x in sides)
        assert_frame_equal(*(x.drop("model") for x in boards))


@VERBS
@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 3)])
def test_the_verbs(verb, dtype):
    frame = without(ROWS, 0, "^(p_|probs|logits).*$").cast({"probs": dtype, "logits": dtype})
    for name in (
        "score_summary",
        "score_per_class",
        "threshold_curve",
        "best_threshold",
        "calibration",
    ):
        how = {"by": "g", "weight": "w"} | ({} if "score" in name else {"positive": "pos"})
        expected = verb(name, frame, "y", "p_pos" if "positive" in how else COLUMNS, **how)
        assert_frame_equal(verb(name, frame, "y", "probs", classes=NAMES, **how), expected)
        found = verb(name, frame, "ids", "logits", classes=NAMES, logits=True, **how)
        assert_frame_equal(found, expected)
    found = verb("score_summary", frame[1:], "ids", "probs", positive=2)
    assert found["roc_auc"].item() == pytest.approx(
        sk.roc_auc_score(frame["ids"][1:] == 2, frame["p_pos"][1:])
    )


@pytest.mark.parametrize(
    ("frame", "truth", "options", "message"),
    [
        (uneven(ROWS), "ids", {}, "uneven length"),
        (ROWS, "ids", {"classes": [0, 1]}, "`classes` names 2"),
        (ROWS, "y", {}, "--classes"),
        (ROWS, "key", {}, "no place in the list"),
        (ROWS, "key", {"positive": 1}, "no place in the list"),
        (ROWS, "key", {"classes": NAMES}, r"holds \d+, .* positions"),
    ],
)
def test_the_verbs_refuse(frame, truth, options, message):
    with pytest.raises(hm.HitmissError, match=message):
        hm.score_summary(frame, truth, "probs", **options)


@pytest.mark.parametrize(
    ("labels", "message"), [([0, 7], "holds 7, "), (["neg", "NEG"], 'holds "NEG", which has no')]
)
def test_a_truth_with_no_place_is_named_whatever_its_column_is_called(labels, message):
    frame = ROWS.head(2).with_columns(pl.Series("y {} {x}", labels))
    for call in (hm.score_summary, hm.evaluate):
        with pytest.raises(hm.HitmissError, match=message):
            call(frame, "y {} {x}", score="probs", classes=NAMES)


def test_a_lazy_verb_reads_no_list_until_it_is_collected():
    def unread():
        raise AssertionError

    hm.score_per_class(pl.defer(unread, schema=ROWS.schema), "ids", "probs")


@VERBS
@pytest.mark.parametrize(
    "rows", [ROWS.filter(pl.col("ids") < 2), ROWS.with_columns(w=pl.col("ids") < 2)]
)
def test_order_must_list_a_class_of_no_weight(verb, rows):
    with pytest.raises(hm.HitmissError, match='"pos" is not in `order`'):
        verb("score_per_class", rows, "y", COLUMNS, weight="w", order=NAMES[:2])


FLAGGED = BINARY.with_columns(flag=pl.col("ids") == 1)
AS_SPAM = {"classes": ["ham", "spam"], "positive": "spam", "metrics": ["roc_auc"]}


@pytest.mark.parametrize("door", [doors.eager, doors.lazy, doors.expression])
def test_a_boolean_is_a_position(door):
    found = door("score_summary", FLAGGED, "flag", "probs", **AS_SPAM)["roc_auc"].item()
    assert found == pytest.approx(sk.roc_auc_score(BINARY["ids"], BINARY["p_spam"]))


@pytest.mark.not_native
def test_a_boolean_is_a_position_on_every_engine(source):
    found, expected = (
        hm.evaluate(**source(FLAGGED), truth=x, score="probs", classes=["ham", "spam"])
        for x in ("flag", "y")
    )
    assert_same(found, expected)


@pytest.mark.parametrize("kind", ["parquet", "ndjson"])
def test_a_list_with_a_usual_name_is_no_prediction(kind, tmp_path):
    getattr(ROWS.rename({"logits": "predictions"}), f"write_{kind}")(path := tmp_path / f"a.{kind}")
    assert_same(*(hm.evaluate(x, "ids", score="probs") for x in (path, ROWS)))


def test_a_lazy_verb_does_not_guess_the_length_in_an_error():
    with pytest.raises(hm.HitmissError, match=r"whose classes are 0, 1, \.\.\."):
        hm.score_summary(ROWS.lazy(), "y", "probs")
