import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.naive_bayes import GaussianNB

import driftsieve as ds
from driftsieve.io.archive import read_archive, write_archive
from driftsieve.learners.registry import LEARNERS

TABLE = ds.make_drifting(600, attacks=("worm", "bot"), n_noise=2)
# Fitted on synthetic rows; each CSV has twelve more, with their verdicts. Never regenerate them.
RELEASED = sorted(Path(__file__).with_name("formats").glob("*.sieve"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.sieve"
    ds.fit(TABLE, method="info-gain", max_features=3).save(path)
    return path


@pytest.mark.parametrize("model", ["auto", *LEARNERS])
def test_a_loaded_detector_scores_alike_and_saves_the_same_bytes(model, tmp_path):
    detector = ds.fit(TABLE, method="all", model=model)
    detector.save(tmp_path / "first")
    loaded = ds.load(tmp_path / "first")
    loaded.save(tmp_path / "second")
    assert loaded.score(TABLE).equals(detector.score(TABLE))
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_every_format_version_still_gives_its_verdicts(path):
    expected = pl.read_csv(path.with_suffix(".csv"))
    found = ds.load(path).score(expected)
    assert found["predicted"].equals(expected["predicted"])
    for column in ("score", "credibility"):
        assert found[column].to_numpy() == pytest.approx(expected[column].to_numpy(), abs=1e-5)


def test_a_format_1_file_gains_a_schema_and_a_recipe(tmp_path):
    path = next(path for path in RELEASED if path.stem == "v1-boosted")
    old, rows = ds.load(path), pl.read_csv(path.with_suffix(".csv"))
    assert old.recipe.keywords() == old.training["recipe"] != {}
    assert old.score(rows.clear(1))["error"].to_list() == ["every feature is empty"]
    old.save(tmp_path / "again")
    assert ds.load(tmp_path / "again").score(rows).equals(old.score(rows))


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_any_cut_or_changed_byte_is_noticed(saved, where, cut):
    content = bytearray(saved.read_bytes())
    place = int(where * len(content))
    content[place:] = b"" if cut else bytes([content[place] ^ 1]) + content[place + 1 :]
    saved.with_name("harmed").write_bytes(content)
    with pytest.raises(ds.InputError, match=r"harmed: (damaged|not a driftsieve) model file"):
        ds.load(saved.with_name("harmed"))


def test_foreign_missing_and_newer_files_are_named(tmp_path):
    np.savez(tmp_path / "foreign.npz", a=np.zeros(3))
    write_archive(tmp_path / "newer", "model", 999, {}, {})
    for name, words in [
        ("foreign.npz", "not a driftsieve"),
        ("newer", "newer"),
        ("no", "cannot read"),
    ]:
        with pytest.raises(ds.InputError, match=f"{name}: .*{words}"):
            ds.load(tmp_path / name)


@pytest.mark.parametrize(
    "harm",
    [
        lambda array: array.astype(np.float16),
        lambda array: array[:0],
        lambda array: array + (1 << 50) if array.dtype == np.int64 else array[..., None],
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_arrays_that_would_send_a_kernel_astray_are_refused(saved, harm, tmp_path):
    with read_archive(saved, "model", 2) as (content, arrays):
        names = [name for name in arrays if name.startswith("model/") and "meanings" not in name]
    assert len(names) > 15
    for name in names:
        write_archive(tmp_path / "forged", "model", 2, content, arrays | {name: harm(arrays[name])})
        with pytest.raises(ds.InputError, match="damaged model file"):
            ds.load(tmp_path / "forged")


def test_only_a_field_with_a_default_may_be_absent(saved, tmp_path):
    def without(name):
        with read_archive(saved, "model", 2) as (content, arrays):
            del content[name]
        write_archive(tmp_path / "older", "model", 2, content | {"unknown": 1}, arrays)
        return ds.load(tmp_path / "older")

    assert without("reference").score(TABLE).equals(ds.load(saved).score(TABLE))
    with pytest.raises(ds.InputError, match=r"damaged model file.*'calibration'"):
        without("calibration")


def test_a_scikit_learn_model_works_in_memory_but_is_not_saved(tmp_path):
    detector = ds.fit(TABLE, method="all", model=GaussianNB())
    assert (detector.score(TABLE)["alert"] == (TABLE["label"] != "benign")).mean() > 0.9
    with pytest.raises(ds.InputError, match="hold no code"):
        detector.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_loading_and_scoring_import_no_training_library(saved):
    program = (
        f"import sys, driftsieve as ds; ds.load({str(saved)!r}).score(ds.make_drifting(5));"
        "print({'sklearn', 'xgboost'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
