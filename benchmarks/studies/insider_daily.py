"""Insider detection when days come one at a time, and when an account's past is short.

It fits with `--extract history`, feeds the days with the state saved and restored in between, and
then scores the test days with the past cut short.
"""

import io
from dataclasses import replace

import numpy as np
import polars as pl

import driftsieve as ds
from benchmarks.inputs.public import read
from benchmarks.studies import with_range
from benchmarks.studies.insider import ROLES, TEST_START, USER_DAYS
from driftsieve.detector.stream import ScoringOptions, ScoringStream

PASTS, SEEDS = (1, 5, 20, 60), 3


def feed_daily(detector: ds.Detector, days: pl.DataFrame) -> None:
    state, scores = {}, []
    for _, rows in days.group_by("date", maintain_order=True):
        stream = ScoringStream(detector, ScoringOptions(jobs=1))
        stream.restore({name: pl.read_ipc(saved) for name, saved in state.items()})
        scores += [batch.verdicts.score for batch in stream.push(rows)]
        for name, table in stream.state().items():
            table.write_ipc(saved := io.BytesIO())
            state[name] = saved.getvalue()
    is_equal = np.array_equal(np.concatenate(scores), detector.score(days)["score"])
    print(f"scores day by day equal those of the whole table: {is_equal}")


def with_short_pasts(detector: ds.Detector, days: pl.DataFrame) -> list[float]:
    """Detection and false alarms on the test days, if everyone is new every so many days."""
    is_test, figures = pl.col("date") >= str(TEST_START), []
    is_attack = days.filter(is_test)["scenario"] > 0
    place = pl.int_range(pl.len()).over("user") + pl.col("user").rank("dense")
    for length in PASTS:
        rows = days.filter(is_test).with_columns(user=pl.format("{}/{}", "user", place // length))
        alerts = detector.score(rows)["alert"]
        figures += [alerts.filter(is_attack).mean(), alerts.filter(~is_attack).mean()]
    alerts = detector.score(days).filter(is_test)["alert"]
    return [*figures, alerts.filter(is_attack).mean(), alerts.filter(~is_attack).mean()]


def main(given):
    days = read(USER_DAYS).with_columns(pl.col("date").cast(pl.String).str.head(10))
    days, figures = days.sort("date", "user"), []
    for seed in range(given.seeds):
        train = days.filter(pl.col("date") < str(TEST_START))
        detector = ds.fit(train, extract="history", false_alarm_rate=0.005, seed=seed, **ROLES)
        if not seed:
            feed_daily(detector, days)
        both = (detector, replace(detector, newcomers=None))
        figures.append([with_short_pasts(each, days) for each in both])
    for name, found in zip(
        ("as fitted", "first model alone"), np.swapaxes(figures, 0, 1), strict=True
    ):
        print(name)
        for at, length in enumerate((*PASTS, "all")):
            caught, alarms = with_range(found[:, 2 * at], ".2f"), found[:, 2 * at + 1].mean()
            print(f"  {length} days: detection {caught}, false alarms {alarms:.1%}")
