import pytest

import driftsieve as ds
from driftsieve.report.views import importances


@pytest.fixture(scope="module")
def found():
    table = ds.make_drifting(20_000, n_stable=3, n_fading=1, n_redundant=0, n_noise=1)
    detector = ds.fit(
        table, time="seen", method="all", model="linear", ignore=["stable_1", "stable_2"]
    )
    return {each.feature: each for each in importances(detector)}


def test_noise_adds_nothing_and_a_stable_feature_adds_in_every_period(found):
    assert list(found) == ["stable_3", "fading_1", "noise_1"]
    assert abs(found["noise_1"].loss) < 0.005
    assert min(found["stable_3"].by_part) > 0.1


def test_a_fading_feature_adds_less_in_each_period(found):
    first, second, third, last = found["fading_1"].by_part
    assert first > second > third
    assert last < 0.02


def test_no_row_that_was_learned_from_is_measured():
    """A forest fits random labels on its own rows, where shuffling would seem to lose much."""
    table = ds.make_drifting(3000).select("noise_3", "noise_4", "label")
    measured = importances(ds.fit(table, method="all", model="forest"))
    assert max(abs(each.loss) for each in measured) < 0.05
