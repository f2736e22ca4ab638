"""How rare a flow's destination is among the flows that were logged before it."""

import numpy as np
import polars as pl

from driftsieve.data.metadata import RARITY
from driftsieve.extract.flows.lookup import first_places

# The memory is short, so that a day's file gives the same values as a month's.
RECENT_SECONDS, RECENT_FLOWS = 3600, 100_000
_CLOCK_FLOWS = 1000
_SHIFT = 32  # a group's number and a place in one integer
_PLACE = (1 << _SHIFT) - 1


class Rarity:
    """1 / (1 + the other sources that the recent flows to this destination had).

    Sources are counted and not flows, or a beacon would make its own server look usual.
    """

    def __init__(self) -> None:
        ends = dict.fromkeys(("source", "destination"), pl.String)
        self.recent = pl.DataFrame(schema=ends | dict.fromkeys(("end", "clock"), pl.Int64))

    def _clocked(self, flows: pl.DataFrame) -> pl.DataFrame:
        """The flows with a clock, in seconds, that follows their recent end times and never goes
        back.

        A wrong time or an older capture therefore stops it only briefly.
        """
        seconds = pl.col("duration").cast(pl.Int64, strict=False).fill_null(0)
        end = pl.col("time").dt.epoch("s").fill_null(0) + seconds
        flows = flows.select("source", "destination", end=end)
        latest = pl.concat([self.recent["end"].tail(_CLOCK_FLOWS), flows["end"]])
        steps = latest.rolling_max(_CLOCK_FLOWS, min_samples=1).diff().tail(flows.height)
        start = self.recent["clock"][-1] if self.recent.height else 0
        return flows.with_columns(clock=start + steps.fill_null(0).clip(0).cum_sum())

    def measure(self, flows: pl.DataFrame) -> pl.Series:
        n_past = self.recent.height
        both = pl.concat([self.recent, self._clocked(flows)], rechunk=True)
        places, clock = np.arange(both.height), both["clock"].to_numpy()
        n_recent = both.height - int(np.searchsorted(clock, clock[-1] - RECENT_SECONDS))
        self.recent = both.tail(max(min(n_recent, RECENT_FLOWS), _CLOCK_FLOWS))
        hashes = both["destination"].hash().to_numpy()
        destinations = first_places(hashes, hashes).astype(np.int64) << _SHIFT
        hashes = hashes ^ both["source"].hash(1).to_numpy()
        pairs = first_places(hashes, hashes).astype(np.int64) << _SHIFT
        # A flow counts for its source until that source's next flow to the same destination, or
        # until it expires.
        in_time = np.searchsorted(clock, clock + RECENT_SECONDS, "right") - 1
        by_pair, lasts = np.sort(pairs + places), np.minimum(places + RECENT_FLOWS, in_time)
        gaps = np.diff(by_pair)
        has_next = np.flatnonzero(gaps <= RECENT_FLOWS)
        rows = by_pair[has_next] & _PLACE
        lasts[rows] = np.minimum(lasts[rows], rows + gaps[has_next] - 1)
        starts, ends = np.sort(destinations + places), np.sort(destinations + lasts)
        n_others = np.empty(both.height, np.int64)
        n_others[starts & _PLACE] = places - np.searchsorted(ends, starts)
        rarity = pl.Series(RARITY, 1 / (1 + n_others[n_past:]))
        return rarity.set(flows["destination"].is_null(), None)
