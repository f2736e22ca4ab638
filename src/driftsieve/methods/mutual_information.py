"""Nearest-neighbour estimates of mutual information, in nats.

Ross's between a number and the class; Kraskov, Stögbauer and Grassberger's between two features.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, entr

from driftsieve.data.dataset import Dataset
from driftsieve.kernels.information import discretise
from driftsieve.kernels.ross import mean_log_crowding
from driftsieve.kernels.tally import tally
from driftsieve.parallel import thread_map

_NEIGHBOURS = 3
_MAX_POINTS = 2048
_ROUNDING = 1e-10
_FAR = 1e3  # in standard deviations: beyond any distance within 100,000 numbers


def mutual_information(X: Any, y: Any, *, n_jobs: int | None = None) -> np.ndarray:
    """How much each feature says about the class, in nats, as `mutual_info_classif` measures it.

    scikit-learn breaks ties with noise. This averages over them, so it needs no seed and a constant
    scores exactly 0. No score exceeds the entropy of `y`. Text is treated as categories, a missing
    value is a value of its own, and a class with one row is left out.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(2000)
    >>> ds.mutual_information(table.select("stable_3", "noise_3"), table["label"]).round(1).tolist()
    [0.3, 0.0]
    """
    from driftsieve.data.arrays import to_dataset

    return class_information(to_dataset(X, y)[0], n_jobs)


def class_information(data: Dataset, n_jobs: int | None) -> np.ndarray:
    ceiling = entr(data.class_counts / data.n_rows).sum()
    if (data.class_counts == 1).any():
        data = data.take_rows(np.flatnonzero(data.class_counts[data.y] > 1))
    if not data.n_rows:
        return np.zeros(data.n_features)
    sizes, table = data.class_counts, digamma(np.maximum(np.arange(data.n_rows + 1), 1))
    neighbours = np.minimum(_NEIGHBOURS, sizes - 1).clip(1)
    most = table[-1] + sizes @ (table[neighbours] - table[sizes]) / data.n_rows

    def measure(block: slice) -> np.ndarray:
        part = data.matrix.take_columns(block)
        counted, nats = tally(part.values, data.y, data.n_classes), np.zeros(part.n_features)
        if part.is_category.any():
            nats = np.log(2) * discretise(counted, part.is_category, data.n_classes, True)[1]
        numbers = np.flatnonzero(~part.is_category)
        nats[numbers] = most - mean_log_crowding(counted, numbers, neighbours, table)
        return nats

    nats = np.concatenate(thread_map(measure, data.matrix.column_blocks(dense=False), n_jobs))
    return np.where(nats > _ROUNDING, np.minimum(nats, ceiling), 0.0)


class Axis(NamedTuple):
    """A feature as positions on a line. Categories and missing values lie far apart on it."""

    positions: np.ndarray  # float64 [distinct values], rising
    places: np.ndarray  # int32 [rows]: in `positions`

    @classmethod
    def of(cls, values: np.ndarray, is_category: bool) -> "Axis":
        distinct = np.unique(values)
        known = values[~np.isnan(values)].astype(np.float64)
        spread = (known.std() if len(known) else 0.0) or 1.0
        positions = distinct.astype(np.float64) * (_FAR if is_category else 1 / spread)
        positions[np.isnan(distinct)] = np.nanmax(positions, initial=0) + _FAR
        return cls(positions, np.searchsorted(distinct, values).astype(np.int32))

    def n_within(self, places: np.ndarray, counts: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Of `counts` rows at each of `places`, how many are within `reach` of each."""
        n_below = np.r_[0, np.cumsum(np.bincount(places, counts, len(self.positions)))]
        centres = self.positions[places]
        above = np.searchsorted(self.positions, centres + reach, side="right")
        return n_below[above] - n_below[np.searchsorted(self.positions, centres - reach)]


def shared_information(one: Axis, other: Axis) -> float:
    """The mutual information of two features, by Kraskov's first estimator.

    With one categorical feature this is Ross's estimator, and with two it is a plain count. A row
    with k or more copies uses them as its neighbours. If there are many distinct points, only the
    first rows are used, so shuffle the rows first.
    """
    from scipy.spatial import KDTree

    width, n_rows = len(other.positions), len(one.places)
    while True:
        keys = one.places[:n_rows] * np.int64(width) + other.places[:n_rows]
        cells, counts = np.unique(keys, return_counts=True)
        if len(cells) <= _MAX_POINTS:
            break
        n_rows = int(0.9 * n_rows * _MAX_POINTS / len(cells))
    across, up = np.divmod(cells, width)
    points = np.column_stack([one.positions[across], other.positions[up]])
    n_inside, reach, k = counts.copy(), np.zeros(len(cells)), min(_NEIGHBOURS, n_rows - 1)
    if (is_lonely := counts <= k).any():
        tree = KDTree(points, balanced_tree=False)
        distances, nearest = tree.query(points[is_lonely], k + 1, p=np.inf)
        met = np.r_[counts, 0][nearest]  # the tree pads with one place past the end
        kth = (met.cumsum(axis=1) > k).argmax(axis=1)
        reach[is_lonely] = distances[np.arange(len(kth)), kth] * (1 - 1e-6)  # strictly nearer
        n_inside[is_lonely] = (met * (distances <= reach[is_lonely, None])).sum(axis=1)
    terms = digamma(n_inside) - digamma(one.n_within(across, counts, reach))
    terms -= digamma(other.n_within(up, counts, reach))
    return max(0.0, digamma(n_rows) + counts @ terms / n_rows)
