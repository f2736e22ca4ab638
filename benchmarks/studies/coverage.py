"""How often `compare`'s 95% intervals hold the true difference, on synthetic tables.

Each case draws many tables from one source and compares a selector with all features. The true
difference is the mean of their estimates, whose own error is small beside one table's.
"""

import numpy as np
import polars as pl

import driftsieve as ds

N_ROWS, N_NOISE = 1200, 6
FIRST_SEED = 1000  # lower seeds shaped the recipe
STRENGTHS = np.array([1.2, 0.8, 0.8, 0.5])
# What `draw` takes, and what `compare` takes.
CASES = {
    "no-time": ({}, {}),
    "no-time-3-repeats": ({}, {"repeats": 3}),
    "no-time-forest": ({}, {"model": ds.ForestClassifier(n_trees=20)}),
    "time": ({}, {"time": "seen"}),
    "time-fading": ({"fading": 1.0}, {"time": "seen"}),
    "time-monthly-swings": ({"swing": 0.6}, {"time": "seen"}),
    "time-forest": ({}, {"time": "seen", "model": ds.ForestClassifier(n_trees=20)}),
}


def draw(seed, fading=0.0, swing=0.0):
    """Two years of rows. The best feature may fade, and each feature's strength vary by month."""
    rng = np.random.default_rng(seed)
    days, is_attack = np.sort(rng.integers(720, size=N_ROWS)), rng.random(N_ROWS) < 0.3
    strengths = STRENGTHS + swing * rng.normal(size=(24, len(STRENGTHS)))[days // 30]
    strengths[:, 0] -= fading * days / 720
    values = rng.normal(size=(N_ROWS, len(STRENGTHS) + N_NOISE))
    values[:, : len(STRENGTHS)] += is_attack[:, None] * strengths
    seen = np.datetime64("2022-01-01") + days
    return pl.DataFrame(values).with_columns(label=is_attack.astype(int), seen=seen)


def compare(case, seed):
    source, keywords = CASES[case]
    table = draw(seed, **source).drop([] if "time" in keywords else "seen")
    usual = {"model": "naive-bayes", "max_features": 2, "seed": seed, "jobs": 1}
    return ds.compare(table, "info-gain", **usual | keywords)


def coverage(intervals):
    means, lows, highs = np.array([[each.mean, each.low, each.high] for each in intervals]).T
    return np.mean((lows <= means.mean()) & (means.mean() <= highs))


def add_options(parser):
    parser.add_argument("--tables", type=int, default=200)


def main(given):
    for case in given.cases:
        found = [compare(case, FIRST_SEED + seed)["info-gain"] for seed in range(given.tables)]
        gains = [each.difference for each in found]
        print(
            f"{case}: difference {np.mean([each.mean for each in gains]):+.3f}, "
            f"covered {coverage(gains):.1%}, "
            f"shown as clear {np.mean([each.high < 0 or each.low > 0 for each in gains]):.0%}; "
            f"macro-F1 itself covered {coverage(each.interval['macro_f1'] for each in found):.1%}",
            flush=True,
        )
