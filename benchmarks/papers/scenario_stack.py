"""Per-scenario stacking, on CERT r4.2."""

import polars as pl

import driftsieve as ds
from benchmarks.inputs.public import read
from benchmarks.papers.common import (
    claim,
    grid,
    prose,
)


def scenario_stack():
    days = read("insider/user_days.csv.xz")
    users = days["user"].unique().sort().sample(fraction=0.2, seed=0)
    is_test = pl.col("user").is_in(users.implode())
    days = ds.extract_history(days, group="user", time="date", label="scenario")
    detector = ds.fit(
        days.filter(~is_test),
        label="scenario",
        group="user",
        ignore="date",
        method="scenario-stack",
        settings={"preset": "paper"},
    )
    found = ds.evaluate(detector, days.filter(is_test))
    parts = {name: each.figures() for name, each in (found.parts | {"stack": found}).items()}
    figures = ("accuracy", "detection_rate", "false_alarm_rate", "auc", "average_precision")
    *bases, single, stack = parts.values()
    best = {key: max(each[key] for each in bases) for key in ("auc", "average_precision")}
    return [
        prose("""Akanbi, Adebayo, Idowu and Okediran, "A Stacked Ensemble Framework for Detecting
        Malicious Insiders" (2020). It is a proposal and has no figures. Ours are on user-days of
        CERT r4.2, which is synthetic (Glasser and Lindauer, doi:10.1109/SPW.2013.37; Copyright 2011
        ExactData, LLC, All Rights Reserved), with one random fifth of the users held out."""),
        grid(
            [
                "scenario (learner)",
                "accuracy",
                "detection",
                "false alarms",
                "AUC",
                "average precision",
            ],
            [[name, *(f"{each[key]:.4f}" for key in figures)] for name, each in parts.items()],
        ),
        claim(
            "the stack beats each base learner",
            {2: True, 0: False}.get(sum(stack[key] > best[key] for key in best)),
            f"""on this one split its AUC is {stack["auc"]:.4f} against at most {best["auc"]:.4f},
            and its average precision {stack["average_precision"]:.4f} against
            {best["average_precision"]:.4f}. One model trained on all scenarios has
            {single["auc"]:.4f} and {single["average_precision"]:.4f}""",
        ),
        prose("""**What differs.** The paper names no features, settings or CERT release, so all
        are ours: daily counts and their `extract history` columns, and `preset=paper`. The table
        has no web log, the only trace of about half the days of scenario 2, so its figures do not
        compare with published ones. The split is by user, not by row."""),
    ]
