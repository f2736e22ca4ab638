"""Whether new rows differ from a detector's training rows, and hurt it. No label is needed."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.active_learning import ActiveSampler
from driftsieve.analysis.evaluation import EvaluationAccumulator, EvaluationOptions
from driftsieve.analysis.figures import Evaluation
from driftsieve.analysis.periods import Periods
from driftsieve.analysis.shifts import FOR_RATES, Shift, ShiftTest, shares_differ
from driftsieve.analysis.staleness import Staleness, StaleTest
from driftsieve.detector.calibration import Calibration
from driftsieve.detector.detector import Detector
from driftsieve.detector.reference import DOUBTFUL, Reference, histograms
from driftsieve.detector.stream import ROLES, ScoredBatch, scored_batches
from driftsieve.display import Displayed
from driftsieve.errors import InputError, notes
from driftsieve.io.times import TIME

_WITHIN_A_DAY = ("second", "minute", "hour")  # too short to stand for a site's traffic
_TESTED_RATES = ("alert_rate", "doubtful_share")


@dataclass(frozen=True)
class Rates:
    """A detector's verdicts on some rows, in summary."""

    alert_rate: float
    doubtful_share: float  # of verdicts with a credibility below DOUBTFUL
    credibility: float  # the mean


@dataclass(frozen=True)
class Drift(Displayed):
    """What `drift` found. `to_dict()` gives it as JSON."""

    n_rows: int
    shifts: list[Shift]  # every selected feature: the moved first, most moved first
    rates: Rates
    training_rates: Rates  # on held-out rows of the training period
    moved_rates: list[str]  # of `alert_rate` and `doubtful_share`
    staleness: Staleness
    quality: Evaluation | None = None  # if there are labels
    n_unscored: int = 0  # rows with an error; those that could be read are still compared
    period_unit: str | None = None
    periods: dict[str, "Drift"] = field(default_factory=dict)  # in order of time, each on its own
    to_label: pl.DataFrame | None = None  # whole rows, the most valuable first
    to_label_rows: list[int] = field(default_factory=list)  # their places in the data, from 0

    @property
    def stale(self) -> bool:
        """Whether the detector has probably got worse."""
        return self.staleness.stale

    @property
    def stale_reason(self) -> str:
        return self.staleness.reason

    @property
    def drifted(self) -> bool:
        return bool(self.features or self.moved_rates)

    @property
    def features(self) -> list[str]:
        """The features that moved, most first."""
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
            "stale": self.stale,
            "stale_reason": self.stale_reason,
            "drifted": self.drifted,
            "features": self.features,
            "rows": self.n_rows,
            **asdict(self.rates),
            "moved_rates": self.moved_rates,
            "quality": self.quality and self.quality.figures(),
        }


def drift(detector: Detector, table: Any, *, to_label: int | None = None, **keywords: Any) -> Drift:
    """Check whether new rows differ from the training rows. No labels are needed.

    `table` is a polars or pandas table, or files. The result says whether the rows have `drifted`,
    which `features` moved, and whether the detector is probably `stale`. `to_label` asks for that
    many rows whose labels would teach it most. The other keywords are the options of `driftsieve
    drift`, such as `time` and `period`.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(4000).select("stable_3", "fading_1", "label")
    >>> detector = ds.fit(table.head(1500), method="all", model="linear")
    >>> found = ds.drift(detector, table.tail(1500).drop("label"))
    >>> found.drifted, found.features
    (True, ['fading_1'])
    """
    reading, reference = EvaluationOptions(**keywords), detector.reference
    if reference is None:
        raise InputError("this detector holds no record of its training rows; fit it again")
    watch, periods = _DriftAccumulator(detector, reference), Periods(reading.period)
    scorecard = EvaluationAccumulator(detector, reading)
    picker = (
        None if to_label is None else ActiveSampler(detector, reference, table, reading, to_label)
    )
    for batch in scored_batches(detector, picker.source if picker else table, reading, ROLES):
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


class _DriftAccumulator:
    """Gathers each period's histograms and verdicts."""

    def __init__(self, detector: Detector, reference: Reference) -> None:
        self._reference = reference
        self._test = ShiftTest(reference, detector.encoder)
        self._stale_test = StaleTest(detector)
        self._training, self._n_held_out = _held_out_rates(
            detector.calibration, detector.threshold, reference.attack_share
        )
        # Edges lie halfway between training values, so whole numbers gave whole or half edges.
        self._is_whole = (np.modf(reference.marks)[0] % 0.5 == 0).all(axis=1)
        self._counts: dict[Any, np.ndarray] = {}  # by the start of the period
        self._sums: dict[Any, np.ndarray] = {}  # of what `Rates` has the means
        self._scores: dict[Any, np.ndarray] = {}  # as the stale test counts them

    def add(self, batch: ScoredBatch, starts: pl.Series) -> None:
        matrix, rated = batch.matrix, _rated(batch.verdicts.alert, batch.verdicts.credibility)
        if not batch.is_read.any():
            return
        scores = np.where(batch.is_sound, batch.verdicts.score, np.nan)[batch.is_read]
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
        by_part = np.split(scores[places.argsort()], np.bincount(places).cumsum()[:-1])
        for start, own_counts, own_sums, own in zip(distinct, counts, sums, by_part, strict=True):
            self._scores[start] = self._scores.get(start, 0) + self._stale_test.count(own)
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
        whole = replace(self._compare(starts, quality), period_unit=periods.unit, periods=by_period)
        if not whole.stale and periods.unit not in _WITHIN_A_DAY and by_period:
            name, latest = [*by_period.items()][-1]
            if latest.stale:  # many sound periods before it must not hide that
                reason = f"That is in the latest period, {name}. {latest.stale_reason}"
                return replace(whole, staleness=Staleness(True, reason))
        return whole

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
        staleness = self._stale_test.judge(np.sum([self._scores[at] for at in starts], axis=0))
        return Drift(n_rows, shifts, rates, self._training, moved_rates, staleness, quality)

    def _rate_moved(self, place: int, count: int, n_rows: int) -> bool:
        """Whether a rate lies clearly beyond both the training rows' rate and the held-out rows'.

        Both are needed, since a model is more confident on its training rows, and new rows may or
        may not repeat those.
        """
        held_out = getattr(self._training, _TESTED_RATES[place])
        baselines = (
            (int(self._reference.verdicts[place]), self._reference.n_counted),
            (round(held_out * self._n_held_out), self._n_held_out),
        )
        sides = {count * n_old > old * n_rows for old, n_old in baselines}
        level = FOR_RATES / len(_TESTED_RATES)
        differ = (shares_differ(old, n_old, count, n_rows, level) for old, n_old in baselines)
        return len(sides) == 1 and all(differ)


def _rated(alert: np.ndarray, credibility: np.ndarray) -> list[np.ndarray]:
    """The per-row values whose means make up `Rates`."""
    return [alert, credibility < DOUBTFUL, credibility]


def _held_out_rates(
    calibration: Calibration, threshold: float, attack_share: float
) -> tuple[Rates, int]:
    """The held-out rows' rates, reweighted to the training rows' share of attacks, and their
    effective sample size.
    """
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
