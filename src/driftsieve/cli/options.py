"""Options that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from driftsieve.errors import InputError
from driftsieve.parallel import library_threads

Data = Annotated[
    list[str], Argument(metavar="DATA...", help="Files or folders; - is standard input.")
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file that fit wrote.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads.  [default: every core]")]
FalseAlarmRate = Annotated[
    float | None, Option(metavar="R", help="The share of benign rows that may alert, as in 0.01.")
]


def column(meaning: str) -> Any:
    return Annotated[str | None, Option(metavar="COLUMN", help=meaning)]


def columns(meaning: str) -> Any:
    return Annotated[
        list[str] | None, Option(metavar="COLUMN", help=f"{meaning} Repeats; takes *.")
    ]


def option(kind: Any, metavar: str, meaning: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=meaning)]


# Groups of options, named as the keywords of the Python functions.
READING = {
    "date_order": option(str, "dmy|mdy", "How to read 01/02/2024."),
    "decimal": option(str, ".|,", "The decimal mark, where 1,234 leaves it in doubt."),
}
ROLES = READING | {
    "label": column("The class of each row."),
    "benign": option(str, "VALUE", "The class that is no attack."),
    "time": column("When each row was seen. Every test is then on later rows."),
    "group": column("Rows of one group (a user, a family) stay on one side of a split."),
    "ignore": columns("Never a feature."),
    "use": columns("A feature, although the audit would leave it out."),
    "only": columns("Choose among these alone."),
    "max_rows": option(int, "N", "Learn from a sample of a longer table.  [default: 1000000]"),
}
SEARCH = {
    "method": option(str, "NAME", "How to choose features.  [default: auto]"),
    "model": option(str, "NAME", "auto, forest, linear, boosted, naive-bayes, svm or linear-svm."),
    "max_features": option(int, "K", "The most features to keep."),
    "require": columns("Always kept."),
    "costs": option(str, "FILE", "A table of feature and cost. Others cost 1."),
    "max_cost": option(float, "C", "The most that the features may cost together."),
    "budget": option(float, "SECONDS", "Stop searching then, and keep the best so far."),
    "settings": Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter of the method. Repeats."),
    ],
    "seed": option(int, "N", "The same seed gives the same result.  [default: 0]"),
    "jobs": Jobs,
    "checkpoint": option(str, "FILE", "Save progress here, and go on from it if it exists."),
    "scheduler": option(str, "ADDRESS", "Search on this Dask cluster, as in tcp://HOST:8786."),
}

Command = Callable[..., None]


def shared_options(group: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these options. Its `**keywords` receives those that the user gave."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            if given.get("settings"):
                given["settings"] = dict(map(_setting, given["settings"]))
            _check_checkpoint(given)
            with library_threads(given.get("jobs")):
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


def _check_checkpoint(given: dict[str, Any]) -> None:
    if (checkpoint := given.get("checkpoint")) is None:
        return
    inputs = [*given["data"], *(given.get("test") or ()), given.get("old"), given.get("costs")]
    others = {"an input": inputs, "an output": [given.get("output"), given.get("report")]}
    for role, paths in others.items():
        if Path(checkpoint).resolve() in {Path(path).resolve() for path in paths if path}:
            raise InputError(f"{checkpoint}: is the checkpoint and {role} too; name another file")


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
