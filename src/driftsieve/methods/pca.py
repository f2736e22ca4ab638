"""Principal components, as a baseline."""

from dataclasses import replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.errors import InputError
from driftsieve.methods.info_gain import screen
from driftsieve.models.composite import ProjectedModel, Projection
from driftsieve.models.design import Design
from driftsieve.parallel import serial_blas
from driftsieve.search.run import Run
from driftsieve.selection.method import Method, PickLearner, Trained, parameters, require_at_least

_MAX_ROWS = 50_000  # from which the components are found


@parameters
class PCAMethod(Method):
    """A model on the first `max_features` (by default 8) principal components.

    Each component draws on every feature, so the detector needs them all, up to `max_candidates`:
    a wider table is first screened to that many, by information gain.
    """

    max_candidates: int = 1000

    def train(self, data: Dataset, run: Run, choose: PickLearner) -> Trained:
        columns, projection = self.find(data, run)
        components = projection.project(data.matrix.take_columns(columns), run.n_jobs)
        names = np.array([f"component {i + 1}" for i in range(components.n_features)], object)
        projected = replace(data, matrix=components, names=names)
        learner = choose(projected, None)
        model = ProjectedModel(projection, learner.fit(projected, run.seed, run.n_jobs))
        return Trained(columns, model, learner)

    @serial_blas
    def find(self, data: Dataset, run: Run) -> tuple[np.ndarray, Projection]:
        """The features in use, and their projection."""
        from sklearn.decomposition import PCA

        require_at_least(self, 1, "max_candidates")
        if self.max_cost is not None:
            raise InputError("pca draws on every feature, so it cannot keep to a limit on cost")
        candidates = screen(data, self.space(data), self.max_candidates, run.n_jobs)
        matrix, rows = candidates.data.matrix, run.rng().permutation(data.n_rows)[:_MAX_ROWS]
        design = Design.fit(matrix)
        if len(rows) < data.n_rows:
            matrix = matrix.take_rows(np.sort(rows))
        terms = design.terms(matrix).T
        pca = PCA(min(self.max_features or 8, *terms.shape), random_state=run.seed)
        with np.errstate(invalid="ignore"):  # constant columns have no variance to share out
            weights = np.ascontiguousarray(pca.fit(terms).components_, np.float64)
        projection = Projection(design, weights, -weights @ pca.mean_)
        return np.flatnonzero(candidates.is_candidate), projection
