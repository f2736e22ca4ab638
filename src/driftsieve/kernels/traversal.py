"""The nodes of forests and boosted trees, and walking rows down them.

A node is stored as one int64, which only `decode`, `encode_split` and `encode_leaf` know how to
read and write. They take single nodes in kernels, and whole arrays in Python.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from driftsieve.kernels.jit import index, kernel, step
from driftsieve.kernels.vectors import (
    WIDTH,
    if_below,
    load,
    load_bytes,
    pick,
    regroup,
    spread,
    store,
)

_BLOCK = 8192
_SMALL_TREE = 255  # nodes; sweeping them all costs less than walking any row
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


def shift_leaf_rows(nodes: np.ndarray, by: Any, first: int = 0) -> np.ndarray:
    """Nodes whose leaf rows, from `first` on, lie `by` rows further down the table."""
    rows = decode(nodes).leaf_row
    return np.where(rows >= first, encode_leaf(rows + by), nodes)


class Routes(NamedTuple):
    """Scratch space for taking a block of rows down a tree."""

    groups: np.ndarray  # uint8 [block]: rows at one node share a number
    group_nodes: np.ndarray  # int64 [256]
    group_sizes: np.ndarray
    group_values: np.ndarray  # float32 [256]
    reached: np.ndarray  # int64 [block]: the node that each row has come to
    walkers: np.ndarray  # the rows that are not at a leaf

    @classmethod
    def sized(cls, n_rows: int) -> "Routes":
        size = min(_BLOCK, n_rows)
        return cls(
            np.empty(size, np.uint8),
            np.empty(256, np.int64),
            np.empty(256, np.int64),
            np.zeros(256, np.float32),
            np.empty(size, np.int64),
            np.empty(size + 1, np.uint16),
        )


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
    sums = np.zeros((leaves.table.shape[1], codes.shape[1]), np.float32)
    bounds = np.append(roots, len(nodes))
    add_leaves(codes.ravel(), bounds, nodes, leaves, Routes.sized(codes.shape[1]), sums)
    return sums.T


@step
def _sweep_crowds(
    codes: np.ndarray, stride: int, n_rows: int, tree: np.ndarray, scratch: Routes
) -> int:
    """Decide each node that many rows reach for all rows, 64 at a time. Returns how many groups
    the rows are in."""
    groups, nodes, sizes = scratch.groups, scratch.group_nodes, scratch.group_sizes
    for row in range(n_rows):
        groups[row] = 0
    nodes[0], sizes[0] = tree[0], n_rows
    group, n_groups, crowd = 0, 1, 1 if len(tree) <= _SMALL_TREE else 8 + n_rows // _SWEEP_GAIN
    while group < n_groups < 256 and n_rows >= 64:
        node = decode(nodes[index(group)])
        if not node.is_split or sizes[index(group)] < crowd:
            group += 1
            continue
        column, n_moved = node.feature * stride, 0
        for row in range(0, n_rows - 64, 64):
            n_moved += regroup(groups, row, codes, column + row, group, n_groups, node.cut)
        row = n_rows - 64  # a row that is met twice moves once
        n_moved += regroup(groups, row, codes, column + row, group, n_groups, node.cut)
        nodes[index(group)] = tree[index(node.left)]
        nodes[index(n_groups)] = tree[index(node.left + 1)]
        sizes[index(group)] -= n_moved
        sizes[index(n_groups)] = n_moved
        n_groups += n_moved > 0
    return n_groups


@step
def _outputs_reached(n_groups: int, leaves: Leaves, scratch: Routes) -> tuple[int, int]:
    """A range of outputs that holds all values of the groups' leaves; (0, -1) if some rows have not
    come to a leaf."""
    n_outputs = leaves.table.shape[1]
    start, stop = n_outputs, 0
    for group in range(n_groups):
        node = decode(scratch.group_nodes[group])
        if node.is_split:
            return 0, -1
        output = leaves.outputs[index(node.leaf_row)]
        if output < 0:
            start, stop = 0, n_outputs
        elif leaves.values[index(node.leaf_row)]:
            start, stop = min(start, output), max(stop, output + 1)
    return min(start, stop), stop


@step
def _add_group_values(n_groups: int, scratch: Routes, sums: np.ndarray) -> None:
    """Look the values up for 16 rows at a time, among 32 groups at a time."""
    values, n_whole = scratch.group_values, len(sums) - len(sums) % WIDTH
    for first in range(0, n_groups, 2 * WIDTH):
        low, high = load(values, first), load(values, first + WIDTH)
        for row in range(0, n_whole, WIDTH):
            groups = load_bytes(scratch.groups, row) - spread(first)
            found = if_below(groups, spread(WIDTH), pick(low, groups), pick(high, groups))
            found = if_below(groups, spread(2 * WIDTH), found, spread(0.0))
            store(sums, row, load(sums, row) + if_below(groups, spread(0), spread(0.0), found))
    for row in range(n_whole, len(sums)):
        sums[row] += values[scratch.groups[row]]


@step
def _walk(codes: np.ndarray, stride: int, n_rows: int, tree: np.ndarray, scratch: Routes) -> None:
    """Walk the remaining rows to their leaves. They step in turn, so no branch depends on a row."""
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
def add_leaves(
    codes: np.ndarray,
    bounds: np.ndarray,
    nodes: np.ndarray,
    leaves: Leaves,
    scratch: Routes,
    sums: np.ndarray,
) -> None:
    """Add to float32 `sums` [outputs, rows], from flat `codes`. Tree `t` is
    `nodes[bounds[t]:bounds[t + 1]]`."""
    n_outputs, stride = sums.shape
    for first in range(0, stride, _BLOCK):
        n_rows = min(_BLOCK, stride - first)
        for place in range(len(bounds) - 1):
            tree = nodes[bounds[place] : bounds[place + 1]]
            n_groups = _sweep_crowds(codes[first:], stride, n_rows, tree, scratch)
            start, stop = _outputs_reached(n_groups, leaves, scratch)
            if 0 <= stop - start <= 2:
                for output in range(start, stop):
                    for group in range(n_groups):
                        leaf = index(decode(scratch.group_nodes[group]).leaf_row)
                        scratch.group_values[group] = leaves.table[leaf, output]
                    _add_group_values(n_groups, scratch, sums[output, first : first + n_rows])
                continue
            _walk(codes[first:], stride, n_rows, tree, scratch)
            for at in range(n_rows):
                leaf, row = index(decode(scratch.reached[at]).leaf_row), index(first + at)
                if leaves.outputs[leaf] >= 0:
                    sums[index(leaves.outputs[leaf]), row] += leaves.values[leaf]
                else:
                    for output in range(n_outputs):
                        sums[output, row] += leaves.table[leaf, output]
