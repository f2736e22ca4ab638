"""`driftsieve compare`."""

import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from driftsieve.cli.audit import say_left_out
from driftsieve.cli.console import say, say_json, say_list, say_table
from driftsieve.cli.options import (
    NEW_ROWS,
    ROLES,
    SEARCH,
    AsJson,
    Data,
    FalseAlarmRate,
    Report,
    flag,
    is_delimited,
    option,
    save_report,
    shared_options,
    written,
)
from driftsieve.errors import InputError
from driftsieve.report import cautions

if TYPE_CHECKING:
    from driftsieve.analysis.comparison import Comparison
    from driftsieve.analysis.ranks import Ranking
    from driftsieve.report.tables import Table

_PROTOCOL = {
    "output": written(
        "Write a row per method, fold and seed. A .tex or .md file gets the summary tables."
    ),
    "methods": option(
        str,
        "A,B,...",
        "Names as for --method; * is all of them, and ROW=METHOD names a row.  "
        "[default: auto,genetic,hibfs,info-gain,cfs]",
    ),
    "test": option(
        list[str], "DATA", "Test on these rows, instead of cross-validating. Repeat for more."
    ),
    "folds": option(int, "N", "How many folds to cross-validate on.  [default: 5]"),
    "repeats": option(int, "N", "How many times to run, each with another seed.  [default: 1]"),
    "metric": option(
        str, "NAME", "The figure to compare by, such as auc or detection@1%.  [default: macro_f1]"
    ),
    "baseline": option(str, "ROW", "The method to compare the others with.  [default: all]"),
    "max_evaluations": option(int, "N", "The most subsets that a method may try on a fold."),
    "equal_size": flag("--equal-size", "Cut or fill every subset to exactly --max-features."),
    "false_alarm_rate": FalseAlarmRate,
    "period": NEW_ROWS["period"],
    "separate": flag(
        "--separate", "Treat each DATA as its own table, and rank the methods over them."
    ),
    "per_table": option(
        list[str],
        "TABLE.OPTION=VALUE",
        "Set an option for one table, as in flows.time=ts. Repeat for more.",
    ),
}
_OF_SEVERAL = {
    "settings": option(
        list[str],
        "[ROW.]NAME=VALUE",
        "Set a parameter of one method, or of all that have it.",
        "--set",
    )
}
_TEXTS = (".tex", ".md")
_REPEATING = ("benign", "unlabelled", "ignore", "use", "only", "test")
_COUNTS = ("folds", "max_rows")


@shared_options(_PROTOCOL | ROLES | SEARCH | _OF_SEVERAL)
def compare(
    data: Data,
    report: Report = None,
    as_json: AsJson = False,
    **keywords: Any,
) -> None:
    """Measure which method works best on your rows."""
    from driftsieve.io.write import check_output
    from driftsieve.workflows.compare.comparison import compare
    from driftsieve.workflows.compare.tables import compare_tables

    output, per_table = keywords.pop("output", None), _by_table(keywords.pop("per_table", []))
    if output and not output.lower().endswith(_TEXTS):
        check_output(output, also=_TEXTS)
    keywords["verbose"] = sys.stderr.isatty()
    result: Comparison | Ranking
    if keywords.pop("separate", False):
        result = compare_tables(data, per_table=per_table, **keywords)
    elif per_table:
        raise InputError("--per-table needs --separate; without it, all files are one table")
    else:
        result = compare(data, **keywords)
    if output:
        _write(result, output)
    save_report(result, report)
    if as_json:
        say_json(asdict(result))
    else:
        _say_result(result)


def _by_table(texts: list[str]) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for text in texts:
        key, _, value = text.partition("=")
        table, _, name = key.rpartition(".")
        if not (table and value):
            raise InputError(f"--per-table takes TABLE.OPTION=VALUE, not {text!r}")
        own, name = tables.setdefault(table, {}), name.replace("-", "_")
        if name in _REPEATING:
            own.setdefault(name, []).append(value)
        elif name in _COUNTS and not value.isdecimal():
            raise InputError(f"--per-table {key} takes a whole number, not {value!r}")
        else:
            own[name] = int(value) if name in _COUNTS else value
    return tables


def _write(result: "Comparison | Ranking", path: str) -> None:
    import polars as pl

    from driftsieve.io.atomic import atomic_write
    from driftsieve.io.write import write_table
    from driftsieve.report.tables import to_latex, to_markdown

    if path.lower().endswith(_TEXTS):
        text = (to_latex if path.lower().endswith(".tex") else to_markdown)(result)
        with atomic_write(path) as file:
            file.write(text.encode())
        return
    table = result.table()
    if is_delimited(path):  # a cell holds no list
        lists = [json.dumps(each, ensure_ascii=False) for each in table["features"].to_list()]
        table = table.with_columns(features=pl.Series(lists))
    write_table(table, path)


def _say_result(result: "Comparison | Ranking") -> None:
    from driftsieve.analysis.comparison import Comparison
    from driftsieve.report import tables

    if isinstance(result, Comparison):
        _say_tables(tables.quality(result, ".4f"), tables.costs(result))
        _say_tables(tables.by_period(result), tables.fold_dates(result))
        say_list("Take care:", cautions.of_comparison(result))
        say_left_out(result.left_out)
        return
    for name, comparison in result.tables.items():
        say(f"Table {name!r}")
        _say_tables(tables.quality(comparison, ".4f"))
        say_left_out(comparison.left_out)
    _say_tables(tables.mean_ranks(result))
    say_list("Take care:", cautions.of_ranking(result))


def _say_tables(*tables: "Table") -> None:
    for caption, header, rows in tables:
        if rows:
            say(caption)
            say_table(header, rows)
