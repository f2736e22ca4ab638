"""Flows summed up per host and window of time, since one flow says little."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.encoding import as_text
from driftsieve.data.frames import to_table
from driftsieve.data.labels import LabelRule, require_benign
from driftsieve.errors import InputError, listing, notes
from driftsieve.extract.common import (
    ADDRESS_COLUMNS,
    BENIGN,
    UNKNOWN,
    Summary,
    cell_keys,
    class_counts,
    find_fields,
    first_column,
    text,
)
from driftsieve.io.names import require_column
from driftsieve.io.times import parse_times
from driftsieve.kernels.rhythm import gap_moments
from driftsieve.kernels.rows import number_keys

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_VOLUMES = ("bytes_sent", "bytes_received", "packets_sent", "packets_received")
_ENDS = ("source", "destination", "port")
_NFDUMP_ENDS = ("sa", "sp", "da", "dp")
# Zeek's states for a connection that was never set up.
_FAILED_STATES = ("S0", "REJ", "RSTOS0", "RSTRH", "SH", "SHR")
_FEWEST_GAPS = 3  # fewer are often equal by chance


def extract_windows(
    data: Any,
    *,
    window: str | int = "5m",
    label: str | None = None,
    benign: Sequence[str] = (),
    unlabelled: Sequence[str] = (),
    date_order: str | None = None,
    summary: Summary | None = None,
) -> pl.DataFrame:
    """A row for each source address and window, in time order, labelled if the flows are.

    `window` is seconds, or a number with s, m, h or d. A window takes its commonest attack class;
    without one it is `unknown` if any flow is unlabelled, and otherwise `benign`.
    """
    every = f"{_window_seconds(window)}s"
    table = to_table(data, date_order=date_order, text_columns=ADDRESS_COLUMNS)
    columns = find_fields(table.columns, ["time", "source", "destination"])
    label = (
        require_column(label, table.columns) if label else first_column(["label"], table.columns)
    )
    flows = table.select(
        *(_volume(table[columns[name]]).alias(name) for name in _VOLUMES if name in columns),
        *(cell_keys(table[columns[name]]).alias(name) for name in _ENDS if name in columns),
        *_has_failed(columns, table.columns),
        *([_classes(table[label], benign, unlabelled)] if label else []),
        host=pl.col(columns["source"]),
        time=parse_times(table[columns["time"]], date_order=date_order),
    ).drop_nulls(["source", "time"])
    if flows.is_empty():
        raise InputError("no flow has both a time and a source address")
    if n_skipped := len(table) - len(flows):
        notes.warning("left out %s flows without a time or a source address", f"{n_skipped:,}")

    windows = _sum_up(flows if flows["time"].is_sorted() else flows.sort("time"), every)
    if summary is not None:
        summary |= {"flows": len(flows), "skipped": n_skipped}
        summary |= {"classes": class_counts(windows["label"])} if label else {}
    # The windows are in order already, and one number sorts many times faster than time and text.
    host = pl.col("host").cast(pl.Enum(windows["host"].unique().sort())).to_physical()
    return windows.sort(pl.col("window").rle_id().cast(pl.Int64) * 2**32 + host)


def _sum_up(flows: pl.DataFrame, every: str) -> pl.DataFrame:
    """From flows in order of time. Groups are numbered, which is much faster than grouping text."""
    starts, times = flows["time"].dt.truncate(every), flows["time"].dt.epoch("us").to_numpy()
    groups, firsts = _subdivide(starts.rle_id().to_numpy(), flows["source"])
    pairs, pair_firsts = _subdivide(groups, flows["destination"])
    sizes = np.bincount(groups)

    def total(cells: pl.Series, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.bincount(groups[rows], cells.fill_null(0).to_numpy()[rows])

    def distinct(field: str, rows: np.ndarray) -> np.ndarray:
        return total(flows[field].is_not_null(), rows).astype(np.uint32)

    hosts = flows["host"].gather(firsts).to_frame().select(text("host")).to_series()
    features: dict[str, Any] = {"window": starts[firsts], "host": hosts}
    features["flows"] = sizes.astype(np.uint32)
    for name in filter(flows.columns.__contains__, _VOLUMES):
        features[name] = pl.Series(total(flows[name])).cast(flows[name].dtype, strict=False)
    features["distinct_destinations"] = distinct("destination", pair_firsts)
    if "port" in flows:
        features["distinct_ports"] = distinct("port", _subdivide(groups, flows["port"])[1])
    if "failed" in flows:
        n_known = total(flows["failed"].is_not_null())
        features["failed_share"] = total(flows["failed"]) / np.where(n_known, n_known, np.nan)
    features["gap_mean"], features["gap_variation"] = _rhythm(groups, times)
    # A beacon hides among a host's other traffic, but not among its flows to one address.
    busiest, steadiest = np.zeros(len(sizes), np.int64), np.full(len(sizes), np.nan)
    np.maximum.at(busiest, groups[pair_firsts], np.bincount(pairs))
    np.fmin.at(steadiest, groups[pair_firsts], _rhythm(pairs, times)[1])
    features |= {"top_destination_share": busiest / sizes, "steadiest_gap_variation": steadiest}
    if "label" in flows:
        features["label"] = _labels(groups, flows["label"])
    return pl.DataFrame(
        [pl.Series(name, each, nan_to_null=True) for name, each in features.items()]
    )


def _subdivide(groups: np.ndarray, cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's pair of group and cell key, numbered by first appearance, and the first rows."""
    keys = groups.astype(np.uint64) + cells.fill_null(0).to_numpy()
    pairs = number_keys(keys)
    return pairs, np.flatnonzero(np.diff(np.maximum.accumulate(pairs), prepend=-1))


