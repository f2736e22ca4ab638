"""The best cut of a feature, from a histogram of the classes over its codes.

Codes go in blocks of 16, each a vector. Only the blocks that a node's rows fall in are visited.
"""

import numpy as np

from driftsieve.kernels.forest.workspace import (
    CLASS_STRIDE,
    SUMS_STRIDE,
    Rows,
    Workspace,
    fetch_ahead,
    label_of,
    place_of,
    weight_of,
)
from driftsieve.kernels.jit import index, step
from driftsieve.kernels.vectors import (
    CUT_TAGS,
    as_floats,
    count_below,
    highest,
    if_below,
    load,
    lowest_bit,
    running_sums,
    spread,
    spread_last,
    store,
    tagged,
)

_LEAST_GAIN = 1e-30  # a cut that gains nothing is still a cut
_ROWS_PER_CLASS = 48  # with more, noting their blocks costs more than visiting every block


@step
def count_lanes(
    rows: Rows, entries: np.ndarray, n_lanes: int, n_present: int, work: Workspace
) -> None:
    """Add a node's rows to the histogram of each lane's feature, and note the blocks to visit."""
    if len(entries) < _ROWS_PER_CLASS * n_present:
        _count(rows, entries, n_lanes, True, work)
    else:
        _count(rows, entries, n_lanes, False, work)
        for lane in range(n_lanes):
            work.blocks[lane] = (2 << (rows.highest[index(work.lanes[lane])] >> 4)) - 1


@step
def _count(rows: Rows, entries: np.ndarray, n_lanes: int, is_sparse: bool, work: Workspace) -> None:
    codes, histogram = rows.codes, work.histogram
    offset0, offset1 = work.lanes[0] * rows.column_step, work.lanes[1] * rows.column_step
    offset2, offset3 = work.lanes[2] * rows.column_step, work.lanes[3] * rows.column_step
    blocks0 = blocks1 = blocks2 = blocks3 = 0
    for at in range(len(entries)):
        if not is_sparse:
            fetch_ahead(rows, entries, at, offset0)
        entry = entries[at]
        row, base, weight = place_of(entry, rows), label_of(entry) * CLASS_STRIDE, weight_of(entry)
        code = codes[index(row + offset0)]
        histogram[index(base + code)] += weight
        blocks0 |= 1 << (code >> 4)
        if n_lanes > 1:
            code = codes[index(row + offset1)]
            histogram[index(base + code + 256)] += weight
            blocks1 |= 1 << (code >> 4)
        if n_lanes > 2:
            code = codes[index(row + offset2)]
            histogram[index(base + code + 512)] += weight
            blocks2 |= 1 << (code >> 4)
        if n_lanes > 3:
            code = codes[index(row + offset3)]
            histogram[index(base + code + 768)] += weight
            blocks3 |= 1 << (code >> 4)
    if is_sparse:
        work.blocks[0], work.blocks[1] = blocks0, blocks1
        work.blocks[2], work.blocks[3] = blocks2, blocks3


@step
def best_cut(lane: int, n_present: int, totals: np.ndarray, total: int, work: Workspace) -> int:
    """`rank << 8 | 255 - code` of the cut that removes most Gini impurity; 0 if there is none.

    That is the sum over classes of skew^2 / (left weight * right weight), where the skews add up to
    zero. The lane's histogram is cleared, and its running sums are left in `sums`: first those of
    all classes together, and then of each but the last.
    """
    histogram, sums, blocks = work.histogram, work.sums, work.blocks[lane]
    last_class = work.present[n_present - 1] * CLASS_STRIDE
    best = n_left = spread(0)
    before = 256  # the running sums of a class end in a 0
    while blocks:
        first = 16 * lowest_bit(blocks)
        blocks &= blocks - 1
        cells = lane * 256 + first
        weights = load(histogram, last_class + cells)
        store(histogram, last_class + cells, spread(0))
        for i in range(n_present - 1):
            weights = weights + load(histogram, work.present[i] * CLASS_STRIDE + cells)
        n_left = spread_last(n_left) + running_sums(weights)
        store(sums, first, n_left)
        left_weight, right_weight = as_floats(n_left), as_floats(spread(total) - n_left)
        skews = squares = spread(0.0)
        for i in range(n_present - 1):
            label, own = work.present[i], (i + 1) * SUMS_STRIDE
            left = running_sums(load(histogram, label * CLASS_STRIDE + cells))
            left = left + spread(sums[index(own + before)])
            store(histogram, label * CLASS_STRIDE + cells, spread(0))
            store(sums, own + first, left)
            right = spread(totals[index(label)]) - left
            skew = as_floats(left) * right_weight - as_floats(right) * left_weight
            skews, squares = skews + skew, squares + skew * skew
        gains = (squares + skews * skews) / (left_weight * right_weight)  # NaN if a side is empty
        ranks = tagged(gains + spread(_LEAST_GAIN), load(CUT_TAGS, first))
        best = if_below(best, ranks, ranks, best)
        before = first + 15
    return highest(best)


@step
def take_cut(lane: int, cut: int, n_present: int, work: Workspace) -> int:
    """After `best_cut`: fill `best_left`, and return the code half-way to the next that occurs."""
    n_left = rest = work.sums[index(cut)]
    for i in range(n_present - 1):
        work.best_left[i] = work.sums[index((i + 1) * SUMS_STRIDE + cut)]
        rest -= work.best_left[i]
    work.best_left[n_present - 1] = rest
    first = cut & ~15
    while work.sums[index(first + 15)] == n_left:
        first += 16 + 16 * lowest_bit(work.blocks[lane] >> (first // 16 + 1))
    following = first + count_below(load(work.sums, first), spread(n_left + 1))
    return (cut + following - 1) // 2
