"""Each method through Python, beside its usual package, choosing up to 12 features.

Quality is the macro-F1 of one forest on the chosen features, or of the method's own classifier.
Searches that score different numbers of subsets are compared by the time per distinct subset.
"""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.feature_selection import RFE, RFECV, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import minmax_scale, scale
from sklearn.svm import LinearSVC

import driftsieve as ds
from benchmarks.inputs.tables import as_arff, split
from benchmarks.inputs.trials import DESIGN, benign_only, last_split
from benchmarks.peers import detection, intelex_forest, lightgbm, pyod, scaled
from benchmarks.speed.models import N_TREES, SEARCH_TREES, xgboost
from benchmarks.timing.row import Work, remembered, rows, threads
from driftsieve.data.arrays import to_dataset
from driftsieve.methods.pca import PCAMethod
from driftsieve.workflows.methods import METHODS

INPUTS = ["tiny", "floats", "sparse-counts", "wide", "nsl-kdd", "unsw-nb15", "mlran"]
SIZE, JUDGED_ROWS = 12, 10_000
N_ROUNDS = 20  # of `boruta`, and halves of `stability`
# A peer that is stopped has no time per subset, so these searches are short and get few rows.
GENETIC, GENETIC_ROWS = {"population_size": 10, "generations": 3, "cv": 3}, 20_000


def judged(train, test):
    def judge(columns):
        past, later = train[:JUDGED_ROWS], test[:JUDGED_ROWS]
        forest = ds.ForestClassifier(n_trees=N_TREES).fit(past.X[:, columns], past.y)
        return later.macro_f1(forest.predict(later.X[:, columns]))

    return judge


def ours(name, shape, n_rows=None, per_subset=False, **settings):
    train, test = split(shape)
    plain, train = METHODS[name]().with_params(**settings), train[:n_rows]
    method = getattr(ds, type(plain).__name__)(**plain.get_params())

    def judge(_):
        if hasattr(method, "predict"):
            return test.macro_f1(method.predict(test.features()))
        return judged(train, test)(method.support_)

    fit = partial(method.fit, train.features(), train.y)
    return Work(fit, judge, lambda _: method.evaluations_ if per_subset else 1)


def peer(choose):
    """A side from a function of the training rows that returns columns."""

    def side(shape):
        train, test = split(shape)
        return Work(partial(choose, train), judged(train, test))

    return side


def largest(scores, size=SIZE):
    return np.argsort(-np.asarray(scores), kind="stable")[:size]


def weka(job, shape):
    """It needs a JDK, and Debian's `weka` or the jar's path in WEKA_JAR. One JVM stays up."""
    jar = os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar")
    memory = ["-XX:+UseSerialGC", "-Xms2g"]
    source, pipes = Path(__file__).with_name("Weka.java"), {"stdin": -1, "stdout": -1, "text": True}
    java = subprocess.Popen(["java", *memory, "-cp", jar, source, job, as_arff(shape)], **pipes)
    java.stdout.readline()  # it has read the file

    def run():
        print(file=java.stdin, flush=True)
        found = json.loads(java.stdout.readline())
        return largest(found) if job == "info-gain" else found

    return Work(run, judged(*split(shape)))


def most_informative(train, size=SIZE):
    is_flag = ((train.X == 0) | (train.X == 1)).all(axis=0)
    settings = {"discrete_features": is_flag, "random_state": 0, "n_jobs": threads()}
    return largest(mutual_info_classif(train.X, train.y, **settings), size)


