"""Whether new rows differ from those that a detector was trained on. No label is needed."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.evaluation import Reading, Scorecard
from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.periods import Periods
from driftsieve.analysis.picking import Picker
from driftsieve.analysis.shifts import FOR_RATES, Shift, ShiftTest, differs
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.detector import Detector
from driftsieve.detector.reference import DOUBTFUL, Reference, histograms
from driftsieve.detector.stream import ROLES, Judged, judged_batches
from driftsieve.display import Displayed
from driftsieve.errors import InputError, notes
from driftsieve.io.times import TIME

_TESTED_RATES = ("alert_rate", "doubtful_share")


@dataclass(frozen=True)
class Rates:
    """What a detector made of some rows."""

    alert_rate: float
    doubtful_share: float  # of verdicts with a credibility below DOUBTFUL
    credibility: float  # the mean


@dataclass(frozen=True)
class Drift(Displayed):
    n_rows: int
    shifts: list[Shift]  # every selected feature: the moved first, most moved first
    rates: Rates
    training_rates: Rates  # on held-out rows of the training period
    moved_rates: list[str]  # of `alert_rate` and `doubtful_share`
    quality: Evaluation | None = None  # if there are labels
    n_unscored: int = 0  # rows with an error; those that could be read are still compared
    period_unit: str | None = None
    periods: dict[str, "Drift"] = field(default_factory=dict)  # in order of time, each on its own
    to_label: pl.DataFrame | None = None  # whole rows, the most valuable first
    to_label_rows: list[int] = field(default_factory=list)  # their places in the data, from 0

    @property
    def drifted(self) -> bool:
        return bool(self.features or self.moved_rates)

    @property
    def features(self) -> list[str]:
        """Those that moved, most first."""
        return [shift.feature for shift in self.shifts if shift.moved]

    def to_dict(self) -> dict[str, Any]:
        """What `drift --json` prints."""
        return self._summary() | {
            "unscored": self.n_unscored,
            "training": asdict(self.training_rates),
            "shifts": [asdict(shift) for shift in self.shifts],
            "period": self.period_unit,
            "periods": [{"period": name} | each._summary() for name, each in self.periods.items()],
            "to_label_rows": self.to_label_rows,
        }

    def _summary(self) -> dict[str, Any]:
        return {
            "drifted": self.drifted,
            "features": self.features,
            "rows": self.n_rows,
            **asdict(self.rates),
            "moved_rates": self.moved_rates,
            "quality": self.quality and self.quality.figures(),
        }


def drift(detector: Detector, table: Any, *, to_label: int | None = None, **keywords: Any) -> Drift:
    """Compare the rows of a polars or pandas table, or of files, with the training rows.

    `to_label` asks for that many rows that are most worth labelling. The other keywords are the
    command's options, as listed in `analysis.evaluation.Reading`.
    """
    reading, reference = Reading(**keywords), detector.reference
    if reference is None:
        raise InputError("this detector holds no record of its training rows; fit it again")
    watch, periods = _Watch(detector, reference), Periods(reading.period)
    scorecard = Scorecard(detector, reading)
    picker = None if to_label is None else Picker(detector, reference, table, reading, to_label)
    for batch in judged_batches(detector, picker.source if picker else table, reading, ROLES):
        if not batch.rows.height:
            raise InputError("the table has no rows")
        starts = periods.place(batch.times_or_nulls)
        watch.add(batch, starts)
        scorecard.add(batch, starts)
        if picker:
            picker.add(batch)
    periods.settle()
    try:
        quality = scorecard.result(periods)
    except InputError as error:
        notes.warning("quality is not measured: %s", error)
        quality = None
    result = replace(watch.result(periods, quality), n_unscored=scorecard.n_unscored)
    if picker:
        places, rows = picker.result()
        result = replace(result, to_label=rows, to_label_rows=places)
    return result


class _Watch:
    """Gathers each period's histograms and verdicts."""

    def __init__(self, detector: Detector, reference: Reference) -> None:
        self._reference = reference
        self._test = ShiftTest(reference, detector.encoder)
        self._training, self._n_held_out = _held_out_rates(
            detector.calibration, detector.threshold, reference.attack_share
        )
        # Edges lie halfway between training values, so whole numbers gave whole or half edges.
        self._is_whole = (np.modf(reference.marks)[0] % 0.5 == 0).all(axis=1)
        self._counts: dict[Any, np.ndarray] = {}  # by the start of the period
        self._sums: dict[Any, np.ndarray] = {}  # of what `Rates` has the means

    def add(self, batch: Judged, starts: pl.Series) -> None:
        matrix, rated = batch.matrix, _rated(batch.verdicts.alert, batch.verdicts.credibility)
        if not batch.is_read.any():
            return
        if not batch.is_read.all():
            rows = np.flatnonzero(batch.is_read)
            matrix, starts, rated = matrix.take_rows(rows), starts[rows], [r[rows] for r in rated]
        values = matrix.by_column()[self._is_whole]
        self._is_whole[self._is_whole] = ~(values > np.floor(values)).any(axis=1)
        distinct = starts.unique().sort()  # null first
        parts = starts.rank("dense").cast(pl.Int32).fill_null(0) - int(not starts.has_nulls())
        places = parts.to_numpy(writable=True)
        counts = histograms(self._reference.marks, matrix, places, len(distinct))
        sums = np.array([np.bincount(places, each) for each in rated]).T
        for start, own_counts, own_sums in zip(distinct, counts, sums, strict=True):
            self._counts[start] = self._counts.get(start, 0) + own_counts
            self._sums[start] = self._sums.get(start, 0) + own_sums

    def result(self, periods: Periods, quality: Evaluation | None) -> Drift:
        starts = list(self._counts)
        members: dict[str, list[Any]] = {}
        for name, start in zip(periods.name(pl.Series(starts, dtype=TIME)), starts, strict=True):
            if name is not None:
                members.setdefault(name, []).append(start)
        by_period = {
            name: self._compare(members[name], quality.periods.get(name) if quality else None)
            for name in sorted(members)
        }
        return replace(self._compare(starts, quality), period_unit=periods.unit, periods=by_period)

    def _compare(self, starts: list[Any], quality: Evaluation | None) -> Drift:
        counts = np.sum([self._counts[start] for start in starts], axis=0)
        sums = np.sum([self._sums[start] for start in starts], axis=0)
        n_rows = int(counts[0].sum())
        moved_rates = [
            name
            for place, name in enumerate(_TESTED_RATES)
            if self._rate_moved(place, int(sums[place]), n_rows)
        ]
        rates = Rates(*(sums / n_rows).tolist())
        shifts = self._test.shifts(counts, self._is_whole)
        return Drift(n_rows, shifts, rates, self._training, moved_rates, quality)

    def _rate_moved(self, place: int, count: int, n_rows: int) -> bool:
        """A model is surer of rows that it was fitted on, and new rows may repeat those or not.

        So a rate has to lie beyond both that of the training rows and that of the held-out ones.
        """
        held_out = getattr(self._training, _TESTED_RATES[place])
        baselines = (
            (int(self._reference.verdicts[place]), self._reference.n_counted),
            (round(held_out * self._n_held_out), self._n_held_out),
        )
        sides = {count * n_old > old * n_rows for old, n_old in baselines}
        level = FOR_RATES / len(_TESTED_RATES)
        differ = (differs(old, n_old, count, n_rows, level) for old, n_old in baselines)
        return len(sides) == 1 and all(differ)


def _rated(alert: np.ndarray, credibility: np.ndarray) -> list[np.ndarray]:
    """Per row, what `Rates` has the means of."""
    return [alert, credibility < DOUBTFUL, credibility]


def _held_out_rates(
    calibration: Calibration, threshold: float, attack_share: float
) -> tuple[Rates, int]:
    """At the training rows' attack share, and the size of a plain sample that is no surer."""
    means, sizes = np.zeros(3), []
    for scores, share in (
        (calibration.benign_scores, 1 - attack_share),
        (calibration.attack_scores, attack_share),
    ):
        alert = scores > threshold
        values = _rated(alert, calibration.credibility(scores, alert))
        means += share * np.sum(values, axis=1) / max(1, len(scores))
        sizes.append(len(scores) / share if share else np.inf)
    return Rates(*means.tolist()), max(1, int(min(sizes)))
