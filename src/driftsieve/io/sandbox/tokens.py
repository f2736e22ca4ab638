"""A run as tokens: the names of all that the sample did and holds, as MLRan spells them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec

from driftsieve.io.machines import GUID, MACHINE_GUID, MACHINE_SID
from driftsieve.io.sandbox.report import Document
from driftsieve.io.sandbox.trace import Trace

_PREFIXES = {
    f"{lead}{name}": f"{kind}:{name.upper()}:"
    for kind, lead, names in (
        ("REG", "regkey_", "opened read written deleted"),
        ("FILE", "file_", "created recreated opened written deleted exists failed read"),
        ("DIRECTORY", "directory_", "created enumerated removed"),
        ("SYSTEM", "", "dll_loaded command_line mutex guid"),
        ("NETWORK", "", "connects_ip connects_host resolves_host"),
    )
    for name in names.split()
}
_LONGEST = 1024  # characters, as Cuckoo cuts its strings

_SHARED_PROFILES = r"(?:public|default|default user|all users|desktop\.ini)(?![^\\\"])"
_SID, _GUID = re.compile(MACHINE_SID + r"(?:-\d+)?"), re.compile(MACHINE_GUID)
_USER = re.compile(
    rf"(?i)(\\(?:users|documents and settings|docume~1)\\)(?!{_SHARED_PROFILES})[^\\\"*]+"
)
# The places where malware creates random names. Elsewhere, many of Windows' own names only look
# random.
_MAY_BE_RANDOM = re.compile(
    r"(?!(?!SYSTEM:COMMAND)[A-Z:_]+c:\\(?:windows\\(?!temp\\)|program files))"
    r"(?:FILE|DIRECTORY|NETWORK|REG:WRITTEN|DROP:EXT|SYSTEM:(?:MUTEX|COMMAND|DLL_LOADED:.*\\))"
)
_RANDOM = re.compile(
    rf"""(?ix) (?<![a-z0-9]) (?: {GUID} | (?=
        [a-z0-9]+ \.tmp\b
      | (?=[a-f]*\d) [a-f0-9]{{6,}} (?![a-z0-9])  # hexadecimal
      | [a-z0-9]*? \d{{4}}
      | (?=[a-z0-9]{{6}}) [a-z]* \d+ [a-z]+ \d  # digits among the letters
      | (?=[a-z0-9]{{7}}) [a-z0-9]*? [b-df-hj-np-tv-xz]{{5}}  # more consonants than words have
    ) [a-z0-9]+ )"""
)


class _Connection(msgspec.Struct):
    dport: int | None = None


class _Network(msgspec.Struct):
    hosts: list[str | dict[str, Any]] = []
    dns: list[dict[str, Any]] = []
    http: list[dict[str, Any]] = []
    tcp: list[_Connection] = []
    udp: list[_Connection] = []


def call_tokens(trace: Trace) -> list[str]:
    pairs = [f"PAIR:{first}>{second}" for first, second in trace.pairs()]
    return _plain([*(f"API:{api}" for api in trace.calls), *pairs])


def activity_tokens(trace: Trace, document: Document) -> list[str]:
    names = document.sample.names
    sample = names[0].lower().rsplit(".", 1)[0] if names else ""
    found = (
        _named(_PREFIXES[n], each, sample) for n, each in trace.activity.items() if n in _PREFIXES
    )
    return [token for tokens in found for token in tokens]


def report_tokens(document: Document, signatures: bool) -> list[str]:
    """Those that are known only of the run as a whole."""
    dropped = document.dropped or []
    names = [name for file in dropped for name in file.names]
    tokens = _named("DROP:EXTENSION:", (n.rpartition(".")[2] for n in names if "." in n))
    tokens += _named("DROP:TYPE:", (file.type.replace(" ", "_") for file in dropped if file.type))

    network = msgspec.json.decode(document.network, type=_Network | None) or _Network()
    for kind, values in {
        "HOST": [host.get("ip") if isinstance(host, dict) else host for host in network.hosts],
        "DNS": [each.get("request") for each in network.dns],
        "HTTP": [each.get("host") for each in network.http],
    }.items():
        tokens += _named(f"NETWORK:{kind}:", map(str, filter(None, values)))
    for kind, connections in (("TCP", network.tcp), ("UDP", network.udp)):
        tokens += [f"NETWORK:{kind}_PORT:{each.dport}" for each in connections if each.dport]

    for raw in (document.strings, document.sample.strings):  # newer CAPE has the second
        strings = msgspec.json.decode(raw, type=list[str] | None) or ()
        tokens += _plain(["STRING:" + string.lower() for string in strings])
    if signatures:
        found = msgspec.json.decode(document.signatures, type=list[dict[str, Any]] | None) or ()
        tokens += _plain([f"SIGNATURE:{each['name']}".strip() for each in found if "name" in each])
    return tokens


def _named(prefix: str, values: Iterable[str], sample: str = "") -> list[str]:
    tokens: list[str] = []
    for value in dict.fromkeys(values):
        # Few values name the sample, and the others are then remembered from report to report.
        tokens += _forms(prefix, value[:_LONGEST], sample if sample in value.lower() else "")
    return tokens


@lru_cache(maxsize=1 << 15)
def _forms(prefix: str, value: str, sample: str) -> list[str]:
    """The token, and its neutral form if that differs. MLRan keeps the case of registry keys."""
    neutral = value = value if prefix.startswith("REG") else value.lower()
    if sample:
        neutral = re.sub(rf"(?i)(?<=\\){re.escape(sample)}(?=\.|$)", "<sample>", neutral)
    if "-" in neutral:
        neutral = _GUID.sub(r"\1{<guid>}", _SID.sub(r"\1-<sid>", neutral))
    neutral = _USER.sub(lambda found: found[1] + "<user>", neutral)
    if _MAY_BE_RANDOM.match(prefix + value):
        neutral = _RANDOM.sub("<random>", neutral)
    return _plain([prefix + each for each in dict.fromkeys([neutral, value])])


def _plain(tokens: list[str]) -> list[str]:
    """Shorten, strip and escape the tokens, so that they are safe as column names."""
    if max(map(len, tokens), default=0) > _LONGEST:
        tokens = [token[:_LONGEST] for token in tokens]
    if not "".join(tokens).isprintable():
        tokens = [
            token if token.isprintable() else "".join(map(_printable, token)) for token in tokens
        ]
    return list(map(str.rstrip, tokens))


def _printable(character: str) -> str:
    return character if character.isprintable() else character.encode("unicode_escape").decode()
