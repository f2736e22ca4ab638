from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.analysis.periods import Periods
from driftsieve.errors import InputError


def named(batches, unit=None):
    periods = Periods(unit)
    starts = [periods.place(pl.Series(batch, dtype=pl.Datetime("us"))) for batch in batches]
    periods.settle()
    return periods.unit, periods.name(pl.concat(starts)).to_list()


def evenly(n_rows, days):
    start = datetime(2021, 3, 2, 1)
    return [start + timedelta(days=days * row / n_rows) for row in range(n_rows)]


@pytest.mark.parametrize(
    ("times", "unit", "first"),
    [
        (evenly(3000, 0.5), "hour", "2021-03-02 01:00"),
        (evenly(3000, 20), "day", "2021-03-02"),
        (evenly(3000, 700), "month", "2021-03"),
        (evenly(3000, 2000), "quarter", "2021-Q1"),
        (evenly(100, 700), "year", "2021"),
        ([datetime(2021, 3, 1), datetime(2021, 4, 1)] * 100, "month", "2021-03"),
    ],
)
def test_the_unit_suits_the_span_and_the_rows(times, unit, first):
    found, names = named([times])
    assert (found, names[0]) == (unit, first)


def test_weeks_follow_iso_and_undated_rows_are_in_no_period():
    times = [datetime(2021, 1, 3), None, datetime(2021, 1, 4)]
    assert named([times], "week") == ("week", ["2020-W53", None, "2021-W01"])


def test_too_many_periods_are_refused():
    with pytest.raises(InputError, match="longer --period"):
        named([evenly(3000, 700)], "hour")


@given(
    st.lists(st.none() | st.datetimes(datetime(2000, 1, 1), datetime(2009, 1, 1)), max_size=80),
    st.integers(1, 30),
)
def test_batches_give_the_periods_of_the_whole(times, size):
    times = [time for time in [*times, None] for _ in range(60)]
    batches = [times[start : start + 60 * size] for start in range(0, len(times), 60 * size)]
    assert named(batches) == named([times])
