"""`driftsieve compare`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftsieve.cli.console import say, say_json, say_table
from driftsieve.cli.figures import number
from driftsieve.cli.fit import check_output_file, say_left_out
from driftsieve.cli.options import ROLES, SEARCH, AsJson, Data, option, shared_options
from driftsieve.cli.reporting import Report, check_report, save_report
from driftsieve.errors import InputError

if TYPE_CHECKING:
    from driftsieve.analysis.comparison import Comparison, Summary

_PROTOCOL = {
    "methods": option(
        str,
        "A,B,...",
        "ROW=METHOD names a row, and * is every method.  "
        "[default: auto,genetic,hibfs,info-gain,cfs]",
    ),
    "test": option(list[str], "DATA", "Test on these rows, in place of folds. Repeats."),
    "folds": option(int, "N", "Outer folds.  [default: 5]"),
    "repeats": option(int, "N", "Run again with the next seeds.  [default: 1]"),
    "metric": option(str, "NAME", "What differences are in.  [default: macro_f1]"),
    "baseline": option(str, "ROW", "What differences are from.  [default: all]"),
    "max_evaluations": option(int, "N", "The most subsets that a method may try on a fold."),
}
_SETTINGS = {
    "settings": Annotated[
        list[str] | None,
        Option("--set", metavar="[ROW.]NAME=VALUE", help="A parameter of one method or of all."),
    ]
}
_SHOWN = {"detection_rate": "detection", "false_alarm_rate": "false alarms", "macro_f1": "macro-F1"}


@shared_options(_PROTOCOL | ROLES | SEARCH | _SETTINGS)
def compare(
    data: Data,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="Write a row per method, fold and seed."),
    ] = None,
    equal_size: Annotated[
        bool, Option("--equal-size", help="Cut or fill every subset to exactly --max-features.")
    ] = False,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Put methods side by side on the same folds."""
    from driftsieve.io.write import check_output

    if output == "-":
        raise InputError("-o takes a file here; --json prints the same rows")
    if output is not None:
        check_output(output)
        check_output_file(output, [*data, *keywords.get("test", ())])
    check_report(report)
    from driftsieve.workflows.compare import compare

    comparison = compare(data, equal_size=equal_size, verbose=sys.stderr.isatty(), **keywords)
    if output is not None:
        _write_runs(comparison, output)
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
    shown = {comparison.metric: comparison.metric} | _SHOWN
    say(
        f"On {comparison.protocol}, choosing among {comparison.n_candidates:,} features. "
        f"Benign: {comparison.benign!r}."
    )
    say()
    gain = f"{shown[comparison.metric]} less {comparison.baseline} [95%]"
    header = ["method", "features", *shown.values(), gain, "stability", "subsets"]
    say_table(
        [*header, "select s", "train s", "predict s"],
        [_row(each, list(shown), comparison.baseline) for each in comparison.summaries],
    )
    say()
    for each in comparison.summaries:
        if each.error:
            n_tried = each.n_failed + each.n_runs
            say(f"{each.method} failed in {each.n_failed} of {n_tried} runs: {each.error}")
    if n_cut := sum(run.cut_short for run in comparison.runs):
        say(f"The budget cut {n_cut} runs short.")
    if comparison.interrupted:
        say("Interrupted: only the finished runs are shown.")
    if comparison.seen_share:
        say(f"{comparison.seen_share:.2%} of test rows have the very features of a training row.")
    say_left_out(comparison.left_out)


def _row(summary: "Summary", metrics: list[str], baseline: str) -> list[str]:
    if not summary.n_runs:
        return [summary.method, *["n/a"] * (len(metrics) + 7)]
    gain = summary.difference
    interval = _unless_nan(" [{:+.4f}, {:+.4f}]", gain.low, gain.high)
    return [
        summary.method,
        f"{summary.n_features:,.1f}",
        *(
            number(summary.mean[name]) + _unless_nan(" ±{:.4f}", summary.spread[name])
            for name in metrics
        ),
        "" if summary.method == baseline else _unless_nan("{:+.4f}", gain.mean) + interval,
        _unless_nan("{:.2f}", summary.stability) or "n/a",
        f"{summary.evaluations:,.0f}",
        *(_unless_nan("{:.2f}", seconds) or "n/a" for seconds in summary.seconds.values()),
    ]


def _unless_nan(form: str, *values: float) -> str:
    return form.format(*values) if all(value == value for value in values) else ""
