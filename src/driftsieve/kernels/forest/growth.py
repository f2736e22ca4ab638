"""Growing trees node by node.

The same kernel fits a forest and scores a subset. Given probe rows, it votes for them as it goes
and grows only the nodes that one of them reaches. Each node's random draws come from its path, so
the nodes it does grow are those of the whole tree.
"""

import numpy as np

from driftsieve.kernels.forest.histograms import best_cut, count_lanes, take_cut
from driftsieve.kernels.forest.workspace import (
    LANES,
    ROW_BITS,
    WEIGHT_SHIFT,
    Rows,
    Workspace,
    draw,
    fetch_ahead,
    label_of,
    place_of,
    poisson_draw,
    weight_of,
)
from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.traversal import Node, decode, encode_leaf, encode_split


@step
def _draw_bag(rows: Rows, seed: int, bootstrap: bool, work: Workspace) -> int:
    """Fill the bag: a row that stands for c copies is drawn Poisson(c) times."""
    size = bits = 0
    for row in range(len(rows.counts)):
        bits = draw(seed, row) if row & 3 == 0 else bits >> 16
        weight = np.int64(rows.counts[row])
        if bootstrap:
            weight = poisson_draw(weight, bits, work.poisson, work.normal)
        work.bag[0, index(size)] = weight << WEIGHT_SHIFT | rows.labels[row] << ROW_BITS | row
        size += weight > 0  # type: ignore[assignment]
    return size


@step
def _find_split(
    rows: Rows,
    bag: np.ndarray,
    start: int,
    n_present: int,
    totals: np.ndarray,
    total: int,
    n_tries: int,
    seed: int,
    work: Workspace,
) -> int:
    """The best split, still without children, of `n_tries` random features; -1 if none varies.

    As in scikit-learn, a constant feature uses up a try, and drawing goes on until one varies.
    """
    features, best, split = work.features, 255, -1
    n_drawn = 0
    while n_drawn < len(features) and (n_drawn < n_tries or split < 0):
        n_lanes = 0
        while n_drawn < len(features) and n_lanes < LANES and (n_drawn < n_tries or not n_lanes):
            if n_drawn >= n_tries and split >= 0:
                break
            bits = draw(seed, n_drawn + 3) & 0xFFFFFFFF
            other = index(n_drawn + (bits * (len(features) - n_drawn) >> 32))
            feature = features[other]
            features[other] = features[index(n_drawn)]
            features[index(n_drawn)] = work.lanes[index(n_lanes)] = feature
            n_lanes += start >= work.constant_until[index(feature)]
            n_drawn += 1
        if n_lanes:
            count_lanes(rows, bag, n_lanes, n_present, work)
        for lane in range(n_lanes):
            found, feature = best_cut(lane, n_present, totals, total, work), work.lanes[lane]
            if not found:
                work.constant_until[index(feature)] = start + len(bag)
            if found > best:
                best = found | 255
                cut = take_cut(lane, 255 - (found & 255), n_present, work)
                split = encode_split(0, feature, cut)
    for at in range(n_drawn):
        if features[at] >= n_drawn:
            features[index(features[at])] = features[at]
        features[at] = at
    return split


@step
def _partition(rows: Rows, entries: np.ndarray, split: Node, into: np.ndarray, start: int) -> int:
    """Fill `into` from `start` on, without a branch. Returns where the right side starts."""
    offset = split.feature * rows.column_step
    left, right = start, start + len(entries) - 1
    for at in range(len(entries)):
        fetch_ahead(rows, entries, at, offset)
        entry = into[index(left)] = into[index(right)] = entries[at]
        goes_right = rows.codes[index(place_of(entry, rows) + offset)] > split.cut
        left += 1 - goes_right
        right -= goes_right
    return left


@step
def _start_tree(rows: Rows, n_probes: int, seed: int, bootstrap: bool, work: Workspace) -> int:
    """Put the bag and the probes at the root. Returns the bag's size."""
    size = 0
    for attempt in range(2):  # a handful of rows can all be left out of the bag
        if size == 0:
            size = _draw_bag(rows, draw(seed, 0), bootstrap and attempt == 0, work)
    totals = work.pending_totals[0]
    for label in range(len(totals)):
        totals[label] = 0
    for entry in work.bag[0, :size]:
        totals[index(label_of(entry))] += weight_of(entry)
    for at in range(n_probes):
        work.probes[0, at] = at
    for feature in range(len(work.features)):
        work.constant_until[feature] = 0
    return size


