"""Growing one tree of gradient boosting, by XGBoost's second-order gain, on binned rows.

Two things keep it quick. A row that the model already gets right is left out at random, and counts
for more when it stays in. And a row lists only the cells that differ from their column's usual
code, whose sums follow from the total.

Monotone constraints are XGBoost's too: a split's steps have to be in order, and their midpoint then
bounds every step below it.
"""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.traversal import encode_leaf, encode_split
from driftsieve.kernels.vectors import prefetch

# Rows whose error is at least this always stay, unless the sample would leave these bounds.
_SURE_ERROR, _FEWEST_ROWS, _MOST_ROWS = 0.5, 8192, 131_072
_RIDGE = 1.0
_MAX_STEP = np.float32(4)  # a rare class's first Newton steps would overshoot
_GOLDEN = 0x9E3779B9
_LOW = 0xFFFFFFFF
_Limits = tuple[np.float32, np.float32, np.float32]  # the ridge, the lowest and the highest step


class ListedRows(NamedTuple):
    """Code `c` of feature `f` is bin `bin_starts[f] + c`."""

    codes: np.ndarray  # uint8 [features, rows]
    labels: np.ndarray  # int32 [rows]
    weights: np.ndarray  # float32 [rows]
    usual: np.ndarray  # uint8 [features]
    bin_starts: np.ndarray  # int64 [features + 1]
    row_starts: np.ndarray  # int64 [rows + 1]: each row's run in `bins`
    bins: np.ndarray  # uint32

    @classmethod
    def of(cls, codes: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "ListedRows":
        some = np.sort(codes[:, :: 1 + len(labels) // 32], axis=1, kind="stable")
        usual = some[:, some.shape[1] // 2].copy()
        bin_starts = np.r_[0, np.cumsum(codes.max(axis=1).astype(np.int64) + 1)]
        rows = cls(
            codes,
            labels,
            weights,
            usual,
            bin_starts,
            np.zeros(len(labels) + 2, np.int64),
            np.empty(np.count_nonzero(codes != usual[:, None]), np.uint32),
        )
        _list_unusual(rows)
        return rows


class Settings(NamedTuple):
    depth: int
    n_tries: int  # features tried per split
    min_leaf_weight: float  # the least sum of curvatures on either side of a split
    curvature: float  # of the loss, as a multiple of p (1 - p)
    directions: np.ndarray  # int8 [features]: 1 or -1 where steps may only rise or fall with it


class _Scratch(NamedTuple):
    """Errors and curvatures are summed as whole numbers in one word: `error << 32 | curvature`."""

    words: np.ndarray  # int64 [rows]
    sample: np.ndarray  # int32 [rows + 1]
    spare: np.ndarray
    histograms: np.ndarray  # int64 [depth + 1, bins]: one for each pending node
    pending: np.ndarray  # a stack of nodes: id, depth, sample range, total
    bounds: np.ndarray  # float32 [nodes, 2]: the lowest and highest step
    features: np.ndarray
    running: np.ndarray


def grow_tree(
    rows: ListedRows,
    chances: np.ndarray,
    target: int,
    settings: Settings,
    seed: int,
    gains: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and each leaf's Newton step, from each row's chance (float32) of class `target`.

    Each split's gain is added to its feature's place in `gains`.
    """
    nodes, steps = (
        np.empty(2 << settings.depth, np.int64),
        np.empty(1 << settings.depth, np.float32),
    )
    scratch = _Scratch(
        np.empty(len(chances), np.int64),
        np.empty(len(chances) + 1, np.int32),
        np.empty(len(chances) + 1, np.int32),
        np.empty((settings.depth + 1, rows.bin_starts[-1]), np.int64),
        np.empty((settings.depth + 1, 5), np.int64),
        np.empty((len(nodes), 2), np.float32),
        np.arange(len(rows.codes)),
        np.empty(256, np.int64),
    )
    n_leaves = _grow_tree(rows, chances, target, settings, seed, scratch, nodes, steps, gains)
    return nodes[: 2 * n_leaves - 1], steps[:n_leaves]


@kernel
def _list_unusual(rows: ListedRows) -> None:
    """`row_starts[row + 1]` is the row's cursor, and so ends up as the next one's start."""
    n_rows, cursors = len(rows.labels), rows.row_starts[1:]
    for feature in range(len(rows.codes)):
        usual = rows.usual[feature]
        for row in range(n_rows):
            cursors[row + 1] += rows.codes[feature, row] != usual
    for row in range(n_rows):
        cursors[row + 1] += cursors[row]
    for first in range(0, n_rows, 512):
        for feature in range(len(rows.codes)):
            usual, start = rows.usual[feature], rows.bin_starts[feature]
            codes, own = rows.codes[feature, first : first + 512], cursors[first:]
            for row in range(len(codes)):
                if codes[row] != usual:
                    rows.bins[index(own[row])] = start + codes[row]
                    own[row] += 1


@step
def _draw_sample(
    rows: ListedRows, chances: np.ndarray, target: int, curvature: float, seed: int, work: _Scratch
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
        draw = np.float32((seed + row * _GOLDEN) & _LOW)
        work.sample[index(size)] = row
        size += error * rows.weights[row] > draw * per_draw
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
def _count(rows: ListedRows, start: int, stop: int, histogram: np.ndarray, work: _Scratch) -> None:
    for cell in range(len(histogram)):
        histogram[cell] = 0
    for at in range(start, stop):
        row = work.sample[index(at)]
        coming = rows.row_starts[index(work.sample[index(min(at + 6, stop - 1))])]
        for line in range(3):
            prefetch(rows.bins, coming + 16 * line)
        word, first = work.words[index(row)], rows.row_starts[index(row)]
        for entry in range(rows.row_starts[index(row + 1)] - first):
            histogram[rows.bins[index(first + entry)]] += word


@step
def _newton(word: int, limits: _Limits) -> tuple[np.float32, np.float32]:
    """The best step for these sums, and twice the loss that it removes."""
    ridge, low, high = limits
    error, bend = np.float32(np.int32(word >> 32)), np.float32(np.int32(word)) + ridge
    move = error / bend
    move = high if move > high else low if move < low else move
    return move, move * (error + error - bend * move)


@step
def _best_cut(
    bins: np.ndarray,
    usual: int,
    direction: np.float32,
    total: int,
    limits: _Limits,
    least: int,
    running: np.ndarray,
) -> tuple[int, int, int]:
    """A number that sorts as the gain, the cut, and the sums to its left."""
    unusual = 0
    for code in range(len(bins)):
        unusual += bins[code]
        running[code] = unusual
    if (unusual & _LOW) < least:
        return 0, 0, 0
    best, before = np.int32(0), _newton(total, limits)[1]
    # A float's bits sort as it does, and the maximum of whole numbers vectorises.
    for code in range(len(bins) - 1):
        left = running[code] + (total - unusual if code >= usual else 0)
        below, above = _newton(left, limits), _newton(total - left, limits)
        gain, is_in_order = below[1] + above[1] - before, direction * (above[0] - below[0]) >= 0
        key = np.int32(np.float32(gain).view(np.int32) & ~255 | (255 - code))
        is_heavy = ((left & _LOW) >= least) & (((total - left) & _LOW) >= least)
        best = max(best, key if is_heavy & is_in_order else np.int32(0))
    cut = last = 255 - int(best & 255)
    if best < 256:
        return 0, 0, 0
    while last + 2 < len(bins) and last + 1 != usual and not bins[last + 1]:
        last += 1
    return (
        int(best >> 8),
        (cut + last) // 2,
        running[cut] + (total - unusual if cut >= usual else 0),
    )


@kernel
def _grow_tree(
    rows: ListedRows,
    chances: np.ndarray,
    target: int,
    settings: Settings,
    seed: int,
    work: _Scratch,
    nodes: np.ndarray,
    steps: np.ndarray,
    gains: np.ndarray,
) -> int:
    """Depth first. The smaller child is counted, and the larger has what is left of the parent."""
    size, one = _draw_sample(rows, chances, target, settings.curvature, seed, work)
    ridge, least = np.float32(one * _RIDGE), max(1, int(one * settings.min_leaf_weight))
    features, pending, sample = work.features, work.pending, work.sample
    total = 0
    for at in range(size):
        total += work.words[index(sample[at])]
    _count(rows, 0, size, work.histograms[0], work)
    _push(pending[0], 0, 0, 0, size, total)
    n_nodes, n_leaves, top, bounds = 1, 0, 0, work.bounds
    bounds[0, 0], bounds[0, 1] = -_MAX_STEP, _MAX_STEP
    while top >= 0:
        entry, histogram = pending[top], work.histograms[top]
        node, depth, start, stop, total = entry[0], entry[1], entry[2], entry[3], entry[4]
        best = feature = cut = left = 0
        limits = ridge, bounds[node, 0], bounds[node, 1]
        can_split = depth < settings.depth and (total & _LOW) >= 2 * least
        for at in range(settings.n_tries if can_split else 0):
            seed = seed * 6364136223846793005 + 1
            other = index(at + ((seed >> 32 & _LOW) * (len(features) - at) >> 32))
            tried = features[other]
            features[other], features[at] = features[at], tried
            bins = histogram[rows.bin_starts[tried] : rows.bin_starts[tried + 1]]
            direction = np.float32(settings.directions[tried])
            found = _best_cut(
                bins, rows.usual[tried], direction, total, limits, least, work.running
            )
            if found[0] > best:
                feature, (best, cut, left) = tried, found
        if not best:
            nodes[node], steps[n_leaves] = encode_leaf(n_leaves), _newton(total, limits)[0]
            n_leaves += 1
            top -= 1
            continue

        nodes[node], is_last = encode_split(n_nodes, feature, cut), depth + 1 == settings.depth
        gains[feature] += np.int32(best << 8).view(np.float32) / one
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
            _count(rows, pending[top, 2], pending[top, 3], smaller, work)
            for cell in range(len(smaller)):
                histogram[cell] -= smaller[cell]
    return n_leaves


@step
def _push(entry: np.ndarray, node: int, depth: int, start: int, stop: int, total: int) -> None:
    entry[0], entry[1], entry[2], entry[3], entry[4] = node, depth, start, stop, total
