"""Quirks of public data sets: swapped names, labels' spellings and CIC's clock."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from driftsieve.errors import InputError
from driftsieve.io.layouts import Layout
from driftsieve.io.reading import Reading
from driftsieve.io.times import NUMERIC_DATE, parse_times

_UNSW_PARTITIONS = {82_332: ("test", "train"), 175_341: ("train", "test")}
_FIRST_WORKING_HOUR = 8  # the CIC captures ran from 8:00 to 17:00
_RESPELLINGS = {
    "web-attack-dashes": (r"(?i)^(web attack) *[^\x00-\x7f]+ *", "${1} - "),
    "full-stops": (r"\.$", ""),  # KDD Cup 99 writes `smurf.` where NSL-KDD writes `smurf`
}


def note_swapped_partition(reading: Reading, n_rows: int) -> None:
    if n_rows in _UNSW_PARTITIONS:
        name, (own_word, other_word) = Path(reading.name).name.lower(), _UNSW_PARTITIONS[n_rows]
        if other_word in name and own_word not in name:
            reading.note(
                f"{n_rows:,} rows is the size of UNSW-NB15's {own_word}ing partition;"
                " many copies swap the names of the two partitions"
            )


def repair_frames(
    frames: Iterator[pl.DataFrame], layout: Layout, reading: Reading
) -> Iterator[pl.DataFrame]:
    """The frames with one spelling of each label, and with times on a 24-hour clock."""
    clock = _TimeParser(layout, reading)
    for frame in frames:
        texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        for quirk in _RESPELLINGS.keys() & set(layout.quirks):
            labels = map(frame.get_column, layout.find(["label"], texts))
            frame = frame.with_columns(label.str.replace(*_RESPELLINGS[quirk]) for label in labels)
        time = layout.locate(texts).get("time") if "day-first" in layout.quirks else None
        if time and frame[time].str.contains(NUMERIC_DATE).any():
            frame = frame.with_columns(clock.times(frame[time]))
        yield frame


class _TimeParser:
    """Reads one file's times. Its first rows settle the date order and the kind of clock."""

    def __init__(self, layout: Layout, reading: Reading) -> None:
        self._layout, self._reading = layout, reading
        self._order = reading.request.date_order
        self._has_12_hours: bool | None = None
        self._n_moved = 0

    def times(self, text: pl.Series) -> pl.Series:
        if self._order is None:  # a spreadsheet may have swapped day and month
            self._order = "mdy" if text.str.contains(r"^\d+\D(1[3-9]|[23]\d)\D").any() else "dmy"
            if not text.str.contains(r"^(\d+\D)?(1[3-9]|[23]\d)\D").any():
                writer = self._layout.title
                self._reading.note(f"dates read day first, as {writer} writes; see --date-order")
        try:
            strict = not self._reading.request.mark_malformed
            times = parse_times(text, date_order=self._order, strict=strict)
        except InputError as error:
            raise self._reading.error(str(error)) from error
        hours = times.dt.hour()
        is_plain = not hours.is_between(1, 12).all() or text.str.contains(r"(?i)[ap]\.?\s?m").any()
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
        afternoon = pl.repeat(False, len(times), eager=True)
        for first, last in self._layout.twelve_hour_days:
            afternoon |= times.dt.date().is_between(first, last) & (hours < _FIRST_WORKING_HOUR)
        if n_moved := int(afternoon.sum()):
            self._n_moved += n_moved
            self._reading.note("times from 1:00 to 7:59 without AM or PM read as PM", n_moved)
        return times.dt.offset_by("12h").zip_with(afternoon, times)
