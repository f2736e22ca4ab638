"""The best cut of a feature, from a histogram of the classes over its codes.

Codes go in blocks of 16, each a vector. Only the blocks that a node's rows fall in are visited.
"""

from typing import Any

import numpy as np

from driftsieve.kernels.cells import Cells, add_row
from driftsieve.kernels.forest.workspace import (
    CLASS_STRIDE,
    LANES,
    SUMS_STRIDE,
    Rows,
    Workspace,
    label_of,
    row_of,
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
    short_loop,
    spread,
    spread_last,
    store,
    tagged,
)

_LEAST_GAIN = 1e-30  # a cut that gains nothing is still a cut
_ROWS_PER_CLASS = 48  # with more, noting their blocks costs more than visiting every block
_BINS_PER_COUNT = 4  # clearing so many bins takes as long as counting a cell


@step
def count_lanes(
    rows: Rows, entries: np.ndarray, n_lanes: int, n_present: int, work: Workspace
) -> None:
    """Add a node's rows to the histogram of each lane's feature, and note the blocks to visit."""
    is_crowded = len(entries) > rows.crowd
    is_sparse = not is_crowded and len(entries) < _ROWS_PER_CLASS * n_present
    # Each call is compiled for its own constants.
    if is_sparse:
        _count(work.near_rows, rows.width, 1, entries, n_lanes, True, work)
    elif not is_crowded:
        _count(work.near_rows, rows.width, 1, entries, n_lanes, False, work)
    elif n_lanes < LANES:
        _count(rows.by_column, 1, len(rows.labels), entries, n_lanes, False, work)
    else:
        _count(rows.by_column, 1, len(rows.labels), entries, LANES, False, work)
    if not is_sparse:
        _visit_all_blocks(rows, n_lanes, work)


@step
def _visit_all_blocks(rows: Rows, n_lanes: int, work: Workspace) -> None:
    for lane in range(n_lanes):
        work.blocks[lane] = (2 << (rows.highest[index(work.lanes[lane])] >> 4)) - 1


@step
def count_cells(
    rows: Rows,
    entries: np.ndarray,
    sibling: np.ndarray,
    n_present: int,
    n_tries: int,
    work: Workspace,
) -> bool:
    """Bring `cell_counts` to a node, if that pays.

    `sibling` is empty unless the counts are now those of the node's parent. Where splits peel off
    few rows at a time, a large node then costs only those.
    """
    if not len(rows.cells.bins) or len(entries) <= rows.crowd:
        return False
    if 0 < len(sibling) < len(entries):
        _add_cells(rows.cells, sibling, -1, work)
        return True
    if len(entries) * n_tries * _BINS_PER_COUNT < n_present * work.cell_counts.shape[1]:
        return False
    for i in range(n_present):
        counts = work.cell_counts[work.present[i]]
        for cell in range(len(counts)):
            counts[cell] = 0
    _add_cells(rows.cells, entries, 1, work)
    return True


@step
def _add_cells(cells: Cells, entries: np.ndarray, sign: int, work: Workspace) -> None:
    for entry in entries:
        counts = work.cell_counts[index(label_of(entry))]
        add_row(cells, row_of(entry), sign * weight_of(entry), counts)


@step
def copy_lanes(
    rows: Rows, n_lanes: int, n_present: int, totals: np.ndarray, work: Workspace
) -> None:
    """As `count_lanes`, from `cell_counts`."""
    for lane in range(n_lanes):
        feature = index(work.lanes[lane])
        first_bin, usual = rows.cells.bin_starts[feature], rows.cells.usual[feature]
        for i in range(n_present):
            label = index(work.present[i])
            cells, rest = work.present[i] * CLASS_STRIDE + lane * 256, totals[label]
            for code in range(rows.highest[feature] + 1):
                short_loop()
                weight = work.cell_counts[label, index(first_bin + code)]
                work.histogram[index(cells + code)] = weight
                rest -= weight
            work.histogram[index(cells + usual)] = rest
    _visit_all_blocks(rows, n_lanes, work)


