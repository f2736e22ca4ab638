"""Measuring a detector on labelled rows, batch by batch so that memory stays bounded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from driftsieve.analysis.earliness import EarlinessAccumulator
from driftsieve.analysis.entities import EntityAccumulator
from driftsieve.analysis.evasion import EvasionTest
from driftsieve.analysis.figures import (
    SIDES,
    Evaluation,
    Overlap,
    ScoreCounts,
    confusion_of,
    curve_of,
)
from driftsieve.analysis.periods import (
    Periods,
    Violation,
    Window,
    check_order,
    check_share,
    check_windows,
)
from driftsieve.analysis.rejection import RejectionAccumulator
from driftsieve.data.batches import whole_rows
from driftsieve.data.frames import is_stream
from driftsieve.data.labels import MAX_CLASSES, UNLABELLED, as_keys, class_key
from driftsieve.data.roles import Roles
from driftsieve.detector.calibration import OWN_DECISION
from driftsieve.detector.detector import Detector
from driftsieve.detector.pipeline import ScoringOptions
from driftsieve.detector.reference import NEW, SEEN, UNCHECKED
from driftsieve.detector.stream import ROLES, ScoredBatch, scored_batches
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.names import match_names, nameless


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(ScoringOptions):
    """The keywords that `evaluate` and `drift` share, which are the commands' options."""

    benign: Any = None
    unlabelled: Any = None
    period: str | None = None  # second, minute, hour, day, week, month, quarter or year


def evaluate(
    detector: Detector,
    table: Any,
    *,
    attack_share: float | None = None,
    false_alarm_rate: float | None = None,
    attacker_adds: str | Sequence[str] | None = None,
    **keywords: Any,
) -> Evaluation:
    """Measure a detector on the labelled rows of a polars or pandas table, or of files.

    attack_share : float
        The share of rows that are attacks in deployment, to work out the precision there.
    false_alarm_rate : float
        Replaces the rate that the detector was fitted for.
    attacker_adds : columns or `*` patterns
        The result's `evasion` then has the detection rate that is left after an attacker has raised
        some of these columns.

    The other keywords are the options of `driftsieve evaluate`, such as `label` and `period`.

    >>> import driftsieve as ds
    >>> table = ds.make_drifting(2000, drift=False)
    >>> detector = ds.fit(table.head(1000), method="all", model="linear", time="seen")
    >>> figures = ds.evaluate(detector, table.tail(1000)).figures()
    >>> figures["detection_rate"] > 0.95, figures["false_alarm_rate"] < 0.01
    (True, True)
    """
    if attack_share is not None and not 0 < attack_share < 1:
        raise InputError(f"the attack share is between 0 and 1 (0.01 is 1%), not {attack_share:g}")
    if false_alarm_rate is not None:
        detector.calibration.require(false_alarm_rate)
        detector = replace(detector, false_alarm_rate=false_alarm_rate)
    reading = EvaluationOptions(**keywords)
    patterns = [attacker_adds] if isinstance(attacker_adds, str) else attacker_adds
    evasion = EvasionTest(detector, patterns, reading.jobs) if patterns else None
    periods, scorecard = Periods(reading.period), EvaluationAccumulator(detector, reading, evasion)
    for batch in _labelled_batches(detector, table, reading):
        scorecard.add(batch, periods.place(batch.times_or_nulls))
    periods.settle()
    evaluation = scorecard.result(periods, attack_share)
    if evaluation is None and scorecard.example:
        raise InputError(f"no labelled row could be scored: {scorecard.example}")
    if evaluation is None:
        raise InputError(
            f"no labelled row: the column {reading.label or detector.roles.label!r} is missing or "
            "empty; name the label column with --label"
        )
    if reading.period and not evaluation.periods:
        raise InputError("--period needs a time column; name it with --time")
    return evaluation


def _labelled_batches(
    detector: Detector, source: Any, reading: EvaluationOptions
) -> Iterator[ScoredBatch]:
    """The scored batches. If the fitted label column is absent, find one as `fit` would."""
    batches = scored_batches(detector, source, reading, ROLES)
    first = next(batches)
    if not first.rows.height:
        raise InputError("the table has no rows")
    if first.labels is not None or is_stream(source):
        return chain([first], batches)
    table = next(whole_rows(detector.encoder, detector.extracted(source, reading), reading.decimal))
    features = set(match_names(detector.features, table.columns).values())
    others = [column for column in table if column.name not in features]
    try:
        label = Roles.find(pl.DataFrame(others), None, None, None).label
    except InputError as error:
        hint = f", and {error}" if others else ""
        raise InputError(f"the data has no label column {detector.roles.label!r}{hint}") from None
    notes.info("there is no column %r; the labels are read from %r", detector.roles.label, label)
    return scored_batches(detector, source, replace(reading, label=label), ROLES)


