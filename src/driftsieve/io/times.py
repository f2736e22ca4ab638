"""Dates and times in their many spellings, as UTC."""

import re

import polars as pl

from driftsieve.errors import InputError
from driftsieve.io.cells import clean_text, plain_numbers
from driftsieve.io.names import nameless
from driftsieve.io.nested import simple
from driftsieve.io.reading import DATE_ORDERS, check_date_order

TIME = pl.Datetime("us")
NUMERIC_DATE = r"^(?<first>\d\d?)[-/.](?<second>\d\d?)[-/.](?<year>\d{4}|\d\d)"

_PAST_12 = r"(?:1[3-9]|2\d|3[01])"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_DAY = r"(?<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH = r"(?<month>[a-z]{3})[a-z]*\.?"
_HOUR = r"(?<hour>\d\d?)(?:[:.]?(?<minute>\d\d)(?:[:.]?(?<seconds>\d\d(?:[.,]\d+)?))?)?"
_ZONE = r"(?:z|utc|gmt)? ?(?:(?<sign>[+-])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?)?(?: utc)?"
_CLOCK = rf"(?:(?:t|_|:|,? +(?:at |@ )?){_HOUR}\s*(?:(?<half>[ap])\.?m\.?)? ?{_ZONE})?"
_SPELLINGS = (
    rf"^(?<year>\d{{4}})[-/.](?<month>\d\d?)(?:[-/.](?<day>\d\d?){_CLOCK})?$",
    rf"{NUMERIC_DATE}{_CLOCK}$",
    rf"{_WEEKDAY}(?:{_DAY}[-/ ]?)?{_MONTH}[-/, ]*(?<year>\d{{4}}|\d\d){_CLOCK}$",
    rf"{_WEEKDAY}{_MONTH} +{_DAY},? +(?<year>\d{{4}}){_CLOCK}$",
    rf"{_WEEKDAY}{_MONTH} +{_DAY}{_CLOCK} (?<year>\d{{4}})$",
    rf"^(?<year>\d{{4}})(?<month>\d\d)(?<day>\d\d){_CLOCK}$",
    r"^(?<month>\d\d?)[-/](?<year>\d{4})$",
)
# Tried first, since polars parses these many times faster than the patterns above.
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%+")
_DIGIT_FORMATS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_VERSION = r"^(\d\.\d+|\d+\.\d)\.\d\d$"  # 1.2.10 would pass for a date
_EPOCH_RANGE = (6e8, 2.6e9)  # 1989 to 2052, in seconds
# Spreadsheets count days from 1899-12-30. Seconds since midnight or since the start of a capture
# look alike, so the name decides, or else the fractions.
_SERIAL_RANGE, _SERIAL_1970, _DAY_NAME = (32_874, 55_883), 25_569, "(?i)date|day|seen"
_STAMP_NAME = r"(?i)\W*(ts|time.?stamp)"  # a sensor's seconds under these names have fractions


def parse_times(
    series: pl.Series, *, date_order: str | None = None, strict: bool = True
) -> pl.Series:
    """A column as naive UTC times. Missing cells stay missing; any other non-time is an error.

    Numbers are years, compact dates (20240131), a spreadsheet's serial days, or epoch times in s,
    ms, us or ns. Any other numbers count as seconds, which keeps their order. Unless `strict`,
    a cell that cannot be read, or whose date order is in doubt, is missing too.
    """
    check_date_order(date_order)
    try:
        return _parse(nameless(series), date_order, series.name, strict).alias(series.name)
    except InputError as error:
        raise InputError(f"column {series.name!r}: {error}") from None


def _parse(series: pl.Series, date_order: str | None, name: str, strict: bool) -> pl.Series:
    if isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype in (pl.Date, pl.Datetime) or series.null_count() == len(series):
        return series.cast(TIME, strict=False)
    series = simple(series)
    if series.dtype.is_numeric():
        if not strict:
            series = series.set((series.cast(pl.Float64).abs() >= 2**63).fill_null(True), None)
        return _from_numbers(series, name, strict)
    text = clean_text(series)
    numbers = plain_numbers(text.str.replace(",", ".", literal=True))
    if numbers.count() == text.count() or (not strict and 2 * numbers.count() > text.count()):
        return _parse(numbers, date_order, name, strict)
    if not strict:
        date_order = date_order or find_date_order(text)
        if not date_order and text.str.contains(NUMERIC_DATE).any():
            first, second, _ = text.str.extract_groups(NUMERIC_DATE).struct.unnest()
            text = text.set((first.cast(pl.Int8) != second.cast(pl.Int8)).fill_null(False), None)
        return _from_text(text, date_order or "dmy")
    times = _from_text(text, date_order)
    unread = text.filter(times.is_null()).drop_nulls()
    if len(unread):
        order = f" in {date_order} order" if date_order else ""
        raise InputError(
            f"{unread[0][:60]!r} is not a date or time{order}; write it like 2024-01-31 13:05:00"
        )
    return times


