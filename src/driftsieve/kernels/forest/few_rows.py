"""The best cut of a feature at a node of few rows, which most nodes are.

Only the rows' own codes can be cuts, and a vector holds 16 of them. Comparing each row with those
gives the weight on their left directly. The result is exactly that of `histograms`.
"""

import numpy as np

from driftsieve.kernels.forest.histograms import cut_ranks, skew_of, sum_classes
from driftsieve.kernels.forest.workspace import (
    CLASS_STRIDE,
    FEW_ROWS,
    LANES,
    Rows,
    Workspace,
    label_of,
    row_of,
    weight_of,
)
from driftsieve.kernels.jit import index, step
from driftsieve.kernels.vectors import WIDTH, highest, if_below, load, short_loop, spread, store


@step
def compare_lanes(rows: Rows, entries: np.ndarray, work: Workspace) -> None:
    """Fill the histogram's place of each row with the weight up to that row's code.

    Lanes and places that are not in use hold earlier features and codes, which does no harm.
    """
    codes, histogram = work.few_codes, work.histogram
    for at in range(len(entries)):
        short_loop()
        row = row_of(entries[at]) * rows.width
        for lane in range(LANES):
            codes[index(lane * FEW_ROWS + at)] = work.near_rows[index(row + work.lanes[lane])]
    for first in range(0, len(entries), WIDTH):
        for at in range(len(entries)):
            short_loop()
            base, weight = label_of(entries[at]) * CLASS_STRIDE, spread(weight_of(entries[at]))
            for lane in range(LANES):
                cuts, cells = load(codes, lane * FEW_ROWS + first), base + lane * 256 + first
                code, left = spread(codes[index(lane * FEW_ROWS + at)]), load(histogram, cells)
                store(histogram, cells, if_below(cuts, code, left, left + weight))


@step
def rank_lanes(
    n_rows: int, n_present: int, totals: np.ndarray, total: int, work: Workspace
) -> None:
    """Put what `histograms.best_cut` would give in `ranks`, and clear the histogram."""
    histogram = work.histogram
    for lane in range(LANES):
        best = spread(0)
        for first in range(0, n_rows, WIDTH):
            cells = lane * 256 + first
            n_left = sum_classes(cells, n_present, work)
            skews = squares = spread(0.0)
            for i in range(n_present - 1):
                short_loop()
                label = work.present[i]
                left = load(histogram, label * CLASS_STRIDE + cells)
                store(histogram, label * CLASS_STRIDE + cells, spread(0))
                skew = skew_of(left, totals[index(label)], n_left, total)
                skews, squares = skews + skew, squares + skew * skew
            tags = spread(255) - load(work.few_codes, lane * FEW_ROWS + first)
            ranks = cut_ranks(skews, squares, n_left, total, tags)
            best = if_below(best, ranks, ranks, best)
        work.ranks[lane] = highest(best)


@step
def take_cut_of_few(
    rows: Rows, entries: np.ndarray, feature: int, cut: int, n_present: int, work: Workspace
) -> int:
    """As `histograms.take_cut`."""
    for i in range(n_present):
        short_loop()
        work.best_left[index(work.present[i])] = 0
    following = 255
    for entry in entries:
        short_loop()
        code = int(np.int64(work.near_rows[index(row_of(entry) * rows.width + feature)]))
        is_left = code <= cut
        work.best_left[index(label_of(entry))] += weight_of(entry) * is_left
        following = min(following, code + 256 * is_left)
    return (cut + following - 1) // 2
