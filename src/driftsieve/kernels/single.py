"""Models on one row. The other kernels work along many rows, and these along trees or terms.

A `row` is float32 [features]. Each model fills `chances`, float64 [classes].
"""

import numpy as np

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.linear import IS_MISSING, NUMBER, squash
from driftsieve.kernels.traversal import decode, encode_split
from driftsieve.kernels.vectors import prefetch

_STEPS = 4  # down a tree, between looks at whether it has reached a leaf


@kernel
def read_cells(
    cells: np.ndarray,
    is_whole: np.ndarray,
    may_lack: np.ndarray,
    offsets: np.ndarray,
    largest: float,
    row: np.ndarray,
) -> int:
    """Fill `row` from int64 `cells`, which hold a float64's bits unless `is_whole`.

    Returns how many are NaN, or -1 if one is too large or is NaN where it may not be.
    """
    n_missing = n_faults = 0
    for feature in range(len(row)):
        cell = np.int64(cells[feature])
        value = np.float64(cell) if is_whole[feature] else cell.view(np.float64)
        n_missing += np.isnan(value)
        n_faults += (abs(value) > largest) | (np.isnan(value) & ~may_lack[feature])
        row[feature] = value - offsets[feature]
    return -1 if n_faults else n_missing


@kernel
def encode_row(
    row: np.ndarray,
    is_category: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
    missing_codes: np.ndarray,
    codes: np.ndarray,
) -> None:
    """As `bins.encode`."""
    for feature in range(len(row)):
        value, start = row[feature], starts[feature]
        size, code = starts[feature + 1] - start, np.int64(missing_codes[feature])
        if is_category[feature]:
            if 0 <= value < size:
                code = np.int64(tables[index(start + int(value))])
        elif not np.isnan(value):
            code = np.int64(1)
            if size == 1:
                code += value > tables[index(start)]
            else:
                for edge in range(size):
                    code += value > tables[index(start + edge)]
        codes[feature] = code


def looped_nodes(roots: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes whose children count from the first tree's root, and in which a leaf leads to itself.
    Also each node's leaf row."""
    node, own_roots = decode(nodes), np.repeat(roots, np.diff(roots, append=len(nodes)))
    splits = encode_split(node.left + own_roots, node.feature, node.cut)
    loops = encode_split(np.arange(len(nodes)), 0, 255)
    return np.where(node.is_split, splits, loops), node.leaf_row.astype(np.int32)


@step
def _child(nodes: np.ndarray, place: int, codes: np.ndarray) -> int:
    node = decode(nodes[index(place)])
    child = node.left + (codes[index(node.feature)] > node.cut)
    prefetch(nodes, child)
    return child


@kernel
def predict_trees(
    codes: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    leaf_rows: np.ndarray,
    leaves: np.ndarray,
    is_boosted: bool,
    scratch: np.ndarray,
    chances: np.ndarray,
) -> None:
    """From `looped_nodes`. `scratch` is int64 [3, trees].

    The trees take turns, so that their reads of memory overlap and no branch depends on the row.
    """
    places, walkers, reached, n_walking = scratch[0], scratch[1], scratch[2], len(roots)
    for tree in range(len(roots)):
        places[tree], walkers[tree] = roots[tree], tree
    while n_walking:
        for _ in range(_STEPS - 1):
            for at in range(n_walking):
                places[at] = _child(nodes, places[at], codes)
        n_left = 0
        for at in range(n_walking):
            place, tree = places[at], walkers[at]
            child = places[index(n_left)] = reached[index(tree)] = _child(nodes, place, codes)
            walkers[index(n_left)] = tree
            n_left += child != place
        n_walking = n_left
    for tree in range(len(roots)):
        reached[tree] = leaf_rows[index(reached[tree])]
    n_outputs = leaves.shape[1]
    for output in range(n_outputs):
        total = np.float32(0)  # as `sum_leaves` rounds, so that equal rows tie with a table's
        for leaf in reached:
            total += leaves[index(leaf), output]
        chances[output] = total if is_boosted else total / np.float64(len(roots))
    if is_boosted:
        _softmax(chances, n_outputs)


@kernel
def make_row_terms(
    row: np.ndarray,
    features: np.ndarray,
    meanings: np.ndarray,
    numbers: np.ndarray,
    is_log: bool,
    terms: np.ndarray,
) -> None:
    """As `linear.make_terms`. `numbers` is [5, terms]: low, high, centre, scale and fill."""
    for term in range(len(terms)):
        terms[term] = row[index(features[term])]
    for term in range(len(terms)):
        cell, meaning = terms[term], np.float32(meanings[term])
        number = min(max(cell, numbers[0, term]), numbers[1, term])
        number = ((squash(number) if is_log else number) - numbers[2, term]) / numbers[3, term]
        is_marked = np.isnan(cell) if meaning == IS_MISSING else cell == meaning
        fill = numbers[4, term]
        number = fill if np.isnan(cell) else number
        terms[term] = number if meaning == NUMBER else np.float32(is_marked)


@kernel
def predict_linear(
    terms: np.ndarray, weights: np.ndarray, intercepts: np.ndarray, chances: np.ndarray
) -> None:
    for output in range(len(weights)):
        total = intercepts[output]
        for term in range(len(terms)):
            total += weights[output, term] * terms[term]
        chances[output] = total
    _softmax(chances, len(weights))


@kernel
def predict_novelty(
    terms: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    offsets: np.ndarray,
    radius: float,
    slope: float,
    distances: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Here `centres` and `precisions` are [terms, clusters]."""
    for cluster in range(len(distances)):
        distances[cluster] = offsets[cluster]
    for term in range(len(terms)):
        value = terms[term]
        for cluster in range(len(distances)):
            gap = value - centres[term, cluster]
            distances[cluster] += precisions[term, cluster] * gap * gap
    least = np.float32(np.inf)
    for distance in distances:
        least = min(least, distance)
    chances[0] = slope * np.log(np.maximum(least / radius, 1.0))
    _softmax(chances, 1)


@kernel
def predict_blend(
    members: np.ndarray, weights: np.ndarray, floors: np.ndarray, chances: np.ndarray
) -> None:
    """From the members' chances, [members, classes]."""
    for label in range(len(chances)):
        chances[label] = 0
        for member in range(len(members)):
            chances[label] += weights[member] * np.log(members[member, label] + floors[member])
    _softmax(chances, len(chances))


@step
def _softmax(chances: np.ndarray, n_margins: int) -> None:
    """In place. A single margin is that of the second class against the first."""
    if n_margins < len(chances):
        chances[0], chances[1] = 0, chances[0]
    top, total = -np.inf, 0.0
    for margin in chances:
        top = max(top, margin)
    for label in range(len(chances)):
        chances[label] = np.exp(chances[label] - top)
        total += chances[label]
    for label in range(len(chances)):
        chances[label] /= total
