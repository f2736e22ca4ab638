"""How rare a flow's destination is among the flows that were logged before it."""

import numpy as np
import polars as pl

from driftsieve.extract.flows.lookup import first_places

RARITY = "destination_rarity"
RECENT_FLOWS = 100_000
_SHIFT = 32  # a group's number and a place in one integer
_PLACE = (1 << _SHIFT) - 1


class Rarity:
    """1 / (1 + the other sources that the recent flows to this destination had).

    Sources are counted and not flows, or a beacon would make its own server look usual.
    """

    def __init__(self) -> None:
        self.recent = pl.DataFrame(schema={"source": pl.String, "destination": pl.String})

    def measure(self, flows: pl.DataFrame) -> pl.Series:
        n_past = self.recent.height
        both = pl.concat([self.recent, flows[self.recent.columns]], rechunk=True)
        self.recent, places = both.tail(RECENT_FLOWS), np.arange(both.height)
        hashes = both["destination"].hash().to_numpy()
        destinations = first_places(hashes, hashes).astype(np.int64) << _SHIFT
        hashes = hashes ^ both["source"].hash(1).to_numpy()
        pairs = first_places(hashes, hashes).astype(np.int64) << _SHIFT
        # A flow stands for its source until that one's next flow there, or until it is too old.
        by_pair, lasts = np.sort(pairs + places), places + RECENT_FLOWS
        gaps = np.diff(by_pair)
        has_next = np.flatnonzero(gaps <= RECENT_FLOWS)
        rows = by_pair[has_next] & _PLACE
        lasts[rows] = rows + gaps[has_next] - 1
        starts, ends = np.sort(destinations + places), np.sort(destinations + lasts)
        n_others = np.empty(both.height, np.int64)
        n_others[starts & _PLACE] = places - np.searchsorted(ends, starts)
        rarity = pl.Series(RARITY, 1 / (1 + n_others[n_past:]))
        return rarity.set(flows["destination"].is_null(), None)
