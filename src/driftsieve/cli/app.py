"""The `driftsieve` command: its subcommands, and errors turned into exit statuses."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from typing import Annotated

import typer

from driftsieve import __version__
from driftsieve.cli import (
    adapt,
    audit,
    compare,
    demo,
    drift,
    evaluate,
    extract,
    fit,
    replay,
    score,
    watch,
)
from driftsieve.cli.console import NoteHandler
from driftsieve.cli.options import PlainHelp
from driftsieve.errors import InputError, notes
from driftsieve.io.atomic import Overwrite, reserved_outputs

# Plain help, because drawing it with rich would triple the start-up time.
app = typer.Typer(
    help="Find the few features that keep a security detector working on next year's data.",
    epilog="Start with `driftsieve demo`. `driftsieve COMMAND --help` lists a command's options.",
    context_settings={"help_option_names": ["-h", "--help"]},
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
    watch.watch,
    watch.incidents,
    evaluate.evaluate,
    drift.drift,
    adapt.adapt,
    fit.update,
    replay.replay,
    fit.info,
    score.export,
):
    app.command(cls=PlainHelp)(command)
app.add_typer(extract.app, name="extract")


def _say_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"driftsieve {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, help="Show the release and exit.")
    ] = False,
) -> None: ...


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # run as a program: skip the slow garbage collection at exit
        atexit.register(gc.freeze)
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # busy-waiting is slow under load
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may hold what its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = NoteHandler()
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    logging.getLogger("distributed.client").disabled = True  # we report its errors ourselves
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where: notes.warning("%s", message)
            app(arguments, prog_name="driftsieve")
    except (InputError, Overwrite) as error:
        notes.error("error: %s", error)
        sys.exit(2)
    except MemoryError:
        notes.error("error: out of memory; use fewer rows or columns")
        sys.exit(2)
    finally:
        notes.removeHandler(handler)
        reserved_outputs.clear()
