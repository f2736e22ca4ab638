"""Options that several commands share, and the checks on the files that they name."""

import functools
import inspect
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand

from driftsieve.errors import InputError
from driftsieve.io.atomic import check_writable, reserve_output
from driftsieve.parallel import library_threads

Data = Annotated[list[str], Argument(metavar="DATA", help="Files or folders; - is standard input.")]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="The detector's file, as fit saved it.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Report = Annotated[
    str | None, Option(metavar="FILE.html", help="Also write a self-contained HTML report.")
]


def option(kind: Any, metavar: str, meaning: str, *names: str) -> Any:
    return Annotated[kind | None, Option(*names, metavar=metavar, help=meaning)]


def flag(name: str, meaning: str) -> Any:
    return Annotated[bool | None, Option(name, help=meaning)]


def written(meaning: str) -> Any:
    return option(str, "FILE", meaning, "--output", "-o")


def is_delimited(path: str) -> bool:
    """Whether the table written there has no types, so that cells can go in as they were."""
    return path.lower().endswith((".csv", ".tsv"))


def share(meaning: str) -> Any:
    return Annotated[float | None, Option(metavar="SHARE", parser=_share, help=meaning)]


def _share(text: str) -> float:
    try:
        return float(text[:-1] + "e-2" if text.endswith("%") else text)
    except ValueError:
        raise BadParameter(f"{text!r} is not a share like 0.01 or 1%") from None


def column(meaning: str) -> Any:
    return option(str, "COLUMN", meaning)


def columns(meaning: str) -> Any:
    return option(list[str], "COLUMN", f"{meaning} Repeat for more; * is a wildcard.")


Jobs = option(int, "N", "How many threads to use.  [default: every core]")
FalseAlarmRate = share("The share of benign rows that may alert, as in 0.01 or 1%.")
AnotherRate = share("The share of benign rows that may alert.  [default: as in fitting]")

# Groups of options, named as the keywords of the Python functions.
READING = {
    "date_order": option(str, "dmy|mdy", "Whether 01/02/2024 has the day or the month first."),
    "decimal": option(str, ".|,", "The decimal mark, if numbers like 1,234 leave it unclear."),
}
ROLES = READING | {
    "label": column("The column that says whether a row is benign, or which attack it is."),
    "benign": option(
        list[str], "VALUE", "A label that means no attack. Repeat for more; * is a wildcard."
    ),
    "unlabelled": option(
        list[str], "VALUE", "A label that means not known. Repeat for more; * is a wildcard."
    ),
    "time": column("The column of times. With it, tests use later rows than training does."),
    "group": column(
        "The column of users, hosts or families. Without --time, none of them is in both "
        "training and test rows."
    ),
    "ignore": columns("Never use this column as a feature."),
    "use": columns("Allow this column, although the leak audit would leave it out."),
    "only": columns("Choose features only from these columns."),
    "max_rows": option(
        int, "N", "Sample a longer table down to about this many rows.  [default: 1000000]"
    ),
}
SEARCH = {
    "method": option(
        str,
        "NAME",
        "How to choose features: auto, fesa, genetic, hibfs, info-gain, mifs, mrmr, boruta, l1, "
        "stability, importance, svm-rfe, cfs, best-first, greedy, genetic-search, evolutionary, "
        "harmony, vote, do-ids, scenario-stack, novelty, pca or all.  [default: auto]",
    ),
    "model": option(
        str,
        "NAME",
        "The model: auto, forest, linear, boosted, naive-bayes, svm or linear-svm.  [default:"
        " auto]",
    ),
    "max_features": option(int, "K", "The most features to keep."),
    "require": columns("Always keep this feature."),
    "attacker_adds": columns(
        "A column that an attacker can raise. Raising it then never lowers a score."
    ),
    "costs": option(
        str, "FILE", "A table with the columns feature and cost. Unlisted features cost 1."
    ),
    "max_cost": option(float, "C", "The most that the features may cost together."),
    "budget": option(
        float, "SECONDS", "Stop the search for features after this long, and keep the best so far."
    ),
    "settings": option(
        list[str], "NAME=VALUE", "Set a parameter of the method. Repeat for more.", "--set"
    ),
    "seed": option(int, "N", "The same seed gives the same result.  [default: 0]"),
    "jobs": Jobs,
    "checkpoint": option(
        str, "FILE", "Save progress in this file, and resume from it if it exists."
    ),
    "scheduler": option(str, "ADDRESS", "Search on this Dask cluster, as in tcp://HOST:8786."),
}
# What `evaluate` and `drift` share.
NEW_ROWS = READING | {
    "label": column("The column of labels.  [default: as in fitting]"),
    "benign": ROLES["benign"],
    "unlabelled": ROLES["unlabelled"],
    "time": column("The column of times.  [default: as in fitting]"),
    "period": option(
        str,
        "UNIT",
        "Give figures per second, minute, hour, day, week, month, quarter or year.  [default:"
        " to suit the data]",
    ),
    "jobs": Jobs,
}

Command = Callable[..., None]


class PlainHelp(TyperCommand):
    """Leaves out the Python type that typer would put beside each argument."""

    def format_help(self, *arguments: Any) -> None:
        for parameter in self.params:
            if parameter.param_type_name == "argument":
                vars(parameter)["display_type_rich"] = lambda ctx: None
        super().format_help(*arguments)


def shared_options(group: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these options, and check the files that it names.

    Its `**keywords` receives those of the options that the user gave.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            if given.get("settings"):
                given["settings"] = dict(map(_setting, given["settings"]))
            with library_threads(given.get("jobs")), _naming_options(given):
                check_files(given)
                command(**{k: v for k, v in given.items() if v is not None or k not in group})

        own = inspect.signature(command).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [each for each in own if each.kind != each.VAR_KEYWORD] + [
            inspect.Parameter(name, keyword, default=None, annotation=kind)
            for name, kind in group.items()
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


@contextmanager
def _naming_options(given: dict[str, Any]) -> Iterator[None]:
    """In error messages, replace a Python keyword by the option that the user typed."""
    try:
        yield
    except InputError as error:
        keyword, _, rule = str(error).partition(" must be ")
        if given.get(keyword) is None:
            raise
        raise InputError(f"--{keyword.replace('_', '-')} must be {rule}") from error


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {text!r}")
    try:
        return name, json.loads(
            {"True": "true", "False": "false", "None": "null"}.get(value, value)
        )
    except ValueError:
        return name, value


# By the names of the commands' parameters. `table` and `output` are both `-o`.
_OUTPUTS = ("table", "output", "report", "checkpoint")


def check_files(given: Mapping[str, Any]) -> None:
    """Refuse an output that cannot be written, and see that none takes another file's place."""
    from driftsieve.io.write import check_output

    taken = set()
    for name in _OUTPUTS:
        path = given.get(name)
        if path is None or (name, path) == ("table", "-"):
            continue
        if path == "-":
            raise InputError(f"the {name} cannot go to standard output; name a file")
        if name == "report" and not path.lower().endswith((".html", ".htm")):
            raise InputError(f"{path}: a report's name must end in .html")
        if os.path.realpath(path) in taken:
            raise InputError(f"{path}: would replace an output; name another file")
        taken.add(os.path.realpath(path))
        reserve_output(path)
        (check_output if name == "table" else check_writable)(path)


def save_report(result: Any, path: str | None) -> None:
    if path is not None:
        from driftsieve.report.page import write_report

        write_report(result, path, command=shlex.join(["driftsieve", *sys.argv[1:]]))
