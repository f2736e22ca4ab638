"""`adapt`: reads a site's rows and verdicts, and builds the adapted detector."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from driftsieve.data.dataset import Dataset
from driftsieve.data.encoding import Encoder
from driftsieve.data.labels import UNLABELLED
from driftsieve.detector.calibration import site_rows_needed
from driftsieve.detector.detector import Detector
from driftsieve.detector.examples import Examples, Site
from driftsieve.detector.pipeline import ScoringOptions, ScoringPipeline
from driftsieve.detector.reasons import typical_benign
from driftsieve.detector.reference import Reference
from driftsieve.errors import InputError
from driftsieve.models.adapted import AdaptedModel
from driftsieve.workflows.adapt.learning import SiteTrainer
from driftsieve.workflows.adapt.matching import sample
from driftsieve.workflows.adapt.reading import (
    ATTACK,
    BENIGN,
    MOST_VERDICTS,
    SiteReader,
    SiteRows,
    with_new_categories,
)
from driftsieve.workflows.adapt.summary import joined_summaries, summarise
from driftsieve.workflows.adapt.verdicts import (
    MANY_LABELS,
    count_overruled,
    count_verdicts,
    merged_verdicts,
    on_site,
    verdicts_left,
    verdicts_of,
    with_verdicts,
)

_USUAL_RATE, _FEWEST_ROWS = 0.01, 200
# The sample: enough rows that some dozens lie above the threshold, as far as memory allows.
_SAMPLE_ROWS, _ROWS_ABOVE, _SAMPLE_CELLS = (50_000, 2_000_000), 30, 64_000_000
_KEPT_ROWS, _KEPT_CELLS = (5000, 50_000), 2_000_000
_USUAL_ROWS = 12_000


def adapt(
    detector: Detector,
    table: Any = None,
    *,
    verdicts: Any = None,
    undo: Any = None,
    false_alarm_rate: float | None = None,
    benign: Any = None,
    unlabelled: Any = None,
    seed: int = 0,
    **keywords: Any,
) -> Detector:
    """Fit a detector to your own site: learn what is normal there, and reset the threshold.

    table : table or files
        The site's rows, which are presumed mostly benign and need no labels. An adapted detector
        needs no `table` to take more verdicts.
    verdicts : table or files
        Rows that analysts have labelled; labelled rows of `table` count too. A benign row and its
        near copies then stay quiet, and an attack and its near copies alert.
    undo : table or files
        Rows whose verdicts are taken back. Other verdicts hold in later runs too.

    The other keywords are `label`, `group`, `date_order`, `decimal` and `jobs`. The new detector's
    `adaptation` says what changed.

    >>> import driftsieve as ds
    >>> rows = ds.make_drifting(4000)
    >>> site = rows.tail(2000).filter(label="benign").drop("label")
    >>> detector = ds.fit(rows.head(2000), method="all", model="linear", time="seen")
    >>> adapted = ds.adapt(detector, site, false_alarm_rate=0.02)
    >>> adapted.score(site)["alert"].mean() < 0.03
    True
    """
    rate = (
        detector.false_alarm_rate or _USUAL_RATE if false_alarm_rate is None else false_alarm_rate
    )
    n_needed, scoring = max(_FEWEST_ROWS, site_rows_needed(rate)), ScoringOptions(**keywords)
    rule = detector.label_rule(benign, unlabelled).for_verdicts(detector.classes)
    reader = SiteReader(detector, scoring, rule, np.random.default_rng(seed))
    n_drawn = min(
        np.clip(_ROWS_ABOVE / rate, *_SAMPLE_ROWS), _SAMPLE_CELLS / len(detector.features)
    )
    sites, with_labels = reader.read(table, max(int(n_drawn), n_needed)), reader.read(verdicts, 0)
    if verdicts is not None and not any(len(each.rows) for each in with_labels):
        raise InputError(
            f"the verdicts have no label in column {scoring.label or detector.roles.label!r}; "
            "fill it in, or name another with --label"
        )
    undone = replace(reader, attack_labels=set()).read(undo, MOST_VERDICTS)
    pipelines: list[ScoringPipeline] = [*filter(None, (detector, detector.newcomers))]
    left = [
        verdicts_left(pipeline, each.rows) for pipeline, each in zip(pipelines, undone, strict=True)
    ]
    if undo is not None and all(
        count_verdicts(after) == count_verdicts(verdicts_of(pipeline))
        for pipeline, after in zip(pipelines, left, strict=True)
    ):
        raise InputError("nothing to undo: the detector holds no verdict on any of those rows")

    parts = [
        _Part.of(
            pipeline, SiteRows.joined([site.rows, labelled.rows]), site.n_rows, earlier, n_needed
        )
        for pipeline, site, labelled, earlier in zip(
            pipelines, sites, with_labels, left, strict=True
        )
    ]
    has_news = any(part.has_verdicts for part in parts) or undo is not None or table is None
    if not (any(part.is_fresh for part in parts) or (detector.site and has_news)):
        if table is None:
            raise InputError("too few rows for a first adaptation: give the site's rows too")
        raise _too_few(max(part.n_usable for part in parts), n_needed, rate)
    found = [part.adapted(detector, rate, seed, scoring.jobs) for part in parts]
    summary = joined_summaries([each.summary for each in found]) | {
        "unscored": reader.n_unscored,
        "attack_labels": sorted(reader.attack_labels),
    }
    adapted = replace(
        cast(Detector, found[0].pipeline),
        newcomers=found[1].pipeline if detector.newcomers else None,
        training=detector.training | {"adaptation": summary},
        fit_result=None,
    )
    return _with_site_as_usual(adapted, found[0].usual, seed) if found[0].usual else adapted


class _Outcome(NamedTuple):
    pipeline: ScoringPipeline
    usual: Dataset | None  # the site's rows that are taken for benign
    summary: dict[str, Any]


@dataclass(frozen=True)
class _Part:
    """One of a detector's models, with its rows. With `history` there is a second, for
    newcomers.
    """

    pipeline: ScoringPipeline
    encoder: Encoder  # with the site's categories
    rows: SiteRows
    n_read: int
    earlier: Examples  # the verdicts that still hold
    n_usable: int  # of the new rows
    is_fresh: bool  # they replace those of the last run

    @classmethod
    def of(
        cls, pipeline: ScoringPipeline, new: SiteRows, n_read: int, earlier: Examples, n_needed: int
    ) -> "_Part":
        encoder, new = with_new_categories(pipeline.encoder, new)
        last = pipeline.site.rows if pipeline.site else new.values[:, :0]
        n_usable = int((new["is_drawn"] & (new["side"] != ATTACK)).sum())
        if not (is_fresh := _stand_for_site(new, n_needed, not last.size)):
            new = new.take(new["side"] != UNLABELLED)
            new = replace(new, facts=new.facts.with_columns(is_drawn=False))
            new, n_read = (
                SiteRows.joined([SiteRows.of(last, UNLABELLED, is_drawn=True), new]),
                last.shape[1],
            )
        return cls(pipeline, encoder, new, n_read, earlier, n_usable, is_fresh)

    @property
    def has_verdicts(self) -> bool:
        return bool((self.rows["side"] != UNLABELLED).any())

    def adapted(self, whole: Detector, rate: float, seed: int, n_jobs: int | None) -> _Outcome:
        old, encoder, monotone = self.pipeline, self.encoder, whole.monotone_features
        has_real_attacks = old is whole or whole.had_new_attackers
        known = merged_verdicts(self.earlier, self.rows, on_site(old, encoder))
        fitted = old.site.fitted if old.site else old.calibration
        rows, raisable = with_verdicts(self.rows, known), np.isin(old.features, monotone)
        trainer = SiteTrainer(
            *(_as_fitted(old), fitted, old.examples, known, rows, encoder.n_categories),
            *(raisable if raisable.any() else None, rate, seed, n_jobs, has_real_attacks),
        )
        learned = trainer.learn() if self.n_read else trainer.take_verdicts()
        calibration = learned.calibration
        # The budget counts runs, not rows. No set of runs scores higher than the top rows do.
        if encoder.starts:
            n_runs = len(calibration.benign_scores) // len(encoder.starts.lengths)
            calibration = replace(calibration, benign_scores=calibration.benign_scores[-n_runs:])
        if self.n_read and (n_left := len(calibration.benign_scores)) < site_rows_needed(rate):
            raise _too_few(n_left, max(_FEWEST_ROWS, site_rows_needed(rate)), rate)

        is_own = rows["is_drawn"] & (rows["side"] != ATTACK)
        n_kept = int(np.clip(_KEPT_CELLS // len(encoder.names), *_KEPT_ROWS))
        new = replace(
            old,
            encoder=encoder,
            model=learned.model,
            calibration=calibration,
            false_alarm_rate=rate,
            site=Site(sample(rows.take(is_own).values, n_kept), fitted),
        )
        usual = _as_benign(new, rows.take(is_own & ~learned.is_known)) if self.n_read else None
        if usual:
            new = replace(new, typical_benign=typical_benign(usual, new.model))
        overruled = count_overruled(self.rows, learned.model, encoder, n_jobs)
        summary = summarise(old, new, rows, learned, self.n_read, n_jobs)
        return _Outcome(new, usual, summary | {"overruled": overruled})


def _too_few(n_rows: int, n_needed: int, rate: float) -> InputError:
    return InputError(
        f"{n_rows:,} of the site's rows may be benign, which is too few: a false-alarm rate of "
        f"{rate:g} takes {n_needed:,}, and some thousands are better"
    )


def _stand_for_site(rows: SiteRows, n_needed: int, is_first: bool) -> bool:
    """Whether these rows are enough to replace the site's stored sample.

    Verdicts are mostly on unusual rows, so a few benign ones do not count towards it.
    """
    sides = rows["side"][rows["is_drawn"]]
    n_unlabelled, n_benign = (sides == UNLABELLED).sum(), (sides == BENIGN).sum()
    if is_first or n_benign > MANY_LABELS:
        n_unlabelled += n_benign
    return bool(n_unlabelled >= n_needed)


def _as_fitted(detector: ScoringPipeline) -> AdaptedModel:
    """The model before any adapting. Every run starts from it, so that mistakes do not pile up."""
    model = detector.model
    if isinstance(model, AdaptedModel):
        return AdaptedModel(model.fitted, model.fitted_categories, model.benign, 1.0)
    return AdaptedModel(model, detector.encoder.n_categories, detector.benign, 1.0)


def _as_benign(pipeline: ScoringPipeline, rows: SiteRows) -> Dataset:
    rows = rows.take(sample(np.arange(len(rows))[None], _USUAL_ROWS)[0])
    labels = np.full(len(rows), pipeline.benign, np.int32)
    classes, names = np.array(pipeline.classes), np.array(pipeline.features, object)
    return Dataset(rows.matrix(pipeline.encoder), labels, classes, pipeline.benign, names)


def _with_site_as_usual(detector: Detector, usual: Dataset, seed: int) -> Detector:
    """From now on `drift` compares with the site's rows."""
    reference = Reference.of(usual, np.arange(usual.n_rows), detector.classify, seed)
    if old := detector.reference:  # these describe the labelled rows, for `evaluate` and `update`
        reference = replace(reference, rows=old.rows, span=old.span)
    return replace(detector, reference=reference)
