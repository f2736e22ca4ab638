import pytest

import driftsieve as ds

TABLE = ds.make_drifting(600, n_stable=2, n_fading=0, n_redundant=0, n_noise=1)


def prices(tmp_path, text):
    (tmp_path / "costs.csv").write_text(text)
    detector = ds.fit(TABLE, method="all", model="linear", costs=tmp_path / "costs.csv")
    return detector.training["recipe"]["costs"]


@pytest.mark.parametrize(
    "text",
    [
        "feature,cost\nstable_1,2.5\nstable_*,3\n",
        "Cost;Feature\n2,5;stable_1\n;\n3;stable_*\n",
        "stable_*,3\nstable_1,2.5\n",
    ],
)
def test_a_features_own_price_wins_however_the_file_is_saved(tmp_path, text):
    assert prices(tmp_path, text) == {"stable_1": 2.5, "stable_2": 3}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",3", "a feature or its cost is missing"),
        ("noise_1,", "a feature or its cost is missing"),
        ("noise_1,dear", "'dear' is not a number"),
        ('noise_1,"1,500"', "'1,500' is not a number, or its decimal mark"),
        ("noise_1,-1", "the cost of 'noise_1' must be 0 or more"),
        ("nois_1,3", "no column 'nois_1'; did you mean"),
        ("stable_1,4", "'stable_1' has another cost above"),
    ],
)
def test_a_bad_row_is_refused_with_its_file_and_line(tmp_path, row, message):
    with pytest.raises(ds.InputError, match=f"costs.csv, line 3: {message}"):
        prices(tmp_path, f"feature,cost\nstable_1,2\n{row}\n")
