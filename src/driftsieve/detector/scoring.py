"""A table, files or a stream to verdicts, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, filterfalse
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from driftsieve.data.encoding import as_text
from driftsieve.data.frames import is_path, to_table
from driftsieve.data.matrix import Matrix
from driftsieve.detector.reasons import contributions
from driftsieve.errors import InputError, listing, notes
from driftsieve.io.folders import has_stream
from driftsieve.io.names import MALFORMED, expand_columns, match_names, nameless
from driftsieve.io.nested import simple
from driftsieve.io.sandbox import is_report_feature
from driftsieve.io.table import read_batches
from driftsieve.io.text.cells import read_numbers

if TYPE_CHECKING:
    from driftsieve.detector.detector import Detector

N_REASONS = 3
ERROR = "error"  # the column that says why a row has no verdict
_MOST_NOTES = 10  # per batch
_ENOUGH_ROWS = 100


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """The keywords that `Detector.score` and `Detector.rank` share."""

    explain: bool = False
    false_alarm_rate: float | None = None  # in place of the fitted one
    date_order: str | None = None
    decimal: str | None = None
    jobs: int | None = None

    @property
    def reading(self) -> dict[str, Any]:
        return {"date_order": self.date_order, "decimal": self.decimal, "mark_malformed": True}


def score_batches(
    detector: "Detector",
    source: Any,
    scoring: Scoring,
    keep: Sequence[str] = (),
    keep_as_written: bool = False,
) -> Iterator[pl.DataFrame]:
    """The columns to `keep`, and then the verdicts.

    `keep_as_written` reads those columns as text, so that an id like 007 stays what it was.
    """
    if is_path(source) and any("*" in name for name in keep):
        keep = expand_columns(keep, _columns_of(source, scoring))
    texts = keep if keep_as_written else ()
    for rows, verdicts in judged(detector, source, scoring, keep, texts=texts):
        are_reports = is_path(source) and rows.columns[:2] == ["report", "sha256"]
        names = expand_columns(["report"] * are_reports + list(keep), rows.columns)
        kept = [rows[name].alias(kept_name(name, verdicts)) for name in names]
        yield pl.DataFrame([*kept, *verdicts.get_columns()])


def kept_name(name: str, beside: pl.DataFrame) -> str:
    return f"input.{name}" if name in beside.columns else name


def without_quiet_rows(verdicts: pl.DataFrame) -> pl.DataFrame:
    """A row without a verdict stays, since it is not known to be benign."""
    return verdicts.filter(verdicts["alert"].fill_null(True))


def tables_for(
    detector: "Detector",
    source: Any,
    needed: Sequence[str],
    optional: Sequence[str] = (),
    texts: Sequence[str] = (),
    **reading: Any,
) -> Iterator[pl.DataFrame]:
    """A table, or batches of files with the detector's features and the other columns named.

    `texts` names those of the others to read as text.
    """
    if not is_path(source):
        return iter([to_table(source)])
    features = detector.features
    return read_batches(
        source,
        columns=[*filterfalse(is_report_feature, features), *needed],
        optional=[*filter(is_report_feature, features), *optional],
        text_columns=[
            *detector.encoder.vocabularies,
            *set(texts) - set(match_names(texts, features)),
        ],
        **reading,
    )


def judged(
    detector: "Detector",
    source: Any,
    scoring: Scoring,
    needed: Sequence[str],
    optional: Sequence[str] = (),
    texts: Sequence[str] = (),
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """The batches of `tables_for`, each with its verdicts."""
    if scoring.false_alarm_rate is not None:
        detector.calibration.require(scoring.false_alarm_rate)  # before a stream is waited for
    batches = tables_for(detector, source, needed, optional, texts, **scoring.reading)
    n_rows, n_scored, error = 0, 0, None
    for batch in batches:
        rows = detector.encoder.with_absent_counts(batch)
        if is_path(source):
            _require_columns(needed, rows, source, scoring)
        verdicts = _verdicts(detector, rows, n_rows, scoring)
        if not n_rows and rows.height:
            error = verdicts[ERROR][0]
        n_rows, n_scored = n_rows + rows.height, n_scored + verdicts[ERROR].null_count()
        yield rows, verdicts
    if n_rows and not n_scored:
        raise InputError(f"no row could be scored: {error}")


def encode_batch(detector: "Detector", rows: pl.DataFrame, first_row: int) -> Matrix:
    """Tells of features that a first batch has only in name, such as `6` where `tcp` was."""
    matrix = detector.encoder.encode(rows)
    if not first_row and matrix.n_rows >= _ENOUGH_ROWS:
        is_lost = np.isnan(matrix.by_column()).all(axis=1) & ~np.isnan(detector.baseline)
        if lost := list(compress(detector.features, is_lost)):
            notes.warning(
                "the first %s rows have only missing or unseen values in %s",
                f"{matrix.n_rows:,}",
                listing(lost),
            )
    return matrix


def _require_columns(
    needed: Sequence[str], rows: pl.DataFrame, source: Any, scoring: Scoring
) -> None:
    """Only the columns in use were read, so a misspelt name is held against the file's own."""
    found = match_names(needed, rows.columns)
    if lacking := [name for name in needed if name not in found]:
        if has_stream(source):
            raise InputError(f"no column {listing(lacking)} in the stream")
        expand_columns(lacking, _columns_of(source, scoring))


