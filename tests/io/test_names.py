import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftsieve.errors import InputError
from driftsieve.io.names import (
    distinct_names,
    expand_columns,
    find_column,
    match_names,
    require_column,
)

COLUMNS = ["Flow Duration", "rate", "Rate", "api:a[1]", "api:b", "a*b"]


@pytest.mark.parametrize(
    ("name", "found"),
    [("Rate", "Rate"), (" flowduration", "Flow Duration"), ("RATE", None), ("other", None)],
)
def test_find_column(name, found):
    assert find_column(name, COLUMNS) == found


def test_a_column_does_not_stand_in_for_its_namesake():
    assert match_names(["api:Open", "api:open"], ["api:open"]) == {"api:open": "api:open"}


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'Flow Duration'"):
        require_column("Flow Duratoin", COLUMNS)


@pytest.mark.parametrize(
    ("patterns", "columns"),
    [
        (["api:*", "api:b"], ["api:a[1]", "api:b"]),
        (["*[1]"], ["api:a[1]"]),
        (["a*b"], ["a*b"]),
        (["flow*", "rate"], ["Flow Duration", "rate"]),
    ],
)
def test_expand_columns(patterns, columns):
    assert expand_columns(patterns, COLUMNS) == columns


@pytest.mark.parametrize("pattern", ["reg:*", "rat*ate", "nothing"])
def test_a_pattern_must_match(pattern):
    with pytest.raises(InputError, match="no column"):
        expand_columns([pattern], COLUMNS)


@given(st.lists(st.sampled_from(["a", " a", "a.1", "a.2", "", "column_1"])))
def test_names_come_out_distinct(header):
    assert len(set(distinct_names(header))) == len(header)
