"""The nodes of forests and boosted trees, and walking rows down them.

A node is stored as one int64, which only `decode`, `encode_split` and `encode_leaf` know how to
read and write. They take single nodes in kernels, and whole arrays in Python.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.vectors import regroup

_BLOCK = 8192
_SWEEP_GAIN = 80  # a sweep over this many rows costs what one row's step alone does


class Node(NamedTuple):
    """A row goes to the left child if its code is at most `cut`, else to the node after that."""

    is_split: Any
    left: Any  # counted from the tree's root; a child comes after its parent
    feature: Any  # 0 in a leaf
    cut: Any
    leaf_row: Any  # negative in a split


@register_jitable(forceinline=True)
def decode(node: Any) -> Node:
    return Node(node >= 0, node >> 32, node >> 8 & 0xFFFFFF, node & 255, ~(node >> 32))


@register_jitable(forceinline=True)
def encode_split(left: Any, feature: Any, cut: Any) -> Any:
    return left << 32 | feature << 8 | cut


@register_jitable(forceinline=True)
def encode_leaf(leaf_row: Any) -> Any:
    return ~leaf_row << 32


def shift_leaf_rows(nodes: np.ndarray, by: int, first: int = 0) -> np.ndarray:
    """A tree whose leaf rows, from `first` on, lie `by` rows further down the table."""
    rows = decode(nodes).leaf_row
    return np.where(rows >= first, encode_leaf(rows + by), nodes)


class _Scratch(NamedTuple):
    groups: np.ndarray  # uint8 [block]: rows at one node share a number
    group_nodes: np.ndarray  # int64 [256]
    group_sizes: np.ndarray
    reached: np.ndarray  # int64 [block]: the node that each row has come to
    walkers: np.ndarray  # the rows that are not at a leaf


class Leaves(NamedTuple):
    """Most leaves have a value for one output only: a pure class, or a boosted tree's own."""

    table: np.ndarray  # float32 [leaves, outputs]
    outputs: np.ndarray  # int32 [leaves]: that output, or -1 for a mixed leaf
    values: np.ndarray  # float32 [leaves]: that value

    @classmethod
    def of(cls, table: np.ndarray) -> "Leaves":
        leaves = cls(table, np.zeros(len(table), np.int32), np.zeros(len(table), np.float32))
        _find_outputs(leaves)
        return leaves


@kernel
def _find_outputs(leaves: Leaves) -> None:
    for leaf in range(len(leaves.table)):
        for output in range(leaves.table.shape[1]):
            if leaves.table[leaf, output]:
                leaves.outputs[leaf] = -1 if leaves.values[leaf] else output
                leaves.values[leaf] = leaves.table[leaf, output]


def sum_leaves(
    codes: np.ndarray, roots: np.ndarray, nodes: np.ndarray, leaves: Leaves
) -> np.ndarray:
    """The sum over trees of each row's leaf, float32 [rows, outputs], from [features, rows]."""
    n_rows = codes.shape[1]
    sums, size = np.zeros((n_rows, leaves.table.shape[1]), np.float32), min(_BLOCK, n_rows)
    scratch = _Scratch(
        np.empty(size, np.uint8),
        np.empty(256, np.int64),
        np.empty(256, np.int64),
        np.empty(size, np.int64),
        np.empty(size + 1, np.uint16),
    )
    _sum_leaves(codes.ravel(), roots, nodes, leaves, scratch, sums)
    return sums


@step
def _sweep_crowds(
    codes: np.ndarray, stride: int, n_rows: int, tree: np.ndarray, scratch: _Scratch
) -> None:
    """Decide each node that many rows reach for all rows, 64 at a time."""
    groups, nodes, sizes = scratch.groups, scratch.group_nodes, scratch.group_sizes
    for row in range(n_rows):
        groups[row] = 0
    nodes[0], sizes[0] = tree[0], n_rows
    group, n_groups, crowd = 0, 1, 8 + n_rows // _SWEEP_GAIN
    while group < n_groups < 256 and n_rows >= 64:
        node = decode(nodes[index(group)])
        if not node.is_split or sizes[index(group)] < crowd:
            group += 1
            continue
        column, n_moved = node.feature * stride, 0
        for first in range(0, n_rows, 64):
            row = min(first, n_rows - 64)  # a row that is met twice moves once
            n_moved += regroup(groups, row, codes, column + row, group, n_groups, node.cut)
        nodes[index(group)] = tree[index(node.left)]
        nodes[index(n_groups)] = tree[index(node.left + 1)]
        sizes[index(group)] -= n_moved
        sizes[index(n_groups)] = n_moved
        n_groups += n_moved > 0


@step
def _walk(codes: np.ndarray, stride: int, n_rows: int, tree: np.ndarray, scratch: _Scratch) -> None:
    """Take the rest of the way. All rows make one step in turn, so no branch depends on them."""
    reached, walkers, n_walking = scratch.reached, scratch.walkers, 0
    for row in range(n_rows):
        start = reached[row] = scratch.group_nodes[scratch.groups[row]]
        walkers[index(n_walking)] = row
        n_walking += decode(start).is_split
    while n_walking:
        n_left = 0
        for at in range(n_walking):
            row = walkers[index(n_left)] = walkers[at]
            node = decode(reached[row])
            code = codes[index(node.feature * stride + row)]
            child = reached[row] = tree[index(node.left + (code > node.cut))]
            n_left += decode(child).is_split
        n_walking = n_left


@kernel
def _sum_leaves(
    codes: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    leaves: Leaves,
    scratch: _Scratch,
    sums: np.ndarray,
) -> None:
    stride, n_outputs = sums.shape
    for first in range(0, stride, _BLOCK):
        own = sums[first : first + _BLOCK]
        for root in roots:
            _sweep_crowds(codes[first:], stride, len(own), nodes[root:], scratch)
            _walk(codes[first:], stride, len(own), nodes[root:], scratch)
            for row in range(len(own)):
                leaf = index(decode(scratch.reached[row]).leaf_row)
                if n_outputs == 1:
                    own[row, 0] += leaves.values[leaf]
                elif leaves.outputs[leaf] >= 0:
                    own[row, index(leaves.outputs[leaf])] += leaves.values[leaf]
                else:
                    for output in range(n_outputs):
                        own[row, output] += leaves.table[leaf, output]
