import pytest

import driftsieve as ds


@pytest.fixture(scope="session")
def drifting():
    """Synthetic rows: the first year, and the two after it."""
    table = ds.make_drifting(9000, n_noise=3, n_redundant=0, attacks=("worm", "spy"))
    is_past = table["seen"].dt.year() == 2021
    return table.filter(is_past), table.filter(~is_past)


@pytest.fixture(scope="session")
def forest(drifting):
    """A detector on every feature of the first year."""
    return ds.fit(drifting[0], time="seen", method="all", model="forest", jobs=1)


@pytest.fixture(scope="session")
def forest_file(forest, tmp_path_factory):
    path = tmp_path_factory.mktemp("forest") / "forest.sieve"
    forest.save(path)
    return path
