"""Rows as a few groups of similar ones, for a person to review."""

from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.encoding import Encoder
from driftsieve.detector.pipeline import ScoringPipeline
from driftsieve.detector.reasons import contributions
from driftsieve.learners.novelty import k_means
from driftsieve.models.prototypes import Embedding, PrototypeModel
from driftsieve.parallel import serial_blas
from driftsieve.workflows.adapt.matching import sample
from driftsieve.workflows.adapt.reading import SiteRows

_MOST_GROUPS, _MOST_CLUSTERED, _N_REASONS, _N_ENTITIES = 12, 2000, 3, 3
_APART = 1.3  # the least distance between groups; two categories lie 1.41 apart


@serial_blas
def review_groups(
    pipeline: ScoringPipeline,
    embedding: Embedding,
    rows: SiteRows,
    scale: float,
    n_jobs: int | None,
) -> list[dict[str, Any]]:
    """Cluster rows that `pipeline` alerts on, largest group first.

    Each row stands for `scale` rows of the input. A group is shown by its most central row, with
    that row's predicted class and reasons.
    """
    if not len(rows):
        return []
    some = rows.take(sample(np.arange(len(rows))[None], _MOST_CLUSTERED)[0])
    central = some.take(_centres(embedding.points(some.matrix(pipeline.encoder))))

    matrix = central.matrix(pipeline.encoder)
    _, places = PrototypeModel.of(embedding, matrix).nearest(rows.matrix(pipeline.encoder), n_jobs)
    predicted = pipeline.model.assess(matrix, pipeline.benign, -1, n_jobs)[1]
    found = contributions(pipeline.model, pipeline.benign, pipeline.baseline, matrix, n_jobs)
    reasons, counts, groups = found.strongest(_N_REASONS), np.bincount(places), []
    for at in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        entities = rows.facts["entity"].filter(pl.Series(places == at)).drop_nulls().value_counts()
        cells = _cells(pipeline.encoder, central.values[:, at])
        groups.append(
            {
                "rows": round(counts[at] * scale),
                "predicted": pipeline.classes[predicted[at]],
                "reasons": [pipeline.features[each] for each in reasons[at] if each >= 0],
                "entities": entities.sort("count", "entity", descending=[True, False])["entity"]
                .head(_N_ENTITIES)
                .to_list(),
                "row": central.facts["row"][at],
                "example": cells,
            }
        )
    return groups


def _centres(points: np.ndarray) -> np.ndarray:
    """The central row of each cluster of [terms, rows], unless a larger cluster lies close by."""
    points = np.ascontiguousarray(points.T)
    clusters = k_means(points, min(_MOST_GROUPS, len(points)), np.random.default_rng(0))
    sizes, centres = np.bincount(clusters), list[int]()
    for cluster in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        own = np.flatnonzero(clusters == cluster)
        centre = own[np.linalg.norm(points[own] - np.median(points[own], axis=0), axis=1).argmin()]
        if (np.linalg.norm(points[centres] - points[centre], axis=1) > _APART).all():
            centres.append(centre)
    return np.array(centres)


def _cells(encoder: Encoder, row: np.ndarray) -> dict[str, Any]:
    cells: dict[str, Any] = dict.fromkeys(encoder.names)
    for name, value in zip(encoder.names, row, strict=True):
        if np.isnan(value):
            continue
        if name in encoder.vocabularies:
            cells[name] = encoder.vocabularies[name][int(value)]
        else:
            number = float(str(value)) + encoder.offsets.get(name, 0)  # as few digits as float32
            cells[name] = int(number) if number.is_integer() else number
    return cells
