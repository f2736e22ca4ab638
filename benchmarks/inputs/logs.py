"""Synthetic flows, as CSV and as Zeek's logs."""

import numpy as np
import polars as pl

from driftsieve.io.layouts import layouts


def write_logs(folder, n_rows):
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
