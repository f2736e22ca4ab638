"""From a site's rows and verdicts to a model and its threshold. `docs/drift.md` has the method."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.labels import UNLABELLED
from driftsieve.data.matrix import Matrix, number_copies
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.examples import Examples
from driftsieve.errors import InputError
from driftsieve.learners.boosted import Boosted
from driftsieve.learners.prototypes import left_out_scores
from driftsieve.models.adapted import AdaptedModel, VerdictRows, is_near
from driftsieve.models.base import Model
from driftsieve.models.prototypes import RESOLUTION, Embedding, PrototypeModel
from driftsieve.parallel import thread_map
from driftsieve.workflows.adapt.matching import (
    RANGE_SHARE,
    RANK_WEIGHT,
    DistanceMetric,
    Matches,
    nearest,
    once_per_copy,
    sample,
)
from driftsieve.workflows.adapt.reading import ATTACK, BENIGN, SiteRows

_TREES = Boosted(n_rounds=50, learning_rate=0.2, feature_share=0.4)
_MOST_LEARNED, _MOST_LEARNED_CELLS, _FEWEST_LEARNED = 20_000, 2_000_000, 2000
_N_FOLDS, _N_BLOCKS = 3, 60
_VERDICT_WEIGHT = 50  # the most that a row with a verdict counts for
# A row is normal if 2% of the site's rows lie near it. A few attacks cannot make it so.
_N_PROTOTYPES, _NEIGHBOUR_SHARE = 1000, 0.02
_UNUSUAL_WEIGHTS = (4.0, 1.0)  # with no trust in the fitted model, and with full trust
# The fitted model is fully trusted if, set for 1% false alarms, it alerts on at most the first
# share of the site's rows, and not at all beyond the second.
_TRUSTED_ALERTS, _DISTRUSTED_ALERTS = 0.03, 0.1
_SUSPECT = 0.01  # this share of the highest-scoring rows is not learned as normal
# `adapt` refuses if more than this share of the rows resemble attacks. Rows within `_EXPLAINED`
# radii of a confirmed attack do not count.
_MOST_MATCHING = 0.1
_EXPLAINED = 4
# A row resembles a confirmed attack if its distance to it is under a share of its distance to the
# normal rows: 0.4 for most rows, and 1 for the most unusual tenth.
_ALIKE, _UNUSUAL = (0.4, 1.0), 0.9
_NEARER = 0.85  # and under this share of its distance to a dismissed row
_ENOUGH_CONFIRMED = 10  # with this many confirmed attacks, `unusual_weight` is halved


@dataclass(frozen=True)
class SiteFit:
    model: AdaptedModel
    calibration: Calibration
    is_known: np.ndarray  # bool [rows]: unlabelled, and taken for an attack
    fitted_scores: np.ndarray  # float64 [rows], as are the new model's
    scores: np.ndarray


class _NearVerdicts(NamedTuple):
    """Analysts' verdicts, and masks of the rows that they reach."""

    dismissed: VerdictRows | None
    confirmed: VerdictRows | None
    is_dismissed: np.ndarray
    is_confirmed: np.ndarray
    is_dismissed_by_another: np.ndarray  # by a verdict other than the row's own


