"""Numbers to one-byte codes. Code 0 is kept for missing values."""

import numpy as np

from driftsieve.kernels.jit import index, kernel
from driftsieve.kernels.tally import Tally
from driftsieve.kernels.vectors import count_below, load, spread

MAX_EDGES = 254
_BLOCK = 512
_FEW_EDGES = 24  # comparing every value with each of so few beats a search


def find_edges(tally: Tally, class_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Edges for each column: how many it has, all of them (float32), and its missing values' code.

    An edge can lie only where the class mix changes, since no best split lies elsewhere. Where
    there are too many such places, half of the bins follow them evenly and half follow the rows,
    weighted by class: so the rare values that mark a rare class keep bins of their own.
    """
    n_columns, most = len(tally.starts) - 1, int(np.diff(tally.starts).max(initial=0))
    n_edges, missing_codes = np.empty(n_columns, np.int64), np.empty(n_columns, np.uint8)
    edges = np.empty(len(tally.values), np.float32)
    places, masses = np.empty(most, np.float32), np.empty(most + 1)
    class_weights = 1 / (np.maximum(class_counts, 1) * np.count_nonzero(class_counts))
    _find_edges(tally, class_weights, places, masses, n_edges, edges, missing_codes)
    return n_edges, edges[: n_edges.sum()].copy(), missing_codes


@kernel
def _find_edges(
    tally: Tally,
    class_weights: np.ndarray,
    places: np.ndarray,
    masses: np.ndarray,
    n_edges: np.ndarray,
    edges: np.ndarray,
    missing_codes: np.ndarray,
) -> None:
    starts, values, labels, counts = tally
    n_written = 0
    for column in range(len(starts) - 1):
        at, stop = starts[column], starts[column + 1]
        n_places = n_rows = 0
        masses[0] = 0.0
        last_label = -1
        while at < stop and not np.isnan(values[at]):
            first, mass = at, 0.0
            while at < stop and values[at] == values[first]:
                mass += counts[at] * class_weights[labels[at]]
                n_rows += counts[at]
                at += 1
            label = labels[first] if at - first == 1 else -1
            if first > starts[column] and (label < 0 or label != last_label):
                middle = np.float32((np.float64(values[first - 1]) + values[first]) / 2)
                places[n_places] = middle if middle < values[first] else values[first - 1]
                n_places += 1
                masses[n_places] = 0.0
            masses[n_places] += mass
            last_label = label

        total = 0.0
        for place in range(n_places):
            masses[place] = min(masses[place], 1 / MAX_EDGES)  # one value fills one bin at most
            total += masses[place]
        first_edge, filled = n_written, 0.0
        for place in range(n_places):
            filled += (1 / n_places + masses[place] / total) * MAX_EDGES / 2
            n_kept = n_written - first_edge
            if n_kept < MAX_EDGES and (n_places <= MAX_EDGES or filled + 1e-6 >= n_kept + 1):
                edges[n_written] = places[place]
                n_written += 1
        n_edges[column] = n_written - first_edge

        # A column that had no missing value treats a later one as its median.
        code = 0
        if at == stop and n_rows:
            at, below = starts[column], 0
            while 2 * (below + counts[at]) < n_rows:
                below += counts[at]
                at += 1
            code = 1
            for edge in range(first_edge, n_written):
                code += values[at] > edges[edge]
        missing_codes[column] = code


def encode(
    values: np.ndarray,
    is_category: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
    missing_codes: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Fill `codes` (uint8) from `values` (float32), both [columns, rows].

    Column `c` owns `tables[starts[c]:starts[c + 1]]`: rising edges, or a code per category.
    """
    padded = np.empty(256 + 16, np.float32)
    _encode(values, is_category, starts, tables, missing_codes, padded, codes)


@kernel
def _encode(
    values: np.ndarray,
    is_category: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
    missing_codes: np.ndarray,
    padded: np.ndarray,
    codes: np.ndarray,
) -> None:
    n_rows = values.shape[1]
    for column in range(len(values)):
        start, size = starts[column], starts[column + 1] - starts[column]
        missing = missing_codes[column]
        if is_category[column]:
            for row in range(n_rows):
                value = values[column, row]
                known = 0 <= value < size
                codes[column, row] = tables[index(start + int(value))] if known else missing
            continue
        if size > _FEW_EDGES:
            for edge in range(256):
                padded[edge] = tables[start + edge] if edge < size else np.inf
            for group in range(16):
                padded[256 + group] = padded[16 * group + 15]
        for first in range(0, n_rows, _BLOCK):
            cells = values[column, first : first + _BLOCK]
            found = codes[column, first : first + _BLOCK]
            if size > _FEW_EDGES:  # find the group of 16 edges, and then the place within it
                for i in range(len(cells)):
                    below = 16 * count_below(load(padded, 256), spread(cells[i]))
                    found[i] = 1 + below + count_below(load(padded, below), spread(cells[i]))
            else:
                for i in range(len(cells)):
                    found[i] = 1
                for edge in range(size):
                    limit = tables[start + edge]
                    for i in range(len(cells)):
                        found[i] += cells[i] > limit
            for i in range(len(cells)):
                found[i] = missing if np.isnan(cells[i]) else found[i]
