"""Walking rows down trees. Forests and boosted trees share this layout.

A node is one int64. A split is `left child << 32 | feature << 8 | code`: a row goes to the left
child if its code is at most that code, else to the node after it. A leaf is `~leaf row << 32`, so
it is negative. Children count from the tree's root, and come after their parent.
"""

from typing import NamedTuple

import numpy as np

from driftsieve.kernels.jit import index, kernel, step

_BLOCK = 16_384
_CROWD = 24  # with fewer rows at a node, a loop over them costs more than it saves


class _Scratch(NamedTuple):
    order: np.ndarray  # uint16 [block]: rows, grouped by the node they have come to
    spare: np.ndarray
    pending: np.ndarray  # a stack of `node << 32 | end of its rows`
    walkers: np.ndarray  # `node << 32 | row`
    reached: np.ndarray  # each row's leaf


def sum_leaves(
    codes: np.ndarray, roots: np.ndarray, nodes: np.ndarray, leaves: np.ndarray, n_pure: int
) -> np.ndarray:
    """The sum over trees of each row's leaf, float32 [rows, outputs].

    `codes` is uint8 [rows, features]. The first `n_pure` leaf rows are those of an identity matrix.
    """
    sums = np.zeros((len(codes), leaves.shape[1]), np.float32)
    size = min(_BLOCK, len(codes)) + 1
    scratch = _Scratch(*np.empty((2, size), np.uint16), *np.empty((3, size), np.int64))
    for first in range(0, len(codes), _BLOCK):
        block, own = codes[first : first + _BLOCK], sums[first : first + _BLOCK]
        _sum_leaves(block.ravel(), block.T.copy(), roots, nodes, leaves, n_pure, scratch, own)
    return sums


@step
def _divide_crowds(by_column: np.ndarray, tree: np.ndarray, scratch: _Scratch) -> int:
    """Send rows down together while many share a node. Returns how many must walk on alone."""
    order, spare, pending, walkers, reached = scratch
    n_walking = n_pending = place = start = 0
    stop = by_column.shape[1]
    for row in range(stop):
        order[row] = row
    while True:
        node = tree[index(place)]
        if node >= 0 and stop - start > _CROWD:
            column, middle, n_right = by_column[index(node >> 8 & 0xFFFFFF)], start, 0
            for at in range(start, stop):
                moved = order[index(middle)] = spare[index(n_right)] = order[index(at)]
                goes_right = column[moved] > node & 255
                middle += 1 - goes_right
                n_right += goes_right
            for at in range(n_right):
                order[index(middle + at)] = spare[at]
            pending[index(n_pending)] = (node >> 32) + 1 << 32 | stop
            n_pending += n_right > 0
            place, stop = node >> 32, middle
            continue
        if node < 0:
            for at in range(start, stop):
                reached[order[index(at)]] = node
        else:
            for at in range(stop - start):
                walkers[index(n_walking + at)] = place << 32 | order[index(start + at)]
            n_walking += stop - start
        if not n_pending:
            return n_walking
        n_pending -= 1
        place, start, stop = pending[n_pending] >> 32, stop, pending[n_pending] & 0xFFFFFFFF


@kernel
def _sum_leaves(
    by_row: np.ndarray,
    by_column: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
    n_pure: int,
    scratch: _Scratch,
    sums: np.ndarray,
) -> None:
    width, walkers, reached = len(by_column), scratch.walkers, scratch.reached
    for root in roots:
        tree = nodes[root:]
        n_walking = _divide_crowds(by_column, tree, scratch)
        while n_walking:  # all take one step at a time, so no branch depends on the data
            n_left = 0
            for at in range(n_walking):
                row = walkers[at] & 0xFFFFFFFF
                node = tree[index(walkers[at] >> 32)]
                code = by_row[index(row * width + (node >> 8 & 0xFFFFFF))]
                reached[row] = node
                walkers[index(n_left)] = (node >> 32) + (code > node & 255) << 32 | row
                n_left += node >= 0
            n_walking = n_left
        for row in range(len(sums)):
            leaf = ~(reached[row] >> 32)
            if leaf < n_pure:
                sums[row, index(leaf)] += np.float32(1)
            else:
                for output in range(leaves.shape[1]):
                    sums[row, output] += leaves[index(leaf), output]
