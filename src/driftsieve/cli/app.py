"""The `driftsieve` command: its subcommands, and errors turned into exit statuses."""

import atexit
import gc
import logging
import os
import sys
import warnings

import typer

from driftsieve.cli import (
    audit,
    compare,
    demo,
    drift,
    evaluate,
    export,
    extract,
    fit,
    score,
    update,
)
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
for command in (
    demo.demo,
    fit.fit,
    fit.select,
    compare.compare,
    audit.audit,
    score.score,
    evaluate.evaluate,
    drift.drift,
    update.update,
    fit.info,
    export.export,
):
    app.command()(command)
app.add_typer(extract.app, name="extract")


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours, and a last collection would only delay its end
        atexit.register(gc.freeze)
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # spinning crawls on a busy machine
    handler = NoteHandler()
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    logging.getLogger("distributed.client").disabled = True  # tracebacks of what we put plainly
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where: notes.warning("%s", message)
            app(arguments, prog_name="driftsieve")
    except InputError as error:
        notes.error("error: %s", error)
        sys.exit(2)
    except MemoryError:
        notes.error("error: out of memory; use fewer rows or columns")
        sys.exit(2)
    finally:
        notes.removeHandler(handler)
