"""The detection trials: public data, split as a deployment meets it."""

import lzma
import zlib
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl
import polars.selectors as cs

import driftsieve as ds
from benchmarks.inputs.public import data_folder, elderan, read, table


@dataclass(frozen=True)
class Split:
    """Both tables have `label`, in which benign rows are `benign`."""

    name: str
    train: pl.DataFrame
    test: pl.DataFrame
    roles: dict = field(default_factory=dict)
    use: tuple = ()  # columns that the peers get, and that the audit would leave out


def is_attack(rows):
    return (rows["label"] != "benign").to_numpy()


def labelled(rows, column, benign):
    text = pl.col(column).cast(pl.String)
    label = pl.when(text == benign).then(pl.lit("benign")).otherwise(text)
    return rows.with_columns(label=label).drop({column} - {"label"})


def benign_only(split, most_rows=10_000):
    """Features of the benign training rows and of the test rows, and which of those are attacks."""
    train, test = (
        rows.gather_every(-(-rows.height // most_rows)).drop(split.roles.values())
        for rows in (split.train.filter(label="benign"), split.test)
    )
    return train.drop("label"), test.drop("label"), is_attack(test)


def hidden_in_turn(rows, fewest=1):
    """Each attack class is tested after training on the others, with 40% of the benign rows."""
    is_tested = (rows["label"] == "benign") & pl.Series(
        np.random.default_rng(0).random(rows.height) < 0.4
    )
    for name, count in rows["label"].value_counts().sort("label").iter_rows():
        if name != "benign" and count >= fewest:
            is_test = is_tested | (rows["label"] == name)
            yield Split(name, rows.filter(~is_test), rows.filter(is_test))


def ransomware_rows():
    return labelled(table("mlran").drop("sample_id", "family"), "label", "goodware")


def ransomware():
    rows = ransomware_rows()
    year = rows["first_seen"].cast(pl.String).str.head(4).cast(int)
    features = tuple(rows.drop("first_seen", "label").columns)
    for cut in range(2015, 2023):
        past, later = rows.filter(year < cut), rows.filter(year.is_between(cut, cut + 1))
        yield Split(str(cut), past, later, {"time": "first_seen"}, features)


def read_month(file):
    """The rows of one file. Those of 2012 have no month, and count as January's."""
    arrays = np.load(file, allow_pickle=False)
    rows = pl.from_numpy(arrays["X_train"].astype(np.uint8), orient="row")
    labels = pl.Series(np.where(arrays["y_train"] > 0, "malware", "benign"))
    return rows.with_columns(label=labels, month=date.fromisoformat(f"{file.name[:7]}-01"))


def android_years(*years):
    files = sorted((data_folder() / "malware/apigraph").glob("*.npz"))
    return pl.concat(read_month(file) for file in files if int(file.name[:4]) in years)


def android():
    yield Split("2013", android_years(2013), android_years(2014, 2015), {"time": "month"})


def nsl_kdd():
    train, test = (
        labelled(table(name).drop("difficulty"), "label", "normal")
        for name in ("nsl-kdd", "nsl-kdd-test")
    )
    yield Split("KDDTest+", train, test)


def unsw_hidden():
    rows = table("unsw-nb15").drop("id", "label").sample(30_000, seed=0, shuffle=True)
    yield from hidden_in_turn(labelled(rows, "attack_cat", "Normal"))


def luflow_days(pattern):
    files = sorted((data_folder() / "network/luflow").glob(pattern))
    rows = pl.concat(map(ds.read_table, files), how="vertical_relaxed")
    # Some times have lost the leading zeros of their fraction.
    second = pl.col("time_start").cast(pl.String).str.head(10).cast(int)
    rows = rows.filter(pl.col("label") != "outlier").with_columns(time_start=second)
    return rows.drop("src_ip", "dest_ip", "src_port", "time_end")


def luflow():
    july, december = luflow_days("2020.07.*"), luflow_days("2020.12.*")
    yield Split("December", july, december, {"time": "time_start"})


def pe_headers(cut=2011):
    rows = labelled(read("malware/clamp/ClaMP_Raw-5184.csv.xz"), "class", "0")
    rows = rows.filter(pl.col("CreationYear").is_between(1992, 2015))
    is_past = pl.col("CreationYear") < cut
    yield Split(str(cut), rows.filter(is_past), rows.filter(~is_past), {"time": "CreationYear"})


def new_families():
    cells = elderan()
    family = cells[:, 2]
    rows = pl.from_numpy(cells[:, 3:].astype(np.uint8), orient="row")
    rows = rows.with_columns(label=np.where(family > 0, "ransomware", "benign"))
    is_odd = np.where(family > 0, family, np.arange(len(family))) % 2 == 1
    yield Split("odd", rows.filter(is_odd), rows.filter(~is_odd))
    yield Split("even", rows.filter(~is_odd), rows.filter(is_odd))


def cic_hidden():
    rows = read("network/cic-ids2017/all-days_sample.csv.xz")
    yield from hidden_in_turn(labelled(rows, "Label", "BENIGN"), fewest=25)


def netflow_hidden(network):
    rows = read(f"network/nf-v2/NF-{network}-V2.csv.xz").sample(30_000, seed=0, shuffle=True)
    rows = rows.drop("Label", "L4_SRC_PORT", "DNS_QUERY_ID")
    yield from hidden_in_turn(labelled(rows, "Attack", "Benign"), fewest=100)


def android_2012():
    yield Split("2012", android_years(2012).drop("month"), android_years(2013).drop("month"))


def api_calls():
    """Which APIs a sample calls. Samples that begin with the same five calls stay on one side."""
    path = data_folder() / "malware/malbehavd/MalBehavD-V1-dataset.csv.xz"
    with lzma.open(path, "rt") as file:
        lines = [line.strip().strip(",").split(",") for line in file][1:]
    apis = sorted({api for line in lines for api in line[2:]} - {""})
    rows = pl.DataFrame({api: [int(api in line[2:]) for line in lines] for api in apis})
    rows = rows.with_columns(
        label=np.where([line[1] == "0" for line in lines], "benign", "malware")
    )
    is_odd = np.array([zlib.crc32(",".join(line[2:7]).encode()) % 2 == 1 for line in lines])
    yield Split("odd", rows.filter(is_odd), rows.filter(~is_odd))
    yield Split("even", rows.filter(~is_odd), rows.filter(is_odd))


def insider():
    """Each cut is tested on all that follows it."""
    roles = {"time": "date", "group": "user"}
    rows = ds.extract_history(read("insider/user_days.csv.xz"), label="scenario", **roles)
    rows = labelled(rows, "scenario", "0")
    for month in (9, 10, 11):
        is_past = pl.col("date").cast(pl.String).str.head(10).str.to_date() < date(2010, month, 1)
        yield Split(f"2010-{month:02}", rows.filter(is_past), rows.filter(~is_past), roles)


def zeek(as_windows):
    """Each capture with 100 attacks or more is tested after training on all the others.

    `botnet-4` is left out for its doubtful benign labels, and `sme-2023-02-20` is another site.
    """
    network = data_folder() / "network"
    files = [*network.glob("ctu-zeek/0*/conn.log*"), *network.glob("zeek/iot23-*")]
    captures = {}
    for file in sorted(files):
        rows = ds.read_table(file)
        side = pl.col("label").str.to_lowercase()
        rows = rows.drop(cs.matches("^detailed")).with_columns(label=side)
        rows = rows.filter(side.is_in(["benign", "malicious"]))
        name = file.parent.name if file.name.startswith("conn") else file.name.split(".")[0]
        captures[name] = ds.extract_windows(rows) if as_windows else rows
    together = pl.concat(
        [rows.with_columns(capture=pl.lit(name)) for name, rows in captures.items()],
        how="diagonal_relaxed",
    )
    roles = {"time": "window", "group": "host"} if as_windows else {"time": "ts"}
    for name, rows in captures.items():
        if (rows["label"] != "benign").sum() >= 100:
            is_test = pl.col("capture") == name
            train, test = (together.filter(side).drop("capture") for side in (~is_test, is_test))
            yield Split(name, train, test, roles)


DESIGN = {
    "ransomware": ransomware,
    "android": android,
    "nsl-kdd": nsl_kdd,
    "unsw-hidden": unsw_hidden,
    "luflow": luflow,
    "pe-headers": pe_headers,
    "new-families": new_families,
}
CONFIRMATION = {
    "cic-hidden": cic_hidden,
    "netflow-cse-hidden": lambda: netflow_hidden("CSE-CIC-IDS2018"),
    "netflow-unsw-hidden": lambda: netflow_hidden("UNSW-NB15"),
    "android-2012": android_2012,
    "api-calls": api_calls,
}
OTHERS = {
    "insider": insider,
    "zeek-flows": lambda: zeek(as_windows=False),
    "zeek-windows": lambda: zeek(as_windows=True),
}


def last_split(trial):
    return list(DESIGN[trial]())[-1]
