"""The public data sets that come without a header, or under the wrong name."""

import re
from pathlib import Path

from driftsieve.io.reading import Reading

_KDD = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
    num_failed_logins logged_in num_compromised root_shell su_attempted num_root num_file_creations
    num_shells num_access_files num_outbound_cmds is_host_login is_guest_login count srv_count
    serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate diff_srv_rate
    srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
    dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
    label difficulty
"""
_UNSW = """
    srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service Sload Dload
    Spkts Dpkts swin dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len Sjit Djit Stime Ltime
    Sintpkt Dintpkt tcprtt synack ackdat is_sm_ips_ports ct_state_ttl ct_flw_http_mthd is_ftp_login
    ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm ct_src_dport_ltm ct_dst_sport_ltm
    ct_dst_src_ltm attack_cat Label
"""
KDD = "NSL-KDD or KDD Cup 99"
_ADDRESS = r"\d+\.\d+\.\d+\.\d+"
# Per layout: its names, how many of them a file without labels has, and how a row starts.
_LAYOUTS = {
    KDD: (_KDD.split(), 41, r"\d+,(tcp|udp|icmp),[^,]*,[a-z]\w*,"),
    "raw UNSW-NB15": (_UNSW.split(), 47, rf"{_ADDRESS},[^,]*,{_ADDRESS},[^,]*,[a-z3]"),
}
_UNSW_PARTITIONS = {82_332: ("test", "train"), 175_341: ("train", "test")}


def known_layout(rows: list[list[str]]) -> tuple[str, list[str]] | None:
    """The title and column names of the layout that most of these equally wide rows have."""
    width = len(rows[0])
    for title, (names, n_features, start) in _LAYOUTS.items():
        if n_features <= width <= len(names):
            fits = [re.match(start, ",".join(row[:6]), re.IGNORECASE) for row in rows]
            if 2 * sum(map(bool, fits)) > len(rows):
                return title, names[:width]
    return None


def note_swapped_partition(reading: Reading, n_rows: int) -> None:
    if n_rows in _UNSW_PARTITIONS:
        name, (own_word, other_word) = Path(reading.name).name.lower(), _UNSW_PARTITIONS[n_rows]
        if other_word in name and own_word not in name:
            reading.note(
                f"{n_rows:,} rows is the size of UNSW-NB15's {own_word}ing partition;"
                " many copies swap the names of the two partitions"
            )
