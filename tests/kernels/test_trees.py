import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from driftsieve.kernels.boosting import logistic
from driftsieve.kernels.cells import Cells
from driftsieve.kernels.single import looped_nodes, predict_trees
from driftsieve.kernels.traversal import Leaves, decode, encode_leaf, encode_split, sum_leaves


def random_tree(rng, n_splits, leaf_rows):
    nodes, open_places = [0], [0]
    for _ in range(n_splits):
        place = open_places.pop(rng.integers(len(open_places)))
        nodes[place] = encode_split(len(nodes), rng.integers(5), rng.integers(256))
        open_places += [len(nodes), len(nodes) + 1]
        nodes += [0, 0]
    for place in open_places:
        nodes[place] = encode_leaf(rng.choice(leaf_rows))
    return np.array(nodes)


def walk(tree, codes):
    places = np.zeros(codes.shape[1], int)
    while (node := decode(tree[places])).is_split.any():
        goes_right = codes[node.feature, np.arange(len(places))] > node.cut
        places = np.where(node.is_split, node.left + goes_right, places)
    return node.leaf_row


@given(st.integers(0, 999), st.sampled_from([1, 63, 64, 100, 8200]), st.sampled_from([1, 2, 5]))
def test_tables_and_single_rows_get_the_sums_of_a_plain_walk(seed, n_rows, n_outputs):
    rng = np.random.default_rng(seed)
    codes = rng.integers(256, size=(5, n_rows), dtype=np.uint8)
    table = rng.normal(size=(90, n_outputs)).astype(np.float32)
    table[:30, :-1] = table[30:60, 1:] = table[::7] = 0  # some leaves have one output, or none
    trees = [
        random_tree(rng, n_splits, np.arange(30) + rng.choice([0, 30, 60, 15]))
        for n_splits in (0, 1, 20, 127, 128, 400)
    ]
    expected = sum(table[walk(tree, codes)] for tree in trees)
    roots, nodes = np.cumsum([0, *map(len, trees[:-1])]), np.concatenate(trees)
    assert (sum_leaves(codes, roots, nodes, Leaves.of(table)) == expected).all()

    scratch, means = np.empty((3, len(roots)), np.int64), np.empty(n_outputs)
    row = codes[:, 0].copy()
    predict_trees(row, roots, *looped_nodes(roots, nodes), table, False, scratch, means)
    assert (means == expected[0].astype(float) / len(roots)).all()


@given(st.integers(0, 999), st.sampled_from([1, 64, 70, 600]), st.floats(0, 1))
def test_a_row_lists_its_unusual_cells(seed, n_rows, share):
    rng = np.random.default_rng(seed)
    codes = rng.integers(256, size=(9, n_rows), dtype=np.uint8)
    codes[rng.random(codes.shape) > share] = 3
    cells = Cells.of(codes)
    for row, bins in zip(codes.T, np.split(cells.bins, cells.row_starts[1:-1]), strict=True):
        expected = (cells.bin_starts[:-1] + row)[row != cells.usual]
        assert bins[bins < cells.bin_starts[-1]].tolist() == expected.tolist()
    assert (cells.bins < cells.n_bins).all()


def test_the_logistic_function_is_scipys():
    margins = np.linspace(-60, 60, 2001, dtype=np.float32)
    logistic(margins, chances := np.empty_like(margins))
    assert chances == pytest.approx(expit(margins.clip(-40, 40).astype(float)), rel=5e-6, abs=0)
