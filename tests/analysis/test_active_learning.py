import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.analysis import active_learning
from driftsieve.data.matrix import Matrix
from driftsieve.detector import stream


def picks(detector, rows, count):
    return ds.drift(detector, rows, to_label=count).to_label_rows


def test_most_picks_are_the_most_doubtful_rows(forest, drifting):
    rows = drifting[1][:300].drop("label")
    doubt = 0.5 - (forest.score(rows)["score"] - 0.5).abs()
    picked = doubt[picks(forest, rows, 50)].sort(descending=True)
    assert picked[:40].to_list() == pytest.approx(doubt.sort(descending=True)[:40].to_list())


def test_a_row_with_many_copies_is_picked_however_sure_its_verdict(forest, drifting):
    rows = drifting[1][:2000].drop("label")
    surest = forest.score(rows)["score"].arg_min()
    assert surest not in picks(forest, rows, 4)
    table = pl.concat([rows, *[rows[surest]] * 200])
    picked = picks(forest, table, 4)
    assert sum(place == surest or place >= 2000 for place in picked) == 1


def test_a_burst_of_sure_alerts_gets_a_label_and_no_more_than_a_few(forest, drifting):
    rows = drifting[1][:2000].drop("label")
    surest = forest.score(rows)["score"].arg_max()
    burst = rows[[surest] * 150].with_columns(pl.col("noise_3") + np.arange(150) / 1e4)
    picked = picks(forest, pl.concat([rows, burst]), 30)
    assert 1 <= sum(place >= 2000 for place in picked) <= 2


def test_a_stream_longer_than_the_pool_still_gives_doubtful_rows(forest, drifting, monkeypatch):
    monkeypatch.setattr(active_learning, "_POOL_ROWS", (500, 500))
    monkeypatch.setattr(stream, "_BATCH_ROWS", 700)
    rows = drifting[1].drop("label")
    doubt = 0.5 - (forest.score(rows)["score"] - 0.5).abs()
    picked = picks(forest, rows, 40)
    assert len(set(picked)) == 40
    assert doubt[picked].median() > doubt.quantile(0.95)


def test_more_rows_than_coverage_picks(forest, drifting):
    assert len(set(picks(forest, drifting[1], 3000))) == 3000


@given(st.integers(0, 2**32), st.integers(1, 25))
def test_scouts_are_those_of_a_plain_greedy_search(seed, n_rows):
    rng = np.random.default_rng(seed)
    similarity = active_learning.similarities(Matrix.of_numbers(rng.normal(size=(n_rows, 3))))
    left = rng.random(n_rows)
    chosen = active_learning.choose(similarity, left, left, np.ones(30, bool)).tolist()
    assert sorted(chosen) == list(range(n_rows))
    for turn, pick in enumerate(chosen):
        around = similarity @ left
        assert around[pick] == pytest.approx(around[chosen[turn:]].max(), abs=0.02)
        left = left * (1 - similarity[pick])
