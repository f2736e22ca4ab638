"""`driftsieve compare`."""

import json
import sys
from dataclasses import asdict
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftsieve.cli.audit import say_left_out
from driftsieve.cli.console import say, say_json, say_list, say_table
from driftsieve.cli.figures import TITLES, number
from driftsieve.cli.options import (
    ROLES,
    SEARCH,
    AsJson,
    Data,
    Report,
    flag,
    option,
    save_report,
    shared_options,
    written,
)
from driftsieve.errors import InputError
from driftsieve.report import cautions

if TYPE_CHECKING:
    from driftsieve.analysis.comparison import Comparison, Summary

_PROTOCOL = {
    "table": written("Write a row per method, fold and seed."),
    "methods": option(
        str,
        "A,B,...",
        "Names as for --method; * is all of them, and ROW=METHOD names a row.  "
        "[default: auto,genetic,hibfs,info-gain,cfs]",
    ),
    "test": option(list[str], "DATA", "Test on these rows, in place of folds. Repeats."),
    "folds": option(int, "N", "Outer folds.  [default: 5]"),
    "repeats": option(int, "N", "Run again with the next seeds.  [default: 1]"),
    "metric": option(str, "NAME", "What differences are in.  [default: macro_f1]"),
    "baseline": option(str, "ROW", "What differences are from.  [default: all]"),
    "max_evaluations": option(int, "N", "The most subsets that a method may try on a fold."),
    "equal_size": flag("--equal-size", "Cut or fill every subset to exactly --max-features."),
}
_OF_SEVERAL = {
    "settings": option(
        list[str], "[ROW.]NAME=VALUE", "A parameter of one method or of all.", "--set"
    )
}
_SHOWN = ("detection_rate", "false_alarm_rate", "macro_f1")


@shared_options(_PROTOCOL | ROLES | SEARCH | _OF_SEVERAL)
def compare(
    data: Data,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Put methods side by side on the same folds."""
    if (table := keywords.pop("table", None)) == "-":
        raise InputError("-o takes a file here; --json prints the same rows")
    from driftsieve.workflows.compare.comparison import compare

    comparison = compare(data, verbose=sys.stderr.isatty(), **keywords)
    if table:
        _write_runs(comparison, table)
    save_report(comparison, report)
    if as_json:
        say_json(asdict(comparison))
    else:
        _say_comparison(comparison)


def _write_runs(comparison: "Comparison", path: str) -> None:
    import polars as pl

    from driftsieve.io.write import write_table

    table = comparison.table()
    if Path(path).suffix.lower() in (".csv", ".tsv"):  # a cell holds no list
        lists = [json.dumps(run.features, ensure_ascii=False) for run in comparison.runs]
        table = table.with_columns(features=pl.Series(lists))
    write_table(table, path)


def _say_comparison(comparison: "Comparison") -> None:
    shown = {key: TITLES.get(key, key) for key in (comparison.metric, *_SHOWN)}
    say(
        f"On {comparison.protocol}, choosing among {comparison.n_candidates:,} features. "
        f"Benign: {comparison.benign!r}."
    )
    gain = f"minus {comparison.baseline} [95% interval]"
    first, *others = shown.values()
    header = ["method", "features", first, gain, *others, "stability", "subsets"]
    say_table(
        [*header, "select s", "train s", "predict s"],
        [_row(each, list(shown), comparison.baseline) for each in comparison.summaries],
    )
    say_list("Take care:", cautions.of_comparison(comparison))
    say_left_out(comparison.left_out)


def _row(summary: "Summary", metrics: list[str], baseline: str) -> list[str]:
    if not summary.n_runs:
        return [summary.method, *["n/a"] * (len(metrics) + 7)]
    gain = summary.difference
    difference = number(gain.mean, "+.4f") + _if_known(" [{:+.4f}, {:+.4f}]", gain.low, gain.high)
    first, *others = (
        number(summary.mean[name]) + _if_known(" ±{:.4f}", summary.spread[name]) for name in metrics
    )
    return [
        summary.method,
        f"{summary.n_features:,.1f}",
        first,
        "" if summary.method == baseline else difference,
        *others,
        number(summary.stability, ".2f"),
        f"{summary.evaluations:,.0f}",
        *(number(seconds, ".3f") for seconds in summary.seconds.values()),
    ]


def _if_known(form: str, *values: float) -> str:
    return "" if any(map(isnan, values)) else form.format(*values)
