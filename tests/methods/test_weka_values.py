"""Information gain and CFS against what WEKA 3.6.14 prints."""

from dataclasses import replace

import numpy as np
import pytest

import driftsieve as ds
from driftsieve.data.arrays import to_dataset
from driftsieve.data.matrix import Matrix
from driftsieve.methods.info_gain import information_gain
from driftsieve.search.run import Run


def gappy_table():
    """Synthetic: three classes, numbers and categories, and a seventh of the cells missing."""
    rng = np.random.RandomState(0)  # whose stream numpy has frozen
    y = rng.randint(3, size=600)
    numbers = (y[:, None] * [1.5, 1, 0.6, 0, 0.4] + rng.randn(600, 5)).round(1)
    numbers[:, 1] += numbers[:, 0].round()
    words = np.where(rng.rand(600, 2) < [0.5, 0.2], y[:, None], rng.randint(4, size=(600, 2)))
    cells = np.hstack([numbers.round(1), words])
    cells[rng.rand(600, 7) < 1 / 7] = np.nan
    data, _ = to_dataset(cells, y)
    return replace(data, matrix=Matrix(data.matrix.values, np.array([0, 0, 0, 0, 0, 4, 4])))


def test_missing_values_are_spread():
    data, cfs = gappy_table(), ds.CFSSelector()
    expected = [0.436946482, 0.513990299, 0.095555752, 0, 0.059896597, 0.236463227, 0.052150719]
    assert information_gain(data, 1) == pytest.approx(expected, abs=1e-9)
    assert np.flatnonzero(cfs.choose(data, Run())).tolist() == [0, 1, 2, 4, 5, 6]
    assert cfs.merit_ == pytest.approx(0.33, abs=5e-4)


@pytest.fixture(scope="module")
def nsl(real_data):
    table = ds.read_table(real_data / "network/nsl-kdd/KDDTrain+_20Percent.arff.xz")
    return table.drop("class"), table["class"].to_numpy()


def test_gains_on_nsl_kdd(nsl):
    gains = dict(zip(nsl[0].columns, ds.InfoGainSelector().fit(*nsl).scores_, strict=True))
    expected = {
        "src_bytes": 0.806777083,
        "service": 0.672035304,
        "dst_bytes": 0.631947382,
        "flag": 0.519431475,
        "diff_srv_rate": 0.515902949,
        "same_srv_rate": 0.507754237,
        "dst_host_srv_count": 0.47284563,
    }
    assert {name: gains[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert [at for at, gain in enumerate(gains.values(), 1) if not gain] == [9, 11, 20, 21]


@pytest.mark.parametrize("selector", [ds.CFSSelector(), ds.WrapperSelector(search="greedy")])
def test_cfs_on_nsl_kdd(nsl, selector):
    selector.fit(*nsl)
    assert (selector.get_support(indices=True) + 1).tolist() == [4, 5, 6, 12, 26, 29, 30, 37]
    assert selector.merit_ == pytest.approx(0.589262, abs=1e-6)
