"""Subset scoring and genetic selection against their peers, on public data.

    DRIFTSIEVE_DATA=DIR python benchmarks/engine.py [JOB...] [--threads N]

Both sides get the same arrays and threads. Preparation is included and compilation is not.
"""

import argparse
import warnings

import numpy as np
from measure import arrays, random_masks, timed
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale

import driftsieve as ds


def forest_scoring(name, size, n_trees, threads):
    from sklearnex.ensemble import RandomForestClassifier as IntelForest

    X, y = arrays(name)
    train, test = train_test_split(np.arange(len(y)), test_size=0.25, stratify=y, random_state=0)
    masks = random_masks(48, X.shape[1], size)

    def ours(masks, threads=threads):
        scorer = ds.SubsetScorer(X, y, n_trees=n_trees, cv=[(train, test)], n_jobs=threads)
        return scorer.score(masks).mean()

    def peer(kind, masks):
        X_train, X_test, scores = X[train], X[test], []
        for mask in masks:
            forest = kind(n_trees, n_jobs=threads, random_state=0).fit(X_train[:, mask], y[train])
            scores.append(f1_score(y[test], forest.predict(X_test[:, mask]), average="macro"))
        return np.mean(scores)

    ours(masks[:2]), peer(IntelForest, masks[:1])
    seconds, quality = timed(lambda: ours(masks), 2)
    line = f"{seconds:.2f} s, macro-F1 {quality:.4f}"
    line += f"; one thread {timed(lambda: ours(masks, 1), 2)[0] / seconds:.2f}x"
    for label, kind in (("intelex", IntelForest), ("scikit-learn", RandomForestClassifier)):
        theirs, quality = timed(lambda kind=kind: peer(kind, masks))
        line += f"; {label} {theirs / seconds:.1f}x, {quality:.4f}"
    return line


def genetic(model, peer_model, threads):
    """Both subsets are then judged alike: by the peer's model, on other folds."""
    from sklearn_genetic import GAFeatureSelectionCV

    X, y = arrays("nsl-kdd")
    X = scale(X.astype(np.float64))  # GaussianNB's smoothing depends on the columns' units
    sizes = {"population_size": 20, "generations": 5, "cv": 3, "n_jobs": threads}
    ours = ds.GeneticSelector(model=model, n_trees=10, metric="accuracy", **sizes)
    peer = GAFeatureSelectionCV(peer_model, scoring="accuracy", verbose=False, **sizes)
    ours.fit(X[:2000], y[:2000])
    seconds, theirs = timed(lambda: ours.fit(X, y), 3)[0], timed(lambda: peer.fit(X, y))[0]
    folds = StratifiedKFold(3, shuffle=True, random_state=1)
    accuracy = [
        cross_val_score(peer_model, X[:, each.support_], y, cv=folds).mean()
        for each in (ours, peer)
    ]
    return (
        f"{seconds:.3f} s, {ours.evaluations_} subsets, accuracy {accuracy[0]:.4f}; "
        f"sklearn-genetic-opt {theirs / seconds:.0f}x, "
        f"{len(peer.cv_results_['features'])} subsets, {accuracy[1]:.4f}"
    )


JOBS = {
    "nsl-kdd": lambda threads: forest_scoring("nsl-kdd", 20, 10, threads),
    "unsw-nb15": lambda threads: forest_scoring("unsw-nb15", 20, 10, threads),
    "mlran": lambda threads: forest_scoring("mlran", 32, 100, threads),
    "genetic-forest": lambda threads: genetic(
        "forest", RandomForestClassifier(10, random_state=0), threads
    ),
    "genetic-bayes": lambda threads: genetic("naive-bayes", GaussianNB(), threads),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for job in options.jobs or JOBS:
        print(f"{job}: {JOBS[job](options.threads)}", flush=True)
