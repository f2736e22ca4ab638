"""The commands' peer: what a short script on polars, LightGBM and scikit-learn would do.

    python benchmarks/plain.py COMMAND DATA MODEL OUTPUT

Each function imports only what it needs, as a script of its own would.
"""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

REFERENCE_ROWS = 2000


def read(path, columns=None):
    return (pl.read_csv if str(path).endswith(".csv") else pl.read_parquet)(path, columns=columns)


def numbers(table):
    text = pl.col(pl.String).hash() % (1 << 20)
    return table.drop("label", strict=False).with_columns(text).cast(pl.Float32).to_numpy()


def booster(**settings):
    from lightgbm import LGBMClassifier

    threads = len(os.sched_getaffinity(0))
    return LGBMClassifier(importance_type="gain", n_jobs=threads, verbose=-1, **settings)


def train(table, model):
    """The stages of our `--model boosted`: a detector, and for several attacks one to name them."""
    X, labels, names = numbers(table), table["label"], table.drop("label").columns
    trees = {"max_depth": 6, "num_leaves": 64, "colsample_bytree": 0.5}
    is_attack = (labels != "benign").to_numpy()
    stages = [booster(n_estimators=150, learning_rate=0.15, **trees)]
    stages[0].fit(X, is_attack, feature_name=names)
    if labels.n_unique() > 2:
        stages.append(booster(n_estimators=60, learning_rate=0.3, **trees))
        stages[1].fit(X[is_attack], labels.filter(is_attack).rank("dense").to_numpy())
    Path(model).mkdir(exist_ok=True)
    for place, stage in enumerate(stages):
        stage.booster_.save_model(f"{model}/{place}.txt")
    reference = X[:REFERENCE_ROWS]
    np.save(f"{model}/reference.npy", np.c_[reference, stages[0].booster_.predict(reference)])
    return stages[0]


def load(model):
    from lightgbm import Booster

    return [Booster(model_file=path) for path in sorted(Path(model).glob("*.txt"))]


def verdicts(data, model, *also):
    """The rows, of which only the model's features and `also` are read, and their verdicts."""
    detect, *name = load(model)
    table = read(data, [*detect.feature_name(), *also])
    X = numbers(table.select(detect.feature_name()))
    scores = detect.predict(X)
    predicted = (scores > 0.5).astype(int)
    if name and predicted.any():
        predicted[scores > 0.5] += name[0].predict(X[scores > 0.5]).argmax(axis=1)
    return table, X, pl.DataFrame({"score": scores, "predicted": predicted})


def select(data, model=None, output=None):
    from sklearn.feature_selection import RFECV

    table = read(data)
    search = RFECV(booster(), step=0.2, cv=3, scoring="f1_macro")
    return search.fit(numbers(table), table["label"] != "benign")


def fit(data, model, output):
    search = select(data)
    search.estimator_.booster_.save_model(output)
    return search


def fit_all(data, model, output):
    """Like ours, it tries the model on held-out rows first."""
    table, output = read(data), f"{output}.stages"
    cut = len(table) * 3 // 4
    train(table[:cut], output).score(numbers(table[cut:]), table["label"][cut:] != "benign")
    return train(table, output)


def compare(data, model, output):
    from sklearn.feature_selection import SelectKBest
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearnex.ensemble import RandomForestClassifier

    table = read(data)
    X, y = numbers(table), table["label"].rank("dense").to_numpy()
    for k in (12, "all"):
        pipeline = make_pipeline(SelectKBest(k=k), RandomForestClassifier(n_jobs=-1))
        cross_val_score(pipeline, X, y, cv=2)


def audit(data, model, output):
    """Each column's AUC alone, from its ranks; copies of rows; and distinct values."""
    table = read(data)
    ranks = table.select(pl.exclude("label").rank().filter(pl.col("label") != "benign").mean())
    return ranks, table.is_duplicated().sum(), table.select(pl.all().n_unique())


def score(data, model, output):
    verdicts(data, model)[2].write_csv(output)


def explain(data, model, output):
    _, X, found = verdicts(data, model)
    shares = load(model)[0].predict(X, pred_contrib=True)
    found.with_columns(reason=shares.argmax(axis=1)).write_csv(output)


def evaluate(data, model, output):
    from sklearn.metrics import confusion_matrix, roc_auc_score

    table, _, found = verdicts(data, model, "label")
    is_attack, scores = (table["label"] != "benign").to_numpy(), found["score"].to_numpy()
    return confusion_matrix(is_attack, scores > 0.5), roc_auc_score(is_attack, scores)


def drift(data, model, output):
    from scipy.stats import ks_2samp

    detect = load(model)[0]
    X = numbers(read(data, detect.feature_name()).select(detect.feature_name()))
    return ks_2samp(np.load(f"{model}/reference.npy"), np.c_[X, detect.predict(X)], method="asymp")


def info(data, model, output):
    return load(model)[0].feature_name()


def export(data, model, output):
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    for trees in load(model):
        inputs = [("rows", FloatTensorType([None, trees.num_feature()]))]
        Path(output).write_bytes(convert_lightgbm(trees, initial_types=inputs).SerializeToString())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
