"""Each method through Python, choosing up to 12 features.

Quality is the macro-F1 of one forest on the chosen features, or of the method's own classifier.
"""

from functools import partial

import numpy as np
from baselines import run_weka
from contest import Job, Work
from lightgbm import LGBMClassifier
from measure import random_masks
from mlxtend.feature_selection import SequentialFeatureSelector
from shapes import SHAPES
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier
from sklearn.feature_selection import RFE, RFECV, mutual_info_classif
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import minmax_scale
from sklearn.svm import LinearSVC
from sklearn_genetic import GAFeatureSelectionCV
from xgboost import XGBClassifier

import driftsieve as ds
from jobs.data import as_arff, split
from jobs.models import N_TREES, SEARCH_TREES, peers, scaled, score_with_peer

SIZE = 12
N_SUBSETS = 16  # for the methods that no library has, both sides score this many
JUDGED_ROWS = 10_000


def judge_columns(train, test, columns):
    train, test = train[:JUDGED_ROWS], test[:JUDGED_ROWS]
    forest = ds.ForestClassifier(n_trees=N_TREES).fit(train.X[:, columns], train.y)
    return test.quality(forest.predict(test.X[:, columns]))


def ours(name, shape, options, **settings):
    from driftsieve.workflows.methods import METHODS

    train, test = split(shape, options)
    plain = METHODS[name]().with_params(n_jobs=options.threads, **settings)
    method = getattr(ds, type(plain).__name__)(**plain.get_params())

    def judge(_):
        if hasattr(method, "predict"):
            return test.quality(method.predict(test.features()))
        return judge_columns(train, test, method.support_)

    return Work(partial(method.fit, train.features(), train.y), judge)


def our_pca(shape, options):
    """It has no estimator of its own."""
    from driftsieve.data.arrays import to_dataset
    from driftsieve.methods.pca import PCAMethod

    (train, _), method = split(shape, options), PCAMethod(n_jobs=options.threads)

    def find(features):
        data, _ = to_dataset(features, train.y, n_jobs=options.threads)
        return method.find(data, method.start(data))

    return Work(partial(find, train.features()))


def peer(choose):
    """A side from a function of the training rows and threads, which returns columns or None."""

    def side(shape, options):
        train, test = split(shape, options)
        return Work(
            partial(choose, train, options.threads),
            lambda columns: None if columns is None else judge_columns(train, test, columns),
        )

    return side


class Weka(Work):
    def once(self, options):
        """WEKA times itself, without start-up or reading."""
        seconds, result = self.run()
        return seconds, None, result


def weka(job, shape, options):
    train, test = split(shape, options)

    def judge(result):
        return judge_columns(
            train, test, np.argsort(result)[-SIZE:] if job == "info-gain" else result
        )

    return Weka(partial(run_weka, job, as_arff(shape, options), 1), judge)


@peer
def boosted_rfe(rows, threads):
    model = LGBMClassifier(importance_type="gain", n_jobs=threads, verbose=-1)
    return RFECV(model, step=0.2, cv=3, scoring="f1_macro").fit(rows.X, rows.y).support_


def most_informative(rows, threads, size=SIZE):
    return np.argsort(-mutual_info_classif(rows.X, rows.y, random_state=0, n_jobs=threads))[:size]


@peer
def filter_and_rfe(rows, threads):
    half = most_informative(rows, threads, min(32, rows.X.shape[1] // 2))
    return half[RFECV(LinearSVC(), cv=10).fit(minmax_scale(rows.X[:, half]), rows.y).support_]


@peer
def svm_rfe(rows, threads):
    step = 1 if rows.X.shape[1] <= 128 else 0.1
    rfe = RFE(LinearSVC(), n_features_to_select=SIZE, step=step)
    return rfe.fit(minmax_scale(rows.X), rows.y).support_


@peer
def genetic(rows, threads):
    search = GAFeatureSelectionCV(GaussianNB(), scoring="accuracy", verbose=False, **GENERATIONS)
    return search.fit(rows.X, rows.y).support_


@peer
def forward(rows, threads):
    search = SequentialFeatureSelector(GaussianNB(), k_features=4, cv=5)
    return list(search.fit(rows.X, rows.y).k_feature_idx_)


@peer
def pca(rows, threads):
    scaled(rows.n_text, PCA(8, random_state=0)).fit(rows.X)


def forests(n_folds, size=None):
    """By default on half of the columns, as a random bit for each gives."""

    @peer
    def side(rows, threads):
        masks = random_masks(N_SUBSETS, rows.X.shape[1], size or rows.X.shape[1] // 2)
        for fold in range(n_folds):
            is_test = np.arange(len(rows.y)) % max(3, n_folds) == fold
            score_with_peer("forest", "intelex", rows[~is_test], rows[is_test], masks, threads)

    return {f"{N_SUBSETS} subsets by intelex": side}


def stacking(shape, options):
    train, test = split(shape, options)
    forest = peers("forest", options.threads, n_trees=200)["intelex"]()
    stack = StackingClassifier([("forest", forest)], XGBClassifier(max_depth=2), cv=5)
    train = train[:20_000]  # as many as ours samples for one scenario
    return Work(partial(stack.fit, train.X, train.y), lambda _: test.quality(stack.predict(test.X)))


def job(name, rivals, usual, method=None, **settings):
    return Job(name, partial(ours, method or name, **settings), rivals, usual.split(), SHAPES)


GENERATIONS = {"population_size": 20, "generations": 5, "cv": 3}
WEKA_GENETIC = {"WEKA GeneticSearch": partial(weka, "cfs-genetic")}
JOBS = [
    job("auto", {"RFECV(LightGBM)": boosted_rfe}, "tiny floats wide"),
    job("info-gain", {"WEKA": partial(weka, "info-gain")}, "floats", max_features=SIZE),
    job("cfs", {"WEKA": partial(weka, "cfs")}, "sparse-counts"),
    job("best-first", {"WEKA": partial(weka, "cfs")}, "many-classes"),
    job("greedy", {"WEKA": partial(weka, "cfs-greedy")}, "imbalanced"),
    job("genetic-search", WEKA_GENETIC, "floats"),
    job("evolutionary", WEKA_GENETIC, "floats"),
    job("harmony", WEKA_GENETIC, "floats"),
    job(
        "greedy-bayes", {"mlxtend": forward}, "tiny", "greedy", model="naive-bayes", max_features=4
    ),
    job("genetic", {"sklearn-genetic-opt": genetic}, "floats", metric="accuracy", **GENERATIONS),
    job("mifs", {"mutual_info_classif": peer(most_informative)}, "many-classes", max_features=SIZE),
    job("hibfs", {"mutual_info_classif + RFECV": filter_and_rfe}, "floats", max_features=SIZE),
    job("svm-rfe", {"RFE(LinearSVC)": svm_rfe}, "floats wide", max_features=SIZE),
    Job("pca", our_pca, {"scikit-learn": pca}, ["sparse-counts"], SHAPES),
    job(
        "fesa",
        forests(3, SIZE),
        "sparse-counts",
        max_features=SIZE,
        population_size=N_SUBSETS // 2,
        n_children=N_SUBSETS // 2,
        n_trees=SEARCH_TREES,
        cv=3,
    ),
    job(
        "do-ids",
        forests(1),
        "floats",
        max_evaluations=N_SUBSETS,
        n_trees=SEARCH_TREES,
        weigh_votes=False,
    ),
    job("scenario-stack", {"StackingClassifier(intelex)": stacking}, "sparse-counts"),
]
