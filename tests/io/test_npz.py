import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import driftsieve as ds

CELLS = np.array([[0, 1, 300], [2, 0, -4]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.npz"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", ["i8", ">i4", "f2", ">f8"])
def test_a_matrix_and_its_labels(path, save, dtype, caplog):
    save(path, X_train=np.asfortranarray(CELLS, dtype), y_train=[6.0, 0.0], y_mal_family=["worm"])
    table = ds.read_table(path)
    assert table.columns == ["x0", "x1", "x2", "label"]
    assert table.rows() == [(0, 1, 300, 6), (2, 0, -4, 0)]
    assert "left out the array 'y_mal_family'" in caplog.text


def test_names_times_and_text(path):
    seen = np.array(["2020-01", "2021-03"], "M8[M]")
    np.savez(path, X=CELLS, feature_names=["a", "b", "a"], seen=seen, y=[[b"worm"], [b"benign"]])
    table = ds.read_table(path)
    assert table.columns == ["a", "b", "a.1", "seen", "label"]
    assert table["seen"].dt.month().to_list() == [1, 3]
    assert table["b", "label"].row(0) == (1, "worm")


def test_columns_alone_and_records(path):
    np.savez(path, rows=np.array([(1, "tcp"), (2, "udp")], [("n", "i8"), ("p", "U3")]), y=[0, 1])
    assert ds.read_table(path).to_dicts()[1] == {"n": 2, "p": "udp", "label": 1}


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix(path, kind):
    sparse.save_npz(path, kind(CELLS))
    assert (ds.read_table(path).to_numpy() == CELLS).all()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": CELLS, "y": np.array([{}, {}])}, "only pickle can load"),
        ({"X_train": CELLS, "X_test": CELLS}, "'X_train', 'X_test'"),
        ({"X": CELLS, "y": [1, 0, 1]}, "3 values for 2 rows"),
        ({"X": np.ones((2, 2, 2)), "y": [0, 1]}, "more dimensions"),
        ({"X": CELLS * 1j}, "not numbers or text"),
        ({"a": [1], "b": [1, 2]}, "neither a matrix"),
        (
            {"format": "csr", "shape": [1, 2], "data": [1], "indices": [9], "indptr": [0, 1]},
            "damaged",
        ),
    ],
)
def test_what_is_no_table_is_refused(path, arrays, cause):
    np.savez(path, **arrays)
    with pytest.raises(ds.InputError, match=f"table.npz: .*{cause}"):
        ds.read_table(path)


@settings(max_examples=60)
@given(st.integers(0, 175), st.integers(0, 255))
def test_a_damaged_array_is_read_or_refused(tmp_path_factory, place, byte):
    member, path = io.BytesIO(), tmp_path_factory.getbasetemp() / "damaged.npz"
    np.save(member, CELLS)
    member.getbuffer()[place] = byte
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("X.npy", member.getvalue())
    try:
        assert ds.read_table(path).height <= 2
    except ds.InputError as error:
        assert "damaged.npz" in str(error)


def test_fit_and_score(path):
    rng = np.random.default_rng(0)
    y = (rng.random(400) < 0.3).astype(float)
    np.savez(path, X=rng.normal(size=(400, 3)) + np.outer(y, [0, 9, 0]), y=y)
    detector = ds.fit(path, method="mrmr", model="linear")
    assert detector.features == ["x1"] and (detector.score(path)["alert"].to_numpy() == y).all()
