"""The commands' baseline: what a short script on polars, LightGBM and scikit-learn would do.

    python benchmarks/plain.py COMMAND DATA MODEL OUTPUT

Each function imports only what it needs, as a script of its own would.
"""

import sys
from pathlib import Path

import polars as pl


def read(path):
    return pl.read_csv(path) if str(path).endswith(".csv") else pl.read_parquet(path)


def numbers(table):
    text = pl.col(pl.String).hash() % (1 << 20)
    return table.drop("label").with_columns(text).cast(pl.Float32).to_numpy()


def booster(**settings):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(importance_type="gain", verbose=-1, **settings)


def load(model):
    from lightgbm import Booster

    return Booster(model_file=model)


def attack_scores(model, X):
    chances = load(model).predict(X)
    return chances if chances.ndim == 1 else 1 - chances[:, 0]


def select(data, model=None, output=None):
    from sklearn.feature_selection import RFECV

    table = read(data)
    search = RFECV(booster(), step=0.2, cv=3, scoring="f1_macro")
    return search.fit(numbers(table), table["label"] != "benign")


def fit(data, model, output):
    select(data).estimator_.booster_.save_model(output)


def fit_all(data, model, output):
    """Like ours, it names the classes, and tries the model on held-out rows first."""
    table = read(data)
    X, y, cut = numbers(table), table["label"].rank("dense").to_numpy(), len(table) * 3 // 4
    booster().fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])
    booster().fit(X, y).booster_.save_model(output)


def compare(data, model, output):
    from sklearn.feature_selection import SelectKBest
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearnex.ensemble import RandomForestClassifier

    table = read(data)
    for k in (12, "all"):
        pipeline = make_pipeline(SelectKBest(k=k), RandomForestClassifier(n_jobs=-1))
        cross_val_score(pipeline, numbers(table), table["label"].rank("dense").to_numpy(), cv=2)


def audit(data, model, output):
    from sklearn.metrics import roc_auc_score

    table = read(data)
    is_attack = (table["label"] != "benign").to_numpy()
    aucs = [roc_auc_score(is_attack, column) for column in numbers(table).T]
    return aucs, table.is_duplicated().sum(), table.select(pl.all().n_unique())


def score(data, model, output):
    scores = attack_scores(model, numbers(read(data)))
    pl.DataFrame({"score": scores, "alert": scores > 0.5}).write_csv(output)


def explain(data, model, output):
    shares = load(model).predict(numbers(read(data)), pred_contrib=True)
    pl.DataFrame({"score": shares.sum(axis=1), "reason": shares.argmax(axis=1)}).write_csv(output)


def evaluate(data, model, output):
    from sklearn.metrics import classification_report, roc_auc_score

    table = read(data)
    scores, is_attack = attack_scores(model, numbers(table)), table["label"] != "benign"
    return classification_report(is_attack, scores > 0.5), roc_auc_score(is_attack, scores)


def drift(data, model, output):
    from scipy.stats import ks_2samp

    old, new = (numbers(read(path)) for path in (str(data).replace("-test.", "-train."), data))
    return ks_2samp(old, new, method="asymp"), ks_2samp(
        *(attack_scores(model, X) for X in (old, new))
    )


def info(data, model, output):
    return load(model).feature_name()


def export(data, model, output):
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    trees = load(model)
    inputs = [("rows", FloatTensorType([None, trees.num_feature()]))]
    Path(output).write_bytes(convert_lightgbm(trees, initial_types=inputs).SerializeToString())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
