"""One-way records and their replies."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import driftsieve as ds
from driftsieve.extract.flows import Flows
from driftsieve.extract.step import stacked

START = 1_709_546_400.25
CLIENT, SERVER = ("10.0.0.1", 5000), ("10.0.0.2", 123)


def records(*rows):
    """From (seconds, sender, receiver, packets)."""
    cells = [(START + at, 0.5, *a, *b, "UDP", n, 50 * n) for at, a, b, n in rows]
    names = ["ts", "td", "sa", "sp", "da", "dp", "pr", "ipkt", "ibyt"]
    return pl.DataFrame(cells, schema=names, orient="row")


def paired(*rows):
    flows = ds.extract_flows(records(*rows))
    return flows.select("source", "packets_sent", "packets_received").rows()


def test_the_side_that_starts_first_is_the_source():
    assert paired((1, CLIENT, SERVER, 1), (0, SERVER, CLIENT, 2)) == [("10.0.0.2", 2, 1)]


def test_of_two_that_start_together_the_higher_port_is_the_source():
    assert paired((0, SERVER, CLIENT, 2), (0, CLIENT, SERVER, 1)) == [("10.0.0.1", 1, 2)]


def test_a_reply_goes_to_the_nearest_of_repeated_requests():
    asks = [(at, CLIENT, SERVER, n) for n, at in enumerate((0, 16, 32), 1)]
    replies = [(32.1, SERVER, CLIENT, 30), (0.1, SERVER, CLIENT, 10)]
    assert [row[1:] for row in paired(*asks, *replies)] == [(1, 10), (2, 0), (3, 30)]


def test_records_far_apart_are_two_flows():
    flows = paired((0, CLIENT, SERVER, 1), (100, SERVER, CLIENT, 2))
    assert flows == [("10.0.0.1", 1, 0), ("10.0.0.2", 2, 0)]


def test_a_record_waits_five_minutes_for_its_reply():
    run = Flows().start()
    assert run.push(records((0, CLIENT, SERVER, 1))).is_empty()
    assert run.wait(299).is_empty()
    assert run.wait(301)["failed"].to_list() == [True]


ends = st.tuples(st.sampled_from(["a", "b"]), st.sampled_from([53, 5000]))
moments = st.sampled_from([0, 0.1, 5, 40, 299, 320, 700])


@given(st.lists(st.tuples(moments, ends, ends, st.integers(1, 9)), min_size=1, max_size=12))
def test_no_packet_is_lost_and_batches_do_not_matter(rows):
    table = records(*rows)
    whole = ds.extract_flows(table)
    assert whole["packets_sent"].sum() + whole["packets_received"].sum() == table["ipkt"].sum()
    run, parts = Flows().start(), []
    for batch in table.iter_slices(2):
        parts.append(run.push(batch))
        state, run = run.state(), run.step.start()
        run.restore(state)
    assert stacked([*parts, run.flush()]).equals(whole)
