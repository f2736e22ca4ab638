"""Categories as codes, in an order that one cut of a tree can use."""

import numpy as np

# Among many categories, one that is seldom seen would be ranked by its own rows' labels. The
# rarest are pooled, and a training row of a scarce one is placed by the rows of other folds.
_MANY_CATEGORIES, _RARE, _SCARCE, _FOLDS = 32, 5, 100, 5


def rank_categories(
    values: np.ndarray, size: int, y: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """A code per category with a last one for unseen values, and the code of each training row.

    The order is the first principal component of the categories' class shares, which with two
    classes is the attack share.
    """
    categories = np.nan_to_num(values, nan=size).astype(np.int64)
    n_rows = np.bincount(categories, minlength=size + 1)
    are_many = np.count_nonzero(n_rows) > _MANY_CATEGORIES
    is_own = n_rows >= (_RARE if are_many else 1)
    is_own[-1] = False
    pool = int(is_own.sum())
    groups = np.where(is_own, np.cumsum(is_own) - 1, pool)
    row_groups = groups[categories]
    counts = np.bincount(row_groups * n_classes + y, minlength=(pool + 1) * n_classes)
    counts = counts.reshape(pool + 1, n_classes)
    sizes, pulls = counts.sum(axis=1), _class_pulls(counts)
    sums = counts @ pulls
    scores = (sums / (sizes + 1)).round(12)
    order = np.argsort(scores, kind="stable")
    ladder = (np.arange(pool + 1) * min(pool + 1, 256) // (pool + 1)).astype(np.uint8)
    codes = ladder[np.argsort(order)][groups]

    row_codes = codes[categories]
    rows = np.flatnonzero((are_many & is_own & (n_rows < _SCARCE))[categories])
    own = row_groups[rows]
    cells = own * _FOLDS + rows % _FOLDS
    others = sums[own] - np.bincount(cells, pulls[y[rows]])[cells]
    others /= sizes[own] - np.bincount(cells)[cells] + 1
    row_codes[rows] = ladder[np.searchsorted(scores[order], others.round(12)).clip(max=pool)]
    return codes, row_codes


def _class_pulls(counts: np.ndarray) -> np.ndarray:
    """How far a row of each class draws its category along the component; 0 on average."""
    sizes, prior = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    departures = (counts + prior) / (sizes + 1) - prior
    component = np.linalg.eigh((departures * sizes).T @ departures)[1][:, -1]
    component *= np.sign(component[np.flatnonzero(np.abs(component) > 1e-6)[-1]])
    return component - prior @ component
