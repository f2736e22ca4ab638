"""Analysts' verdicts from run to run: adding, undoing, and finding their rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from driftsieve.data.encoding import Encoder
from driftsieve.data.labels import UNLABELLED
from driftsieve.data.matrix import Matrix, hash_rows
from driftsieve.detector.examples import Examples
from driftsieve.detector.pipeline import ScoringPipeline, Verdicts
from driftsieve.models.adapted import AdaptedModel, VerdictRows, is_near
from driftsieve.workflows.adapt.reading import ATTACK, BENIGN, SiteRows

MANY_LABELS = 2000  # more distinct rows than this are a labelled table, and not single verdicts


def _hashes(values: np.ndarray) -> np.ndarray:
    return hash_rows(Matrix(values.T, np.zeros(len(values), np.int64)))


def _distinct(values: np.ndarray) -> np.ndarray:
    return values.take(np.sort(np.unique(_hashes(values), return_index=True)[1]), axis=1)


def _held(pipeline: ScoringPipeline) -> list[VerdictRows | None]:
    """The confirmed rows and the dismissed."""
    model = pipeline.model
    return [model.confirmed, model.dismissed] if isinstance(model, AdaptedModel) else [None, None]


def verdicts_of(pipeline: ScoringPipeline) -> Examples:
    none = np.empty((len(pipeline.features), 0), np.float32)
    return Examples(*(each.rows if each else none for each in _held(pipeline)))


def count_verdicts(verdicts: Examples) -> int:
    return int(verdicts.attacks.shape[1] + verdicts.benign.shape[1])


def verdicts_left(pipeline: ScoringPipeline, undo: SiteRows) -> Examples:
    """The earlier verdicts, without those on a row of `undo` or on its near copies."""
    left = []
    for rows, held in zip(vars(verdicts_of(pipeline)).values(), _held(pipeline), strict=True):
        if held and len(undo):
            matrix = Matrix(rows.T, held.n_categories)
            is_undone = is_near(replace(held, rows=undo.values), matrix, 1)
            rows = np.ascontiguousarray(rows[:, ~is_undone])
        left.append(rows)
    return Examples(*left)


def count_overruled(
    rows: SiteRows, model: AdaptedModel, encoder: Encoder, n_jobs: int | None
) -> int:
    """How many of this run's dismissed rows alert all the same."""
    dismissed = rows.take(rows["side"] == BENIGN).matrix(encoder)
    return int(is_near(model.confirmed, dismissed, n_jobs).sum()) if dismissed.n_rows else 0


def on_site(detector: ScoringPipeline, encoder: Encoder) -> Callable[[np.ndarray], Verdicts]:
    """The detector's verdicts on [features, rows] of an `encoder` that has more categories."""
    narrowing = AdaptedModel(detector.model, detector.encoder.n_categories, detector.benign, 1.0)
    return lambda values: detector.classify(
        narrowing.as_fitted(Matrix(values.T, encoder.n_categories))
    )


def merged_verdicts(
    earlier: Examples, rows: SiteRows, classify: Callable[[np.ndarray], Verdicts]
) -> Examples:
    """The earlier verdicts and the new ones. Of a large labelled table, only the rows that
    `classify` gets most wrong are kept as verdicts."""
    sides = []
    for values, side in ((earlier.attacks, ATTACK), (earlier.benign, BENIGN)):
        new = _distinct(rows.take(rows["side"] == side).values)
        if new.shape[1] > MANY_LABELS:
            rising = np.argsort(classify(new).score * (1 if side == ATTACK else -1), kind="stable")
            new = new[:, np.sort(rising[:MANY_LABELS])]
        sides.append(_distinct(np.hstack([values, new])))
    attacks, benign = sides
    is_overruled = np.isin(_hashes(benign), _hashes(attacks))
    return Examples(attacks, np.ascontiguousarray(benign[:, ~is_overruled]))


def with_verdicts(rows: SiteRows, verdicts: Examples) -> SiteRows:
    """The rows, with each verdict among them exactly once.

    A verdict is usually on a row that is also in the site's sample. That row takes the verdict and
    the duplicate is dropped. So it still counts towards the threshold, and is not silenced by a
    copy of itself.
    """
    sides, hashes = rows["side"].copy(), _hashes(rows.values)
    is_kept, open_rows = np.ones(len(rows), bool), np.flatnonzero(sides == UNLABELLED)
    open_hashes, firsts = np.unique(hashes[open_rows], return_index=True)
    others = []
    for values, side in ((verdicts.benign, BENIGN), (verdicts.attacks, ATTACK)):
        own = _hashes(values)
        is_labelled = (sides != UNLABELLED) & np.isin(hashes, own)
        is_kept &= ~(is_labelled & np.isin(hashes, open_hashes))
        sides[is_labelled] = side
        sides[open_rows[firsts[np.isin(open_hashes, own)]]] = side
        others.append(SiteRows.of(values[:, ~np.isin(own, hashes)], side, is_drawn=False))
    rows = replace(rows, facts=rows.facts.with_columns(side=pl.Series(sides)))
    return SiteRows.joined([rows.take(is_kept), *others])
