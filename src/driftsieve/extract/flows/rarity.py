"""How rare a flow's destination is among the flows that were logged before it."""

import numpy as np
import polars as pl

from driftsieve.extract.flows.lookup import distinct

RARITY = "destination_rarity"
RECENT_FLOWS = 100_000


class Rarity:
    """1 - log(1 + flows to the destination) / log(1 + flows), over the recent flows.

    It is 1 for a new destination and 0 for the only one, however few flows there have been.
    """

    def __init__(self) -> None:
        self.recent = pl.Series("destination", [], pl.String)

    def measure(self, destinations: pl.Series) -> pl.Series:
        is_known, n_past = destinations.is_not_null(), len(self.recent)
        result = pl.repeat(None, len(destinations), dtype=pl.Float64, eager=True).alias(RARITY)
        if not is_known.any():
            return result
        both = pl.concat([self.recent, destinations.drop_nulls()], rechunk=True)
        self.recent = both.tail(RECENT_FLOWS)
        groups = distinct(both.hash().to_numpy())[1]
        # Sorted by destination and then by place, a flow's recent fellows lie just before it.
        ordered = np.sort((groups << 33) + np.arange(len(both)))
        at = np.flatnonzero(ordered % 2**33 >= n_past)
        places = ordered[at] % 2**33
        n_same = at - np.searchsorted(ordered, ordered[at] - RECENT_FLOWS)
        rarity = np.empty(len(places))
        rarity[places - n_past] = 1 - np.log1p(n_same) / np.log1p(places.clip(1, RECENT_FLOWS))
        return result.scatter(is_known.arg_true(), rarity.round(4))
