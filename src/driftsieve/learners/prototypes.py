"""Chooses the benign rows to store as prototypes, and scores them fairly. The recipe is ours."""

from dataclasses import dataclass, replace

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.matrix import Matrix
from driftsieve.learners.base import Learner
from driftsieve.learners.linear import distinct_rows
from driftsieve.models.prototypes import RESOLUTION, Embedding, PrototypeModel

N_BLOCKS = 20
_FAR, _BURST_ROWS, _BURST_SHARE = 1.5, 4, 0.3
_SAME = 1.001 * RESOLUTION
_CANDIDATES_EACH, _ROUNDS = 4, 4
_FEWEST_PROTOTYPES, _MOST_CELLS = 256, 8_000_000  # a wide table gets fewer
_APART = 1.3  # rows are trimmed only if this many times more isolated than other rare rows
_MOST_EMBEDDED, _CROWD = 4096, 1024


@dataclass(frozen=True)
class Prototypes(Learner):
    """For two classes, of which only the benign one is looked at.

    `trim` is the share of those rows, the most isolated, that may be attacks and are left out.
    """

    n_prototypes: int = 4096
    trim: float = 0.0

    def fit(self, data: Dataset, seed: int, n_jobs: int | None = 1) -> PrototypeModel:
        rng, matrix = np.random.default_rng(seed), data.matrix
        most = min(self.n_prototypes, max(_MOST_CELLS // data.n_features, _FEWEST_PROTOTYPES))
        rows, weights = distinct_rows(data)
        rows, weights = rows[~data.is_attack[rows]], weights[~data.is_attack[rows]]
        rows = rows[_draw(weights, _CANDIDATES_EACH * max(most, _FEWEST_PROTOTYPES), rng)]
        embedding = Embedding.fit(matrix.take_rows(rows[:_MOST_EMBEDDED]))
        if self.trim:
            crowd = matrix.take_rows(rng.permutation(np.flatnonzero(~data.is_attack))[:_CROWD])
            rows = rows[self._is_usual(embedding, matrix.take_rows(rows), crowd, n_jobs)]
        candidates = matrix.take_rows(rows)
        if len(rows) > most:
            candidates = candidates.take_rows(_covering(embedding, candidates, most, rng, n_jobs))
        return replace(PrototypeModel.of(embedding, candidates), slope=-1.0 if data.benign else 1.0)

    def _is_usual(
        self, embedding: Embedding, rows: Matrix, crowd: Matrix, n_jobs: int | None
    ) -> np.ndarray:
        """Which rows are not isolated.

        Isolation is the mean distance to more neighbours than there can be attacks, so that a flood
        of copies is still isolated.
        """
        model = PrototypeModel.of(embedding, crowd, 2 + round(3 * self.trim * crowd.n_rows))
        highest, high = np.quantile(
            model.distances(crowd, n_jobs), [1 - self.trim, 1 - 3 * self.trim]
        )
        distances = model.distances(rows, n_jobs)
        return distances <= max(highest, _APART * high, distances.min())


def left_out_scores(model: PrototypeModel, rows: Matrix, n_jobs: int | None) -> np.ndarray:
    """Score the model's training rows, each without the prototypes from its own block of rows.

    Neighbouring rows in a log are alike, so leaving out only the row itself would leave near
    copies.
    """
    distances, places = model.nearest(rows, n_jobs)
    blocks, is_stored = block_numbers(rows.n_rows), distances < _SAME
    is_in = np.zeros((N_BLOCKS, model.prototypes.shape[1]), bool)
    is_in[blocks[is_stored], places[is_stored]] = True
    for block, is_own in enumerate(is_in & (is_in.sum(axis=0) == 1)):
        helped = np.flatnonzero((blocks == block) & is_own[places])
        if len(helped) and not is_own.all():
            others = replace(model, prototypes=model.prototypes.compress(~is_own, axis=1))
            distances[helped] = others.distances(rows.take_rows(helped), n_jobs)
    return distances / (distances + model.radius)


def without_outbreak(scores: np.ndarray, most: float) -> np.ndarray:
    """The scores of unlabelled rows, in log order, without those of an outbreak. The rule is ours.

    An outbreak would raise the threshold until the next one was missed. It is under the share
    `most` of the rows, scores far above the rest, and is concentrated in a block or two. Unusual
    benign rows occur at all times.
    """
    distances, blocks = scores / (1 - scores), block_numbers(len(scores))
    is_far = distances > _FAR * np.quantile(distances, 1 - most, method="lower")
    counts = np.bincount(blocks, is_far)
    is_burst = counts >= max(_BURST_ROWS, _BURST_SHARE * counts.sum())
    return scores[~(is_far & is_burst[blocks])]


def without(model: PrototypeModel, rows: Matrix) -> PrototypeModel:
    """The model less those prototypes that are among the rows."""
    distances, places = model.nearest(rows)
    kept = np.delete(model.prototypes, places[distances < _SAME], axis=1)
    return replace(model, prototypes=np.ascontiguousarray(kept)) if kept.size else model


def block_numbers(n_rows: int) -> np.ndarray:
    return np.arange(n_rows) * N_BLOCKS // n_rows


def _covering(
    embedding: Embedding, rows: Matrix, count: int, rng: np.random.Generator, n_jobs: int | None
) -> np.ndarray:
    """Choose `count` rows: half are the first, and the rest are far from those chosen so far."""
    size = count // (2 * _ROUNDS)
    chosen = [np.arange(count - _ROUNDS * size)]
    others = np.arange(len(chosen[0]), rows.n_rows)
    distances = np.full(len(others), np.inf)
    for _ in range(_ROUNDS if size else 0):
        latest = PrototypeModel.of(embedding, rows.take_rows(chosen[-1]))
        distances = np.minimum(distances, latest.distances(rows.take_rows(others), n_jobs))
        drawn = _draw(distances, size, rng)
        chosen.append(others[drawn])
        others, distances = np.delete(others, drawn), np.delete(distances, drawn)
    return np.concatenate(chosen)


def _draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Places, by weight and without replacement."""
    return np.argsort(rng.exponential(size=len(weights)) / weights)[:count]
