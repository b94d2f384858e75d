"""Columns that need no name: those with a usual one, and a table's only column."""

import polars as pl
import pytest

import hitmiss as hm

TRUTH, PREDICTION = ["a", "a", "b", "b"], ["a", "b", "b", "b"]


def recalls(result):
    return result.per_class["recall"].to_list()


@pytest.mark.parametrize(
    ("truth", "prediction", "others"),
    [
        ("truth", ".pred_class", [".pred_a", ".pred_b", ".row"]),  # tidymodels
        ("Class", ".pred_class", [".config"]),
        ("obs", "pred", ["rowIndex", "Resample"]),  # caret
        ("truth", "response", ["row_ids"]),  # mlr3
        ("actual", "predict", ["p0", "p1"]),  # H2O
        ("label", "predictedLabel", ["rawPrediction", "probability"]),  # Spark
        ("references", "predictions", []),  # Hugging Face
        ("label_ids", "preds", []),
        ("target", "prediction_label", ["prediction_score"]),  # PyCaret
        ("y.true", "Y-Pred", []),
        ("y_test", "Scored Labels", []),
        ("label", "pred", ["class", "labels", "predictions", "response"]),  # the commoner wins
    ],
)
def test_usual_names(tmp_path, truth, prediction, others):
    frame = pl.DataFrame({**dict.fromkeys(others, "x"), truth: TRUTH, prediction: PREDICTION})
    frame.write_csv(tmp_path / "t.csv")
    assert recalls(hm.evaluate(frame)) == recalls(hm.evaluate(tmp_path / "t.csv")) == [0.5, 1]


def test_two_rarer_names_are_a_question_unless_a_score_answers_it():
    frame = pl.DataFrame({"y": [0, 1], "preds": 0, "predict": 0, "s": [0.1, 0.9]})
    with pytest.raises(hm.HitmissError, match="could be preds or predict"):
        hm.evaluate(frame)
    assert hm.evaluate(frame, score="s", positive=1).summary["accuracy"].item() == 1


@pytest.mark.parametrize(
    "names", [("Survived", "Survived"), ("target", "target"), ("kind", "guess")]
)
def test_the_only_column_beside_a_key(names):
    truths, answers = (
        pl.DataFrame({"id": range(4), name: x})
        for name, x in zip(names, (TRUTH, PREDICTION), strict=True)
    )
    assert recalls(hm.evaluate(answers, truth_from=truths, on="id")) == [0.5, 1]
    assert recalls(hm.evaluate(answers, *names, truth_from=truths, on="id")) == [0.5, 1]
    compared = hm.compare(answers, candidate_from=truths.clone(), truth_from=truths, on="id")
    assert compared.filter(metric="accuracy")["difference"].item() == 0.25


def test_tables_the_wrong_way_round_are_not_scored():
    truths = pl.DataFrame({"id": range(4), "y_true": TRUTH})
    answers = pl.DataFrame({"id": range(4), "y_pred": PREDICTION})
    with pytest.raises(hm.HitmissError, match="y_true"):
        hm.evaluate(truths, truth_from=answers, on="id")
