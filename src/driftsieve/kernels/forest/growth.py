"""Growing trees node by node.

The same kernel fits a forest and scores a subset. Given probe rows, it votes for them as it goes
and grows only the nodes that one of them reaches. Each node's random draws come from its path, so
the nodes it does grow are those of the whole tree.

A node's split is found in one of three ways, all with one result: by comparing its few rows with
each other, by counting its rows into histograms, or from its parent's counts of unusual cells.
"""

import numpy as np

from driftsieve.kernels.forest.few_rows import compare_lanes, rank_lanes, take_cut_of_few
from driftsieve.kernels.forest.histograms import (
    best_cut,
    copy_lanes,
    count_cells,
    count_lanes,
    take_cut,
)
from driftsieve.kernels.forest.workspace import (
    LANES,
    ROW_BITS,
    WEIGHT_SHIFT,
    Rows,
    Workspace,
    draw,
    gather,
    label_of,
    poisson_draw,
    row_of,
    weight_of,
)
from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.traversal import Node, decode, encode_leaf, encode_split
from driftsieve.kernels.vectors import short_loop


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
    is_counted: bool,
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
    n_drawn, are_few = 0, len(bag) <= min(rows.few, 8 + 4 * n_present)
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
            known = work.constant_in[index(feature)]
            n_lanes += (start < known[0]) | (start >= known[1])
            n_drawn += 1
        if not n_lanes:
            continue
        if are_few:
            compare_lanes(rows, bag, work)
            rank_lanes(len(bag), n_present, totals, total, work)
        elif is_counted:
            copy_lanes(rows, n_lanes, n_present, totals, work)
        else:
            count_lanes(rows, bag, n_lanes, n_present, work)
        for lane in range(n_lanes):
            feature = work.lanes[lane]
            if are_few:
                found = work.ranks[lane]
            elif n_present == 2:  # which is compiled without the loops over classes
                found = best_cut(lane, 2, totals, total, work)
            else:
                found = best_cut(lane, n_present, totals, total, work)
            if not found:
                known = work.constant_in[index(feature)]
                known[0], known[1] = start, start + len(bag)
            if found > best:
                best, cut = found | 255, 255 - (found & 255)
                if not are_few:
                    cut = take_cut(lane, cut, n_present, work)
                split = encode_split(0, feature, cut)
    if are_few and split >= 0:
        node = decode(split)
        cut = take_cut_of_few(rows, bag, node.feature, node.cut, n_present, work)
        split = encode_split(0, node.feature, cut)
    for at in range(n_drawn):
        short_loop()
        if features[at] >= n_drawn:
            features[index(features[at])] = features[at]
        features[at] = at
    return split


@step
def _keep_near(rows: Rows, entries: np.ndarray, near: np.ndarray, depth: int, limit: int) -> int:
    """Gather the rows of the first node on a path that is not crowded.

    Nodes deeper than `limit` have theirs in `near` already. Returns the limit for the next node.
    """
    if depth > limit:
        return limit
    if len(entries) > rows.crowd:
        return depth + 1
    gather(rows, entries, near)
    return depth


@step
def _partition(
    rows: Rows, near: np.ndarray, entries: np.ndarray, split: Node, into: np.ndarray, start: int
) -> int:
    """Fill `into` from `start` on. Returns where the right side starts."""
    if len(entries) > rows.crowd:
        column = rows.by_column[split.feature * len(rows.labels) :]
        return _sort_sides(column, 1, entries, split.cut, into, start)
    return _sort_sides(near[split.feature :], rows.width, entries, split.cut, into, start)


@step
def _sort_sides(
    codes: np.ndarray, row_step: int, entries: np.ndarray, cut: int, into: np.ndarray, start: int
) -> int:
    """Each entry is written to both ends and kept at one, which takes no branch."""
    left, right = start, start + len(entries) - 1
    for at in range(len(entries)):
        short_loop()
        entry = into[index(left)] = into[index(right)] = entries[at]
        goes_right = codes[index(row_of(entry) * row_step)] > cut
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
        work.probes[0, at] = at << WEIGHT_SHIFT | at
    for feature in range(len(work.features)):
        work.constant_in[feature, 1] = 0
    return size


