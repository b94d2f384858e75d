"""Make the example predictions: `python data/make.py`. README.md here credits the data."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

HERE = Path(__file__).parent
MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "naive_bayes": GaussianNB(),
}
MORE_MODELS = {
    "forest": RandomForestClassifier(random_state=0),
    "tree": DecisionTreeClassifier(max_depth=3, random_state=0),
}


def cross_validated(model, features, target):
    """Each example's fold, and the probabilities given to it by a model that never saw it."""
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(features, target))
    fold = np.empty(len(target), np.int8)
    for number, (_, held_out) in enumerate(splits, start=1):
        fold[held_out] = number
    return fold, cross_val_predict(model, features, target, cv=splits, method="predict_proba")


def digits():
    features, target = datasets.load_digits(return_X_y=True)
    tables = []
    for name, model in MODELS.items():
        fold, probabilities = cross_validated(model, features, target)
        columns = {"id": np.arange(len(target)), "model": name, "fold": fold, "label": target}
        columns["predicted"] = probabilities.argmax(axis=1)
        columns |= {f"prob_{i}": p.astype(np.float32) for i, p in enumerate(probabilities.T)}
        tables.append(pl.DataFrame(columns))
    return pl.concat(tables)


def breast_cancer(model):
    data = datasets.load_breast_cancer()
    fold, probabilities = cross_validated(model, data.data, data.target)
    return pl.DataFrame(
        {
            "id": np.arange(len(fold)),
            "fold": fold,
            "label": data.target_names[data.target],
            "predicted": data.target_names[probabilities.argmax(axis=1)],
            "prob_malignant": probabilities[:, 0],
        }
    )


if __name__ == "__main__":
    table = digits()
    table.write_parquet(HERE / "digits.parquet")
    wide = table.pivot("model", index=["id", "fold", "label"], values="predicted")
    wide.write_parquet(HERE / "digits_side_by_side.parquet")
    cancer = {name: breast_cancer(model) for name, model in (MODELS | MORE_MODELS).items()}
    scores = {name: table["prob_malignant"] for name, table in cancer.items()}
    for name, table in {
        "breast_cancer": cancer["logistic"],
        "breast_cancer_forest": cancer["forest"],
        "breast_cancer_scores": cancer["logistic"].select("id", "fold", "label", **scores),
    }.items():
        table.write_csv(HERE / f"{name}.csv", float_precision=6)
