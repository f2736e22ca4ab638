"""The features of a host's window, from its flows. docs/extract.md defines them."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from driftsieve.extract.common import BENIGN, UNKNOWN
from driftsieve.extract.flows import JOINED
from driftsieve.io.names import MALFORMED
from driftsieve.kernels.beacons import N_CONTACTS, N_PAIRS, gap_moments, score_beacons
from driftsieve.kernels.rows import number_keys

_VOLUMES = ("bytes_sent", "bytes_received", "packets_sent", "packets_received")
# The fields of a flow that each needs, besides its time and source.
_NEEDS = {
    "distinct_destinations": ["destination"],
    "distinct_ports": ["destination_port"],
    "failed_share": ["failed"],
    **dict.fromkeys(("gap_mean", "gap_variation"), ()),
    **dict.fromkeys(("top_destination_share", "steadiest_gap_variation"), ("destination",)),
    **dict.fromkeys(("beacon_score", "beacons"), ("destination", "bytes_sent")),
}
OWN_NAMES = tuple(_NEEDS)
FEATURES = ("flows", *_VOLUMES, *_NEEDS, *JOINED)
ON_REQUEST = ("destination", "destination_port")  # where all of a window's flows share one
_GREATEST = ("_length", "_entropy", "_digits")
_FEWEST_GAPS = 3  # fewer are often equal by chance
_BEACON = 0.6  # random contacts seldom score so high


def fields_for(names: Collection[str]) -> list[str]:
    """The columns of flows that these features need, `source` first."""
    known = [name for name in (*FEATURES[1:], *ON_REQUEST) if name in names]
    return [*dict.fromkeys(["source", *(f for name in known for f in _NEEDS.get(name, [name]))])]


class Beacons:
    """The latest contacts of hosts with their destinations, which outlast a window."""

    def __init__(self) -> None:
        self._pairs = np.zeros((N_PAIRS, 3), np.int64)
        self._contacts = np.zeros((N_PAIRS, 2, N_CONTACTS), np.float32)

    def scores(self, flows: "_Flows") -> np.ndarray:
        """For the last flow of each pair and window; NaN for the others."""
        keys = flows.keys("source") * np.uint64(3) + flows.keys("destination") | np.uint64(1)
        sizes = flows.column("bytes_sent").fill_null(0).cast(pl.Float32).to_numpy(writable=True)
        pairs, firsts = flows.pairs
        lasts, is_last = np.zeros(len(firsts), np.int64), np.zeros(len(keys), bool)
        np.maximum.at(lasts, pairs, np.arange(len(keys)))
        is_last[lasts] = True
        scores, scratch = np.full(len(keys), np.nan), np.empty(N_CONTACTS, np.float32)
        memory = self._pairs, self._contacts
        score_beacons(keys.view(np.int64), flows.times, sizes, is_last, *memory, scratch, scores)
        return scores

    def table(self) -> pl.DataFrame:
        slots = np.flatnonzero(self._pairs[:, 0])
        contacts = self._contacts[slots].reshape(len(slots), 2 * N_CONTACTS)
        return pl.DataFrame({"slot": slots, "pair": self._pairs[slots], "contacts": contacts})

    def restore(self, table: pl.DataFrame) -> None:
        if table.height:
            slots = table["slot"].to_numpy()
            self._pairs[slots] = table["pair"].to_numpy()
            self._pairs[:, 2].clip(min=0, out=self._pairs[:, 2])  # the kernel counts on it
            self._contacts[slots] = table["contacts"].to_numpy().reshape(-1, 2, N_CONTACTS)


def aggregate_windows(table: pl.DataFrame, names: Sequence[str], beacons: Beacons) -> pl.DataFrame:
    """A row per `window` and `source` of these flows, in that order. A field may be absent."""
    flows = _Flows(table, beacons)
    firsts = flows.firsts
    columns = {"window": flows.table["window"][firsts], "host": flows.table["source"][firsts]}
    columns |= {name: flows.feature(name) for name in names}
    if "label" in table:
        columns["label"] = _labels(flows.groups, flows.table["label"].fill_null(UNKNOWN))
    if MALFORMED in table and (errors := flows.table[MALFORMED]).count():
        worst = np.zeros(len(firsts), np.int64)
        np.maximum.at(worst, flows.groups, errors.rank("dense").fill_null(0).to_numpy())
        columns[MALFORMED] = errors.extend_constant(None, 1).unique().sort()[worst]
    rows = pl.DataFrame([pl.Series(name, each, nan_to_null=True) for name, each in columns.items()])
    # The windows are in order already, and one number sorts many times faster than two columns.
    host = pl.col("host").cast(pl.Enum(rows["host"].unique().sort())).to_physical()
    return rows.sort(pl.col("window").rle_id().cast(pl.Int64) * 2**32 + host)


class _Flows:
    """In order of window and time. Groups are numbered, which is much faster than grouping text."""

    def __init__(self, table: pl.DataFrame, beacons: Beacons) -> None:
        if not (table["time"].is_sorted() and table["window"].is_sorted()):
            order = np.argsort(table["time"].to_numpy(), kind="stable")
            order = order[np.argsort(table["window"].to_numpy()[order], kind="stable")]
            table = table.drop("end").rechunk()[order]
        self.table, self._beacons = table, beacons
        self._keys: dict[str, np.ndarray] = {}
        self.times = table["time"].to_numpy(writable=True)
        self.groups, self.firsts = self._subdivide(table["window"].rle_id().to_numpy(), "source")
        self._sizes = np.bincount(self.groups)

    def column(self, name: str) -> pl.Series:
        if name in self.table:
            return self.table[name]
        dtype = pl.String if name == "destination" else pl.Int64
        return pl.Series(name, dtype=dtype).clear(self.table.height)

    def keys(self, name: str) -> np.ndarray:
        if name not in self._keys:
            cells = self.column(name)
            self._keys[name] = cells.hash().set(cells.is_null(), 0).to_numpy()
        return self._keys[name]

    def _subdivide(self, groups: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's pair of group and cell, numbered by first appearance, and the first rows."""
        pairs = number_keys(groups.astype(np.uint64) + self.keys(name))
        return pairs, np.flatnonzero(np.diff(np.maximum.accumulate(pairs), prepend=-1))

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return self._subdivide(self.groups, "destination")

    @cached_property
    def _ports(self) -> tuple[np.ndarray, np.ndarray]:
        return self._subdivide(self.groups, "destination_port")

    @cached_property
    def _gaps(self) -> tuple[np.ndarray, np.ndarray]:
        return _gap_statistics(self.groups, self.times)

    @cached_property
    def _beacon_scores(self) -> np.ndarray:
        return self._beacons.scores(self)

    def feature(self, name: str) -> Any:
        match name:
            case "flows":
                return self._sizes.astype(np.uint32)
            case "distinct_destinations":
                return self._distinct("destination", self.pairs[1])
            case "distinct_ports":
                return self._distinct("destination_port", self._ports[1])
            case "failed_share":
                return self._mean("failed")
            case "gap_mean" | "gap_variation":
                return self._gaps[name == "gap_variation"]
            case "top_destination_share":
                counts = np.bincount(self.pairs[0]).astype(float)
                return self._extreme(np.fmax, counts, self.pairs[1]) / self._sizes
            case "steadiest_gap_variation":  # per destination, so other traffic cannot hide it
                return self._extreme(
                    np.fmin, _gap_statistics(self.pairs[0], self.times)[1], self.pairs[1]
                )
            case "beacon_score":
                rows = np.flatnonzero(self._beacon_scores > 0)
                return np.nan_to_num(self._extreme(np.fmax, self._beacon_scores[rows], rows))
            case "beacons":
                return np.bincount(self.groups, self._beacon_scores > _BEACON).astype(np.uint32)
            case "destination" | "destination_port":
                firsts = (self.pairs if name == "destination" else self._ports)[1]
                is_mixed = pl.Series(np.bincount(self.groups[firsts]) > 1)
                return self.column(name)[self.firsts].set(is_mixed, None)
        return self._of_numbers(name)

    def _of_numbers(self, name: str) -> Any:
        """Unknown if no flow of the window has it."""
        is_total = not name.endswith((*_GREATEST, "_days", "_rarity"))
        if name not in self.table:
            return pl.Series(dtype=pl.Int64 if is_total else pl.Float64).clear(len(self._sizes))
        cells = self.table[name]
        if is_total:
            totals = np.where(self._n_known(cells) > 0, self._total(cells), np.nan)
            return pl.Series(totals).cast(pl.Int64, strict=False)
        if name.endswith("_rarity"):
            return self._mean(name)
        rows = cells.is_not_null().arg_true().to_numpy()
        values = cells.drop_nulls().cast(pl.Float64).to_numpy()
        return self._extreme(np.fmax if name.endswith(_GREATEST) else np.fmin, values, rows)

    def _total(self, cells: pl.Series) -> np.ndarray:
        return np.bincount(self.groups, cells.cast(pl.Float64).fill_null(0).to_numpy())

    def _n_known(self, cells: pl.Series) -> np.ndarray:
        return self._total(cells.is_not_null()) if cells.has_nulls() else self._sizes

    def _mean(self, name: str) -> np.ndarray:
        n_known = self._n_known(cells := self.column(name))
        return self._total(cells) / np.where(n_known, n_known, np.nan)

    def _distinct(self, name: str, firsts: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups[firsts], self.keys(name)[firsts] != 0).astype(np.uint32)

    def _extreme(self, choose: np.ufunc, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = np.full(len(self._sizes), np.nan)
        choose.at(found, self.groups[rows], values)
        return found


def _gap_statistics(groups: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gaps' mean in seconds, and their variation: 0 for clockwork, about 1 at random."""
    mean, deviation = gap_moments(groups, times)
    is_telling = (np.bincount(groups) > _FEWEST_GAPS) & (mean > 0)
    return mean / 1e6, deviation / np.where(is_telling, mean, np.nan)


def _labels(groups: np.ndarray, classes: pl.Series) -> pl.Series:
    label = pl.col("label")
    precedence = [label == BENIGN, label == UNKNOWN, -pl.col("len").cast(pl.Int64), label]
    counted = classes.to_frame().group_by(pl.Series("group", groups), label).len()
    return counted.sort("group", *precedence).filter(pl.col("group").is_first_distinct())["label"]
