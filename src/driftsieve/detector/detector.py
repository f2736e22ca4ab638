"""What `fit` makes: all that scoring needs, and its file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from driftsieve.data.matrix import Matrix
from driftsieve.detector.pipeline import ScoringOptions, ScoringPipeline, Verdicts
from driftsieve.detector.reasons import contributions
from driftsieve.detector.recipe import Recipe
from driftsieve.detector.reference import Reference
from driftsieve.detector.scoring import Explain, rank_entities, verdict_tables, without_quiet_rows
from driftsieve.detector.storage import read_object, write_object
from driftsieve.detector.stream import scored_batches
from driftsieve.display import Displayed
from driftsieve.io.sandbox.columns import is_count
from driftsieve.models.base import expect, expect_array

__all__ = ["Detector", "Verdicts", "load"]

FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False, repr=False)
class Detector(ScoringPipeline, Displayed):
    """The chosen features, a trained model and its threshold. `fit` makes one, and `load` reads it.

    features : list of str
        The columns that it needs.
    classes : list
        The benign class and the attack classes.
    threshold, false_alarm_rate : float
        A row alerts if its score is above the threshold, which was set for that rate, if any.
    training : dict
        How it was fitted and how it did, as `driftsieve info` prints it.
    fit_result
        Details from `fit` or `update`, such as `held_out` and `fading`. It is not saved.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500).select("stable_3", "stable_4", "label")
    >>> detector = ds.fit(table, method="all", model="linear")
    >>> detector.features, detector.classes
    (['stable_3', 'stable_4'], ['benign', 'ransomware'])
    """

    training: dict[str, Any]  # how it was fitted and how it did, for people to read
    reference: Reference | None = None  # what `drift` compares new rows with
    recipe: Recipe = field(default_factory=Recipe)
    fit_result: Any = field(default=None, metadata={"stored": False})
    # Whether any training attack came from a new user or host. If not, the attacks that `newcomers`
    # learned are rows whose past was cut short, which may resemble other users' habits.
    had_new_attackers: bool = True
    monotone_features: list[str] = field(default_factory=list)  # raising them never lowers a score

    @property
    def adaptation(self) -> dict[str, Any] | None:
        """What the last `adapt` found and silenced, as its `--json` prints it."""
        return self.training.get("adaptation")

    @property
    def known_attacks(self) -> np.ndarray:
        if self.examples is None or not (attacks := self.examples.attacks).size:
            return super().known_attacks
        alerts = self.classify(Matrix(attacks.T, self.encoder.n_categories), jobs=1).alert
        return attacks.compress(alerts, axis=1) if alerts.any() else attacks

    @property
    def baseline_score(self) -> float:
        """The score of a typical benign row, from which `contributions` are counted."""
        row = Matrix(self.baseline[None].copy(order="F"), self.encoder.n_categories)
        return float(self.classify(row).score[0])

    def score(
        self,
        table: Any,
        *,
        keep: str | Sequence[str] = (),
        alerts_only: bool = False,
        explain: Explain = False,
        **keywords: Any,
    ) -> pl.DataFrame:
        """Give each row of a table or of files a `score`, `alert`, `predicted` and `credibility`.

        Only the detector's features are needed. A row that cannot be scored has nulls there, and
        the cause in `error`.

        keep : str or list
            Columns to copy to the result.
        alerts_only : bool
            Leave out the rows that do not alert.
        explain : bool or "all"
            Add the three features that raised each alert's score most. With "all", the other rows
            get the three that held their score down most.

        `false_alarm_rate`, `date_order` and `decimal` replace the fitted ones.

        >>> import polars as pl
        >>> import driftsieve as ds
        >>> past = ds.make_drifting(500).select("stable_3", "label")
        >>> detector = ds.fit(past, method="all", model="linear")
        >>> verdicts = detector.score(pl.DataFrame({"stable_3": [0.0, 4.0]}))
        >>> verdicts.select("alert", "predicted").rows()
        [(False, 'benign'), (True, 'ransomware')]
        """
        keep = [keep] if isinstance(keep, str) else list(map(str, keep))
        batches = verdict_tables(self, table, ScoringOptions(**keywords), keep, explain)
        shown = map(without_quiet_rows, batches) if alerts_only else batches
        return pl.concat(list(shown), how="vertical_relaxed")

    def score_one(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Score one dictionary as `score` would, but in microseconds. Threads may share a detector.

        >>> import driftsieve as ds
        >>> past = ds.make_drifting(500).select("stable_3", "label")
        >>> verdict = ds.fit(past, method="all", model="linear").score_one({"stable_3": 4.0})
        >>> verdict["alert"], verdict["predicted"]
        (True, 'ransomware')
        """
        if (scorer := vars(self).get("_record_scorer")) is None:
            from driftsieve.detector.single import RecordScorer

            scorer = vars(self)["_record_scorer"] = RecordScorer(self)
        return scorer(record)

    def rank(self, table: Any, *, explain: Explain = False, **keywords: Any) -> pl.DataFrame:
        """List users or hosts from most to least suspicious, by their highest score, `peak_score`.

        `group` and `time` default to the fitted columns. The other keywords are those of `score`.

        >>> import polars as pl
        >>> import driftsieve as ds
        >>> past = ds.make_drifting(500).select("stable_3", "label")
        >>> detector = ds.fit(past, method="all", model="linear")
        >>> new = pl.DataFrame({"user": ["ann", "bob", "bob"], "stable_3": [0.5, 0.0, 4.0]})
        >>> detector.rank(new, group="user")["user"].to_list()
        ['bob', 'ann']
        """
        return rank_entities(self, table, ScoringOptions(**keywords), explain)

    def contributions(self, table: Any, *, jobs: int | None = None) -> pl.DataFrame:
        """How much each feature adds to each row's score, as a table with a column per feature.

        A row's contributions add up to its score minus `baseline_score`. They are null for a row
        that cannot be scored, or that the model for a short past scores.

        >>> import polars as pl
        >>> import driftsieve as ds
        >>> past = ds.make_drifting(500).select("stable_3", "stable_4", "label")
        >>> detector = ds.fit(past, method="all", model="linear")
        >>> row = pl.DataFrame({"stable_3": [6.0], "stable_4": [0.0]})
        >>> added = detector.contributions(row).row(0, named=True)
        >>> max(added, key=added.get)
        'stable_3'
        """
        parts = []
        for batch in scored_batches(self, table, ScoringOptions(jobs=jobs)):
            found = contributions(self.model, self.benign, self.baseline, batch.matrix, jobs)
            parts.append(np.where(batch.is_sound[:, None], found.score, np.nan))
            if newcomers := self.of_newcomers(batch.rows):
                parts[-1][newcomers[0]] = np.nan
        return pl.DataFrame(np.vstack(parts), self.features, orient="row", nan_to_null=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, whole or not at all. It holds plain arrays and no code.

        >>> import driftsieve as ds
        >>> detector = ds.fit(ds.make_drifting(500), method="all", model="linear", time="seen")
        >>> detector.save("detector.sieve")
        >>> ds.load("detector.sieve").threshold == detector.threshold
        True
        """
        write_object(path, self, FORMAT_VERSION)

    def check(self) -> None:
        """Raise an error if any part is inconsistent, as it may be in a damaged model file."""
        _check_pipeline(self)
        if self.newcomers:
            _check_pipeline(self.newcomers)
            expect(len(self.newcomers.classes) == len(self.classes), "classes")
        if self.reference:
            self.reference.check(self.encoder.n_categories)
        expect(
            self.false_alarm_rate is None or 0 < self.false_alarm_rate <= 0.5, "false-alarm rate"
        )

    def __repr__(self) -> str:
        return f"Detector(features={self.features}, threshold={self.threshold:.4g})"


def _check_pipeline(pipeline: ScoringPipeline) -> None:
    names, vocabularies = pipeline.encoder.names, pipeline.encoder.vocabularies.values()
    expect(names and len(set(names)) == len(names), "features")
    expect([0 < len(set(values)) == len(values) for values in vocabularies], "categories")
    expect(len(pipeline.classes) > 1 and 0 <= pipeline.benign < len(pipeline.classes), "classes")
    expect({type(name) for name in pipeline.classes} in ({str}, {int}, {bool}, {float}), "classes")
    expect(np.isfinite([*pipeline.encoder.offsets.values()]), "offsets")
    pipeline.model.check(pipeline.encoder.n_categories, len(pipeline.classes))
    pipeline.calibration.check()
    for part in (pipeline.examples, pipeline.site):
        if part:
            part.check(pipeline.encoder.n_categories)
    baseline, sizes = np.nan_to_num(pipeline.baseline, posinf=np.inf), pipeline.encoder.n_categories
    expect_array(baseline, np.float32, sizes.shape, "typical row")
    expect((sizes == 0) | (baseline >= 0) & (baseline < sizes), "typical row")


def load(path: str | os.PathLike[str]) -> Detector:
    """Read a saved detector. No code in the file is ever run, and every array is checked.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(500).select("stable_3", "label")
    >>> ds.fit(table, method="all", model="linear").save("detector.sieve")
    >>> ds.load("detector.sieve").features
    ['stable_3']
    """
    return read_object(path, Detector, FORMAT_VERSION, _from_format_1)


def _from_format_1(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Upgrade the content of a format 1 file in place.

    That format kept the recipe in `training`. It did not record which features had missing values,
    so that is inferred from the histograms kept for `drift`.
    """
    if "recipe" in content:
        return
    recipe = content["recipe"] = dict(content["training"].get("recipe", {}))
    for name in ("ignore", "use", "only", "require"):
        recipe[name] = list(map(str, recipe[name])) if name in recipe else None
    encoder, reference = content["encoder"], content["reference"]
    names, vocabularies = encoder["names"], encoder["vocabularies"]
    # The first bin counts missing numbers, and categories that are rare or unseen.
    n_odd = dict(zip(names, arrays[reference["counts"]][:, 0], strict=True))
    with_gaps = [name for name in names if n_odd[name] or "" in vocabularies.get(name, ())]
    encoder.update(
        counts=list(filter(is_count, names)),
        closed=[name for name in vocabularies if not n_odd[name]],
        decimal=recipe.get("decimal"),
        date_order=recipe.get("date_order"),
        with_gaps=with_gaps,
        has_empty_rows=with_gaps == names,
    )
