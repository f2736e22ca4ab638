"""Columns that say which row this is, whose or when, and those that are the label in disguise."""

import numpy as np
import polars as pl

from driftsieve.data.audit import names
from driftsieve.data.audit.profile import Finding, Profile
from driftsieve.data.labels import BENIGN_NAMES, class_key
from driftsieve.io.times import looks_like_times

_ENOUGH = 20  # fewer different values show no pattern
_ADDRESS = (
    r"(?i)(^|[^\w./])(\d{1,3}\.){3}\d{1,3}($|[^\w.])"  # IPv4, alone or in a flow's key
    r"|^\[?([0-9a-f]{0,4}:){3,7}[0-9a-f]{0,4}(\]|%|/|$)|^[0-9a-f:]*::[0-9a-f:]*$"  # IPv6 and MAC
    r"|^([0-9a-f]{2}-){5}[0-9a-f]{2}$|^[\w.+-]+@[\w-]+\.[\w.-]+$"
)
_HASH = r"(?i)^(\w+:)?[0-9a-f]{32,}$|^\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?$"
_DATE = r"^(19|20)\d\d[-:/][01]\d[-:/][0-3]\d|^([A-Z][a-z]{2} +\d\d? )?\d\d?:\d\d:\d\d(\.\d+)?$"
_SERIAL = r"^[A-Za-z]{1,8}[-_]?\d{3,}$"
_PRIVATE_NETWORKS = ((0x0A000000, 1 << 24), (0xAC100000, 1 << 20), (0xC0A80000, 1 << 16))
_FIRST_MULTICAST = 0xE0000000
_SERVICES = (21, 22, 23, 25, 53, 67, 68, 80, 110, 111, 123, 135, 137, 138, 139, 143, 389, 443, 445)
_FIRST_FREE_PORT, _LAST_PORT = 1024, 65535
_NEARLY_PERFECT = 0.975
_STRONG = 0.9
_BENIGN_WORDS = {*BENIGN_NAMES, "clean", "legitimate"} - {"0", "false"}
_LEAST_EVIDENCE = 18  # nats: even among 200,000 columns, chance seldom gives such a match
_SHORTCUT_VALUES, _SHORTCUT_ROWS, _SHORTCUT_SHARE = 32, 200, 0.1


def find_bookkeeping(column: Profile) -> Finding | None:
    if _is_time(column):
        return column.finding("time", "holds times, which never recur; see --time")
    if _is_address(column):
        return column.finding("address", "holds addresses, which say who and not what")
    if column.is_named(names.DESTINATION_PORT):
        return _destination_port(column)
    if column.is_named(names.SOURCE_PORT) or _holds_free_ports(column):
        return column.finding("port", "holds source ports, which the sender picks at will")
    if column.is_text and column.mostly_matches(_HASH):
        return column.finding("id", "holds hashes, which identify rows")
    if _is_row_id(column):
        return column.finding("id", "identifies rows")
    if _follows_row_order(column):
        return column.finding("id", "follows the order of the rows, like a counter or a clock")
    if _is_entity(column):
        return column.finding("entity", "names users, hosts or files; see --group")
    if column.is_text and len(column.distinct) >= _ENOUGH and column.mostly_matches(_SERIAL):
        return column.finding("entity", "may name users or hosts; see --group", leaves_out=False)
    return _destination_port(column) if _holds_service_ports(column) else None


def _destination_port(column: Profile) -> Finding:
    message = "holds destination ports; an attack on another port may be missed"
    return column.finding("port", message, leaves_out=False)


