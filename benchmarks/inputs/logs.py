"""Synthetic logs: flows as CSV and as Zeek writes them, and a web log."""

import numpy as np
import polars as pl

from benchmarks.timing.row import kept, made
from driftsieve.extract.insider.config import Config
from driftsieve.io.layouts import layouts

LOG_ROWS, ROWS_PER_DAY = 200_000, 60_000
SITES = {
    name: [host for host in hosts if "*" not in host] or ["keylog.example"]
    for name, hosts in Config().site_categories.items()
}


def flow_log(name):
    return made(kept() / "logs", lambda folder: _write_flows(folder, LOG_ROWS)) / name


def web_log(n_rows):
    folder = made(kept() / f"web-{n_rows}", lambda folder: _write_visits(folder, n_rows))
    return folder / "http.csv"


def _write_flows(folder, n_rows):
    folder.mkdir()
    conn = layouts()["zeek"]
    fields = dict(zip(conn.header[:-1], conn.types[:-1], strict=True))  # all but ip_proto
    random = np.random.default_rng(0)

    def words(*choices):
        return pl.Series(choices).gather(random.integers(len(choices), size=n_rows))

    def counts():
        return random.lognormal(4, 3, n_rows).astype(np.int64)

    flows = pl.DataFrame(
        {
            "proto": words("tcp", "udp", "icmp"),
            "service": words("http", "dns", "ssl", "ssh", "other"),
            **{f"count_{i}": counts() for i in range(24)},
            **{f"rate_{i}": random.random(n_rows).round(4) for i in range(15)},
            "label": words("normal", "dos", "port scan"),
        }
    )
    flows.write_csv(folder / "flows.csv")
    flows.write_csv(folder / "quoted.csv", quote_style="non_numeric")

    makers = {
        "time": lambda: (1.7e9 + random.random(n_rows).cumsum()).round(6),
        "interval": lambda: pl.Series(random.random(n_rows).round(6)).scatter(
            range(0, n_rows, 3), None
        ),
        "addr": lambda: "10.0.3." + pl.Series(random.integers(255, size=n_rows)).cast(pl.String),
        "port": lambda: random.integers(65536, size=n_rows),
        "count": counts,
        "bool": lambda: words("T", "F"),
        "set": lambda: words(None, None, "CHhAvVGS1DHFjwGM9"),
    }
    conn = pl.DataFrame(
        {
            name: makers.get(kind, lambda: words("SF", "S0", "ShADadfF", None))()
            for name, kind in fields.items()
        }
    ).with_columns(uid="C" + pl.Series(random.integers(2**60, size=n_rows)).cast(pl.String))
    header = (
        "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
        "#open\t2024-01-01-00-00-00\n#fields\t{}\n#types\t{}\n"
    ).format("\t".join(fields), "\t".join(fields.values()).replace("set", "set[string]"))
    rows = conn.write_csv(include_header=False, separator="\t", null_value="-")
    (folder / "conn.log").write_text(header + rows + "#close\t2024-01-02-00-00-00\n")
    conn.head(n_rows // 4).write_ndjson(folder / "conn.jsonl")


def _write_visits(folder, n_rows):
    folder.mkdir()
    rng = np.random.default_rng(0)
    listed = [host for hosts in SITES.values() for host in hosts]
    hosts = pl.Series(listed + [f"site{number}.example" for number in range(500)])
    with (folder / "http.csv").open("wb") as file:
        for day in range(n_rows // ROWS_PER_DAY):
            seconds = np.sort(rng.integers(5 * 3600, 21 * 3600, ROWS_PER_DAY)) + day * 86_400
            events = pl.DataFrame(
                {
                    "time": np.datetime64("2010-01-01", "ms") + seconds * 1000,
                    "user": rng.integers(1000, 2000, ROWS_PER_DAY),
                    "host": hosts.gather(rng.integers(0, len(hosts), ROWS_PER_DAY)),
                    "token": rng.integers(10**17, 10**18, ROWS_PER_DAY),
                }
            )
            events.select(
                id=pl.format("ID-{}", "token"),
                date=pl.col("time").dt.strftime("%m/%d/%Y %H:%M:%S"),
                user=pl.format("USR{}", "user"),
                pc=pl.format("PC-{}", "user"),
                url=pl.format("http://{}/Some_Article/section/{}.html", "host", "token"),
                content=pl.lit("a few words that stand for the text of the page"),
            ).write_csv(file, include_header=day == 0)
