"""How well a window's `beacon_score` and `steadiest_gap_variation` find synthetic beacons.

Each of 200 hosts contacts 20 addresses at random for six hours. Half also have a beacon, which
misses one beat in ten. The figure is the AUC on windows in which the beacon calls, from the third
hour on, beside all windows of the other hosts.
"""

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import driftsieve as ds
from benchmarks.studies import with_range

START, SECONDS, N_HOSTS, N_ADDRESSES, SEEDS = 1_700_000_100, 6 * 3600, 200, 20, 3


def traffic(interval: int, jitter: float, rng: np.random.Generator) -> pl.DataFrame:
    parts = []
    for host in range(N_HOSTS):
        count, shares = rng.integers(500, 3000), 1 / np.arange(1, N_ADDRESSES + 1)
        times, sizes = rng.uniform(0, SECONDS, count), rng.lognormal(7, 1, count)
        ends = rng.choice(N_ADDRESSES, count, p=shares / shares.sum())
        parts.append((host, times, ends, sizes, "benign"))
        if host % 2:
            times = (interval * rng.uniform(1 - jitter, 1 + jitter, SECONDS // interval)).cumsum()
            times = times[rng.random(len(times)) > 0.1]
            parts.append((host, times, N_ADDRESSES, rng.normal(500, 50, len(times)), "c2"))
    names = ("source", "time", "destination", "bytes_sent", "label")
    tables = [pl.DataFrame(dict(zip(names, part, strict=True))) for part in parts]
    flows = pl.concat(tables, how="vertical_relaxed").sort("time")
    return flows.with_columns(pl.col("time") + START, pl.col("bytes_sent").round())


def main(given):
    for interval in (30, 600):
        for jitter in (0.1, 0.5):
            figures = []
            for seed in range(given.seeds):
                windows = ds.extract_windows(traffic(interval, jitter, np.random.default_rng(seed)))
                is_c2, is_clean = pl.col("label") == "c2", pl.col("host").cast(int) % 2 == 0
                is_later = pl.col("window").dt.epoch("s") >= START + 7200
                windows = windows.filter(is_later, is_c2 | is_clean)
                measures = windows["beacon_score"], -windows["steadiest_gap_variation"].fill_null(9)
                figures.append([roc_auc_score(windows["label"] == "c2", m) for m in measures])
            ours, plain = (with_range(each, ".2f") for each in np.array(figures).T)
            print(
                f"every {interval} s, jitter {jitter:.0%}: beacon_score {ours}, steadiest {plain}"
            )
