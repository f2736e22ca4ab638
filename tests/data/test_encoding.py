import numpy as np
import pandas as pd
import polars as pl
import pytest

from driftsieve.data.encoding import Encoder
from driftsieve.data.frames import to_table
from driftsieve.data.labels import LabelRule
from driftsieve.data.matrix import LARGEST
from driftsieve.data.sampling import RowSampler
from driftsieve.errors import InputError

TRAINING = pl.DataFrame({"proto": ["tcp", "udp", "tcp", None], "bytes": [1, 2, 3, 4]})


def encoded(**columns):
    return Encoder.fit(TRAINING).encode(pl.DataFrame(columns)).values


def test_columns_and_values_are_matched_by_name():
    found = encoded(
        other=[0] * 4, BYTES=[np.inf, None, -1e99, 7], Proto=["udp", "TCP ", None, "gre"]
    )
    np.testing.assert_array_equal(found, [[2, LARGEST], [0, np.nan], [1, -LARGEST], [np.nan, 7]])


def test_letter_case_counts_where_training_showed_that_it_does():
    encoder = Encoder.fit(pl.DataFrame({"history": ["Sh", "sh", "Sh"]}))
    found = encoder.encode(pl.DataFrame({"history": ["sh", "Sh", "SH"]})).values[:, 0]
    np.testing.assert_array_equal(found, [1, 0, np.nan])


def test_a_missing_column_and_a_word_among_numbers_are_named():
    with pytest.raises(InputError, match=r"lacks .*'bytes'"):
        encoded(proto=["tcp"])
    with pytest.raises(InputError, match=r"'bytes'.*row 2 has 'many'"):
        encoded(proto=["tcp"] * 2, bytes=["1", "many"])


def test_pandas_columns_keep_their_meaning():
    frame = pd.DataFrame({"proto": pd.Categorical(["tcp", "udp", "tcp", None])})
    frame["bytes"] = pd.array([1, 2, 3, 4], "Int64")
    assert to_table(frame).equals(TRAINING)


@pytest.mark.parametrize(
    ("column", "classes", "codes"),
    [
        (
            ["Normal", " normal", "Normal", "DoS", "unknown", None],
            ["DoS", "Normal"],
            [1, 1, 1, 0, -1, -1],
        ),
        ([0.0, 1.0, np.nan], [0, 1], [0, 1, -1]),
        (["0", "1", "-", "none"], ["0", "1"], [0, 1, -1, -1]),
        ([True, False], [False, True], [1, 0]),
    ],
)
def test_spellings_of_a_class_are_one_class(column, classes, codes):
    labels = LabelRule().read(pl.Series(column))
    assert (labels.classes, labels.codes.tolist()) == (classes, codes)


def test_a_sample_keeps_shares_and_rare_classes_however_it_is_batched():
    label = np.random.default_rng(0).choice(
        ["normal", "dos", "rare", ""], 90_000, p=[0.6, 0.3, 0.001, 0.099]
    )
    table = pl.DataFrame({"row": np.arange(90_000), "label": label})

    def sample(size):
        sampler = RowSampler(None, LabelRule(), 9000, 0)
        parts = [sampler.filter_batch(table.slice(at, size), at) for at in range(0, 90_000, size)]
        assert sampler.n_unlabelled == (label == "").sum()
        return sampler.finish(pl.concat(parts))

    counts = dict(sample(90_000)["label"].value_counts().iter_rows())
    assert sample(7001).equals(sample(90_000))
    assert counts == pytest.approx({"normal": 6000, "dos": 3000, "rare": counts["rare"]}, rel=0.05)
    assert counts["rare"] == (label == "rare").sum()
