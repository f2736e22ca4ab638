"""What the extractors share: the words for labels, and finding columns such as a flow's fields."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from driftsieve.errors import InputError, listing
from driftsieve.io.names import find_column, nameless
from driftsieve.io.source import is_side_file

BENIGN = "benign"
UNKNOWN = "unknown"

# A dictionary that an extractor fills with what it matched and left out: the output of `--json`.
Summary = dict[str, Any]
# Letter case and spaces do not count, so `sourceip` stands for "Source IP".
_SPELLINGS = {
    "time": "ts flow.start timestamp stime starttime firstseen start time",
    "source": "id.orig_h src_ip sourceip srcip srcaddr sa src source",
    "destination": "id.resp_h dest_ip dst_ip destinationip dstip dstaddr da dst destination",
    "port": "id.resp_p dest_port dst_port destinationport dstport dsport dport dp port",
    "bytes_sent": "orig_ip_bytes orig_bytes flow.bytes_toserver totallengthoffwdpackets"
    " totallengthoffwdpacket totlenfwdpkts sbytes srcbytes ibyt src_bytes bytes_sent bytes",
    "bytes_received": "resp_ip_bytes resp_bytes flow.bytes_toclient totallengthofbwdpackets"
    " totallengthofbwdpacket totlenbwdpkts dbytes obyt dst_bytes bytes_received",
    "packets_sent": "orig_pkts flow.pkts_toserver totalfwdpackets totalfwdpacket totfwdpkts spkts"
    " ipkt packets_sent packets",
    "packets_received": "resp_pkts flow.pkts_toclient totalbackwardpackets totalbwdpackets"
    " totbwdpkts dpkts opkt packets_received",
    "state": "conn_state",
}
ADDRESS_COLUMNS = [*_SPELLINGS["source"].split(), *_SPELLINGS["destination"].split()]


def files_under(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    inside = sorted(file for file in path.rglob("*") if file.is_file())
    return [file for file in inside if not is_side_file(file.relative_to(path))]


def first_column(names: Iterable[str], columns: Sequence[str]) -> str | None:
    """The column that answers to the earliest of `names`."""
    return next(filter(None, (find_column(name, columns) for name in names)), None)


def text(column: str) -> pl.Expr:
    """A column as stripped text, null where it is blank."""
    return pl.col(column).cast(pl.String).str.strip_chars().replace("", None)


def cell_keys(column: pl.Series) -> pl.Series:
    """Hashes that are equal where the cells are, but for surrounding spaces. Blank is null."""
    cells = nameless(column)
    if not cells.dtype.is_numeric():
        cells = cells.to_frame("cell").select(text("cell")).to_series()
    return cells.hash().set(cells.is_null(), None)


def class_counts(labels: pl.Series) -> dict[str, int]:
    return dict(labels.alias("class").value_counts().sort("class").iter_rows())


def find_fields(columns: Sequence[str], required: Sequence[str]) -> dict[str, str]:
    """The column of each field that is there."""
    found = {field: first_column(names.split(), columns) for field, names in _SPELLINGS.items()}
    for field in required:
        if found[field] is None:
            raise InputError(
                f"the flows have no {field} column: it may be called"
                f" {listing(_SPELLINGS[field].split(), 12)}, but there are {listing(columns, 20)}"
            )
    return {field: column for field, column in found.items() if column}
