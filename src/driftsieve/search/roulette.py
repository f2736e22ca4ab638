"""The genetic search of DO-IDS, doi:10.1155/2019/7130868."""

from dataclasses import dataclass

import numpy as np

from driftsieve.search.genetic import Encoding
from driftsieve.search.strategy import Steps

N_TENTHS = 5  # the most tenths of a class that thinning may remove


@dataclass(frozen=True)
class Tenths:
    """A gene per class: how many tenths of its rows are removed.

    A mask has `n_features` set bits, then `N_TENTHS` bits per class, set for each removed tenth.
    """

    n_features: int
    n_classes: int
    rng: np.random.Generator

    def random(self) -> np.ndarray:
        return self.rng.integers(N_TENTHS + 1, size=self.n_classes)

    def cross(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        swap = np.arange(self.n_classes) == self.rng.integers(self.n_classes)
        return np.where(swap, second, first), np.where(swap, first, second)

    def mutate(self, genes: np.ndarray) -> np.ndarray:
        genes = genes.copy()
        genes[self.rng.integers(self.n_classes)] += self.rng.choice([-1, 1])
        return genes.clip(0, N_TENTHS)

    def mask(self, genes: np.ndarray) -> np.ndarray:
        removed = np.arange(N_TENTHS) < genes[:, None]
        return np.r_[np.ones(self.n_features, bool), removed.ravel()]


@dataclass(frozen=True)
class Roulette:
    population_size: int
    generations: int
    crossover: float
    mutation: float
    patience: int

    def steps(self, encoding: Encoding, first: np.ndarray, rng: np.random.Generator) -> Steps:
        """`first` joins the random members, so that the result is no worse. The best survives."""
        size = self.population_size
        population = [first, *(encoding.random() for _ in range(size - 1))]
        n_stale = -1
        for _ in range(self.generations + 1):
            merits = yield np.array([encoding.mask(genes) for genes in population])
            n_stale = 0 if merits.argmax() else n_stale + 1  # the best so far stands first
            if n_stale >= self.patience:
                break
            children = [population[merits.argmax()]]
            for one, other in rng.choice(size, (size // 2, 2), p=_chances(merits)):
                pair = population[one], population[other]
                for genes in encoding.cross(*pair) if rng.random() < self.crossover else pair:
                    is_mutant = rng.random() < self.mutation
                    children.append(encoding.mutate(genes) if is_mutant else genes)
            population = children[:size]
        return None


def _chances(merits: np.ndarray) -> np.ndarray | None:
    """By lead over the worst, for an F1 of 0.98 would hardly beat one of 0.97. None is even."""
    leads = merits.clip(0) - merits.clip(0).min()
    return leads / leads.sum() if leads.any() else None
