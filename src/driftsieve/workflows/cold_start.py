"""The cold start of `history`: training rows as they would look for a new user or host."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from driftsieve.data.metadata import PAST_STEPS
from driftsieve.data.roles import group_numbers
from driftsieve.extract.history import SINCE_PREVIOUS, History
from driftsieve.extract.step import stacked
from driftsieve.kernels.history import SETTLING_STEPS
from driftsieve.workflows.prepare import Prepared

_PIECE, _FAIR_SHARE = "__piece__", 0.1


def newcomer_steps(table: pl.DataFrame) -> int:
    """How many earlier rows an entity needs before the main model scores it.

    That model must have had plenty of training rows with a past that short.
    """
    return int(np.clip(np.median(table[PAST_STEPS].to_numpy()) * 2 / 3, 1, SETTLING_STEPS))


def has_new_attackers(prepared: Prepared, n_steps: int) -> bool:
    """Whether a fair share of the training attacks really had a short past."""
    is_short = prepared.table[PAST_STEPS].to_numpy()[prepared.data.is_attack] < n_steps
    return bool(is_short.sum() >= _FAIR_SHARE * len(is_short))


def cold_start_rows(
    step: History, features: Sequence[str], prepared: Prepared, n_steps: int
) -> tuple[pl.DataFrame, list[str]]:
    """Recompute history with each entity's past cut into pieces of up to `n_steps`.

    Returns those rows and the features to learn from: `features`, and the plain columns behind
    them, since an entity's first row has nothing else.
    """
    table, candidates = prepared.table, set(prepared.encoder.names)
    behind = [name for name in step.measures or () if step.features_of(name, features)]
    features = list(dict.fromkeys([*features, *filter(candidates.__contains__, behind)]))
    entities = group_numbers(table[step.group]).astype(np.int64)
    lengths = np.array([2, max(2, n_steps // 5), max(2, n_steps)])[entities % 3]
    pieces = entities << 32 | (table[PAST_STEPS].to_numpy() + entities // 3) // lengths
    plain = table[:, : table.columns.index(SINCE_PREVIOUS)].hstack([pl.Series(_PIECE, pieces)])
    rows = stacked(replace(step, group=_PIECE).start(features).through(lambda: [(plain, "")]))
    return rows.drop(_PIECE).with_columns(table[prepared.roles.label]), features
