"""The default detector beside LightGBM on public data: fitting, one record, and keeping it fresh.

Quality is the detection rate at 1% false alarms on rows that neither side learned from.
"""

from datetime import date
from functools import partial

import numpy as np
import polars as pl

import driftsieve as ds
from benchmarks.inputs.sites import SITES
from benchmarks.inputs.trials import DESIGN, android_years, is_attack, last_split
from benchmarks.peers import RATE, OnTable, detection, lightgbm
from benchmarks.timing.row import Work, made, remembered, rows, scratch

N_RECORDS, N_LABELS = 2000, 100


def judge_on(test):
    return lambda detector: detection(is_attack(test), detector.score(test)["score"])


def fitted(name, train, **options):
    """A detector that the sides of a row share."""
    path = made(scratch() / f"{name}.sieve", lambda path: ds.fit(train, **options).save(path))
    return ds.load(path)


def refit(train, y, test, columns):
    """One LightGBM fit of 200 rounds."""
    peer = OnTable(lightgbm(n_estimators=200))
    return Work(
        lambda: peer.fit(train.select(columns), y),
        lambda _: detection(is_attack(test), peer.scores(test.select(columns))),
    )


def fit(trial):
    split = remembered(last_split, trial)
    options = {"label": "label", "false_alarm_rate": RATE, "use": split.use, **split.roles}
    return Work(partial(ds.fit, split.train, **options), judge_on(split.test))


def fit_lightgbm(trial):
    split = remembered(last_split, trial)
    columns = pl.exclude("label", *split.roles.values())
    return refit(split.train, is_attack(split.train), split.test, columns)


def one_at_a_time(trial):
    split = remembered(last_split, trial)
    train, test = (
        side.sample(min(size, side.height), shuffle=True, seed=0)
        for side, size in ((split.train, 10_000), (split.test, N_RECORDS))
    )
    return fitted(f"one-{trial}", train, label="label", use=split.use, **split.roles), train, test


def score_one(trial):
    detector, _, test = one_at_a_time(trial)
    records = test.to_dicts()
    return Work(
        lambda: [detector.score_one(record)["score"] for record in records],
        partial(detection, is_attack(test)),
    )


def predict_one(trial):
    """It has its default 100 trees on our features, and gets each record as a ready array."""
    detector, train, test = one_at_a_time(trial)
    peer = OnTable(lightgbm()).fit(train[detector.features], is_attack(train))
    booster, records = peer.classifier.booster_, peer.numbers(test[detector.features])[:, None]
    return Work(
        lambda: [booster.predict(record, num_threads=1)[0] for record in records],
        partial(detection, is_attack(test)),
    )


def first_site(name):
    return SITES[name](0)


def at_site(name):
    site = remembered(first_site, name)
    return site, fitted(f"site-{name}", site.train, label="label", benign="benign", **site.options)


def adapt(name):
    site, detector = at_site(name)
    return Work(partial(ds.adapt, detector, site.own.drop("label")), judge_on(site.test))


def refit_at_site(name):
    """On our features, from the training rows and, as benign, the site's."""
    site, detector = at_site(name)
    both = pl.concat([site.train, site.own], how="vertical_relaxed")
    y = np.r_[is_attack(site.train), np.zeros(site.own.height, bool)]
    return refit(both, y, site.test, detector.features)


def first_months():
    later = android_years(2013)
    return android_years(2012), *(later.filter(month=date(2013, month, 1)) for month in (1, 2))


def period(_):
    """What `replay` does with a month: score it, pick rows to label, and update."""
    past, month, following = remembered(first_months)
    detector = fitted("replay", past, ignore="month")

    def run():
        ds.evaluate(detector, month)
        picks = ds.drift(detector, month.drop("label"), to_label=N_LABELS).to_label_rows
        return ds.update(detector, pl.concat([past, month[picks]]), time="month")

    return Work(run, judge_on(following))


def period_by_lightgbm(_):
    """It scores the month, picks the rows nearest to 0.5, and refits on every feature."""
    past, month, following = remembered(first_months)
    columns = pl.exclude("label", "month")
    old = refit(past, is_attack(past), following, columns).run()

    def run():
        picks = np.argsort(abs(old.scores(month.select(columns)) - 0.5))[:N_LABELS]
        more = pl.concat([past, month[picks]])
        return refit(more, is_attack(more), following, columns).run()

    return Work(
        run, lambda new: detection(is_attack(following), new.scores(following.select(columns)))
    )


ROWS = [
    *rows("fit-trial", DESIGN, fit, {"LightGBM": fit_lightgbm}, goal=1 / 3),
    *rows(
        "score-one",
        ["ransomware", "nsl-kdd", "luflow"],
        score_one,
        {"Booster.predict": predict_one},
        goal=1,
        threads=1,
    ),
    *rows("adapt", list(SITES)[:4], adapt, {"LightGBM": refit_at_site}),
    *rows("replay", ["android"], period, {"LightGBM": period_by_lightgbm}),
]
