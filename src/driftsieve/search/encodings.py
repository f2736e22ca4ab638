"""How the genetic searches spell a subset as genes, and breed from those."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from driftsieve.search.space import Space

N_TENTHS = 5  # the most tenths of a class that thinning may remove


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
        return np.flatnonzero(~self.space.required & self.space.affordable)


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


def breed(
    encoding: Encoding,
    population: list[np.ndarray],
    probabilities: np.ndarray | None,
    crossover: float,
    mutation: float,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Two children for every two members, from parents drawn by `probabilities`."""
    size, children = len(population), []
    for first, second in rng.choice(size, (size // 2, 2), p=probabilities):
        pair = population[first], population[second]
        for genes in encoding.cross(*pair) if rng.random() < crossover else pair:
            children.append(encoding.mutate(genes) if rng.random() < mutation else genes)
    return children
