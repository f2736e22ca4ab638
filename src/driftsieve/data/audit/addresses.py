"""Columns of network addresses: written out, masked, or stored as numbers."""

import numpy as np
import polars as pl

from driftsieve.data.audit import names
from driftsieve.data.audit.profile import ENOUGH, Profile

_ADDRESS = "(?i)" + "|".join(
    (
        r"(^|[^\w./])(\d{1,3}\.){3}\d{1,3}($|[^\w.])",  # IPv4, alone or in a flow's key
        r"^((\d{1,3}|x{1,3}|\*{1,3})(\[\.\]|\.)){3}(\d{1,3}|x{1,3}|\*{1,3})$",  # masked or defanged
        r"^(ip-)?(\d{1,3}[-_]){3}\d{1,3}($|\.)",  # as in a cloud host's name
        r"^\d{4,6}_\d{1,3}$",  # a random number for the network, then the host
        r"^(ip|addr|anon|host)[-_]?\d+$",  # a pseudonym
        r"^\[?([0-9a-f]{0,4}:){3,7}[0-9a-f]{0,4}(\]|%|/|$)|^[0-9a-f:]*::[0-9a-f:]*$",  # IPv6, MAC
        r"^([0-9a-f]{2}-){5}[0-9a-f]{2}$|^([0-9a-f]{4}\.){2}[0-9a-f]{4}$",  # other forms of MAC
        r"^[\w.+-]+@[\w-]+\.[\w.-]+$",
    )
)
_HEXADECIMAL = r"(?i)^(?:0x)?([0-9a-f]{8})$"
_PRIVATE_NETWORKS = ((0x0A000000, 1 << 24), (0xAC100000, 1 << 20), (0xC0A80000, 1 << 16))
_PAGE = 4096
_FIRST_UNICAST, _FIRST_MULTICAST = 1 << 24, 0xE0000000


def holds_addresses(column: Profile) -> bool:
    if _is_named_so(column):
        return True
    if column.is_text:
        if "version" not in column.name.lower() and column.mostly_matches(_ADDRESS):
            return True
        if column.is_measurement or not column.mostly_matches(_HEXADECIMAL):
            return False
        numbers = column.texts.str.extract(_HEXADECIMAL).str.to_integer(base=16).drop_nulls()
        return _are_addresses(numbers.to_numpy())
    if column.is_measurement or not column.is_whole or column.sample.dtype == pl.Duration:
        return False
    low, high = column.distinct[[0, -1]]
    if max(-low, high) < _FIRST_UNICAST or low < -(2**31) or high >= 2**32:
        return False
    if not (column.distinct % _PAGE).any():  # addresses in memory
        return False
    if column.is_named(names.ADDRESS):
        return bool(np.median(np.abs(column.present)) >= _FIRST_UNICAST)
    return _are_addresses(column.present.astype(np.int64))


def _is_named_so(column: Profile) -> bool:
    """Whether the name suggests an address. Coded or scaled addresses cannot be told by value."""
    if not column.is_named(names.ENDPOINT) or column.is_derived:
        return False
    return column.is_text or not np.isin(column.distinct, (0, 1)).all()


def _are_addresses(numbers: np.ndarray) -> bool:
    """Whether these look like IPv4 addresses as 32-bit numbers, of any sign and byte order."""
    values = numbers.astype(np.uint32)
    if (np.abs(numbers) >= _FIRST_UNICAST).mean() <= 0.8:
        return False
    if max(_private_share(values), _private_share(values.byteswap())) > 0.8:
        return True
    distinct = np.unique(values)
    low, middle, high = np.quantile(distinct, [0.02, 0.5, 0.98])
    if len(distinct) < ENOUGH or low < _FIRST_UNICAST or high - low < 1 << 30:
        return False
    # Sizes and counts would crowd at the low end, and random numbers fill the whole range.
    are_public = high < _FIRST_MULTICAST and middle >= 1 << 29 and numbers.min() >= 0
    return bool(are_public or _private_share(distinct) > 0.2)


def _private_share(values: np.ndarray) -> float:
    return sum(((values >= at) & (values < at + size)).mean() for at, size in _PRIVATE_NETWORKS)
