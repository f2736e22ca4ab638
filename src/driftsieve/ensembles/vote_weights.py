"""How much each class's vote should count."""

import numpy as np

from driftsieve.kernels.counts import confusion_matrix
from driftsieve.scoring.metrics import macro_f1

# Nearest to 1 first, since a tie goes to the earlier.
_WEIGHTS = 2.0 ** np.array([0, 0.5, -0.5, 1, -1, 1.5, 2, 3, 4])
_SWEEPS = 2


def fit_vote_weights(votes: np.ndarray, y: np.ndarray, benign: int) -> np.ndarray:
    """Weights for out-of-fold `votes` [rows, classes], found class by class to raise macro-F1.

    A rare class seldom gets a high vote, and so loses rows that it should win. Benign keeps 1.
    """
    n_classes = votes.shape[1]
    weights = np.ones(n_classes)
    for own in np.tile(np.setdiff1d(y, [benign]), _SWEEPS):
        weights[own] = 0
        others = votes * weights
        rival, rival_vote = others.argmax(axis=1), others.max(axis=1)
        outcomes = (np.where(each * votes[:, own] > rival_vote, own, rival) for each in _WEIGHTS)
        merits = [
            macro_f1(confusion_matrix(y, won.astype(np.int32), n_classes)) for won in outcomes
        ]
        weights[own] = _WEIGHTS[np.argmax(merits)]
    return weights
