"""Categories as codes, in an order that one cut of a tree can use."""

import numpy as np

# Among many categories, one that is seldom seen would be ranked by its own rows' labels.
_MANY_CATEGORIES, _RARE = 32, 5  # so the rarest are pooled
_SCARCE, _FOLDS = 100, 5  # and where categories must share codes, other folds place a scarce one


def rank_categories(
    values: np.ndarray, size: int, y: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """A code per category with a last one for unseen values, and the code of each training row.

    The order is the first principal component of the categories' class shares, which with two
    classes is the attack share.
    """
    categories = np.nan_to_num(values, nan=size).astype(np.int64)
    n_rows = np.bincount(categories, minlength=size + 1)
    n_distinct = np.count_nonzero(n_rows)
    is_own = n_rows >= (_RARE if n_distinct > _MANY_CATEGORIES else 1)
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
    if n_distinct <= 256 or n_classes > 2:  # with more classes, the next code may be another's
        return codes, row_codes
    rows = np.flatnonzero((is_own & (n_rows < _SCARCE))[categories])
    own = row_groups[rows]
    cells = own * _FOLDS + np.random.default_rng(0).integers(_FOLDS, size=len(rows))
    n_others = sizes[own] - np.bincount(cells)[cells]
    others = (sums[own] - np.bincount(cells, pulls[y[rows]])[cells]) / np.maximum(n_others, 1)
    others *= sizes[own] / (sizes[own] + 1)  # shrunk as the category's own score is
    moved = ladder[np.searchsorted(scores[order], others).clip(max=pool)]
    row_codes[rows] = np.where(np.isclose(others, scores[own]), row_codes[rows], moved)
    return codes, row_codes


def _class_pulls(counts: np.ndarray) -> np.ndarray:
    """How far a row of each class draws its category along the component; 0 on average."""
    sizes, prior = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    departures = (counts + prior) / (sizes + 1) - prior
    component = np.linalg.eigh((departures * sizes).T @ departures)[1][:, -1]
    component *= np.sign(component[np.flatnonzero(np.abs(component) > 1e-6)[-1]])
    return component - prior @ component
