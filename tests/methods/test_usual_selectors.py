"""mRMR, Boruta, the lasso, stability selection, tree gain, their vote, and outside selectors."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import driftsieve as ds
from driftsieve.data.arrays import to_dataset
from driftsieve.methods.l1 import Lasso

SELECTORS = {
    "mrmr": ds.MRMRSelector,
    "boruta": ds.BorutaSelector,
    "l1": ds.L1Selector,
    "stability": ds.StabilitySelector,
    "importance": ds.ImportanceSelector,
    "vote": ds.VoteSelector,
}
each_selector = pytest.mark.parametrize("make", SELECTORS.values(), ids=SELECTORS)

RNG = np.random.default_rng(0)
Y = RNG.random(600) < 0.4
SHIFTS = {"n1": 0, "weak": 0.8, "n2": 0, "strong": 2, "n3": 0, "fair": 1.3, "n4": 0, "n5": 0}
X = pl.DataFrame({name: RNG.normal(size=600) + shift * Y for name, shift in SHIFTS.items()})
TABLE = X.with_columns(label=np.where(Y, "attack", "benign"))


def kept(selector, table=X, y=Y):
    return selector.fit(table, y).get_feature_names_out().tolist()


@each_selector
def test_the_telling_features_are_found(make):
    assert kept(make(max_features=3)) == ["weak", "strong", "fair"]


@pytest.mark.parametrize("name", ["mrmr", "boruta", "vote"])
def test_they_find_their_own_size(name):
    assert kept(SELECTORS[name]()) == ["weak", "strong", "fair"]


@pytest.mark.parametrize("name", SELECTORS)
def test_through_the_command(name, cli, tmp_path):
    TABLE.write_csv(tmp_path / "t.csv")
    ran = cli("select", tmp_path / "t.csv", "--method", name, "--max-features", "3", "--json")
    assert ran.json["features"] == ["weak", "strong", "fair"]


@pytest.mark.parametrize("name", ["mrmr", "l1", "stability", "importance"])
def test_a_copy_loses_to_a_weaker_feature_and_the_earlier_twin_stays(name):
    table = X.select(a="strong", copy="strong", b="weak")
    assert kept(SELECTORS[name](max_features=2), table) == ["a", "b"]


@pytest.mark.parametrize("criterion", ["quotient", "difference"])
def test_mrmr_passes_over_a_near_copy(criterion):
    table = X.select(a="strong", near=pl.col("strong") + pl.col("n1") / 20, b="weak")
    assert kept(ds.MRMRSelector(max_features=2, criterion=criterion), table)[1] == "b"


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(["quotient", "difference"]))
def test_mrmr_follows_its_formula(seed, criterion):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=300)
    cells = np.where(
        rng.random((300, 7)) < rng.random(7), y[:, None], rng.integers(4, size=(300, 7))
    )
    relevance = np.array([mutual_info_score(y, column) for column in cells.T])
    picks = [relevance.argmax()]
    while len(picks) < 4:
        shared = np.mean([[mutual_info_score(cells[:, p], c) for c in cells.T] for p in picks], 0)
        worth = relevance / shared if criterion == "quotient" else relevance - shared
        worth[picks] = -np.inf
        picks.append(worth.argmax())
    words = np.array(list("abcd"))[cells]
    selector = ds.MRMRSelector(max_features=4, criterion=criterion).fit(words, y)
    np.testing.assert_allclose(selector.scores_, relevance, atol=1e-6)
    assert selector.get_support(indices=True).tolist() == sorted(picks)


@pytest.mark.parametrize("least", [1, 3])
def test_boruta_on_noise_keeps_the_minimum_and_says_so(least, caplog):
    noise = np.random.default_rng(1).integers(2, size=(600, 30))
    noise = np.vstack([noise, noise])  # each row occurs in both classes
    selector = ds.BorutaSelector(min_features=least).fit(noise, np.arange(1200) < 600)
    assert selector.support_.sum() == least and not selector.confirmed_.any()
    assert "no feature tells the classes apart" in caplog.text


def test_boruta_keeps_copies_and_features_that_only_work_together():
    y = (X["n1"] > 0) ^ (X["n2"] > 0)
    table = X.select("n1", "n2", "n3", "n4", copy="n1")
    assert kept(ds.BorutaSelector(), table, y) == ["n1", "n2", "copy"]


def test_boruta_out_of_time_gives_its_best_guess():
    selector = ds.BorutaSelector(budget=0, max_features=2)
    assert kept(selector) == ["strong", "fair"] and selector.tentative_.any()


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0.03, 0.2, 2.0]))
def test_the_lasso_reaches_the_loss_of_scikit_learn(seed, C):
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(300, 30)) + rng.normal(size=(300, 1))
    y = cells[:, :4].sum(axis=1) + 3 * rng.normal(size=300) > 1
    lasso = Lasso.of(to_dataset(cells, y)[0], rng)
    ours, terms = lasso.follow_path(np.inf, 1 / C, 1)[1][0], lasso.terms.T.astype(float)
    peer = LogisticRegression(l1_ratio=1, C=C, solver="saga", tol=1e-8, max_iter=5000)
    theirs = np.r_[peer.fit(terms[:, 1:], y).intercept_, peer.coef_[0]]

    def loss(weights):
        return np.logaddexp(0, (1 - 2 * y) * (terms @ weights)).sum() + abs(weights[1:]).sum() / C

    assert loss(ours) <= loss(theirs) * (1 + 1e-4)


def test_stability_is_the_share_of_halves():
    shares = dict(zip(X.columns, ds.StabilitySelector().fit(X, Y).scores_, strict=True))
    assert shares["strong"] == shares["fair"] == 1 and min(shares.values()) < 0.5


def test_stability_keeps_its_best_feature_if_none_reaches_the_threshold():
    noise = np.random.default_rng(0).normal(size=(600, 300))
    selector = ds.StabilitySelector(threshold=1).fit(noise, Y)
    assert selector.scores_.max() < 1
    assert selector.scores_[selector.support_].tolist() == [selector.scores_.max()]


@each_selector
def test_each_class_gets_its_feature_and_text_and_gaps_count(make):
    y = np.arange(600) % 4
    table = X.select("n1", "n2", "n3").with_columns(
        first=pl.col("n1").shuffle(0) + 4 * (y == 1),
        text=np.where(y == 2, "udp", np.where(Y, "tcp", "icmp")),
        gaps=pl.Series(np.where(y == 3, np.nan, X["n5"])),
    )
    assert kept(make(max_features=3), table, y) == ["first", "text", "gaps"]


@each_selector
def test_limits_are_kept(make):
    selector = make(max_features=3, require=["n2"], costs={"strong": 9}, max_cost=3)
    assert kept(selector) == ["weak", "n2", "fair"]


@each_selector
def test_threads_and_sparseness_change_nothing(make):
    cells = np.where(X.to_numpy() > 0.5, X.to_numpy(), 0)
    one, many = make(n_jobs=1).fit(cells, Y), make(n_jobs=3).fit(csr_array(cells), Y)
    name = "votes_" if make is ds.VoteSelector else "scores_"
    assert (getattr(one, name) == getattr(many, name)).all()


@each_selector
def test_constant_columns_leave_one(make, caplog):
    assert make().fit(np.ones((600, 4)), Y).support_.tolist() == [True, False, False, False]
    assert "no feature tells the classes apart" in caplog.text


@pytest.mark.parametrize(
    "selector",
    [
        ds.MRMRSelector(),
        ds.BorutaSelector(n_rounds=10),
        ds.L1Selector(),
        ds.StabilitySelector(n_resamples=4),
        ds.ImportanceSelector(n_rounds=5),
        ds.VoteSelector(voters="mrmr,info-gain"),
    ],
    ids=SELECTORS,
)
def test_scikit_learn_conventions(selector):
    assert "failed" not in {each["status"] for each in check_estimator(selector, on_skip=None)}


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        (ds.MRMRSelector(criterion="ratio"), "criterion"),
        (ds.BorutaSelector(alpha=2), "alpha"),
        (ds.L1Selector(C=0), "C must"),
        (ds.StabilitySelector(n_resamples=0), "n_resamples"),
        (ds.ImportanceSelector(n_rounds=1.5), "n_rounds"),
        (ds.VoteSelector(voters="mrmr,pca"), "voter.*pca"),
        (ds.VoteSelector(voters=[]), "voters"),
    ],
)
def test_senseless_settings_are_named(selector, cause):
    with pytest.raises(ds.InputError, match=cause):
        selector.fit(X, Y)


def test_a_vote_takes_names_and_selectors_of_either_kind():
    selector = ds.VoteSelector(
        voters=["mrmr", ds.InfoGainSelector(max_features=1), SelectKBest(k=2)]
    )
    assert kept(selector) == ["strong", "fair"]
    assert selector.votes_.tolist() == [0, 1, 0, 3, 0, 2, 0, 0]


@pytest.mark.parametrize(
    "selector",
    [
        SelectKBest(k=6),
        RFE(LogisticRegression(), n_features_to_select=5),
        SelectFromModel(DecisionTreeClassifier(), threshold=0),
        VarianceThreshold(),
    ],
    ids=lambda selector: type(selector).__name__,
)
def test_fit_and_compare_hold_an_outside_selector_to_the_limits(selector, tmp_path):
    ds.fit(TABLE, method=selector, model="linear", max_features=2).save(tmp_path / "m.sieve")
    assert ds.load(tmp_path / "m.sieve").features == ["strong", "fair"]
    compared = ds.compare(TABLE, {"own": selector}, model="linear", max_features=2, folds=2)
    assert {len(run.features) for run in compared.runs if run.method == "own"} == {2}


def test_an_outside_selector_is_cut_by_its_own_scores_and_gains_what_is_required():
    by_place = SelectKBest(lambda X, y: np.arange(X.shape[1]), k=4)
    assert ds.select(TABLE, method=by_place, max_features=2, require="n1").features == ["n1", "n5"]
    with pytest.raises(ds.InputError, match="fit and get_support"):
        ds.fit(TABLE, method=LogisticRegression())
