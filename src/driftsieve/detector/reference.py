from dataclasses import dataclass

import numpy as np

from driftsieve.data.matrix import Matrix


@dataclass(frozen=True)
class Reference:
    @classmethod
    def of(cls, matrix: Matrix, verdicts: "object", is_held_out: np.ndarray) -> "Reference":
        return cls()

    def check(self, n_categories: np.ndarray) -> None:
        pass
