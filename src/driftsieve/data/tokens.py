"""Sandbox tables omit what no run did. This fills in those zeros, or keeps the table sparse."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import polars.selectors as cs

from driftsieve.data.matrix import Matrix
from driftsieve.errors import InputError
from driftsieve.io.names import match_names, nameless
from driftsieve.io.sandbox.columns import (
    PRESENCE_SUFFIX,
    REPORT,
    SIGNATURE,
    TOKENS,
    in_column_order,
    is_count,
    is_report_feature,
    is_token,
)

_ROWS_AT_ONCE = 256


def is_sparse(table: pl.DataFrame) -> bool:
    return TOKENS in table.columns and REPORT in table.columns


def with_absent(table: pl.DataFrame, names: Sequence[str], with_gaps: set[str]) -> pl.DataFrame:
    """Add a column of zeros for each count or token in `names` that no run in the table had.

    Zeros look benign, so this is done only if the table was evidently extracted with that kind of
    feature.
    """
    tokens = list(filter(is_token, names))
    if tokens and is_sparse(table):
        table = _spread(table, tokens)
    columns = dict(zip(table.columns, table.get_columns(), strict=True))
    found = match_names(names, columns)
    if is_extracted := REPORT in columns:  # two keys that differ in case are two tokens there
        found = {name: own for name, own in found.items() if name == own or is_count(name)}
    holed = [c for n, c in found.items() if columns[c].null_count() and n not in with_gaps]
    holed = holed if is_extracted else list(filter(is_count, holed))
    if len(found) == len(names) and not holed:
        return table
    present = list(filter(is_report_feature if is_extracted else is_count, columns))
    forms = set(map(_form, present))
    absent = [name for name in names if name not in found and _form(name) in forms]
    zeros = pl.zeros(table.height, pl.Int8, eager=True)
    if present and all(columns[name].has_nulls() for name in present):  # a failed run has none
        is_failed = pl.all_horizontal(cs.by_name(present).is_null())
        zeros = zeros.set(table.select(is_failed).to_series(), None)
    filled = [nameless(columns[name]).fill_null(zeros).alias(name) for name in holed]
    return table.with_columns(*filled, *map(zeros.alias, absent))


def shows_absent(table: pl.DataFrame, names: Sequence[str]) -> bool:
    """Whether the table has each form of feature that is among `names`."""
    needed, present = (
        {*map(_form, filter(is_report_feature, each))} for each in (names, table.columns)
    )
    return is_sparse(table) or needed <= present


def _form(name: str) -> tuple[bool, ...]:
    if is_token(name):
        return (name.startswith(SIGNATURE),)
    return name.startswith("api:"), name.endswith(PRESENCE_SUFFIX)


def _spread(table: pl.DataFrame, tokens: list[str]) -> pl.DataFrame:
    """With a column for each of `tokens`, null in a row that lists none."""
    flags, has_signatures = np.zeros((len(tokens), table.height), np.float32), False
    for rows, listed in _entries(table, tokens):
        has_signatures = has_signatures or listed.str.starts_with(SIGNATURE).any()
        places = listed.cast(pl.Enum(tokens), strict=False).to_physical()
        is_wanted = places.is_not_null().to_numpy()
        flags[places.drop_nulls().to_numpy(), rows[is_wanted]] = 1
    if not any(map(is_token, table.columns)):
        flags[:, table[TOKENS].is_null().to_numpy()] = np.nan
    return table.with_columns(
        pl.Series(name, values, nan_to_null=True).cast(pl.Int8)
        for name, values in zip(tokens, flags, strict=True)
        if has_signatures or not name.startswith(SIGNATURE)
    )


def token_matrix(table: pl.DataFrame) -> tuple[Matrix, list[str]]:
    """A sparse matrix of the tokens that occur in at least two rows, and their names.

    Most tokens occur once and can teach nothing. They are counted by hash, and never held as text.
    """
    from scipy.sparse import csc_array

    columns = list(filter(is_token, table.columns))
    hashes = np.concatenate([tokens.hash().to_numpy() for _, tokens in _entries(table, columns)])
    hashes.sort()
    shared = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])
    if not len(shared):
        raise InputError("no token occurs in more than one row, so there is nothing to learn from")
    names, is_named, cells = np.empty(len(shared), object), np.zeros(len(shared), bool), []
    for rows, tokens in _entries(table, columns):
        hashes = tokens.hash().to_numpy()
        places = np.searchsorted(shared, hashes).clip(max=len(shared) - 1)
        kept = np.flatnonzero(shared[places] == hashes)
        new = kept[~is_named[places[kept]]]
        new = new[np.unique(places[new], return_index=True)[1]]
        names[places[new]], is_named[places[new]] = tokens.gather(new).to_list(), True
        cells.append(np.array([rows[kept], places[kept]], np.int32))
    if odd := [name for name in names if not is_token(name)]:
        raise InputError(f"column {TOKENS!r} lists {odd[0][:60]!r}, which is no token")
    place_of = {name: place for place, name in enumerate(names)}
    ordered = in_column_order(place_of)
    rows, places = np.concatenate(cells, axis=1)
    places = np.argsort([place_of[name] for name in ordered]).astype(np.int32)[places]
    flags = csc_array((np.ones(len(rows), bool), (rows, places)), (table.height, len(ordered)))
    return Matrix.of_numbers(flags), ordered


def _entries(table: pl.DataFrame, columns: Sequence[str]) -> Iterator[tuple[np.ndarray, pl.Series]]:
    """Yield (rows, tokens) pairs from the sparse lists, and from any dense token `columns` too."""
    for start in range(0, table.height, _ROWS_AT_ONCE):
        lists = _as_lists(table[TOKENS].slice(start, _ROWS_AT_ONCE))
        cells = lists.to_frame().with_row_index("row", start).explode(TOKENS).drop_nulls()
        yield cells["row"].to_numpy(), cells[TOKENS]
    for name in set(table.columns).intersection(columns):
        rows = (nameless(table[name]).cast(pl.Float64, strict=False) > 0).arg_true()
        yield rows.to_numpy(), pl.repeat(name, len(rows), dtype=pl.String, eager=True)


def _as_lists(cells: pl.Series) -> pl.Series:
    try:
        if cells.dtype == pl.String:
            return cells.str.json_decode(pl.List(pl.String))
        return cells.cast(pl.List(pl.String))
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"column {TOKENS!r} has a cell that is no JSON array of text; a spreadsheet cuts long "
            "cells short"
        ) from error
