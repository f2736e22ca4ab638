"""Write docs/reproduction.md: each paper's figures beside ours, on the nearest public data.

Sections that are not named stay as they are. Every figure of ours, and every verdict, is computed.
`do-ids-models` needs imbalanced-learn. If DRIFTSIEVE_KEEP names a folder, each finished seed of
FeSA and `do-ids` is kept there, so that a stopped run goes on.
"""

import re
from pathlib import Path

from benchmarks.papers.do_ids import do_ids, do_ids_models
from benchmarks.papers.fesa import fesa, fesa_elderan
from benchmarks.papers.genetic import genetic
from benchmarks.papers.hibfs import hibfs
from benchmarks.papers.scenario_stack import scenario_stack
from driftsieve.io.atomic import atomic_write

PAGE = Path(__file__).parents[2] / "docs" / "reproduction.md"
INTRODUCTION = """# The papers, reproduced

Each paper's figures stand beside ours on the nearest public data. In ours, features are selected
and models tuned on training rows only. Intervals are the paired 95% intervals of
[compare](compare.md). The figures and verdicts on this page are written by

    DRIFTSIEVE_DATA=DIR python -m benchmarks reproduce [SECTION...]
"""
CASES = {
    "fesa": ("FeSA", fesa),
    "fesa-elderan": ("FeSA on EldeRan", fesa_elderan),
    "genetic": ("Imbalance-aware genetic selection", genetic),
    "scenario-stack": ("Per-scenario stacking", scenario_stack),
    "hibfs": ("HIBFS", hibfs),
    "do-ids": ("DO-IDS", do_ids),
    "do-ids-models": ("DO-IDS with other classifiers", do_ids_models),
}


def write_section(title, blocks):
    page = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
    bodies = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", page, re.M | re.S))
    bodies[title] = "\n\n".join(blocks)
    titles = [each for each, _ in CASES.values() if each in bodies]
    parts = [INTRODUCTION, *(f"## {each}\n\n{bodies[each].strip()}\n" for each in titles)]
    with atomic_write(PAGE) as file:
        file.write("\n".join(parts).encode())


def main(given):
    for name in given.cases:
        title, section = CASES[name]
        write_section(title, section())
        print(f"wrote {name}", flush=True)
