"""Speed and memory of `extract sandbox --tokens`.

    DRIFTSIEVE_DATA=DIR python benchmarks/tokens.py FOLDER [--reports 10000] [--fit]

Speed: 400 variants of MLRan's four Cuckoo reports, against `json.load` and sets, both on one thread
and timed after their imports. The peer builds no table and no neutral forms. Memory: the command,
on synthetic reports of 3,000 tokens each, of which half occur in no other report.
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

from driftsieve import extract_sandbox


def write_variants(folder: Path) -> list[Path]:
    """A tenth of the strings, and the sample's name, differ from one to the next."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in Path(os.environ["DRIFTSIEVE_DATA"], "malware", "reports").glob("cuckoo*"):
        report, name = json.loads(gzip.decompress(path.read_bytes())), path.name[7:12]
        strings, report["strings"] = report["strings"], "STRINGS"
        text = json.dumps(report, indent=4)
        for number in range(100):
            own = [each + f"{number}" * (at % 10 == 0) for at, each in enumerate(strings)]
            variant = text.replace(f"{name}.", f"{name}{number}.").replace(
                '"STRINGS"', json.dumps(own)
            )
            (folder / f"{name}_{number}.json").write_text(variant)
    return sorted(folder.iterdir())


def by_json_load(paths: list[Path]) -> list[set[str]]:
    rows = []
    for path in paths:
        with path.open("rb") as file:
            report = json.load(file)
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


def write_synthetic(folder: Path, n_reports: int) -> None:
    rng = random.Random(0)
    words = [f"a string that many programs hold, number {number}" for number in range(20_000)]
    keys = [
        f"HKEY_LOCAL_MACHINE\\SOFTWARE\\Microsoft\\Windows\\Key{number}" for number in range(3000)
    ]
    for number in range(n_reports):
        is_attack = number % 2
        calls = [{"api": f"Call{rng.randrange(40 + 2 * is_attack)}"} for _ in range(100)]
        files = [f"C:\\Users\\ann\\Documents\\{rng.randbytes(8).hex()}.doc" for _ in range(100)]
        summary = {"regkey_read": rng.sample(keys, 300), "file_written": files}
        report = {
            "behavior": {"processes": [{"calls": calls}], "summary": summary},
            "strings": rng.sample(words, 1100) + [rng.randbytes(12).hex() for _ in range(1400)],
        }
        path = folder / ("goodware", "ransomware")[is_attack] / f"{number}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(report))


def run_command(*arguments: object) -> str:
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "driftsieve", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - start:.1f} s, peak {usage.ru_maxrss / 2**20:.2f} GB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reports", type=int, default=10_000)
    parser.add_argument("--fit", action="store_true", help="fit on the sparse table too")
    given = parser.parse_args()

    many, table = given.folder / str(given.reports), given.folder / "tokens.parquet"
    if not many.exists():
        write_synthetic(many, given.reports)
    print(
        f"{given.reports:,} reports:",
        run_command("extract", "sandbox", many, "--tokens", "-o", table),
    )
    if given.fit:
        print("fit:", run_command("fit", table, "-o", given.folder / "tokens.sieve"))

    paths = write_variants(given.folder / "variants")
    contenders = {
        "driftsieve": lambda: extract_sandbox(paths, tokens=True, n_jobs=1),
        "json.load": lambda: by_json_load(paths),
    }
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for name, work in [*contenders.items()] * 3:
        start = time.process_time()
        work()
        seconds[name].append(time.process_time() - start)
    for name, each in seconds.items():
        print(f"{name}: {sum(each) / 3:.2f} CPU seconds ({min(each):.2f}-{max(each):.2f})")
    print(f"ratio: {sum(seconds['json.load']) / sum(seconds['driftsieve']):.1f}x")
