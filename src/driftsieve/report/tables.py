"""A comparison's tables as cells, and as LaTeX or Markdown. Users' names stay text in both."""

import re
from collections.abc import Callable
from math import isnan
from typing import NamedTuple

from driftsieve.analysis.comparison import Comparison
from driftsieve.analysis.intervals import Interval
from driftsieve.analysis.ranks import Ranking
from driftsieve.display import printable
from driftsieve.errors import InputError
from driftsieve.report import cautions
from driftsieve.report.words import metric_name, number

_SHOWN = ("detection_rate", "false_alarm_rate", "macro_f1")
# Brackets and stars would be read as arguments of the line break before them.
_LATEX = str.maketrans(
    {char: "\\" + char for char in "{}$&#_%"}
    | {char: "{" + char + "}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)
_MARKDOWN = re.compile(r"[\\`*_{}\[\]<>|&~#!$@^]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


def to_latex(result: Comparison | Ranking) -> str:
    r"""The tables of what `compare` or `compare_tables` returned, for `\input`.

    >>> import driftsieve as ds
    >>> found = ds.compare(ds.make_drifting(500), "info-gain", time="seen", model="naive-bayes")
    >>> print(ds.to_latex(found).splitlines()[1])
    \begin{table}
    """
    return "% Needs \\usepackage{adjustbox,booktabs}\n" + _spelled(result, _latex)


def to_markdown(result: Comparison | Ranking) -> str:
    """The tables of what `compare` or `compare_tables` returned, in GitHub's Markdown.

    >>> import driftsieve as ds
    >>> found = ds.compare(ds.make_drifting(500), "info-gain", time="seen", model="naive-bayes")
    >>> ds.to_markdown(found).splitlines()[2][:21]
    '| method | features |'
    """
    return _spelled(result, _markdown)


def quality(comparison: Comparison, form: str = ".3f") -> Table:
    metric, baseline, rate = comparison.metric, comparison.baseline, comparison.false_alarm_rate
    shown = list(dict.fromkeys([metric, *_SHOWN]))
    rows = []
    for each in comparison.summaries:
        first, *others = (
            with_ends(each.interval.get(key), ".4f" if key == "false_alarm_rate" else form)
            for key in shown
        )
        gain = "" if each.method == baseline else with_ends(each.difference, "+z" + form)
        rows.append([each.method, number(each.n_features, ",.1f"), first, gain, *others])
    title, *titles = map(metric_name, shown)
    asked = "" if rate is None else f" Each threshold is set for {100 * rate:g}% false alarms."
    return Table(
        f"On {comparison.protocol}, choosing among {comparison.n_candidates:,} features. "
        f"Benign: {comparison.benign!r}.{asked} In brackets, 95% intervals.",
        ["method", "features", title, f"minus {baseline}", *titles],
        rows,
    )


def costs(comparison: Comparison) -> Table:
    rows = [
        [
            each.method,
            number(each.stability, ".2f"),
            number(each.evaluations, ",.0f"),
            *map(number, each.seconds.values()),
        ]
        for each in comparison.summaries
        if each.n_runs
    ]
    header = ["method", "stability", "subsets", "select s", "train s", "predict s"]
    return Table("Stability and cost, per run.", header, rows)


def by_period(comparison: Comparison) -> Table:
    """No rows for fewer than two periods."""
    metric, methods = comparison.metric, [each for each in comparison.summaries if each.n_runs]
    figures = [{own["period"]: own for own in each.periods} for each in methods]
    rows = []
    for period in sorted(set().union(*figures)):
        found = [each.get(period, {}) for each in figures]
        counts = [f"{max(own.get(key, 0) for own in found):,}" for key in ("rows", "attacks")]
        rows.append([period, *counts, *(number(own.get(metric)) for own in found)])
    rows.append(["mean (AUT)", "", "", *(number(each.aut[metric]) for each in methods)])
    return Table(
        f"By {comparison.period}: {metric_name(metric)}, and its area under time.",
        [str(comparison.period), "rows", "attacks", *(each.method for each in methods)],
        rows if len(rows) > 2 else [],
    )


def fold_dates(comparison: Comparison) -> Table:
    rows = [list(map(str, vars(each).values())) for each in comparison.folds]
    return Table("The folds' dates.", ["fold", "trained from", "to", "tested from", "to"], rows)


def mean_ranks(ranking: Ranking) -> Table:
    rows = [
        [method, f"{rank:.2f}"]
        + [
            f"{number(own[method].mean.get(ranking.metric))} ({ranking.ranks[name][method]:g})"
            for name, own in ranking.tables.items()
        ]
        for method, rank in ranking.mean_ranks.items()
    ]
    return Table(
        f"Each table's {metric_name(ranking.metric)}, with the rank in brackets; 1 is the best. "
        f"Mean ranks differ clearly if they are {ranking.critical_difference:.2f} apart.",
        ["method", "mean rank", *ranking.tables],
        rows,
    )


def with_ends(interval: Interval | None, form: str = ".3f") -> str:
    if interval is None:
        return "n/a"
    mean, low, high = (number(value, form) for value in vars(interval).values())
    return mean if isnan(interval.low) else f"{mean} [{low}, {high}]"


def _spelled(result: Comparison | Ranking, spell: Callable[[Table], str]) -> str:
    """The tables as text. The first carries the cautions, since readers will not see the
    terminal.
    """
    if isinstance(result, Ranking):
        warnings, tables = cautions.of_ranking(result), [mean_ranks(result)]
        for name, own in result.tables.items():
            table = quality(own)
            tables.append(table._replace(caption=f"Table {name!r}. {table.caption}"))
    elif isinstance(result, Comparison):
        warnings = cautions.of_comparison(result)
        tables = [each(result) for each in (quality, by_period, fold_dates)]
    else:
        kind = type(result).__name__
        raise InputError(f"this takes the result of compare or compare_tables, not a {kind}")
    tables[0] = tables[0]._replace(caption=" ".join([tables[0].caption, *warnings]))
    return "\n".join(spell(table) for table in tables if table.rows)


def _latex(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (table.header, *table.rows))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped(table.caption)}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.9\textheight}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(text))

    header, *rows = (f"| {' | '.join(map(escaped, row))} |" for row in (table.header, *table.rows))
    rule = "|---|" + "--:|" * (len(table.header) - 1)
    return "\n".join([escaped(table.caption), "", header, rule, *rows]) + "\n"
