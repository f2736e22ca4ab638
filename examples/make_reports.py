"""Write synthetic Cuckoo 2 and CAPE reports, a folder per year, with their manifest.csv.

    python examples/make_reports.py reports/

The ransomware drifts. It always walks folders and renames files, but over the years it trades the
old cryptography API for the new one, which goodware uses too.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path

YEARS = range(2018, 2024)
# API -> category, and its chance in goodware, in the first year's ransomware and in the last's.
APIS = {
    "FindFirstFileExW": ("file", 0.35, 0.9, 0.9),
    "MoveFileWithProgressW": ("file", 0.1, 0.8, 0.8),
    "GetVolumeNameForVolumeMountPointW": ("file", 0.08, 0.6, 0.7),
    "NtTerminateProcess": ("process", 0.2, 0.7, 0.75),
    "CreateWindowExW": ("ui", 0.8, 0.2, 0.2),
    "CryptAcquireContextW": ("crypto", 0.05, 1.0, 0.05),
    "CryptEncrypt": ("crypto", 0.01, 0.95, 0.0),
    "CryptGenKey": ("crypto", 0.02, 0.9, 0.02),
    "BCryptEncrypt": ("crypto", 0.15, 0.0, 0.9),
    "ControlService": ("services", 0.05, 0.05, 0.7),
    "NtCreateFile": ("file", 1.0, 1.0, 1.0),
    "NtWriteFile": ("file", 0.8, 0.9, 0.9),
    "NtReadFile": ("file", 0.8, 0.8, 0.8),
    "RegOpenKeyExW": ("registry", 0.9, 0.9, 0.9),
    "RegQueryValueExW": ("registry", 0.7, 0.7, 0.7),
    "RegSetValueExW": ("registry", 0.4, 0.5, 0.3),
    "LdrLoadDll": ("system", 0.9, 0.9, 0.9),
    "GetSystemInfo": ("system", 0.5, 0.5, 0.5),
    "NtAllocateVirtualMemory": ("process", 0.9, 0.9, 0.9),
    "NtDelayExecution": ("system", 0.4, 0.4, 0.4),
    "getaddrinfo": ("network", 0.3, 0.5, 0.2),
}


def trace(rng, ransomware: bool, progress: float, length: int) -> list[str]:
    calls = []
    for api, (_, goodware, first, last) in APIS.items():
        if rng.random() < (first + progress * (last - first) if ransomware else goodware):
            calls += [api] * rng.randint(1, length)
    rng.shuffle(calls)
    return calls


def cuckoo_behavior(calls: list[str], written: list[str]) -> dict:
    records = [
        {
            "category": APIS[api][0],
            "status": 1,
            "stacktrace": [],
            "api": api,
            "return_value": 0,
            "arguments": {"handle": f"0x{place:08x}", "filepath": "C:\\Users\\user\\file.tmp"},
            "time": 1_700_000_000 + place / 1000,
            "tid": 2204,
            "flags": {},
        }
        for place, api in enumerate(calls)
    ]
    return {
        "apistats": {"2200": Counter(calls)},
        "processes": [{"pid": 2200, "process_name": "sample.exe", "calls": records}],
        "summary": {"file_written": written} if written else {},
    }


def cape_behavior(calls: list[str], written: list[str]) -> dict:
    records = [
        {
            "timestamp": "2023-11-14 22:13:20,000",
            "category": APIS[api][0].replace("file", "filesystem"),
            "api": api,
            "status": True,
            "return": "0x00000000",
            "arguments": [{"name": "FileName", "value": "C:\\Users\\user\\file.tmp"}],
            "repeated": 0,
        }
        for api in calls
    ]
    return {
        "processes": [{"process_id": 2200, "process_name": "sample.exe", "calls": records}],
        "summary": {"files": written, "write_files": written},
    }


def write(folder: Path, per_year: int = 100, length: int = 5, seed: int = 0) -> None:
    """`length` is the most times that a sample calls one API."""
    rng = random.Random(seed)
    manifest = ["sha256,label,first_seen"]
    for year in YEARS:
        (folder / str(year)).mkdir(parents=True, exist_ok=True)
        for number in range(per_year):
            ransomware, is_cape = number % 3 == 0, rng.random() < 0.3
            calls = trace(rng, ransomware, YEARS.index(year) / (len(YEARS) - 1), length)
            n_files = int(rng.lognormvariate(2 if ransomware else 1, 1))
            written = [f"C:\\Users\\user\\{n % 4}\\{n}.dat" for n in range(n_files)]
            digest = f"{rng.getrandbits(256):064x}"
            report = {
                "info": {"version": "2.4-CAPE" if is_cape else "2.0.7", "score": 9 * ransomware},
                "target": {"category": "file", "file": {"sha256": digest}},
                "signatures": [{"name": "ransomware_files"}] * ransomware,
                "behavior": (cape_behavior if is_cape else cuckoo_behavior)(calls, written),
            }
            (folder / str(year) / f"{digest}.json").write_text(json.dumps(report, indent=4))
            date = f"{year}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
            manifest.append(f"{digest},{'ransomware' if ransomware else 'goodware'},{date}")
    (folder / "manifest.csv").write_text("\n".join([*manifest, ""]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--per-year", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    write(given.folder, given.per_year, seed=given.seed)
