"""One row down all trees. `traversal` takes many rows down one tree at a time."""

import numpy as np

from driftsieve.kernels.jit import index, kernel
from driftsieve.kernels.traversal import decode


@kernel
def sum_row_leaves(
    row: np.ndarray,
    is_category: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
    missing_codes: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill float32 `sums` [outputs] for a float32 `row` [features, 1], as `bins.encode` and
    `sum_leaves` would. `scratch` is int64 [features + 2 * trees + 1].
    """
    n_features, n_trees = len(row), len(roots)
    codes, reached = scratch[:n_features], scratch[n_features : n_features + n_trees]
    walkers, n_walking = scratch[n_features + n_trees :], 0
    for feature in range(n_features):
        value, table = row[feature, 0], tables[starts[feature] : starts[feature + 1]]
        codes[feature] = missing_codes[feature]
        if is_category[feature]:
            if 0 <= value < len(table):
                codes[feature] = table[int(value)]
        elif value == value:
            n_below = 0
            for edge in range(len(table)):
                n_below += value > table[edge]
            codes[feature] = 1 + n_below
    for tree in range(n_trees):
        reached[tree], walkers[index(n_walking)] = nodes[index(roots[tree])], tree
        n_walking += decode(reached[tree]).is_split
    while n_walking:  # a step in each tree in turn, so that their reads of memory overlap
        n_left = 0
        for at in range(n_walking):
            tree = walkers[index(n_left)] = walkers[at]
            node = decode(reached[index(tree)])
            place = roots[index(tree)] + node.left + (codes[index(node.feature)] > node.cut)
            child = reached[index(tree)] = nodes[index(place)]
            n_left += decode(child).is_split
        n_walking = n_left
    for output in range(len(sums)):
        total = np.float32(0)
        for tree in range(n_trees):
            total += leaves[index(decode(reached[tree]).leaf_row), output]
        sums[output] = total
