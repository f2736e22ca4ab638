import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.search.baselines import best_first, evolutionary, genetic_search, greedy, harmony
from driftsieve.search.loop import GeneratorStrategy, run_search
from driftsieve.search.space import Space

SEARCHES = [best_first, greedy, genetic_search, evolutionary, harmony]


def free(n_features):
    return Space(n_features, np.zeros(n_features, bool), np.ones(n_features))


def best(search, space, merit, seed=0):
    arguments = () if search in (best_first, greedy) else (np.random.default_rng(seed),)
    return np.flatnonzero(
        run_search(GeneratorStrategy(search(space, *arguments)), merit).best
    ).tolist()


@pytest.mark.parametrize("search", SEARCHES)
def test_climbs_to_the_top_of_an_additive_merit(search):
    worth = np.array([1, -1, -1, 2, -1, 3, -2, -1])
    assert best(search, free(8), lambda masks: masks @ worth - 20.0) == [0, 3, 5]


@given(st.sampled_from(SEARCHES), st.integers(0, 10_000), st.integers(1, 12), st.booleans())
def test_every_proposal_is_allowed_even_when_some_fail(search, seed, n_features, requires):
    rng = np.random.default_rng(seed)
    required = (np.arange(n_features) == 0) & requires
    costs, worth = np.r_[1, rng.integers(1, 5, n_features - 1)], rng.normal(size=n_features)
    space = Space(rng.integers(1, n_features + 1), required, costs, max_cost=5)

    def merit(masks):
        assert space.allows(masks).all()
        return np.where(masks[:, 1:2].any(axis=1), -np.inf, masks @ worth)

    assert 1 not in best(search, space, merit, seed)


def test_best_first_crosses_a_dip_that_stops_greedy():
    def merit(masks):
        return masks[:, 0] + 2.0 * masks[:, 1] * masks[:, 2] - 0.1 * masks.sum(axis=1)

    assert best(greedy, free(4), merit) == [0]
    assert best(best_first, free(4), merit) == [0, 1, 2]


def test_best_first_ignores_a_gain_within_its_margin():
    assert best(best_first, free(3), lambda masks: masks @ [1, 1e-6, 1e-4]) == [0, 2]


@pytest.mark.parametrize(("search", "chance"), [(evolutionary, 0.1), (genetic_search, 0.033)])
def test_bits_flip_as_often_as_in_the_baselines_of_fesa(search, chance):
    steps = search(free(20_000), np.random.default_rng(0), crossover=0)
    parents = next(steps).copy()
    children = steps.send(np.arange(len(parents), dtype=float))
    flipped = (children[:, None] != parents).mean(axis=2).min(axis=1)
    assert np.median(flipped) == pytest.approx(chance, rel=0.1)
