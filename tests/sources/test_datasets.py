"""Hugging Face datasets."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics

import hitmiss as hm
from tests import oracle, test_docs

pytestmark = [pytest.mark.service, pytest.mark.filterwarnings("ignore")]
NAMES = ["neg", "neutral", "happy"]
RANDOM = np.random.default_rng(0)
Y, P = RANDOM.integers(-1, 3, (2, 90))
LOGITS = RANDOM.normal(size=(90, 3))


@pytest.fixture(scope="module")
def datasets():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        import datasets

        yield datasets


@pytest.fixture
def make(datasets):
    def make(names=NAMES, **columns):
        rows = datasets.Dataset.from_dict(columns)
        return rows.cast_column("label", datasets.ClassLabel(names=names))

    return make


@pytest.fixture
def dataset(make):
    return make(label=Y, pred=P % 3, g=np.arange(90) % 2, text=[{"any": ["thing"]}] * 90)


def named(codes):
    return [None if x == -1 else NAMES[x] for x in codes]


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.select(range(10, 50)),
        lambda x: x.select([5, 5, 80, 2, 41]),
        lambda x: x.shuffle(seed=0).filter(lambda row: row["pred"] != 1).select(range(30)),
        lambda x: x.shuffle(seed=0).with_format("numpy", columns=["text"]),
        lambda x: x.with_format("pandas"),
    ],
)
def test_the_rows_are_those_that_the_dataset_shows(dataset, change, engine):
    dataset = change(dataset)
    rows = dataset.with_format(None)[:]
    frame = pl.DataFrame({"y": named(rows["label"]), "p": named(rows["pred"]), "g": rows["g"]})
    found = hm.evaluate(dataset, by="g", engine=engine)
    oracle.assert_same(found.summary, hm.summary(frame, "y", "p", by="g"))
    dataset = dataset.with_format(None)
    found = hm.evaluate(truth=dataset["label"], prediction=rows["pred"], by={"g": dataset["g"]})
    oracle.assert_same(found.summary, hm.summary(frame, "y", "p", by="g"))


def test_classes_go_by_name_in_their_order(dataset):
    assert hm.evaluate(dataset).per_class["label"].to_list() == NAMES
    found = hm.evaluate(dataset, positive="happy", labels=["neg", "happy"]).summary
    y, p = Y[Y >= 0], P[Y >= 0] % 3
    assert found["recall"].item() == pytest.approx(metrics.recall_score(y == 2, p == 2))
    expected = metrics.f1_score(y, p, labels=[0, 2], average="macro")
    assert found["f1_macro"].item() == pytest.approx(expected)
    found = hm.evaluate(dataset, metrics="kappa_linear").summary["kappa_linear"].item()
    assert found == pytest.approx(metrics.cohen_kappa_score(y, p, weights="linear"))
    with pytest.raises(hm.HitmissError, match="neg"):
        hm.evaluate(dataset, positive=2)


def test_predictions_of_every_kind(datasets, make):
    dataset = make(
        label=[0, 1, 2, 2], plain=[0, 1, 0, -1], text=named([0, 1, 0, -1]), own=[2, 1, 2, -1]
    )
    dataset = dataset.cast_column("own", datasets.ClassLabel(names=NAMES[::-1]))
    for name in ("plain", "text", "own"):
        found = hm.evaluate(dataset, "label", name).summary
        assert found.select("abstained", "accuracy").row(0) == (1, 0.5)
    assert hm.leaderboard(dataset, "label", ["plain", "text", "own"])["accuracy"].eq(0.5).all()
    assert hm.compare(dataset, "label", "plain", "own")["difference"].eq(0).all()
    with pytest.raises(
        hm.HitmissError, match='"pred" holds 3, but the 3 class names stand for 0 to 2'
    ):
        hm.evaluate(make(label=[0, 1], pred=[0, 3]))


def test_names_that_are_only_positions(make):
    found = hm.evaluate(make(["0", "1"], label=[0, 1, -1], pred=[0, 1, 1]), positive=1)
    assert found.summary.select("unlabelled", "f1").row(0) == (1, 1)


def test_a_dataset_holds_the_truth_of_a_join(make):
    truths, answers = make(id=[1, 2], label=[0, 2]), {"id": [2, 1], "pred": ["happy", "happy"]}
    assert hm.evaluate(answers, truth_from=truths, on="id").summary["accuracy"].item() == 0.5


def test_what_is_refused(datasets, dataset):
    stream = dataset.to_iterable_dataset()
    for source, message in [
        (datasets.DatasetDict(train=dataset, test=dataset), "Choose a split.*train, test"),
        (datasets.IterableDatasetDict(test=stream), "Choose a split"),
        (stream, "An IterableDataset cannot"),
        (dataset.with_transform(lambda rows: rows), "has a transform"),
    ]:
        with pytest.raises(hm.HitmissError, match=message):
            hm.evaluate(source)
    kept = datasets.Dataset.from_list(list(stream), stream.features)
    oracle.assert_same(hm.evaluate(kept).summary, hm.evaluate(dataset).summary)


def test_a_list_of_scores_is_in_the_order_of_the_names(make):
    dataset = make(label=Y, logits=LOGITS, odds=LOGITS[:, 2]).shuffle(seed=0)
    proba = softmax(LOGITS[Y >= 0], axis=1)
    expected = pytest.approx(metrics.roc_auc_score(Y[Y >= 0], proba, multi_class="ovr"))
    for found in (
        hm.evaluate(dataset, score="logits", logits=True),
        hm.evaluate(truth=dataset["label"], score=dataset["logits"], logits=True),
    ):
        assert found.summary["roc_auc_macro"].item() == expected
        assert set(found.per_class["label"]) == set(NAMES)
    found = hm.evaluate(dataset, score="odds", positive="happy", metrics="roc_auc").summary
    assert found["roc_auc"].item() == pytest.approx(
        metrics.roc_auc_score(Y[Y >= 0] == 2, LOGITS[Y >= 0, 2])
    )


def test_lists_of_scores_are_compared_by_name(make):
    dataset = make(label=Y, a=LOGITS, b=LOGITS[::-1])
    options = {"positive": "happy", "metric": "roc_auc"}
    expected = hm.leaderboard(
        {"y": Y[Y >= 0], "a": LOGITS[Y >= 0, 2], "b": LOGITS[::-1][Y >= 0, 2]},
        "y",
        ["a", "b"],
        metric="roc_auc",
        positive=2,
    )
    models = {name: dataset[name] for name in "ab"}
    oracle.assert_same(hm.leaderboard(dataset, "label", ["a", "b"], **options), expected)
    found = hm.leaderboard(truth=dataset["label"], predictions=models, **options)
    oracle.assert_same(found, expected)
    found = hm.compare(
        truth=dataset["label"],
        baseline_score=LOGITS,
        candidate_score=LOGITS[::-1],
        positive="happy",
        metrics="roc_auc",
    )
    assert found["baseline"].item() == pytest.approx(expected.filter(model="a")["roc_auc"].item())


def test_the_example_in_the_manual(datasets, capsys):
    [(code, shown)] = test_docs.examples(test_docs.ROOT / "docs/inputs.md", "py")
    exec(code, {"hm": hm})
    test_docs.assert_printed(shown, capsys.readouterr().out)