@step
def _count(
    codes: np.ndarray,
    row_step: int,
    column_step: int,
    entries: np.ndarray,
    n_lanes: int,
    is_sparse: bool,
    work: Workspace,
) -> None:
    histogram = work.histogram
    offset0, offset1 = work.lanes[0] * column_step, work.lanes[1] * column_step
    offset2, offset3 = work.lanes[2] * column_step, work.lanes[3] * column_step
    blocks0 = blocks1 = blocks2 = blocks3 = 0
    for at in range(len(entries)):
        short_loop()
        entry = entries[at]
        row, base, weight = (
            row_of(entry) * row_step,
            label_of(entry) * CLASS_STRIDE,
            weight_of(entry),
        )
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
def skew_of(left: Any, class_total: int, n_left: Any, total: int) -> Any:
    """How far a class leans to the left of each cut. The classes' skews add up to zero."""
    right, n_right = spread(class_total) - left, spread(total) - n_left
    return as_floats(left) * as_floats(n_right) - as_floats(right) * as_floats(n_left)


@step
def cut_ranks(skews: Any, squares: Any, n_left: Any, total: int, tags: Any) -> Any:
    """From the skews of all classes but the last: their sum, and that of their squares.

    A cut removes Gini impurity in proportion to sum(skew^2) / (left weight * right weight).
    """
    weights = as_floats(n_left) * as_floats(spread(total) - n_left)
    gains = (squares + skews * skews) / weights  # NaN if a side is empty
    return tagged(gains + spread(_LEAST_GAIN), tags)


@step
def sum_classes(cells: int, n_present: int, work: Workspace) -> Any:
    """A vector of the histogram, summed over the classes. The last class's part is cleared."""
    histogram, last_class = work.histogram, work.present[n_present - 1] * CLASS_STRIDE
    weights = load(histogram, last_class + cells)
    store(histogram, last_class + cells, spread(0))
    for i in range(n_present - 1):
        short_loop()
        weights = weights + load(histogram, work.present[i] * CLASS_STRIDE + cells)
    return weights


@step
def best_cut(lane: int, n_present: int, totals: np.ndarray, total: int, work: Workspace) -> int:
    """`rank << 8 | 255 - code` of the cut that removes most Gini impurity; 0 if there is none.

    The lane's histogram is cleared, and its running sums are left in `sums`: first those of all
    classes together, and then of each but the last.
    """
    histogram, sums, blocks = work.histogram, work.sums, work.blocks[lane]
    best = n_left = spread(0)
    before = 256  # the running sums of a class end in a 0
    while blocks:
        first = 16 * lowest_bit(blocks)
        blocks &= blocks - 1
        cells = lane * 256 + first
        weights = sum_classes(cells, n_present, work)
        n_left = spread_last(n_left) + running_sums(weights)
        store(sums, first, n_left)
        skews = squares = spread(0.0)
        for i in range(n_present - 1):
            short_loop()
            label, own = work.present[i], (i + 1) * SUMS_STRIDE
            left = running_sums(load(histogram, label * CLASS_STRIDE + cells))
            left = left + spread(sums[index(own + before)])
            store(histogram, label * CLASS_STRIDE + cells, spread(0))
            store(sums, own + first, left)
            skew = skew_of(left, totals[index(label)], n_left, total)
            skews, squares = skews + skew, squares + skew * skew
        ranks = cut_ranks(skews, squares, n_left, total, load(CUT_TAGS, first))
        best = if_below(best, ranks, ranks, best)
        before = first + 15
    return highest(best)


@step
def take_cut(lane: int, cut: int, n_present: int, work: Workspace) -> int:
    """After `best_cut`: fill `best_left`, and return the code half-way to the next that occurs."""
    n_left = rest = work.sums[index(cut)]
    for i in range(n_present - 1):
        short_loop()
        left = work.sums[index((i + 1) * SUMS_STRIDE + cut)]
        work.best_left[index(work.present[i])] = left
        rest -= left
    work.best_left[index(work.present[n_present - 1])] = rest
    first = cut & ~15
    while work.sums[index(first + 15)] == n_left:
        first += 16 + 16 * lowest_bit(work.blocks[lane] >> (first // 16 + 1))
    following = first + count_below(load(work.sums, first), spread(n_left + 1))
    return (cut + following - 1) // 2
