"""Studies of quality. Each module is a command of `python -m benchmarks`.

A study has `main(given)`, and may have `CASES` for the user to choose among, `SEEDS` for their
usual number, and `add_options(parser)`.
"""

import argparse
import logging
import warnings

import numpy as np
import polars as pl


def run(name, study, arguments):
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        f"python -m benchmarks {name}", description=study.__doc__, formatter_class=layout
    )
    if cases := list(getattr(study, "CASES", [])):
        parser.add_argument("cases", nargs="*", default=cases, help=", ".join(cases))
    if hasattr(study, "SEEDS"):
        parser.add_argument("--seeds", type=int, default=study.SEEDS)
    if hasattr(study, "add_options"):
        study.add_options(parser)
    given = parser.parse_args(arguments)
    if cases and (unknown := set(given.cases) - set(cases)):
        parser.error(f"no case {', '.join(unknown)}; there are {', '.join(cases)}")
    logging.getLogger("driftsieve").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), _tables_as_markdown():
        return study.main(given)


def with_range(values, form=".3f"):
    """The mean, least and most."""
    mean, low, high = (format(each(values), form) for each in (np.mean, np.min, np.max))
    return "" if np.isnan(values).all() else f"{mean} ({low} to {high})"


def _tables_as_markdown():
    return pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=400,
        fmt_str_lengths=100,
        float_precision=3,
    )
