"""Methods ranked over several tables.

After Demšar, "Statistical Comparisons of Classifiers over Multiple Data Sets" (JMLR 7, 2006).
"""

from dataclasses import dataclass
from math import inf, nan, sqrt
from typing import Self

import numpy as np
import polars as pl

from driftsieve.analysis.comparison import TRIVIAL, Comparison
from driftsieve.display import Displayed

_DIGITS = 12  # figures that differ only by rounding are tied


@dataclass(frozen=True)
class Ranking(Displayed):
    tables: dict[str, Comparison]
    metric: str
    ranks: dict[str, dict[str, float]]  # by table, then by method; 1 is the best
    mean_ranks: dict[str, float]  # by method, the best first
    critical_difference: float  # mean ranks this far apart differ clearly
    interrupted: bool  # by Ctrl-C, so that some tables are missing

    @classmethod
    def of(cls, tables: dict[str, Comparison], interrupted: bool = False) -> Self:
        """A method that failed on any fold of a table comes last there."""
        first = next(iter(tables.values()))
        methods = [each.method for each in first.summaries if each.method != TRIVIAL]
        figures = [
            [nan if own[name].n_failed else own[name].mean[own.metric] for name in methods]
            for own in tables.values()
        ]
        places = ranks(first.sign * np.array(figures))
        means = dict(zip(methods, places.mean(axis=0).tolist(), strict=True))
        by_table = [dict(zip(methods, row, strict=True)) for row in places.tolist()]
        return cls(
            tables,
            first.metric,
            dict(zip(tables, by_table, strict=True)),
            dict(sorted(means.items(), key=lambda item: item[1])),
            critical_difference(len(methods), len(tables)),
            interrupted,
        )

    def __getitem__(self, table: str) -> Comparison:
        return self.tables[table]

    def table(self) -> pl.DataFrame:
        """A row per table, method, repeat and fold."""
        parts = [
            each.table().select(pl.lit(name).alias("table"), pl.all())
            for name, each in self.tables.items()
        ]
        return pl.concat(parts, how="diagonal_relaxed")


def ranks(figures: np.ndarray) -> np.ndarray:
    """Within each row, 1 for the highest. Ties share their places, and NaN comes last."""
    from scipy.stats import rankdata

    return rankdata(np.nan_to_num(-figures.round(_DIGITS), nan=inf), axis=1)


def critical_difference(n_methods: int, n_tables: int) -> float:
    """Nemenyi's critical difference between mean ranks, at the 5% level."""
    from scipy.stats import studentized_range

    spread = sqrt(n_methods * (n_methods + 1) / (12 * n_tables))
    return float(studentized_range.ppf(0.95, n_methods, inf)) * spread
