"""Growing one tree of a random forest on binned, merged rows (Gini, bootstrap, full depth).

The same kernel fits a forest and scores a subset. Given probe rows, it votes for them as it goes
and grows only the nodes that one of them reaches. Each node's random draws come from its path, so
the nodes it does grow are those of the whole tree.

The node layout is that of `kernels.traversal`.
"""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from driftsieve.kernels.bits import lowest_bit, take_flags
from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.rows import DistinctRows

# A row in the bag is one int64: weight, class, row number. Partitioning then moves one word.
_ROW_BITS, _CLASS_BITS = 26, 10
MAX_ROWS, MAX_CLASSES = 1 << _ROW_BITS, 1 << _CLASS_BITS
_WEIGHT_SHIFT = _ROW_BITS + _CLASS_BITS

_LANES = 4  # features counted in one pass over a node's rows
_CLASS_STRIDE = _LANES * 256 + 16  # the padding keeps classes in different cache sets
_ROW_COST = 3  # sorting and scanning a row costs as much as this many histogram cells
_MAX_DEPTH = 10_000
_TABLED_COUNTS, _QUANTILES = 16, 1024
_GOLDEN = np.int64(0x9E3779B97F4A7C15 - (1 << 64))


class Rows(NamedTuple):
    """Merged rows, where row r of column c is `codes[r * row_step + c * column_step]`."""

    codes: np.ndarray  # uint8, flat
    row_step: int
    column_step: int
    labels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, rows: DistinctRows) -> "Rows":
        n_rows, width = rows.codes.shape
        if width <= 128:  # a row is a cache line or two; wider ones are read faster by column
            return cls(rows.codes.reshape(-1), width, 1, rows.labels, rows.counts)
        return cls(rows.codes.T.flatten(), 1, n_rows, rows.labels, rows.counts)


