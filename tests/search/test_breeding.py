"""FeSA's and the genetic search's proposals, on a merit whose best subset is known."""

import numpy as np
import pytest

from driftsieve.methods.fesa import fesa
from driftsieve.methods.genetic import genetic
from driftsieve.search.encodings import Bits, Indices
from driftsieve.search.loop import GeneratorStrategy, run_search
from driftsieve.search.space import Space

WORTH = np.linspace(-1, 1, 30)
FREE = np.zeros(30, bool), np.ones(30)  # none is required, and each costs 1


@pytest.mark.parametrize("encoding", [Bits, Indices])
def test_the_genetic_search_finds_the_best_subset(encoding):
    rng = np.random.default_rng(0)
    steps = genetic(encoding(Space(4, *FREE), rng), rng, 100, 100, 0.8, 0.2, 0.05, 15)
    result = run_search(GeneratorStrategy(steps), lambda masks: masks @ WORTH)
    assert np.flatnonzero(result.best).tolist() == [26, 27, 28, 29]


def test_fesa_breeds_whole_subsets_around_the_pins_from_parents_above_both_means():
    space = Space(6, np.arange(300) < 2, np.ones(300))
    steps = fesa(space, np.arange(200), np.random.default_rng(0), 32, 64, 1, 0.5)
    first, merits = next(steps), np.zeros((32, 2))
    merits[:2], merits[2:9, 0], merits[9:16, 1] = 1, 1, 1
    children = steps.send(merits)
    assert (len(first), len(children)) == (32, 64)
    for batch in (first, children):
        assert (batch.sum(axis=1) == 6).all() and batch[:, :2].all() and not batch[:, 200:].any()
    assert not children[:, ~first[:2].any(axis=0)].any()
    with pytest.raises(StopIteration) as finished:
        steps.send(np.eye(64)[:, [7, 7]])
    assert (finished.value.value == children[7]).all()
