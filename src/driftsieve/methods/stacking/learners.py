"""The base learners that only the stack uses: nearest neighbours and a small network."""

from dataclasses import dataclass

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.learners.base import Learner
from driftsieve.models.design import Design
from driftsieve.models.linear import NetworkModel
from driftsieve.models.neighbours import NeighboursModel
from driftsieve.parallel import serial_blas


@dataclass(frozen=True)
class Neighbours(Learner):
    k: int = 5

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> NeighboursModel:
        design = Design.fit(data.matrix)
        # Ties go to the earlier row, which must not favour the class that the table lists first.
        order = np.random.default_rng(seed).permutation(data.n_rows)
        stored = design.terms(data.matrix.take_rows(order))
        k = min(self.k, data.n_rows)
        return NeighboursModel(design, stored, data.y[order], k, data.n_classes)


_EPOCHS, _BATCH, _STEP = 40, 256, 0.01


@dataclass(frozen=True)
class Network(Learner):
    n_units: int = 100
    ridge: float = 1e-4

    @serial_blas
    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> NetworkModel:
        from sklearn.neural_network import MLPClassifier

        design = Design.fit(data.matrix)
        inputs = np.ascontiguousarray(design.terms(data.matrix).T, np.float64)
        network = MLPClassifier(
            (self.n_units,),
            alpha=self.ridge,
            batch_size=min(_BATCH, data.n_rows),
            learning_rate_init=_STEP,
            random_state=np.random.RandomState(seed),
        )
        for _ in range(_EPOCHS):  # `fit` would warn that a fixed count is not convergence
            network.partial_fit(inputs, data.y, classes=np.arange(data.n_classes))
        hidden, output = (np.ascontiguousarray(layer.T) for layer in network.coefs_)
        return NetworkModel(design, hidden, network.intercepts_[0], output, network.intercepts_[1])
