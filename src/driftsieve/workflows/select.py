"""Choosing features, and no more."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsieve.data.audit import Finding
from driftsieve.data.splits import require_rows
from driftsieve.display import Displayed
from driftsieve.selection.base import Selector, without_benign_flags
from driftsieve.selection.method import name_of
from driftsieve.workflows.methods import make_method, train
from driftsieve.workflows.options import Options
from driftsieve.workflows.prepare import MIN_ROWS, prepare


@dataclass(frozen=True)
class Selection(Displayed):
    features: list[str]
    method: str
    n_candidates: int
    evaluations: int
    cut_short: bool  # by the budget or Ctrl-C
    curve: list[dict[str, Any]]  # quality against size and cost, where the method keeps one
    left_out: list[Finding]


def select(table: Any, **keywords: Any) -> Selection:
    """Choose features from all labelled rows, without training a detector.

    The keywords are those of `fit`. The result's `features` are the chosen names.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500).select("noise_3", "stable_3", "label")
    >>> ds.select(table, method="info-gain", max_features=1).features
    ['stable_3']
    """
    options = Options(**keywords)
    prepared = prepare(table, options, needs_benign=False)
    data = prepared.data
    require_rows(data, MIN_ROWS, "folds")
    method = make_method(options, prepared)
    run = method.start(data, job="select")
    if isinstance(method, Selector):
        choice = method.select(without_benign_flags(data), run)
        columns, curve = np.flatnonzero(choice.mask), choice.curve
    else:
        columns, curve = train(method, options.model, data, run).columns, []
    return Selection(
        data.names[columns].tolist(),
        name_of(options.method),
        data.n_features,
        run.evaluations,
        run.cut_short,
        curve,
        prepared.left_out,
    )
