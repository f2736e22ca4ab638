"""What the default model makes of a subset, on each fold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.splits import Fold
from driftsieve.learners.base import Learner
from driftsieve.learners.composite import balanced_sides
from driftsieve.learners.shared import SharedRows
from driftsieve.methods.auto import blends
from driftsieve.methods.auto.folds import Sample, shifted_folds
from driftsieve.parallel import serial_blas
from driftsieve.search.metrics import alarm_rates, quality_of
from driftsieve.search.run import Run

_USELESS_AUC = 0.6


def standard_error(by_fold: np.ndarray) -> float:
    return float(by_fold.std() / np.sqrt(max(1, len(by_fold) - 1)))


@dataclass(frozen=True)
class Validated:
    """One size of subset. Each fold has features of its own, chosen without its test rows."""

    masks: np.ndarray  # bool [folds + 1, features]; the last is chosen on all rows
    importances: np.ndarray  # [folds + 1, members, features]: shares
    candidates: np.ndarray  # [candidate blends, members]: weights
    figures: np.ndarray  # [3, folds, candidate blends]: quality, detection at 1%, and AUC
    novel_benign: float  # the share of tested benign rows that lie outside the benign clusters

    @property
    def mask(self) -> np.ndarray:
        return self.masks[-1]

    @property
    def weights(self) -> np.ndarray:
        return blends.member_weights(self.candidates, self._shares)

    @property
    def learner(self) -> Learner:
        return blends.blend_learner(self.weights)

    @property
    def quality(self) -> np.ndarray:
        return self._blended[0]

    @property
    def detection(self) -> np.ndarray:
        return self._blended[1]

    @property
    def auc(self) -> np.ndarray:
        return self._blended[2]

    @property
    def _blended(self) -> np.ndarray:
        return self.figures @ self._shares

    @property
    def _shares(self) -> np.ndarray:
        return blends.candidate_shares(self.candidates, self.figures[0], self.novel_benign)


@dataclass(frozen=True)
class Validation:
    data: Dataset
    folds: list[Fold]  # the last trains on all rows, and tests none
    candidates: np.ndarray
    seed: int
    n_tested_attacks: int  # by all folds, so that a quick search asks for no more proof

    @classmethod
    def of(cls, data: Dataset, seed: int, is_quick: bool = False) -> "Validation":
        folds, whole = shifted_folds(data, seed), Fold(np.arange(data.n_rows), np.arange(0))
        tested = np.unique(np.concatenate([test for _, test in folds]))
        folds = folds[::-3] if is_quick else folds  # with the latest period, which comes last
        n_attacks = int(data.is_attack[tested].sum())
        return cls(data, [*folds, whole], blends.candidates_for(data), seed, n_attacks)

    def after(self, start: Validated) -> "Validation":
        """Without novelty, if that has no part with all features."""
        is_kept = (self.candidates[:, -1] == 0) | (start.weights[-1] > 0)
        return replace(self, candidates=self.candidates[is_kept])

    def shows_noise(self, step: Validated) -> bool:
        """Even the better folds are near chance, and on rows enough to be sure of that."""
        error = np.sqrt((1 / np.bincount(self.data.is_attack)).sum() / 12)
        return np.sort(step.auc)[len(step.auc) // 2 :].mean() + 2 * error < _USELESS_AUC

    def validate(self, masks: np.ndarray, run: Run, ranks: bool = True) -> Validated:
        """The folds' mean importances stand for those on all rows. But no fold trains on the latest
        period, so with a time column, a step that `ranks` the features also fits all rows."""
        masks = np.broadcast_to(masks, (len(self.folds), self.data.n_features))
        fits_all = ranks and self.data.time is not None
        tasks = list(enumerate(map(np.flatnonzero, masks)))[: None if fits_all else -1]
        results = run.evaluate(Validation._measure, self, tasks[::-1])[::-1]  # the longest first
        importances = np.zeros((len(masks), len(blends.MEMBERS), self.data.n_features))
        for (fold, columns), result in zip(tasks, results, strict=True):
            owed = result["importances"]
            importances[fold][: len(owed), columns] = owed
        if not fits_all:
            importances[-1] = importances[:-1].mean(axis=0)
        tested = results[: len(masks) - 1]
        figures = np.array([result["figures"] for result in tested]).transpose(2, 0, 1)
        novel_benign = np.mean([result["novel_benign"] for result in tested])
        return Validated(masks, importances, self.candidates, figures, float(novel_benign))

    def _measure(self, task: tuple[int, np.ndarray]) -> dict[str, Any]:
        """One fold's part of a `Validated`, in the types that a checkpoint can hold."""
        (train, test), columns = self.folds[task[0]], task[1]
        training = SharedRows.of(balanced_sides(self.data.take(train, columns)))
        has_novelty = self.candidates[:, -1].any()
        n_members = len(blends.MEMBERS) - (not has_novelty)
        members = blends.QUICK_MEMBERS[:n_members]
        fits = [each.fit_with_importances(training, self.seed) for each in members]
        shares = np.array([owed / max(owed.sum(), 1e-30) for _, owed in fits]).round(7)
        if not len(test):
            return {"importances": shares.tolist()}

        tested, figures = self.data.take(test, columns), []
        chances = [model.probabilities(tested.matrix) for model, _ in fits]
        classes = tested.y[tested.is_attack]
        for scores in self.candidates[:, :n_members] @ blends.log_odds(chances):
            rates = alarm_rates(tested.is_attack, scores)
            quality = quality_of(rates, classes, tested.n_rows - len(classes))
            figures.append([quality, float(np.mean(rates <= 0.01)), float(1 - rates.mean())])
        is_novel = has_novelty & (chances[-1][~tested.is_attack, 1] > 0.5)
        return {"importances": shares.tolist(), "figures": figures, "novel_benign": is_novel.mean()}


@serial_blas
def choose_learner(data: Dataset, run: Run) -> Learner:
    """`--model auto` for features that another method chose."""
    validation = Validation.of(Sample.of(data, run.rng()).data, run.seed)
    quiet = replace(run, checkpoint=None)  # this is no subset, to be counted or saved
    return validation.validate(np.ones(data.n_features, bool), quiet, ranks=False).learner