class Workspace(NamedTuple):
    """One thread's scratch space. After `grow_tree`, `nodes` and `leaves` start with the tree."""

    nodes: np.ndarray  # int64 [nodes]
    leaves: np.ndarray  # float32 [mixed leaves, classes]
    importances: np.ndarray  # the Gini impurity that each feature has removed, over all trees
    bag: np.ndarray
    probes: np.ndarray
    spare: np.ndarray
    histogram: np.ndarray  # weight per (class, lane, code); all zero between nodes
    flags: np.ndarray  # which (lane, code) occur; all zero between nodes
    features: np.ndarray  # shuffled in place, and put back after each node
    constant_until: np.ndarray  # a feature is known to be constant up to this place in the bag
    lanes: np.ndarray
    occupied: np.ndarray
    places: np.ndarray
    present: np.ndarray
    running: np.ndarray
    best_left: np.ndarray
    pending: np.ndarray  # stack of nodes: id, seed, depth, bag range, probe range
    pending_totals: np.ndarray  # their weight per class
    poisson: np.ndarray
    normal: np.ndarray

    @classmethod
    def sized(cls, n_rows: int, n_probes: int, n_features: int, n_classes: int) -> "Workspace":
        depth = min(n_rows, _MAX_DEPTH) + 2
        return cls(
            np.empty(2 * n_rows, np.int64),
            np.empty((n_rows // 2 + 1, n_classes), np.float32),
            np.zeros(n_features),
            np.empty(n_rows + 1, np.int64),
            np.empty(n_probes, np.int64),
            np.empty(max(n_rows, n_probes) + 1, np.int64),
            np.zeros(n_classes * _CLASS_STRIDE, np.int32),
            np.zeros(_LANES * 256, np.uint8),
            np.arange(n_features, dtype=np.int64),
            np.empty(n_features, np.int64),
            np.zeros(_LANES, np.int64),
            np.empty(257, np.int64),
            np.empty(256, np.int64),
            np.empty(n_classes + 1, np.int64),
            np.empty(n_classes, np.int64),
            np.empty(n_classes, np.int64),
            np.empty((depth, 7), np.int64),
            np.empty((depth, n_classes), np.int64),
            *_quantile_tables(),
        )


@cache
def _quantile_tables() -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of Poisson(0), Poisson(1), ... and of the standard normal."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    poisson = np.empty((_TABLED_COUNTS, _QUANTILES), np.uint8)
    for mean in range(_TABLED_COUNTS):
        chances = np.exp(-mean) * np.cumprod(np.r_[1, mean / np.arange(1, 64)])
        poisson[mean] = np.searchsorted(np.cumsum(chances), levels)
    return poisson, np.array([NormalDist().inv_cdf(level) for level in levels])


@step
def _scramble(state: int) -> int:
    """SplitMix64's output function."""
    bits = np.uint64(state)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@step
def _draw_bag(rows: Rows, seed: int, bootstrap: bool, work: Workspace) -> int:
    """Fill the bag: a row that stands for c copies is drawn Poisson(c) times."""
    size = draws = 0
    for row in range(len(rows.counts)):
        draws = _scramble(seed + row * _GOLDEN) if row & 3 == 0 else draws >> 16
        weight = np.int64(rows.counts[row])
        quantile = draws & (_QUANTILES - 1)
        if bootstrap and weight < _TABLED_COUNTS:
            weight = np.int64(work.poisson[index(weight), quantile])
        elif bootstrap:
            weight = np.int64(weight + np.sqrt(weight) * work.normal[quantile] + 0.5)
        work.bag[index(size)] = weight << _WEIGHT_SHIFT | rows.labels[row] << _ROW_BITS | row
        size += weight > 0  # type: ignore[assignment]
    return size


@step
def _count_lanes(rows: Rows, start: int, stop: int, n_lanes: int, work: Workspace) -> None:
    """Add the node's rows to the histogram of each lane's feature."""
    codes, histogram, flags = rows.codes, work.histogram, work.flags
    offset0, offset1 = work.lanes[0] * rows.column_step, work.lanes[1] * rows.column_step
    offset2, offset3 = work.lanes[2] * rows.column_step, work.lanes[3] * rows.column_step
    for at in range(start, stop):
        entry = work.bag[index(at)]
        row = (entry & (MAX_ROWS - 1)) * rows.row_step
        base = (entry >> _ROW_BITS & (MAX_CLASSES - 1)) * _CLASS_STRIDE
        weight = entry >> _WEIGHT_SHIFT
        cell = codes[index(row + offset0)]
        histogram[index(base + cell)] += weight
        flags[cell] = 1
        if n_lanes > 1:
            cell = codes[index(row + offset1)] + 256
            histogram[index(base + cell)] += weight
            flags[cell] = 1
        if n_lanes > 2:
            cell = codes[index(row + offset2)] + 512
            histogram[index(base + cell)] += weight
            flags[cell] = 1
        if n_lanes > 3:
            cell = codes[index(row + offset3)] + 768
            histogram[index(base + cell)] += weight
            flags[cell] = 1


@step
def _list_occupied(lane: int, work: Workspace) -> int:
    n_occupied = 0
    for first in range(lane * 256, lane * 256 + 256, 64):
        word = take_flags(work.flags, first)
        while word:
            work.occupied[index(n_occupied)] = first + lowest_bit(word)
            n_occupied += 1
            word &= word - 1
    return n_occupied


@step
def _scan_two(
    n_occupied: int, totals: np.ndarray, best: float, work: Workspace
) -> tuple[float, int]:
    """`_scan_many` for a node of two classes, which is most nodes, in registers."""
    first, second = work.present[0], work.present[1]
    total_a, total_b = totals[index(first)], totals[index(second)]
    left_a = left_b = best_a = best_b = 0
    best_at = -1
    for at in range(n_occupied):
        cell_a = index(first * _CLASS_STRIDE + work.occupied[at])
        cell_b = index(second * _CLASS_STRIDE + work.occupied[at])
        left_a += work.histogram[cell_a]
        left_b += work.histogram[cell_b]
        work.histogram[cell_a] = work.histogram[cell_b] = 0
        n_left = left_a + left_b
        skew = np.float64(left_a * total_b - left_b * total_a)
        gain = skew * skew / (n_left * (total_a + total_b - n_left))  # NaN at the last code
        if gain > best:
            best, best_at, best_a, best_b = gain, at, left_a, left_b
    if best_at >= 0:
        work.best_left[0], work.best_left[1] = best_a, best_b
    return best, best_at


@step
def _scan_many(
    n_occupied: int, n_present: int, totals: np.ndarray, best: float, work: Workspace
) -> tuple[float, int]:
    """The lane's best cut if it beats `best`, else -1. Clears the lane's histogram."""
    total = squares = 0
    for i in range(n_present):
        work.running[i] = 0
        total += totals[index(work.present[i])]
        squares += totals[index(work.present[i])] ** 2
    best_at = -1
    for at in range(n_occupied - 1):
        n_left = squares_left = cross = 0
        for i in range(n_present):
            label = work.present[i]
            left = (
                work.running[i] + work.histogram[index(label * _CLASS_STRIDE + work.occupied[at])]
            )
            work.running[i] = left
            n_left += left
            squares_left += left * left
            cross += left * totals[index(label)]
        gain = squares_left / n_left + (squares - 2 * cross + squares_left) / (total - n_left)
        if gain > best:
            best, best_at = gain, at
    for i in range(n_present):
        left = 0
        for at in range(n_occupied):
            cell = index(work.present[i] * _CLASS_STRIDE + work.occupied[at])
            left += work.histogram[cell] * (at <= best_at)
            work.histogram[cell] = 0
        if best_at >= 0:
            work.best_left[i] = left
    return best, best_at


@step
def _scan_rows(
    rows: Rows,
    start: int,
    stop: int,
    lane: int,
    n_occupied: int,
    n_present: int,
    totals: np.ndarray,
    best: float,
    work: Workspace,
) -> tuple[float, int]:
    """`_scan_many` for a histogram that is mostly empty: sort the rows by code and pass along."""
    offset, places = work.lanes[lane] * rows.column_step, work.places
    for at in range(n_occupied):
        places[work.occupied[at] & 255] = 0
    for at in range(start, stop):
        row = work.bag[index(at)] & (MAX_ROWS - 1)
        places[rows.codes[index(row * rows.row_step + offset)]] += 1
    n_before = 0
    for at in range(n_occupied):
        code = work.occupied[at] & 255
        n_before += places[code]
        places[code] = n_before - places[code]
    for at in range(start, stop):
        entry = work.bag[index(at)]
        row = entry & (MAX_ROWS - 1)
        code = rows.codes[index(row * rows.row_step + offset)]
        work.spare[index(places[code])] = entry - row + code  # the code takes the row's bits
        places[code] += 1

    total = squares = n_left = squares_left = cross = 0
    for i in range(n_present):
        label = index(work.present[i])
        work.running[label] = 0
        total += totals[label]
        squares += totals[label] ** 2
    best_at, best_end, n_cuts = -1, 0, 0
    work.spare[index(stop - start)] = work.spare[index(stop - start - 1)]
    for at in range(stop - start):
        entry = work.spare[at]
        label, weight = entry >> _ROW_BITS & (MAX_CLASSES - 1), entry >> _WEIGHT_SHIFT
        work.histogram[index(label * _CLASS_STRIDE + lane * 256 + (entry & 255))] = 0
        squares_left += weight * (2 * work.running[label] + weight)
        work.running[label] += weight
        n_left += weight
        cross += weight * totals[label]
        is_cut = (entry ^ work.spare[at + 1]) & 255 != 0
        gain = squares_left / n_left + (squares - 2 * cross + squares_left) / (total - n_left)
        if is_cut & (gain > best):
            best, best_at, best_end = gain, n_cuts, at + 1
        n_cuts += is_cut
    if best_at >= 0:
        for i in range(n_present):
            work.running[index(work.present[i])] = 0
        for at in range(best_end):
            entry = work.spare[at]
            work.running[entry >> _ROW_BITS & (MAX_CLASSES - 1)] += entry >> _WEIGHT_SHIFT
        for i in range(n_present):
            work.best_left[i] = work.running[index(work.present[i])]
    return best, best_at


@step
def _find_split(
    rows: Rows,
    start: int,
    stop: int,
    n_present: int,
    totals: np.ndarray,
    n_tries: int,
    seed: int,
    work: Workspace,
) -> int:
    """The best `feature << 8 | code` of `n_tries` random features, or -1 if no feature varies.

    As in scikit-learn, a constant feature uses up a try, and drawing goes on until one varies.
    """
    features = work.features
    best, split = -1.0, -1
    n_drawn = 0
    while n_drawn < len(features) and (n_drawn < n_tries or split < 0):
        n_lanes = 0
        while n_drawn < len(features) and n_lanes < _LANES and (n_drawn < n_tries or not n_lanes):
            if n_drawn >= n_tries and split >= 0:
                break
            draw = _scramble(seed + (n_drawn + 3) * _GOLDEN) & 0xFFFFFFFF
            other = index(n_drawn + (draw * (len(features) - n_drawn) >> 32))
            feature = features[other]
            features[other] = features[index(n_drawn)]
            features[index(n_drawn)] = work.lanes[index(n_lanes)] = feature
            n_lanes += start >= work.constant_until[index(feature)]
            n_drawn += 1
        if n_lanes:
            _count_lanes(rows, start, stop, n_lanes, work)
        for lane in range(n_lanes):
            n_occupied = _list_occupied(lane, work)
            if n_occupied == 1:
                work.constant_until[index(work.lanes[lane])] = stop
            if n_present == 2:
                best, at = _scan_two(n_occupied, totals, best, work)
            elif n_occupied * n_present > _ROW_COST * (stop - start):
                best, at = _scan_rows(
                    rows, start, stop, lane, n_occupied, n_present, totals, best, work
                )
            else:
                best, at = _scan_many(n_occupied, n_present, totals, best, work)
            if at >= 0:
                middle = (work.occupied[at] + work.occupied[at + 1] - 1) >> 1
                split = work.lanes[lane] << 8 | middle & 255
    for at in range(n_drawn):
        if features[at] >= n_drawn:
            features[index(features[at])] = features[at]
        features[at] = at
    return split


@step
def _partition(
    rows: Rows, entries: np.ndarray, start: int, stop: int, split: int, spare: np.ndarray
) -> int:
    """Stable and free of branches. Returns where the right side starts."""
    offset, code = (split >> 8) * rows.column_step, split & 255
    middle, n_right = start, 0
    for at in range(start, stop):
        entry = entries[index(at)]
        goes_right = rows.codes[index((entry & (MAX_ROWS - 1)) * rows.row_step + offset)] > code
        entries[index(middle)] = spare[index(n_right)] = entry
        middle += 1 - goes_right
        n_right += goes_right
    for at in range(n_right):
        entries[index(middle + at)] = spare[at]
    return middle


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
    for tree_seed in seeds:
        size = 0
        for attempt in range(2):  # a handful of rows can all be left out of the bag
            if size == 0:
                size = _draw_bag(rows, _scramble(tree_seed), bootstrap and attempt == 0, work)
        for label in range(n_classes):
            work.pending_totals[0, label] = 0
        for at in range(size):
            entry = work.bag[at]
            work.pending_totals[0, entry >> _ROW_BITS & (MAX_CLASSES - 1)] += entry >> _WEIGHT_SHIFT
        for at in range(n_probes):
            work.probes[at] = at
        for feature in range(len(work.features)):
            work.constant_until[feature] = 0

        n_nodes, n_leaves, top = 1, 0, 0
        node, seed, depth, start, stop, first, last = 0, tree_seed, 0, 0, size, 0, n_probes
        while True:
            totals = work.pending_totals[index(top)]
            n_present = total = 0
            for label in range(n_classes if first < last or not n_probes else 0):
                present[index(n_present)] = label
                n_present += totals[label] > 0
                total += totals[label]
            split = -1
            if n_present > 1 and depth < _MAX_DEPTH:
                split = _find_split(rows, start, stop, n_present, totals, n_tries, seed, work)

            if split >= 0:
                # The right child waits where this node's totals are; the left one goes next.
                left_totals = work.pending_totals[index(top + 1)]
                for label in range(n_classes):
                    left_totals[label] = 0
                n_left_classes = n_right_classes = 0
                n_left = squares_left = squares_right = squares = 0
                for i in range(n_present):
                    label = present[i]
                    left = left_totals[index(label)] = work.best_left[i]
                    right = totals[index(label)] = totals[index(label)] - left
                    n_left_classes += left > 0
                    n_right_classes += right > 0
                    n_left += left
                    squares_left += left * left
                    squares_right += right * right
                    squares += (left + right) ** 2
                work.importances[index(split >> 8)] += (
                    squares_left / n_left + squares_right / (total - n_left) - squares / total
                )
                middle = start
                if n_left_classes > 1 or n_right_classes > 1:
                    middle = _partition(rows, work.bag, start, stop, split, work.spare)
                between = _partition(probes, work.probes, first, last, split, work.spare)
                work.nodes[index(node)] = n_nodes << 32 | split
                waiting = pending[index(top)]
                waiting[0], waiting[1] = n_nodes + 1, _scramble(seed + 2 * _GOLDEN)
                waiting[2], waiting[3], waiting[4] = depth + 1, middle, stop
                waiting[5], waiting[6] = between, last
                node, seed, depth = n_nodes, _scramble(seed + _GOLDEN), depth + 1
                stop, last = middle, between
                n_nodes += 2
                top += 1
                continue

            if n_present == 1:
                work.nodes[index(node)] = ~present[0] << 32
                for at in range(first, last):
                    votes[index(work.probes[index(at)]), index(present[0])] += np.float32(1)
            elif n_present:
                work.nodes[index(node)] = ~(n_classes + n_leaves) << 32
                for label in range(n_classes):
                    share = work.leaves[n_leaves, label] = np.float32(totals[label] / total)
                    for at in range(first, last if share else first):
                        votes[index(work.probes[index(at)]), label] += share
                n_leaves += 1
            if top == 0:
                break
            top -= 1
            waiting = pending[index(top)]
            node, seed, depth = waiting[0], waiting[1], waiting[2]
            start, stop, first, last = waiting[3], waiting[4], waiting[5], waiting[6]
    return n_nodes, n_leaves