def duration_seconds(length: str | int, name: str) -> int:
    """Seconds, or a number with s, m, h or d. `name` is the option that it was given for."""
    parts = re.fullmatch(r"0*([1-9]\d{0,5}) ?([smhd]?)", str(length).strip())
    if parts is None:
        raise InputError(f"--{name} is a length such as 30s, 5m, 1h or 1d, not {length!r}")
    return int(parts[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}[parts[2]]


def find_date_order(series: pl.Series) -> str | None:
    """The order that dates like 31/01/2024 prove, unless some prove the other."""
    if series.dtype != pl.String:
        return None
    text = nameless(series)
    proofs = {
        "dmy": rf"^\s*{_PAST_12}[-/.]\d\d?[-/.]\d",
        "mdy": rf"^\s*\d\d?[-/.]{_PAST_12}[-/.]\d",
    }
    proven = [order for order, proof in proofs.items() if text.str.contains(proof).any()]
    return proven[0] if len(proven) == 1 else None


def looks_like_times(series: pl.Series) -> bool:
    """Whether a sample of the column is dates or times: typed, spelled out or since the epoch."""
    if series.dtype in (pl.Date, pl.Datetime):
        return True
    sample = nameless(series).drop_nulls()
    sample = sample.gather_every(len(sample) // 200 + 1)
    if sample.is_empty():
        return False
    if sample.dtype.is_numeric():
        low, high = _extremes(sample)
        first, last = _EPOCH_RANGE
        if any(first * unit <= low and high <= last * unit for unit in (1, 1e3, 1e6, 1e9)):
            return True
        return low >= 1e7 and _from_digits(sample) is not None
    if sample.dtype != pl.String or not sample.str.contains(r"\d\d").all():
        return False
    if sample.str.contains(_VERSION).any():
        return False
    return any(_from_text(sample, order).null_count() == 0 for order in DATE_ORDERS)


def _extremes(numbers: pl.Series) -> tuple[float, float]:
    values = pl.first().cast(pl.Float64)
    return numbers.to_frame().select(low=values.min(), high=values.max()).row(0)


def _from_numbers(numbers: pl.Series, name: str, strict: bool) -> pl.Series:
    if not numbers.dtype.is_integer():
        numbers = numbers.cast(pl.Float64)
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    if numbers.null_count() == len(numbers):
        return numbers.cast(pl.Int64).cast(TIME)
    dates = _from_digits(numbers)
    if dates is not None:
        return dates
    low, high = _extremes(numbers)
    is_in_range = _SERIAL_RANGE[0] <= low and high < _SERIAL_RANGE[1]
    if is_in_range and (_is_named_for_days(numbers, name) or _has_fractions_of_days(numbers)):
        return (((numbers - _SERIAL_1970) * 86_400.0).round().cast(pl.Int64) * 10**6).cast(TIME)
    size = max(-low, high)
    if size >= 2**63:
        raise InputError(f"{size:g} is too large to be a time")
    times = _from_epoch(numbers, size)
    # In a log, a few numbers that are too large for its unit must not change that of the rest.
    for limit in (1e17, 1e14, 1e11):
        if not strict and low < limit <= size:
            within = numbers.set((numbers.cast(pl.Float64).abs() >= limit).fill_null(True), None)
            if 2 * within.count() > numbers.count():
                times = _from_epoch(within, limit / 2).fill_null(times)
    return times


def _from_epoch(numbers: pl.Series, size: float) -> pl.Series:
    """In the unit that numbers of this size have."""
    if size >= 1e17:
        return (numbers.cast(pl.Int64) // 1000).cast(TIME)
    microseconds = 1_000_000 if size < 1e11 else 1000 if size < 1e14 else 1
    if numbers.dtype.is_integer():
        return (numbers.cast(pl.Int64) * microseconds).cast(TIME)
    return (numbers * microseconds).round().cast(pl.Int64).cast(TIME)


def _is_named_for_days(numbers: pl.Series, name: str) -> bool:
    is_stamp = re.fullmatch(_STAMP_NAME, name) and (numbers % 1 == 0).all()
    return bool(is_stamp or re.search(_DAY_NAME, name))


def _has_fractions_of_days(numbers: pl.Series) -> bool:
    """Whether the decimals look like a spreadsheet's days (5 places, or full precision) and not
    like a clock's seconds (3, 6 or 9 places).
    """
    distinct = numbers.drop_nulls().unique().cast(pl.Float64)

    def are_whole(per_unit: int) -> bool:
        return bool(((distinct * per_unit + 0.02) % 1 < 0.04).all())

    if are_whole(10**6):  # a few microseconds may all end in 0 by chance
        return len(distinct) >= 10 and are_whole(10**5) and not are_whole(10**4)
    return are_whole(86_400_000)


def _from_digits(numbers: pl.Series) -> pl.Series | None:
    """Dates, if every number reads as 2019, 201901, 20190131 or that with a time of day."""
    low, high = _extremes(numbers)
    for n_digits, spelling in _DIGIT_FORMATS.items():
        scale = 10 ** (n_digits - 4)
        if 1900 * scale <= low and high < 2100 * scale and (numbers % 1 == 0).all():
            text = numbers.cast(pl.Int64).cast(pl.String)
            if n_digits < 8:
                text, spelling = text + "0101"[: 8 - n_digits], _DIGIT_FORMATS[8]
            dates = text.str.to_datetime(spelling, time_unit="us", strict=False)
            return dates if dates.null_count() == numbers.null_count() else None
    return None


def _from_text(text: pl.Series, date_order: str | None) -> pl.Series:
    """Times, null where no spelling fits."""
    if text.str.contains(r"^\d{4}-").all():
        for spelling in _ISO_FORMATS:
            if _from_iso(text.drop_nulls().head(1), spelling).null_count() == 0:
                times = _from_iso(text, spelling)
                if times.null_count() == text.null_count():
                    return times
    distinct = text.drop_nulls().unique(maintain_order=True)
    lowered = distinct.str.to_lowercase()
    times = pl.repeat(None, len(distinct), dtype=TIME, eager=True)
    for spelling in _SPELLINGS:
        if times.has_nulls() and lowered.str.contains(spelling).any():
            parts = lowered.str.extract_groups(spelling).struct.unnest()
            if "first" in parts.columns:
                parts = _name_day_and_month(parts, distinct, date_order)
            times = times.fill_null(_from_parts(parts))
    return text.replace_strict(distinct, times, default=None, return_dtype=TIME)


def _from_iso(text: pl.Series, spelling: str) -> pl.Series:
    times = text.str.to_datetime(spelling, time_unit="us", strict=False)
    return times.dt.replace_time_zone(None)


def _name_day_and_month(parts: pl.DataFrame, text: pl.Series, order: str | None) -> pl.DataFrame:
    first, second = parts["first"].cast(pl.Int8), parts["second"].cast(pl.Int8)
    if order is None:
        day_first, month_first = text.filter(first > 12), text.filter(second > 12)
        if len(day_first) and len(month_first):
            raise InputError(
                f"{day_first[0]!r} has the day first but {month_first[0]!r} has the month first"
            )
        doubtful = text.filter(first != second)
        if len(doubtful) and not len(day_first) and not len(month_first):
            raise InputError(
                f"{doubtful[0]!r} could have the day or the month first;"
                " say which with --date-order dmy|mdy"
            )
        order = "mdy" if len(month_first) else "dmy"
    day, month = ("first", "second") if order == "dmy" else ("second", "first")
    return parts.rename({day: "day", month: "month"})


def _from_parts(parts: pl.DataFrame) -> pl.Series:
    """Times from the groups of one spelling, null where they name no real day or hour."""

    def part(name: str) -> pl.Expr:
        return pl.col(name) if name in parts.columns else pl.lit(None, pl.String)

    def number(name: str) -> pl.Expr:
        return part(name).cast(pl.Int64).fill_null(0)

    century = pl.when(number("year") < 69).then(2000).when(number("year") < 100).then(1900)
    year = number("year") + century.otherwise(0)
    month = part("month").replace({name: str(n) for n, name in enumerate(_MONTHS, 1)})
    date = pl.format("{}-{}-{}", year, month, part("day").fill_null("1"))
    half_day = number("hour") % 12 + 12 * (part("half") == "p")
    hour = pl.coalesce(half_day, number("hour"))
    seconds = part("seconds").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    east = pl.when(part("sign") == "-").then(-1).otherwise(1)
    minutes = (
        60 * hour + number("minute") - east * (60 * number("zone_hour") + number("zone_minute"))
    )
    time = date.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False) + pl.duration(
        minutes=minutes, microseconds=(seconds * 1e6).round().cast(pl.Int64)
    )
    valid = (number("hour") <= 24) & (number("minute") < 60) & (seconds < 61)
    return parts.select(pl.when(valid).then(time)).to_series()