@peer
def filter_and_rfe(train):
    half = most_informative(train, min(32, train.X.shape[1] // 2))
    search = RFECV(LinearSVC(), cv=10, n_jobs=threads())
    return half[search.fit(minmax_scale(train.X[:, half]), train.y).support_]


@peer
def mrmr(train):
    """On 16 bins. The packages estimate information from neighbours, which takes far longer."""
    edges = np.quantile(train.X, np.arange(1, 16) / 16, axis=0).T
    codes = [np.searchsorted(own, column) for own, column in zip(edges, train.X.T, strict=True)]

    def information(other):
        size = 16 * (other.max() + 1)
        joint = np.array([np.bincount(16 * other + each, minlength=size) for each in codes])
        joint = joint.reshape(len(codes), -1, 16) / len(other)
        chance = joint.sum(axis=1, keepdims=True) * joint.sum(axis=2, keepdims=True)
        return np.nansum(joint * np.log(joint / chance), axis=(1, 2))

    relevance, redundancy, picks = information(train.y), 1e-9, []
    for _ in range(SIZE):
        merits = relevance / redundancy
        merits[picks] = -np.inf
        picks.append(merits.argmax())
        redundancy = redundancy + information(codes[picks[-1]])
    return picks


@peer
def mrmr_by_package(train):
    import pandas as pd
    from feature_engine.selection import MRMR

    table = pd.DataFrame(train.X).add_prefix("x")
    is_discrete = (table.nunique() <= 2).to_numpy()
    selector = MRMR(max_features=SIZE, discrete_features=is_discrete, random_state=0)
    return np.flatnonzero(~table.columns.isin(selector.fit(table, train.y).features_to_drop_))


def boruta(forest):
    @peer
    def side(train):
        from boruta import BorutaPy

        search = BorutaPy(forest(max_depth=5), "auto", max_iter=N_ROUNDS + 1, random_state=0)
        return search.fit(train.X, train.y).support_

    return side


def lasso_weights(terms, y):
    model = LogisticRegression(l1_ratio=1, C=0.1, solver="liblinear", random_state=0)
    fits = OneVsRestClassifier(model).fit(terms, y).estimators_
    return np.linalg.norm([each.coef_[0] for each in fits], axis=0)


def logarithms(X):
    return scale(np.sign(X) * np.log1p(np.abs(X, dtype=float)))


@peer
def l1(train):
    return largest(lasso_weights(logarithms(train.X), train.y))


@peer
def stability(train):
    terms, rng = logarithms(train.X), np.random.default_rng(0)
    halves = (rng.permutation(len(terms))[::2] for _ in range(N_ROUNDS))
    weights = np.array([lasso_weights(terms[half], train.y[half]) for half in halves])
    return largest((weights > 0).sum(axis=0) + np.tanh(weights.mean(axis=0)))


@peer
def importance(train):
    trees = lightgbm(importance_type="gain", max_depth=5, colsample_bytree=0.5)
    return largest(trees.fit(train.X, train.y).feature_importances_)


@peer
def svm_rfe(train):
    """As ours does, it drops a tenth at a time down to 128 features, and then one at a time."""
    X, columns = minmax_scale(train.X), np.arange(train.X.shape[1])
    if len(columns) > 128:
        columns = columns[
            RFE(LinearSVC(), n_features_to_select=128, step=0.1).fit(X, train.y).support_
        ]
    return columns[RFE(LinearSVC(), n_features_to_select=SIZE).fit(X[:, columns], train.y).support_]


@peer
def forward(train):
    from mlxtend.feature_selection import SequentialFeatureSelector

    search = SequentialFeatureSelector(GaussianNB(), k_features=4, cv=5, n_jobs=threads())
    return list(search.fit(train.X, train.y).k_feature_idx_)


def genetic(model, shape):
    """The forest has the threads, or else the folds do."""
    from sklearn_genetic import GAFeatureSelectionCV

    train, test = split(shape)
    train, is_forest = train[:GENETIC_ROWS], model == "forest"
    settings = {"scoring": "accuracy", "refit": False, "verbose": False, **GENETIC}

    def run():
        estimator = intelex_forest(SEARCH_TREES) if is_forest else GaussianNB()
        search = GAFeatureSelectionCV(estimator, n_jobs=1 if is_forest else threads(), **settings)
        return search.fit(train.X, train.y)

    judge = judged(train, test)
    return Work(run, lambda found: judge(found.support_), lambda found: len(found.fitness_cache))


def stacking(shape):
    train, test = split(shape)
    stack = StackingClassifier([("forest", intelex_forest(200))], xgboost(max_depth=2), cv=5)
    train = train[:20_000]  # as many as ours samples for one scenario
    return Work(
        partial(stack.fit, train.X, train.y), lambda _: test.macro_f1(stack.predict(test.X))
    )


def pca(is_ours, shape):
    train, _ = split(shape)
    if not is_ours:
        return Work(partial(scaled(train.n_text, PCA(8, random_state=0)).fit, train.X))

    def run(method, features):
        data, _ = to_dataset(features, train.y)
        return method.find(data, method.start(data))

    return Work(partial(run, PCAMethod(), train.features()))


def novelty(is_ours, trial):
    """Fitting on benign rows, and scoring. Quality is detection at 1% false alarms."""
    train, test, is_attack = benign_only(remembered(last_split, trial))
    judge = partial(detection, is_attack)
    if is_ours:
        return Work(lambda: -ds.NoveltyDetector(trim=0).fit(train).score_samples(test), judge)
    return Work(partial(pyod, "KNN", train, test), judge)


def method(name, peers=None, inputs=INPUTS, of=None, goal=2, threads=None, **settings):
    side = partial(ours, of or name, **settings)
    return rows(f"method-{name}", inputs, side, peers, goal=goal, threads=threads)


def against_weka(name, job, **settings):
    return method(name, {"WEKA": partial(weka, job)}, threads=1, **settings)


def per_subset(model):
    return method(
        f"genetic-{model}",
        {"sklearn-genetic-opt": partial(genetic, model)},
        ["tiny", "floats", "nsl-kdd"],
        of="genetic",
        goal=None,
        n_rows=GENETIC_ROWS,
        per_subset=True,
        **{"model": model, "n_trees": SEARCH_TREES, "metric": "accuracy"} | GENETIC,
    )


SIZED = {"max_features": SIZE}
FORESTS = {"intelex": intelex_forest, "scikit-learn": partial(RandomForestClassifier, n_jobs=-1)}
ROWS = [
    *against_weka("info-gain", "info-gain", **SIZED),
    *against_weka("cfs", "best-first"),
    *against_weka("greedy", "greedy"),
    *against_weka("genetic-search", "genetic-search"),
    *method("evolutionary"),
    *method("harmony"),
    *method("forward", {"mlxtend": forward}, of="greedy", model="naive-bayes", max_features=4),
    *per_subset("forest"),
    *per_subset("naive-bayes"),
    *method("mifs", {"mutual_info_classif": peer(most_informative)}, **SIZED),
    *method("hibfs", {"mutual_info_classif and RFECV": filter_and_rfe}, **SIZED),
    *method("mrmr", {"NumPy": mrmr, "feature-engine": mrmr_by_package}, threads=1, **SIZED),
    *method(
        "boruta", {f"BorutaPy on {k}": boruta(v) for k, v in FORESTS.items()}, n_rounds=N_ROUNDS
    ),
    *method("l1", {"liblinear": l1}, threads=1, **SIZED),
    *method("stability", {"liblinear": stability}, threads=1, n_resamples=N_ROUNDS, **SIZED),
    *method("importance", {"LightGBM": importance}, **SIZED),
    *method("svm-rfe", {"RFE(LinearSVC)": svm_rfe}, threads=1, **SIZED),
    *method("fesa", n_trees=SEARCH_TREES),
    *method("do-ids", generations=2),
    *method("scenario-stack", {"StackingClassifier on intelex": stacking}),
    *rows("method-pca", INPUTS, partial(pca, True), {"scikit-learn": partial(pca, False)}),
    *rows("method-novelty", DESIGN, partial(novelty, True), {"PyOD kNN": partial(novelty, False)}),
]
