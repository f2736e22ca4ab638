"""How many attacks still alert after an attacker has added to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftsieve.analysis.attackers import Moves, QueryingAttacker, as_matrix, mimicry_steps
from driftsieve.data.matrix import Matrix
from driftsieve.data.raisable import raisable_features
from driftsieve.detector.detector import Detector
from driftsieve.detector.pipeline import ScoringPipeline
from driftsieve.detector.recipe import matches_any

CHANGES = (1, 2, 5, 10, 20, 50)
_MOST_ROWS = 500  # of caught attacks, of missed ones, and of benign rows
_MOST_NAMED = 5
_SUMMARY_ROWS, _SUMMARY_STEPS = 24, 20


@dataclass(frozen=True)
class Evaded:
    changes: int
    detection_rate: float  # against an attacker who can query the model
    blind_detection_rate: float  # against one who only knows what benign rows look like


@dataclass(frozen=True)
class Evasion:
    curve: list[Evaded]
    n_features: int  # of the model, that the attacker can raise
    most_added: list[str]  # by the querying attacker


class EvasionTest:
    """Samples labelled rows as they go by, and then attacks the sampled attacks."""

    def __init__(self, detector: Detector, patterns: Sequence[str], n_jobs: int | None) -> None:
        self._detector, self._n_jobs, encoder = detector, n_jobs, detector.encoder
        if encoder.other_columns is None:  # the other columns are unknown, and may match
            patterns = [each for each in patterns if matches_any(each, encoder.names)]
        columns = [*encoder.names, *(encoder.other_columns or ())]
        self._features = np.flatnonzero(raisable_features(patterns, encoder, columns))
        self._rng = np.random.default_rng(0)
        self._caught, self._missed, self._benign = (_Sample(len(encoder.names)) for _ in range(3))

    def add(
        self, matrix: Matrix, rows: np.ndarray, is_attack: np.ndarray, alert: np.ndarray
    ) -> None:
        """`is_attack` and `alert` are of these `rows` of the matrix."""
        draws = self._rng.random(len(rows))
        kinds = is_attack & alert, is_attack & ~alert, ~is_attack
        for sample, is_own in zip((self._caught, self._missed, self._benign), kinds, strict=True):
            sample.add(matrix, rows[is_own], draws[is_own])

    def result(self) -> Evasion | None:
        """None if there was no attack."""
        caught, missed, detector = self._caught, self._missed, self._detector
        if not (n_attacks := caught.n_rows + missed.n_rows):
            return None
        attacks, benign = np.hstack([caught.values, missed.values]), self._benign_rows()
        sizes = [len(caught.draws), len(missed.draws)]
        stands_for = np.repeat(
            np.divide([caught.n_rows, missed.n_rows], np.maximum(sizes, 1)), sizes
        )
        attacker = QueryingAttacker(
            detector, Moves.of(self._features, benign, attacks), self._n_jobs
        )
        curve, added, has_evaded = [], Counter[int](), np.zeros(len(stands_for), bool)
        steps = zip(
            attacker.steps(attacks, CHANGES[-1]),
            mimicry_steps(attacks, self._features, benign, CHANGES[-1]),
            strict=True,
        )
        for changes, ((alerts, raised), padded) in enumerate(steps, 1):
            added.update(raised.tolist())
            if changes in CHANGES:
                blind_alerts = detector.classify(
                    as_matrix(padded, detector), jobs=self._n_jobs
                ).alert
                has_evaded |= ~(alerts & blind_alerts)  # an attacker who can query can also mimic
                rates = (
                    float(stands_for @ each / n_attacks) for each in (~has_evaded, blind_alerts)
                )
                curve.append(Evaded(changes, *rates))
        names = [detector.features[feature] for feature, _ in added.most_common(_MOST_NAMED)]
        return Evasion(curve, len(self._features), names)

    def _benign_rows(self) -> np.ndarray:
        """From the table, or else those that the detector has kept."""
        examples = self._detector.examples
        if self._benign.n_rows:
            return self._benign.values
        return examples.benign if examples else self._detector.baseline[:, None]


class _Sample:
    """A random sample that does not depend on batch sizes: the rows with the lowest draws."""

    def __init__(self, n_features: int) -> None:
        self.values, self.draws = np.empty((n_features, 0), np.float32), np.empty(0)
        self.n_rows = 0

    def add(self, matrix: Matrix, rows: np.ndarray, draws: np.ndarray) -> None:
        self.n_rows += len(rows)
        lowest = np.argsort(draws)[:_MOST_ROWS]
        values = np.hstack([self.values, matrix.take_rows(rows[lowest]).by_column()])
        draws = np.r_[self.draws, draws[lowest]]
        kept = np.argsort(draws)[:_MOST_ROWS]
        self.values, self.draws = values[:, kept], draws[kept]


def quick_evasion(
    pipeline: ScoringPipeline, caught: Matrix, flags: np.ndarray, n_jobs: int | None
) -> dict[str, float]:
    """How many `flags` an attacker must add to hide half of the `caught` attacks, up to 20.

    Returns that number as `additions`, and the share of attacks that is then `hidden`.
    """
    rows = caught.take_rows(np.arange(0, caught.n_rows, -(-caught.n_rows // _SUMMARY_ROWS)))
    attacker = QueryingAttacker(pipeline, Moves(flags, np.ones(len(flags), np.float32)), n_jobs)
    for additions, (alerts, _) in enumerate(attacker.steps(rows.by_column(), _SUMMARY_STEPS), 1):
        found = {"additions": additions, "hidden": float(1 - alerts.mean())}
        if found["hidden"] >= 0.5:
            break
    return found