def _is_time(column: Profile) -> bool:
    if column.sample.dtype in (pl.Date, pl.Datetime, pl.Time) or column.is_named(names.TIME):
        return True
    if column.is_text:
        return column.mostly_matches(_DATE) or looks_like_times(column.texts)
    if column.is_measurement or not column.sample.dtype.is_numeric() or column.distinct[-1] < 1990:
        return False
    # Zero stands for an unknown time, and a few times are always wrong.
    known = np.sort(column.present[column.present > 0])
    usual = known[len(known) // 20 : len(known) - len(known) // 20]
    if len(known) < len(column.present) / 2 or len(column.distinct) < 3:
        return False
    are_years = column.is_whole and usual[0] >= 1990 and usual[-1] <= 2040
    return bool(are_years) or (usual[0] >= 1e7 and looks_like_times(pl.Series(usual)))


def _is_address(column: Profile) -> bool:
    if column.is_text:
        return "version" not in column.name.lower() and column.mostly_matches(_ADDRESS)
    values = column.present
    if column.is_measurement or not _are_within(column, 2**32 - 1) or column.distinct[-1] < 1 << 24:
        return False
    if column.is_named(names.ADDRESS):
        return bool(np.median(values) >= 1 << 24)
    inside = sum(((values >= at) & (values < at + size)).mean() for at, size in _PRIVATE_NETWORKS)
    return bool(inside > 0.8) or _are_public_addresses(column.distinct)


def _are_public_addresses(values: np.ndarray) -> bool:
    """Spread over the unicast range, where sizes and counts would crowd at the low end."""
    low, middle, high = np.quantile(values, [0.02, 0.5, 0.98])
    is_unicast = low >= 1 << 24 and high < _FIRST_MULTICAST
    return bool(
        len(values) >= _ENOUGH and is_unicast and middle >= 1 << 29 and high - low >= 1 << 30
    )


def _are_within(column: Profile, largest: int) -> bool:
    distinct = column.distinct
    return column.is_whole and distinct[0] >= 0 and distinct[-1] <= largest


def _holds_free_ports(column: Profile) -> bool:
    """Many values up to the top of the range, and next to none of those reserved for services."""
    if column.is_measurement or not _are_within(column, _LAST_PORT):
        return False
    ports = np.setdiff1d(column.distinct, _SERVICES)
    return bool(
        len(ports) >= 2 * _ENOUGH
        and ports[-1] >= 60_000
        and (ports >= 32_768).mean() > 0.4
        and ((ports > 0) & (ports < _FIRST_FREE_PORT)).mean() < 0.005
        and (column.present >= _FIRST_FREE_PORT).mean() > 0.4
    )


def _holds_service_ports(column: Profile) -> bool:
    if column.is_measurement or not _are_within(column, _LAST_PORT):
        return False
    is_service = np.isin(column.present, _SERVICES)
    return bool(is_service.mean() > 0.5) and len(np.unique(column.present[is_service])) >= 3


def _is_row_id(column: Profile) -> bool:
    """Measurements can all differ too, but not when packed as tightly as serial numbers are."""
    if column.is_named(names.IDENTIFIER) and (column.is_text or column.is_whole):
        is_bare = column.name.lower() in ("id", "uid")
        if is_bare or column.distinct_share > 0.5:
            return True
    if len(column.distinct) < _ENOUGH:
        return False
    if column.is_text:
        return column.distinct_share > 0.9
    if column.is_measurement or not column.is_whole or not column.sample.dtype.is_numeric():
        return False
    first_steps = np.diff(column.whole.head(1000).cast(pl.Float64).to_numpy())
    if (first_steps == 1).mean() > 0.99:  # also where it starts again in each file
        return True
    if column.distinct_share < 0.99:
        return False
    if np.median(np.abs(column.distinct)) > 1e13:
        return True
    gap = np.median(np.diff(column.distinct)) * len(column.sample) / len(column.whole)
    return bool(gap <= 5) and column.whole.n_unique() >= 0.999 * column.whole.count()


def _follows_row_order(column: Profile) -> bool:
    if column.is_text or column.is_measurement or len(column.distinct) < _ENOUGH:
        return False
    steps = np.sign(np.diff(column.present))
    if abs(steps.sum()) < 0.5 * np.count_nonzero(steps):
        return False
    ranks = np.searchsorted(column.distinct, column.present)
    return bool(abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.95)


def _is_entity(column: Profile) -> bool:
    """By its name, or because the table holds the rows of each of many values together."""
    if column.is_named(names.ENTITY):
        return column.is_text or (column.is_whole and len(column.distinct) > 2)
    if not column.is_text or column.is_measurement or len(column.distinct) < _ENOUGH:
        return False
    return bool(np.count_nonzero(np.diff(column.present)) < len(column.distinct))


def find_second_label(column: Profile, accuracy: float) -> Finding | None:
    """`accuracy` is how well the column tells benign from attack alone."""
    if column.is_named(names.VERDICT):
        return column.finding("label", "is another detector's verdict, which new rows lack")
    if column.is_named(names.ANSWER):
        return column.finding("label", "is named like a second label")
    if _is_filled_on_one_side(column):
        return column.finding("label", "is filled in for only benign rows or only attacks")
    is_labelled_so = accuracy >= _STRONG and _reads_like_label(column)
    if is_labelled_so or (_holds_codes(column) and _settles_side(column.counts)):
        return column.finding("label", "is a second label: its value gives the class away")
    return None


def find_shortcut(column: Profile, accuracy: float) -> Finding | None:
    """A column that stays, but that may owe its strength to how the data was gathered."""
    if accuracy >= _NEARLY_PERFECT:
        message = f"alone tells benign from attack in {accuracy:.1%} of rows; is it known in time?"
        return column.finding("near-perfect", message, leaves_out=False)
    counts = column.counts
    if 2 < len(counts) <= _SHORTCUT_VALUES and (totals := counts.sum(0)).min() >= _SHORTCUT_ROWS:
        alone = np.where((counts[:, ::-1] == 0) & (counts >= _SHORTCUT_ROWS), counts / totals, 0)
        place, side = divmod(int(alone.argmax()), 2)
        if alone[place, side] >= _SHORTCUT_SHARE:
            own, other = ("attack", "benign") if side else ("benign", "attack")
            message = (
                f"is {column.value(place)!r} in {alone[place, side]:.0%} of {own} rows and no "
                f"{other} row looked at, which may be an artefact of collection"
            )
            return column.finding("shortcut", message, leaves_out=False)
    if column.is_named(names.TIME_TO_LIVE):
        message = "holds times to live, which may tell a test bed's machines apart"
        return column.finding("shortcut", message, leaves_out=False)
    return None


def _settles_side(counts: np.ndarray) -> bool:
    """Whether no value has both benign and attack rows, and not by chance."""
    totals = counts.sum(axis=0)
    if counts.min(axis=1).any() or not totals.all():
        return False
    repeats = totals - np.count_nonzero(counts, axis=0)  # a value's first row proves nothing
    evidence = -repeats @ np.log(totals / totals.sum())
    return bool(evidence >= _LEAST_EVIDENCE and (repeats >= totals / 2).all())


def _is_filled_on_one_side(column: Profile) -> bool:
    cells = 2 * np.isnan(column.values) + column.is_attack
    return not column.is_measurement and _settles_side(
        np.bincount(cells, minlength=4).reshape(2, 2)
    )


def _reads_like_label(column: Profile) -> bool:
    if column.distinct_share > 0.5:
        return False
    if column.is_named(names.LABEL_WORD):
        return column.is_text or column.is_whole
    usual = column.value(int(column.counts[:, 0].argmax()))
    return column.is_text and class_key(usual) in _BENIGN_WORDS


def _holds_codes(column: Profile) -> bool:
    """Text, two values, or a run of whole numbers of which one stands for benign."""
    if column.is_measurement:
        return False
    if column.is_text or len(column.counts) == 2:
        return True
    if not column.is_whole or np.count_nonzero(column.counts[:, 0]) != 1:
        return False
    attack_codes = np.unique(column.values[column.is_attack])
    return bool(0 < len(attack_codes) > np.ptp(attack_codes) / 2)
