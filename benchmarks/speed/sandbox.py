"""`extract sandbox` beside a quick JSON parser and a few lines of Python, on one thread."""

from collections import Counter
from functools import partial
from itertools import pairwise

import msgspec
import polars as pl

import driftsieve as ds
from benchmarks.inputs.reports import long_reports, real_reports
from benchmarks.timing.row import Row, Work


def reports(folder):
    return (msgspec.json.decode(path.read_bytes()) for path in sorted(folder.rglob("*.json")))


def count_calls(folder):
    return [
        Counter(call["api"] for each in report["behavior"]["processes"] for call in each["calls"])
        for report in reports(folder)
    ]


def calls():
    def check(counts):
        ours = ds.extract_sandbox(long_reports()).select(pl.sum_horizontal("^api:.*$")).to_series()
        assert sorted(ours) == sorted(each.total() for each in counts)

    return Work(partial(count_calls, long_reports()), check)


def collect_tokens(folder):
    """It builds no table, and does not make names and paths neutral."""
    rows = []
    for report in reports(folder):
        behavior = report["behavior"]
        tokens = {f"STRING:{each.lower()}" for each in report["strings"]}
        tokens |= {f"API:{api}" for counts in behavior["apistats"].values() for api in counts}
        for name, entries in behavior.get("summary", {}).items():
            tokens |= {f"{name}:{each.lower()}" for each in entries}
        for process in behavior["processes"]:
            tokens |= {f"PAIR:{a['api']}>{b['api']}" for a, b in pairwise(process["calls"])}
        tokens |= {f"DROP:TYPE:{each['type']}" for each in report.get("dropped", [])}
        rows.append(tokens)
    return rows


ROWS = [
    Row(
        "extract-sandbox",
        lambda: Work(partial(ds.extract_sandbox, long_reports())),
        {"msgspec": calls},
        threads=1,
    ),
    Row(
        "extract-tokens",
        lambda: Work(partial(ds.extract_sandbox, real_reports(), tokens=True)),
        {"msgspec": lambda: Work(partial(collect_tokens, real_reports()))},
        threads=1,
    ),
]
