"""The sites that `adapt` is tried on: a detector's training rows, and rows from elsewhere."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl
import polars.selectors as cs

from benchmarks.inputs import trials
from benchmarks.inputs.public import read
from benchmarks.inputs.trials import labelled

_SMALL = {"false_alarm_rate": 0.01, "max_features": 16}
_CAPTURES = ("008", "010", "011")


@dataclass(frozen=True)
class Site:
    """All three tables have `label`. `adapt` sees that of `own` only where an analyst is asked."""

    train: pl.DataFrame
    own: pl.DataFrame
    test: pl.DataFrame
    options: dict  # of `fit`


def halves(train, rows, options, seed):
    """Half of `rows` are the site's own, with attacks thinned to 1% of the benign rows."""
    rng = np.random.default_rng(seed)
    is_own, is_benign = rng.random(rows.height) < 0.5, (rows["label"] == "benign").to_numpy()
    attacks = rng.permutation(np.flatnonzero(is_own & ~is_benign))
    benign = np.flatnonzero(is_own & is_benign)
    own = np.sort(np.r_[benign, attacks[: len(benign) // 100]])
    return Site(train, rows[own], rows.filter(~is_own), options)


@cache
def first_split(trial):
    return next(trial())


def of_trial(trial, options, seed):
    split = first_split(trial)
    return halves(split.train, split.test, options | split.roles, seed)


@cache
def netflow(network):
    rows = read(f"network/nf-v2/NF-{network}-V2.csv.xz")
    return labelled(rows.drop("Label", "L4_SRC_PORT", "DNS_QUERY_ID"), "Attack", "Benign")


def between(first, second, seed):
    return halves(netflow(first), netflow(second), _SMALL, seed)


@cache
def capture(folder):
    rows = read(f"network/ctu-zeek/{folder}/conn.log.labeled.xz").drop(cs.matches("^detailed"))
    rows = rows.with_columns(pl.col("label").str.to_lowercase())
    return rows.filter(pl.col("label").is_in(["benign", "malicious"]))


def office(left_out, seed):
    """Adapted on the first half of an ordinary day; the attacks are those of a third capture."""
    join = partial(pl.concat, how="diagonal_relaxed")
    day = capture("sme-2023-02-20").sort("ts", maintain_order=True)
    train = join([capture(f"{each}-zeek-mixed") for each in _CAPTURES if each != left_out])
    attacks = capture(f"{left_out}-zeek-mixed").filter(pl.col("label") != "benign")
    half = day.height // 2
    return Site(train, day[:half], join([day[half:], attacks]), {"false_alarm_rate": 0.005})


def hidden(trial, seed):
    """Here the site is the training network, and each seed hides another class of attack."""
    split = list(trial())[2 * seed]
    return halves(split.train, split.test, {"false_alarm_rate": 0.01}, seed)


SITES = {
    "nsl-kdd": partial(of_trial, trials.nsl_kdd, _SMALL),
    "unsw-to-cse": partial(between, "UNSW-NB15", "CSE-CIC-IDS2018"),
    "cse-to-unsw": partial(between, "CSE-CIC-IDS2018", "UNSW-NB15"),
    "luflow": partial(of_trial, trials.luflow, _SMALL),
    **{f"zeek-{each}": partial(office, each) for each in _CAPTURES},
    # Where the budget holds already, adapting should cost little.
    "android": partial(of_trial, trials.android_2012, {"false_alarm_rate": 0.01}),
    "cic-hidden": partial(hidden, trials.cic_hidden),
}
