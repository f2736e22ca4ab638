"""`extract flows` beside a script on pandas and zat that makes the same table, on one thread.

The logs are one device's day from the CTU captures, repeated with new ids and host names.
"""

import lzma
import math
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import driftsieve as ds
from benchmarks.inputs.public import data_folder
from benchmarks.timing.row import Row, Work, kept, made
from driftsieve.extract.flows.features import SUMMED
from driftsieve.extract.flows.rarity import RECENT_FLOWS, RECENT_SECONDS

N_COPIES = 30
NAMES = {"dns": "query", "ssl": "server_name", "http": "host"}
CONN = {
    "ts": "time", "id.orig_h": "source", "id.orig_p": "source_port", "id.resp_h": "destination",
    "id.resp_p": "destination_port", "proto": "protocol", "duration": "duration",
    "orig_ip_bytes": "bytes_sent", "resp_ip_bytes": "bytes_received", "orig_pkts": "packets_sent",
    "resp_pkts": "packets_received",
}  # fmt: skip


def write_copies(folder):
    folder.mkdir()
    day = data_folder() / "network/ctu-zeek/sme-2023-02-20"
    for log in ("conn", "x509", *NAMES):
        lines = lzma.decompress((day / f"{log}.log.labeled.xz").read_bytes()).splitlines(True)
        rows = pl.read_csv(
            b"".join(line for line in lines if line[:1] != b"#"),
            has_header=False,
            new_columns=lines[6].decode().split()[1:],
            separator="\t",
            quote_char=None,
            infer_schema=False,
        )
        with (folder / f"{log}.log").open("wb") as file:
            file.writelines(lines[:8])
            for copy in range(N_COPIES):
                changes = [(pl.col("ts").cast(float) + 86_400 * copy).round(6)]
                if log in NAMES:
                    changes.append(pl.col(NAMES[log]).str.replace("^([a-z])", f"n{copy}.$1"))
                if log != "x509":
                    changes.append(pl.col("uid") + f"x{copy}")
                rows.with_columns(changes).write_csv(
                    file, include_header=False, separator="\t", quote_style="never"
                )


def entropy(names):
    def bits(name):
        return sum(n * math.log2(len(name) / n) for n in Counter(name).values()) / len(name)

    return names.map({name: bits(name) for name in names.dropna().unique()}).astype(float)


def rarity(flows):
    places = pd.Series(np.arange(len(flows)))
    nexts = places.groupby([flows["source"], flows["destination"]], observed=True).shift(-1)
    ends = flows["time"].to_numpy("M8[s]").astype(int) + flows["duration"].astype(int)
    clock = ends.rolling(1000, min_periods=1).max().diff().fillna(0).clip(0).cumsum()
    in_time = clock.searchsorted(clock + RECENT_SECONDS, "right") - 1
    lasts = np.fmin(nexts - 1, np.minimum(places + RECENT_FLOWS, in_time)).astype(int)
    groups = pd.factorize(flows["destination"])[0] << 32
    order = np.argsort(groups + places.to_numpy())
    n_others = np.empty(len(flows))
    n_others[order] = places - np.searchsorted(np.sort(groups + lasts), groups[order] + order)
    return 1 / (1 + n_others)


def with_pandas_and_zat(folder):
    from zat.log_to_dataframe import LogToDataFrame

    def read(log, *columns):
        frame = LogToDataFrame().create_dataframe(str(folder / f"{log}.log"), usecols=[*columns])
        return frame.reset_index()

    def names(column):
        return column.astype("str").str.lower().str.removesuffix(".")

    conn = read("conn", *CONN, "uid", "conn_state", "label", "detailedlabel")
    flows = conn[[*CONN]].rename(columns=CONN)
    flows["duration"] = flows["duration"].dt.total_seconds().fillna(0)
    flows.loc[flows["protocol"] == "icmp", ["source_port", "destination_port"]] = None
    flows["failed"] = conn["conn_state"].isin(["S0", "REJ", "RSTOS0", "RSTRH", "SH", "SHR"])
    flows["destination_rarity"] = rarity(flows)

    dns = read("dns", "ts", "uid", "query", "rcode_name")
    name = names(dns["query"])
    dns = dns[["uid"]].assign(
        dns_queries=1,
        dns_failures=dns["rcode_name"].notna() & (dns["rcode_name"] != "NOERROR"),
        dns_name_length=name.str.len(),
        dns_name_entropy=entropy(name),
        dns_name_digits=name.str.count("[0-9]"),
    )

    about = [f"certificate.{each}" for each in ("subject", "issuer")]
    about += [f"certificate.not_valid_{edge}" for edge in ("before", "after")]
    x509 = read("x509", "ts", "fingerprint", *about).drop_duplicates("fingerprint", keep="last")
    subject, issuer, before, after = (x509.set_index("fingerprint")[each] for each in about)
    ssl = read("ssl", "ts", "uid", "version", "server_name", "cert_chain_fps", "validation_status")
    name, leaf = names(ssl["server_name"]), names(ssl["cert_chain_fps"]).str.split(",").str[0]
    status, version = ssl["validation_status"].astype("str"), ssl["version"].astype("str")
    is_self_signed = status.str.contains("^self.signed certificate$").where(status.notna())
    is_own_issuer = subject.astype("str") == issuer.astype("str")
    ssl = ssl[["uid"]].assign(
        tls_no_server_name=name.isna(),
        tls_name_length=name.str.len(),
        tls_name_entropy=entropy(name),
        tls_old_version=version.str.contains("^(?:SSL|TLSv1[01]?$)").where(version.notna()) * 1.0,
        tls_self_signed=leaf.map(is_own_issuer).fillna(is_self_signed).astype(float),
        tls_certificate_days=leaf.map((after - before).dt.total_seconds() / 86_400),
    )
    ssl["tls_old_version"] = ssl["tls_old_version"].astype(float)

    http = read("http", "ts", "uid", "method", "host", "uri", "user_agent", "status_code")
    name = names(http["host"]).str.replace(r":\d+$", "", regex=True)
    http = http[["uid"]].assign(
        http_requests=1,
        http_failures=(http["status_code"] >= 400).fillna(False),
        http_posts=http["method"] == "POST",
        http_no_user_agent=http["user_agent"].isna(),
        http_no_server_name=name.isna() | name.str.fullmatch(r"[\d.]+|\[.*\]"),
        http_name_entropy=entropy(name),
        http_uri_length=http["uri"].astype("str").str.len(),
    )
    for records in (dns, ssl, http):
        how = {name: "sum" if name in SUMMED else "max" for name in records.columns[1:]}
        summed = records.groupby("uid", sort=False, observed=True).agg(how).astype(float)
        flows[summed.columns] = summed.reindex(conn["uid"]).to_numpy()
    return flows.join(conn[["label", "detailedlabel"]])


def logs():
    return made(kept() / "zeek-copies", write_copies)


def check(theirs):
    ours = ds.extract_flows(logs())
    assert ours.columns == list(theirs.columns)
    for name in ours.select(pl.selectors.numeric(), "failed").columns:
        mine = ours[name].cast(float).to_numpy()
        np.testing.assert_allclose(mine, theirs[name].astype(float), atol=0.006, err_msg=name)


ROWS = [
    Row(
        "extract-flows",
        lambda: Work(partial(ds.extract_flows, logs())),
        {"pandas and zat": lambda: Work(partial(with_pandas_and_zat, logs()), check)},
        threads=1,
    )
]
