"""The fields of a flow, as Zeek, Suricata, CICFlowMeter, UNSW-NB15, Argus and nfdump name them."""

from collections.abc import Sequence

from driftsieve.errors import InputError, listing
from driftsieve.extract.common import first_column

# Letter case and spaces do not count, so `sourceip` stands for "Source IP".
_SPELLINGS = {
    "time": "ts flow.start timestamp stime starttime start time",
    "source": "id.orig_h src_ip sourceip srcip srcaddr sa src source",
    "destination": "id.resp_h dest_ip dst_ip destinationip dstip dstaddr da dst destination",
    "port": "id.resp_p dest_port dst_port destinationport dstport dsport dport dp port",
    "bytes_sent": "orig_ip_bytes orig_bytes flow.bytes_toserver totallengthoffwdpackets"
    " totlenfwdpkts sbytes srcbytes ibyt src_bytes bytes_sent bytes",
    "bytes_received": "resp_ip_bytes resp_bytes flow.bytes_toclient totallengthofbwdpackets"
    " totlenbwdpkts dbytes obyt dst_bytes bytes_received",
    "packets_sent": "orig_pkts flow.pkts_toserver totalfwdpackets totfwdpkts spkts ipkt"
    " packets_sent",
    "packets_received": "resp_pkts flow.pkts_toclient totalbackwardpackets totbwdpkts dpkts"
    " opkt packets_received",
    "state": "conn_state",
}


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
