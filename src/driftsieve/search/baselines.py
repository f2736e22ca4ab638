"""The baseline searches: WEKA's BestFirst and GreedyStepwise, and those that keep a population.

A population's proposal outside the space is repaired before it is scored, and its choice is left to
the loop, which keeps the best subset ever seen.
"""

from collections.abc import Callable

import numpy as np

from driftsieve.search.loop import Steps
from driftsieve.search.space import Space

_MARGIN = 1e-5  # by which best-first's best subset has to be beaten


def best_first(space: Space, patience: int = 5) -> Steps:
    """Expand the best open subset, until `patience` expansions in a row bring no new best.

    At most `patience` subsets stay open. A new one queues behind those of equal merit.
    """
    choice, best = space.required, -np.inf
    if choice.any():
        (best,) = yield choice[None]
    queue, n_stale = [(best, choice)], 0
    while queue and n_stale < patience:
        masks = _additions(space, queue.pop(0)[1])
        merits = (yield masks) if len(masks) else np.empty(0)
        n_stale += 1
        newcomers = list(zip(merits.tolist(), masks, strict=True))
        for merit, mask in newcomers:
            if merit > best + _MARGIN:
                choice, best, n_stale = mask, merit, 0
        queue = sorted(queue + newcomers, key=lambda entry: -entry[0])[:patience]
    return choice


def greedy(space: Space) -> Steps:
    """Add the best feature, the earliest of equals, while merit rises."""
    choice, best = space.required, -np.inf
    if choice.any():
        (best,) = yield choice[None]
    while len(masks := _additions(space, choice)):
        merits = yield masks
        if merits.max() <= best:
            break
        choice, best = masks[merits.argmax()], merits.max()
    return choice


def _additions(space: Space, mask: np.ndarray) -> np.ndarray:
    """The allowed subsets with one more feature, in the order of that feature."""
    return mask | np.eye(len(mask), dtype=bool)[space.additions(mask)]


def genetic_search(
    space: Space,
    rng: np.random.Generator,
    population_size: int = 20,
    generations: int = 20,
    crossover: float = 0.6,
    mutation: float = 0.033,
) -> Steps:
    """After WEKA's GeneticSearch: roulette on scaled merits; two copies of the best survive."""
    n_features = space.n_features
    members = np.zeros((population_size, n_features), bool)
    for member in members:
        member[rng.integers(n_features, size=rng.integers(n_features) + 1)] = True

    def breed(members: np.ndarray, merits: np.ndarray) -> list[np.ndarray]:
        if merits.min() == merits.max():
            return []
        best = members[np.lexsort((members.sum(axis=1), -merits))[0]]
        children, chances = [best, best], _roulette(merits)
        while len(children) < population_size:
            first, second = rng.choice(population_size, 2, p=chances)
            pair = members[[first, second]]
            if first == second:
                pair[0, rng.integers(n_features)] ^= True
            else:
                pair = _offspring(pair, crossover, mutation, rng)
            children.extend(pair)
        return children

    return _evolve(members, breed, generations, space, rng)


def evolutionary(
    space: Space,
    rng: np.random.Generator,
    population_size: int = 20,
    generations: int = 20,
    crossover: float = 0.6,
    mutation: float = 0.1,
) -> Steps:
    """After WEKA's EvolutionarySearch: binary tournaments; only the best member survives.

    The population, generations and mutation are those of the baseline in FeSA's paper.
    """

    def breed(members: np.ndarray, merits: np.ndarray) -> list[np.ndarray]:
        one, other = rng.integers(population_size, size=(2, population_size // 2, 2))
        children = [members[merits.argmax()]]
        for parents in np.where(merits[one] >= merits[other], one, other):
            children.extend(_offspring(members[parents], crossover, mutation, rng))
        return children

    members = rng.random((population_size, space.n_features)) < 0.5
    return _evolve(members, breed, generations, space, rng)


def harmony(
    space: Space,
    rng: np.random.Generator,
    population_size: int = 8,
    generations: int = 50,
    mutation: float = 0.1,
) -> Steps:
    """Harmony search: each bit is copied from a random member, or with probability `mutation` is
    random.

    A generation makes as many subsets as the memory holds, so that they are scored together. Each
    replaces the worst member if it beats it.
    """
    shape = (population_size, space.n_features)
    memory = _repaired(rng.random(shape) < 0.5, space, rng)
    remembered = (yield memory).copy()
    for _ in range(generations):
        recalled = np.take_along_axis(memory, rng.integers(population_size, size=shape), axis=0)
        draws = rng.random(shape)
        masks = _repaired(np.where(draws < mutation, draws < mutation / 2, recalled), space, rng)
        merits = yield masks
        for mask, merit in zip(masks, merits, strict=True):
            if merit > remembered[worst := remembered.argmin()]:
                memory[worst], remembered[worst] = mask, merit
    return None


def _evolve(
    members: np.ndarray,
    breed: Callable[[np.ndarray, np.ndarray], list[np.ndarray]],
    generations: int,
    space: Space,
    rng: np.random.Generator,
) -> Steps:
    """Replace the population by its children, generation after generation, until `breed` gives
    none.
    """
    for _ in range(generations + 1):
        members = _repaired(members, space, rng)
        if not (children := breed(members, (yield members))):
            break
        members = np.array(children[: len(members)])
    return None


def _repaired(masks: np.ndarray, space: Space, rng: np.random.Generator) -> np.ndarray:
    for member in np.flatnonzero(~space.allows(masks)):
        masks[member] = space.repair(masks[member], rng)
    return masks


def _offspring(
    pair: np.ndarray, crossover: float, mutation: float, rng: np.random.Generator
) -> np.ndarray:
    """One-point crossover, then a chance for each bit to flip."""
    if rng.random() < crossover:
        cut = rng.integers(1, max(2, pair.shape[1]))
        pair = np.hstack([pair[:, :cut], pair[::-1, cut:]])
    return pair ^ (rng.random(pair.shape) < mutation)


def _roulette(merits: np.ndarray) -> np.ndarray:
    """Selection probabilities, linear in merit. The best gets twice the mean, or less if the worst
    would otherwise go below 0.
    """
    is_scored = np.isfinite(merits)
    departures = merits[is_scored] - merits[is_scored].mean()
    weights = np.zeros(len(merits))
    weights[is_scored] = 1 + departures / max(np.abs(departures).max(), 1e-12)
    return weights / weights.sum()
