"""What every fitted model offers."""

from typing import Any, ClassVar

import numpy as np

from driftsieve.data.matrix import Matrix


class Model:
    """A frozen dataclass of arrays, numbers, text and other models, so that a file can hold it.

    A subclass that names its `kind` can be loaded; one without lives only in memory.
    """

    kinds: ClassVar[dict[str, type["Model"]]] = {}
    kind: ClassVar[str | None] = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls.kind = kind
        if kind:
            Model.kinds[kind] = cls

    def probabilities(self, matrix: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        """Float64 [rows, classes]. A row's values never depend on the other rows."""
        raise NotImplementedError

    def assess(
        self, matrix: Matrix, benign: int, threshold: float, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's attack score, and the likeliest attack of each row above `threshold`."""
        probabilities = self.probabilities(matrix, n_jobs)
        scores = attack_score(probabilities, benign)
        return scores, likeliest_attack(
            np.delete(probabilities[scores > threshold], benign, 1), benign
        )

    def scores(self, matrix: Matrix, benign: int, n_jobs: int | None = 1) -> np.ndarray:
        return self.assess(matrix, benign, np.inf, n_jobs)[0]

    def check(self, n_categories: np.ndarray, n_classes: int) -> None:
        """Raise ValueError unless the arrays suit such input. Kernels do not check indices."""
        raise NotImplementedError


def expect(condition: Any, what: str) -> None:
    if not np.all(condition):
        raise ValueError(f"inconsistent {what}")


def expect_array(array: np.ndarray, dtype: type, shape: tuple[int | None, ...], what: str) -> None:
    """Check type and shape (None is any length), and that no value is NaN or infinite."""
    expect(array.dtype == dtype and array.ndim == len(shape) and array.flags.c_contiguous, what)
    expect([want in (None, have) for have, want in zip(array.shape, shape, strict=True)], what)
    expect(np.isfinite(array), what)


def expect_rows(values: np.ndarray, n_categories: np.ndarray, what: str) -> None:
    """Check encoded rows, [features, rows]. Kernels use a category as an index, unchecked."""
    values = np.nan_to_num(values, posinf=np.inf, neginf=np.inf)
    expect_array(values, np.float32, (len(n_categories), None), what)
    codes = values[n_categories > 0]
    expect((codes >= 0) & (codes < n_categories[n_categories > 0, None]), what)


def softmax(margins: np.ndarray) -> np.ndarray:
    """Probabilities from [rows, classes] log-odds; a single column is class 1 against class 0."""
    odds = np.zeros((max(2, margins.shape[1]), len(margins)))  # numpy is slow along a short axis
    odds[-margins.shape[1] :] = margins.T
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= sum(odds)  # numpy's own sum adds in another order when there is one row
    return np.ascontiguousarray(odds.T)


def likeliest_attack(chances: np.ndarray, benign: int) -> np.ndarray:
    """A class for each row of `chances`, which has no column for the benign class."""
    likeliest = chances.argmax(axis=1)
    return likeliest + (likeliest >= benign)


def attack_score(probabilities: np.ndarray, benign: int) -> np.ndarray:
    """The probability of any attack. Adding them up is more precise near 0 than 1 - benign."""
    scores = np.zeros(len(probabilities))
    for label in range(probabilities.shape[1]):
        if label != benign:
            scores += probabilities[:, label]
    return np.minimum(scores, 1.0)
