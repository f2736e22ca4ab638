"""The quirks of CICFlowMeter's CSV: damaged dashes in labels, and a clock without AM or PM."""

from collections.abc import Iterator

import polars as pl

from driftsieve.errors import InputError
from driftsieve.io.names import find_column, match_names
from driftsieve.io.reading import Reading
from driftsieve.io.times import NUMERIC_DATE, parse_times

_OWN_COLUMNS = ("Flow ID", "Flow Duration", "Flow Bytes/s", "Flow IAT Mean", "Fwd Header Length")
_FIRST_WORKING_HOUR = 8  # the CIC captures ran from 8:00 to 17:00


def is_cic(names: list[str]) -> bool:
    return bool(match_names(_OWN_COLUMNS, names))


def mended(frames: Iterator[pl.DataFrame], reading: Reading) -> Iterator[pl.DataFrame]:
    """The frames with one spelling of each label, and with times on a 24-hour clock."""
    clock = _Clock(reading)
    for frame in frames:
        label, time = find_column("Label", frame.columns), find_column("Timestamp", frame.columns)
        if label and frame[label].dtype == pl.String:
            dashed = frame[label].str.replace(r"(?i)^(web attack) *[^\x00-\x7f]+ *", "${1} - ")
            frame = frame.with_columns(dashed)
        if time and frame[time].dtype == pl.String and frame[time].str.contains(NUMERIC_DATE).any():
            frame = frame.with_columns(clock.times(frame[time]))
        yield frame


class _Clock:
    """Reads one file's times. Its first rows settle the date order and the kind of clock."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._order = reading.request.date_order
        self._has_12_hours: bool | None = None
        self._n_moved = 0

    def times(self, text: pl.Series) -> pl.Series:
        if self._order is None:  # CICFlowMeter puts the day first; a spreadsheet may have swapped
            self._order = "mdy" if text.str.contains(r"^\d+\D(1[3-9]|[23]\d)\D").any() else "dmy"
            if not text.str.contains(r"^(\d+\D)?(1[3-9]|[23]\d)\D").any():
                self._reading.note("dates read day first, as CICFlowMeter writes; see --date-order")
        try:
            times = parse_times(text, date_order=self._order)
        except InputError as error:
            raise self._reading.error(str(error)) from error
        hours = times.dt.hour()
        is_plain = not hours.is_between(1, 12).all() or text.str.contains("(?i)[ap]m").any()
        if self._has_12_hours is None:
            self._has_12_hours = not is_plain
        if not self._has_12_hours:
            return times
        if is_plain:
            self._has_12_hours = False
            if self._n_moved:
                raise self._reading.error(
                    f"column {text.name!r} starts on a 12-hour clock but goes on with a 24-hour"
                    " one; write its times like 2024-01-31 13:05:00"
                )
            return times
        afternoon = hours < _FIRST_WORKING_HOUR
        if n_moved := int(afternoon.sum()):
            self._n_moved += n_moved
            self._reading.note("times from 1:00 to 7:59 without AM or PM read as PM", n_moved)
        return times.dt.offset_by("12h").zip_with(afternoon, times)
