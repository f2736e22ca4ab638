"""Five selectors against their usual packages: the time to choose, and how good the choice is.

    DRIFTSIEVE_DATA=DIR python benchmarks/selector_peers.py [METHOD...] [--seeds N] [--rows N]

Each seed draws training and test rows, with text as integer codes. Both sides choose 16 features
on one thread, but Boruta keeps what it confirms. The figure is the macro F1 of scikit-learn's
forest on the choice. Times are of the processor, and leave out compilation.
"""

import argparse
import logging
import time
import warnings

import numpy as np
import pandas as pd
from boruta import BorutaPy
from feature_engine.selection import MRMR
from lightgbm import LGBMClassifier
from measure import arrays
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import driftsieve as ds

SIZE, N_TESTED = 16, 10_000
N_RESAMPLES, N_ROUNDS = 20, 20  # of `stability` and of `boruta`, on both sides
MOST_COLUMNS = 100  # a random part of a wider table, for two packages would take many minutes


def largest(scores):
    return np.argsort(-scores, kind="stable")[:SIZE]


def mrmr(X, y, seed):
    table = pd.DataFrame(X).add_prefix("x")
    is_discrete = (table.nunique() <= 2).to_numpy()
    selector = MRMR(max_features=SIZE, discrete_features=is_discrete, random_state=seed)
    return np.flatnonzero(~table.columns.isin(selector.fit(table, y).features_to_drop_))


def boruta(X, y, seed):
    forest = RandomForestClassifier(max_depth=5)
    return np.flatnonzero(
        BorutaPy(forest, "auto", max_iter=N_ROUNDS + 1, random_state=seed).fit(X, y).support_
    )


def lasso_weights(terms, y, seed):
    model = LogisticRegression(l1_ratio=1, C=0.1, solver="liblinear", random_state=seed)
    fits = OneVsRestClassifier(model).fit(terms, y).estimators_
    return np.linalg.norm([each.coef_[0] for each in fits], axis=0)


def scaled(X):
    return scale(np.sign(X) * np.log1p(np.abs(X, dtype=float)))


def l1(X, y, seed):
    return largest(lasso_weights(scaled(X), y, seed))


def stability(X, y, seed):
    terms, rng = scaled(X), np.random.default_rng(seed)
    halves = (rng.permutation(len(y))[::2] for _ in range(N_RESAMPLES))
    weights = np.array([lasso_weights(terms[rows], y[rows], seed) for rows in halves])
    return largest((weights > 0).sum(axis=0) + np.tanh(weights.mean(axis=0)))


def importance(X, y, seed):
    model = LGBMClassifier(importance_type="gain", n_jobs=1, random_state=seed, verbose=-1)
    return largest(model.fit(X, y).feature_importances_)


CONTESTS = {
    "mrmr": (ds.MRMRSelector(max_features=SIZE), mrmr),
    "boruta": (ds.BorutaSelector(n_rounds=N_ROUNDS), boruta),
    "l1": (ds.L1Selector(max_features=SIZE), l1),
    "stability": (ds.StabilitySelector(max_features=SIZE, n_resamples=N_RESAMPLES), stability),
    "importance": (ds.ImportanceSelector(max_features=SIZE), importance),
}


def contest(method, X, y, seed, n_rows):
    """Seconds, F1 and size: ours, and then the package's."""
    selector, peer = CONTESTS[method]
    rng = np.random.default_rng(seed)
    train, test = np.split(rng.permutation(len(y))[: n_rows + N_TESTED], [min(n_rows, len(y) // 2)])
    if X.shape[1] > MOST_COLUMNS and method in ("mrmr", "boruta"):
        X = X[:, np.sort(rng.permutation(X.shape[1])[:MOST_COLUMNS])]
    rows, labels = X[train], y[train]

    def ours(X, y, seed):
        return selector.set_params(random_state=seed, n_jobs=1).fit(X, y).get_support(indices=True)

    ours(rows[:200], labels[:200], seed)
    for choose in (ours, peer):
        start = time.process_time()
        columns = np.sort(choose(rows, labels, seed))
        seconds = time.process_time() - start
        forest = RandomForestClassifier(50, random_state=seed).fit(rows[:, columns], labels)
        predicted = forest.predict(X[test][:, columns])
        yield seconds, f1_score(y[test], predicted, average="macro"), len(columns)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", metavar="METHOD", help=", ".join(CONTESTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=2000, help="to train on")
    given = parser.parse_args()
    logging.getLogger("driftsieve").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")

    tables = {name: arrays(name) for name in ("nsl-kdd", "unsw-nb15", "mlran")}
    print("| Method | Data | Seconds | Package's | Ratio | F1 (range) | Package's | Features |")
    print("|---" * 8 + "|")
    for method in given.methods or CONTESTS:
        for name, (X, y) in tables.items():
            runs = [list(contest(method, X, y, seed, given.rows)) for seed in range(given.seeds)]
            seconds, scores, sizes = np.transpose(runs)  # each [sides, seeds]
            ours, theirs = seconds.mean(axis=1)
            cells = [f"`{method}`", name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}"]
            cells += [f"{f1.mean():.3f} ({f1.min():.3f} to {f1.max():.3f})" for f1 in scores]
            cells.append("{:.0f}, {:.0f}".format(*sizes.mean(axis=1)))
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
