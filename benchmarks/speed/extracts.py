"""Extraction from tables beside pandas, on one thread. Both must give the same figures."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

import driftsieve as ds
from benchmarks.inputs.logs import LOG_ROWS, SITES, flow_log, web_log
from benchmarks.timing.row import Row, Work, scratch
from driftsieve.data.metadata import is_metadata
from driftsieve.extract.chain import Extraction, plan_steps
from driftsieve.extract.step import stacked
from driftsieve.extract.windows.features import OWN_NAMES

FAILED_STATES = ["S0", "REJ", "RSTOS0", "RSTRH", "SH", "SHR"]
VOLUMES = {
    "bytes_sent": "orig_ip_bytes",
    "bytes_received": "resp_ip_bytes",
    "packets_sent": "orig_pkts",
    "packets_received": "resp_pkts",
}


def extracting(name, inputs, ours, theirs):
    def their_side():
        given = inputs()
        return Work(partial(theirs, *given), lambda result: check_equal(ours(*given), result))

    peers = {"pandas": their_side}
    return Row(f"extract-{name}", lambda: Work(partial(ours, *inputs())), peers, threads=1)


def check_equal(ours, theirs):
    if isinstance(ours, pl.DataFrame):
        ours = ours.drop(filter(is_metadata, ours.columns))
        ours, theirs = ours.to_pandas(), theirs.reset_index(drop=True)
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, check_like=True, atol=1e-4)
    else:
        assert ours == theirs


def visits_by_driftsieve(path):
    days = ds.extract_insider(path)
    return [len(days), *days.drop("user", "date", "setting:config").sum().row(0)]


def visits_by_pandas(path):
    import pyarrow.csv as csv

    wanted = {
        "include_columns": ["date", "user", "url"],
        "timestamp_parsers": ["%m/%d/%Y %H:%M:%S"],
    }
    log = csv.read_csv(path, convert_options=csv.ConvertOptions(**wanted))
    log = log.to_pandas(types_mapper=pd.ArrowDtype)
    times, host = log["date"].astype("M8[s]"), log["url"].str.split("/", n=3).list[2]
    counts = pd.DataFrame(
        {"visits": 1, "after_hours": ~times.dt.hour.between(7, 18)}
        | {name: host.isin(hosts) for name, hosts in SITES.items()}
    )
    days = counts.groupby([log["user"], times.dt.normalize()]).sum()
    return [len(days), *map(int, days.sum())]


def flows():
    """Zeek's flows, for us and for pandas, and rules that name 50 of their addresses."""
    table = ds.read_table(flow_log("conn.log"))
    table = table.with_columns(pl.col("conn_state").fill_null("SF"), proto=pl.lit("tcp"))
    rules = pl.DataFrame({"address": [f"10.0.3.{i}" for i in range(50)], "class": "c2"})
    rules.write_csv(scratch() / "rules.csv")
    return table, table.to_pandas(), scratch() / "rules.csv"


def labels_by_pandas(_, flows, rules):
    classes = pd.read_csv(rules).set_index("address")["class"]
    label = flows["id.orig_h"].map(classes).fillna(flows["id.resp_h"].map(classes))
    return flows.assign(label=label.fillna("benign"))


def windows_by_driftsieve(table, *_):
    """The columns that the baseline makes, and likewise by each flow's start."""
    wanted = ["flows", *VOLUMES, *(name for name in OWN_NAMES if "beacon" not in name)]
    return stacked(Extraction(plan_steps("windows", {"lateness": "1d"}), table, wanted))