@step
def _divide_totals(top: int, n_present: int, total: int, feature: int, work: Workspace) -> bool:
    """The right child's totals replace the node's, and the left's go on top of them.

    Returns whether either child is mixed.
    """
    totals, left_totals = work.pending_totals[index(top)], work.pending_totals[index(top + 1)]
    for label in range(len(totals)):
        left_totals[label] = 0
    n_left_classes = n_right_classes = n_left = squares_left = squares_right = squares = 0
    for i in range(n_present):
        own = index(work.present[i])
        left = left_totals[own] = work.best_left[i]
        right = totals[own] = totals[own] - left
        n_left_classes += left > 0
        n_right_classes += right > 0
        n_left += left
        squares_left += left * left
        squares_right += right * right
        squares += (left + right) ** 2
    purity = squares_left / n_left + squares_right / (total - n_left)
    work.importances[index(feature)] += purity - squares / total
    return n_left_classes > 1 or n_right_classes > 1


@kernel
def grow_trees(
    rows: Rows,
    probes: Rows,
    seeds: np.ndarray,
    n_tries: int,
    bootstrap: bool,
    votes: np.ndarray,
    work: Workspace,
) -> tuple[int, int]:
    """Grow a tree per seed and add its class shares to `votes` (float32 [probes, classes]).

    Returns how many nodes and mixed leaves the last tree has. A leaf of one class refers to leaf
    row `class`; mixed leaf `i` refers to row `n_classes + i`.
    """
    n_probes, n_classes = votes.shape
    pending, present = work.pending, work.present
    n_nodes = n_leaves = 0
    for seed in seeds:
        n_nodes, n_leaves, top, node, depth = 1, 0, 0, 0, 0
        start, stop = 0, _start_tree(rows, n_probes, seed, bootstrap, work)
        first, last = 0, n_probes
        while True:
            totals, side = work.pending_totals[index(top)], depth & 1
            bag, here = work.bag[side, start:stop], work.probes[side, first:last]
            n_present = total = 0
            for label in range(n_classes if first < last or not n_probes else 0):
                present[index(n_present)] = label
                n_present += totals[label] > 0
                total += totals[label]
            found = -1
            if n_present > 1 and depth < work.max_depth:
                found = _find_split(rows, bag, start, n_present, totals, total, n_tries, seed, work)

            if found >= 0:
                split, middle = decode(found), start
                if _divide_totals(top, n_present, total, split.feature, work):
                    middle = _partition(rows, bag, split, work.bag[1 - side], start)
                between = _partition(probes, here, split, work.probes[1 - side], first)
                work.nodes[index(node)] = encode_split(n_nodes, split.feature, split.cut)
                waiting = pending[index(top)]  # the right child; the left one goes next
                waiting[0], waiting[1], waiting[2] = n_nodes + 1, draw(seed, 2), depth + 1
                waiting[3], waiting[4], waiting[5], waiting[6] = middle, stop, between, last
                node, seed, depth, stop, last = n_nodes, draw(seed, 1), depth + 1, middle, between
                n_nodes += 2
                top += 1
                continue

            if n_present == 1:
                work.nodes[index(node)] = encode_leaf(present[0])
                for probe in here:
                    votes[index(probe), index(present[0])] += np.float32(1)
            elif n_present:
                work.nodes[index(node)] = encode_leaf(n_classes + n_leaves)
                for label in range(n_classes):
                    share = work.leaves[n_leaves, label] = np.float32(totals[label] / total)
                    for at in range(len(here) if share else 0):
                        votes[index(here[at]), label] += share
                n_leaves += 1
            if top == 0:
                break
            top -= 1
            waiting = pending[index(top)]
            node, seed, depth = waiting[0], waiting[1], waiting[2]
            start, stop, first, last = waiting[3], waiting[4], waiting[5], waiting[6]
    return n_nodes, n_leaves
