"""The forest against its peers on many shapes: subset scoring, fitting and predicting.

    python benchmarks/forest.py [SHAPE...] [--threads N] [--peers A,B]

Every side grows full-depth trees on bootstrapped rows, trying the root of the feature count per
split, as far as its settings allow. Ratios are the peer's time over ours; macro-F1 follows each.
"""

import argparse
import warnings

import numpy as np
from measure import FILES, arrays, random_masks, timed
from shapes import SHAPES, make_shape
from sklearn.metrics import f1_score

import driftsieve as ds


class Yggdrasil:
    def __init__(self, n_trees, threads):
        import ydf

        ydf.verbose(0)
        settings = {"max_depth": -1, "min_examples": 1, "compute_oob_performances": False}
        self.learner = ydf.RandomForestLearner(
            "y", num_trees=n_trees, num_threads=threads, **settings
        )
        self.threads = threads

    def fit(self, X, y):
        self.model = self.learner.train({"x": X, "y": y})
        return self

    def predict(self, X):
        return self.model.predict_class({"x": X}, num_threads=self.threads).astype(int)


def make_forest(name, n_trees, threads):
    if name == "ours":
        return ds.ForestClassifier(n_trees=n_trees, n_jobs=threads)
    if name == "ydf":
        return Yggdrasil(n_trees, threads)
    if name == "intelex":
        from sklearnex.ensemble import RandomForestClassifier
    else:
        from sklearn.ensemble import RandomForestClassifier
    return RandomForestClassifier(n_trees, n_jobs=threads, random_state=0)


def run(shape, peers, threads):
    X, y = arrays(shape) if shape in FILES else make_shape(shape)
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 4])
    X_train, y_train, X_test = X[train], y[train], X[test]
    is_long = len(y) > 500_000
    n_trees, repeats = (6, 1) if is_long else (50, 2 if len(y) > 5000 else 5)
    masks = random_masks(2 if is_long else 16 if len(y) > 5000 else 48, X.shape[1], 20)

    def quality(predicted):
        return f1_score(y[test], predicted, average="macro")

    def score_subsets(name):
        if name == "ours":
            cv = [(train, test)]
            return ds.SubsetScorer(X, y, n_trees=10, cv=cv, n_jobs=threads).score(masks).mean()
        forests = (make_forest(name, 10, threads).fit(X_train[:, mask], y_train) for mask in masks)
        return np.mean(
            [quality(f.predict(X_test[:, m])) for f, m in zip(forests, masks, strict=True)]
        )

    figures = {"score": {}, "fit": {}, "predict": {}}
    for name in ("ours", *peers):
        make_forest(name, 2, threads).fit(X_train[:300], y_train[:300]).predict(X_test[:9])
        forest, runs = (
            make_forest(name, n_trees, threads),
            repeats if name == "ours" or len(y) < 5000 else 1,
        )
        fitting = timed(lambda forest=forest: forest.fit(X_train, y_train), runs)[0]
        predicting, predicted = timed(lambda forest=forest: forest.predict(X_test), repeats)
        figures["fit"][name] = fitting, quality(predicted)
        figures["predict"][name] = predicting, quality(predicted)
        if name in ("ours", "intelex", "scikit-learn"):
            figures["score"][name] = timed(lambda name=name: score_subsets(name), runs)
    for work, by_name in figures.items():
        seconds, own = by_name.pop("ours")
        ratios = "; ".join(
            f"{name} {t / seconds:.1f}x, {f1:.3f}" for name, (t, f1) in by_name.items()
        )
        print(f"{shape:14}{work:8}{seconds:8.4f} s, {own:.3f}; {ratios}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=", ".join([*SHAPES, *FILES]))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--peers", default="intelex,scikit-learn,ydf")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for shape in options.shapes or SHAPES:
        run(shape, [name for name in options.peers.split(",") if name], options.threads)
