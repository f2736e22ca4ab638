"""Growing the trees of gradient boosting, by XGBoost's second-order gain, on binned rows.

Two things keep it quick. A row that the model already gets right is left out at random, and counts
for more when it stays in. And only the unusual `Cells` of a row are counted.

Monotone constraints are XGBoost's too: a split's steps have to be in order, and their midpoint then
bounds every step below it.
"""

from typing import Any, NamedTuple

import numpy as np

from driftsieve.kernels.cells import Cells, add_row, others_than
from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.traversal import Leaves, Routes, add_leaves, encode_leaf, encode_split
from driftsieve.kernels.vectors import (
    CUT_TAGS,
    WIDTH,
    as_floats,
    highest,
    if_below,
    load,
    load_halves,
    lowest_bit,
    prefetch,
    running_sums,
    spread,
    spread_last,
    tagged,
)

SURE = np.float32(
    40
)  # log-odds beyond which float32 would overflow or turn subnormal, which is slow
# Rows whose error is at least this always stay, unless the sample would leave these bounds.
_SURE_ERROR, _FEWEST_ROWS, _MOST_ROWS = 0.5, 8192, 131_072
_RIDGE = 1.0
_MAX_STEP = np.float32(4)  # a rare class's first Newton steps would overshoot
_ONE, _LOG_2 = np.float32(1), np.float32(np.log(2))
_EXP_SERIES = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))
_GOLDEN = 0x9E3779B9
_LOW = 0xFFFFFFFF
_Limits = tuple[np.float32, np.float32, np.float32]  # the ridge, the lowest and the highest step


class ListedRows(NamedTuple):
    codes: np.ndarray  # uint8 [features, rows]
    labels: np.ndarray  # int32 [rows]
    weights: np.ndarray  # float32 [rows]
    cells: Cells


class Settings(NamedTuple):
    depth: int
    learning_rate: float
    n_tries: int  # features tried per split
    min_leaf_weight: float  # the least sum of curvatures on either side of a split
    curvature: float  # of the loss, as a multiple of p (1 - p)
    directions: np.ndarray  # int8 [features]: 1 or -1 where steps may only rise or fall with it


class Scratch(NamedTuple):
    """Errors and curvatures are summed as whole numbers in one word: `error << 32 | curvature`."""

    words: np.ndarray  # int64 [rows]
    is_kept: np.ndarray  # uint8 [rows]
    sample: np.ndarray  # int32 [rows + 1]
    spare: np.ndarray
    histograms: np.ndarray  # int64 [depth + 1, bins]: one for each pending node
    pending: np.ndarray  # a stack of nodes: id, depth, sample range, total
    bounds: np.ndarray  # float32 [nodes, 2]: the lowest and highest step
    features: np.ndarray
    routes: Routes

    @classmethod
    def sized(cls, rows: ListedRows, depth: int) -> "Scratch":
        n_rows = len(rows.labels)
        return cls(
            np.empty(n_rows, np.int64),
            np.empty(n_rows, np.uint8),
            np.empty(n_rows + 1, np.int32),
            np.empty(n_rows + 1, np.int32),
            np.empty((depth + 1, rows.cells.n_bins), np.int64),
            np.empty((depth + 1, 5), np.int64),
            np.empty((2 * min(1 << depth, n_rows), 2), np.float32),
            np.empty(len(rows.codes), np.int64),
            Routes.sized(n_rows),
        )


class Trees(NamedTuple):
    """Trees, one after another. A leaf's row is its place in `steps`."""

    bounds: np.ndarray  # int64 [trees + 1]: each tree's run in `nodes`
    nodes: np.ndarray
    steps: np.ndarray  # float32 [leaves]