def windows_by_pandas(_, flows, rules):
    """It takes the flows to be in order of time."""
    flows = flows.assign(
        window=pd.to_datetime(flows["ts"] // 300 * 300, unit="s"),
        host=flows["id.orig_h"],
        failed=flows["conn_state"].isin(FAILED_STATES) * 1.0,
    )

    def rhythm(keys):
        groups = flows.groupby(keys, dropna=False)
        flows["gap"] = groups["ts"].diff()
        gaps = groups["gap"]
        sizes, means = gaps.size(), gaps.mean()
        return groups, sizes, means, (gaps.std(ddof=0) / means).where(sizes > 3)

    keys = ["window", "host"]
    groups, sizes, means, variations = rhythm(keys)
    _, pair_sizes, _, pair_variations = rhythm([*keys, "id.resp_h"])
    windows = groups.agg(
        **{name: (column, "sum") for name, column in VOLUMES.items()},
        distinct_destinations=("id.resp_h", "nunique"),
        distinct_ports=("id.resp_p", "nunique"),
        failed_share=("failed", "mean"),
    )
    return windows.assign(
        flows=sizes,
        gap_mean=means,
        gap_variation=variations,
        top_destination_share=pair_sizes.groupby(keys).max() / sizes,
        steadiest_gap_variation=pair_variations.groupby(keys).min(),
    ).reset_index()


def user_days():
    user, day = np.divmod(np.arange(LOG_ROWS // 2), 200)
    counts = np.random.default_rng(0).poisson(3, (len(day), 10))
    table = pl.from_numpy(counts).with_columns(user=user, date=np.datetime64("2020-01-01") + day)
    return table, table.to_pandas()


def history_by_pandas(_, days):
    """It takes the rows to be sorted and complete, one for each user and day."""
    users, values = days["user"], days.drop(columns=["user", "date"]).astype(float)
    place = days.groupby("user").cumcount().to_numpy()
    first = np.arange(len(days)) - place
    n_settled = np.maximum(place - 60, (place + 1) // 2)

    def before(frame):
        return frame.groupby(users).shift()

    def settled(frame):
        return frame.iloc[first + n_settled].set_axis(days.index)

    def smoothed(frame, half_life):
        return frame.groupby(users).ewm(halflife=half_life, adjust=False).mean().droplevel(0)

    def departure(level):
        change = level - mean
        return (change / np.hypot(spread, change / 10)).mask(change.abs() < 1e-9, 0)

    def rarity(column):
        pasts = sliding_window_view(np.r_[column, np.zeros(width)].astype(np.float32), width)
        reached = ((pasts[first] >= column.to_numpy()[:, None]) & is_settled).sum(axis=1)
        return np.where(place > 0, np.log((1 + n_settled) / (1 + reached)), np.nan)

    width = n_settled.max()
    is_settled = np.arange(width) < n_settled[:, None]
    past = before(values).groupby(users)
    mean, spread = past.expanding().mean().droplevel(0), past.expanding().std(ddof=0).droplevel(0)
    peak = settled(past.cummax())
    recent = values.groupby(users).rolling(21, min_periods=1).max().droplevel(0)
    highs = (0 * values).add(place, axis=0).where(values > mean + spread + 1e-9)
    features = {
        "mean": mean,
        "z": departure(values),
        "trend": departure(smoothed(values, 2)),
        "spread": settled(spread),
        "peak": peak,
        "over_peak": values - peak,
        "recent_over_peak": recent - peak,
        "new_high_rate": smoothed((values > peak) + 0 * peak, 5),
        "calm_steps": highs.groupby(users).ffill().rsub(place, axis=0),
        "rarity": values.apply(rarity),
    }
    gaps = days.groupby("user")["date"].diff().dt.days.rename("history:days_since_previous")
    added = [frame.add_suffix(f":{name}") for name, frame in features.items()]
    return pd.concat([days, gaps, *added], axis=1)


ROWS = [
    extracting("insider", lambda: [web_log(3 * LOG_ROWS)], visits_by_driftsieve, visits_by_pandas),
    extracting(
        "labels", flows, lambda table, _, rules: ds.extract_labels(table, rules), labels_by_pandas
    ),
    extracting("windows", flows, windows_by_driftsieve, windows_by_pandas),
    extracting(
        "history",
        user_days,
        lambda table, _: ds.extract_history(table, group="user", time="date"),
        history_by_pandas,
    ),
]
