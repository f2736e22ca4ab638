"""What a column's name suggests. Patterns match its words, lowered and joined by `_`."""

import re

from driftsieve.kernels.history import FEATURES

_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+")


def words_of(name: str) -> str:
    """`id.orig_p`, `Id Orig P` and `idOrigP` all give `id_orig_p`."""
    return "_".join(_WORD.findall(name)).lower()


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
    | family(?:_id|_name)? | is_?(?:attack|malicious|malware|benign|anomaly|insider)"""
)
VERDICT = _whole(
    r"""difficulty(?:_level|_score)? | (?:flow_)?alerted | verdict | detections | malscore
    | malstatus | info_score | metadata_flow(?:bits|ints)\w*
    | alert_(?:action|category|gid|rev|severity|signature|signature_id|metadata\w*)"""
)
TIME = _whole(
    r"""ts | time | [sl]time | year | (?:\w+_)?(?:timestamp|datetime|date)
    | (?:first|last)_seen | (?:start|end|event)_?time"""
)
SOURCE_PORT = _last(rf"{_SOURCE}_?port | orig_p | port_{_SOURCE} | ^sp")
DESTINATION_PORT = _last(rf"{_DESTINATION}_?port | resp_p | port_{_DESTINATION} | ^dp | ^port")
ENTITY = _whole(
    rf"""(?:{_SOURCE}_|{_DESTINATION}_)?
    (?:user|account|employee|host|computer|machine|pc|sensor)(?:_?(?:name|id))?
    | device_(?:name|id) | report"""
)

# These count only where the values agree.
LABEL_WORD = _any("labels?|class|target|y|attack|family|category|cat|malicious|verdict|alert")
IDENTIFIER = _last(r"id|uid|uuid|guid|hash|md5|sha\d+|index|idx|row|rowid")
ADDRESS = _last(rf"(?:{_SOURCE}|{_DESTINATION})?(?:ip|addr|address)(?:_int|_num)?")
TIME_TO_LIVE = _any("[sd]?ttl")

# In a wide table, such a name earns a column a close look.
TELLING = re.compile(
    "|".join(each.pattern for each in (ANSWER, VERDICT, TIME, SOURCE_PORT, ENTITY, IDENTIFIER)),
    re.VERBOSE,
)

# A measurement is not taken for an id, a port, a time or a label on its values alone.
MEASUREMENT = _any(
    r"""[sd]?(?:bytes|pkts|load) | packets | size | len | length | count | n | num | total | rate
    | ratio | mean | std | min | max | duration | dur | entropy | win | window | version | calls
    | logins | logons | proto | protocol | service | state | history | flags | ^flag$ | api"""
)
# `api:NtOpenFile` and `logons:z`, as feature extractors name their counts.
EXTRACTED = re.compile(r"\w:\S")
HISTORY = re.compile(rf"(.+):(?:peer_z|{'|'.join(FEATURES)})")