def _rhythm(groups: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gaps' mean in seconds, and their variation: 0 for clockwork, about 1 at random."""
    mean, deviation = gap_moments(groups, times)
    is_telling = (np.bincount(groups) > _FEWEST_GAPS) & (mean > 0)
    return mean / 1e6, deviation / np.where(is_telling, mean, np.nan)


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


def _has_failed(columns: dict[str, str], names: Sequence[str]) -> list[pl.Expr]:
    """Nothing, if the flows have no field that tells."""
    if "state" in columns:
        return [text(columns["state"]).is_in(_FAILED_STATES).alias("failed")]
    if "packets_received" not in columns:
        return []
    failed = pl.col(columns["packets_received"]).cast(pl.Float64).fill_nan(None) == 0
    if set(names).issuperset(_NFDUMP_ENDS):  # it gives the reply a record of its own
        there, back = (
            pl.concat_str(map(text, ends), separator=" ")
            for ends in (_NFDUMP_ENDS, _NFDUMP_ENDS[2:] + _NFDUMP_ENDS[:2])
        )
        failed &= ~back.is_in(there.implode())
    return [failed.alias("failed")]


def _classes(column: pl.Series, benign: Sequence[str], unlabelled: Sequence[str]) -> pl.Series:
    """Each flow's own attack class, or else BENIGN or UNKNOWN."""
    rule = LabelRule().given(benign, unlabelled)
    labels = rule.read(column)
    require_benign(labels, benign)
    if doubt := rule.doubt(labels.classes):
        raise InputError(f"column {column.name!r} {doubt}")
    if labels.benign is None and len(labels.classes) > 1:
        raise InputError(
            f"column {column.name!r} has no benign flow; name its benign class with --benign:"
            f" there are {listing(labels.classes)}"
        )
    attacks = enumerate(as_text(pl.Series(labels.classes)))
    names = [BENIGN if place == labels.benign else name for place, name in attacks]
    return pl.Series("label", [*names, UNKNOWN]).gather(labels.codes)  # no label is -1


def _labels(groups: np.ndarray, classes: pl.Series) -> pl.Series:
    label = pl.col("label")
    precedence = [label == BENIGN, label == UNKNOWN, -pl.col("len").cast(pl.Int64), label]
    counted = classes.to_frame().group_by(pl.Series("group", groups), label).len()
    return counted.sort("group", *precedence).filter(pl.col("group").is_first_distinct())["label"]
