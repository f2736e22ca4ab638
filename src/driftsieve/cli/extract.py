"""`driftsieve extract`: feature tables from raw logs and reports."""

import typer

app = typer.Typer(help="Build a feature table from raw logs or reports.", no_args_is_help=True)
