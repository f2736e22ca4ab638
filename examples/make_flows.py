"""Write a synthetic Zeek conn.log, and the rules.csv that labels its incidents.

    python examples/make_flows.py flows/

An office browses for two weeks. Every day one host beacons, one scans, and one is in doubt;
with `--quiet`, only on the last day.
Outside addresses come from the ranges reserved for documentation.
"""

import argparse
from pathlib import Path

from driftsieve.synthetic.flows import FIELDS, write

__all__ = ["FIELDS", "write"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--first-day", type=int, default=0, help="days after 2024-03-04")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quiet", action="store_true", help="attacks only on the last day")
    given = parser.parse_args()
    write(given.folder, given.days, given.seed, given.first_day, given.quiet)
