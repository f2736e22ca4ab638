import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import driftsieve as ds

X = np.random.default_rng(0).normal(size=(300, 8))
y = X[:, 2] + X[:, 5] > 0


class HillClimb:
    def __init__(self, space, rng):
        self.best, self.merit, self.is_done = np.zeros(space.n_features, bool), -np.inf, False

    def ask(self):
        return None if self.is_done else self.best ^ np.eye(len(self.best), dtype=bool)

    def tell(self, masks, merits):
        self.is_done = merits.max() <= self.merit
        self.best, self.merit = masks[merits.argmax()], merits.max()


class Once:
    def __init__(self, masks):
        self.batches = [masks]

    def ask(self):
        return self.batches.pop() if self.batches else None

    def tell(self, masks, merits):
        assert masks.sum(axis=1).max() <= 2 and masks[:, 0].all()


def test_follows_scikit_learn():
    check_estimator(ds.StrategySelector())


def test_a_class_finds_the_planted_pair_and_resumes(tmp_path):
    selector = ds.StrategySelector(strategy=HillClimb, max_features=2, checkpoint=tmp_path / "c")
    assert selector.fit(X, y).get_support(indices=True).tolist() == [2, 5]
    assert selector.evaluations_ > 8
    assert selector.fit(X, y).evaluations_ == 0


def test_a_generator_makes_its_own_choice():
    def worst_single(space, rng):
        masks = np.eye(space.n_features, dtype=bool)[[2, 3]]
        return masks[(yield masks).argmin()]

    assert ds.StrategySelector(strategy=worst_single).fit(X, y).support_[3]


def test_proposals_are_repaired_and_an_instance_is_not_used_up():
    strategy = Once(np.array([np.ones(8), np.zeros(8)]))
    assert ds.StrategySelector(strategy=strategy, max_features=2, require=0).fit(X, y).support_[0]
    assert strategy.batches


@pytest.mark.parametrize("strategy", [Once([[1, 0]]), Once([np.arange(8)]), "hill"])
def test_refuses_what_is_no_strategy(strategy):
    with pytest.raises(ds.InputError, match="a strategy"):
        ds.StrategySelector(strategy=strategy).fit(X, y)


def test_a_progress_bar_goes_to_standard_error_and_changes_nothing(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    shown, quiet = (
        ds.StrategySelector(strategy=HillClimb, verbose=verbose).fit(X, y)
        for verbose in (True, False)
    )
    said = capsys.readouterr()
    assert "subsets, best" in said.err and not said.out
    assert shown.support_.tolist() == quiet.support_.tolist()
