"""Folders of sandbox reports."""

import gzip
import json
import random
import runpy

from benchmarks.inputs.office import EXAMPLES
from benchmarks.inputs.public import data_folder
from benchmarks.timing.row import kept, made


def long_reports():
    """Synthetic, and mostly calls."""
    write = runpy.run_path(str(EXAMPLES / "make_reports.py"))["write"]
    return made(kept() / "reports", lambda folder: write(folder, 40, 500))


def real_reports():
    """Variants of MLRan's Cuckoo reports, in which the name and a tenth of the strings differ."""
    return made(kept() / "report-variants", _write_variants)


def many_reports(count):
    """Synthetic, of 3,000 tokens each, of which half occur in no other report."""
    return made(kept() / f"reports-{count}", lambda folder: _write_synthetic(folder, count))


def _write_variants(folder):
    folder.mkdir()
    for path in (data_folder() / "malware/reports").glob("cuckoo*"):
        report, name = json.loads(gzip.decompress(path.read_bytes())), path.name[7:12]
        strings, report["strings"] = report["strings"], "STRINGS"
        text = json.dumps(report, indent=4)
        for number in range(100):
            own = [each + f"{number}" * (at % 10 == 0) for at, each in enumerate(strings)]
            variant = text.replace(f"{name}.", f"{name}{number}.").replace(
                '"STRINGS"', json.dumps(own)
            )
            (folder / f"{name}_{number}.json").write_text(variant)


def _write_synthetic(folder, n_reports):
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