@dataclass(frozen=True)
class SiteTrainer:
    """Learns one site. Its fields are the inputs of one run of `adapt`."""

    start: AdaptedModel  # the fitted model, with nothing of any site
    fitted: Calibration
    examples: Examples | None  # of the training rows; files of the first release have none
    verdicts: Examples
    rows: SiteRows  # the site's, and those of `verdicts`
    n_categories: np.ndarray
    raisable: np.ndarray | None  # bool [features]: raising these must never lower a score
    rate: float
    seed: int
    n_jobs: int | None
    has_real_attacks: bool  # whether rows that resemble `examples` may be taken for attacks

    def learn(self) -> SiteFit:
        rows, matrix, n_rows = self.rows, self._matrix(self.rows.values), len(self.rows)
        kept = self.examples or Examples.none(matrix.n_features)
        # Known attacks are scored too, after the rows, for `drift` and credibility.
        scored = self._matrix(np.hstack([rows.values, kept.attacks]))
        fitted_scores = once_per_copy(self._fitted_scores, scored)
        own_scores, near = fitted_scores[:n_rows], self._near_verdicts(matrix)

        # Set aside the unlabelled rows that look like attacks, and learn the rest as normal.
        is_known, is_unexplained = self._like_known_attacks(matrix, own_scores, near)
        self._require_mostly_benign(is_unexplained, is_known)
        learned = self._learned_rows(self._is_site(is_known))
        normal, stored = self._normal(matrix, learned)
        distances = once_per_copy(partial(normal.distances, n_jobs=self.n_jobs), scored)
        is_alike = self._like_confirmed(normal.embedding, distances[:n_rows])
        is_known |= is_alike & (rows["side"] == UNLABELLED) & ~near.is_dismissed
        self._require_mostly_benign(is_unexplained, is_known)

        is_site = self._is_site(is_known)
        trust = self._trust(own_scores[is_site])
        is_training = self._training_rows(learned, is_known, own_scores, trust)
        trees, held_out = self._trees(kept, is_training, is_known | (rows["side"] == ATTACK))
        model = replace(
            self.start,
            trust=trust,
            trees=trees,
            normal=_scaled(normal, distances[:n_rows][is_site], self.rate),
            unusual_weight=self._unusual_weight(trust),
            dismissed=near.dismissed,
            confirmed=near.confirmed,
        )

        # The threshold needs leave-one-out scores, or new rows would all score higher than these.
        apart = distances.copy()
        apart[stored] = _without_itself(normal, matrix.take_rows(stored), self.n_jobs)
        left_out = model.combine(self._left_out(fitted_scores, matrix), held_out, apart)
        calibration = self._calibration(left_out, near.is_dismissed_by_another, is_known)

        tree_scores = trees and trees.scores(matrix, BENIGN, self.n_jobs)
        scores = model.combine(own_scores, tree_scores, distances[:n_rows])
        scores[near.is_dismissed], scores[near.is_confirmed] = 0, 1
        return SiteFit(model, calibration, is_known, own_scores, scores)

    def take_verdicts(self) -> SiteFit:
        """Without rows of the site: the fitted model and its threshold, overruled by verdicts."""
        dismissed, confirmed = self._near_copies(self._metric(RANK_WEIGHT))
        model, fitted = replace(self.start, dismissed=dismissed, confirmed=confirmed), self.fitted
        calibration = replace(
            fitted,
            benign_scores=np.sort(model.combine(fitted.benign_scores, None, None)),
            attack_scores=np.sort(model.combine(fitted.attack_scores, None, None)),
        )
        unscored = np.zeros(len(self.rows))
        return SiteFit(model, calibration, unscored > 0, unscored, unscored)

    @property
    def _usual_rows(self) -> np.ndarray:
        kept = self.examples
        return np.hstack([kept.attacks, kept.benign]) if kept else sample(self.rows.values)

    def _metric(self, rank_weight: float) -> DistanceMetric:
        own, verdicts = sample(self.rows.values, 1000), self.verdicts
        spanned = np.hstack([self._usual_rows, own, verdicts.attacks, verdicts.benign])
        return DistanceMetric.fit(spanned, self.n_categories, rank_weight, self.n_jobs)

    def _near_copies(self, metric: DistanceMetric) -> list[VerdictRows | None]:
        """The dismissed rows and the confirmed rows, each with the radius of its near copies."""
        sides = (self.verdicts.benign, self.verdicts.attacks)
        return [metric.near_copies(side, self._usual_rows) for side in sides]

    def _near_verdicts(self, matrix: Matrix) -> _NearVerdicts:
        metric = self._metric(RANK_WEIGHT)
        dismissed, confirmed = self._near_copies(metric)
        is_confirmed = is_near(confirmed, matrix, self.n_jobs)
        is_dismissed = is_near(dismissed, matrix, self.n_jobs) & ~is_confirmed
        by_another = is_dismissed.copy()
        if dismissed and len(own := np.flatnonzero(self.rows["side"] == BENIGN)):
            to_others = metric.second_distances(self.rows.values[:, own], dismissed.neighbours)
            by_another[own] = to_others <= dismissed.radius
        return _NearVerdicts(dismissed, confirmed, is_dismissed, is_confirmed, by_another)

    def _like_known_attacks(
        self, matrix: Matrix, scores: np.ndarray, near: _NearVerdicts
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two masks of rows: those taken for attacks, and those that loosely resemble attacks and
        are not near a confirmed one. `scores` are the fitted model's."""
        is_open, confirmed = self.rows["side"] == UNLABELLED, near.confirmed
        wider = confirmed and replace(confirmed, radius=_EXPLAINED * confirmed.radius)
        is_explained = is_near(wider, matrix, self.n_jobs)
        is_alert = is_open & ~near.is_dismissed & (scores > self._usual_threshold())
        is_alert &= self.has_real_attacks
        metric = self._metric(rank_weight=0)  # ranks would make very different extremes look alike
        matches = self._matches(metric, scores, is_alert)
        if (matches.loose & ~is_explained)[self.rows["is_drawn"]].mean() > _MOST_MATCHING:
            matches = self._less_dismissed(metric, matches)
        is_unexplained = (matches.loose | self._flood(is_alert)) & ~is_explained
        return matches.close | is_open & near.is_confirmed, is_unexplained

    def _training_rows(
        self, normal_rows: np.ndarray, is_known: np.ndarray, scores: np.ndarray, trust: float
    ) -> np.ndarray:
        """Bool [rows], for the trees: the normal rows but for the highest scoring, a sample of
        those taken for attacks, and those with a verdict."""
        is_suspect = scores > np.quantile(scores[self._is_site(is_known)], 1 - _SUSPECT * trust)
        is_training = np.isin(np.arange(len(scores)), normal_rows) & ~is_known & ~is_suspect
        is_training[self._learned_rows(is_known, 0.1)] = True
        is_training[self._learned_rows(self.rows["side"] != UNLABELLED)] = True
        return is_training

    def _unusual_weight(self, trust: float) -> float:
        if self.raisable is not None:  # an attacker could pad a row until it looks usual
            return 0.0
        factor = np.interp(self.verdicts.attacks.shape[1], (0, _ENOUGH_CONFIRMED), (1, 0.5))
        return float(np.interp(trust, (0, 1), _UNUSUAL_WEIGHTS) * factor)

    def _less_dismissed(self, metric: DistanceMetric, matches: Matches) -> Matches:
        """Drop the matches that are nearer to a dismissed row than to any known attack.

        This is tried before refusing the rows, since a verdict's near copies alone are too few to
        clear a whole kind of traffic.
        """
        if not self.verdicts.benign.size:
            return matches
        attacks = np.hstack([(self.examples or self.verdicts).attacks, self.verdicts.attacks])
        values, is_left = self.rows.values[:, matches.loose], matches.loose.copy()
        to_dismissed = metric.distances(values, self.verdicts.benign)
        is_left[matches.loose] = metric.distances(values, attacks) < to_dismissed
        return Matches(matches.close & is_left, is_left)

    def _matrix(self, values: np.ndarray) -> Matrix:
        return Matrix(values.T, self.n_categories)

    def _fitted_scores(self, matrix: Matrix) -> np.ndarray:
        start = self.start
        return start.fitted.scores(start.as_fitted(matrix), start.benign, self.n_jobs)

    def _left_out(self, fitted_scores: np.ndarray, matrix: Matrix) -> np.ndarray:
        """Leave-one-out scores for a `novelty` model, which may have stored these very rows."""
        if not isinstance(model := self.start.fitted, PrototypeModel):
            return fitted_scores
        own = left_out_scores(model, self.start.as_fitted(matrix), self.n_jobs)
        return np.r_[own, fitted_scores[len(own) :]]

    def _is_site(self, is_known: np.ndarray) -> np.ndarray:
        """Bool [rows]: the sample of rows that are benign, or presumed so."""
        return self.rows["is_drawn"] & (self.rows["side"] != ATTACK) & ~is_known

    def _calibration(
        self, scores: np.ndarray, is_quiet: np.ndarray, is_known: np.ndarray
    ) -> Calibration:
        """The calibration, from out-of-fold `scores` of the rows and then of the known attacks."""
        rows, is_site = self.rows, self._is_site(is_known)
        own, of_attacks = np.where(is_quiet, 0, scores[: len(rows)]), scores[len(rows) :]
        # Some rows that are taken for attacks are benign, so up to half the budget is kept for
        # them.
        spent = min((is_known & rows["is_drawn"]).sum() / is_site.sum() / self.rate, 1) / 2
        return Calibration(
            np.sort(own[is_site]),
            np.sort(np.r_[of_attacks, own[rows["side"] == ATTACK]]),
            is_presumed=bool((rows["side"][is_site] == UNLABELLED).any()),
            spent=float(spent),
        )

    def _matches(self, metric: DistanceMetric, scores: np.ndarray, is_alert: np.ndarray) -> Matches:
        """Which of the alerting, unlabelled rows resemble known attacks."""
        close, loose = np.zeros((2, len(scores)), bool)
        if self.examples is None:  # no rows to compare with, so go by the score alone
            close = loose = is_alert & (scores >= np.quantile(self.fitted.attack_scores, 0.25))
        elif self.examples.attacks.shape[1]:
            values, few = self.rows.values[:, is_alert], self.rate * len(scores) / 2
            known = self.fitted.attack_scores
            n_higher = len(known) - known.searchsorted(scores[is_alert], "right")
            shortfalls = n_higher / len(known) if len(known) else None
            close[is_alert], loose[is_alert] = metric.matches(
                self.examples, values, shortfalls, few
            )
        return Matches(close, loose)

    def _flood(self, is_alert: np.ndarray) -> np.ndarray:
        """Bool [rows]: the copies of one alerting row, if they are most of the site's rows."""
        copies, is_drawn = number_copies(self._matrix(self.rows.values)), self.rows["is_drawn"]
        counts = np.bincount(copies, is_alert & is_drawn)
        return is_alert & (counts[copies] > is_drawn.sum() / 2)

    def _usual_threshold(self) -> float:
        scores = self.fitted.benign_scores
        return self.fitted.threshold(_SUSPECT if len(scores) * _SUSPECT >= 2 else None)

    def _require_mostly_benign(self, is_matching: np.ndarray, is_known: np.ndarray) -> None:
        share = is_matching[self.rows["is_drawn"]].mean()
        if share > _MOST_MATCHING or not self._is_site(is_known).any():
            raise InputError(
                f"{share or 1:.0%} of the rows are like attacks that the detector knows, so they "
                "cannot be presumed benign. Adapt on a stretch without those attacks, or give "
                "verdicts on the rows that `drift` picks"
            )

    def _learned_rows(self, is_chosen: np.ndarray, share: float = 1) -> np.ndarray:
        most = np.clip(
            _MOST_LEARNED_CELLS // len(self.n_categories), _FEWEST_LEARNED, _MOST_LEARNED
        )
        rows = np.random.default_rng(self.seed).permutation(np.flatnonzero(is_chosen))
        return np.sort(rows[: int(share * most)])

    def _normal(self, matrix: Matrix, rows: np.ndarray) -> tuple[PrototypeModel, np.ndarray]:
        """A nearest-neighbour model of normal rows, learned from `rows`, and the rows that it
        stores.
        """
        embedding = Embedding.fit(matrix.take_rows(rows), RANK_WEIGHT, RANGE_SHARE)
        drawn = np.random.default_rng(self.seed).permutation(rows)[:_N_PROTOTYPES]
        k = max(5, round(_NEIGHBOUR_SHARE * len(drawn)))
        return PrototypeModel.of(embedding, matrix.take_rows(drawn), k), drawn

    def _like_confirmed(self, embedding: Embedding, distances: np.ndarray) -> np.ndarray:
        """Bool [rows]: far nearer to a confirmed attack than to the normal and dismissed rows."""
        matrix, verdicts = self._matrix(self.rows.values), self.verdicts
        to_attack = nearest(embedding, matrix, self._matrix(verdicts.attacks), self.n_jobs)
        shares = np.where(distances > np.quantile(distances, _UNUSUAL), *_ALIKE[::-1])
        near = np.flatnonzero(is_alike := to_attack < shares * distances)
        rows, dismissed = matrix.take_rows(near), self._matrix(verdicts.benign)
        is_alike[near] = to_attack[near] < _NEARER * nearest(
            embedding, rows, dismissed, self.n_jobs
        )
        return is_alike

    def _trust(self, fitted_scores: np.ndarray) -> float:
        """The fitted model's weight, from 0 to 1. The more of the site it alerts on, the lower."""
        if self.examples is None:  # nothing else knows the attacks
            return 1.0
        share = max((fitted_scores > self._usual_threshold()).mean(), _TRUSTED_ALERTS)
        limits = np.log([_TRUSTED_ALERTS, _DISTRUSTED_ALERTS])
        return float(np.interp(np.log(share), limits, (1, 0)))

    def _trees(
        self, examples: Examples, is_training: np.ndarray, is_attack: np.ndarray
    ) -> tuple[Model | None, np.ndarray]:
        """Boosted trees that tell known attacks from the site's rows.

        Also returns out-of-fold scores for each row, and then for each attack in `examples`.
        """
        n_rows, n_attacks, n_benign = len(self.rows), *(e.shape[1] for e in vars(examples).values())
        if not (n_attacks or is_attack.any()):
            return None, np.zeros(n_rows)
        has_verdict = self.rows["side"] != UNLABELLED
        weight = np.clip(is_training.sum() / max(2 * has_verdict.sum(), 1), 1, _VERDICT_WEIGHT)
        data = Dataset(
            self._matrix(np.hstack([self.rows.values, examples.attacks, examples.benign])),
            np.r_[is_attack, [ATTACK] * n_attacks, [BENIGN] * n_benign].astype(np.int32),
            classes=np.arange(2),
            benign=BENIGN,
            names=np.arange(len(self.n_categories)),
            raisable=self.raisable,
            weights=np.r_[np.where(has_verdict, weight, 1), np.ones(n_attacks + n_benign)],
        )
        # Neighbouring rows in a log are alike, so folds are made of contiguous blocks. One extra
        # fold holds the rows that no trees learn from.
        folds = np.r_[np.arange(n_rows) * _N_BLOCKS // n_rows, np.arange(n_attacks + n_benign)]
        is_training = np.r_[is_training, np.ones(n_attacks + n_benign, bool)]
        folds = np.where(is_training, folds % _N_FOLDS, _N_FOLDS)
        scores = np.empty(n_rows + n_attacks)

        def fit(fold: int) -> Model:
            training = np.flatnonzero(is_training & (folds != fold))
            trees = _TREES.fit(data.take_rows(training), self.seed)
            if len(tested := np.flatnonzero(folds[: len(scores)] == fold)):
                scores[tested] = trees.scores(data.matrix.take_rows(tested), BENIGN)
            return trees

        trees = thread_map(fit, range(_N_FOLDS + 1), self.n_jobs)[-1]
        return trees, scores


def _without_itself(normal: PrototypeModel, stored: Matrix, n_jobs: int | None) -> np.ndarray:
    """Leave-one-out distances of the model's own `stored` rows."""
    k = min(normal.k + 1, stored.n_rows)
    return (k * replace(normal, k=k).distances(stored, n_jobs) - RESOLUTION) / max(k - 1, 1)


def _scaled(normal: PrototypeModel, distances: np.ndarray, rate: float) -> PrototypeModel:
    """Set the radius to hold the ordinary rows, and the slope so that the site's 99th percentile
    gets log-odds of 1.
    """
    radius, far = np.quantile(distances, [np.clip(1 - 10 * rate, 0.4, 0.9), 0.99])
    return replace(normal, radius=float(radius), slope=1 / max(float(np.log(far / radius)), 0.05))
