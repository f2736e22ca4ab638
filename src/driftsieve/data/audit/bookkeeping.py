"""Columns that say which row this is, whose, when, or where it was recorded."""

import numpy as np
import polars as pl

from driftsieve.data.audit import names
from driftsieve.data.audit.addresses import holds_addresses
from driftsieve.data.audit.identifiers import find_identifier
from driftsieve.data.audit.profile import ENOUGH, Finding, Profile
from driftsieve.io.machines import MACHINE_GUID, MACHINE_SID
from driftsieve.io.times import looks_like_times

_DATE = r"^(19|20)\d\d[-:/][01]\d[-:/][0-3]\d|^([A-Z][a-z]{2} +\d\d? )?\d\d?:\d\d:\d\d(\.\d+)?$"
_SERIAL = r"^[A-Za-z]{1,8}[-_]?\d{3,}$"
_SERVICES = (21, 22, 23, 25, 53, 67, 68, 80, 110, 111, 123, 135, 137, 138, 139, 143, 389, 443, 445)
_FIRST_FREE_PORT, _LAST_PORT = 1024, 65535
_MACHINE = rf"^\W*(?:{MACHINE_SID}(-\d+)?|{MACHINE_GUID})\W*$"
_CAPTURE = (
    r"(?i)\.(pcap|pcapng|binetflow)(\.\w+)*$|(^|/)nfcapd\.\d+$"  # its file
    r"|^((eth|ens|eno|em|igb|bond|wlan|vmnet)\d{1,3}|enp\d+s\d+\w*|eni-[0-9a-f]+)$"  # its interface
)


def find_bookkeeping(column: Profile) -> Finding | None:
    if _is_time(column):
        return column.finding("time", "holds times, which never recur; see --time")
    if holds_addresses(column):
        return column.finding("address", "holds addresses, which say who and not what")
    if column.is_named(names.DESTINATION_PORT):
        return _destination_port(column)
    if column.is_named(names.SOURCE_PORT) or _holds_free_ports(column):
        return column.finding("port", "holds source ports, which the sender picks at will")
    if _is_setting(column):
        return column.finding("setting", "says where or how the rows were recorded")
    if identifier := find_identifier(column):
        return identifier
    if _is_entity(column):
        return column.finding("entity", "names users, hosts or files; see --group")
    if column.is_text and len(column.distinct) >= ENOUGH and column.mostly_matches(_SERIAL):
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


def _are_within(column: Profile, largest: int) -> bool:
    distinct = column.distinct
    return column.is_whole and distinct[0] >= 0 and distinct[-1] <= largest


def _holds_free_ports(column: Profile) -> bool:
    """Whether these look like clients' ephemeral ports: many, high, and hardly any of services."""
    if column.is_measurement or not _are_within(column, _LAST_PORT):
        return False
    ports = np.setdiff1d(column.distinct, _SERVICES)
    return bool(
        len(ports) >= 2 * ENOUGH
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


def _is_setting(column: Profile) -> bool:
    if len(column.counts) == 1:  # reported as a constant
        return False
    return column.is_named(names.SETTING) or (column.is_text and column.mostly_matches(_CAPTURE))


def _is_entity(column: Profile) -> bool:
    """Whether it names a user or machine: by its name, or because each value's rows are
    adjacent.
    """
    if column.is_named(names.ENTITY):
        is_processor = column.name.lower() == "machine"  # as a number, a field of PE headers
        return column.is_text or (column.is_whole and len(column.distinct) > 2 and not is_processor)
    if column.is_text and column.mostly_matches(_MACHINE):
        return True
    if not column.is_text or column.is_measurement or len(column.distinct) < ENOUGH:
        return False
    return bool(np.count_nonzero(np.diff(column.present)) < len(column.distinct))
