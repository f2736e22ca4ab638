import random
from itertools import pairwise

import msgspec
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from driftsieve.detector.policy import incidents as module
from driftsieve.detector.policy.budget import Budget, daily_size
from driftsieve.detector.policy.incidents import SECOND, Incident, Incidents, Progress
from driftsieve.errors import InputError

HOUR = 3600


def merge(alerts, size=None, stops=()):
    """Alerts are (seconds, entity, destination, class, score). The state is saved at `stops`."""
    merger, kept, written = Incidents(Progress(budget=Budget(size))), {}, []
    rows, clock = [], 0
    for row, (seconds, *rest) in enumerate(alerts):
        clock = max(clock, seconds * SECOND)
        rows.append((row, seconds * SECOND, clock, *rest))
    edges = sorted({0, *(stop for stop in stops if stop < len(rows)), len(rows)})
    for start, stop in pairwise(edges):
        merger.add(rows[start:stop], is_timed=True)
        merger.close_quiet(rows[stop - 1][2])
        written += [each.as_event() for each in merger.written]
        saved = msgspec.json.encode([merger.progress, kept | merger.changed])
        progress, kept = msgspec.json.decode(saved, type=tuple[Progress, dict[str, Incident]])
        still_open = (each for each in kept.values() if each.status == "open")
        merger = Incidents(progress, still_open, (i for i in kept if kept[i].status == "closed"))
    return list(kept.values()), written, merger.progress


def test_alerts_merge_by_entity_and_class_while_they_continue():
    times = [0, 3000, 6000, 6000 + HOUR + 1]
    alerts = [(time, "a", None, "c2", 0.6 + time / 1e5) for time in times]
    alerts[1:1] = [(10, "b", None, "c2", 0.9), (20, "a", None, "scan", 0.9)]
    found, written, _ = merge(alerts)
    assert [(each.entity, each.kind, each.count, each.status) for each in found] == [
        ("a", "c2", 3, "closed"),
        ("b", "c2", 1, "closed"),
        ("a", "scan", 1, "closed"),
        ("a", "c2", 1, "open"),
    ]
    assert (found[0].last_seen, found[0].score) == (6000 * SECOND, pytest.approx(0.66))
    assert [each["status"] for each in written if each["id"] == found[0].id] == ["new", "closed"]


def test_an_incident_is_written_again_at_each_tenfold_growth():
    _, written, _ = merge([(second, "a", "x", "c2", 0.9) for second in range(3405)])
    assert [each["count"] for each in written] == [1, 10, 100, 1000]
    assert len({each["id"] for each in written}) == 1


def test_a_flood_is_one_incident_and_leaves_others_alone():
    alerts = [(0, "scanner", "elsewhere", "dos", 0.9), (0, "scanner", "target", "dos", 0.9)]
    alerts += [(1, f"s{number}", "target", "dos", 0.9) for number in range(500)]
    alerts += [(2, "s1", "target", "c2", 0.9), (2, "s2", "another", "dos", 0.9)]
    found, _, _ = merge(alerts)
    standing = {(e.entity, e.kind): e for e in found if e.merged_into is None}
    assert set(standing) == {("scanner", "dos"), ("target", "dos"), ("s1", "c2"), ("s2", "dos")}
    flood = standing["target", "dos"]
    assert list(flood.sources) == [f"s{number}" for number in range(500)]
    assert [each.merged_into for each in found if each.merged_into] == [flood.id] * 4


def test_a_flood_is_found_in_a_day_that_is_logged_in_any_order():
    times = random.Random(0).sample(range(86_400), 2000)
    alerts = [(time, f"s{time}", "target", "dos", 0.9) for time in times]
    assert max(each.count for each in merge(alerts)[0]) > 1900


def test_a_scan_from_countless_addresses_is_bounded_and_every_one_is_written(monkeypatch):
    monkeypatch.setattr(module, "MOST_OPEN", 50)
    monkeypatch.setattr(module, "MOST_LISTED", 100)
    alerts = [(0, f"s{n}", f"t{n}" if n % 2 else "target", "scan", 0.9) for n in range(3000)]
    found, written, _ = merge([*alerts, (2 * HOUR, "s1", None, "scan", 0.9)], stops=[2999])
    assert max(len(each.sources or ()) for each in found) <= 100
    named = {name for each in written for name in each["sources"] or [each["entity"]]}
    assert named == {f"s{n}" for n in range(3000)}
    assert sum(each.status == "open" for each in merge(alerts)[0]) == 50


def test_early_noise_does_not_use_up_the_day():
    noise = [(number, f"noise{number}", None, "c2", 0.6) for number in range(30)]
    later = [(50_000, "attacker", None, "c2", 0.99), (50_001, "weak", None, "c2", 0.55)]
    found, written, progress = merge([*noise, *later, (90_000, "weak", None, "c2", 0.55)], size=3)
    new = [each["entity"] for each in written if each["status"] == "new"]
    assert new == ["noise0", "noise1", "noise2", "attacker", "weak"]
    assert sum(each.is_held for each in found) == progress.budget.days[0].n_held == 28


def test_a_held_incident_is_written_once_it_outranks_another():
    alerts = [(0, "a", None, "c2", 1.0), *((1, "b", None, "c2", 1.0) for _ in range(10))]
    _, written, progress = merge(alerts, size=1)
    assert [(e["entity"], e["count"], e["status"]) for e in written][1:] == [("b", 10, "new")]
    assert progress.budget.days[0].n_held == 0


ALERTS = st.lists(
    st.tuples(
        st.sampled_from([0, 0, 0, 0, 1, 60, 2000, 5000, -4000, 90_000, -200_000]),
        st.sampled_from([*"abcdefghij", None]),
        st.sampled_from([*"xxxxy", None]),
        st.sampled_from(["c2", "c2", "c2", "scan"]),
        st.sampled_from([0.6, 0.8, 1.0]),
    ),
    min_size=30,
    max_size=120,
)


@settings(max_examples=100, phases=[Phase.generate])  # shrinking so long a list takes minutes
@given(ALERTS, st.sampled_from([None, 2]), st.sets(st.integers(0, 120)))
def test_any_alerts_give_the_same_events_wherever_a_run_stops(steps, size, stops):
    alerts, time = [], 10**9
    for step, *rest in steps:
        time += max(step, 0)
        alerts.append((time + min(step, 0), *rest))
    found, written, _ = merge(alerts, size)
    assert merge(alerts, size, stops)[1] == written
    assert sum(each.count for each in found) == len(alerts)  # so no id was used twice
    for seconds, entity, destination, kind, _ in alerts:
        assert any(
            each.kind == kind
            and each.first_seen <= seconds * SECOND <= each.last_seen
            and (each.entity == destination and (entity or "") in each.sources
                 if each.sources else each.entity == entity)
            for each in found
        )  # fmt: skip


@pytest.mark.parametrize("text", ["0/day", "20/hour", "-1", "many"])
def test_a_budget_is_a_number_a_day(text):
    assert daily_size("20/day") == daily_size(20) == 20
    with pytest.raises(InputError, match="like 20/day"):
        daily_size(text)