class EvaluationAccumulator:
    """Gathers the outcomes of labelled rows."""

    def __init__(
        self, detector: Detector, reading: EvaluationOptions, evasion: EvasionTest | None = None
    ) -> None:
        self._detector, self._jobs, self._evasion = detector, reading.jobs, evasion
        self._classes = Classes(detector, reading.benign, reading.unlabelled)
        self._outcomes = ScoreCounts()
        self._parts: dict[str, ScoreCounts] = defaultdict(ScoreCounts)
        self._entities = EntityAccumulator()
        self._starts, self._rejections = EarlinessAccumulator(), RejectionAccumulator()
        self._windows: list[pl.DataFrame] = []
        self._span = detector.reference and detector.reference.span
        self._n_labelled = self._n_unlabelled = self._n_early = self.n_unscored = 0
        self.example: Any = None  # of an error

    def add(self, batch: ScoredBatch, starts: pl.Series) -> None:
        """`starts` is each row's period, from `Periods.place`."""
        truth = np.full(batch.matrix.n_rows, UNLABELLED, np.int32)
        if batch.labels is not None:
            truth = self._classes.number(batch.labels, batch.is_read)
        is_labelled = (truth != UNLABELLED) & batch.is_sound
        self._n_labelled += int(is_labelled.sum())
        self._n_unlabelled += int((~is_labelled & batch.is_sound).sum())
        self.n_unscored += batch.errors.count()
        self.example = self.example or batch.errors.drop_nulls().first()
        if not is_labelled.any():
            return
        reference, verdicts = self._detector.reference, batch.verdicts
        rows = pl.DataFrame(
            {
                "period": starts,
                "seen": reference.rows.look_up(batch.matrix) if reference else UNCHECKED,
                "truth": truth,
                "predicted": verdicts.predicted,
                "score": verdicts.score,
                "alert": verdicts.alert,
                "credibility": verdicts.credibility,
                "is_attack": truth != self._classes.benign,
                "time": batch.times_or_nulls,
                "entity": batch.entities,
            }
        ).filter(is_labelled)
        self._outcomes.add(rows[["period", "seen", "truth", "predicted", "score"]])
        self._rejections.add(rows)
        self._starts.add(batch.rows, is_labelled, rows)
        if self._evasion:
            is_attack, alert = rows["is_attack"].to_numpy(), rows["alert"].to_numpy()
            self._evasion.add(batch.matrix, np.flatnonzero(is_labelled), is_attack, alert)
        if batch.entities is not None:
            self._entities.add(rows, batch.entities.name)
        if rows["time"].count():
            self._add_times(rows)
        if hasattr(self._detector.model, "parts"):
            sides = rows["is_attack"].cast(pl.Int32)
            for name, scores in self._detector.model.parts(batch.matrix, self._jobs).items():
                score = np.asarray(scores[is_labelled], np.float64)
                alert = (score > OWN_DECISION).astype(np.int32)
                part = {"truth": sides, "predicted": alert, "score": score}
                self._parts[name].add(pl.DataFrame(part))

    def result(self, periods: Periods, attack_share: float | None = None) -> Evaluation | None:
        """None if no row was labelled."""
        if not self._n_labelled:
            return None
        if self._n_unlabelled:
            notes.warning("%s unlabelled rows are in no quality figure", f"{self._n_unlabelled:,}")
        classes, lines = self._classes, self._outcomes.lines()
        confusion = confusion_of(lines, len(classes.names))
        classes.check_benign(confusion)
        new_classes = classes.names[classes.n_known :]
        known_attacks = np.delete(confusion[: classes.n_known], classes.benign, axis=0)
        by_name = bool(known_attacks.any()) or not new_classes

        def of(lines: pl.DataFrame) -> Evaluation:
            confusion = confusion_of(lines, len(classes.names))
            curve = curve_of(lines, classes.benign)
            return Evaluation(classes.names, classes.benign, confusion, curve, new_classes, by_name)

        whole = of(lines)
        by_period = {}
        if periods.unit:
            dated = lines.with_columns(period=periods.name(lines["period"])).drop_nulls("period")
            by_period = dated.partition_by("period", as_dict=True)
        states = np.bincount(lines["seen"].to_numpy(), lines["count"].to_numpy(), 3)
        n_seen, n_new = int(states[SEEN]), int(states[NEW])
        overlap = Overlap(n_seen + n_new, n_seen, of(lines.filter(seen=NEW)) if n_new else None)
        share = (whole.alerts.caught + whole.alerts.missed) / self._n_labelled
        return replace(
            whole,
            n_unlabelled=self._n_unlabelled,
            n_unscored=self.n_unscored,
            attack_share=attack_share,
            asked_rate=self._detector.false_alarm_rate,
            period_unit=periods.unit,
            periods={name: of(part) for (name,), part in sorted(by_period.items())},
            credibility=self._credibility(periods),
            breaches=self._time_breaches(periods) + check_share(share, attack_share),
            overlap=overlap if overlap.n_checked else None,
            entities=self._entities.result(),
            set_aside=self._rejections.result(),
            earliness=self._starts.result(),
            parts={name: _two_sided(tally.lines()) for name, tally in self._parts.items()},
            evasion=self._evasion.result() if self._evasion else None,
        )

    def _add_times(self, rows: pl.DataFrame) -> None:
        time = pl.col("time").dt.epoch("us")
        windows = rows.drop_nulls("time").select(
            "period", "is_attack", "credibility", n_rows=pl.lit(1, pl.Int64), first=time, last=time
        )
        if self._span:
            self._n_early += int((windows["first"] <= self._span[1]).sum())
        self._windows = [_merge_windows(pl.concat([*self._windows, windows]))]

    def _credibility(self, periods: Periods) -> dict[str, float]:
        if not self._windows:
            return {}
        (windows,) = self._windows
        by_period = windows.group_by(periods.name(windows["period"]).alias("name"))
        return dict(by_period.agg(pl.sum("credibility") / pl.sum("n_rows")).sort("name").rows())

    def _time_breaches(self, periods: Periods) -> list[Violation]:
        sides: dict[str, dict[bool, Window]] = defaultdict(dict)
        for windows in self._windows:
            named = _merge_windows(windows.with_columns(period=periods.name(windows["period"])))
            for name, is_attack, _, *window in named.sort("period").iter_rows():
                sides[name][is_attack] = Window(*window)
        early = check_order(self._n_early, self._span[1]) if self._span else []
        return early + check_windows(sides)


