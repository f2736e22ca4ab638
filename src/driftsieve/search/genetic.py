"""The genetic search of "An Advanced Fitness Function Optimization Algorithm for Anomaly Intrusion
Detection Using Feature Selection", doi:10.3390/app13084958.
"""

import zlib
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from driftsieve.search.space import Space
from driftsieve.search.strategy import Steps

_MOST_RETRIES = 3


class Encoding(Protocol):
    def random(self) -> np.ndarray: ...
    def cross(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def mutate(self, genes: np.ndarray) -> np.ndarray: ...
    def mask(self, genes: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Bits:
    """One bit per feature, with uniform crossover."""

    space: Space
    rng: np.random.Generator

    def random(self) -> np.ndarray:
        return self.space.repair(self.rng.random(self.space.n_features) < 0.5, self.rng)

    def cross(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        swap = self.rng.random(len(first)) < 0.5
        one, other = np.where(swap, second, first), np.where(swap, first, second)
        return self.space.repair(one, self.rng), self.space.repair(other, self.rng)

    def mutate(self, genes: np.ndarray) -> np.ndarray:
        genes = genes.copy()
        genes[self.rng.integers(len(genes))] ^= True
        return self.space.repair(genes, self.rng)

    def mask(self, genes: np.ndarray) -> np.ndarray:
        return genes


@dataclass(frozen=True)
class Indices:
    """The paper's "permutation": so many distinct features, with position-based crossover."""

    space: Space
    rng: np.random.Generator

    def random(self) -> np.ndarray:
        size = self.space.max_size - self.space.required.sum()
        return self.rng.permutation(self._optional())[:size]

    def cross(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_kept = self.rng.random(len(first)) < 0.5

        def child(keeper: np.ndarray, filler: np.ndarray) -> np.ndarray:
            genes, kept = keeper.copy(), set(keeper[is_kept].tolist())
            unused = [gene for gene in filler.tolist() if gene not in kept]
            genes[~is_kept] = unused[: len(genes) - len(kept)]
            return genes

        return child(first, second), child(second, first)

    def mutate(self, genes: np.ndarray) -> np.ndarray:
        unused = np.setdiff1d(self._optional(), genes, assume_unique=True)
        genes = genes.copy()
        if len(unused) and len(genes):
            genes[self.rng.integers(len(genes))] = self.rng.choice(unused)
        return genes

    def mask(self, genes: np.ndarray) -> np.ndarray:
        return self.space.fill(genes)

    def _optional(self) -> np.ndarray:
        return np.flatnonzero(~self.space.required & (self.space.costs <= self.space.max_cost))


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
        ranked, children = [population[at] for at in np.argsort(-merits, kind="stable")], []
        for first, second in rng.choice(population_size, (population_size // 2, 2), p=chances):
            pair = ranked[first], ranked[second]
            for genes in encoding.cross(*pair) if rng.random() < crossover else pair:
                children.append(encoding.mutate(genes) if rng.random() < mutation else genes)
        population = ranked[:n_elite] + list(map(fresh, children[: population_size - n_elite]))
    return None


def _key(mask: np.ndarray) -> int:
    """Small however wide the table. A collision only costs a mutation."""
    return zlib.crc32(np.packbits(mask).data)
