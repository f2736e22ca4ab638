"""The search of "FeSA: Feature Selection Architecture for Ransomware Detection Under Concept
Drift", doi:10.1016/j.cose.2022.102659.
"""

import numpy as np

from driftsieve.search.space import Space
from driftsieve.search.strategy import Steps


def fesa(
    space: Space,
    pool: np.ndarray,
    rng: np.random.Generator,
    population_size: int,
    n_children: int,
    generations: int,
    crossover: float,
) -> Steps:
    """Breed subsets of `pool` around the pinned features, `space.required`.

    Merits are [subsets, (detection rate, accuracy)]. The choice is the best child by their mean.
    """
    pool = pool[~space.required[pool]]
    n_genes = min(len(pool), space.max_size - int(space.required.sum()))
    members = np.array([rng.choice(pool, n_genes, replace=False) for _ in range(population_size)])
    merits = yield np.array([space.fill(genes) for genes in members])
    choice, best = None, -np.inf
    for _ in range(generations):
        parents = members[_fit_to_breed(merits)]
        members = np.array([_child(parents, pool, crossover, rng) for _ in range(n_children)])
        masks = np.array([space.fill(genes) for genes in members])
        merits = yield masks
        fitness = merits.mean(axis=1)
        if fitness.max() > best:
            choice, best = masks[fitness.argmax()], fitness.max()
    return choice


def _fit_to_breed(merits: np.ndarray) -> np.ndarray:
    """Those above the mean on both measures, or else the best two."""
    scored = merits[np.isfinite(merits).all(axis=1)]
    above = np.flatnonzero((merits > scored.sum(axis=0) / max(1, len(scored))).all(axis=1))
    return above if len(above) >= 2 else np.argsort(-merits.mean(axis=1), kind="stable")[:2]


def _child(
    parents: np.ndarray, pool: np.ndarray, crossover: float, rng: np.random.Generator
) -> np.ndarray:
    pair = parents[rng.choice(len(parents), 2, replace=False)]
    genes = np.where(rng.random(pair.shape[1]) < crossover, pair[1], pair[0])
    is_repeat = np.ones(len(genes), bool)
    is_repeat[np.unique(genes, return_index=True)[1]] = False
    genes[is_repeat] = rng.choice(np.setdiff1d(pool, genes), is_repeat.sum(), replace=False)
    return genes
