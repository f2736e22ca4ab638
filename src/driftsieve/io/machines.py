"""What, in a Windows path or registry key, belongs to one installation alone.

The patterns work in `re` and in polars. Group 1 is the text that leads up to the identifier.
"""

import re

GUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# The part of a SID that names a machine, a domain or a cloud account. `S-1-5-18` is everyone's.
MACHINE_SID = r"(?i)(S-1-(?:5-21|12-1))(?:-\d{1,10}){3}"
# Volumes, network adapters and networks get a new GUID each. COM classes and known folders do not.
MACHINE_GUID = (
    r"(?i)((?:volume|mountpoints2|wpad|interfaces|adapters|tcpip6?|npf|networklist\W+profiles)"
    rf"[\\/_]*)\{{{GUID}\}}"
)
_LOOPBACK_ADAPTER = "846ee342-7039-11de-9d20-806e6f6e6963"  # the same in every Windows 7
_IDENTIFIERS = {"SID": re.compile(MACHINE_SID), "GUID": re.compile(MACHINE_GUID)}


def machine_identifier(text: str) -> str | None:
    """`SID` or `GUID`, if the text holds one that no other machine has."""
    if "-" not in text or _LOOPBACK_ADAPTER in text.lower():
        return None
    return next((kind for kind, pattern in _IDENTIFIERS.items() if pattern.search(text)), None)