@step
def _divide_totals(
    top: int, n_present: int, total: int, feature: int, work: Workspace
) -> tuple[int, bool]:
    """The lighter child's totals replace the node's, and the heavier's go on top of them.

    Returns the heavier side (1 is right), and whether either child is mixed.
    """
    totals, heavier = work.pending_totals[index(top)], work.pending_totals[index(top + 1)]
    n_left_classes = n_right_classes = n_left = squares_left = squares_right = squares = 0
    for i in range(n_present):
        short_loop()
        left = work.best_left[index(work.present[i])]
        right = totals[index(work.present[i])] - left
        n_left_classes += left > 0
        n_right_classes += right > 0
        n_left += left
        squares_left += left * left
        squares_right += right * right
        squares += (left + right) ** 2
    purity = squares_left / n_left + squares_right / (total - n_left)
    work.importances[index(feature)] += purity - squares / total
    side = int(2 * n_left < total)
    for label in range(len(totals)):
        heavier[label] = 0
    for i in range(n_present):
        short_loop()
        own = index(work.present[i])
        heavier[own] = totals[own] - work.best_left[own] if side else work.best_left[own]
        totals[own] -= heavier[own]
    return side, n_left_classes > 1 or n_right_classes > 1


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
        first, last, sibling = 0, n_probes, work.bag[0, :0]
        rows_depth = probes_depth = 0
        while True:
            totals, side = work.pending_totals[index(top)], depth & 1
            bag, here = work.bag[side, start:stop], work.probes[side, first:last]
            n_present = total = 0
            for label in range(n_classes if first < last or not n_probes else 0):
                short_loop()
                present[index(n_present)] = label
                n_present += totals[label] > 0
                total += totals[label]
            found, is_counted = -1, False
            if n_present > 1 and depth < work.max_depth:
                rows_depth = _keep_near(rows, bag, work.near_rows, depth, rows_depth)
                probes_depth = _keep_near(probes, here, work.near_probes, depth, probes_depth)
                is_counted = count_cells(rows, bag, sibling, n_present, n_tries, work)
                found = _find_split(
                    rows, bag, start, is_counted, n_present, totals, total, n_tries, seed, work
                )

            if found >= 0:
                split, middle = decode(found), start
                heavier, is_mixed = _divide_totals(top, n_present, total, split.feature, work)
                if is_mixed:
                    middle = _partition(rows, work.near_rows, bag, split, work.bag[1 - side], start)
                between = _partition(
                    probes, work.near_probes, here, split, work.probes[1 - side], first
                )
                work.nodes[index(node)] = encode_split(n_nodes, split.feature, split.cut)
                waiting = pending[index(top)]  # the lighter child; the heavier one goes next
                waiting[0], waiting[1] = n_nodes + 1 - heavier, draw(seed, 2 - heavier)
                waiting[2] = depth = depth + 1
                node, seed = n_nodes + heavier, draw(seed, 1 + heavier)
                waiting[3], waiting[4] = (start, middle) if heavier else (middle, stop)
                waiting[5], waiting[6] = (first, between) if heavier else (between, last)
                start, stop = (middle, stop) if heavier else (start, middle)
                first, last = (between, last) if heavier else (first, between)
                sibling = work.bag[1 - side, waiting[3] : waiting[4] if is_counted else 0]
                n_nodes += 2
                top += 1
                continue

            if n_present == 1:
                work.nodes[index(node)] = encode_leaf(present[0])
                for probe in here:
                    short_loop()
                    work.verdicts[index(weight_of(probe))] = present[0]
            elif n_present:
                work.nodes[index(node)] = encode_leaf(n_classes + n_leaves)
                for label in range(n_classes):
                    share = work.leaves[n_leaves, label] = np.float32(totals[label] / total)
                    for at in range(len(here) if share else 0):
                        votes[index(weight_of(here[at])), label] += share
                for probe in here:
                    work.verdicts[index(weight_of(probe))] = -1
                n_leaves += 1
            if top == 0:
                break
            top -= 1
            waiting = pending[index(top)]
            node, seed, depth = waiting[0], waiting[1], waiting[2]
            start, stop, first, last = waiting[3], waiting[4], waiting[5], waiting[6]
            sibling = sibling[:0]
        for probe in range(n_probes):  # in order, since `votes` may outgrow the cache
            if work.verdicts[probe] >= 0:
                votes[probe, index(work.verdicts[probe])] += np.float32(1)
    return n_nodes, n_leaves
