"""What the reproductions share: splits, and the wording of tables and claims."""

import json
import os
import textwrap
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split

import driftsieve as ds


def kept(name, measure):
    """`measure()`, or what an earlier run left in the folder DRIFTSIEVE_KEEP."""
    if not os.environ.get("DRIFTSIEVE_KEEP"):
        return measure()
    path = Path(os.environ["DRIFTSIEVE_KEEP"]) / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def split(table, label, seed):
    """Training rows and a stratified, random quarter."""
    rows = np.arange(table.height)
    sides = train_test_split(rows, test_size=0.25, stratify=table[label], random_state=seed)
    return [table[side] for side in sides]


def two_classes(table, label="label"):
    is_normal = pl.col(label).str.to_lowercase().is_in(["normal", "benign"])
    named = pl.when(is_normal).then(pl.lit("normal")).otherwise(pl.lit("attack"))
    return table.with_columns(named.alias(label))


def compare(*arguments, **keywords):
    comparison = ds.compare(*arguments, **keywords)
    if failed := [run for run in comparison.runs if run.error]:
        raise SystemExit(f"{failed[0].method}: {failed[0].error}")
    return comparison


def prose(text):
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def grid(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def claim(text, holds, evidence):
    """`holds` is None where the figures do not decide."""
    verdict = {True: "holds", False: "does not hold", None: "is not shown"}[holds]
    return prose(f"The claim that {text} **{verdict}** here: {evidence}.")


def is_behind(gain):
    """Whether a rival is behind; None if its interval spans zero."""
    return True if gain.high < 0 else False if gain.low > 0 else None


def interval(gain):
    return f"{gain.mean:+.4f} [{gain.low:+.4f}, {gain.high:+.4f}]"


def percents(figures, *names):
    return " / ".join(f"{100 * figures[name]:.1f}" for name in names)
