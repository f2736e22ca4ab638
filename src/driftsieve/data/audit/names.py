"""What a column's name suggests, in any table. A sensor's own names are in its layout.

Patterns match a name's words, lowered and joined by `_`.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from driftsieve.kernels.history import FEATURES

_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+")
# What readers and data frame libraries call a column whose header cell is blank.
_UNNAMED = re.compile(r"(column_|field|_c|\.\.\.|Unnamed: |__UNNAMED__)\d+(\.\d+)?|(X(\.\d)?)?")


def words_of(name: str) -> str:
    """`id.orig_p`, `Id Orig P` and `idOrigP` all give `id_orig_p`."""
    return "_".join(_WORD.findall(name)).lower()


def unnamed_at_start(columns: Sequence[str]) -> list[str]:
    """The first columns that have no name, which are usually saved row indexes.

    There are none if the table has no header at all.
    """
    unnamed = list(takewhile(_UNNAMED.fullmatch, columns[:5]))
    others = columns[len(unnamed) :]
    has_header = len(others) > 1 and not any(map(_UNNAMED.fullmatch, others[:2]))
    return unnamed if has_header and "Y" not in others[:2] else []  # R writes `X` for a blank


def _whole(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"^(?:{pattern})$", re.VERBOSE)


def _last(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|_)(?:{pattern})$", re.VERBOSE)


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|_)(?:{pattern})(?:_|$)", re.VERBOSE)


_SOURCE = "(?:s|src|source|orig|client)"
_DESTINATION = "(?:d|ds|dst|dest|destination|resp|server)"

# These are enough to leave a column out.
ANSWER = _whole(
    r"""(?:(?:detailed|previous|old|true|binary|multi|sub|class|type|family|attack)_?)?labels?
    | label_(?:\d+|id|code|name|num|binary|multi|encoded) | class | scenario | (?:ground_)?truth
    | (?:attack|malware|ransomware|threat)(?:_?(?:cat|category|class|family|name|type))?
    | family(?:_id|_name)? | (?:av|sub)_?(?:class|family)
    | is_?(?:attack|malicious|malware|benign|anomaly|insider)"""
)
_DETECTOR = """(?:n?ids|ips|(?:clam)?av|antivirus|edr|siem|waf|dlp|ml|model|classifier|detector
    | engine|vt|virus_?total|snort|suricata|zeek|yara|sigma|defender
    | malware|threat|attack|anomaly)"""
VERDICT = _whole(
    rf"""(?:\w+_)?(?:verdict|prediction|predicted|alerted)
    | (?:y_)?pred(?:icted)?(?:_label|_class)?
    | (?:\w+_)?{_DETECTOR}_(?:\w+_)?
      (?:alerts?|detect(?:ed|ions?)|flag(?:ged)?|hits?|label|match(?:es)?
        | notices?|positives|priority|prob(?:a|ability)?|result|score|severity|signature)
    | (?:n?ids|ips|av|edr|waf|dlp|snort|suricata|yara|sigma|fw|firewall)_
      (?:action|decision|sid|rule(?:_id|_name)?|classification)
    | (?:\w+_)?risk_score | positives | difficulty(?:_level|_score)? | detections | malscore
    | malstatus | info_score
    | alert_(?:action|category|severity|signature|signature_id)"""
)
TIME = _whole(
    r"""ts | time | [sl]time | year | (?:\w+_)?(?:timestamp|datetime|date)
    | (?:first|last)_seen | (?:start|end|event)_?time"""
)
SOURCE_PORT = _last(rf"{_SOURCE}_?port | orig_p | port_{_SOURCE} | ^sp")
DESTINATION_PORT = _last(rf"{_DESTINATION}_?port | resp_p | port_{_DESTINATION} | ^dp | ^port")
ENTITY = _whole(
    rf"""(?:{_SOURCE}_|{_DESTINATION}_)?
    (?:user|account|employee|host|computer|machine|pc)(?:_?(?:name|id|guid|sid))?
    | device_(?:name|id) | report"""
)
_ADDRESS = r"(?:(?:ip(?:v?[46])?|i_pv[46]|mac)(?:_?addr(?:ess)?)?|addr(?:ess)?)"
_SIDE = rf"(?:{_SOURCE}|{_DESTINATION}|remote|local|peer|sender|attacker|victim|target)"
_CODED = r"(?:_(?:int|num|dec|code|id|enc|encoded|hash|hashed|anon|anonymi[sz]ed))?"
ENDPOINT = _last(
    rf"""(?:{_SIDE}_?{_ADDRESS} | (?:ip(?:v?[46])?|addr|eth|mac)_?{_SIDE}(?:_host)?
    | ^(?:ip|mac)_?addr(?:ess)? | (?:orig|resp)_h | ^(?:ip|src|dst)
    | ^(?:anon|anonymi[sz]ed|hashed|masked)_(?:ip|{_SIDE})){_CODED}"""
)
SETTING = _whole(
    r"""(?:sensor|exporter|collector|observer|capture|pcap|dataset|sandbox|vm)
      (?:_?(?:id|name|hostname|file|vm))?
    | agent_(?:id|name) | (?:source|origin)_file
    | (?:in_|out_|input_|output_|ingress_|egress_)?(?:iface|interface|snmp)(?:_id|_name|_index)?
    | (?:\w+_)?vlan(?:_id)? | sampling_(?:rate|interval) | snaplen"""
)

# These count only where the values agree.
LABEL_WORD = _any("labels?|class|target|y|attack|family|category|cat|malicious|verdict|alert")
CLASS_WORD = _any(
    "^labels?|label$|attack|family|fam|malware|ransomware|threat|strain|variant|campaign|tactic"
)
VERDICT_WORD = _whole("(?:is_|was_|has_)?(?:alert|alarm|flagged|blocked|detected|quarantined)")
IDENTIFIER = _last(r"id|uid|uuid|guid|hash|md5|sha\d+|index|idx|row|rowid|flowid")
ID = _last("id|uid|uuid|guid")
ID_OF_RECORD = _last(
    "(?:flow|conn|connection|session|stream|record|row|sample|packet)_?(?:u?id|index)"
)
ID_OF_KIND = _any("event|type|kind|category|class|code|rule|signature|template|app|protocol|status")
ROW_INDEX = _whole(r"(?:index_)?level_\d | unnamed_0\w* | index | row_?(?:names?|n[or]|num|number)")
COUNTER = _last(
    r"""(?:seq|sequence|serial)(?:_?(?:n[or]|num|number))? | ^no | ^nr
    | (?:rec|record|frame|line|entry|flow|event)_?(?:n[or]|number)
    | (?:rec|record|log|packet|pkt)_?(?:n[or]|num|number) | (?:rec|record|log|row)_?counter"""
)
ADDRESS = _last(rf"(?:{_SOURCE}|{_DESTINATION})?(?:ip|addr|address)(?:_int|_num)?")
TIME_TO_LIVE = _any("[sd]?ttl")

# In a wide table, such a name earns a column a close look.
_TELLING = [ANSWER, VERDICT, TIME, SOURCE_PORT, ENTITY, ENDPOINT, SETTING]
_TELLING += [CLASS_WORD, VERDICT_WORD, IDENTIFIER, ROW_INDEX, COUNTER]
TELLING = re.compile("|".join(each.pattern for each in _TELLING), re.VERBOSE)

# A measurement is not taken for an id, a port, a time or a label on its values alone.
MEASUREMENT = _any(
    r"""[sd]?(?:bytes|pkts|load) | packets | size | len | length | count | n | num | total | rate
    | ratio | mean | std | min | max | duration | dur | entropy | win | window | version | calls
    | logins | logons | proto | protocol | service | state | history | flags | ^flag$ | api"""
)
DERIVED = re.compile(
    r"""(?:^|_)(?:n|num|ct|cnt|count|total|distinct|uniq|unique|nunique|per|by|to|from|same|new|is
    | has|avg|mean|std|min|max|entropy|freq|rate|ratio|share|bytes|pkts|packets|flows)_""",
    re.VERBOSE,
)
# `api:NtOpenFile` and `logons:z`, as feature extractors name their counts.
EXTRACTED = re.compile(r"\w:\S")
CALL = re.compile("(?i)(api|pair):")  # a system call, or two in a row
HISTORY = re.compile(rf"(.+):(?:peer_z|{'|'.join(FEATURES)})")
