"""The `driftsieve` command: its subcommands, and errors turned into exit statuses."""

import logging
import sys

import typer

from driftsieve.cli import extract
from driftsieve.cli.console import NoteHandler
from driftsieve.errors import InputError, notes

# Plain help, because drawing it with rich would triple the start-up time.
app = typer.Typer(
    help="Find the few features that keep a security detector working on next year's data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(extract.app, name="extract")


def main(arguments: list[str] | None = None) -> None:
    handler = NoteHandler()
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="driftsieve")
    except InputError as error:
        notes.error("error: %s", error)
        sys.exit(2)
    finally:
        notes.removeHandler(handler)
