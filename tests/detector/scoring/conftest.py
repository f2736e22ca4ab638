from functools import cache

import numpy as np
import polars as pl
import pytest

import driftsieve as ds


def make_flows(n_rows, seed):
    """Synthetic. Floods have a high `rate`; scans mostly use `icmp`, and often lack a `size`."""
    rng = np.random.default_rng(seed)
    label = rng.choice(["benign", "flood", "a scan"], n_rows, p=[0.6, 0.2, 0.2])
    is_scan = (label == "a scan") ^ (rng.random(n_rows) < 0.03)
    size = np.where(rng.random(n_rows) < 0.05 + 0.2 * is_scan, np.nan, rng.lognormal(5, 2, n_rows))
    return pl.DataFrame(
        {
            "user": [f"00{each}" for each in rng.integers(0, 9, n_rows)],
            "rate": rng.normal(size=n_rows) + 4 * (label == "flood"),
            "proto": np.where(is_scan, "icmp", rng.choice(["tcp", "udp", ""], n_rows)),
            "size": pl.Series(size, nan_to_null=True),
            "noise": rng.integers(-3, 4, n_rows),
            "label": label,
        }
    )


@pytest.fixture(scope="session")
def fitted():
    @cache
    def fit(model="forest", method="all", two_classes=False):
        table = make_flows(900, 0)
        table = table.filter(pl.col("label") != "flood") if two_classes else table
        return ds.fit(table, model=model, method=method, ignore="user", jobs=1)

    return fit


@pytest.fixture
def flows():
    return make_flows(200, 1)


@pytest.fixture
def model_file(fitted, tmp_path):
    fitted().save(tmp_path / "model.sieve")
    return tmp_path / "model.sieve"