def _columns_of(source: Any, scoring: Scoring) -> list[str]:
    if has_stream(source):
        raise InputError("--keep takes no * pattern on a stream; name each column")
    first = next(read_batches(source, **scoring.reading))
    return [name for name in first.columns if name != MALFORMED]


def _verdicts(
    detector: "Detector", rows: pl.DataFrame, first_row: int, scoring: Scoring
) -> pl.DataFrame:
    rows, errors = _without_bad_cells(detector, rows, first_row)
    matrix = encode_batch(detector, rows, first_row)
    verdicts = detector.judge(matrix, scoring.false_alarm_rate, scoring.jobs)
    predicted = pl.Series(detector.classes).gather(verdicts.predicted)
    frame = pl.DataFrame(verdicts._asdict() | {"predicted": predicted})
    is_sound = errors.is_null()
    if not is_sound.all():
        frame = frame.select(pl.when(is_sound).then(pl.all()))
    if scoring.explain:
        alerts = np.flatnonzero(verdicts.alert & is_sound.to_numpy())
        frame = frame.hstack(_reasons(detector, rows, matrix, alerts, scoring.jobs))
    return frame.hstack([errors.alias(ERROR)])


def _without_bad_cells(
    detector: "Detector", rows: pl.DataFrame, first_row: int
) -> tuple[pl.DataFrame, pl.Series]:
    """The rows with no words where the model needs numbers, and what was wrong with each row.

    A reader finds most of these, but cannot know from a stream's first rows what a column holds.
    """
    errors = rows.get_column(MALFORMED, default=None)
    if errors is None:
        errors = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    texts = {name for name, dtype in rows.schema.items() if dtype == pl.String}
    mended = []
    for feature, name in match_names(detector.features, rows.columns).items():
        if name not in texts or feature in detector.encoder.vocabularies:
            continue
        cells = nameless(rows[name])
        numbers, is_stray = read_numbers(as_text(cells), None)
        strays = is_stray.arg_true()
        bad = strays.filter(errors.gather(strays).is_null())
        found = [
            f"row {first_row + row + 1}: {cell[:40]!r} in column {name!r} is not a number"
            for row, cell in zip(bad, cells.gather(bad), strict=True)
        ]
        for message in found[:_MOST_NOTES]:
            notes.warning("%s", message)
        errors = errors.clone().scatter(bad, found) if found else errors
        mended.append(cells.set(numbers.is_null(), None).alias(name))
    return rows.with_columns(mended) if mended else rows, errors


def _reasons(
    detector: "Detector", rows: pl.DataFrame, matrix: Matrix, alerts: np.ndarray, jobs: int | None
) -> list[pl.Series]:
    """For each place: the feature, its cell as text, and its contribution. Null on other rows."""
    features = np.full((rows.height, N_REASONS), -1)
    amounts = np.full(features.shape, np.nan)
    if len(alerts):
        alerted = matrix.take_rows(alerts)
        found = contributions(detector.model, detector.benign, detector.baseline, alerted, jobs)
        features[alerts] = found.strongest(N_REASONS)
        amounts[alerts] = np.take_along_axis(found.score, features[alerts], axis=1)
        amounts[features < 0] = np.nan

    names, spelled = detector.features, match_names(detector.features, rows.columns)
    columns = []
    for place, chosen in enumerate(features.T):
        values = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
        for feature in np.unique(chosen[chosen >= 0]):
            own = np.flatnonzero(chosen == feature)
            values.scatter(own, _as_written(nameless(rows[spelled[names[feature]]]).gather(own)))
        title = f"reason_{place + 1}"
        columns += [
            pl.Series(title, [*names, None], pl.String).gather(chosen),
            values.alias(f"{title}_value"),
            pl.Series(f"{title}_contribution", amounts[:, place], nan_to_null=True),
        ]
    return columns


def _as_written(cells: pl.Series) -> pl.Series:
    cells = simple(cells)
    text = cells.cast(pl.String)
    # Whole numbers become floats in a batch that has a gap.
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
