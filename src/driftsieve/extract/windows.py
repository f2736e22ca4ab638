"""Flows summed up per host and window of time, since one flow says little."""

import re
from collections.abc import Sequence

import polars as pl

from driftsieve.data.labels import BENIGN_NAMES, UNLABELLED_NAMES, class_key
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import (
    BENIGN,
    UNKNOWN,
    Summary,
    as_table,
    class_counts,
    first_column,
    text,
)
from driftsieve.extract.flows import find_fields
from driftsieve.io.names import require_column
from driftsieve.io.table import Sources
from driftsieve.io.times import parse_times

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_VOLUMES = ("bytes_sent", "bytes_received", "packets_sent", "packets_received")
# Zeek's states for a connection that was never set up.
_FAILED_STATES = ("S0", "REJ", "RSTOS0", "RSTRH", "SH", "SHR")
_FEWEST_GAPS = 3  # fewer are often equal by chance


def extract_windows(
    data: pl.DataFrame | Sources,
    *,
    window: str | int = "5m",
    label: str | None = None,
    benign: Sequence[str] = (),
    date_order: str | None = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """A row for each source address and window, in time order, labelled if the flows are.

    `window` is seconds, or a number with s, m, h or d. A window takes its commonest attack class;
    without one it is `unknown` if any flow is unlabelled, and otherwise `benign`.
    """
    every = f"{_window_seconds(window)}s"
    table = as_table(data, date_order)
    columns = find_fields(table.columns, ["time", "source", "destination"])
    label = (
        require_column(label, table.columns) if label else first_column(["label"], table.columns)
    )
    volumes = [name for name in _VOLUMES if name in columns]
    flows = table.select(
        *(
            text(columns[name]).alias(name)
            for name in ("destination", "port", "state")
            if name in columns
        ),
        *(_volume(table[columns[name]]).alias(name) for name in volumes),
        *([_classes(table[label], benign)] if label else []),
        host=text(columns["source"]),
        time=parse_times(table[columns["time"]], date_order=date_order),
    ).drop_nulls(["host", "time"])
    if flows.is_empty():
        raise InputError("no flow has both a time and a source address")
    if n_skipped := len(table) - len(flows):
        notes.warning("left out %s flows without a time or a source address", f"{n_skipped:,}")

    keys = ["window", "host"]
    flows = flows.with_columns(window=pl.col("time").dt.truncate(every))
    windows = (
        _with_gaps(flows, keys)
        .group_by(keys)
        .agg(
            pl.len().alias("flows"),
            pl.col(volumes).sum(),
            *_spread(flows.columns),
            gap_mean=pl.col("gap").mean(),
            gap_variation=_gap_variation(),
        )
    )
    # A beacon hides among a host's other traffic, but not among its flows to one address.
    pair = [*keys, "destination"]
    pairs = _with_gaps(flows, pair).group_by(pair).agg(n=pl.len(), variation=_gap_variation())
    per_destination = pairs.group_by(keys).agg(
        top_destination_share=pl.col("n").max() / pl.col("n").sum(),
        steadiest_gap_variation=pl.col("variation").min(),
    )
    windows = windows.join(per_destination, on=keys)
    if label:
        windows = windows.join(_window_labels(flows, keys), on=keys)
    if summary is not None:
        summary |= {"flows": len(flows), "skipped": n_skipped}
        summary |= {"classes": class_counts(windows["label"])} if label else {}
    return windows.sort(keys)


def _window_seconds(window: str | int) -> int:
    parts = re.fullmatch(r"0*([1-9]\d{0,5}) ?([smhd]?)", str(window).strip())
    if parts is None:
        raise InputError(f"--window is a length such as 30s, 5m, 1h or 1d, not {window!r}")
    return int(parts[1]) * _SECONDS[parts[2]]


def _volume(values: pl.Series) -> pl.Series:
    if values.dtype.is_integer():
        return values.cast(pl.Int64, strict=False)
    numbers = values.cast(pl.Float64, strict=False)
    if len(words := values.filter(numbers.is_null()).drop_nulls()):
        raise InputError(f"column {values.name!r}: {words[0]!r} is not a number")
    return numbers.fill_nan(None)


def _spread(fields: Sequence[str]) -> list[pl.Expr]:
    """Fan-out and the share of failures, as far as the flows have the fields."""
    features = [
        pl.col(field).drop_nulls().n_unique().alias(f"distinct_{field}s")
        for field in ("destination", "port")
        if field in fields
    ]
    if "state" in fields:
        features.append(pl.col("state").is_in(_FAILED_STATES).mean().alias("failed_share"))
    elif "packets_received" in fields:
        features.append((pl.col("packets_received") == 0).mean().alias("failed_share"))
    return features


def _with_gaps(flows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Seconds since the previous flow with the same keys; one sort is faster than a diff each."""
    continues = pl.all_horizontal(pl.col(keys) == pl.col(keys).shift())
    gap = pl.col("time").diff().dt.total_microseconds() / 1e6
    return flows.sort(*keys, "time").with_columns(gap=pl.when(continues).then(gap))


def _gap_variation() -> pl.Expr:
    """The gaps' coefficient of variation: 0 for clockwork, about 1 for random arrivals."""
    variation = (pl.col("gap").std(ddof=0) / pl.col("gap").mean()).fill_nan(None)
    return pl.when(pl.len() > _FEWEST_GAPS).then(variation)


def _classes(labels: pl.Series, benign: Sequence[str]) -> pl.Series:
    """Each flow's own attack class, or else BENIGN or UNKNOWN."""
    given = [benign] if isinstance(benign, str) else benign
    meanings = dict.fromkeys(UNLABELLED_NAMES, UNKNOWN)
    meanings |= dict.fromkeys(map(class_key, given or BENIGN_NAMES), BENIGN)
    names = labels.cast(pl.String).fill_null("").alias("label")
    classes = {name: meanings.get(class_key(name), name.strip()) for name in names.unique()}
    result = names.replace(classes)
    if not (result == BENIGN).any() and (given or result.n_unique() > 1):
        raise InputError(
            f"column {labels.name!r} has no benign flow; name its benign class with --benign:"
            f" there are {listing(result.unique().sort())}"
        )
    return result


def _window_labels(flows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    label = pl.col("label")
    precedence = [label == BENIGN, label == UNKNOWN, -pl.col("len").cast(pl.Int64), label]
    ranked = flows.group_by(*keys, "label").len().sort(precedence)
    return ranked.unique(keys, keep="first").drop("len")
