"""Each kind of extraction."""

from functools import partial

import extract
import numpy as np
import pandas as pd
import polars as pl
from contest import Job, Work

import driftsieve as ds
from jobs.inputs import LOG_ROWS, _folder, log


def extracting(name, inputs, ours, peer, theirs):
    def side(work, shape, options):
        return Work(partial(work, *inputs(options)))

    peers = {peer: partial(side, theirs)}
    return Job(f"extract-{name}", partial(side, ours), peers, ["logs"], ["logs"])


def raw_logs(options):
    return [_folder("raw", partial(extract.prepare, n_rows=3 * LOG_ROWS), options)]


def flows(options):
    """Zeek's flows, for us and for pandas, and rules that name 50 of their addresses."""
    table = ds.read_table(log("conn.log", None, options))
    rules = pl.DataFrame({"address": [f"10.0.3.{i}" for i in range(50)], "class": "c2"})
    rules.write_csv(options.folder / "rules.csv")
    return table, table.to_pandas(), options.folder / "rules.csv"


def labels_by_pandas(_, flows, rules):
    label = pd.Series("benign", flows.index)
    for address, name in pd.read_csv(rules)[::-1].itertuples(index=False):
        label[(flows["id.orig_h"] == address) | (flows["id.resp_h"] == address)] = name
    return flows.assign(label=label)


def windows_by_pandas(_, flows, rules):
    flows = flows.assign(window=flows["ts"] // 300, failed=flows["conn_state"] == "S0")
    keys, figures = ["window", "id.orig_h"], []
    for each in (keys, [*keys, "id.resp_h"]):
        gaps = flows.assign(gap=flows.groupby(each)["ts"].diff())
        figures.append(gaps.groupby(each)["gap"].agg(["size", "mean", "std"]).groupby(keys).max())
    volumes = dict.fromkeys(["orig_bytes", "resp_bytes", "orig_pkts", "resp_pkts"], "sum")
    spread = {"id.resp_h": "nunique", "id.resp_p": "nunique", "failed": "mean"}
    return pd.concat([flows.groupby(keys).agg(volumes | spread), *figures], axis=1)


def user_days(options):
    user, day = np.divmod(np.arange(LOG_ROWS // 2), 200)
    counts = np.random.default_rng(0).poisson(3, (len(day), 10))
    table = pl.from_numpy(counts).with_columns(user=user, date=np.datetime64("2020-01-01") + day)
    return table, table.to_pandas()


def history_by_pandas(_, days):
    """Fewer features than ours, and none against peers."""
    counts = days.drop(columns=["user", "date"])
    past = counts.groupby(days["user"]).shift().groupby(days["user"])
    figures = [past.expanding().mean(), past.expanding().std(), past.expanding().max()]
    figures += [past.rolling(20).mean(), past.ewm(halflife=2).mean(), past.ewm(halflife=5).mean()]
    return pd.concat([counts - each.droplevel(0) for each in figures], axis=1)


JOBS = [
    extracting(
        "sandbox", raw_logs, extract.sandbox_driftsieve, "json.load", extract.sandbox_json_load
    ),
    extracting("insider", raw_logs, extract.insider_driftsieve, "pandas", extract.insider_pandas),
    extracting(
        "labels",
        flows,
        lambda table, _, rules: ds.extract_labels(table, rules),
        "pandas",
        labels_by_pandas,
    ),
    extracting(
        "windows", flows, lambda table, *_: ds.extract_windows(table), "pandas", windows_by_pandas
    ),
    extracting(
        "history",
        user_days,
        lambda table, _: ds.extract_history(table, group="user", time="date"),
        "pandas",
        history_by_pandas,
    ),
]
