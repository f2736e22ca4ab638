"""The genetic search of "An Advanced Fitness Function Optimization Algorithm for Anomaly Intrusion
Detection Using Feature Selection", doi:10.3390/app13084958.
"""

import zlib

import numpy as np

from driftsieve.search.encodings import Encoding, breed
from driftsieve.search.strategy import Steps

_MOST_RETRIES = 3


def genetic(
    encoding: Encoding,
    rng: np.random.Generator,
    population_size: int,
    generations: int,
    crossover: float,
    mutation: float,
    elitism: float,
    patience: int,
) -> Steps:
    """Linear-rank selection, crossover and mutation; stops after `patience` generations in vain."""
    population = [encoding.random() for _ in range(population_size)]
    chances = np.arange(population_size - 1, -1, -1) / (population_size * (population_size - 1) / 2)
    n_elite = max(1, round(elitism * population_size))
    best, n_stale, seen = -np.inf, 0, set()

    def fresh(genes: np.ndarray) -> np.ndarray:
        """A child equal to an earlier subset would waste its place, so it mutates again."""
        for _ in range(_MOST_RETRIES):
            if _key(encoding.mask(genes)) not in seen:
                break
            genes = encoding.mutate(genes)
        seen.add(_key(encoding.mask(genes)))
        return genes

    population = list(map(fresh, population))
    for _ in range(generations + 1):
        merits = yield np.array([encoding.mask(genes) for genes in population])
        best, n_stale = (merits.max(), 0) if merits.max() > best else (best, n_stale + 1)
        if n_stale >= patience:
            break
        ranked = [population[at] for at in np.argsort(-merits, kind="stable")]
        children = breed(encoding, ranked, chances, crossover, mutation, rng)
        population = ranked[:n_elite] + list(map(fresh, children[: population_size - n_elite]))
    return None


def _key(mask: np.ndarray) -> int:
    """Small however wide the table. A collision only costs a mutation."""
    return zlib.crc32(np.packbits(mask).data)
