"""The genetic search of DO-IDS, doi:10.1155/2019/7130868."""

from dataclasses import dataclass

import numpy as np

from driftsieve.search.encodings import Encoding, breed
from driftsieve.search.strategy import Steps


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
            chances = _chances(merits)
            children = breed(encoding, population, chances, self.crossover, self.mutation, rng)
            population = [population[merits.argmax()], *children][:size]
        return None


def _chances(merits: np.ndarray) -> np.ndarray | None:
    """By lead over the worst, for an F1 of 0.98 would hardly beat one of 0.97. None is even."""
    leads = merits.clip(0) - merits.clip(0).min()
    return leads / leads.sum() if leads.any() else None
