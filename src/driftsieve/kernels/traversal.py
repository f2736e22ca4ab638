"""Walking rows down trees. Forests and boosted trees share this layout.

A node is one int64. A split is `left child << 32 | feature << 8 | code`: a row goes to the left
child if its code is at most that code, else to the node after it. A leaf is `~leaf row << 32`, so
it is negative. Children count from the tree's root, and come after their parent.
"""

import numpy as np

from driftsieve.kernels.jit import index, kernel

_BLOCK = 2048


def sum_leaves(
    codes: np.ndarray, roots: np.ndarray, nodes: np.ndarray, leaves: np.ndarray, n_pure: int
) -> np.ndarray:
    """The sum over trees of each row's leaf, float32 [rows, outputs].

    `codes` is uint8 [rows, features]. The first `n_pure` leaf rows are those of an identity matrix.
    """
    sums = np.zeros((len(codes), leaves.shape[1]), np.float32)
    walkers, reached = np.empty((2, _BLOCK + 1), np.int64)
    _sum_leaves(
        codes.reshape(-1), codes.shape[1], roots, nodes, leaves, n_pure, walkers, reached, sums
    )
    return sums


@kernel
def _sum_leaves(
    codes: np.ndarray,
    width: int,
    roots: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
    n_pure: int,
    walkers: np.ndarray,
    reached: np.ndarray,
    sums: np.ndarray,
) -> None:
    for first in range(0, len(sums), _BLOCK):
        size = min(_BLOCK, len(sums) - first)
        block = codes[first * width :]
        for root in roots:
            tree = nodes[root:]
            for row in range(size):
                walkers[row] = row
            # All rows take one step at a time, so no branch depends on the data.
            n_walking = size
            while n_walking:
                n_left = 0
                for at in range(n_walking):
                    walker = walkers[at]
                    row = walker & 0xFFFFFFFF
                    node = reached[row] = tree[index(walker >> 32)]
                    code = block[index(row * width + (node >> 8 & 0xFFFFFF))]
                    walkers[index(n_left)] = (node >> 32) + (code > node & 255) << 32 | row
                    n_left += node >= 0
                n_walking = n_left
            for row in range(size):
                leaf = ~(reached[row] >> 32)
                if leaf < n_pure:
                    sums[index(first + row), index(leaf)] += np.float32(1)
                else:
                    for output in range(leaves.shape[1]):
                        sums[index(first + row), output] += leaves[index(leaf), output]
