from datetime import date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.errors import InputError
from driftsieve.io.times import looks_like_times, parse_times

DAY, MOMENT = datetime(2024, 1, 31), datetime(2024, 1, 31, 13, 5)
EPOCH = 1_706_706_300
SPELLINGS = {
    DAY: [
        date(2024, 1, 31),
        20240131,
        "20240131",
        "2024/1/31",
        "31.01.2024",
        "1/31/24",
        "31-Jan-24",
    ],
    datetime(2024, 1, 1): [2024, "2024", "2024-01", 202401, "01/2024", "January 2024", "1/1/2024"],
    MOMENT: [
        MOMENT.replace(hour=15, tzinfo=timezone(timedelta(hours=2))),
        *(EPOCH * unit for unit in (1, 1.0, 10**3, 10**6, 10**9)),
        str(EPOCH),
        "2024-01-31 13:05",
        " 2024-01-31T13:05:00.000Z",
        "2024-01-31T15:05:00+0200",
        "2024-01-31 07:35:00 -05:30",
        "2024-01-31 13:05:00 UTC",
        "20240131T130500Z",
        "01/31/2024 1:05 PM",
        "Jan 31st, 2024 13:05",
        "Wed, 31 Jan 2024 13:05:00 GMT",
        "Wed Jan 31 13:05:00 2024",
        "31/Jan/2024:14:05:00 +0100",
    ],
}


@pytest.mark.parametrize(("value", "time"), [(v, t) for t in SPELLINGS for v in SPELLINGS[t]])
def test_spellings(value, time):
    times = parse_times(pl.Series("seen", [value, None]))
    assert (times.name, times.dtype, times.to_list()) == ("seen", pl.Datetime("us"), [time, None])


def test_spellings_can_be_mixed():
    assert parse_times(pl.Series(["2024-01-31", "31 Jan 2024 1:05pm"])).to_list() == [DAY, MOMENT]


def test_day_and_month_are_never_guessed():
    doubtful = pl.Series("seen", ["01/02/2024"])
    with pytest.raises(InputError, match=r"'01/02/2024'.*--date-order dmy\|mdy"):
        parse_times(doubtful)
    assert parse_times(doubtful, date_order="dmy")[0] == datetime(2024, 2, 1)
    assert parse_times(doubtful, date_order="mdy")[0] == datetime(2024, 1, 2)
    assert parse_times(pl.Series(["01/02/2024", "01/13/2024"]))[0] == datetime(2024, 1, 2)


@pytest.mark.parametrize("value", ["soon", "2024-02-30", "2024-01-31 25:00", "13/01/2024"])
def test_what_is_no_time_is_named(value):
    with pytest.raises(InputError, match=value):
        parse_times(pl.Series(["01/31/2024", value]))


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, unique=True))
def test_plain_numbers_keep_their_order(numbers):
    times = parse_times(pl.Series(sorted(numbers)))
    assert times.is_sorted()
    assert times.n_unique() == len(numbers)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([EPOCH, EPOCH + 5], True),
        (["01/02/2024 10:00"], True),
        ([20240131], True),
        ([0, EPOCH], False),
        ([2000, 2048], False),
        (["1.2.10"], False),
        (["10.10.10.10"], False),
        (["tcp"], False),
        ([None], False),
    ],
)
def test_looks_like_times(values, expected):
    assert looks_like_times(pl.Series(values)) is expected


def test_round_serial_days_are_dates_only_under_a_name_that_says_so():
    serials = [45322.0, 45322.75]
    days = parse_times(pl.Series("first_seen", serials)).dt.to_string("%F %H")
    assert days.to_list() == ["2024-01-31 00", "2024-01-31 18"]
    assert parse_times(pl.Series("time", serials)).dt.epoch("ms").to_list() == [45322000, 45322750]


@pytest.mark.parametrize("name", ["ts", "@timestamp", "Time Stamp"])
@pytest.mark.parametrize("cells", [[45322, 45323], [45322.0, 45323.0], ["45322", "45323"]])
def test_whole_serial_days_are_dates_as_time_stamps(name, cells):
    days = parse_times(pl.Series(name, cells)).dt.to_string("%F")
    assert days.to_list() == ["2024-01-31", "2024-02-01"]


@pytest.mark.parametrize("places", [5, 10, 15])
def test_serial_days_under_any_name_are_known_by_their_fractions(places):
    seconds = pl.Series("ts", range(EPOCH, EPOCH + 20 * 37, 37))
    read = parse_times((seconds / 86_400 + 25_569).round(places))
    assert (read.dt.epoch("s") - seconds).abs().max() <= (places == 5)


@pytest.mark.parametrize("places", [0, 3, 6, 9])
def test_seconds_since_the_start_of_a_capture_are_no_serial_days(places):
    seconds = (pl.Series("ts" if places else "time", range(20)) * 7.123456789 + 45_322).round(
        places
    )
    assert parse_times(seconds).dt.year().unique().to_list() == [1970]


def test_one_number_of_another_size_does_not_change_the_unit_of_the_rest():
    seconds, milliseconds = [EPOCH, EPOCH * 1000, EPOCH], [EPOCH * 1000, 5000, EPOCH * 1000]
    assert parse_times(pl.Series(seconds), strict=False).to_list() == [MOMENT] * 3
    assert parse_times(pl.Series(milliseconds), strict=False)[1].second == 5