def grow_trees(
    rows: ListedRows,
    margins: np.ndarray,
    chances: np.ndarray,
    target: int,
    settings: Settings,
    seeds: np.ndarray,
    work: Scratch,
    gains: np.ndarray,
) -> Trees:
    """Grow a tree for each seed, and add its steps to `margins` (float32 [1, rows]).

    The first learns from `chances` (float32 [rows]) of class `target`. Each later one takes the
    margins as that class's log-odds. Each split's gain is added to its feature's place in `gains`.
    """
    n_nodes = len(seeds) * len(work.bounds)
    steps, outputs = np.empty(n_nodes // 2, np.float32), np.zeros(n_nodes // 2, np.int32)
    trees = Trees(np.zeros(len(seeds) + 1, np.int64), np.empty(n_nodes, np.int64), steps)
    leaves = Leaves(steps.reshape(-1, 1), outputs, steps)
    flat = rows.codes.ravel()
    n_leaves = _grow_trees(
        rows, flat, margins, chances, target, settings, seeds, work, trees, leaves, gains
    )
    return Trees(trees.bounds, trees.nodes[: trees.bounds[-1]].copy(), steps[:n_leaves].copy())


@kernel
def _grow_trees(
    rows: ListedRows,
    flat_codes: np.ndarray,
    margins: np.ndarray,
    chances: np.ndarray,
    target: int,
    settings: Settings,
    seeds: np.ndarray,
    work: Scratch,
    trees: Trees,
    leaves: Leaves,
    gains: np.ndarray,
) -> int:
    n_leaves = 0
    for tree, seed in enumerate(seeds):
        if tree:
            logistic(margins[0], chances)
        size, one = _draw_sample(rows, chances, target, settings.curvature, seed, work)
        nodes = trees.nodes[trees.bounds[tree] :]
        n_own = _grow_tree(
            rows, size, one, settings, seed, work, nodes, trees.steps, n_leaves, gains
        )
        trees.bounds[tree + 1] = trees.bounds[tree] + 2 * n_own - 1
        n_leaves += n_own
        add_leaves(
            flat_codes, trees.bounds[tree : tree + 2], trees.nodes, leaves, work.routes, margins
        )
    return n_leaves


@kernel
def logistic(margins: np.ndarray, chances: np.ndarray) -> None:
    """To about six digits. The library's exponential does not vectorise."""
    for row in range(len(margins)):
        power = min(max(-margins[row], -SURE), SURE)
        n_doublings = np.rint(power * (_ONE / _LOG_2))
        rest, series = power - n_doublings * _LOG_2, np.float32(0)
        for coefficient in _EXP_SERIES:
            series = series * rest + coefficient
        scale = np.int32((np.int32(n_doublings) + 127) << 23).view(np.float32)
        chances[row] = _ONE / (_ONE + series * scale)


@step
def _draw_sample(
    rows: ListedRows, chances: np.ndarray, target: int, curvature: float, seed: int, work: Scratch
) -> tuple[int, float]:
    """Keep each row with a chance in proportion to its error. Returns how many, and their unit."""
    mass = 0
    for row in range(len(chances)):
        error = abs(np.float32(rows.labels[row] == target) - chances[row])
        mass += int(error * rows.weights[row] * np.float32(1 << 24))
    total = mass / (1 << 24)
    bar = min(max(_SURE_ERROR, total / _MOST_ROWS), total / _FEWEST_ROWS)
    bar, size = bar * (len(chances) > _FEWEST_ROWS), 0
    per_draw = np.float32(bar / _LOW)
    for row in range(len(chances)):
        error = abs(np.float32(rows.labels[row] == target) - chances[row])
        draw = np.float32(np.uint32(seed + row * _GOLDEN))
        work.is_kept[row] = error * rows.weights[row] > draw * per_draw
    for first in range(0, len(chances), 64):
        bits = others_than(0, work.is_kept, first)
        while bits:
            work.sample[index(size)] = first + lowest_bit(bits)
            bits &= bits - 1
            size += 1
    one = (1 << 29) / (1 + total + size * bar)
    for at in range(size):
        kept = index(work.sample[at])
        chance = np.float64(chances[kept])
        error = (rows.labels[kept] == target) - chance
        weight = one * max(rows.weights[kept], bar / abs(error))
        bend = np.int64(np.rint(weight * curvature * chance * (1 - chance)))
        work.words[kept] = np.int64(np.rint(weight * error)) << 32 | bend
    return size, one


@step
def _count(cells: Cells, start: int, stop: int, histogram: np.ndarray, work: Scratch) -> None:
    for cell in range(len(histogram)):
        histogram[cell] = 0
    for at in range(start, stop):
        row = work.sample[index(at)]
        coming = cells.row_starts[index(work.sample[index(min(at + 6, stop - 1))])]
        for line in range(3):
            prefetch(cells.bins, coming + 16 * line)
        add_row(cells, row, work.words[index(row)], histogram)


@step
def _newton(word: int, limits: _Limits) -> tuple[np.float32, np.float32]:
    """The best step for these sums, and twice the loss that it removes."""
    ridge, low, high = limits
    error, bend = np.float32(np.int32(word >> 32)), np.float32(np.int32(word)) + ridge
    move = error / bend
    move = high if move > high else low if move < low else move
    return move, move * (error + error - bend * move)


@step
def _newtons(errors: Any, bends: Any, limits: _Limits) -> tuple[Any, Any]:
    """`_newton` on vectors."""
    low, high = spread(limits[1]), spread(limits[2])
    error, bend = as_floats(errors), as_floats(bends) + spread(limits[0])
    move = error / bend
    move = if_below(high, move, high, if_below(move, low, low, move))
    return move, move * (error + error - bend * move)


@step
def _sum(words: np.ndarray) -> int:
    total = 0
    for at in range(len(words)):
        total += words[at]
    return total


@step
def _best_cut(
    bins: np.ndarray, usual: int, direction: np.float32, total: int, limits: _Limits, least: int
) -> int:
    """`rank << 8 | 255 - code` of the cut that gains most, where ranks sort as the gains do."""
    unusual = _sum(bins)
    if (unusual & _LOW) < least:
        return 0
    usual_tag, last_tag = spread(255 - usual), spread(256 - len(bins))
    usual_errors, usual_bends = spread((total - unusual) >> 32), spread(total - unusual)
    before = spread(_newton(total, limits)[1])
    best = errors = bends = none = spread(0)
    for first in range(0, len(bins) - 1, WIDTH):
        own_errors, own_bends = load_halves(bins, first)
        errors = spread_last(errors) + running_sums(own_errors)
        bends = spread_last(bends) + running_sums(own_bends)
        tags = load(CUT_TAGS, first)  # which fall as the codes rise
        left_errors = if_below(usual_tag, tags, errors, errors + usual_errors)
        left_bends = if_below(usual_tag, tags, bends, bends + usual_bends)
        right_errors, right_bends = spread(total >> 32) - left_errors, spread(total) - left_bends
        below = _newtons(left_errors, left_bends, limits)
        above = _newtons(right_errors, right_bends, limits)
        ranks = if_below(last_tag, tags, tagged(below[1] + above[1] - before, tags), none)
        ranks = if_below(spread(direction) * (above[0] - below[0]), spread(0.0), none, ranks)
        ranks = if_below(left_bends, spread(least), none, ranks)
        ranks = if_below(right_bends, spread(least), none, ranks)
        best = if_below(best, ranks, ranks, best)
    return highest(best)


@step
def _take_cut(bins: np.ndarray, usual: int, total: int, cut: int) -> tuple[int, int]:
    """The code half-way to the next that occurs, and the sums to its left."""
    last = cut
    while last + 2 < len(bins) and last + 1 != usual and not bins[last + 1]:
        last += 1
    return (cut + last) // 2, _sum(bins[: cut + 1]) if cut < usual else total - _sum(
        bins[cut + 1 :]
    )


