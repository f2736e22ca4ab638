"""Stepwise selection in a ridge logistic model, at the price of one fit per step.

A step forward takes the feature with the largest score test, which one matrix product gives for all
features at once. A step back drops the one with the smallest Wald test. Growing past the limit and
shrinking back swaps out early choices that later ones made needless.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from driftsieve.data.dataset import Dataset
from driftsieve.kernels.linear import weighted_sums
from driftsieve.learners.linear import fit_logistic, ridge_penalties, skipping_zeros, weighted_gram
from driftsieve.models.design import Design
from driftsieve.search.loop import Clock
from driftsieve.search.space import Space

_ATTACK_WEIGHT = 0.25  # of all weight: the hard benign rows decide the low-false-alarm region
# Per nat of loss: the noisier the labels, the more a common feature is preferred to a rare one.
_RIDGE_PER_LOSS, _LEAST_RIDGE = 1 / 250, 0.1
_SWAP_ROUNDS = 3
_HOPELESS = 2.0  # a score test below this is not worth a step
_TIED = 1e-4  # tests this close, as a share, differ only by the solver's tolerance


def _row_weights(data: Dataset) -> np.ndarray:
    """Of mean 1. Attack classes count by the root of their size."""
    weights = data.weights / np.sqrt(np.where(data.is_attack, data.class_counts[data.y], 1))
    for side, share in ((data.is_attack, _ATTACK_WEIGHT), (~data.is_attack, 1 - _ATTACK_WEIGHT)):
        weights[side] *= share * data.n_rows / weights[side].sum()
    return weights


def _weakest(features: list[int], tests: np.ndarray) -> int:
    """The earlier of two equal columns is kept, whichever the solver's rounding favours."""
    is_least = np.isclose(tests, tests.min(), rtol=_TIED, atol=0, equal_nan=True)
    return int(np.compress(is_least, features).max())


class LogisticPath:
    def __init__(self, data: Dataset) -> None:
        design = Design.fit(data.matrix)
        self._terms = design.terms(data.matrix, with_ones=True)
        self._product = skipping_zeros(self._terms[1:])
        self._squares = self._product * self._product
        self._starts = np.searchsorted(design.features, np.arange(data.n_features + 1))
        self._is_attack, self._weights = data.is_attack, _row_weights(data)
        self._ridge = 1.0
        self._coefficients = np.zeros(len(self._terms))  # the last fit's, to start the next
        self._hold([])

    def search(self, space: Space, start: np.ndarray, clock: Clock) -> np.ndarray:
        """The mask of least loss, setting out from `start`."""
        roomy = replace(space, max_size=space.max_size * 3 // 2 + 1, max_cost=space.max_cost * 1.5)
        best, lowest = start, np.inf
        self._hold(np.flatnonzero(space.required).tolist())
        self._grow(space, space.prices)
        self._ridge = max(_LEAST_RIDGE, _RIDGE_PER_LOSS * self._loss)
        # Under a cost limit, neither gain per cost nor plain gain is always the better guide.
        for prices in [np.ones(space.n_features), space.prices][: 1 + (space.max_cost < np.inf)]:
            self._hold(np.flatnonzero(start | space.required).tolist())
            self._shrink(space, prices)
            self._grow(space, prices)
            for swaps_left in range(_SWAP_ROUNDS, -1, -1):
                before = self._mask()
                if self._loss < lowest:
                    best, lowest = before, self._loss
                if not swaps_left or not clock.remaining:
                    break
                self._grow(roomy, prices)
                self._shrink(space, prices)
                self._grow(space, prices)
                if (self._mask() == before).all():
                    break
        return best

    def _grow(self, space: Space, prices: np.ndarray) -> None:
        while (is_open := space.additions(self._mask())).any():
            tests = np.where(is_open, self._score_tests(), 0)
            if tests.max() < _HOPELESS:
                return
            worth = np.where(tests < _HOPELESS, 0, tests / prices)
            self._hold([*self._held, int(worth.argmax())])

    def _shrink(self, space: Space, prices: np.ndarray) -> None:
        while self._held and not space.allows(self._mask()):
            optional = [feature for feature in self._held if not space.required[feature]]
            weakest = _weakest(optional, self._wald_tests(optional) / prices[optional])
            self._hold([feature for feature in self._held if feature != weakest])

    def _hold(self, features: list[int]) -> None:
        """Fit the model on these features."""
        self._held = features
        places = [term for f in features for term in range(self._starts[f], self._starts[f + 1])]
        self._places = np.array([-1, *places])
        self._held_terms = self._terms[self._places + 1]
        start = self._coefficients[self._places]
        fitted = fit_logistic(self._held_terms, self._is_attack, self._weights, self._ridge, start)
        self._coefficients[:] = 0
        self._coefficients[self._places] = fitted
        (margins,) = weighted_sums(self._held_terms, fitted[None], np.zeros(1))
        chances, penalties = expit(margins), ridge_penalties(len(fitted), self._ridge)
        self._residuals = self._weights * (self._is_attack - chances)
        self._curvatures = self._weights * chances * (1 - chances)
        hessian = weighted_gram(skipping_zeros(self._held_terms), self._curvatures)
        self._covariance = np.linalg.inv(hessian + np.diag(penalties))
        losses = np.logaddexp(0, np.where(self._is_attack, -margins, margins))
        self._loss = self._weights @ losses + penalties @ fitted**2 / 2

    def _score_tests(self) -> np.ndarray:
        """Twice the fall in loss that each feature promises, less 1 for each extra term."""
        curvatures = self._curvatures.astype(np.float32)
        probes = np.empty((len(self._held_terms) + 1, len(curvatures)), np.float32)
        np.multiply(self._held_terms, curvatures, out=probes[:-1])
        probes[-1] = self._residuals
        products = probes @ self._product.T
        overlaps, slopes = products[:-1].astype(np.float64), products[-1]
        own = self._squares @ curvatures
        unexplained = own - (overlaps * (self._covariance @ overlaps)).sum(axis=0)
        tests = slopes**2 / (np.maximum(unexplained, 0) + self._ridge)
        return np.add.reduceat(tests, self._starts[:-1]) - (np.diff(self._starts) - 1)

    def _wald_tests(self, features: list[int]) -> np.ndarray:
        """The same for the rise in loss without each of these held features."""
        tests = []
        for feature in features:
            own = (self._places >= self._starts[feature]) & (
                self._places < self._starts[feature + 1]
            )
            fitted = self._coefficients[self._places[own]]
            test = fitted @ np.linalg.solve(self._covariance[np.ix_(own, own)], fitted)
            tests.append(test - (len(fitted) - 1))
        return np.array(tests)

    def _mask(self) -> np.ndarray:
        mask = np.zeros(len(self._starts) - 1, bool)
        mask[self._held] = True
        return mask