def _merge_windows(windows: pl.DataFrame) -> pl.DataFrame:
    merged = pl.sum("credibility", "n_rows"), pl.min("first"), pl.max("last")
    return windows.group_by("period", "is_attack").agg(merged)


def _two_sided(lines: pl.DataFrame) -> Evaluation:
    return Evaluation(list(SIDES), 0, confusion_of(lines, 2), curve_of(lines, 0))


class Classes:
    """The detector's classes, then those that only the rows have, in order of arrival."""

    def __init__(self, detector: Detector, benign: Any, unlabelled: Any) -> None:
        self.names, self.benign = list(detector.classes), detector.benign
        self.n_known = len(self.names)
        self._rule, self._stated = detector.label_rule(benign, unlabelled), as_keys(benign)
        self._own_benign = self.names[self.benign]
        self._attacks = {class_key(name): place for place, name in enumerate(self.names)}
        del self._attacks[class_key(self._own_benign)]

    def number(self, column: pl.Series, is_read: np.ndarray) -> np.ndarray:
        """Int32 [rows]: a place in `names`, or UNLABELLED."""
        if not is_read.all():
            column = nameless(column).set(pl.Series(~is_read), None).alias(column.name)
        labels, places = self._rule.read(column), []
        for code, name in enumerate(labels.classes):
            if code != labels.benign:
                places.append(self._attacks.setdefault(class_key(name), len(self.names)))
                self.names += [name] * (places[-1] == len(self.names))
                continue
            places.append(self.benign)
            if class_key(name) != class_key(self._own_benign):
                self.names[self.benign] = name
        if len(self.names) > self.n_known + MAX_CLASSES:
            raise InputError(
                f"the label column {column.name!r} has over {MAX_CLASSES:,} classes that the "
                "detector does not know. Is it the right column?"
            )
        return np.array([*places, UNLABELLED], np.int32)[labels.codes]

    def check_benign(self, confusion: np.ndarray) -> None:
        """Refuse to count benign rows as attacks because they go by an unknown name."""
        is_new = self._attacks.get("-1", 0) >= self.n_known
        if is_new and (doubt := self._rule.doubt(self.names)):
            raise InputError(f"the label column {doubt}")
        rows, quiet = confusion.sum(axis=1), confusion[:, self.benign]
        if rows[self.benign]:
            return
        found = listing([self.names[place] for place in np.flatnonzero(rows)], 20)
        if self._stated and not self._rule.is_benign(self._own_benign):
            raise InputError(f"no row has the benign class {self._stated[0]!r}; there are {found}")
        quietest = quiet.argmax()
        looks_benign = quietest >= self.n_known and 2 * quiet[quietest] > rows[quietest]
        if not self._stated and looks_benign and np.count_nonzero(rows) > 1:
            raise InputError(
                f"cannot tell which class is benign; name it with --benign, or give --benign "
                f"{self.names[self.benign]} if every row is an attack. Candidates: {found}"
            )
        notes.warning("no row is benign, so false alarms are not measured; classes: %s", found)