@step
def _grow_tree(
    rows: ListedRows,
    size: int,
    one: float,
    settings: Settings,
    seed: int,
    work: Scratch,
    nodes: np.ndarray,
    steps: np.ndarray,
    first_leaf: int,
    gains: np.ndarray,
) -> int:
    """Depth first. The smaller child is counted, and the larger has what is left of the parent.

    Returns how many leaves the tree has.
    """
    ridge, least = np.float32(one * _RIDGE), max(1, int(one * settings.min_leaf_weight))
    features, pending, sample = work.features, work.pending, work.sample
    usual, bin_starts = rows.cells.usual, rows.cells.bin_starts
    for feature in range(len(features)):
        features[feature] = feature
    total = 0
    for at in range(size):
        total += work.words[index(sample[at])]
    _count(rows.cells, 0, size, work.histograms[0], work)
    _push(pending[0], 0, 0, 0, size, total)
    n_nodes, leaf, top, bounds = 1, first_leaf, 0, work.bounds
    bounds[0, 0], bounds[0, 1] = -_MAX_STEP, _MAX_STEP
    while top >= 0:
        entry, histogram = pending[top], work.histograms[top]
        node, depth, start, stop, total = entry[0], entry[1], entry[2], entry[3], entry[4]
        best, feature = 255, -1
        limits = ridge, bounds[node, 0], bounds[node, 1]
        can_split = depth < settings.depth and (total & _LOW) >= 2 * least
        for at in range(settings.n_tries if can_split else 0):
            seed = seed * 6364136223846793005 + 1
            other = index(at + ((seed >> 32 & _LOW) * (len(features) - at) >> 32))
            tried = features[other]
            features[other], features[at] = features[at], tried
            bins = histogram[bin_starts[tried] : bin_starts[tried + 1]]
            direction = np.float32(settings.directions[tried])
            found = _best_cut(bins, usual[tried], direction, total, limits, least)
            if found >> 8 > best >> 8:
                feature, best = tried, found
        if feature < 0:
            nodes[node] = encode_leaf(leaf)
            steps[leaf] = _newton(total, limits)[0] * np.float32(settings.learning_rate)
            leaf += 1
            top -= 1
            continue

        bins = histogram[bin_starts[feature] : bin_starts[feature + 1]]
        cut, left = _take_cut(bins, usual[feature], total, 255 - (best & 255))
        nodes[node], heavier = (
            encode_split(n_nodes, feature, cut),
            max(left & _LOW, total - left & _LOW),
        )
        is_last = depth + 1 == settings.depth or heavier < 2 * least
        gains[feature] += np.int32(best & ~255).view(np.float32) / one
        between = (_newton(left, limits)[0] + _newton(total - left, limits)[0]) / np.float32(2)
        for side in range(2):
            away = settings.directions[feature] * (2 * side - 1)
            bounds[n_nodes + side, 0] = between if away > 0 else limits[1]
            bounds[n_nodes + side, 1] = between if away < 0 else limits[2]
        codes, middle, n_right = rows.codes[feature], start, 0
        for at in range(start, start if is_last else stop):
            row = sample[index(middle)] = work.spare[index(n_right)] = sample[index(at)]
            goes_right = codes[index(row)] > cut
            middle += 1 - goes_right
            n_right += goes_right
        for at in range(n_right):
            sample[index(middle + at)] = work.spare[at]
        is_left_smaller = middle - start < n_right
        _push(pending[top + is_left_smaller], n_nodes, depth + 1, start, middle, left)
        _push(
            pending[top + 1 - is_left_smaller], n_nodes + 1, depth + 1, middle, stop, total - left
        )
        n_nodes += 2
        top += 1
        if not is_last:
            smaller = work.histograms[top]
            _count(rows.cells, pending[top, 2], pending[top, 3], smaller, work)
            for cell in range(len(smaller)):
                histogram[cell] -= smaller[cell]
    return leaf - first_leaf


@step
def _push(entry: np.ndarray, node: int, depth: int, start: int, stop: int, total: int) -> None:
    entry[0], entry[1], entry[2], entry[3], entry[4] = node, depth, start, stop, total
