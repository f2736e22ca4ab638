"""After an update: adapting the new detector to the rows and verdicts that the old one holds."""

from dataclasses import replace

import numpy as np
import polars as pl

from driftsieve.data.metadata import PAST_STEPS
from driftsieve.detector.detector import Detector
from driftsieve.detector.stream import ScoringPipeline
from driftsieve.errors import InputError, muted_notes
from driftsieve.workflows.adapt.adaptation import adapt
from driftsieve.workflows.adapt.verdicts import verdicts_of

_VERDICT = "__verdict__"


def adapted_like(old: Detector, new: Detector, seed: int, jobs: int | None) -> Detector:
    """The site's rows have only the features of `old`, so `new` must use no others."""
    rows, verdicts = [], []
    for pipeline, n_steps in ((old, np.inf), (old.newcomers, 0.0)):
        if pipeline and pipeline.site:
            held, marks = verdicts_of(pipeline), {PAST_STEPS: n_steps}
            rows.append(_as_table(pipeline, pipeline.site.rows).with_columns(**marks))
            for word, values in (("confirmed", held.attacks), ("dismissed", held.benign)):
                table = _as_table(pipeline, values).with_columns(**marks)
                verdicts.append(table.with_columns(pl.lit(word).alias(_VERDICT)))
    site = pl.concat([*rows, *verdicts], how="diagonal")
    try:
        with muted_notes():
            adapted = adapt(
                replace(new, steps=[]),
                site.filter(pl.col(_VERDICT).is_null()),
                verdicts=site.drop_nulls(_VERDICT) if site[_VERDICT].count() else None,
                label=_VERDICT,
                seed=seed,
                jobs=jobs,
            )
    except InputError as error:
        raise InputError(
            f"the new detector cannot be adapted to the site's rows in the old one: {error}. "
            "Update the detector as it was before `adapt`, and adapt that"
        ) from error
    return replace(adapted, steps=new.steps, fit_result=new.fit_result)


def _as_table(pipeline: ScoringPipeline, values: np.ndarray) -> pl.DataFrame:
    """From encoded [features, rows], since the new detector numbers categories in its own way."""
    encoder, columns = pipeline.encoder, []
    for name, cells in zip(encoder.names, values, strict=True):
        numbers = pl.Series(cells, dtype=pl.Float64, nan_to_null=True)
        if name in encoder.vocabularies:
            columns.append(pl.Series(name, encoder.vocabularies[name])[numbers.cast(pl.UInt32)])
        else:
            columns.append((numbers + encoder.offsets.get(name, 0)).alias(name))
    return pl.DataFrame(columns)
