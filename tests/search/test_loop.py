import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.search import loop
from driftsieve.search.loop import GeneratorStrategy, TimeBudget

MASKS = np.unpackbits(np.arange(1, 256, dtype=np.uint8)[:, None], axis=1).astype(bool)


def merit(masks):
    return masks @ np.array([3.0, -1, 0, 2, 0, -2, 1, 0])


def batches(size, told):
    for start in range(0, len(MASKS), size):
        told.extend((yield MASKS[start : start + size]))


@pytest.fixture
def time(monkeypatch):
    class Time:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(loop, "time", time := Time())
    return time


@given(st.integers(1, 300), st.integers(1, 9), st.integers(1, 5))
def test_chunks_change_nothing(size, width, every):
    told = []
    result = loop.run_search(
        GeneratorStrategy(batches(size, told)),
        merit,
        width=width,
        is_new=lambda masks: np.arange(len(masks)) % every == 1,
    )
    assert told == merit(MASKS).tolist()
    assert np.flatnonzero(result.best).tolist() == [0, 3, 6]  # the smallest of eight that tie
    assert (result.merit, result.proposals, result.cut_short) == (6, 255, False)


def test_a_limit_on_proposals_is_exact():
    result = loop.run_search(GeneratorStrategy(batches(20, [])), merit, max_proposals=37, width=4)
    assert (result.proposals, result.cut_short) == (37, False)


@pytest.mark.parametrize("seconds_each", [0.02, 0.3, 7])
@pytest.mark.parametrize("n_known", [0, 100])
def test_the_budget_is_passed_by_one_subset_at_most(time, seconds_each, n_known):
    """Known subsets, as after a resume, cost nothing and must not make the rest look cheap."""

    def is_new(masks):
        return np.packbits(masks, axis=1)[:, 0] > n_known

    def slow(masks):
        time.now += seconds_each * is_new(masks).sum()
        return merit(masks)

    result = loop.run_search(
        GeneratorStrategy(batches(90, [])), slow, TimeBudget.within(2), is_new=is_new
    )
    assert result.cut_short and result.proposals > n_known
    assert 2 <= time.now <= 2 + seconds_each + 1e-9


def test_a_costlier_batch_does_not_overrun_the_budget(time):
    told = []

    def slow(masks):
        time.now += (0.2 if told else 0.01) * len(masks)
        return merit(masks)

    loop.run_search(GeneratorStrategy(batches(50, told)), slow, TimeBudget.within(2))
    assert 2 <= time.now <= 2.2 + 1e-9


def test_slow_subsets_still_fill_the_threads(time):
    sizes = []

    def slow(masks):
        time.now += 30
        sizes.append(len(masks))
        return merit(masks)

    loop.run_search(GeneratorStrategy(batches(255, [])), slow, width=51)
    assert sizes == [51] * 5


def test_a_part_of_the_time_ends_with_the_whole(time):
    whole = TimeBudget.within(10)
    part = whole.part(0.4)
    assert part.remaining == 4 and not part.ran_out
    whole.interrupted = True
    assert part.remaining == 0 and part.ran_out


def test_the_first_ctrl_c_stops_the_clock_and_the_second_interrupts():
    clock, before = TimeBudget(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with clock.stopping_on_ctrl_c():
            signal.raise_signal(signal.SIGINT)
            assert clock.remaining == 0
            with pytest.raises(KeyboardInterrupt), clock.part(1).stopping_on_ctrl_c():
                signal.raise_signal(signal.SIGINT)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
